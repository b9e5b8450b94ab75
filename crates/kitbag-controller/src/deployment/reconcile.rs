//! One reconcile of one deployment: its state, and the steps that all its parts share.

use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use kube::runtime::reflector::Store;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::follow::{Following, Poller};
use super::instance::rendered_fields;
use super::rukpak::{Searches, Takeover};
use super::status::{Facts, current};
use crate::events::Level;
use crate::interests::Topic;
use crate::objects::{self, Kind, Queue};
use crate::{Context, Record, Storage, retry};
use kitbag_api::{
    Bundle, BundleDeployment, BundleInstance, ConditionKind, DeploymentStatus, InstancePhase,
    Reason,
};
use kitbag_client::Client;
use kitbag_lifecycle::FINALIZER;
use kitbag_plan::Hash;

/// With rukpak gone, nobody else would take these off.
const RUKPAKS_FINALIZERS: [&str; 2] = [
    "core.rukpak.io/delete-cached-bundle",
    "core.rukpak.io/cleanup-unpack-cache",
];
/// Looks at sources at once. A server that hangs holds one until the deadline.
const LOOKS: usize = 16;

pub struct Shared {
    pub context: Arc<Context>,
    pub queue: Queue,
    pub looks: Semaphore,
    pub rukpak: Searches,
    /// When the controller began to serve deployments.
    pub started: Timestamp,
}

impl Shared {
    pub fn new(context: Arc<Context>, queue: Queue) -> Self {
        Self {
            context,
            queue,
            looks: Semaphore::new(LOOKS),
            rukpak: Searches::default(),
            started: Timestamp::now(),
        }
    }
}

/// What is kept between reconciles. All of it can be had again.
#[derive(Default)]
pub struct Memory {
    written: Option<Arc<BundleDeployment>>,
    pub written_instance: Option<Arc<BundleInstance>>,
    /// Of the spec that the instance was last known to have as it should.
    pub agreed: Option<Hash>,
    pub poller: Option<Poller>,
    pub orphaning: bool,
    /// Each time that it is, the instance changes, and wakes the deployment.
    pub orphaning_passed_on: bool,
    pub takeover: Takeover,
    retrying_since: Option<Instant>,
}

/// Why the instance cannot be given what the spec asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub reason: Reason,
    pub message: String,
}

impl Hold {
    pub fn new(reason: Reason, message: impl ToString) -> Self {
        Self {
            reason,
            message: message.to_string(),
        }
    }

    /// Whether it is more than a wait.
    pub fn is_failure(&self) -> bool {
        use Reason::{Progressing, Resolving, Suspended, UnpackPending};
        !matches!(
            self.reason,
            Progressing | Resolving | Suspended | UnpackPending
        )
    }
}

/// What ends a reconcile early.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the deployment has changed meanwhile")]
    Stale,
    #[error("{0}: {1}")]
    Request(&'static str, kitbag_client::Error),
    #[error("the instance's stored state cannot be reached for now: {0}")]
    Record(String),
    #[error("the spec does not fit a BundleInstance: {0}")]
    Spec(serde_json::Error),
    #[error("{0}")]
    Takeover(String),
}

pub fn during(step: &'static str) -> impl Fn(kitbag_client::Error) -> Error {
    move |error| Error::Request(step, error)
}

pub struct Reconcile<'a> {
    pub shared: &'a Arc<Shared>,
    pub context: &'a Context,
    pub client: &'a Client,
    pub memory: &'a mut Memory,
    /// With what this reconcile has written.
    pub deployment: Arc<BundleDeployment>,
    pub name: String,
    pub following: Option<Following>,
    /// The one that the spec asks for.
    pub bundle: Option<Arc<Bundle>>,
    /// Only ever the deployment's own.
    pub instance: Option<Arc<BundleInstance>>,
    /// The instance's, while its status leaves open which revisions are in play.
    pub record: Option<Record>,
}

pub async fn reconcile(
    shared: &Arc<Shared>,
    stored: Arc<BundleDeployment>,
    memory: &mut Memory,
) -> Action {
    let deployment = objects::newest(stored, memory.written.take());
    let mut this = Reconcile {
        name: deployment.name_any(),
        context: &shared.context,
        client: &shared.context.cluster.client,
        following: None,
        bundle: None,
        instance: None,
        record: None,
        shared,
        memory,
        deployment,
    };
    let outcome = Box::pin(this.run()).await;
    if let Err(error) = &outcome {
        this.report_error(error).await;
    }
    memory.written = Some(this.deployment);
    if outcome.is_ok() && memory.takeover.obstacle().is_none() {
        memory.retrying_since = None;
        return Action::await_change();
    }
    Action::requeue(retry::delay(
        *memory.retrying_since.get_or_insert_with(Instant::now),
    ))
}

impl Reconcile<'_> {
    async fn run(&mut self) -> Result<(), Error> {
        let is_deleting = self.deployment.metadata.deletion_timestamp.is_some();
        if is_deleting && self.others_finalizers() == self.deployment.finalizers() {
            return Ok(());
        }
        let stranger = self.find_instance().await?;
        Box::pin(self.take_over_from_rukpak()).await?;
        if is_deleting {
            // The garbage collector itself cuts all objects loose for `--cascade=orphan`.
            if let Some(why) = (self.memory.takeover.obstacle()).filter(|_| !self.memory.orphaning)
            {
                return Err(Error::Takeover(why.into()));
            }
            return self.delete().await;
        }
        self.set_finalizers(Some(FINALIZER)).await?;

        if self.deployment.spec.follow.is_some() {
            self.load_record().await?;
        }
        let source = self.choose_source();
        let chosen = (self.following.as_ref()).and_then(|following| following.choice.as_ref());
        // Stored first, or a restart would lead the instance back to the choice before.
        if let Some(choice) = chosen.filter(|new| self.status().followed.as_ref() != Some(*new)) {
            let message = format!("{} is chosen", super::follow::describe(choice));
            self.report(Some(&Hold::new(Reason::Progressing, &message)))
                .await?;
            self.event(Level::Normal, "VersionChosen", &message);
        }
        let bundle_name = match stranger.map_or(source, Err) {
            Ok(source) => self.keep_bundle(source).await?,
            Err(hold) => Err(hold),
        };
        let spec = bundle_name.and_then(|name| rendered_fields(&self.deployment.spec, &name));
        self.keep_instance(spec.as_ref().ok()).await?;
        self.load_record().await?;
        self.report(spec.as_ref().err()).await?;
        self.remove_spare_bundles().await
    }

    /// Returns the conflict if the name is taken by an instance that is not the deployment's.
    async fn find_instance(&mut self) -> Result<Option<Hold>, Error> {
        let (name, context) = (&self.name, self.context);
        (context.deployments).state(Topic::Instance(name.clone()), name);
        let found = self.find(&context.instances, name).await;
        let Some(found) = found.map_err(during("read the BundleInstance"))? else {
            return Ok(None);
        };
        let found = objects::newest(found, self.memory.written_instance.clone());
        if BundleDeployment::keeps(name, &*found) {
            self.instance = Some(found);
            return Ok(None);
        }
        let label = BundleDeployment::LABEL;
        let message = format!(
            "BundleInstance {name} exists and is not this deployment's; the label {label}={name} on it would hand it over"
        );
        Ok(Some(Hold::new(Reason::OwnershipConflict, message)))
    }

    /// A store may trail our own create, so only the server can say that an object is missing.
    pub async fn find<K: Kind>(
        &self,
        store: &Store<K>,
        name: &str,
    ) -> Result<Option<Arc<K>>, kitbag_client::Error> {
        match objects::get(store, name) {
            Some(found) => Ok(Some(found)),
            None => Ok(self.read(name).await?.map(Arc::new)),
        }
    }

    async fn read<K: Kind>(&self, name: &str) -> Result<Option<K>, kitbag_client::Error> {
        let path = format!("{}/{name}", K::url_path(&(), None));
        let reply = self.client.get(&path).await?;
        reply.map(|reply| reply.parse()).transpose()
    }

    /// Two watches keep no order between them. So before a write undoes another's, this makes sure
    /// that the other was not following a newer deployment, as the command line and the garbage
    /// collector do.
    pub async fn confirm(&self) -> Result<(), Error> {
        let live = self.read::<BundleDeployment>(&self.name).await;
        let live = live.map_err(during("read the BundleDeployment"))?;
        let version = live.and_then(|live| live.resource_version());
        (version == self.deployment.resource_version())
            .then_some(())
            .ok_or(Error::Stale)
    }

    /// With the record lost, the status is less exact and old Bundles stay, which is no cause to
    /// fail. The instance tells of the loss.
    async fn load_record(&mut self) -> Result<(), Error> {
        let phase = (self.instance.as_deref().and_then(current)).map(|status| status.phase);
        if matches!(phase, Some(InstancePhase::Upgrading | InstancePhase::Error)) {
            self.record = match self.storage().load_record().await {
                Err(error) if error.is_transient() => return Err(Error::Record(error.to_string())),
                loaded => loaded.ok().flatten().map(|(record, _)| record),
            };
        }
        Ok(())
    }

    pub fn has_own_finalizer(&self) -> bool {
        (self.deployment.finalizers().iter()).any(|name| name == FINALIZER)
    }

    /// That of the deployment's instance.
    pub fn storage(&self) -> Storage<'_> {
        Storage {
            client: self.client,
            namespace: &self.context.settings.system_namespace,
            instance: self.name.clone(),
        }
    }

    fn others_finalizers(&self) -> Vec<String> {
        let is_ours = |name: &str| name == FINALIZER || RUKPAKS_FINALIZERS.contains(&name);
        let all = self.deployment.finalizers().iter();
        all.filter(|name| !is_ours(name)).cloned().collect()
    }

    pub async fn set_finalizers(&mut self, own: Option<&str>) -> Result<(), Error> {
        let mut wanted = self.others_finalizers();
        wanted.extend(own.map(Into::into));
        let present = self.deployment.finalizers();
        if wanted.len() != present.len() || wanted.iter().any(|name| !present.contains(name)) {
            let written = self.patch(&*self.deployment, json!({"finalizers": wanted}));
            self.deployment = written.await.map_err(during("set the finalizer"))?;
        }
        Ok(())
    }

    /// Merges into an object's metadata, unless it has changed since it was read.
    pub async fn patch<K: Kind>(
        &self,
        object: &K,
        mut metadata: Value,
    ) -> Result<Arc<K>, kitbag_client::Error> {
        metadata["resourceVersion"] = json!(object.resource_version());
        let (path, patch) = (objects::path(object), json!({"metadata": metadata}));
        Ok(Arc::new(self.client.merge(&path, &patch).await?.parse()?))
    }

    pub fn status(&self) -> DeploymentStatus {
        self.deployment.status.clone().unwrap_or_default()
    }

    /// Writes nothing if the status is equal. A new failure that the instance knows nothing of
    /// gets a warning Event.
    pub async fn report(&mut self, hold: Option<&Hold>) -> Result<(), Error> {
        let previous = self.status();
        let facts = Facts {
            deployment: &self.deployment,
            following: self.following.as_ref(),
            bundle: self.bundle.as_deref(),
            instance: self.instance.as_deref(),
            record: self.record.as_ref(),
            hold,
        };
        let status = facts.status(&previous);
        if status == previous {
            return Ok(());
        }
        let written = objects::set_status(self.client, &*self.deployment, &status).await;
        self.deployment = Arc::new(written.map_err(during("write the status"))?);

        let trouble = (self.following.as_ref()).and_then(|following| following.trouble.as_ref());
        let (kind, news) = match trouble {
            Some(_) => (ConditionKind::Resolved, trouble),
            None => (ConditionKind::Ready, hold),
        };
        let before = kind.find(&previous.conditions);
        if let Some(news) = news.filter(|news| news.is_failure())
            && before.is_none_or(|before| !news.reason.is_of(before))
        {
            self.event(Level::Warning, &format!("{:?}", news.reason), &news.message);
        }
        Ok(())
    }

    async fn report_error(&mut self, error: &Error) {
        let passing = match error {
            Error::Stale | Error::Record(_) => true,
            Error::Request(_, cause) => cause.is_transient(),
            Error::Spec(_) | Error::Takeover(_) => false,
        };
        if passing {
            return tracing::debug!(deployment = self.name, %error, "will try again");
        }
        let hold = Hold::new(Reason::ReconcileFailed, error);
        if let Err(unwritten) = self.report(Some(&hold)).await {
            tracing::warn!(deployment = self.name, %error, %unwritten, "could not write the status");
        }
    }

    pub fn event(&self, level: Level, reason: &str, message: &str) {
        (self.context.events).record(&*self.deployment, level, reason, message);
    }
}
