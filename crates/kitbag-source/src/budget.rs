//! Counts a bundle against its limits, before each file is read.

use super::error::Cause;
use kitbag_types::Size;

/// How large a bundle may be when unpacked.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub size: Size,
    pub files: u64,
}

impl Limits {
    /// Room for all of an archive that is not kept: headers, folders, padding and residue.
    pub(super) fn overhead(&self) -> u64 {
        self.files.saturating_mul(4 << 10).saturating_add(1 << 20)
    }

    /// The most that the archives of a bundle within the limits can take, compressed or not.
    pub(super) fn packed(&self) -> u64 {
        self.size.0.saturating_add(self.overhead())
    }
}

pub struct Budget {
    limits: Limits,
    size: u64,
    files: u64,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            size: 0,
            files: 0,
        }
    }

    pub fn add_file(&mut self, size: u64) -> Result<(), Cause> {
        self.files += 1;
        if self.files > self.limits.files {
            return Err(Cause::TooManyFiles(self.limits.files));
        }
        self.size = self.size.saturating_add(size);
        if self.size > self.limits.size.0 {
            return Err(Cause::TooLarge(self.limits.size));
        }
        Ok(())
    }
}
