//! The components that ship inside the binary. They are run like any other.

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

/// In the order in which they are offered a bundle of unknown format: the least choosy comes last.
pub static BUILTINS: &[Builtin] = &[embed!("helm"), embed!("registry"), embed!("plain")];

impl Builtin {
    pub fn find(class: &str) -> Option<&'static Self> {
        let name = match class {
            "core.rukpak.io/plain-v0" => "plain",
            _ => (class.strip_prefix("core.rukpak.io/"))
                .or_else(|| class.strip_prefix("core-rukpak-io-"))
                .unwrap_or(class),
        };
        BUILTINS.iter().find(|builtin| builtin.name == name)
    }

    pub fn hash(&self) -> &'static str {
        self.sha256.split_whitespace().next().unwrap_or_default()
    }
}

/// The short name of a built-in provisioner class, given in any of its spellings.
pub fn builtin_name(class: &str) -> Option<&'static str> {
    Builtin::find(class).map(|builtin| builtin.name)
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
