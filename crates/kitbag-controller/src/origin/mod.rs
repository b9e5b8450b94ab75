//! Fetches for Bundles and ProvisionerClasses, with the logins and keys that their Secrets hold.

mod secrets;

use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::DeserializeOwned;

use kitbag_api::{Authorization, Bundle, ConfigMapSource, GitSource, Source, Verify, given};
use kitbag_client::Client;
use kitbag_plan::Address;
use kitbag_source::{Access, Chart, Credentials, Fetcher, Folder, GitRef, Pin, Pulled, Remote};
use kitbag_types::Digest;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("read {0}: {1}")]
    Read(String, kitbag_client::Error),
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
    #[error("{1} (the pull secret is {0}, which the ServiceAccount default names)")]
    DefaultSecret(String, kitbag_source::Error),
    #[error("ConfigMaps have no versions")]
    NoVersions,
    #[error(transparent)]
    Source(#[from] kitbag_source::Error),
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
    pub images: Fetcher,
}

impl Registries {
    /// A Bundle's files: those of the digest in its status, if it has one.
    pub async fn pull(&self, bundle: &Bundle) -> Result<Pulled, Error> {
        let (source, pin) = (bundle.spec.source(), &pin(bundle));
        let images = &self.verifying(bundle.spec.verify.as_ref()).await?;
        let fetch = |remote: Remote, access| async move {
            remote.fetch(images, &access, pin.as_ref()).await
        };
        match self.ask(&source, fetch).await? {
            Some(pulled) => Ok(pulled),
            None => (self.assemble(images, &source, pin.as_ref().map(|pin| &pin.digest))).await,
        }
    }

    /// What the source names now, for [`Source::pinned`]. ConfigMaps never move.
    pub async fn resolve(&self, source: &Source) -> Result<Option<String>, Error> {
        let resolve =
            |remote: Remote, access| async move { remote.resolve(&self.images, &access).await };
        self.ask(source, resolve).await
    }

    /// The tags of an image or a git repository, or a chart's versions.
    pub async fn versions(&self, source: &Source) -> Result<Vec<String>, Error> {
        let list =
            |remote: Remote, access| async move { remote.versions(&self.images, &access).await };
        self.ask(source, list).await?.ok_or(Error::NoVersions)
    }

    /// What to pull the origin's image with.
    pub async fn access(&self, origin: &Origin<'_>) -> Result<(Fetcher, Credentials), Error> {
        let credentials = self.credentials(origin.pull_secret).await?;
        Ok((self.verifying(origin.verify).await?, credentials))
    }

    /// Makes a request of the source's server, if it has one.
    ///
    /// rukpak also pulls with the `default` ServiceAccount's secrets. Those are read only after a
    /// refusal, so that a public image costs the API server no request.
    async fn ask<T, F>(
        &self,
        source: &Source,
        request: impl Fn(Remote, Access) -> F,
    ) -> Result<Option<T>, Error>
    where
        F: Future<Output = Result<T, kitbag_source::Error>>,
    {
        let image = source.image.as_ref();
        let pull_secret = image.and_then(|image| given(&image.pull_secret));
        let Some(remote) = remote_of(source, self.credentials(pull_secret).await?) else {
            return Ok(None);
        };
        let access = self.access_to(source).await?;
        let (mut error, image) = match (request(remote, access.clone()).await, image) {
            (Err(error), Some(image)) if pull_secret.is_none() && error.may_want_login() => {
                (Error::from(error), image)
            }
            (outcome, _) => return Ok(Some(outcome?)),
        };
        for (name, credentials) in self.default_credentials(&image.reference).await? {
            let remote = Remote::Image {
                reference: image.reference.clone(),
                credentials,
            };
            let failure = match request(remote, access.clone()).await {
                Ok(answer) => return Ok(Some(answer)),
                Err(failure) => failure,
            };
            let is_refusal = failure.may_want_login();
            error = Error::DefaultSecret(format!("{}/{name}", self.system_namespace), failure);
            if !is_refusal {
                break;
            }
        }
        Err(error)
    }

    async fn access_to(&self, source: &Source) -> Result<Access, Error> {
        let mut access = match source.auth().and_then(Authorization::secret_name) {
            Some(name) => self.login(name).await?,
            None => Access::default(),
        };
        access.insecure = source.is_insecure();
        if let Some(pem) = (source.image.as_ref()).and_then(|it| given(&it.certificate_data)) {
            access.authorities =
                kitbag_source::parse_authorities(pem.as_bytes(), "certificateData")?;
        }
        Ok(access)
    }

    async fn assemble(
        &self,
        images: &Fetcher,
        source: &Source,
        pinned: Option<&Digest>,
    ) -> Result<Pulled, Error> {
        if let Some(digest) = pinned
            && let Some(pulled) = images.assembled(digest).await?
        {
            return Ok(pulled);
        }
        let mut folders = Vec::new();
        for map in source.config_maps.iter().flatten() {
            folders.push(self.folder(map).await?);
        }
        Ok((images.assemble(&source.to_string(), folders, pinned)).await?)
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
        [None, None, None] => GitRef::MetadataOnly,
    };
    Remote::Git {
        url: git.repository.clone(),
        reference,
        directory: git.directory.clone().unwrap_or_default(),
    }
}
