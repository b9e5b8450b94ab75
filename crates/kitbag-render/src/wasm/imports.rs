//! Implements the interfaces that a plugin imports.

use std::borrow::Cow;
use std::sync::atomic::Ordering;
use std::time::{Instant, SystemTime};

use jiff::Timestamp;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime::{Result, format_err};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::{WasiCtxView, WasiView};

use super::bindings::{bundle, cluster, expiry, instance, system, types};
use super::sandbox::Sandbox;
use crate::error::{Error, shorten};

const MAX_WARNINGS: usize = 100;

impl types::Host for Sandbox {}

impl bundle::Host for Sandbox {
    fn paths(&mut self) -> Result<Vec<String>> {
        Ok(self.request.files.paths().map(str::to_owned).collect())
    }

    fn wrapper(&mut self) -> Result<Option<String>> {
        Ok(self.request.files.wrapper.clone())
    }

    fn unavailable(&mut self) -> Result<Vec<(String, String)>> {
        self.saw_unavailable.store(true, Ordering::Relaxed);
        Ok(Vec::from_iter(self.request.files.unavailable.clone()))
    }

    fn read(&mut self, path: String) -> Result<Option<Vec<u8>>> {
        let content = self.request.files.read(&path).map_err(|error| {
            let cause = error.to_string();
            Error::Read { path, cause }
        })?;
        Ok(content.map(Cow::into_owned))
    }
}

impl instance::Host for Sandbox {
    fn name(&mut self) -> Result<String> {
        Ok(self.request.name.clone())
    }

    fn namespace(&mut self) -> Result<String> {
        Ok(self.request.namespace.clone())
    }

    fn revision(&mut self) -> Result<u32> {
        Ok(self.request.revision)
    }

    fn installed(&mut self) -> Result<bool> {
        Ok(self.request.installed)
    }

    fn config(&mut self) -> Result<String> {
        Ok(self.request.config.clone())
    }
}

impl cluster::Host for Sandbox {
    fn connected(&mut self) -> Result<bool> {
        Ok(self.request.cluster.connected())
    }

    fn version(&mut self) -> Result<String> {
        Ok(self.request.cluster.version())
    }

    fn api_versions(&mut self) -> Result<Vec<String>> {
        Ok(self.request.cluster.api_versions())
    }

    fn lookup(
        &mut self,
        api_version: String,
        kind: String,
        namespace: Option<String>,
        name: Option<String>,
    ) -> Result<Result<Option<String>, String>> {
        let (namespace, name) = (namespace.as_deref(), name.as_deref());
        let cluster = &self.request.cluster;
        let found = cluster.lookup(&api_version, &kind, namespace, name, self.deadline);
        self.check_deadline()?;
        Ok(found)
    }
}

impl system::Host for Sandbox {
    fn random(&mut self, len: u32) -> Result<Vec<u8>> {
        self.check_fits(len.into())?;
        let mut bytes = vec![0; len as usize];
        getrandom::fill(&mut bytes).map_err(|error| format_err!("get random bytes: {error}"))?;
        Ok(bytes)
    }

    fn unix_nanos(&mut self) -> Result<u64> {
        Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_nanos().try_into()?)
    }

    fn warn(&mut self, message: String) -> Result<()> {
        let warnings = &mut self.reported.warnings;
        match warnings.len() {
            ..MAX_WARNINGS => warnings.push(shorten(message)),
            MAX_WARNINGS => warnings.push("further warnings are left out".to_owned()),
            _ => {}
        }
        Ok(())
    }

    fn generate_rsa_key(&mut self, bits: u32) -> Result<Result<Vec<u8>, String>> {
        let key = self.keys.generate(bits);
        self.check_deadline()?;
        Ok(key)
    }
}

impl expiry::Host for Sandbox {
    fn expire_at(&mut self, unix_nanos: u64) -> Result<()> {
        let time = Timestamp::from_nanosecond(unix_nanos.into())?;
        let expires = &mut self.reported.expires;
        *expires = Some(expires.map_or(time, |earlier| earlier.min(time)));
        Ok(())
    }
}

pub fn add_wasi(linker: &mut Linker<Sandbox>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    linker.allow_shadowing(true);
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)
}

impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi.context,
            table: &mut self.wasi.resources,
        }
    }
}

/// A sleeping guest cannot be interrupted, so every timer expires by the call's deadline.
impl monotonic_clock::Host for Sandbox {
    fn now(&mut self) -> Result<u64> {
        self.clocks().now()
    }

    fn resolution(&mut self) -> Result<u64> {
        self.clocks().resolution()
    }

    fn subscribe_instant(&mut self, when: u64) -> Result<Resource<DynPollable>> {
        let nanos = when.saturating_sub(self.now()?);
        self.subscribe_duration(nanos)
    }

    fn subscribe_duration(&mut self, nanos: u64) -> Result<Resource<DynPollable>> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let left = u64::try_from(left.as_nanos()).unwrap_or(u64::MAX);
        self.clocks().subscribe_duration(nanos.min(left))
    }
}
