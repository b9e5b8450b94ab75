//! A folder of files that can be made again, which only this user may write.
//!
//! An entry appears whole or not at all, so processes can share the folder. A cache that cannot be
//! used makes kitbag slower and earns a warning; it never fails a command.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

#[derive(Clone)]
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// Opens `root/name`, making it if need be.
    pub fn open(root: Option<&Path>, name: &str) -> Self {
        let usable = |folder: &PathBuf| {
            make_private(folder)
                .inspect_err(|error| {
                    tracing::warn!("not using the cache {}: {error}", folder.display());
                })
                .is_ok()
        };
        Self {
            folder: root.map(|root| root.join(name)).filter(usable),
        }
    }

    /// The path of an entry that exists and that nobody else can have written.
    pub fn find(&self, key: &str) -> Option<PathBuf> {
        let path = self.folder.as_ref()?.join(key);
        is_private(&fs::symlink_metadata(&path).ok()?).then_some(path)
    }

    pub fn store(&self, key: &str, content: &[u8]) {
        let Some(folder) = &self.folder else { return };
        let write = || -> io::Result<()> {
            let mut file = NamedTempFile::new_in(folder)?;
            file.write_all(content)?;
            file.as_file().sync_data()?;
            file.persist(folder.join(key))?;
            Ok(())
        };
        if let Err(error) = write() {
            tracing::warn!("cannot write to the cache {}: {error}", folder.display());
        }
    }

    /// Waits until no other process is making this entry. The turn lasts as long as the file.
    pub fn take_turn(&self, key: &str) -> Option<File> {
        let lock = File::create(self.folder.as_ref()?.join(format!("{key}.lock"))).ok()?;
        lock.lock().ok().map(|()| lock)
    }
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    if is_private(&fs::metadata(folder)?) {
        Ok(())
    } else {
        Err(io::Error::other("another user may write to it"))
    }
}

fn is_private(metadata: &fs::Metadata) -> bool {
    // SAFETY: geteuid takes nothing and cannot fail.
    #[allow(unsafe_code)]
    let user = unsafe { libc::geteuid() };
    metadata.uid() == user && metadata.mode() & 0o022 == 0
}
