//! Finds what rukpak has left in the cluster: the objects that it labelled, and its Helm releases.
//!
//! A search for objects lists every kind. rukpak's deployments all appear at the same time, so they
//! share one search.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::api::ObjectMeta;

use kitbag_apply::Cluster;
use kitbag_client::{Client, Error};
use kitbag_plan::{Address, OWNER_KIND, OWNER_NAME, Resource};

const KIND: &str = "BundleDeployment";
const CONCURRENT_LISTS: usize = 8;
const DISCOVERY_DEADLINE: Duration = Duration::from_secs(30);

/// An object that has the label of one of rukpak's deployments.
pub struct Found {
    pub deployment: String,
    pub kind: Resource,
    pub address: Address,
}

#[derive(Default)]
pub struct Findings {
    pub objects: Vec<Found>,
    /// The kinds that could not be listed, each with the error.
    pub unlisted: Vec<(Resource, String)>,
}

impl Findings {
    pub fn of<'a>(&'a self, deployment: &'a str) -> impl Iterator<Item = &'a Found> {
        (self.objects.iter()).filter(move |found| found.deployment == deployment)
    }
}

/// The result of the last search, and the time at which that search began.
#[derive(Default)]
struct Latest<T>(tokio::sync::Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Latest<T> {
    async fn since(
        &self,
        since: Instant,
        search: impl Future<Output = Result<T, Error>>,
    ) -> Result<Arc<T>, Error> {
        let mut latest = self.0.lock().await;
        if let Some((_, result)) = latest.as_ref().filter(|(began, _)| *began >= since) {
            return Ok(result.clone());
        }
        let began = Instant::now();
        Ok(latest.insert((began, Arc::new(search.await?))).1.clone())
    }
}

/// Each method answers from a search that began no earlier than `since`.
#[derive(Default)]
pub struct Searches {
    objects: Latest<Findings>,
    releases: Latest<Vec<ObjectMeta>>,
}

impl Searches {
    /// Searches every stored kind except Bundles. rukpak's Bundles hold nothing, and are useless
    /// without their deployment.
    pub async fn objects(&self, cluster: &Cluster, since: Instant) -> Result<Arc<Findings>, Error> {
        let search = async {
            let discovery = tokio::time::timeout(DISCOVERY_DEADLINE, cluster.discovery.fresh());
            let timed_out = |_| Error::Unreachable("discovery has timed out".into());
            let mut kinds = discovery.await.map_err(timed_out)??.stored.clone();
            kinds.retain(|kind| (&*kind.group, &*kind.kind) != ("core.rukpak.io", "Bundle"));
            Ok(objects_of(&cluster.client, kinds).await)
        };
        self.objects.since(since, Box::pin(search)).await
    }

    /// Returns the Secrets of the Helm releases that belong to any deployment. rukpak stored a release
    /// for each deployment, whatever its format.
    pub async fn releases(
        &self,
        client: &Client,
        since: Instant,
    ) -> Result<Arc<Vec<ObjectMeta>>, Error> {
        let search = async {
            let selector = "owner in (helm,kitbag)";
            let mut all = client.select_metadata("/api/v1/secrets", selector).await?;
            all.retain(|meta| (meta.owner_references.iter().flatten()).any(|it| it.kind == KIND));
            Ok(all)
        };
        self.releases.since(since, Box::pin(search)).await
    }
}

pub async fn objects_of(client: &Client, kinds: Vec<Resource>) -> Findings {
    let selector = &format!("{OWNER_KIND}={KIND}");
    let lists = stream::iter(kinds).map(|kind| async move {
        let in_all_namespaces = kind.address("", "").collection();
        let listed = client.select_metadata(&in_all_namespaces, selector).await;
        (listed, kind)
    });
    let mut findings = Findings::default();
    for (listed, kind) in lists.buffered(CONCURRENT_LISTS).collect::<Vec<_>>().await {
        let found = |meta: ObjectMeta| {
            Some(Found {
                address: kind.address(&meta.namespace.unwrap_or_default(), &meta.name?),
                deployment: meta.labels?.remove(OWNER_NAME)?,
                kind: kind.clone(),
            })
        };
        match listed {
            Ok(all) => findings.objects.extend(all.into_iter().filter_map(found)),
            // The kind's CRD was deleted after discovery.
            Err(Error::NotServed) => {}
            Err(error) => {
                let why = format!("list {}.{}: {error}", kind.plural, kind.group);
                findings.unlisted.push((kind, why));
            }
        }
    }
    findings
}
