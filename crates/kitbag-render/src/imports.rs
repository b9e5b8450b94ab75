//! The interfaces that a plugin imports.

use std::borrow::Cow;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use jiff::Timestamp;
use wasmtime::{Result, format_err};

use super::Error;
use super::bindings::{bundle, cluster, expiry, instance, system, types};
use super::sandbox::Sandbox;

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
        self.add_warning(message);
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
        self.add_expiry(Timestamp::from_nanosecond(unix_nanos.into())?);
        Ok(())
    }
}
