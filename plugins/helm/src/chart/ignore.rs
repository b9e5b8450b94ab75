//! `.helmignore`, which looks like `.gitignore` and means something else.

use crate::glob::{Glob, Syntax};

#[derive(Debug, thiserror::Error)]
#[error("the pattern {pattern:?} is malformed, or uses `**`, which Helm does not support")]
pub struct Error {
    pub line: u32,
    pattern: String,
}

#[derive(Debug, Default)]
pub struct Rules(Vec<Rule>);

#[derive(Debug)]
struct Rule {
    glob: Glob,
    /// `!` does not take a file back in: it ignores all that the pattern does not match.
    negated: bool,
    directories_only: bool,
    whole_path: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    File,
    Directory,
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let lines = (1..).zip(text.lines().map(str::trim));
        let rules = lines
            .filter(|(_, pattern)| !pattern.is_empty() && !pattern.starts_with('#'))
            .map(|(line, pattern)| {
                Rule::parse(pattern).ok_or_else(|| Error {
                    line,
                    pattern: pattern.to_owned(),
                })
            });
        rules.collect::<Result<_, _>>().map(Self)
    }

    /// Whether the file, or a directory above it, is left out.
    pub fn ignore(&self, path: &str) -> bool {
        let hit = |path, entry| self.0.iter().any(|rule| rule.ignores(path, entry));
        let mut directories = path.match_indices('/').map(|(slash, _)| &path[..slash]);
        path.starts_with("templates/.")
            || hit(path, Entry::File)
            || directories.any(|directory| hit(directory, Entry::Directory))
    }
}

impl Rule {
    fn parse(text: &str) -> Option<Self> {
        if text.contains("**") {
            return None;
        }
        let pattern = text.strip_prefix('!').unwrap_or(text);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        Some(Self {
            glob: Glob::parse(pattern.strip_prefix('/').unwrap_or(pattern), Syntax::Path)?,
            negated: text.starts_with('!'),
            directories_only: text.ends_with('/'),
            whole_path: pattern.contains('/'),
        })
    }

    fn ignores(&self, path: &str, entry: Entry) -> bool {
        let subject = match path.rsplit_once('/') {
            Some((_, name)) if !self.whole_path => name,
            _ => path,
        };
        let applies = !self.directories_only || entry == Entry::Directory;
        (applies && self.glob.matches(subject)) != self.negated
    }
}
