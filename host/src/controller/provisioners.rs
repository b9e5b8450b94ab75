//! From a Bundle to what its plugin makes of it: the pull, and the call on a thread of its own.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use tokio::sync::Semaphore;

use crate::api::Bundle;
use crate::apply::{self, Address, Client};
use crate::digest::Digest;
use crate::plugin::{self, Plugin, Runtime};
use crate::source::{self, Credentials, Images, Pulled};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no provisioner class {0:?}; the built-in ones are plain, helm and registry")]
    UnknownClass(String),
    #[error("read the pull secret {0}: {1}")]
    Secret(String, apply::Error),
    #[error("the pull secret {0} is not found")]
    NoSecret(String),
    #[error("the pull secret {0} has no key .dockerconfigjson")]
    NoCredentials(String),
    #[error(transparent)]
    Pull(#[from] source::Error),
    #[error(transparent)]
    Plugin(#[from] plugin::Error),
    #[error("the plugin's thread ended: {0}")]
    Thread(#[from] tokio::task::JoinError),
}

pub struct Provisioners {
    client: Client,
    system_namespace: String,
    images: Images,
    runtime: Arc<Runtime>,
    /// Each call may take a core and the whole memory limit.
    calls: Semaphore,
}

/// One name for all spellings of a class. `None` if there is no such class.
pub fn canonical(class: &str) -> Option<&'static str> {
    plugin::builtin_name(class)
}

impl Provisioners {
    pub fn new(client: Client, system_namespace: &str, images: Images, runtime: Runtime) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            client,
            system_namespace: system_namespace.into(),
            images,
            runtime: Arc::new(runtime),
            calls: Semaphore::new(cores.clamp(2, 8)),
        }
    }

    /// By the digest in the Bundle's status, if it has one.
    pub async fn pull(&self, bundle: &Bundle) -> Result<Pulled, Error> {
        let digest = bundle
            .status
            .as_ref()
            .and_then(|status| status.digest.as_ref()?.parse::<Digest>().ok());
        let credentials = match bundle.spec.pull_secret() {
            Some(name) => Credentials::DockerConfig(self.docker_config(name).await?),
            None => Credentials::Docker,
        };
        Ok(self
            .images
            .pull(bundle.spec.reference(), digest.as_ref(), &credentials)
            .await?)
    }

    async fn docker_config(&self, name: &str) -> Result<Vec<u8>, Error> {
        let shown = || format!("{}/{name}", self.system_namespace);
        let reply = self
            .client
            .get(&Address::core("Secret", &self.system_namespace, name).path())
            .await;
        let secret = reply.and_then(|reply| reply.map(|reply| reply.parse::<Secret>()).transpose());
        let secret = secret
            .map_err(|error| Error::Secret(shown(), error))?
            .ok_or_else(|| Error::NoSecret(shown()))?;
        let mut data = secret.data.unwrap_or_default();
        let config = data
            .remove(".dockerconfigjson")
            .or_else(|| data.remove(".dockercfg"));
        Ok(config.ok_or_else(|| Error::NoCredentials(shown()))?.0)
    }

    /// Runs `work` with the plugin of a class, where it may block.
    pub async fn call<T: Send + 'static>(
        &self,
        class: &str,
        work: impl FnOnce(&Arc<Plugin>) -> Result<T, plugin::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let _permit = self.calls.acquire().await;
        let (runtime, class) = (self.runtime.clone(), class.to_owned());
        tokio::task::spawn_blocking(move || {
            let plugin = runtime
                .builtin(&class)
                .ok_or(Error::UnknownClass(class))??;
            Ok(work(&plugin)?)
        })
        .await?
    }
}
