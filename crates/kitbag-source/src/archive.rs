//! Unpacks tar archives into memory, each on top of the last, as the layers of an image are.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

use super::budget::{Budget, Limits};
use super::error::{Cause, LinkFault};
use super::tree::{Node, Tree, is_system_path};
use kitbag_bundle::Files;

/// The size of a tar header, and so enough to recognise an archive by.
pub const BLOCK: u64 = 512;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
pub const MAX_PATH: usize = 4096;
/// The most that one entry's headers may take. The tar crate holds them in memory.
const MAX_HEADERS: u64 = 1 << 20;
/// How much is unpacked before it is known that the whole bundle is within the limits.
const UNMEASURED: u64 = 32 << 20;

/// Whether content that starts so is a tar archive, with or without gzip.
pub fn is_archive(start: &[u8]) -> bool {
    let tar_magic = start.get(257..263);
    start.starts_with(GZIP_MAGIC) || matches!(tar_magic, Some(b"ustar\0" | b"ustar "))
}

/// Whether a file is the residue of a tool, and so part of no bundle.
pub fn is_residue(name: &str) -> bool {
    matches!(name, ".git" | ".DS_Store" | "__MACOSX") || name.starts_with("._")
}

/// Unpacks the archives that `feed` adds. It may be called twice.
///
/// A bundle that turns out large is first only measured, so that a small download which expands
/// past the limits is refused without taking up the memory that they allow.
pub fn unpack_measured(
    limits: Limits,
    feed: impl Fn(&mut Unpacker) -> Result<(), Cause>,
) -> Result<Files, Cause> {
    let mut unpacker = Unpacker::new(limits);
    unpacker.room = Some(UNMEASURED);
    feed(&mut unpacker)?;
    if unpacker.room.is_none() {
        unpacker = Unpacker::new(limits);
        feed(&mut unpacker)?;
    }
    unpacker.finish()
}

pub struct Unpacker {
    tree: Tree,
    /// Files that a later layer deletes still count: they cost the same to unpack.
    budget: Budget,
    overhead_left: u64,
    /// How much more content may be held. Once that is passed, files are only counted.
    room: Option<u64>,
    /// Whether some archive has the entry `./`, which says where the bundle's root is.
    rooted: bool,
}

/// What one archive adds. It is kept apart until its end, because its whiteouts hide only what
/// lies below it, wherever they stand.
type Layer = Tree;

impl Unpacker {
    pub fn new(limits: Limits) -> Self {
        Self {
            tree: Tree::default(),
            budget: Budget::new(limits),
            overhead_left: limits.overhead(),
            room: Some(u64::MAX),
            rooted: false,
        }
    }

    pub fn add_file(&mut self, name: &str, content: Bytes) -> Result<(), Cause> {
        self.add_node(name, content.len() as u64, Node::File(content))
    }

    pub fn add_node(&mut self, name: &str, size: u64, node: Node) -> Result<(), Cause> {
        self.budget.add_file(size)?;
        let path = clean_path(name.as_bytes())?;
        if !path.is_empty() && !path.split('/').any(is_residue) {
            self.tree.insert(path, node);
        }
        Ok(())
    }

    pub fn add_archive(&mut self, mut archive: impl BufRead) -> Result<(), Cause> {
        if archive.fill_buf()?.starts_with(GZIP_MAGIC) {
            let inflated = MultiGzDecoder::new(archive);
            self.add_tar(&mut io::BufReader::with_capacity(64 << 10, inflated))
        } else {
            self.add_tar(&mut archive)
        }
    }

    /// Resolves links, and removes the folder that wraps the bundle, if one does.
    pub fn finish(mut self) -> Result<Files, Cause> {
        let wrapper = self.tree.wrapper().filter(|_| !self.rooted);
        let mut files = self
            .tree
            .files(wrapper.unwrap_or_default(), &mut self.budget)?;
        files.wrapper = wrapper.map(|prefix| prefix.trim_end_matches('/').to_owned());
        Ok(files)
    }

    fn add_tar(&mut self, stream: &mut dyn Read) -> Result<(), Cause> {
        let allowance = Cell::new(0);
        let mut archive = tar::Archive::new(Metered(stream, &allowance));
        let mut entries = archive.entries().map_err(Cause::Archive)?;
        let mut layer = Layer::default();
        loop {
            let for_headers = self.overhead_left.min(MAX_HEADERS);
            allowance.set(for_headers);
            let next = entries.next();
            if allowance.get() == 0 {
                return Err(Cause::Headers);
            }
            self.overhead_left -= for_headers - allowance.get();
            let Some(entry) = next else { break };
            let mut entry = entry.map_err(Cause::Archive)?;
            allowance.set(entry.size());
            self.add_entry(&mut entry, &mut layer)?;
        }
        // gzip's checksum follows the archive's end, and is checked only if it is read.
        allowance.set(MAX_HEADERS);
        match io::copy(&mut archive.into_inner(), &mut io::sink()) {
            // What follows the compressed stream, such as a tape's padding, is of no account.
            Err(error) if error.to_string().contains("checksum") => Err(Cause::Archive(error)),
            _ => {
                self.tree.overlay(layer);
                Ok(())
            }
        }
    }

    fn add_entry(
        &mut self,
        entry: &mut tar::Entry<'_, impl Read>,
        layer: &mut Layer,
    ) -> Result<(), Cause> {
        let path = clean_path(&entry.path_bytes())?;
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        if path.is_empty() {
            self.rooted = true;
        } else if name == ".wh..wh..opq" {
            self.tree.remove_below(folder);
        } else if let Some(hidden) = name.strip_prefix(".wh.") {
            self.tree.remove(&format!("{folder}{hidden}"));
        } else if !path.split('/').any(is_residue)
            && let Some(node) = self.read_node(&path, entry, layer)?
        {
            layer.insert(path, node);
        }
        // What is skipped costs no memory, but it does cost time.
        let skipped = io::copy(&mut entry.take(self.overhead_left), &mut io::sink());
        self.overhead_left -= skipped.map_err(Cause::Archive)?;
        Ok(())
    }

    /// `None` for what is no part of a bundle, such as a device or a pax global header.
    fn read_node(
        &mut self,
        path: &str,
        entry: &mut tar::Entry<'_, impl Read>,
        layer: &Layer,
    ) -> Result<Option<Node>, Cause> {
        Ok(Some(match entry.header().entry_type() {
            // Old archives mark a folder by its name alone.
            EntryType::Regular if entry.path_bytes().ends_with(b"/") => Node::Folder,
            EntryType::Directory => Node::Folder,
            EntryType::Regular if is_pax_sparse(entry)? => return Err(Cause::Sparse(path.into())),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                Node::File(self.read_content(entry)?)
            }
            EntryType::Symlink => Node::Link(link_target(entry)?),
            // As copies, the hundreds of names of a base image's busybox would pass the size limit.
            EntryType::Link if is_system_path(path) => {
                Node::Link(format!("/{}", link_target(entry)?))
            }
            EntryType::Link => self.hard_link(path, link_target(entry)?, layer)?,
            _ => return Ok(None),
        }))
    }

    fn read_content(&mut self, entry: &mut tar::Entry<'_, impl Read>) -> Result<Bytes, Cause> {
        self.budget.add_file(entry.size())?;
        self.room = self.room.and_then(|room| room.checked_sub(entry.size()));
        if self.room.is_none() {
            io::copy(entry, &mut io::sink()).map_err(Cause::Archive)?;
            return Ok(Bytes::new());
        }
        let mut content = vec![0; entry.size() as usize];
        entry.read_exact(&mut content).map_err(Cause::Archive)?;
        Ok(content.into())
    }

    fn hard_link(&mut self, path: &str, target: String, layer: &Layer) -> Result<Node, Cause> {
        let original = clean_path(target.as_bytes()).map_err(|_| LinkFault::Escapes);
        let node = original.and_then(|original| {
            (layer.get(&original).or_else(|| self.tree.get(&original)))
                .cloned()
                .ok_or(LinkFault::Dangles)
        });
        let path = path.to_owned();
        let node = node.map_err(|fault| Cause::Link {
            path,
            target,
            fault,
        })?;
        match &node {
            Node::File(content) => self.budget.add_file(content.len() as u64)?,
            Node::Link(target) => self.budget.add_file(target.len() as u64)?,
            Node::Folder | Node::Absent(_) => {}
        }
        Ok(node)
    }
}

/// The tar crate would give such a file's map of holes as its content.
fn is_pax_sparse(entry: &mut tar::Entry<'_, impl Read>) -> Result<bool, Cause> {
    let records = entry.pax_extensions().map_err(Cause::Archive)?;
    let mut keys = (records.into_iter().flatten().flatten()).map(|record| record.key_bytes());
    Ok(keys.any(|key| key.starts_with(b"GNU.sparse.")))
}

fn link_target(entry: &tar::Entry<'_, impl Read>) -> Result<String, Cause> {
    path_text(&entry.link_name_bytes().unwrap_or_default()).map(str::to_owned)
}

pub fn path_text(path: &[u8]) -> Result<&str, Cause> {
    let shown = || String::from_utf8_lossy(&path[..path.len().min(200)]).into_owned();
    (str::from_utf8(path).ok())
        .filter(|text| text.len() <= MAX_PATH)
        .ok_or_else(|| Cause::FileName(shown()))
}

/// Spells a path in one way. A leading `/` is the archive's own root, as tar takes it.
pub fn clean_path(path: &[u8]) -> Result<String, Cause> {
    let text = path_text(path)?;
    let parts: Vec<_> = (text.split('/'))
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    if parts.contains(&"..") {
        return Err(Cause::PathEscapes(text.to_owned()));
    }
    Ok(parts.join("/"))
}

/// A stream that ends when its allowance is used up.
struct Metered<'a>(&'a mut dyn Read, &'a Cell<u64>);

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(stream, allowance) = self;
        let count = stream.take(allowance.get()).read(buffer)?;
        allowance.set(allowance.get() - count as u64);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kitbag_types::Size;

    const LIMITS: Limits = Limits {
        size: Size(1 << 20),
        files: 50,
    };

    /// An archive of the empty files `etc/a` and `usr/a`, and of links from a path to a target.
    fn with_links(links: &[(EntryType, String, String)]) -> Result<Files, Cause> {
        let mut archive = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        for path in ["etc/a", "usr/a"] {
            archive.append_data(&mut header, path, io::empty())?;
        }
        for (kind, path, target) in links {
            header.set_entry_type(*kind);
            archive.append_link(&mut header, path, target)?;
        }
        let archive = archive.into_inner()?;
        unpack_measured(LIMITS, |unpacker| unpacker.add_archive(&archive[..]))
    }

    fn links(
        kind: EntryType,
        prefix: &str,
        count: u32,
        target: &str,
    ) -> Vec<(EntryType, String, String)> {
        (0..count)
            .map(|n| (kind, format!("{prefix}{n}"), target.into()))
            .collect()
    }

    #[test]
    fn a_chain_of_long_links_is_not_followed() {
        let detour = "x/../".repeat(500);
        let first = links(EntryType::Symlink, "a", 1, &format!("{detour}etc/a"));
        let second = links(EntryType::Symlink, "b", 1, &format!("{detour}a0"));
        assert!(with_links(&first).is_ok());
        let refusal = with_links(&[first, second].concat());
        assert!(matches!(
            refusal,
            Err(Cause::Link {
                fault: LinkFault::Loops,
                ..
            })
        ));
    }

    #[test]
    fn ignored_links_count_each_time_that_a_link_leads_to_them() {
        let ignored = links(EntryType::Symlink, "usr/d/", 60, "/proc");
        assert!(with_links(&ignored).is_ok());
        let refusal = with_links(&[ignored, links(EntryType::Symlink, "a", 1, "usr/d")].concat());
        assert!(matches!(refusal, Err(Cause::TooManyFiles(_))));
    }

    #[test]
    fn hard_links_to_a_link_count_before_they_are_resolved() {
        let dangling = links(EntryType::Symlink, "a", 1, "nowhere");
        let refusal = with_links(&[dangling, links(EntryType::Link, "b", 60, "a0")].concat());
        assert!(matches!(refusal, Err(Cause::TooManyFiles(_))));
    }
}
