//! Checks cosign's key signatures over a digest.
//!
//! cosign 2 keeps them as the layers of the tag `sha256-HEX.sig`. cosign 3 keeps each in a Sigstore
//! bundle that refers to the image. Nothing but the image's own registry is asked.

mod claim;
mod keys;

use self::claim::Claim;
pub use self::claim::Refusal;
pub use self::keys::Keys;
use super::error::Cause;
use super::manifest::Manifest;
use super::session::Session;
use kitbag_bundle::Cache;
use kitbag_types::Digest;

const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
/// The artifact types under which a signature may be listed. Where cosign keeps the list of
/// referrers itself, it gives the type of the signature's empty config.
const LISTED_AS: [&str; 3] = [
    BUNDLE_TYPE,
    "application/vnd.oci.empty",
    "application/vnd.dev.cosign.artifact.sig",
];
/// Of referrers, and of layers over all of them.
const MAX_FETCHED: usize = 100;
/// A signature has a few kilobytes. What is larger is an attestation.
const MAX_SIZE: u64 = 256 << 10;

/// The claim that last passed for an image, so that a pinned pull needs no registry.
///
/// It is checked again at each use, so taking a key away has effect.
pub struct Proof<'a> {
    cache: &'a Cache,
    key: String,
}

impl<'a> Proof<'a> {
    /// `place` sets one set of keys apart from the others that the image must pass.
    pub fn new(
        cache: &'a Cache,
        image: &oci_client::Reference,
        digest: &Digest,
        place: usize,
    ) -> Self {
        let name = format!("{}/{}@{digest}", image.registry(), image.repository());
        let key = format!("{}.signature-{place}", Digest::of(name.as_bytes()).hex());
        Self { cache, key }
    }

    pub async fn holds(&self, digest: &Digest, keys: &Keys) -> bool {
        let Some(path) = self.cache.find(&self.key) else {
            return false;
        };
        let json = tokio::fs::read(path).await.unwrap_or_default();
        serde_json::from_slice::<Claim>(&json).is_ok_and(|claim| claim.check(digest, keys).is_ok())
    }

    /// Looks in the registry for a signature of `digest` by one of the keys, and keeps it.
    pub async fn obtain(
        self,
        session: &Session,
        digest: &Digest,
        keys: &Keys,
    ) -> Result<(), Cause> {
        let search = Search {
            session,
            digest,
            keys,
            layers_left: MAX_FETCHED,
            nearest: Refusal::Unsigned,
            failure: None,
        };
        let json = serde_json::to_vec(&search.run().await?).map_err(std::io::Error::from)?;
        let (cache, key) = (self.cache.clone(), self.key);
        super::blocking(move || {
            cache.store(&key, &json);
            Ok(())
        })
        .await
    }
}

/// One good signature is enough, whatever lies beside it and whatever could not be fetched.
struct Search<'a> {
    session: &'a Session,
    digest: &'a Digest,
    keys: &'a Keys,
    layers_left: usize,
    nearest: Refusal,
    failure: Option<Cause>,
}

impl Search<'_> {
    async fn run(mut self) -> Result<Claim, Cause> {
        let tag = format!("sha256-{}.sig", self.digest.hex());
        let tagged = self.session.tagged(&tag).await;
        if let Some(claim) = self.look_in(tagged).await {
            return Ok(claim);
        }
        let referrers = self.session.referrers(self.digest).await;
        let may_be_signature = |kind: &String| LISTED_AS.iter().any(|t| kind.starts_with(t));
        let referrers = (self.fetched(referrers).into_iter().flatten())
            .filter(|(_, kind)| kind.as_ref().is_none_or(may_be_signature))
            .map(|(digest, _)| digest);
        // Lists grow at the end, so the newest come first.
        for referrer in referrers.rev().take(MAX_FETCHED).collect::<Vec<_>>() {
            let manifest = self.session.manifest(Some(&referrer)).await;
            if let Some(claim) = self.look_in(manifest).await {
                return Ok(claim);
            }
        }
        Err(Cause::Signature {
            digest: self.digest.clone(),
            refusal: self.nearest,
            failure: self.failure.map(Box::new),
        })
    }

    async fn look_in(&mut self, manifest: Result<bytes::Bytes, Cause>) -> Option<Claim> {
        let manifest = self.fetched(manifest.and_then(|json| Manifest::parse(&json)))?;
        for layer in manifest.layers?.into_iter().rev() {
            let signature = layer.annotation(SIGNATURE_ANNOTATION);
            let is_signature = signature.is_some() || layer.media_type.starts_with(BUNDLE_TYPE);
            let Some(digest) =
                (layer.digest().ok()).filter(|_| is_signature && layer.size <= MAX_SIZE)
            else {
                continue;
            };
            self.layers_left = self.layers_left.checked_sub(1)?;
            let blob = self.session.blob(&digest, layer.size).await;
            let claims = match (self.fetched(blob), signature) {
                (None, _) => continue,
                (Some(payload), Some(signature)) => vec![Claim::simple(&payload, signature)],
                (Some(bundle), None) => Claim::in_bundle(&bundle),
            };
            for claim in claims {
                match claim.check(self.digest, self.keys) {
                    Ok(()) => return Some(claim),
                    Err(refusal) => self.nearest = self.nearest.max(refusal),
                }
            }
        }
        None
    }

    /// Keeps the first failure for the message. What is absent is no failure.
    fn fetched<T>(&mut self, outcome: Result<T, Cause>) -> Option<T> {
        match outcome {
            Ok(found) => return Some(found),
            Err(Cause::NotFound(_)) => {}
            Err(cause) => drop(self.failure.get_or_insert(cause)),
        }
        None
    }
}
