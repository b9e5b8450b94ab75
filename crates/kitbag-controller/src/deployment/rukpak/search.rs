//! Finds what rukpak has left in the cluster: the objects that it labelled, and its Helm releases.
//!
//! A search for objects lists every kind. All of rukpak's deployments turn up together, so they
//! share one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::Resource;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::discovery::{ApiGroup, Discovery, verbs};

use kitbag_client::{Client, Error};
use kitbag_plan::{Address, OWNER_KIND, OWNER_NAME, ObjectId};

const KIND: &str = "BundleDeployment";
const LISTS_AT_ONCE: usize = 8;
const DEADLINE: Duration = Duration::from_secs(30);

/// An object that bears the label of one of rukpak's deployments.
pub struct Found {
    pub deployment: String,
    pub kind: ApiResource,
    pub address: Address,
}

#[derive(Default)]
pub struct Findings {
    pub objects: Vec<Found>,
    /// The kinds that could not be listed, each with the reason.
    pub unlisted: Vec<(ApiResource, String)>,
}

/// The last result of a search, and when that search began.
struct Latest<T>(tokio::sync::Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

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
    pub async fn objects(&self, client: &Client, since: Instant) -> Result<Arc<Findings>, Error> {
        let search = async { Ok(objects_of(client, kinds(client).await?).await) };
        self.objects.since(since, Box::pin(search)).await
    }

    /// The Secrets of the Helm releases that belong to a deployment. rukpak kept a release for
    /// each deployment, whatever its format.
    pub async fn releases(
        &self,
        client: &Client,
        since: Instant,
    ) -> Result<Arc<Vec<ObjectMeta>>, Error> {
        let search = async {
            let secrets = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Secret"));
            let mut all = list(client, &secrets, "owner in (helm,kitbag)").await?;
            all.retain(|meta| (meta.owner_references.iter().flatten()).any(|it| it.kind == KIND));
            Ok(all)
        };
        self.releases.since(since, Box::pin(search)).await
    }
}

/// One version of each kind whose objects can have an owner. rukpak's own Bundles are left out,
/// since they hold nothing and are of no use without their deployment.
async fn kinds(client: &Client) -> Result<Vec<ApiResource>, Error> {
    let discovery = Discovery::new(client.kube().clone()).run_aggregated();
    let discovery = tokio::time::timeout(DEADLINE, discovery).await;
    let discovery =
        discovery.map_err(|_| Error::Unreachable("discovery has timed out".into()))??;
    let all = (discovery.groups()).flat_map(ApiGroup::resources_by_stability);
    Ok(all
        .filter(|(_, can)| {
            can.supports_operation(verbs::LIST) && can.supports_operation(verbs::PATCH)
        })
        .map(|(kind, _)| kind)
        .filter(|kind| (&*kind.group, &*kind.kind) != ("core.rukpak.io", "Bundle"))
        .collect())
}

async fn list(
    client: &Client,
    kind: &ApiResource,
    selector: &str,
) -> Result<Vec<ObjectMeta>, Error> {
    let collection = DynamicObject::url_path(kind, None);
    client.select_metadata(&collection, selector).await
}

pub async fn objects_of(client: &Client, kinds: Vec<ApiResource>) -> Findings {
    let selector = &format!("{OWNER_KIND}={KIND}");
    let lists =
        stream::iter(kinds).map(|kind| async move { (list(client, &kind, selector).await, kind) });
    let mut findings = Findings::default();
    for (listed, kind) in lists.buffered(LISTS_AT_ONCE).collect::<Vec<_>>().await {
        match listed {
            Ok(all) => (findings.objects).extend(all.into_iter().filter_map(|it| found(&kind, it))),
            // Its CRD has been deleted since.
            Err(Error::NotServed) => {}
            Err(error) => {
                let why = format!("list {}.{}: {error}", kind.plural, kind.group);
                findings.unlisted.push((kind, why));
            }
        }
    }
    findings
}

fn found(kind: &ApiResource, meta: ObjectMeta) -> Option<Found> {
    let id = ObjectId {
        group: kind.group.clone(),
        kind: kind.kind.clone(),
        namespace: meta.namespace.unwrap_or_default(),
        name: meta.name?,
    };
    Some(Found {
        deployment: meta.labels?.remove(OWNER_NAME)?,
        kind: kind.clone(),
        address: Address {
            id,
            version: kind.version.clone(),
            plural: kind.plural.clone(),
        },
    })
}
