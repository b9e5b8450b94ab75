//! One interface to every source that is on a server.
//!
//! A fetch without a [`Pin`] always asks the server. A fetch with one returns the same files as
//! before, from the cache if possible, or fails.

use oci_client::RegistryOperation;

use crate::auth::{Access, Credentials};
use crate::error::{Cause, Error};
use crate::fetcher::{Fetcher, Pin, Pulled};
use crate::git::{GitRef, Repository};
use crate::helm_repo::Chart;
use crate::http::archive;
use crate::oci::client::RegistryClient;
use crate::oci::pull::Pull;
use crate::oci::reference;
use kitbag_types::{Digest, without_secrets};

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

impl Remote {
    pub async fn fetch(
        &self,
        fetcher: &Fetcher,
        access: &Access,
        pin: Option<&Pin>,
    ) -> Result<Pulled, Error> {
        let pinned = pin.map(|pin| &pin.digest);
        let work = Box::pin(async {
            match self {
                Self::Image {
                    reference,
                    credentials,
                } => {
                    let fetcher = fetcher.trusting(access);
                    Pull::new(&fetcher, reference, credentials)?
                        .run(pinned)
                        .await
                }
                Self::Archive { url, digest } => {
                    archive::fetch(fetcher, access, url, digest.clone(), pinned).await
                }
                Self::Chart(chart) => chart.fetch(fetcher, access, pin).await,
                Self::Git {
                    url,
                    reference,
                    directory,
                } => {
                    let repository = Repository::new(fetcher, access, url);
                    repository.fetch(reference, directory, pin).await
                }
            }
        });
        self.step(["pull", "fetch"], fetcher, work).await
    }

    /// The [`Pulled::revision`] that a fetch would return now. Only an archive is downloaded for
    /// this, and signatures are not checked.
    pub async fn resolve(&self, fetcher: &Fetcher, access: &Access) -> Result<String, Error> {
        const STEP: [&str; 2] = ["resolve"; 2];
        match self {
            Self::Image {
                reference,
                credentials,
            } => {
                let work = async {
                    open(fetcher, access, reference, credentials)
                        .await?
                        .digest()
                        .await
                };
                Ok(self.step(STEP, fetcher, work).await?.to_string())
            }
            Self::Archive { .. } => Ok(self.fetch(fetcher, access, None).await?.revision),
            Self::Chart(chart) => (self.step(STEP, fetcher, chart.resolve(fetcher, access))).await,
            Self::Git { url, reference, .. } => {
                let repository = Repository::new(fetcher, access, url);
                (self.step(STEP, fetcher, repository.resolve(reference))).await
            }
        }
    }

    /// The tags of an image or a git repository, or a chart's versions, as the server spells them.
    pub async fn versions(&self, fetcher: &Fetcher, access: &Access) -> Result<Vec<String>, Error> {
        let steps = ["list the tags of", "list the versions of"];
        let work = Box::pin(async {
            match self {
                Self::Image {
                    reference,
                    credentials,
                } => {
                    open(fetcher, access, reference, credentials)
                        .await?
                        .tags()
                        .await
                }
                Self::Archive { .. } => Err(Cause::NoVersions),
                Self::Chart(chart) => chart.versions(fetcher, access).await,
                Self::Git { url, .. } => Repository::new(fetcher, access, url).tags().await,
            }
        });
        self.step(steps, fetcher, work).await
    }

    /// Runs `work` within the deadline. Only an image may proceed if signatures are required.
    /// Errors use the first name of the step for an image, and the second for any other source.
    async fn step<T>(
        &self,
        [image, other]: [&'static str; 2],
        fetcher: &Fetcher,
        work: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Error> {
        if let Self::Image { reference, .. } = self {
            return fetcher.step(image, reference, work).await;
        }
        (fetcher.allow_unsigned()).map_err(|cause| cause.during(other, self))?;
        fetcher.step(other, &self.to_string(), work).await
    }
}

async fn open(
    fetcher: &Fetcher,
    access: &Access,
    image: &str,
    credentials: &Credentials,
) -> Result<RegistryClient, Cause> {
    let (network, image) = (fetcher.trusting(access).network, reference::parse(image)?);
    RegistryClient::open(&network, &image, credentials, RegistryOperation::Pull).await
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
