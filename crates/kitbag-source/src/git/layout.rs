//! Tells where a folder that a commit cannot give would change what is installed.
//!
//! A submodule or a broken link may stand for a whole folder. A plugin that searches there would
//! find nothing to read, and so render less with no error.

/// A name at the bundle's root, and the folders that the formats which have it search.
const FORMATS: [(&str, &[&str]); 2] = [
    ("Chart.yaml", &["charts", "crds", "templates"]),
    ("manifests", &["manifests", "metadata"]),
];

pub struct Layout {
    /// The folder that wraps the bundle, with its final slash, or nothing.
    root: String,
    /// With none, manifests may lie anywhere.
    searched: Vec<&'static str>,
}

impl Layout {
    pub fn of<'p>(root: &str, paths: impl Iterator<Item = &'p str> + Clone) -> Self {
        let tops = paths.filter_map(|path| path.strip_prefix(root)).map(top);
        let has = |name: &str| tops.clone().any(|top| top.eq_ignore_ascii_case(name));
        let formats = FORMATS.into_iter().filter(|(name, _)| has(name));
        Self {
            searched: formats.flat_map(|(_, folders)| folders).copied().collect(),
            root: root.to_owned(),
        }
    }

    pub fn is_searched(&self, path: &str) -> bool {
        match path.strip_prefix(&self.root) {
            Some(path) if !self.searched.is_empty() => {
                (self.searched.iter()).any(|folder| folder.eq_ignore_ascii_case(top(path)))
            }
            _ => !path.split('/').any(|name| name.starts_with('.')),
        }
    }
}

fn top(path: &str) -> &str {
    path.split_once('/').map_or(path, |(top, _)| top)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_searches_its_own_folders() {
        for (root, file, path, expected) in [
            ("", "manifests/a.yaml", "docs/theme", false),
            ("", "manifests/a.yaml", "charts/lib", false),
            ("", "Manifests/a.yaml", "Manifests/lib", true),
            ("", "README.md", "manifests", true),
            ("", "Chart.yaml", "docs/theme", false),
            ("", "Chart.yaml", "charts/lib", true),
            ("shop/", "shop/Chart.yaml", "shop/docs", false),
            ("shop/", "shop/Chart.yaml", "shop/templates/lib", true),
            ("shop/", "shop/Chart.yaml", "lib", true),
            ("", "a.yaml", "base", true),
            ("", "a.yaml", ".github/lib", false),
        ] {
            let layout = Layout::of(root, [file, path].into_iter());
            assert_eq!(layout.is_searched(path), expected, "{path} beside {file}");
        }
    }
}
