//! The requests to a git repository. Dropping any of these futures ends its thread and connection.

use tokio_util::sync::CancellationToken;

use super::blocking_bridge::Bridge;
use super::checkout::Checkout;
use super::protocol::{Connection, TAGS};
use super::server::Server;
use super::target::{GitRef, Target};
use crate::assemble::decoder;
use crate::auth::Access;
use crate::error::Cause;
use crate::fetcher::{Fetcher, Pin, Pulled};
use crate::network::blocking;
use kitbag_types::Digest;

pub struct Repository<'a> {
    fetcher: &'a Fetcher,
    access: &'a Access,
    url: &'a str,
}

impl<'a> Repository<'a> {
    pub fn new(fetcher: &'a Fetcher, access: &'a Access, url: &'a str) -> Self {
        Self {
            fetcher,
            access,
            url,
        }
    }

    /// The files below `directory`. A pinned commit overrides the reference.
    pub async fn fetch(
        self,
        reference: &GitRef,
        directory: &str,
        pin: Option<&Pin>,
    ) -> Result<Pulled, Cause> {
        let pinned = pin.map(|pin| &pin.digest);
        let commit = pin.and_then(|pin| pin.revision.as_deref());
        let finish = |revision, pulled| Pulled {
            revision,
            version: match reference {
                GitRef::Tag(tag) => Some(tag.clone()),
                _ => None,
            },
            ..pulled
        };
        if let Some((commit, digest)) = commit.zip(pinned)
            && let Some(json) = self.fetcher.load(&unavailable_key(commit, directory)).await
            && let Ok(unavailable) = serde_json::from_slice(&json)
            && let Some(pulled) = self.fetcher.cached(digest, decoder(unavailable)).await?
        {
            return Ok(finish(commit.to_owned(), pulled));
        }
        let target = commit.map_or_else(|| Target::of(reference), Target::commit)?;
        let (path, limits) = (
            kitbag_bundle::path::clean(directory.as_bytes())?,
            self.fetcher.limits,
        );
        let checkout = self.connect(move |connection| {
            Checkout {
                connection,
                directory: &path,
                limits,
            }
            .run(&target)
        });
        let (commit, files) = checkout.await?;
        let json = serde_json::to_vec(&files.unavailable).map_err(std::io::Error::from)?;
        let pulled = self.fetcher.accept_files(files, pinned).await?;
        let key = unavailable_key(&commit.to_string(), directory);
        self.fetcher.store(key, json.into()).await;
        Ok(finish(commit.to_string(), pulled))
    }

    /// The id of the commit that a branch or tag names now. No object is downloaded.
    pub async fn resolve(self, reference: &GitRef) -> Result<String, Cause> {
        let commit = match Target::of(reference)? {
            Target::Commit(id) => id,
            Target::Name(name) => self.connect(move |mut it| it.find(&name)).await?.commit,
        };
        Ok(commit.to_string())
    }

    /// The names of all tags, without `refs/tags/`.
    pub async fn tags(self) -> Result<Vec<String>, Cause> {
        let refs = self.connect(|mut it| it.list(&[TAGS])).await?;
        let names = refs.iter().filter_map(|tag| tag.name.strip_prefix(TAGS));
        Ok(names.map(str::to_owned).collect())
    }

    /// Runs `work` on a thread of its own, because gix blocks.
    async fn connect<T: Send + 'static>(
        &self,
        work: impl FnOnce(Connection) -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, Cause> {
        let server = Server::at(self.url.trim(), &self.fetcher.network, self.access).await?;
        let abandoned = CancellationToken::new();
        let bridge = Bridge::new(abandoned.clone());
        let _abandon_on_drop = abandoned.drop_guard();
        blocking(move || work(Connection::open(&server, &bridge)?)).await
    }
}

/// The cache key of a commit's unavailable paths. They need an entry of their own, because two
/// commits with the same digest can differ in their submodules.
fn unavailable_key(commit: &str, directory: &str) -> String {
    let name = format!("{commit}:{directory}");
    format!("{}.unavailable", Digest::of(name.as_bytes()).hex())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kitbag_harness::git::{HttpServer, Protocol, Repository as Origin};

    use super::*;
    use crate::{Limits, Network, Remote};
    use kitbag_types::Size;

    fn fetcher(cache: Option<&std::path::Path>) -> Fetcher {
        let network = Network {
            plain_http: Vec::new(),
            authorities: Vec::new(),
            insecure: false,
            timeout: Duration::from_secs(120),
            progress: Default::default(),
        };
        let limits = Limits {
            size: Size(1 << 20),
            files: 10,
        };
        Fetcher::new(cache, network, limits)
    }

    #[tokio::test]
    async fn tags_are_listed_and_resolved_and_a_pin_outlives_its_branch() {
        let (uncached, access) = (fetcher(None), Access::default());
        for protocol in [Protocol::V2, Protocol::V0] {
            let repository = Origin::new().unwrap();
            let server = HttpServer::start(&repository, protocol).unwrap();
            let at = |reference| Remote::Git {
                url: server.url("public"),
                reference,
                directory: "deploy".to_owned(),
            };
            let release = |text: &str| {
                repository.write("deploy/a.yaml", text).unwrap();
                repository.commit().unwrap()
            };
            let main = at(GitRef::Branch("main".into()));
            let first = release("first");
            let pulled = main.fetch(&uncached, &access, None).await.unwrap();
            assert_eq!(pulled.revision, first);

            let second = release("second");
            repository.git("tag --message=m v2").unwrap();
            repository.git("tag shop/v1").unwrap();
            let tags = main.versions(&uncached, &access).await.unwrap();
            assert_eq!(tags, ["shop/v1", "v2"]);
            for moving in [&main, &at(GitRef::Tag("v2".into()))] {
                assert_eq!(moving.resolve(&uncached, &access).await.unwrap(), second);
            }

            let pin = Pin {
                digest: pulled.digest,
                revision: Some(first.clone()),
            };
            let again = main.fetch(&uncached, &access, Some(&pin)).await.unwrap();
            assert_eq!((again.revision, again.digest), (first, pin.digest));
        }
    }

    #[tokio::test]
    async fn commits_with_one_digest_keep_their_own_submodules_in_the_cache() {
        let (cache, origin) = (tempfile::tempdir().unwrap(), Origin::new().unwrap());
        let (fetcher, access) = (fetcher(Some(cache.path())), Access::default());
        let server = HttpServer::start(&origin, Protocol::V2).unwrap();
        let at = |url| Remote::Git {
            url,
            reference: GitRef::Branch("main".into()),
            directory: String::new(),
        };
        let main = at(server.url("public"));
        origin.write("a.yaml", "a").unwrap();
        let commit = origin.commit().unwrap();
        let without = main.fetch(&fetcher, &access, None).await.unwrap();
        origin
            .git(&format!(
                "update-index --add --cacheinfo 160000,{commit},lib"
            ))
            .unwrap();
        origin.git("commit --message=m").unwrap();
        let with = main.fetch(&fetcher, &access, None).await.unwrap();
        assert_eq!(with.digest, without.digest);

        // The URL is invalid, so only the cache can answer.
        for (pulled, expected) in [(without, vec![]), (with, vec!["lib"])] {
            let pin = Pin {
                digest: pulled.digest,
                revision: Some(pulled.revision),
            };
            let cached = at(String::new())
                .fetch(&fetcher, &access, Some(&pin))
                .await
                .unwrap();
            assert_eq!(Vec::from_iter(cached.files.unavailable.keys()), expected);
        }
    }
}
