//! Pulls for Bundles and ProvisionerClasses, with the logins and keys that their Secrets hold.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use crate::api::{Bundle, Verify};
use crate::apply::{self, Address, Client};
use crate::digest::Digest;
use crate::source::{self, Credentials, Images, Keys};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("read {0}: {1}")]
    Secret(String, apply::Error),
    #[error("{0} is not found")]
    NoSecret(String),
    #[error("{0} has no key .dockerconfigjson")]
    NoCredentials(String),
    #[error("{0} has no entry whose name ends in .pub")]
    NoKeys(String),
    #[error(transparent)]
    Key(#[from] source::Error),
}

/// Where an image is, and what it must pass.
pub struct Origin<'a> {
    pub reference: &'a str,
    /// Overrides the reference's tag.
    pub digest: Option<Digest>,
    pub pull_secret: Option<&'a str>,
    pub verify: Option<&'a Verify>,
}

impl<'a> Origin<'a> {
    /// With the digest in the Bundle's status, if it has one.
    pub fn of(bundle: &'a Bundle) -> Self {
        let status = bundle.status.as_ref();
        Self {
            reference: bundle.spec.reference(),
            digest: status.and_then(|status| status.digest.as_ref()?.parse().ok()),
            pull_secret: bundle.spec.pull_secret(),
            verify: bundle.spec.verify.as_ref(),
        }
    }
}

pub struct Registries {
    pub client: Client,
    pub system_namespace: String,
    pub images: Images,
}

impl Registries {
    /// What to pull the origin's image with. Its Secrets are read anew each time.
    pub async fn access(&self, origin: &Origin<'_>) -> Result<(Images, Credentials), Error> {
        let credentials = match origin.pull_secret {
            Some(name) => Credentials::DockerConfig(self.docker_config(name).await?),
            None => Credentials::Docker,
        };
        let images = match origin.verify {
            Some(verify) => (self.images.clone()).requiring(self.keys(&verify.secret_name).await?),
            None => self.images.clone(),
        };
        Ok((images, credentials))
    }

    async fn docker_config(&self, name: &str) -> Result<Vec<u8>, Error> {
        let shown = format!("the pull secret {}/{name}", self.system_namespace);
        let mut data = self.secret(name, &shown).await?;
        let config = (data.remove(".dockerconfigjson")).or_else(|| data.remove(".dockercfg"));
        Ok(config.ok_or(Error::NoCredentials(shown))?.0)
    }

    async fn keys(&self, name: &str) -> Result<Keys, Error> {
        let shown = format!("the key secret {}/{name}", self.system_namespace);
        let mut data = self.secret(name, &shown).await?;
        data.retain(|entry, _| entry.to_ascii_lowercase().ends_with(".pub"));
        if data.is_empty() {
            return Err(Error::NoKeys(shown));
        }
        let mut keys = Keys::default();
        for (entry, pem) in data {
            keys.add(&format!("{entry} of {shown}"), &pem.0)?;
        }
        Ok(keys)
    }

    async fn secret(&self, name: &str, shown: &str) -> Result<BTreeMap<String, ByteString>, Error> {
        let path = Address::core("Secret", &self.system_namespace, name).path();
        let reply = self.client.get(&path).await;
        let secret = reply.and_then(|reply| reply.map(|reply| reply.parse::<Secret>()).transpose());
        let secret = secret
            .map_err(|error| Error::Secret(shown.into(), error))?
            .ok_or_else(|| Error::NoSecret(shown.into()))?;
        Ok(secret.data.unwrap_or_default())
    }
}
