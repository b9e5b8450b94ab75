//! What the controller would do with an instance, for the command line. Nothing is written.

use std::sync::Arc;

use super::lookup::Lookup;
use super::record::{Record, RenderInputs, Revision};
use super::storage::{self, Content, Storage};
use super::{config, reconcile, render, select, version};
use crate::api::BundleInstance;
use crate::apply::{
    self, Change, Client, Cluster, CrdSafety, Draft, HealthChecks, ObjectId, Plan, PlanError,
};
use crate::files::Files;
use crate::plugin::{self, Plugin, Request};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Blocked(String),
    #[error(transparent)]
    Request(#[from] apply::Error),
    #[error(transparent)]
    Storage(#[from] storage::Error),
    #[error(transparent)]
    Plugin(#[from] plugin::Error),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error("the plugin's thread ended: {0}")]
    Thread(#[from] tokio::task::JoinError),
}

/// The content of the Bundle that an instance would name.
pub struct Offer {
    pub files: Arc<Files>,
    pub digest: String,
    pub version: Option<String>,
    pub plugin: Arc<Plugin>,
    pub may_look_up: bool,
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Forecast {
    pub changes: Vec<Change>,
    /// Those that would run.
    pub hooks: Vec<ObjectId>,
    /// Why the rollout would not start, beyond what the changes say.
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
}

pub struct Preview<'a> {
    /// With the spec that it would have.
    pub instance: &'a BundleInstance,
    pub record: &'a Record,
    pub storage: Storage<'a>,
}

impl Preview<'_> {
    pub async fn uninstall(&self) -> Result<Vec<Change>, Error> {
        let (cluster, checks) = (self.cluster(), HealthChecks::default());
        let engine = reconcile::engine(&cluster, self.instance, cluster.client.clone(), &checks);
        let changes = engine.diff(&Plan::default(), &self.record.inventory).await;
        changes.map_err(|obstacle| Error::Blocked(obstacle.message))
    }

    pub async fn rollout(&self, offer: Offer) -> Result<Forecast, Error> {
        let (cluster, checks, spec) =
            (self.cluster(), HealthChecks::default(), &self.instance.spec);
        let writer = match &spec.service_account_name {
            Some(name) => cluster
                .client
                .as_service_account(&spec.install_namespace, name),
            None => cluster.client.clone(),
        };
        let config = config::merged(spec, &writer, &self.storage)
            .await
            .map_err(|problem| Error::Blocked(problem.message))?;
        let inputs = RenderInputs {
            bundle_name: &spec.bundle_name,
            digest: Some(&offer.digest),
            // The command line gives another class another Bundle.
            class: None,
            settings: select::settings(self.instance, &config),
        };
        let fits = |revision: &&Revision| revision.is_of(&inputs);
        let served = self.record.served().filter(fits);
        let mut forecast = Forecast::default();
        let plan = match served.or(self.record.revisions.last().filter(fits)) {
            Some(revision) => self
                .storage
                .load_revision(revision)
                .await
                .map(|Content { plan, .. }| plan)?,
            None => {
                forecast.refusals.extend(version::refusal(
                    self.record,
                    spec,
                    offer.version.as_deref(),
                ));
                self.render(offer, config, (&cluster, &writer), &mut forecast.warnings)
                    .await?
            }
        };

        let (engine, inventory) = (
            reconcile::engine(&cluster, self.instance, writer, &checks),
            &self.record.inventory,
        );
        forecast.changes = engine
            .diff(&plan, inventory)
            .await
            .map_err(|obstacle| Error::Blocked(obstacle.message))?;
        if served.is_none() {
            let operation = self.record.forwards();
            let safety = if spec.skip_crd_upgrade_safety {
                CrdSafety::Skip
            } else {
                CrdSafety::Check
            };
            let obstacles = engine
                .preflight(&plan, operation, safety, inventory)
                .await
                .err();
            let said: Vec<_> = forecast
                .changes
                .iter()
                .filter_map(|change| change.reason.as_ref())
                .collect();
            let messages = obstacles
                .into_iter()
                .flatten()
                .map(|obstacle| obstacle.message);
            forecast
                .refusals
                .extend(messages.filter(|message| !said.contains(&message)));
            forecast.hooks = plan.hooks_of(operation);
        }
        Ok(forecast)
    }

    fn cluster(&self) -> Cluster {
        Cluster::new(self.storage.client.clone(), super::scope(None), |_| {})
    }

    async fn render(
        &self,
        offer: Offer,
        config: String,
        (cluster, reader): (&Cluster, &Client),
        warnings: &mut Vec<String>,
    ) -> Result<Plan, Error> {
        let (kinds, namespace) = (
            cluster.discovery.kinds().await?,
            &self.instance.spec.install_namespace,
        );
        let request = Request {
            files: offer.files,
            name: self.instance.release_name().into(),
            namespace: namespace.clone(),
            revision: self.record.next_number(),
            installed: self.record.installed.is_some(),
            config,
            cluster: Arc::new(Lookup {
                granted: offer.may_look_up,
                client: reader.clone(),
                kinds: kinds.clone(),
                runtime: tokio::runtime::Handle::current(),
            }),
        };
        let plugin = offer.plugin;
        let rendered = tokio::task::spawn_blocking(move || plugin.render(request)).await??;
        let draft = Draft::new(rendered.objects.into_iter().map(render::input), namespace)?;
        let plan = draft.plan(&kinds)?;
        warnings.extend(rendered.warnings.into_iter().chain(draft.warnings));
        Ok(plan)
    }
}
