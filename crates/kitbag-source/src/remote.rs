//! Every source that lies on a server, behind one way to fetch it.
//!
//! The first fetch always asks the server, and fixes a [`Pin`]. A fetch with that pin gives the
//! same files, from the cache if it can, or fails.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;

use super::charts::Chart;
use super::error::Cause;
use super::git::{self, Repository};
use super::web::{Access, Web};
use super::{Credentials, Error, Fetcher, Pulled, blocking};
use kitbag_bundle::Files;
use kitbag_bundle::archive::{BLOCK, is_archive, unpack};
use kitbag_types::Digest;
use kitbag_types::without_secrets;

pub enum Remote {
    Image {
        reference: String,
        credentials: Credentials,
    },
    Archive {
        url: String,
        digest: Option<Digest>,
    },
    Chart(Chart),
    Git {
        url: String,
        reference: GitRef,
        directory: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum GitRef {
    Branch(String),
    Tag(String),
    Commit(String),
    /// The default branch.
    MetadataOnly,
}

/// What an earlier fetch gave.
pub struct Pin {
    pub digest: Digest,
    /// The commit or the chart's version, by which the server knows that content.
    pub revision: Option<String>,
}

impl Remote {
    pub async fn fetch(
        &self,
        images: &Fetcher,
        access: &Access,
        pin: Option<&Pin>,
    ) -> Result<Pulled, Error> {
        let pinned = pin.map(|pin| &pin.digest);
        match self {
            Self::Image {
                reference,
                credentials,
            } => (images.trusting(access).pull(reference, pinned, credentials)).await,
            Self::Archive { url, digest } => {
                let work = fetch_archive(images, access, url, digest.as_ref(), pinned);
                self.attempt("fetch", images, work).await
            }
            Self::Chart(chart) => {
                let work = chart.fetch(images, access, pin);
                self.attempt("fetch", images, work).await
            }
            Self::Git {
                url,
                reference,
                directory,
            } => {
                let work = fetch_commit(images, access, (url, reference, directory), pin);
                self.attempt("fetch", images, work).await
            }
        }
    }

    /// The [`Pulled::revision`] that a fetch would give now. Only an archive is downloaded.
    pub async fn resolve(&self, images: &Fetcher, access: &Access) -> Result<String, Error> {
        match self {
            Self::Image {
                reference,
                credentials,
            } => {
                let images = images.trusting(access);
                Ok(images.resolve(reference, credentials).await?.to_string())
            }
            Self::Archive { .. } => Ok(self.fetch(images, access, None).await?.revision),
            Self::Chart(chart) => {
                let work = chart.resolve(images, access);
                self.attempt("resolve", images, work).await
            }
            Self::Git { url, reference, .. } => {
                let repository = Repository::new(images, access, url);
                let work = git::resolve(&repository, reference);
                self.attempt("resolve", images, work).await
            }
        }
    }

    /// The tags of an image or a git repository, or a chart's versions, as the server spells them.
    pub async fn versions(&self, images: &Fetcher, access: &Access) -> Result<Vec<String>, Error> {
        const STEP: &str = "list the versions of";
        match self {
            Self::Image {
                reference,
                credentials,
            } => images.trusting(access).tags(reference, credentials).await,
            Self::Archive { .. } => Err(Cause::NoVersions.during(STEP, self)),
            Self::Chart(chart) => {
                (self.attempt(STEP, images, chart.versions(images, access))).await
            }
            Self::Git { url, .. } => {
                let repository = Repository::new(images, access, url);
                (self.attempt(STEP, images, git::tags(&repository))).await
            }
        }
    }

    /// Holds a source that is no image to the deadline, and to the demand for signatures.
    async fn attempt<T>(
        &self,
        step: &'static str,
        images: &Fetcher,
        work: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Error> {
        let during = |cause: Cause| cause.during(step, self);
        images.allow_unsigned().map_err(during)?;
        // Boxed, so that the largest source does not set the size of every reconcile.
        images.in_time(Box::pin(work)).await.map_err(during)
    }
}

impl std::fmt::Display for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Image { reference, .. } => f.write_str(reference),
            Self::Archive { url, .. } | Self::Git { url, .. } => f.write_str(&without_secrets(url)),
            Self::Chart(Chart {
                name, repository, ..
            }) => write!(f, "the chart {name} of {}", without_secrets(repository)),
        }
    }
}

async fn fetch_archive(
    images: &Fetcher,
    access: &Access,
    url: &str,
    stated: Option<&Digest>,
    pinned: Option<&Digest>,
) -> Result<Pulled, Cause> {
    if let Some(pulled) = images.cached_archive(pinned).await? {
        return Ok(pulled);
    }
    let web = Web::open(&images.network, url, access).await?;
    let archive = images.download_archive(&web, web.home()).await?;
    let stated = stated.map(|digest| (digest, "the one asked for"));
    images.accept_archive(archive, stated, pinned).await
}

async fn fetch_commit(
    images: &Fetcher,
    access: &Access,
    (url, reference, directory): (&str, &GitRef, &str),
    pin: Option<&Pin>,
) -> Result<Pulled, Cause> {
    let pinned = pin.map(|pin| &pin.digest);
    let commit = pin.and_then(|pin| pin.revision.as_deref());
    // The digest does not cover submodules, so their list is cached apart, by commit and directory.
    let key = |commit: &str| {
        let name = format!("{commit}:{directory}");
        format!("{}.unavailable", Digest::of(name.as_bytes()).hex())
    };
    let listed = commit.and_then(|commit| images.cache.find(&key(commit)));
    let listed = listed.and_then(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok());
    let cached = match listed {
        Some(unavailable) => images.cached_snapshot(pinned, unavailable).await?,
        None => None,
    };
    let (revision, pulled) = match commit.zip(cached) {
        Some((commit, pulled)) => (commit.to_owned(), pulled),
        None => {
            let repository = Repository::new(images, access, url);
            let (commit, files) = git::fetch(&repository, reference, commit, directory).await?;
            let listed = serde_json::to_vec(&files.unavailable).map_err(io::Error::from)?;
            let pulled = images.accept_snapshot(files, pinned).await?;
            let (cache, key) = (images.cache.clone(), key(&commit));
            blocking(move || {
                cache.store(&key, &listed);
                Ok(())
            })
            .await?;
            (commit, pulled)
        }
    };
    let version = match reference {
        GitRef::Tag(tag) => Some(tag.clone()),
        _ => None,
    };
    Ok(Pulled {
        revision,
        version,
        ..pulled
    })
}

impl Fetcher {
    pub(super) async fn download_archive(
        &self,
        web: &Web,
        url: &reqwest::Url,
    ) -> Result<Bytes, Cause> {
        match (web.download(url, self.limits.packed(), ArchiveSink::default)).await {
            Ok(Some(ArchiveSink(content))) => Ok(content.into()),
            Ok(None) => Err(kitbag_bundle::Error::TooLarge(self.limits.size).into()),
            Err(Cause::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Cause::NotArchive)
            }
            Err(cause) => Err(cause),
        }
    }

    pub(super) async fn cached_archive(
        &self,
        pinned: Option<&Digest>,
    ) -> Result<Option<Pulled>, Cause> {
        let Some(digest) = pinned else {
            return Ok(None);
        };
        let Some(archive) = self.cached(digest).await else {
            return Ok(None);
        };
        Ok(Some(Pulled::of(
            digest.clone(),
            self.unpack(archive).await?,
        )))
    }

    /// Checks, unpacks and caches an archive. `stated` is a digest, and who has stated it.
    pub(super) async fn accept_archive(
        &self,
        archive: Bytes,
        stated: Option<(&Digest, &'static str)>,
        pinned: Option<&Digest>,
    ) -> Result<Pulled, Cause> {
        if !is_archive(&archive) {
            return Err(Cause::NotArchive);
        }
        let content = archive.clone();
        let digest = blocking(move || Ok(Digest::of(&content))).await?;
        check_pin(&digest, pinned)?;
        if let Some((expected, by)) = stated.filter(|(expected, _)| **expected != digest) {
            return Err(Cause::WrongDigest {
                found: digest,
                expected: expected.clone(),
                by,
            });
        }
        let files = self.unpack(archive.clone()).await?;
        self.keep_new(&digest, archive).await?;
        Ok(Pulled::of(digest, files))
    }

    async fn unpack(&self, archive: Bytes) -> Result<Files, Cause> {
        let limits = self.limits;
        blocking(move || Ok(unpack(limits, |into| into.add_archive(&archive[..]))?)).await
    }
}

/// Collects a download, and stops it once its start shows that it is no archive.
#[derive(Default)]
struct ArchiveSink(Vec<u8>);

impl Write for ArchiveSink {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.0.extend_from_slice(chunk);
        if self.0.len() as u64 >= BLOCK && !is_archive(&self.0) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Pulled {
    /// Content that is known by its digest alone.
    pub(super) fn of(digest: Digest, files: Files) -> Self {
        Self {
            revision: digest.to_string(),
            digest,
            version: None,
            files: Arc::new(files),
        }
    }
}

pub(super) fn check_pin(found: &Digest, pinned: Option<&Digest>) -> Result<(), Cause> {
    match pinned {
        Some(pinned) if pinned != found => Err(Cause::Changed {
            found: found.clone(),
            pinned: pinned.clone(),
        }),
        _ => Ok(()),
    }
}
