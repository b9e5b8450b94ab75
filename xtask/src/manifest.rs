//! Copies parts of a Cargo.toml as text.

/// Returns the tables whose headers start with one of `prefixes`, such as `[profile.`.
pub fn tables(manifest: &str, prefixes: &[&str]) -> String {
    let (mut text, mut is_wanted) = (String::new(), false);
    for line in manifest.lines() {
        if line.starts_with('[') {
            is_wanted = prefixes.iter().any(|prefix| line.starts_with(prefix));
        }
        // A comment may belong to the next table.
        if is_wanted && !line.starts_with('#') {
            text.extend([line, "\n"]);
        }
    }
    text.trim_end().to_owned() + "\n"
}
