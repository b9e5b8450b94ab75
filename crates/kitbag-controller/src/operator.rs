//! Keeps an Operator for each `operators.coreos.com/<name>` label in use. None is ever deleted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, ObjectMeta};
use kube::runtime::reflector::{self, Store};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::census;
use super::objects::{self, Change, Queue, Woken};
use kitbag_api::{ComponentRef, Operator, OperatorStatus};
use kitbag_client::Client;

/// One status write covers the objects of a rollout's step, and the watches catch up with each
/// other, so that an Operator deleted just after its last component stays gone.
const GATHERING: Duration = Duration::from_millis(200);
const AFTER_FAILURE: Duration = Duration::from_secs(2);

type Labelled = BTreeMap<ComponentRef, BTreeSet<String>>;

/// The objects that bear such a label, and no others.
pub struct Components {
    queue: Queue,
    /// By kind. A kind is absent until it has been listed.
    labelled: Mutex<HashMap<String, Labelled>>,
    complete: watch::Sender<bool>,
}

/// A list of one kind, under way.
pub struct Listing<'a> {
    components: &'a Components,
    kind: &'a ApiResource,
    found: Labelled,
}

fn component(kind: &ApiResource, meta: &ObjectMeta) -> (ComponentRef, BTreeSet<String>) {
    // A label may have capitals and underscores, which no object's name can.
    let is_part = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    let keys = meta.labels.iter().flat_map(BTreeMap::keys);
    let names = keys.filter_map(|key| key.strip_prefix(Operator::LABEL_PREFIX));
    let reference = ComponentRef {
        kind: kind.kind.clone(),
        namespace: meta.namespace.clone(),
        name: meta.name.clone().unwrap_or_default(),
        api_version: kind.api_version.clone(),
    };
    (
        reference,
        names
            .filter(|name| name.split('.').all(is_part))
            .map(Into::into)
            .collect(),
    )
}

impl Components {
    pub fn listing<'a>(&'a self, kind: &'a ApiResource) -> Listing<'a> {
        Listing {
            components: self,
            kind,
            found: Labelled::new(),
        }
    }

    pub fn update(&self, kind: &ApiResource, meta: &ObjectMeta) {
        let (reference, operators) = component(kind, meta);
        let mut labelled = self.labelled.lock();
        let Some(labelled) = labelled.get_mut(&kind.kind) else {
            return;
        };
        let former = match operators.is_empty() {
            true => labelled.remove(&reference),
            false => labelled.insert(reference, operators.clone()),
        };
        former
            .unwrap_or_default()
            .symmetric_difference(&operators)
            .for_each(|name| self.queue.push(name));
    }

    /// The sorted components of each of some operators.
    fn of(&self, operators: BTreeSet<String>) -> BTreeMap<String, Vec<ComponentRef>> {
        let mut found: BTreeMap<_, _> = operators
            .into_iter()
            .map(|name| (name, Vec::new()))
            .collect();
        for (reference, names) in self.labelled.lock().values().flatten() {
            for name in names {
                if let Some(refs) = found.get_mut(name) {
                    refs.push(reference.clone());
                }
            }
        }
        found.values_mut().for_each(|refs| refs.sort());
        found
    }
}

impl Listing<'_> {
    pub fn add(&mut self, meta: &ObjectMeta) {
        self.found.extend(
            Some(component(self.kind, meta)).filter(|(_, operators)| !operators.is_empty()),
        );
    }

    pub fn finish(self) {
        let Self {
            components,
            kind,
            found,
        } = self;
        let mut labelled = components.labelled.lock();
        let former = labelled.remove(&kind.kind).unwrap_or_default();
        let touched: BTreeSet<_> = former.values().chain(found.values()).flatten().collect();
        touched
            .into_iter()
            .for_each(|name| components.queue.push(name));
        labelled.insert(kind.kind.clone(), found);
        components
            .complete
            .send_replace(labelled.len() == census::KINDS.len());
    }
}

/// The index for the census to fill, and the reconciler.
pub fn start(client: Client) -> (Arc<Components>, impl Future<Output = ()>) {
    let (queue, woken) = Queue::new();
    let components = Arc::new(Components {
        queue,
        labelled: Mutex::default(),
        complete: watch::Sender::new(false),
    });
    let index = components.clone();
    let reconciling = async move {
        let (store, writer) = reflector::store();
        let following = objects::follow(&client, writer, |change: Change<Operator>| {
            let (Change::Applied(operator) | Change::Deleted(operator)) = change;
            index.queue.push(&operator.name_any());
        });
        tokio::select! {
            () = following => {}
            () = work(&client, &store, &index, woken) => {}
        }
    };
    (components, reconciling)
}

/// kube's controller reconciles only what exists, and this must also create.
async fn work(client: &Client, store: &Store<Operator>, components: &Components, mut woken: Woken) {
    // A partial view would drop components at each start.
    if store.wait_until_ready().await.is_err()
        || components
            .complete
            .subscribe()
            .wait_for(|all| *all)
            .await
            .is_err()
    {
        return;
    }
    while let Some(first) = woken.next().await {
        tokio::time::sleep(GATHERING).await;
        let names = std::iter::from_fn(|| woken.try_recv().ok())
            .chain([first])
            .collect();
        let mut failed = false;
        for (name, refs) in components.of(names) {
            if let Err(error) = reconcile(client, store, &name, refs).await {
                tracing::warn!(operator = name, %error, "could not update an Operator");
                components.queue.push(&name);
                failed |= !error.is_race();
            }
        }
        if failed {
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    }
}

async fn reconcile(
    client: &Client,
    store: &Store<Operator>,
    name: &str,
    refs: Vec<ComponentRef>,
) -> Result<(), kitbag_client::Error> {
    let operator = match objects::get(store, name) {
        Some(operator) => operator,
        None if refs.is_empty() => return Ok(()),
        None => {
            let operator = json!({"apiVersion": Operator::api_version(&()), "kind": "Operator", "metadata": {"name": name}});
            Arc::new(
                client
                    .create(&Operator::url_path(&(), None), &operator)
                    .await?
                    .parse()?,
            )
        }
    };
    let status = OperatorStatus::new(name, refs);
    if operator.status.as_ref() != Some(&status) {
        objects::set_status(client, &*operator, &status).await?;
    }
    Ok(())
}
