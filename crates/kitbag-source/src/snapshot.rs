//! Gives files that come in no archive, such as a commit's, a digest and a place in the cache.
//!
//! A snapshot is each path and then its content, in the order of the paths, each after its length
//! as eight bytes, big-endian. An absent file has a mark in place of its content's length. Bundles
//! record the snapshot's hash, so the format can never change.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};

use super::archive::{Unpacker, clean_path};
use super::error::Cause;
use super::remote::check_pin;
use super::tree::Node;
use super::{Error, Fetcher, Limits, Pulled, blocking};
use kitbag_bundle::{Absence, Content, Files};
use kitbag_types::Digest;

/// The marks of absent files: lengths that no content has.
const LFS: u64 = u64::MAX;
const LINK: u64 = u64::MAX - 1;

/// Files that lie side by side in one directory of a bundle.
pub struct Folder {
    /// Where they come from, for messages.
    pub name: String,
    pub path: String,
    pub files: Vec<(String, Bytes)>,
}

impl Fetcher {
    /// The bundle that [`Fetcher::assemble`] made with this digest, if it is still in the cache.
    pub async fn assembled(&self, digest: &Digest) -> Result<Option<Pulled>, Error> {
        let recall = async {
            self.allow_unsigned()?;
            self.cached_snapshot(Some(digest)).await
        };
        recall.await.map_err(|cause| cause.during("read", digest))
    }

    /// Makes one bundle of folders. It must have the `pinned` digest, if there is one.
    pub async fn assemble(
        &self,
        subject: &str,
        folders: Vec<Folder>,
        pinned: Option<&Digest>,
    ) -> Result<Pulled, Error> {
        let assemble = async {
            self.allow_unsigned()?;
            self.accept_snapshot(join(folders)?, pinned).await
        };
        (assemble.await).map_err(|cause| cause.during("read", subject))
    }

    pub(super) async fn cached_snapshot(
        &self,
        pinned: Option<&Digest>,
    ) -> Result<Option<Pulled>, Cause> {
        let Some(digest) = pinned else {
            return Ok(None);
        };
        let Some(snapshot) = self.cached(digest).await else {
            return Ok(None);
        };
        let limits = self.limits;
        let files = blocking(move || decode(snapshot, limits)).await?;
        Ok(Some(Pulled::of(digest.clone(), files)))
    }

    pub(super) async fn accept_snapshot(
        &self,
        files: Files,
        pinned: Option<&Digest>,
    ) -> Result<Pulled, Cause> {
        let limits = self.limits;
        let (digest, snapshot, files) = blocking(move || {
            let snapshot = encode(files)?;
            Ok((
                Digest::of(&snapshot),
                snapshot.clone(),
                decode(snapshot, limits)?,
            ))
        })
        .await?;
        check_pin(&digest, pinned)?;
        if files.paths().next().is_none() {
            return Err(Cause::Empty);
        }
        self.keep_new(&digest, snapshot).await?;
        Ok(Pulled::of(digest, files))
    }
}

fn join(folders: Vec<Folder>) -> Result<Files, Cause> {
    let mut all = BTreeMap::new();
    for Folder { name, path, files } in &folders {
        let folder = clean_path(path.as_bytes())?;
        for (file, content) in files {
            let path = clean_path(format!("{folder}/{file}").as_bytes())?;
            if let Some((first, _)) = all.insert(path.clone(), (name, content)) {
                return Err(clash(&path, first, name));
            }
        }
    }
    for (path, (name, _)) in &all {
        let mut parents = path.match_indices('/').map(|(end, _)| &path[..end]);
        if let Some((file, (first, _))) = parents.find_map(|parent| all.get_key_value(parent)) {
            return Err(clash(file, first, name));
        }
    }
    let files = all.into_iter();
    Ok(files
        .map(|(path, (_, content))| (path, Content::Memory(content.clone())))
        .collect())
}

fn clash(path: &str, first: &str, second: &str) -> Cause {
    Cause::Clash {
        path: path.to_owned(),
        origins: [first.to_owned(), second.to_owned()],
    }
}

fn encode(files: Files) -> Result<Bytes, Cause> {
    let mut snapshot = Vec::new();
    for (path, content) in files.iter() {
        add_part(&mut snapshot, path.as_bytes());
        match content {
            Content::Absent(Absence::Lfs) => snapshot.extend(LFS.to_be_bytes()),
            Content::Absent(Absence::Link) => snapshot.extend(LINK.to_be_bytes()),
            _ => add_part(&mut snapshot, &content.read()?),
        }
    }
    Ok(snapshot.into())
}

fn add_part(snapshot: &mut Vec<u8>, part: &[u8]) {
    snapshot.extend((part.len() as u64).to_be_bytes());
    snapshot.extend_from_slice(part);
}

/// The files share the snapshot's memory, and are treated as those of an archive are.
fn decode(mut snapshot: Bytes, limits: Limits) -> Result<Files, Cause> {
    let mut unpacker = Unpacker::new(limits);
    while !snapshot.is_empty() {
        let path = next_part(&mut snapshot)?;
        let path = String::from_utf8_lossy(&path);
        match next_mark(&mut snapshot) {
            Some(why) => unpacker.add_node(&path, 0, Node::Absent(why))?,
            None => unpacker.add_file(&path, next_part(&mut snapshot)?)?,
        }
    }
    // A wrapper would mark a packaged chart, to which `.helmignore` does not apply.
    let mut files = unpacker.finish()?;
    files.wrapper = None;
    Ok(files)
}

fn next_mark(snapshot: &mut Bytes) -> Option<Absence> {
    let why = match u64::from_be_bytes(*snapshot.first_chunk()?) {
        LFS => Absence::Lfs,
        LINK => Absence::Link,
        _ => return None,
    };
    snapshot.advance(size_of::<u64>());
    Some(why)
}

fn next_part(snapshot: &mut Bytes) -> Result<Bytes, Cause> {
    let length = (snapshot.try_get_u64().ok()).filter(|length| *length <= snapshot.len() as u64);
    let length = length.ok_or_else(|| Cause::Archive(std::io::ErrorKind::UnexpectedEof.into()))?;
    Ok(snapshot.split_to(length as usize))
}

#[cfg(test)]
mod tests {
    use super::*;
    use kitbag_types::Size;

    const LIMITS: Limits = Limits {
        size: Size(100),
        files: 10,
    };

    fn joined(folders: &[(&str, &str)]) -> Result<Files, Cause> {
        let folder = |(place, (path, file)): (usize, &(&str, &str))| Folder {
            name: format!("map-{place}"),
            path: (*path).to_owned(),
            files: vec![((*file).to_owned(), Bytes::from_static(b"x"))],
        };
        join(folders.iter().enumerate().map(folder).collect())
    }

    #[test]
    fn snapshot_format_is_fixed() {
        let snapshot = encode(joined(&[("", "b"), ("./a/", "c")]).unwrap()).unwrap();
        let expected =
            b"\0\0\0\0\0\0\0\x03a/c\0\0\0\0\0\0\0\x01x\0\0\0\0\0\0\0\x01b\0\0\0\0\0\0\0\x01x";
        assert_eq!(snapshot, expected[..]);
        assert!(
            decode(snapshot.clone(), LIMITS)
                .unwrap()
                .paths()
                .eq(["a/c", "b"])
        );
        assert!(decode(snapshot.slice(..snapshot.len() - 1), LIMITS).is_err());
    }

    #[test]
    fn absent_files_stay_absent_in_a_snapshot() {
        let files = [("a", Absence::Lfs), ("b", Absence::Link)];
        let files = files.map(|(path, why)| (path.to_owned(), Content::Absent(why)));
        let snapshot = encode(Files::from_iter(files)).unwrap();
        let expected = b"\0\0\0\0\0\0\0\x01a\xff\xff\xff\xff\xff\xff\xff\xff\
            \0\0\0\0\0\0\0\x01b\xff\xff\xff\xff\xff\xff\xff\xfe";
        assert_eq!(snapshot, expected[..]);
        let files = decode(snapshot, LIMITS).unwrap();
        for (path, why) in [("a", "Git LFS"), ("b", "a link")] {
            assert!(files.read(path).unwrap_err().to_string().contains(why));
        }
    }

    #[test]
    fn folders_stay_inside_the_bundle_and_apart() {
        for (folders, expected) in [
            (
                &[("a/../..", "b")][..],
                r#"the path "a/../.." leaves the bundle"#,
            ),
            (
                &[("a", "b"), ("/a/", "b")],
                r#"map-0 and map-1 both have the path "a/b""#,
            ),
            (
                &[("a/b", "c"), ("", "a")],
                r#"map-1 and map-0 both have the path "a""#,
            ),
        ] {
            assert_eq!(joined(folders).unwrap_err().to_string(), expected);
        }
    }
}
