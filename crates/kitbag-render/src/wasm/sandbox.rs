//! The state of one call: what the guest may see, and what it has used up.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use wasmtime::ResourceLimiter;

use super::rsa::Keys;
use super::wasi::Wasi;
use crate::error::Error;
use crate::output::Rendered;
use crate::request::{Limits, Request};

/// Each memory reserves gigabytes of address space, whatever its size.
const MAX_MEMORIES: usize = 16;

pub struct Sandbox {
    pub request: Request,
    pub deadline: Instant,
    pub wasi: Wasi,
    pub keys: Keys,
    /// Whether the plugin has called `bundle.unavailable`.
    pub saw_unavailable: Arc<AtomicBool>,
    /// The warnings and the expiry that the plugin has given so far.
    pub reported: Rendered,
    limits: Limits,
    memory_in_use: u64,
}

impl Sandbox {
    pub fn new(request: Request, limits: Limits, deadline: Instant) -> Self {
        Self {
            request,
            deadline,
            wasi: Wasi::new(),
            keys: Keys::default(),
            saw_unavailable: Arc::default(),
            limits,
            memory_in_use: 0,
            reported: Rendered::default(),
        }
    }

    pub fn check_deadline(&self) -> Result<(), Error> {
        let in_time = Instant::now() < self.deadline;
        in_time
            .then_some(())
            .ok_or(Error::Timeout(self.limits.time))
    }

    /// Refuses to prepare more bytes for the guest than it could hold.
    pub fn check_fits(&self, bytes: u64) -> Result<(), Error> {
        let limit = self.limits.memory;
        (bytes <= limit.0).then_some(()).ok_or(Error::Memory(limit))
    }

    /// Names the cause of a trap: a limit, or else a crash, with the guest's last message.
    pub fn explain(&self, trap: &wasmtime::Error) -> Error {
        if let Some(error) = trap.downcast_ref::<Error>() {
            return error.clone();
        }
        let cause = trap.root_cause().to_string();
        // wasmtime does not export the type of this error.
        if cause.contains("fuel allocated for hostcalls") {
            return Error::OutputSize(self.limits.output);
        }
        // A guest without WASI has no stderr, and can report a panic only as a warning.
        let stderr = self.wasi.stderr.text();
        let said = match stderr.trim() {
            "" => self.reported.warnings.last().map(String::as_str),
            stderr => Some(stderr),
        };
        Error::Trap(match said {
            Some(said) => format!("{cause}; it said: {said}"),
            None => cause,
        })
    }

    /// Traps rather than fail the growth, so that the error names the limit whatever the guest's
    /// allocator would have made of a refusal.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory_in_use = self.memory_in_use.saturating_add(bytes as u64);
        self.check_fits(self.memory_in_use)?;
        Ok(true)
    }
}

impl ResourceLimiter for Sandbox {
    fn memory_growing(
        &mut self,
        old: usize,
        new: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(new.saturating_sub(old))
    }

    fn table_growing(
        &mut self,
        old: usize,
        new: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(new.saturating_sub(old).saturating_mul(size_of::<usize>()))
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}
