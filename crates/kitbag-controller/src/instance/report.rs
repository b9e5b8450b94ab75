//! Tells the cluster what a reconcile found, in the status and in Events.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::problem::Problem;
use super::reconcile::{Error, Reconcile};
use super::record::Serving;
use super::status::Facts;
use crate::events::Level;
use crate::{metrics, objects};
use kitbag_api::{ConditionKind, InstanceStatus, shorten};
use kitbag_apply::Engine;
use kitbag_plan::{Event, PruneResult};

const WARNINGS_KEPT: usize = 20;
const MAX_WARNING: usize = 1024;
const QUICK_PASS: Duration = Duration::from_secs(2);

impl Reconcile<'_> {
    pub async fn report(
        &mut self,
        refusal: Option<&Problem>,
        trouble: Option<&Problem>,
    ) -> Result<(), Error> {
        self.write_status(self.status(refusal, trouble)).await
    }

    fn status(&self, refusal: Option<&Problem>, trouble: Option<&Problem>) -> InstanceStatus {
        let facts = Facts {
            instance: &self.instance,
            record: &self.record,
            source: &self.source,
            health: &self.health,
            refusal,
            trouble,
        };
        facts.status(&self.latest().status.clone().unwrap_or_default())
    }

    /// Serves, and if the status does not yet tell of the first rollout, says so once the pass
    /// proves slow. A status is the dearest write of an install, and none says Ready before this one.
    pub async fn serve_and_announce(
        &mut self,
        engine: &Engine<'_>,
    ) -> Result<Option<Problem>, Error> {
        let (latest, served) = (self.latest(), self.record.served());
        let told = latest.status.as_ref().and_then(|status| status.revision);
        if self.record.installed.is_some() || told == served.map(|it| it.number.into()) {
            return self.serve(engine).await;
        }
        let (status, test) = (self.status(None, None), Some(self.still_ours()));
        let (client, ended) = (&self.context.cluster.client, CancellationToken::new());
        let announcing = async {
            ended.run_until_cancelled(sleep(QUICK_PASS)).await?;
            // If it fails, the status at the end of the pass makes up for it.
            objects::set_status_if(client, &*latest, &status, test)
                .await
                .ok()
        };
        let serving = self.serve(engine).inspect(|_| ended.cancel());
        let (trouble, written) = tokio::join!(serving, announcing);
        if let Some(written) = written {
            self.memory.written = Some(Arc::new(written));
        }
        trouble
    }

    /// Writes nothing if the status is equal. A new cause of degradation gets a warning Event.
    pub async fn write_status(&mut self, status: InstanceStatus) -> Result<(), Error> {
        let latest = self.latest();
        if latest.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let (client, test) = (&self.context.cluster.client, Some(self.still_ours()));
        let written = objects::set_status_if(client, &*latest, &status, test).await?;
        self.memory.written = Some(Arc::new(written));
        let before = latest
            .status
            .as_ref()
            .and_then(|status| ConditionKind::Degraded.holding(&status.conditions));
        if let Some(now) = ConditionKind::Degraded.holding(&status.conditions)
            && before.is_none_or(|before| {
                (&before.reason, before.observed_generation)
                    != (&now.reason, now.observed_generation)
            })
        {
            self.event(Level::Warning, &now.reason, &now.message);
        }
        Ok(())
    }

    pub fn event(&self, level: Level, reason: &str, message: &str) {
        self.context
            .events
            .record(&*self.instance, level, reason, message);
    }

    /// Adds warnings to those of the served revision. Each new one gets an Event.
    pub fn warn(&mut self, reason: &str, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings.into_iter().map(|it| shorten(&it, MAX_WARNING)) {
            if let Some(Serving { warnings, .. }) = &mut self.record.serving
                && warnings.len() < WARNINGS_KEPT
                && !warnings.contains(&warning)
            {
                warnings.push(warning.clone());
                self.event(Level::Warning, reason, &warning);
            }
        }
    }

    /// Takes the engine's account of a pass into the status and the Events.
    pub fn absorb(&mut self, events: Vec<Event>) {
        let each_object = self.context.settings.object_events;
        for event in events {
            metrics::count(&event);
            match event {
                Event::Waited { id, health } => drop(self.health.insert(id, health)),
                Event::Repaired { id, action } => {
                    self.memory.repairs.spend();
                    self.event(Level::Normal, "DriftRepaired", &format!("{id}: {action:?}"));
                }
                Event::Pruned {
                    id,
                    result: Ok(PruneResult::Spared(why)),
                } => {
                    self.event(
                        Level::Normal,
                        "Spared",
                        &format!("{id} is spared and released: {why}"),
                    );
                }
                Event::Pruned {
                    id,
                    result: Ok(PruneResult::Deleted),
                } if each_object => {
                    self.event(Level::Normal, "ObjectDeleted", &id.to_string());
                }
                Event::Applied {
                    id,
                    result: Ok(action),
                } if each_object => {
                    self.event(Level::Normal, &format!("Object{action:?}"), &id.to_string());
                }
                event => tracing::debug!(instance = self.name, ?event),
            }
        }
    }
}
