//! The table of built-in provisioner classes. Their components are embedded, and run like any other.

pub struct Builtin {
    pub name: &'static str,
    pub wasm: &'static [u8],
    /// Recorded when the component is built, so that a warm start never touches `wasm`.
    sha256: &'static str,
}

macro_rules! embed {
    ($name:literal) => {
        Builtin {
            name: $name,
            wasm: include_bytes!(concat!("../components/", $name, ".wasm")),
            sha256: include_str!(concat!("../components/", $name, ".sha256")),
        }
    };
}

/// Format detection tries these in order, so the plugin that accepts the most comes last.
pub static BUILTINS: &[Builtin] = &[embed!("helm"), embed!("registry"), embed!("plain")];

impl Builtin {
    pub fn hash(&self) -> &'static str {
        self.sha256.split_whitespace().next().unwrap_or_default()
    }
}

/// The position in [`BUILTINS`] of a class, given by its short name or in any of rukpak's spellings.
pub fn index(class: &str) -> Option<usize> {
    let name = match class {
        "core.rukpak.io/plain-v0" => "plain",
        _ => (class.strip_prefix("core.rukpak.io/"))
            .or_else(|| class.strip_prefix("core-rukpak-io-"))
            .unwrap_or(class),
    };
    builtin_names().position(|known| known == name)
}

/// The short name of a built-in provisioner class, given in any of its spellings.
pub fn builtin_name(class: &str) -> Option<&'static str> {
    Some(BUILTINS[index(class)?].name)
}

/// The short names of the built-in provisioner classes.
pub fn builtin_names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().map(|builtin| builtin.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use kitbag_types::Digest;

    #[test]
    fn recorded_hashes_are_those_of_the_components() {
        for builtin in BUILTINS {
            assert_eq!(builtin.hash(), Digest::of(builtin.wasm).hex());
        }
    }

    #[test]
    fn classes_answer_to_rukpaks_spellings() {
        for class in [
            "plain",
            "core.rukpak.io/plain",
            "core-rukpak-io-plain",
            "core.rukpak.io/plain-v0",
        ] {
            assert_eq!(builtin_name(class), Some("plain"));
        }
        assert_eq!(builtin_name("example.com/plain"), None);
    }
}
