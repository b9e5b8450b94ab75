//! What archives have unpacked to, and how that becomes plain files with no links.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::Bytes;

use super::budget::Budget;
use super::error::{Cause, LinkFault};
use kitbag_bundle::{Absence, Content, Files};

/// As many links as Linux follows for one path.
const MAX_HOPS: usize = 40;
/// The length of their targets together. Many short links could each walk one long chain.
const MAX_FOLLOWED: usize = 4096;

/// A base image keeps links here that only mean something in a running container.
const SYSTEM_FOLDERS: [&str; 11] = [
    "bin", "dev", "etc", "lib", "lib32", "lib64", "libx32", "run", "sbin", "usr", "var",
];

/// The one folder name that is part of a bundle's layout even when nothing lies beside it.
const MANIFESTS: &str = "manifests";

#[derive(Clone)]
pub enum Node {
    File(Bytes),
    Folder,
    Link(String),
    Absent(Absence),
}

/// Nodes by clean path. A folder that holds something need not have a node of its own.
#[derive(Default)]
pub struct Tree(BTreeMap<String, Node>);

impl Tree {
    pub fn get(&self, path: &str) -> Option<&Node> {
        self.0.get(path)
    }

    pub fn insert(&mut self, path: String, node: Node) {
        self.0.insert(path, node);
    }

    /// Removes a file, or a folder with all that it holds.
    pub fn remove(&mut self, path: &str) {
        self.0.remove(path);
        self.remove_below(&format!("{path}/"));
    }

    /// Empties a folder, given with its final slash.
    pub fn remove_below(&mut self, prefix: &str) {
        let paths: Vec<_> = self.below(prefix).map(|(path, _)| path.clone()).collect();
        for path in paths {
            self.0.remove(&path);
        }
    }

    /// Lays another tree on top. Two folders merge; in any other clash the upper node wins.
    pub fn overlay(&mut self, upper: Self) {
        if self.0.is_empty() {
            *self = upper;
            return;
        }
        for (path, node) in upper.0 {
            if !matches!(node, Node::Folder) {
                self.remove(&path);
            }
            self.insert(path, node);
        }
    }

    /// The folder that holds everything, as `tar -c shop` makes it, with its final slash.
    pub fn wrapper(&self) -> Option<&str> {
        let mut paths = (self.0.iter())
            .filter(|(_, node)| !matches!(node, Node::Folder))
            .map(|(path, _)| path);
        let (first, last) = (paths.next()?, paths.next_back());
        let (name, _) = first.split_once('/')?;
        let prefix = &first[..=name.len()];
        (name != MANIFESTS && last.is_none_or(|last| last.starts_with(prefix))).then_some(prefix)
    }

    /// The files below `prefix`. What a link leads to is repeated under the link's name, and
    /// counts against the budget again.
    pub fn files(&self, prefix: &str, budget: &mut Budget) -> Result<Files, Cause> {
        self.files_needing(prefix, budget, &|_| true)
    }

    /// As [`Tree::files`], but a broken link whose name is not needed fails only when it is read.
    pub fn files_needing(
        &self,
        prefix: &str,
        budget: &mut Budget,
        is_needed: &dyn Fn(&str) -> bool,
    ) -> Result<Files, Cause> {
        let holds = |folder| self.below(folder).next().is_some();
        let mut walk = Walk {
            tree: self,
            budget,
            is_needed,
            has_base_image: holds("etc/") && (holds("usr/") || holds("bin/")),
            open_links: Vec::new(),
            files: Vec::new(),
        };
        walk.folder(prefix, "")?;
        Ok(Files::from_iter(walk.files))
    }

    fn below<'t>(&'t self, prefix: &str) -> impl Iterator<Item = (&'t String, &'t Node)> {
        (self
            .0
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded)))
        .take_while(move |(path, _)| path.starts_with(prefix))
    }

    /// The path with no link in it. An absolute target starts at the tree's root.
    fn resolve(&self, path: &str) -> Result<String, LinkFault> {
        let mut ahead: Vec<&str> = path.rsplit('/').collect();
        let mut resolved = String::new();
        let (mut hops, mut followed) = (0, 0);
        while let Some(part) = ahead.pop() {
            let parent = resolved.len();
            match part {
                "" | "." => continue,
                ".." if resolved.is_empty() => return Err(LinkFault::Escapes),
                ".." => {
                    resolved.truncate(resolved.rfind('/').unwrap_or(0));
                    continue;
                }
                _ if resolved.is_empty() => resolved.push_str(part),
                _ => resolved.extend(["/", part]),
            }
            if let Some(Node::Link(target)) = self.get(&resolved) {
                hops += 1;
                followed += target.len();
                if hops > MAX_HOPS || followed > MAX_FOLLOWED {
                    return Err(LinkFault::Loops);
                }
                resolved.truncate(if target.starts_with('/') { 0 } else { parent });
                ahead.extend(target.rsplit('/'));
            }
        }
        Ok(resolved)
    }
}

struct Walk<'t> {
    tree: &'t Tree,
    budget: &'t mut Budget,
    is_needed: &'t dyn Fn(&str) -> bool,
    has_base_image: bool,
    /// The links to folders that led here.
    open_links: Vec<&'t str>,
    files: Vec<(String, Content)>,
}

impl<'t> Walk<'t> {
    /// Adds what lies below the prefix `real` under the prefix `shown`.
    fn folder(&mut self, real: &str, shown: &str) -> Result<(), Cause> {
        for (path, node) in self.tree.below(real) {
            let name = format!("{shown}{}", &path[real.len()..]);
            match node {
                Node::Link(target) if !(self.has_base_image && is_system_path(path)) => {
                    self.link(path, target, name)?;
                }
                Node::File(content) if shown.is_empty() => self.add(name, content),
                Node::File(content) => self.add_copy(name, content)?,
                Node::Absent(why) if shown.is_empty() => {
                    self.files.push((name, Content::Absent(*why)));
                }
                Node::Absent(why) => self.add_absent(name, *why)?,
                Node::Folder | Node::Link(_) if shown.is_empty() => {}
                // These give no file, but each link to their folder passes them again.
                Node::Folder | Node::Link(_) => self.budget.add_file(0)?,
            }
        }
        Ok(())
    }

    fn link(&mut self, path: &'t str, target: &str, name: String) -> Result<(), Cause> {
        let real = match self.follow(path, target) {
            Ok(real) => real,
            Err(_) if !(self.is_needed)(&name) => return self.add_absent(name, Absence::Link),
            Err(fault) => {
                return Err(Cause::Link {
                    path: path.to_owned(),
                    target: target.to_owned(),
                    fault,
                });
            }
        };
        match self.tree.get(&real) {
            Some(Node::File(content)) => return self.add_copy(name, content),
            Some(Node::Absent(why)) => return self.add_absent(name, *why),
            _ => self.budget.add_file(0)?,
        }
        self.open_links.push(path);
        self.folder(&format!("{real}/"), &format!("{name}/"))?;
        self.open_links.pop();
        Ok(())
    }

    /// The file that a link leads to, or the folder, if that may be entered.
    fn follow(&self, path: &'t str, target: &str) -> Result<String, LinkFault> {
        let real = self.tree.resolve(path)?;
        let is_empty = self.tree.below(&format!("{real}/")).next().is_none();
        match self.tree.get(&real) {
            Some(Node::File(_) | Node::Absent(_)) => Ok(real),
            _ if real.is_empty() => Err(LinkFault::Loops),
            None if is_empty && target.starts_with('/') => Err(LinkFault::Escapes),
            None if is_empty => Err(LinkFault::Dangles),
            _ if self.open_links.contains(&path) || self.open_links.len() == MAX_HOPS => {
                Err(LinkFault::Loops)
            }
            _ => Ok(real),
        }
    }

    /// Names count too, because links within links make them long.
    fn add_copy(&mut self, name: String, content: &Bytes) -> Result<(), Cause> {
        self.budget.add_file((content.len() + name.len()) as u64)?;
        self.add(name, content);
        Ok(())
    }

    fn add_absent(&mut self, name: String, why: Absence) -> Result<(), Cause> {
        self.budget.add_file(name.len() as u64)?;
        self.files.push((name, Content::Absent(why)));
        Ok(())
    }

    fn add(&mut self, name: String, content: &Bytes) {
        self.files.push((name, Content::Memory(content.clone())));
    }
}

pub fn is_system_path(path: &str) -> bool {
    let top = path.split_once('/').map_or(path, |(top, _)| top);
    SYSTEM_FOLDERS.contains(&top)
}
