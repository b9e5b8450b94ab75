//! Pulls a bundle's image.
//!
//! A tag is always resolved at the registry. A digest that is in the cache needs no registry.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use oci_client::{Reference, RegistryOperation};
use tokio::sync::OnceCell;

use super::client::RegistryClient;
use super::manifest::{Descriptor, Manifest};
use super::{layers, reference};
use crate::auth::Credentials;
use crate::error::{Cause, Error};
use crate::fetcher::{Fetcher, Pulled};
use crate::network::blocking;
use crate::signature::search;
use kitbag_types::Digest;

const PARALLEL_DOWNLOADS: usize = 4;
/// How many indexes may lie between a reference and its image.
const MAX_NESTING: usize = 4;

impl Fetcher {
    /// Pulls an image. A `pinned` digest overrides the reference's tag.
    pub async fn pull(
        &self,
        reference: &str,
        pinned: Option<&Digest>,
        credentials: &Credentials,
    ) -> Result<Pulled, Error> {
        let pull = async { Pull::new(self, reference, credentials)?.run(pinned).await };
        self.step("pull", reference, pull).await
    }
}

/// One pull. It connects to the registry only when something is missing from the cache.
pub struct Pull<'a> {
    fetcher: &'a Fetcher,
    image: Reference,
    credentials: &'a Credentials,
    registry: OnceCell<RegistryClient>,
}

impl<'a> Pull<'a> {
    pub fn new(
        fetcher: &'a Fetcher,
        image: &str,
        credentials: &'a Credentials,
    ) -> Result<Self, Cause> {
        Ok(Self {
            fetcher,
            image: reference::parse(image)?,
            credentials,
            registry: OnceCell::new(),
        })
    }

    /// Returns the digest that the reference names, the image's manifest behind any index, and its
    /// version. Signatures are checked here, before any layer is downloaded.
    pub async fn resolve(
        &self,
        pinned: Option<&Digest>,
    ) -> Result<(Digest, Manifest, Option<String>), Cause> {
        let named = self.image.digest().map(str::parse::<Digest>).transpose();
        let named = named.map_err(|error| Cause::Reference(error.to_string()))?;
        let (digest, mut manifest) = self.manifest(pinned.or(named.as_ref())).await?;
        self.verify(&digest, pinned.is_some()).await?;
        let mut version = manifest.version();
        for _ in 0..MAX_NESTING {
            let Some(entry) = manifest.image() else { break };
            (_, manifest) = self.manifest(Some(&entry.digest()?)).await?;
            version = manifest.version().or(version);
        }
        Ok((digest, manifest, version))
    }

    /// The signature that passed is cached, so that a pinned pull needs no registry. It is checked
    /// again at each use, so that removing a key takes effect.
    async fn verify(&self, digest: &Digest, is_pinned: bool) -> Result<(), Cause> {
        let name = format!(
            "{}/{}@{digest}",
            self.image.registry(),
            self.image.repository()
        );
        for (index, keys) in self.fetcher.signers.iter().enumerate() {
            let key = format!("{}.signature-{index}", Digest::of(name.as_bytes()).hex());
            let cached = self.fetcher.load(&key).await.filter(|_| is_pinned);
            if !cached.is_some_and(|json| search::still_passes(&json, digest, keys)) {
                let json = search::find(self.registry().await?, digest, keys).await?;
                self.fetcher.store(key, json.into()).await;
            }
        }
        Ok(())
    }

    pub async fn run(&self, pinned: Option<&Digest>) -> Result<Pulled, Cause> {
        let (digest, manifest, version) = self.resolve(pinned).await?;
        let limits = self.fetcher.limits;
        let layers = stream::iter(layers::select(manifest.layers(), limits)?)
            .map(|layer| self.layer(layer))
            .buffered(PARALLEL_DOWNLOADS)
            .boxed()
            .try_collect()
            .await?;
        Ok(Pulled {
            revision: digest.to_string(),
            digest,
            version: version.or_else(|| self.image.tag().map(str::to_owned)),
            files: Arc::new(blocking(move || layers::unpack(layers, limits)).await?),
        })
    }

    async fn manifest(&self, digest: Option<&Digest>) -> Result<(Digest, Manifest), Cause> {
        if let Some(digest) = digest
            && let Some(json) = self.fetcher.load_blob(digest).await
        {
            return Ok((digest.clone(), Manifest::parse(&json)?));
        }
        let json = self.registry().await?.manifest(digest).await?;
        let (digest, manifest) = (Digest::of(&json), Manifest::parse(&json)?);
        self.fetcher.store_blob(&digest, json).await;
        Ok((digest, manifest))
    }

    pub async fn layer(&self, layer: Descriptor) -> Result<(Descriptor, Bytes), Cause> {
        let digest = layer.digest()?;
        let content = match self.fetcher.load_blob(&digest).await {
            Some(content) => content,
            None => {
                let content = self.registry().await?.blob(&digest, layer.size).await?;
                self.fetcher.store(digest.hex(), content.clone()).await;
                content
            }
        };
        // The limits were checked against the stated size, and one blob can be listed many times.
        if content.len() as u64 > layer.size {
            return Err(Cause::Image(format!(
                "the layer {digest} is larger than stated"
            )));
        }
        Ok((layer, content))
    }

    async fn registry(&self) -> Result<&RegistryClient, Cause> {
        let (network, operation) = (&self.fetcher.network, RegistryOperation::Pull);
        let open = || RegistryClient::open(network, &self.image, self.credentials, operation);
        self.registry.get_or_try_init(open).await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kitbag_harness::registry::Registry;
    use kitbag_harness::tools;

    use super::*;
    use crate::Network;
    use kitbag_bundle::{Content, Files, Limits};
    use kitbag_types::Size;

    fn fetcher() -> Fetcher {
        let network = Network {
            plain_http: Vec::new(),
            authorities: Vec::new(),
            insecure: false,
            timeout: Duration::from_secs(120),
            progress: Default::default(),
        };
        Fetcher::new(
            None,
            network,
            Limits {
                size: Size(1 << 20),
                files: 10,
            },
        )
    }

    fn secret(registry: &Registry, password: &str) -> Credentials {
        let login = serde_json::json!({"username": "ann", "password": password});
        let config = serde_json::json!({"auths": {registry.address(): login}});
        Credentials::DockerConfig(config.to_string().into_bytes())
    }

    fn one_file(name: &str) -> Files {
        Files::from_iter([(name.to_owned(), Content::Memory(Bytes::new()))])
    }

    #[tokio::test]
    async fn pinned_digest_outlives_a_move_of_the_tag() {
        let registry = Registry::start().unwrap();
        let (fetcher, login) = (fetcher(), secret(&registry, "unused"));
        let shop = format!("{}/shop:v1", registry.address());
        fetcher.push(one_file("old"), &shop, &login).await.unwrap();
        let first = fetcher.pull(&shop, None, &login).await.unwrap();
        assert_eq!(first.version.as_deref(), Some("v1"));
        // Every release must push the same files under the same digest.
        let digest = "33694c241e3dcd4177f4357741f127a23290ed2de73320edb3727c59407e064b";
        assert_eq!(first.digest.hex(), digest);

        fetcher.push(one_file("new"), &shop, &login).await.unwrap();
        let annotation = "org.opencontainers.image.version=2.0.0";
        let mut crane = tools::command("crane").unwrap();
        tools::output(crane.args(["mutate", &shop, "--annotation", annotation])).unwrap();
        let moved = fetcher.pull(&shop, None, &login).await.unwrap();
        assert_eq!(moved.version.as_deref(), Some("2.0.0"));
        assert!(moved.files.paths().eq(["new"]));

        // The controller pulls in tasks of its own, so the future must be `Send`.
        let pull = async move { fetcher.pull(&shop, Some(&first.digest), &login).await };
        let pinned = tokio::spawn(pull).await.unwrap().unwrap();
        assert!(pinned.files.paths().eq(["old"]));
    }

    #[tokio::test]
    async fn login_of_one_pull_does_not_serve_the_next() {
        let registry = Registry::with_auth("ann", "secret").unwrap();
        let (fetcher, login) = (fetcher(), secret(&registry, "secret"));
        let shop = format!("{}/shop:1", registry.address());
        fetcher.push(one_file("a"), &shop, &login).await.unwrap();
        fetcher.pull(&shop, None, &login).await.unwrap();
        let refused = fetcher.pull(&shop, None, &secret(&registry, "wrong")).await;
        let message = refused.unwrap_err().to_string();
        assert!(
            message.contains("refused the credentials in the pull secret"),
            "{message}"
        );
    }
}
