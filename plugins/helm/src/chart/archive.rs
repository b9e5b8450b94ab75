//! Unpacks the `.tgz` archives in `charts/`, in memory.

use std::collections::BTreeMap;
use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use kitbag_sdk::{Failure, Host};

use super::source::{Directory, File};

/// Helm's limit for one archive, which here holds for all of a chart's together.
const MAX_MIB: u64 = 100;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the subchart is not a readable .tgz archive: {0}")]
    Read(#[from] io::Error),
    #[error("the subcharts unpack to more than {MAX_MIB} MiB")]
    TooLarge,
    #[error("the entry {0:?} lies outside the chart's directory")]
    Outside(String),
}

/// The number of bytes that may still be unpacked.
pub struct Budget(u64);

impl Default for Budget {
    fn default() -> Self {
        Self(MAX_MIB << 20)
    }
}

impl Budget {
    pub fn unpack(&mut self, archive: &File, host: &dyn Host) -> Result<Directory, Failure> {
        let packed = archive.read(host)?;
        let mut stream = MultiGzDecoder::new(&*packed).take(self.0);
        let entries = entries(&mut stream, self.0);
        self.0 = stream.limit();
        let entries = if self.0 == 0 {
            Err(Error::TooLarge)
        } else {
            entries
        };

        let path = format!("{}/", archive.path());
        let files = entries.map_err(|error| archive.fault(error))?.into_iter();
        let files = files.map(|(name, contents)| File::unpacked(&path, &name, contents));
        let files = files.collect();
        Ok(Directory { path, files })
    }
}

/// The files by their paths below the archive's top directory.
fn entries(stream: impl Read, limit: u64) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(stream).entries()? {
        let mut entry = entry?;
        if !entry.header().entry_type().is_file() {
            continue;
        }
        if entry.size() > limit {
            return Err(Error::TooLarge);
        }
        // Archives made on Windows may separate with backslashes.
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
        let parts: Vec<_> = parts.collect();
        if parts.last().is_some_and(|name| name.starts_with("._")) {
            continue;
        }
        if parts.len() < 2 || parts.contains(&"..") {
            return Err(Error::Outside(path));
        }
        let mut contents = Vec::with_capacity(entry.size() as usize);
        entry.read_to_end(&mut contents)?;
        files.insert(parts[1..].join("/"), contents);
    }
    Ok(files)
}
