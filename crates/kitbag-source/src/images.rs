//! Pulls and pushes bundles as OCI images.
//!
//! Manifests and layers are cached by digest and checked on every read. A tag is always resolved
//! at the registry; a digest that is in the cache needs no registry at all.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use oci_client::{Reference, RegistryOperation};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::OnceCell;

use super::error::Cause;
use super::manifest::{Descriptor, Manifest};
use super::session::Session;
use super::signature::Proof;
use super::{Access, Credentials, Error, Keys, Limits, Network, blocking, layers, pack};
use kitbag_bundle::Cache;
use kitbag_bundle::Files;
use kitbag_types::Digest;

const PARALLEL_DOWNLOADS: usize = 4;
/// How many indexes may lie between a reference and its image.
const MAX_NESTING: usize = 4;

/// The way to registries, and the limits and the cache that other sources share with them.
/// Its calls may be cancelled or repeated at any point.
#[derive(Clone)]
pub struct Fetcher {
    pub(super) network: Network,
    pub(super) cache: Cache,
    pub(super) limits: Limits,
    /// What is pulled must be signed by a key of each of these.
    signers: Vec<Arc<Keys>>,
}

#[derive(Debug)]
pub struct Pulled {
    /// Of the manifest or index that a reference names, of an archive, or of a snapshot.
    pub digest: Digest,
    /// What the server knows the content by: a commit, a chart's version, or else the digest.
    pub revision: String,
    /// The manifest's `org.opencontainers.image.version`, or else the tag or the chart's version.
    pub version: Option<String>,
    pub files: Arc<Files>,
}

impl Fetcher {
    pub fn new(cache_dir: Option<&Path>, network: Network, limits: Limits) -> Self {
        Self {
            network,
            cache: Cache::open(cache_dir, "blobs"),
            limits,
            signers: Vec::new(),
        }
    }

    /// Refuses images that none of these keys has signed, besides those refused already.
    #[must_use]
    pub fn requiring(mut self, keys: Keys) -> Self {
        self.signers.push(Arc::new(keys));
        self
    }

    /// Fails where signatures are required, for a source that cannot have any.
    pub(super) fn allow_unsigned(&self) -> Result<(), Cause> {
        self.signers
            .is_empty()
            .then_some(())
            .ok_or(Cause::Unsignable)
    }

    /// Also accepts the certificates that `access` does.
    pub(super) fn trusting(&self, access: &Access) -> Self {
        let mut images = self.clone();
        (images.network.authorities).extend_from_slice(&access.authorities);
        images.network.insecure |= access.insecure;
        images
    }

    /// The digest that `reference` names now. Its signatures are checked only by a pull.
    pub(super) async fn resolve(
        &self,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<Digest, Error> {
        let resolve = async {
            let pull = Pull::new(self, reference, credentials)?;
            pull.session().await?.digest().await
        };
        (self.in_time(resolve).await).map_err(|cause| cause.during("resolve", reference))
    }

    /// Pulls `reference`, with or without `oci://`. A `pinned` digest overrides its tag.
    pub async fn pull(
        &self,
        reference: &str,
        pinned: Option<&Digest>,
        credentials: &Credentials,
    ) -> Result<Pulled, Error> {
        let pull = async { Pull::new(self, reference, credentials)?.run(pinned).await };
        (self.in_time(pull).await).map_err(|cause| cause.during("pull", reference))
    }

    /// Pushes the files as an image, and returns its reference with the digest added.
    pub async fn push(
        &self,
        files: Files,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<String, Error> {
        (self.push_packed(move || pack::pack(&files), reference, credentials)).await
    }

    pub(super) async fn push_packed(
        &self,
        pack: impl FnOnce() -> Result<pack::Image, Cause> + Send + 'static,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<String, Error> {
        let push = async {
            let target = parse(reference)?;
            if target.digest().is_some() {
                return Err(Cause::Reference("a push takes a tag, not a digest".into()));
            }
            let image = blocking(pack).await?;
            let operation = RegistryOperation::Push;
            let session = Session::open(&self.network, &target, credentials, operation).await?;
            let size = image.blobs.iter().map(|blob| blob.len() as u64).sum();
            let transfer = self.network.progress.start(size);
            for blob in &image.blobs {
                session.put_blob(blob).await?;
                transfer.advance(blob.len());
            }
            session.put_manifest(&image.manifest).await?;
            Ok(format!("{target}@{}", Digest::of(&image.manifest)))
        };
        (self.in_time(push).await).map_err(|cause| cause.during("push", reference))
    }

    pub(super) async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Cause> {
        let limit = self.network.timeout;
        (tokio::time::timeout(limit, work).await).map_err(|_| Cause::Timeout(limit))?
    }

    pub(super) async fn cached(&self, digest: &Digest) -> Option<Bytes> {
        let (path, digest) = (self.cache.find(&digest.hex())?, digest.clone());
        let read = move || Ok(Some(fs::read(path)?).filter(|blob| Digest::of(blob) == digest));
        blocking(read).await.ok()?.map(Bytes::from)
    }

    pub(super) async fn keep_new(&self, digest: &Digest, content: Bytes) -> Result<(), Cause> {
        if self.cached(digest).await.is_none() {
            self.keep(digest, content).await?;
        }
        Ok(())
    }

    async fn keep(&self, digest: &Digest, content: Bytes) -> Result<Bytes, Cause> {
        let (cache, key) = (self.cache.clone(), digest.hex());
        blocking(move || {
            cache.store(&key, &content);
            Ok(content)
        })
        .await
    }
}

/// Reads the certificates in a PEM file, for [`Network::authorities`].
pub fn read_authorities(path: &Path) -> Result<Vec<Vec<u8>>, Error> {
    let name = format!("the CA file {}", path.display());
    let pem = fs::read(path).map_err(|error| Cause::Io(error).during("read", &name))?;
    parse_authorities(&pem, &name)
}

/// The certificates in PEM text. `name` says where it is from.
pub fn parse_authorities(pem: &[u8], name: &str) -> Result<Vec<Vec<u8>>, Error> {
    let certificates = CertificateDer::pem_slice_iter(pem).map(|der| Ok(der?.to_vec()));
    match certificates.collect::<Result<Vec<_>, rustls::pki_types::pem::Error>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Cause::NoCertificate.during("read", name)),
    }
}

/// One pull, which opens a session only when the cache falls short.
pub(super) struct Pull<'a> {
    images: &'a Fetcher,
    image: Reference,
    credentials: &'a Credentials,
    session: OnceCell<Session>,
}

impl<'a> Pull<'a> {
    pub fn new(
        images: &'a Fetcher,
        reference: &str,
        credentials: &'a Credentials,
    ) -> Result<Self, Cause> {
        Ok(Self {
            images,
            image: parse(reference)?,
            credentials,
            session: OnceCell::new(),
        })
    }

    /// The digest that the reference names, the image's manifest behind any index, and its version.
    /// Signatures are checked here, before any layer is known.
    pub async fn resolve(
        &self,
        pinned: Option<&Digest>,
    ) -> Result<(Digest, Manifest, Option<String>), Cause> {
        let named = self.image.digest().map(str::parse::<Digest>).transpose();
        let named = named.map_err(|error| Cause::Reference(error.to_string()))?;
        let (digest, mut manifest) = self.manifest(pinned.or(named.as_ref())).await?;
        for (place, keys) in self.images.signers.iter().enumerate() {
            let proof = Proof::new(&self.images.cache, &self.image, &digest, place);
            if pinned.is_none() || !proof.holds(&digest, keys).await {
                proof.obtain(self.session().await?, &digest, keys).await?;
            }
        }
        let mut version = manifest.version();
        for _ in 0..MAX_NESTING {
            let Some(entry) = manifest.image() else { break };
            (_, manifest) = self.manifest(Some(&entry.digest()?)).await?;
            version = manifest.version().or(version);
        }
        Ok((digest, manifest, version))
    }

    async fn run(&self, pinned: Option<&Digest>) -> Result<Pulled, Cause> {
        let (digest, manifest, version) = self.resolve(pinned).await?;
        let limits = self.images.limits;
        let layers = stream::iter(layers::select(manifest.layers.unwrap_or_default(), limits)?)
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
            && let Some(json) = self.images.cached(digest).await
        {
            return Ok((digest.clone(), Manifest::parse(&json)?));
        }
        let json = self.session().await?.manifest(digest).await?;
        let (digest, manifest) = (Digest::of(&json), Manifest::parse(&json)?);
        self.images.keep_new(&digest, json).await?;
        Ok((digest, manifest))
    }

    pub async fn layer(&self, layer: Descriptor) -> Result<(Descriptor, Bytes), Cause> {
        let digest = layer.digest()?;
        let content = match self.images.cached(&digest).await {
            Some(content) => content,
            None => {
                let content = self.session().await?.blob(&digest, layer.size).await?;
                self.images.keep(&digest, content).await?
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

    async fn session(&self) -> Result<&Session, Cause> {
        let (network, operation) = (&self.images.network, RegistryOperation::Pull);
        let open = || Session::open(network, &self.image, self.credentials, operation);
        self.session.get_or_try_init(open).await
    }
}

/// A tag cannot hold the `+` of a version's build metadata, so tools store it as `_`.
pub(super) fn parse(reference: &str) -> Result<Reference, Cause> {
    let bare = reference.strip_prefix("oci://").unwrap_or(reference);
    (bare.replace('+', "_").parse()).map_err(|error| Cause::Reference(format!("{error}")))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kitbag_harness::registry::Registry;
    use kitbag_harness::tools;

    use super::*;
    use kitbag_bundle::Content;
    use kitbag_types::Size;

    fn images() -> Fetcher {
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
        let (images, login) = (images(), secret(&registry, "unused"));
        let shop = format!("{}/shop:v1", registry.address());
        images.push(one_file("old"), &shop, &login).await.unwrap();
        let first = images.pull(&shop, None, &login).await.unwrap();
        assert_eq!(first.version.as_deref(), Some("v1"));

        images.push(one_file("new"), &shop, &login).await.unwrap();
        let annotation = "org.opencontainers.image.version=2.0.0";
        let mut crane = tools::command("crane").unwrap();
        tools::output(crane.args(["mutate", &shop, "--annotation", annotation])).unwrap();
        let moved = images.pull(&shop, None, &login).await.unwrap();
        assert_eq!(moved.version.as_deref(), Some("2.0.0"));
        assert!(moved.files.paths().eq(["new"]));

        // The controller pulls in tasks of its own, so the future must be `Send`.
        let pull = async move { images.pull(&shop, Some(&first.digest), &login).await };
        let pinned = tokio::spawn(pull).await.unwrap().unwrap();
        assert!(pinned.files.paths().eq(["old"]));
    }

    #[tokio::test]
    async fn login_of_one_pull_does_not_serve_the_next() {
        let registry = Registry::with_auth("ann", "secret").unwrap();
        let (images, login) = (images(), secret(&registry, "secret"));
        let shop = format!("{}/shop:1", registry.address());
        images.push(one_file("a"), &shop, &login).await.unwrap();
        images.pull(&shop, None, &login).await.unwrap();
        let refused = images.pull(&shop, None, &secret(&registry, "wrong")).await;
        let message = refused.unwrap_err().to_string();
        assert!(
            message.contains("refused the credentials in the pull secret"),
            "{message}"
        );
    }
}
