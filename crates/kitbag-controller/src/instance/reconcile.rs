//! One reconcile of one instance: its state, and the steps that all its parts share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::runtime::controller::Action;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::config::Config;
use super::problem::Problem;
use super::record::Record;
use super::recovery::Interruptions;
use super::serve::RepairBudget;
use super::source::{self, Source};
use super::start::Refusal;
use super::storage::{self, Content, Saved, Storage};
use crate::{Context, objects, removal, retry};
use kitbag_api::{AdoptionPolicy, BundleInstance, DeletionPolicy, Operator, Reason};
use kitbag_apply::{Access, Cluster, Deletion, Engine, OwnerCheck};
use kitbag_client::Client;
use kitbag_plan::{
    Address, Adoption, Hash, Health, HealthChecks, Mask, ObjectId, OwnerMetadata, Plan,
};

pub const FINALIZER: &str = "core.rukpak.io/uninstall";
pub const RENDER_REQUESTED_AT: &str = "core.rukpak.io/render-requested-at";

/// What is kept between reconciles. All of it can be had again from the cluster.
#[derive(Default)]
pub struct Memory {
    /// The reply to our last write, while the store is behind it.
    pub written: Option<Arc<BundleInstance>>,
    record: Option<Record>,
    saved: Saved,
    /// By revision.
    pub plans: HashMap<u32, Arc<Plan>>,
    /// With the generation that it was read for.
    pub config: Option<(Option<i64>, Config)>,
    pub refusal: Option<Refusal>,
    pub repairs: RepairBudget,
    pub retrying_since: Option<Instant>,
    pub interruptions: Interruptions,
    /// The watch may show the instance for a moment after its finalizer is off.
    pub uninstalled: bool,
    pub deletion: Arc<DeletionSigns>,
    /// Whether the deletion is known not to be that of the whole CRD.
    crd_stays: bool,
}

/// What the watch has shown of how an instance was deleted.
#[derive(Default)]
pub struct DeletionSigns {
    /// It had the `orphan` finalizer, however briefly.
    pub orphaning: AtomicBool,
    /// The watch has covered the whole time since the deletion, or the objects have been asked.
    pub is_complete: AtomicBool,
}

impl Memory {
    /// Lets go of our copy of the instance once the store's is as new.
    pub fn catch_up(&mut self, stored: &BundleInstance) {
        (self.written).take_if(|written| !objects::is_ahead(&**written, stored));
    }
}

/// What ends a reconcile early.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] storage::Error),
    #[error(
        "{0}; restore it, or give the annotation {RENDER_REQUESTED_AT} a new value to render anew"
    )]
    Lost(storage::Error),
    #[error(transparent)]
    Request(#[from] kitbag_client::Error),
    #[error("it has moved to another shard or been deleted, and the watch has yet to show that")]
    Outdated,
}

pub struct Reconcile<'a> {
    pub context: &'a Context,
    pub memory: &'a mut Memory,
    /// Stays as it was when the reconcile began.
    pub instance: Arc<BundleInstance>,
    pub name: String,
    pub record: Record,
    pub source: Result<Source, Problem>,
    /// Of the objects that were looked at.
    pub health: HashMap<ObjectId, Health>,
    retry: bool,
    wake_after: Option<Duration>,
}

pub async fn reconcile(
    context: &Context,
    stored: Arc<BundleInstance>,
    memory: &mut Memory,
) -> Action {
    let instance = objects::newest(stored, memory.written.take());
    if memory.uninstalled
        || (instance.metadata.deletion_timestamp.is_some() && !has_finalizer(&instance))
    {
        return Action::await_change();
    }
    memory.written = Some(instance.clone());
    let mut this = Reconcile {
        source: source::resolve(context, &instance),
        name: instance.name_any(),
        record: Record::default(),
        health: HashMap::new(),
        retry: false,
        wake_after: None,
        context,
        memory,
        instance,
    };
    match Box::pin(this.run()).await {
        Ok(()) => {
            this.memory.interruptions.failing_since = None;
            this.poll_while_moving();
            context
                .cluster
                .watches
                .retain(&this.name, &this.record.inventory);
            this.memory.record = Some(std::mem::take(&mut this.record));
        }
        // What is in memory may be ahead of the cluster or behind it, so it is read again.
        Err(error) => {
            this.memory.plans.clear();
            this.retry = true;
            this.report_error(&error).await;
        }
    }
    if this.retry {
        let since = *this.memory.retrying_since.get_or_insert_with(Instant::now);
        this.wake_after(retry::delay(since));
    } else {
        this.memory.retrying_since = None;
    }
    this.wake_after
        .map_or_else(Action::await_change, Action::requeue)
}

fn has_finalizer(instance: &BundleInstance) -> bool {
    instance
        .finalizers()
        .iter()
        .any(|finalizer| finalizer == FINALIZER)
}

impl<'a> Reconcile<'a> {
    async fn run(&mut self) -> Result<(), Error> {
        if self.memory.record.is_none() && !self.resume().await? {
            return Ok(());
        }
        if self.is_deleting() && !self.memory.crd_stays {
            let client = &self.context.cluster.client;
            if removal::is_under_way::<BundleInstance>(client).await? {
                removal::let_go::<BundleInstance>(client, &self.instance.metadata).await?;
                self.memory.uninstalled = true;
                return Ok(());
            }
            self.memory.crd_stays = true;
        }
        self.allow_for_outage();
        self.expect_no_record();
        self.load_record().await?;
        self.take_over().await?;
        if self.is_deleting() {
            return self.uninstall().await;
        }
        if !has_finalizer(&self.instance) {
            self.set_finalizers([self.instance.finalizers(), &[FINALIZER.into()]].concat())
                .await?;
        }
        self.install().await
    }

    pub fn is_deleting(&self) -> bool {
        self.instance.metadata.deletion_timestamp.is_some()
    }

    /// A new instance has a record only if that was restored from a backup before it.
    fn expect_no_record(&mut self) {
        let (instance, names) = (&self.instance, &self.context.cluster.names);
        let is_new = !has_finalizer(instance) && instance.status.is_none();
        if is_new && names.lacked(&self.storage().record_id(), &instance.metadata) {
            self.memory.record.get_or_insert_with(|| Record {
                uid: instance.uid().unwrap_or_default(),
                ..Record::default()
            });
        }
    }

    pub fn storage(&self) -> Storage<'a> {
        let context = self.context;
        Storage {
            client: &context.cluster.client,
            namespace: &context.settings.system_namespace,
            instance: self.name.clone(),
        }
    }

    async fn load_record(&mut self) -> Result<(), Error> {
        if let Some(record) = self.memory.record.take() {
            self.record = record;
            return Ok(());
        }
        let (storage, status) = (self.storage(), self.instance.status.as_ref());
        let had_record = status.is_some_and(|status| status.revision.is_some());
        (self.record, self.memory.saved) = match storage.load_record().await {
            Ok(None) if had_record => self.replace_record(storage.missing_record()).await?,
            Err(error) if error.is_loss() => self.replace_record(error).await?,
            loaded => loaded?.unwrap_or_default(),
        };
        let uid = self.instance.uid().unwrap_or_default();
        if self.record.uid != uid {
            self.record.pass_to(uid);
        }
        Ok(())
    }

    /// An instance that has never started a rollout has nothing to save.
    pub async fn save(&mut self) -> Result<(), Error> {
        if !self.record.revisions.is_empty() {
            self.storage()
                .save_record(&self.record, &mut self.memory.saved)
                .await?;
        }
        Ok(())
    }

    /// Stores the next revision, and returns the number of its parts.
    pub async fn store_revision(&mut self, content: &Content) -> Result<usize, Error> {
        let (storage, saved) = (self.storage(), &mut self.memory.saved);
        Ok((storage.store_revision(content, &mut self.record, saved)).await?)
    }

    /// The instance with what this reconcile has written.
    pub fn latest(&self) -> Arc<BundleInstance> {
        self.memory
            .written
            .clone()
            .unwrap_or_else(|| self.instance.clone())
    }

    pub async fn set_finalizers(&mut self, finalizers: Vec<String>) -> Result<(), Error> {
        // The test keeps others' finalizers safe, and lets changes to the rest of the object pass.
        let meta = &self.instance.metadata;
        let unchanged = match &meta.finalizers {
            Some(old) => json!({"op": "test", "path": "/metadata/finalizers", "value": old}),
            None => {
                json!({"op": "replace", "path": "/metadata/resourceVersion", "value": meta.resource_version})
            }
        };
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": meta.uid},
            unchanged,
            {"op": "add", "path": "/metadata/finalizers", "value": finalizers},
        ]);
        let reply = self
            .context
            .cluster
            .client
            .json_patch(&objects::path(&*self.instance), &patch)
            .await?;
        self.memory.written = Some(Arc::new(reply.parse()?));
        Ok(())
    }

    pub fn wake_after(&mut self, delay: Duration) {
        self.wake_after = Some(self.wake_after.map_or(delay, |sooner| sooner.min(delay)));
    }

    /// Asks for another reconcile, since no watch will say when the obstacle has gone.
    pub fn retry(&mut self) {
        self.retry = true;
    }

    /// Whether a person has changed the spec or asked for a render since the last reconcile.
    pub fn is_new_attempt(&mut self) -> bool {
        let attempt = Some(Hash::of(&(
            self.instance.metadata.generation,
            self.instance.annotations().get(RENDER_REQUESTED_AT),
        )));
        std::mem::replace(&mut self.record.attempt, attempt) != attempt
    }

    /// The reason to give when the next rollout is refused.
    pub fn refusal_reason(&self) -> Reason {
        if self.record.installed.is_some() {
            Reason::UpgradeFailed
        } else {
            Reason::InstallFailed
        }
    }

    /// The client that acts for the instance. There is no falling back on the controller's rights.
    pub fn writer(&self) -> Result<Client, String> {
        let (spec, client) = (
            &self.instance.spec,
            self.context.cluster.client.for_bundle(),
        );
        match &spec.service_account_name {
            Some(name) => Ok(client.as_service_account(&spec.install_namespace, name)),
            None if self.context.settings.require_service_account => {
                Err("serviceAccountName is not set, and the controller runs with --require-service-account".into())
            }
            None => Ok(client),
        }
    }

    /// The server lets anyone impersonate an account that has been deleted, bindings and all.
    pub async fn check_service_account(&self) -> Result<(), String> {
        let spec = &self.instance.spec;
        let Some(name) = &spec.service_account_name else {
            return Ok(());
        };
        let address = Address::core("ServiceAccount", &spec.install_namespace, name);
        match self.context.cluster.client.get(&address.path()).await {
            Ok(Some(_)) => Ok(()),
            Ok(None) => Err(format!("{} is not found", address.id)),
            Err(error) => Err(format!("read {}: {error}", address.id)),
        }
    }
}

/// Whether a label goes from a deployment to its instance, and from there to the objects.
pub fn is_passed_on(label: &str) -> bool {
    matches!(label, "app.kubernetes.io/part-of" | kitbag_plan::SHARD)
        || label.starts_with(Operator::LABEL_PREFIX)
}

/// The engine for an instance, by its spec.
pub fn engine<'a>(
    cluster: &'a Cluster,
    instance: &'a BundleInstance,
    writer: Client,
    checks: &'a HealthChecks,
) -> Engine<'a> {
    let is_sharded = kitbag_plan::shard_of(&instance.metadata).is_some();
    let is_copied = |key: &str| is_passed_on(key) && (is_sharded || key != kitbag_plan::SHARD);
    let labels = instance
        .labels()
        .clone()
        .into_iter()
        .filter(|(key, _)| is_copied(key));
    let owner = OwnerReference {
        controller: Some(true),
        ..instance.owner_ref(&()).unwrap_or_default()
    };
    Engine {
        cluster,
        writer: writer.for_bundle(),
        access: Access::Write,
        marks: OwnerMetadata {
            owner,
            labels: labels.collect(),
        },
        owner_meta: &instance.metadata,
        owner_check: OwnerCheck::new(objects::path(instance)),
        namespace: &instance.spec.install_namespace,
        adoption: match instance.spec.adoption_policy {
            AdoptionPolicy::MustMatch => Adoption::Never,
            AdoptionPolicy::AdoptIfNoInventory => Adoption::Unowned,
            AdoptionPolicy::AdoptAll => Adoption::All,
        },
        deletion: match instance.spec.deletion_policy {
            DeletionPolicy::Delete => Deletion::SpareData,
            DeletionPolicy::DeleteAll => Deletion::All,
            DeletionPolicy::Orphan => Deletion::Orphan,
        },
        checks,
        wait_before_post_hooks: instance.spec.wait_before_post_hooks
            || instance.spec.rollback_on_failure,
        mask: Mask::default(),
        warnings: Arc::default(),
    }
}
