//! What every step of a pass works with.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::owner_check::OwnerCheck;
use crate::spare::Deletion;
use kitbag_client::autoscalers::Autoscalers;
use kitbag_client::client::{self, Client, Reply};
use kitbag_client::discovery::Discovery;
use kitbag_client::watch::{Wake, Watches};
use kitbag_plan::cel::HealthChecks;
use kitbag_plan::event::{Cause, Event, Obstacle};
use kitbag_plan::health::{Health, State};
use kitbag_plan::id::{Address, ObjectId, escape};
use kitbag_plan::inventory::{Entry, Hash, Inventory};
use kitbag_plan::live::{Live, Object};
use kitbag_plan::mask::Mask;
use kitbag_plan::names::Names;
use kitbag_plan::ownership::{Holder, MADE_FOR, OwnerMetadata, Scope, Verdict, is_kept};
use kitbag_plan::plan::Desired;
use kitbag_plan::progress::Adoption;

/// Requests in flight for one owner.
const CONCURRENCY: usize = 16;
/// How often a write is tried while its precondition keeps failing.
pub const ATTEMPTS: usize = 5;

/// What all owners share.
pub struct Cluster {
    /// Acts as the controller itself.
    pub client: Client,
    pub discovery: Discovery,
    pub watches: Watches,
    pub names: Names,
    pub(super) autoscalers: Autoscalers,
    /// Storage classes that bind a claim only once a pod uses it. A class cannot change that.
    late_classes: Mutex<HashSet<String>>,
}

impl Cluster {
    /// `wake` gets the name of an owner whose object has changed.
    pub fn new(client: Client, scope: Scope, wake: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let wake: Wake = Arc::new(wake);
        Self {
            discovery: Discovery::new(client.clone()),
            autoscalers: Autoscalers::new(client.clone(), wake.clone()),
            watches: Watches::new(client.clone(), scope, wake),
            names: Names::default(),
            late_classes: Mutex::default(),
            client,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Write,
    /// Report health and drift, and change nothing.
    Observe,
}

/// The rules of one owner, for one pass.
#[derive(Clone)]
pub struct Engine<'a> {
    pub cluster: &'a Cluster,
    /// Makes every create, change and delete.
    pub writer: Client,
    pub access: Access,
    pub marks: OwnerMetadata,
    pub owner_meta: &'a ObjectMeta,
    pub owner_check: OwnerCheck,
    /// Made if it is missing.
    pub namespace: &'a str,
    pub adoption: Adoption,
    pub deletion: Deletion,
    pub checks: &'a HealthChecks,
    /// Whether post-hooks start only once the objects are healthy.
    pub wait_before_post_hooks: bool,
    /// Set by [`Engine::masking`].
    pub mask: Mask,
    /// What the server has warned of. The caller takes them after a pass.
    pub warnings: Arc<Mutex<Vec<String>>>,
}

/// What a pass changes, and its account of that.
pub struct Pass<'a> {
    pub inventory: &'a mut Inventory,
    pub events: &'a mut Vec<Event>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Store the progress and the inventory, and call again.
    Checkpoint,
    Blocked(Vec<Obstacle>),
    Done,
}

impl From<Vec<Obstacle>> for Outcome {
    fn from(obstacles: Vec<Obstacle>) -> Self {
        if obstacles.is_empty() {
            Self::Done
        } else {
            Self::Blocked(obstacles)
        }
    }
}

impl From<Obstacle> for Outcome {
    fn from(obstacle: Obstacle) -> Self {
        Self::Blocked(vec![obstacle])
    }
}

/// The results are in the order of the jobs.
pub fn concurrently<'a, F>(
    jobs: impl Iterator<Item = F> + Send + 'a,
) -> BoxFuture<'a, Vec<F::Output>>
where
    F: Future<Output: Send> + Send + 'a,
{
    stream::iter(jobs).buffered(CONCURRENCY).collect().boxed()
}

impl Pass<'_> {
    /// Returns whether the inventory grew, and so must be stored before any write.
    pub(super) fn record<'p>(&mut self, objects: impl IntoIterator<Item = &'p Desired>) -> bool {
        let objects = objects
            .into_iter()
            .filter(|object| self.inventory.record(object))
            .count();
        if objects > 0 {
            self.events.push(Event::InventoryAdded { objects });
        }
        objects > 0
    }
}

impl Engine<'_> {
    pub(super) fn owner(&self) -> &str {
        &self.marks.owner.name
    }

    /// An engine that masks what the server says of its writes and of its objects' health.
    #[must_use]
    pub fn masking(&self, mask: Mask) -> Self {
        Self {
            writer: self.writer.masking(mask.clone()),
            mask,
            ..self.clone()
        }
    }

    /// Takes our marks off objects, with the controller's own rights. That is the way out for an
    /// owner whose service account is gone.
    pub(super) fn releaser(&self) -> Client {
        self.cluster.client.for_bundle().masking(self.mask.clone())
    }

    pub(super) fn note_warnings(&self, id: &ObjectId, reply: &Reply) {
        let warnings = reply.warnings.iter().map(|said| format!("{id}: {said}"));
        self.warnings.lock().extend(warnings);
    }

    /// Whether a new object gets an ownerReference.
    pub(super) fn anchors(&self, object: &Desired) -> bool {
        object.may_be_collected() && self.deletion != Deletion::Orphan
    }

    /// Whether an existing object has an ownerReference. Someone may have marked it `keep`.
    pub(super) fn anchors_live(&self, object: &Desired, live: &ObjectMeta) -> bool {
        self.anchors(object) && !is_kept(live)
    }

    /// Who holds an object, given that stripping the marks from one of ours does not disown it.
    pub(super) fn holder(&self, live: &Live, entry: &Entry) -> Holder {
        let same_object = entry.written.is_some_and(|written| written.uid == live.uid);
        match &live.holder {
            Holder::Nobody if same_object => Holder::Inventory(self.owner().into()),
            holder => holder.clone(),
        }
    }

    /// Whether an existing object may be written, and if so whether that is an adoption.
    pub(super) fn claim(&self, live: &Live, entry: &Entry) -> Result<Verdict, Obstacle> {
        let id = &entry.address.id;
        if live.terminating {
            return Err(Obstacle::terminating(id));
        }
        let holder = self.holder(live, entry);
        // Each object is adopted at most once a rollout, so two owners cannot fight.
        let adoption = if entry.claimed {
            Adoption::Never
        } else {
            self.adoption
        };
        match adoption.verdict(&holder, self.owner()) {
            Verdict::Conflict => {
                let way_out = match (entry.claimed, holder.policy_to_take()) {
                    (true, _) => "it was taken after it was installed".into(),
                    (false, policy) => format!("adoptionPolicy: {policy} would take it"),
                };
                Err(Obstacle::new(
                    Cause::Conflict,
                    format!("{id} {holder} ({way_out})"),
                ))
            }
            verdict => Ok(verdict),
        }
    }

    pub(super) async fn read(
        &self,
        address: &Address,
    ) -> Result<Option<(Reply, Object)>, client::Error> {
        let Some(reply) = self.cluster.client.get(&address.path()).await? else {
            return Ok(None);
        };
        let object = reply.parse()?;
        Ok(Some((reply, object)))
    }

    pub(super) fn marks_hash(&self, object: &Desired) -> Hash {
        Hash::of(&self.marks.metadata(self.anchors(object)))
    }

    pub(super) async fn health(&self, id: &ObjectId, live: &Live) -> Health {
        let checked = live
            .json
            .as_ref()
            .and_then(|json| self.checks.assess(id, json));
        let mut health = checked.unwrap_or_else(|| live.health.clone());
        // What follows the colon is in the words of the object's controller.
        if let Some((verdict, said)) = health.message.split_once(": ") {
            health.message = format!("{verdict}: {}", self.mask.apply(said));
        }
        match &live.unconsumed_class {
            Some(class) if health.state == State::InProgress && self.binds_late(class).await => {
                Health::unfinished("it waits for its first consumer")
            }
            _ => health,
        }
    }

    async fn binds_late(&self, class: &str) -> bool {
        if self.cluster.late_classes.lock().contains(class) {
            return true;
        }
        let path = format!("/apis/storage.k8s.io/v1/storageclasses/{}", escape(class));
        let found = self.cluster.client.get(&path).await.ok().flatten();
        let found = found.and_then(|reply| reply.parse::<Value>().ok());
        let is_late =
            found.is_some_and(|found| found["volumeBindingMode"] == "WaitForFirstConsumer");
        if is_late {
            self.cluster.late_classes.lock().insert(class.into());
        }
        is_late
    }

    /// Makes the install namespace if it is missing. It is in no inventory, so nothing deletes it.
    pub(super) async fn ensure_namespace(&self) -> Result<(), Obstacle> {
        let what = format!("create Namespace {}", self.namespace);
        (self.make_namespace().await).map_err(|error| error.obstacle(what))
    }

    pub(super) async fn make_namespace(&self) -> Result<(), client::Error> {
        let annotations = json!({MADE_FOR: self.owner()});
        ensure_namespace(
            &self.cluster.client,
            &self.writer,
            self.namespace,
            annotations,
        )
        .await
    }
}

/// The writer needs no right to namespaces unless this one is missing.
pub async fn ensure_namespace(
    reader: &Client,
    writer: &Client,
    name: &str,
    annotations: Value,
) -> Result<(), client::Error> {
    let address = Address::core("Namespace", "", name);
    if reader.get(&address.path()).await?.is_some() {
        return Ok(());
    }
    let metadata = json!({"name": name, "annotations": annotations});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    match writer.create(&address.collection(), &namespace).await {
        Err(error) if !error.is_race() => Err(error),
        _ => Ok(()),
    }
}
