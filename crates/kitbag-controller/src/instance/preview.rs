//! What the controller would do with an instance, for the command line. Nothing is written.

use std::sync::Arc;

use futures::FutureExt;

use super::candidate::{self, Call, History, Rendered};
use super::config::Config;
use super::record::{Record, RenderInputs, Revision};
use super::storage::{self, Content, Storage};
use super::{config, reconcile, render, select, version};
use kitbag_api::BundleInstance;
use kitbag_apply::{Change, Cluster, CrdSafety};
use kitbag_bundle::Files;
use kitbag_client::Client;
use kitbag_plan::{Draft, HealthChecks, Mask, ObjectId, Obstacle, Plan, PlanError};
use kitbag_render::Plugin;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Blocked(String),
    #[error(transparent)]
    Request(#[from] kitbag_client::Error),
    #[error(transparent)]
    Storage(#[from] storage::Error),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error("the plugin's thread ended: {0}")]
    Thread(#[from] tokio::task::JoinError),
}

/// The content of the Bundle that an instance would name.
pub struct PreviewInput {
    pub files: Arc<Files>,
    pub digest: String,
    pub class: String,
    pub package: Option<String>,
    pub version: Option<String>,
    pub plugin: Arc<Plugin>,
    pub may_look_up: bool,
}

#[derive(Debug, Default, serde::Serialize)]
pub struct PreviewResult {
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

    pub async fn rollout(&self, offer: PreviewInput) -> Result<PreviewResult, Error> {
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
            class: Some(&offer.class),
            settings: select::settings(self.instance, &config.text),
        };
        let fits = |revision: &&Revision| revision.is_of(&inputs);
        let served = self.record.served().filter(fits);
        let mut forecast = PreviewResult::default();
        let engine = reconcile::engine(&cluster, self.instance, writer, &checks);
        let blocked = |obstacle: Obstacle| Error::Blocked(obstacle.message);
        let (plan, operation) = match served.or(self.record.revisions.last().filter(fits)) {
            Some(revision) => {
                let content = self.storage.load_revision(revision).await?;
                (content.plan, self.record.forwards())
            }
            None => {
                let identity =
                    candidate::identity(self.instance, offer.class.clone(), offer.package.clone());
                forecast.refusals.extend(version::refusal(
                    self.record,
                    spec,
                    &identity,
                    offer.version.as_deref(),
                ));
                let clients = (&cluster, &engine.writer);
                let render = |history| self.render(&offer, &config, clients, history).boxed();
                let candidate = candidate::prepare(
                    &engine,
                    self.instance,
                    &identity,
                    self.record,
                    render,
                    blocked,
                )
                .await?;
                forecast.warnings = candidate.rendered.warnings;
                (candidate.rendered.content.plan, candidate.operation)
            }
        };

        let (plan, inventory) = (Arc::new(plan), &self.record.inventory);
        let engine = engine.masking(Mask::for_plan(plan.clone(), config.secret_values.clone()));
        forecast.changes = engine.diff(&plan, inventory).await.map_err(blocked)?;
        if served.is_none() {
            let safety = if spec.skip_crd_upgrade_safety {
                CrdSafety::Skip
            } else {
                CrdSafety::Check
            };
            let survey = engine
                .find_existing(&plan, operation)
                .await
                .map_err(blocked)?;
            let obstacles = engine
                .preflight(&plan, operation, safety, &survey, inventory)
                .await;
            let said: Vec<_> = forecast
                .changes
                .iter()
                .filter_map(|change| change.reason.as_ref())
                .collect();
            let messages = obstacles.into_iter().map(|obstacle| obstacle.message);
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
        offer: &PreviewInput,
        config: &Config,
        (cluster, reader): (&Cluster, &Client),
        history: History,
    ) -> Result<Rendered, Error> {
        let (kinds, lookups) = (
            cluster.discovery.kinds().await?,
            (reader, offer.may_look_up),
        );
        let call = Call::new(
            self.instance,
            config,
            offer.files.clone(),
            kinds.clone(),
            lookups,
        );
        let (plugin, request) = (offer.plugin.clone(), call.request(history));
        let rendered = tokio::task::spawn_blocking(move || plugin.render(request)).await?;
        let rendered =
            rendered.map_err(|error| Error::Blocked(call.mask().apply(&error.to_string())))?;
        let objects = rendered.objects.into_iter().map(render::input);
        let draft = Draft::new(objects, &self.instance.spec.install_namespace)?;
        let (plan, notes) = (draft.plan(&kinds)?, rendered.notes);
        Ok(call.finish(Rendered {
            content: Content { plan, notes },
            warnings: [rendered.warnings, draft.warnings].concat(),
            expires: rendered.expires,
        }))
    }
}
