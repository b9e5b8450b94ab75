//! Caches files that come in no archive, such as a commit's, by the digest of their snapshot.

use kitbag_bundle::snapshot::{Directory, decode, encode, join};
use kitbag_bundle::{Files, Unavailable};
use kitbag_types::Digest;

use super::error::Cause;
use super::remote::check_pin;
use super::{Error, Fetcher, Pulled, blocking};

impl Fetcher {
    /// The bundle that [`Fetcher::assemble`] made with this digest, if it is still in the cache.
    pub async fn assembled(&self, digest: &Digest) -> Result<Option<Pulled>, Error> {
        let recall = async {
            self.allow_unsigned()?;
            self.cached_snapshot(Some(digest), Unavailable::new()).await
        };
        recall.await.map_err(|cause| cause.during("read", digest))
    }

    /// Makes one bundle of folders. It must have the `pinned` digest, if there is one.
    pub async fn assemble(
        &self,
        subject: &str,
        folders: Vec<Directory>,
        pinned: Option<&Digest>,
    ) -> Result<Pulled, Error> {
        let assemble = async {
            self.allow_unsigned()?;
            self.accept_snapshot(join(folders)?, pinned).await
        };
        (assemble.await).map_err(|cause| cause.during("read", subject))
    }

    pub(super) async fn cached_snapshot(
        &self,
        pinned: Option<&Digest>,
        unavailable: Unavailable,
    ) -> Result<Option<Pulled>, Cause> {
        let Some(digest) = pinned else {
            return Ok(None);
        };
        let Some(snapshot) = self.cached(digest).await else {
            return Ok(None);
        };
        let limits = self.limits;
        let files = blocking(move || Ok(decode(snapshot, unavailable, limits)?)).await?;
        Ok(Some(Pulled::of(digest.clone(), files)))
    }

    pub(super) async fn accept_snapshot(
        &self,
        files: Files,
        pinned: Option<&Digest>,
    ) -> Result<Pulled, Cause> {
        let limits = self.limits;
        let (digest, snapshot, files) = blocking(move || {
            let unavailable = files.unavailable.clone();
            let snapshot = encode(files)?;
            Ok((
                Digest::of(&snapshot),
                snapshot.clone(),
                decode(snapshot, unavailable, limits)?,
            ))
        })
        .await?;
        check_pin(&digest, pinned)?;
        self.keep_new(&digest, snapshot).await?;
        Ok(Pulled::of(digest, files))
    }
}
