//! Renders a Bundle for an instance, and plans the result.

use std::sync::Arc;

use super::candidate::{Call, History, Rendered};
use super::config::Config;
use super::problem::Problem;
use super::reconcile::Reconcile;
use super::source::Source;
use super::storage::Content;
use crate::api::Reason;
use crate::apply::{self, Client, Draft, Hook, Input, Kinds, Moment, PlanError};
use crate::controller::metrics;
use crate::controller::provisioners::Error;
use crate::plugin::{self, HookCleanup, HookEvent};

impl Reconcile<'_> {
    pub(super) async fn render(
        &self,
        source: &Source,
        config: &Config,
        reader: &Client,
        history: History,
    ) -> Result<Rendered, Problem> {
        let provisioners = &self.context.provisioners;
        let pulling = async || {
            let pulled = metrics::pull(provisioners.pull(&source.bundle)).await;
            let files = pulled.map(|pulled| pulled.files);
            files.map_err(|error| Problem::failure(Reason::BundleLoadFailed, error))
        };
        let pull = self.context.pulls.of(&source.bundle);
        let files = pull.get_or_init(pulling).await.clone()?;
        let kinds = self.kinds().await?;
        let namespace = self.instance.spec.install_namespace.clone();
        let lookups = (reader, source.class.may_look_up());
        let call = Call::new(&self.instance, config, files, kinds.clone(), lookups);
        let request = call.request(history);
        let rendering = provisioners.call(&source.class, move |plugin| {
            let rendered = plugin.render(request)?;
            let draft = Draft::new(rendered.objects.into_iter().map(input), &namespace);
            Ok((draft, rendered.notes, rendered.warnings, rendered.expires))
        });
        let rendering = metrics::render(&source.bundle.spec.provisioner_class_name, rendering);
        let (draft, notes, mut warnings, expires) =
            rendering.await.map_err(|error| match error {
                Error::Busy(_) | Error::Loading(_) => {
                    Problem::waiting(Reason::ProvisionerBusy, error)
                }
                _ => Problem::failure(Reason::RenderFailed, call.mask().apply(&error.to_string())),
            })?;

        let draft = draft.map_err(|error| self.unplannable(&error))?;
        let plan = match draft.plan(&kinds) {
            Err(PlanError::UnknownKinds(_)) => draft.plan(&*self.fresh_kinds().await?),
            plan => plan,
        };
        let plan = plan.map_err(|error| self.unplannable(&error))?;
        warnings.extend(draft.warnings);
        Ok(call.finish(Rendered {
            content: Content { plan, notes },
            warnings,
            expires,
        }))
    }

    async fn kinds(&self) -> Result<Arc<Kinds>, Problem> {
        self.context
            .cluster
            .discovery
            .kinds()
            .await
            .map_err(undiscovered)
    }

    pub(super) async fn fresh_kinds(&self) -> Result<Arc<Kinds>, Problem> {
        self.context
            .cluster
            .discovery
            .fresh()
            .await
            .map_err(undiscovered)
    }

    pub(super) fn unplannable(&self, error: &PlanError) -> Problem {
        match error {
            PlanError::UnknownKinds(_) => Problem::failure(self.refusal_reason(), error),
            _ => Problem::failure(Reason::RenderFailed, error),
        }
    }
}

fn undiscovered(error: apply::Error) -> Problem {
    Problem::waiting(
        Reason::Progressing,
        format!("discover the cluster's kinds: {error}"),
    )
}

pub fn input(object: plugin::Object) -> Input {
    let lifecycle = match object.lifecycle {
        plugin::Lifecycle::Managed => apply::Lifecycle::Managed,
        plugin::Lifecycle::Keep => apply::Lifecycle::Keep,
        plugin::Lifecycle::CreateOnly => apply::Lifecycle::CreateOnly,
        plugin::Lifecycle::Hook {
            events,
            weight,
            cleanup,
        } => apply::Lifecycle::Hook(Hook {
            moments: events.into_iter().map(moment).collect(),
            weight,
            delete_before: cleanup.contains(&HookCleanup::BeforeCreation),
            delete_on_success: cleanup.contains(&HookCleanup::OnSuccess),
            delete_on_failure: cleanup.contains(&HookCleanup::OnFailure),
        }),
    };
    Input {
        json: object.json,
        origin: object.origin,
        lifecycle,
    }
}

fn moment(event: HookEvent) -> Moment {
    match event {
        HookEvent::PreInstall => Moment::PreInstall,
        HookEvent::PostInstall => Moment::PostInstall,
        HookEvent::PreUpgrade => Moment::PreUpgrade,
        HookEvent::PostUpgrade => Moment::PostUpgrade,
        HookEvent::PreRollback => Moment::PreRollback,
        HookEvent::PostRollback => Moment::PostRollback,
        HookEvent::PreDelete => Moment::PreDelete,
        HookEvent::PostDelete => Moment::PostDelete,
    }
}
