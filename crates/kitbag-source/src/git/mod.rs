//! Reads one directory of one commit from a git server, over HTTP or SSH.
//!
//! No repository is made on disk, no git configuration is read and no program is run. Every object
//! is checked against its id, so a commit's id fixes the files whatever the server sends. Start at
//! [`fetch`]. Dropping any of these futures ends its thread and closes its connection.

mod checkout;
mod conversation;
mod error;
mod http;
mod known_hosts;
mod objects;
mod server;
mod ssh;
mod tether;
mod walk;

use gix_hash::ObjectId;
use tokio_util::sync::CancellationToken;

use self::checkout::Checkout;
use self::conversation::{Conversation, TAGS};
pub use self::error::Error;
use self::server::Server;
use self::tether::Tether;
use super::error::Cause;
use super::remote::GitRef;
use super::web::Access;
use super::{Fetcher, Limits, Network, blocking};
use kitbag_bundle::Files;

pub struct Repository<'a> {
    url: &'a str,
    access: &'a Access,
    network: &'a Network,
    limits: Limits,
}

/// The commit's id and the files below `directory`. A `pinned` commit overrides the reference.
pub async fn fetch(
    repository: &Repository<'_>,
    reference: &GitRef,
    pinned: Option<&str>,
    directory: &str,
) -> Result<(String, Files), Cause> {
    let target = pinned.map_or_else(|| Target::of(reference), Target::commit)?;
    let (directory, limits) = (
        kitbag_bundle::path::clean(directory.as_bytes())?,
        repository.limits,
    );
    let work = move |talk: Conversation| Checkout::new(talk, &directory, limits).run(&target);
    let (commit, files) = repository.converse(work).await?;
    Ok((commit.to_string(), files))
}

/// The id of the commit that a branch or tag names now. No object is downloaded.
pub async fn resolve(repository: &Repository<'_>, reference: &GitRef) -> Result<String, Cause> {
    match Target::of(reference)? {
        Target::Commit(id) => Ok(id.to_string()),
        Target::Name(name) => {
            let work = move |mut talk: Conversation| Ok(talk.find(&name)?.commit.to_string());
            repository.converse(work).await
        }
    }
}

/// The names of all tags, without `refs/tags/`.
pub async fn tags(repository: &Repository<'_>) -> Result<Vec<String>, Cause> {
    let tips = (repository.converse(|mut talk| talk.list(&[TAGS]))).await?;
    let names = tips.iter().filter_map(|tip| tip.name.strip_prefix(TAGS));
    Ok(names.map(str::to_owned).collect())
}

impl<'a> Repository<'a> {
    pub fn new(images: &'a Fetcher, access: &'a Access, url: &'a str) -> Self {
        Self {
            url,
            access,
            network: &images.network,
            limits: images.limits,
        }
    }

    /// gix blocks, so it talks to the server from a thread of its own.
    async fn converse<T: Send + 'static>(
        &self,
        work: impl FnOnce(Conversation) -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, Cause> {
        let server = Server::at(self).await?;
        let abandoned = CancellationToken::new();
        let tether = Tether::new(abandoned.clone());
        let _abandon_on_drop = abandoned.drop_guard();
        blocking(move || work(Conversation::open(&server, &tether)?)).await
    }
}

/// A reference that is known to be fit for the protocol.
#[derive(Debug, PartialEq)]
enum Target {
    /// In full, as `refs/heads/main`.
    Name(String),
    Commit(ObjectId),
}

impl Target {
    fn of(reference: &GitRef) -> Result<Self, Error> {
        let (prefix, given) = match reference {
            GitRef::Commit(id) => return Self::commit(id),
            GitRef::MetadataOnly => return Ok(Self::Name("HEAD".to_owned())),
            GitRef::Branch(branch) => (conversation::BRANCHES, branch),
            GitRef::Tag(tag) => (TAGS, tag),
        };
        let name = format!("{prefix}{}", given.strip_prefix(prefix).unwrap_or(given));
        match gix_validate::reference::name(name.as_str().into()) {
            Ok(_) => Ok(Self::Name(name)),
            Err(_) => Err(Error::RefName(given.clone())),
        }
    }

    fn commit(id: &str) -> Result<Self, Error> {
        let parsed = ObjectId::from_hex(id.as_bytes());
        (parsed.map(Self::Commit)).map_err(|_| Error::CommitId(id.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kitbag_harness::git::{HttpServer, Protocol, Repository as Origin};

    use super::*;
    use crate::{Pin, Remote};
    use kitbag_types::Size;

    #[test]
    fn only_valid_names_and_full_ids_reach_the_server() {
        let branch = |name: &str| Target::of(&GitRef::Branch(name.into())).ok();
        for given in ["fix/ü-1", "refs/heads/fix/ü-1"] {
            assert_eq!(
                branch(given),
                Some(Target::Name("refs/heads/fix/ü-1".into()))
            );
        }
        for bad in ["", "a\nwant b", "a b", "../a", "a*", "a\0", "a^{}"] {
            assert_eq!(branch(bad), None, "{bad:?}");
        }
        let id = "0123456789abcdef0123456789abcdef01234567";
        assert_eq!(
            Target::commit(&id.to_uppercase()).unwrap(),
            Target::Commit(id.parse().unwrap())
        );
        for bad in ["", &id[..7], &id.replace('a', "g")] {
            assert!(Target::commit(bad).is_err(), "{bad:?}");
        }
    }

    #[tokio::test]
    async fn tags_are_listed_and_resolved_and_a_pin_outlives_its_branch() {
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
        let (uncached, access) = (Fetcher::new(None, network, limits), Access::default());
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
}
