//! Makes a bundle of files that come in no archive, such as those of ConfigMaps or a commit.

use kitbag_bundle::snapshot::{self, Directory};
use kitbag_bundle::{Files, Unavailable};
use kitbag_types::Digest;

use crate::error::{Cause, Error};
use crate::fetcher::{Decode, Fetcher, Pulled};
use crate::network::blocking;

impl Fetcher {
    /// The bundle that [`Fetcher::assemble`] made with this digest, if it is still in the cache.
    pub async fn assembled(&self, digest: &Digest) -> Result<Option<Pulled>, Error> {
        let recall = async {
            self.allow_unsigned()?;
            self.cached(digest, decoder(Unavailable::new())).await
        };
        recall.await.map_err(|cause| cause.during("read", digest))
    }

    /// Makes one bundle of the directories. It must have the `pinned` digest, if there is one.
    pub async fn assemble(
        &self,
        subject: &str,
        directories: Vec<Directory>,
        pinned: Option<&Digest>,
    ) -> Result<Pulled, Error> {
        let assemble = async {
            self.allow_unsigned()?;
            self.accept_files(snapshot::join(directories)?, pinned)
                .await
        };
        (assemble.await).map_err(|cause| cause.during("read", subject))
    }

    /// Checks and caches files by the digest of their snapshot.
    pub(crate) async fn accept_files(
        &self,
        files: Files,
        pinned: Option<&Digest>,
    ) -> Result<Pulled, Cause> {
        let decode = decoder(files.unavailable.clone());
        let content = blocking(move || Ok(snapshot::encode(files)?)).await?;
        self.accept(content, pinned, None, decode).await
    }
}

pub fn decoder(unavailable: Unavailable) -> impl Decode {
    move |content, limits| Ok(snapshot::decode(content, unavailable, limits)?)
}
