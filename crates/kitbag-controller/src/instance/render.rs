//! Renders a Bundle for an instance, and plans the result.

use std::sync::Arc;

use super::candidate::{Call, History, Rendered};
use super::config::Config;
use super::problem::Problem;
use super::reconcile::Reconcile;
use super::source::Source;
use super::storage::Content;
use crate::metrics;
use crate::provisioners::Error;
use kitbag_api::Reason;
use kitbag_client::Client;
use kitbag_plan::{Draft, Hook, HookEvent as Moment, Input, Kinds, PlanError};
use kitbag_render::{HookCleanup, HookEvent};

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

fn undiscovered(error: kitbag_client::Error) -> Problem {
    Problem::waiting(
        Reason::Progressing,
        format!("discover the cluster's kinds: {error}"),
    )
}

pub fn input(object: kitbag_render::Object) -> Input {
    let lifecycle = match object.lifecycle {
        kitbag_render::Lifecycle::Managed => kitbag_plan::Lifecycle::Managed,
        kitbag_render::Lifecycle::Keep => kitbag_plan::Lifecycle::Keep,
        kitbag_render::Lifecycle::CreateOnly => kitbag_plan::Lifecycle::CreateOnly,
        kitbag_render::Lifecycle::Hook {
            events,
            weight,
            cleanup,
        } => kitbag_plan::Lifecycle::Hook(Hook {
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
