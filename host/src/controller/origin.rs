//! Fetches for Bundles and ProvisionerClasses, with the logins and keys that their Secrets hold.

use std::collections::BTreeMap;

use bytes::Bytes;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::de::DeserializeOwned;

use crate::api::{Authorization, Bundle, ConfigMapSource, GitSource, Source, Verify, given};
use crate::apply::{self, Address, Client};
use crate::digest::Digest;
use crate::source::{
    self, Access, Chart, Credentials, Folder, GitRef, Images, Keys, Login, Pin, Pulled, Remote,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("read {0}: {1}")]
    Read(String, apply::Error),
    #[error("{0} is not found")]
    Missing(String),
    #[error("{0} has no key .dockerconfigjson")]
    NoCredentials(String),
    #[error("{0} has none of the keys username, password, ssh-privatekey and ca.crt")]
    NoLogin(String),
    #[error("{0} has no entry whose name ends in .pub")]
    NoKeys(String),
    #[error("{0} is mutable; a bundle's ConfigMaps must have `immutable: true`")]
    Mutable(String),
    #[error("ConfigMaps have no versions")]
    NoVersions,
    #[error(transparent)]
    Source(#[from] source::Error),
}

/// Where an image is, and what it must pass.
pub struct Origin<'a> {
    pub reference: &'a str,
    /// Overrides the reference's tag.
    pub digest: Option<Digest>,
    pub pull_secret: Option<&'a str>,
    pub verify: Option<&'a Verify>,
}

/// The way to every source. Secrets are read anew for each call.
pub struct Registries {
    pub client: Client,
    pub system_namespace: String,
    pub images: Images,
}

impl Registries {
    /// A Bundle's files: those of the digest in its status, if it has one.
    pub async fn pull(&self, bundle: &Bundle) -> Result<Pulled, Error> {
        let (source, pin) = (bundle.spec.source(), pin(bundle));
        let images = self.verifying(bundle.spec.verify.as_ref()).await?;
        match self.remote(&source).await? {
            Some((remote, access)) => Ok(remote.fetch(&images, &access, pin.as_ref()).await?),
            None => {
                self.assemble(&images, &source, pin.map(|pin| pin.digest))
                    .await
            }
        }
    }

    /// What the source names now, for [`Source::pinned`]. ConfigMaps never move.
    pub async fn resolve(&self, source: &Source) -> Result<Option<String>, Error> {
        match self.remote(source).await? {
            Some((remote, access)) => Ok(Some(remote.resolve(&self.images, &access).await?)),
            None => Ok(None),
        }
    }

    /// The tags of an image or a git repository, or a chart's versions.
    pub async fn versions(&self, source: &Source) -> Result<Vec<String>, Error> {
        let (remote, access) = self.remote(source).await?.ok_or(Error::NoVersions)?;
        Ok(remote.versions(&self.images, &access).await?)
    }

    /// What to pull the origin's image with.
    pub async fn access(&self, origin: &Origin<'_>) -> Result<(Images, Credentials), Error> {
        let credentials = self.credentials(origin.pull_secret).await?;
        Ok((self.verifying(origin.verify).await?, credentials))
    }

    async fn remote(&self, source: &Source) -> Result<Option<(Remote, Access)>, Error> {
        let image = source.image.as_ref();
        let credentials = (self.credentials(image.and_then(|it| given(&it.pull_secret)))).await?;
        let mut access = match source.auth().and_then(Authorization::secret_name) {
            Some(name) => self.login(name).await?,
            None => Access::default(),
        };
        access.insecure = source.is_insecure();
        if let Some(pem) = image.and_then(|image| given(&image.certificate_data)) {
            access.authorities = source::parse_authorities(pem.as_bytes(), "certificateData")?;
        }
        Ok(remote_of(source, credentials).map(|remote| (remote, access)))
    }

    async fn assemble(
        &self,
        images: &Images,
        source: &Source,
        pinned: Option<Digest>,
    ) -> Result<Pulled, Error> {
        if let Some(digest) = &pinned
            && let Some(pulled) = images.assembled(digest).await?
        {
            return Ok(pulled);
        }
        let mut folders = Vec::new();
        for map in source.config_maps.iter().flatten() {
            folders.push(self.folder(map).await?);
        }
        Ok((images.assemble(&source.to_string(), folders, pinned.as_ref())).await?)
    }

    async fn folder(&self, source: &ConfigMapSource) -> Result<Folder, Error> {
        let name = &source.config_map.name;
        let shown = format!("the ConfigMap {}/{name}", self.system_namespace);
        let map: ConfigMap = self.read("ConfigMap", name, &shown).await?;
        if map.immutable != Some(true) {
            return Err(Error::Mutable(shown));
        }
        let texts = (map.data.into_iter().flatten()).map(|(key, text)| (key, Bytes::from(text)));
        let binaries = (map.binary_data.into_iter().flatten()).map(|(key, it)| (key, it.0.into()));
        Ok(Folder {
            name: name.clone(),
            path: source.path.clone().unwrap_or_default(),
            files: texts.chain(binaries).collect(),
        })
    }

    async fn login(&self, name: &str) -> Result<Access, Error> {
        let shown = format!("the auth secret {}/{name}", self.system_namespace);
        let mut data = self.secret(name, &shown).await?;
        let mut take = |key: &str| data.remove(key).map(|it| it.0).filter(|it| !it.is_empty());
        // `echo` and editors end a file with a line break, which no login has.
        let line = |bytes: Option<Vec<u8>>| {
            let bytes = bytes.unwrap_or_default();
            (String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n'])).to_owned()
        };
        let login = match (take("username"), take("password")) {
            (None, None) => None,
            (username, password) => Some(Login {
                username: line(username),
                password: line(password),
            }),
        };
        let parse = |pem: Vec<u8>| source::parse_authorities(&pem, &format!("ca.crt of {shown}"));
        let access = Access {
            login,
            ssh_keys: Vec::from_iter(take("ssh-privatekey")),
            known_hosts: take("ssh-knownhosts"),
            authorities: take("ca.crt").map(parse).transpose()?.unwrap_or_default(),
            insecure: false,
        };
        if access.login.is_none() && access.ssh_keys.is_empty() && access.authorities.is_empty() {
            return Err(Error::NoLogin(shown));
        }
        Ok(access)
    }

    async fn credentials(&self, pull_secret: Option<&str>) -> Result<Credentials, Error> {
        let Some(name) = pull_secret else {
            return Ok(Credentials::Docker);
        };
        let shown = format!("the pull secret {}/{name}", self.system_namespace);
        let mut data = self.secret(name, &shown).await?;
        let config = (data.remove(".dockerconfigjson")).or_else(|| data.remove(".dockercfg"));
        Ok(Credentials::DockerConfig(
            config.ok_or(Error::NoCredentials(shown))?.0,
        ))
    }

    async fn verifying(&self, verify: Option<&Verify>) -> Result<Images, Error> {
        Ok(match verify {
            Some(verify) => (self.images.clone()).requiring(self.keys(&verify.secret_name).await?),
            None => self.images.clone(),
        })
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
        let secret: Secret = self.read("Secret", name, shown).await?;
        Ok(secret.data.unwrap_or_default())
    }

    async fn read<T: DeserializeOwned>(
        &self,
        kind: &'static str,
        name: &str,
        shown: &str,
    ) -> Result<T, Error> {
        let path = Address::core(kind, &self.system_namespace, name).path();
        let reply = self.client.get(&path).await;
        let object = reply.and_then(|reply| reply.map(|reply| reply.parse()).transpose());
        object
            .map_err(|error| Error::Read(shown.into(), error))?
            .ok_or_else(|| Error::Missing(shown.into()))
    }
}

fn pin(bundle: &Bundle) -> Option<Pin> {
    let status = bundle.status.as_ref()?;
    let resolved = status.resolved_source.as_ref();
    let commit = resolved.and_then(|it| it.git.as_ref()?.reference.commit.clone());
    Some(Pin {
        digest: status.digest.as_ref()?.parse().ok()?,
        revision: commit.or_else(|| resolved?.helm.as_ref()?.version.clone()),
    })
}

/// The server that a source names. ConfigMaps have none. Only an image uses `credentials`.
pub fn remote_of(source: &Source, credentials: Credentials) -> Option<Remote> {
    if let Some(image) = &source.image {
        Some(Remote::Image {
            reference: image.reference.clone(),
            credentials,
        })
    } else if let Some(http) = &source.http {
        Some(Remote::Archive {
            url: http.url.clone(),
            // The schema's pattern lets through only what parses.
            digest: http.digest.as_ref().and_then(|digest| digest.parse().ok()),
        })
    } else if let Some(helm) = &source.helm {
        Some(Remote::Chart(Chart {
            repository: helm.repository.clone(),
            name: helm.chart.clone(),
            version: given(&helm.version).map(str::to_owned),
        }))
    } else {
        source.git.as_ref().map(git_remote)
    }
}

fn git_remote(git: &GitSource) -> Remote {
    let named = &git.reference;
    let reference = match [&named.commit, &named.tag, &named.branch].map(given) {
        [Some(commit), ..] => GitRef::Commit(commit.to_owned()),
        [_, Some(tag), _] => GitRef::Tag(tag.to_owned()),
        [.., Some(branch)] => GitRef::Branch(branch.to_owned()),
        [None, None, None] => GitRef::Head,
    };
    Remote::Git {
        url: git.repository.clone(),
        reference,
        directory: git.directory.clone().unwrap_or_default(),
    }
}
