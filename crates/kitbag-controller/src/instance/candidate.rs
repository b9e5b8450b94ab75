//! Makes a new revision's content from a Bundle, with regard for what is on the cluster already.
//! Nothing here writes, so `kitbag diff` takes the same steps as the controller.

use std::sync::Arc;

use futures::future::BoxFuture;
use jiff::Timestamp;

use super::config::Config;
use super::helm_release;
use super::lookup::Lookup;
use super::record::{HelmRelease, Identity, Record};
use super::storage::Content;
use kitbag_api::{BundleInstance, ConditionKind, Reason};
use kitbag_apply::{Engine, ExistingObjects};
use kitbag_bundle::Files;
use kitbag_client::Client;
use kitbag_plan::{Adoption, Inventory, Kinds, Mask, Obstacle, Operation, Plan, SecretValues};
use kitbag_render::Request;

/// A revision that may be rolled out, if it passes its checks.
pub struct Candidate {
    pub rendered: Rendered,
    pub operation: Operation,
    pub survey: ExistingObjects,
    pub helm_release: Option<HelmRelease>,
}

#[derive(Default)]
pub struct Rendered {
    pub content: Content,
    pub warnings: Vec<String>,
    pub expires: Option<Timestamp>,
}

/// What a plugin is told of the installation's past.
#[derive(Clone, Copy)]
pub struct History {
    revision: u32,
    installed: bool,
}

pub fn identity(instance: &BundleInstance, class: String, package: Option<String>) -> Identity {
    Identity {
        class,
        package,
        namespace: instance.spec.install_namespace.clone(),
        release: instance.release_name().into(),
    }
}

/// `render` may be called more than once. `blocked` makes an error of a request that has failed.
pub async fn prepare<'a, E>(
    engine: &Engine<'_>,
    instance: &BundleInstance,
    identity: &Identity,
    record: &Record,
    render: impl Fn(History) -> BoxFuture<'a, Result<Rendered, E>>,
    blocked: impl Fn(Obstacle) -> E,
) -> Result<Candidate, E> {
    // A chart may have its post-install hooks only in the render of an install.
    let owes_hooks = (record.rolling()).is_some_and(|it| it.rollout.owes_install_hooks());
    let history = |operation, release: Option<HelmRelease>| History {
        revision: (record.next_number()).saturating_add(release.map_or(0, |it| it.revision)),
        installed: operation != Operation::Install && !owes_hooks,
    };
    // Another package, namespace or release name is an install, unless it has objects of the old one.
    let installed = record.revision(record.installed);
    let replaces = (installed.and_then(|it| it.identity.as_ref())).is_some_and(|it| it != identity);
    let (mut helm_release, mut operation) = match replaces {
        true => (record.helm_release, Operation::Install),
        false => (record.helm_release, record.forwards()),
    };
    let mut rendered = render(history(operation, helm_release)).await?;
    let survey = engine
        .find_existing(&rendered.content.plan, operation)
        .await;
    let mut survey = survey.map_err(&blocked)?;

    let takes_release = operation == Operation::Install
        && engine.adoption != Adoption::Never
        && survey.has_helm_release(&identity.namespace, &identity.release);
    if takes_release {
        let found = helm_release::find(&engine.cluster.client, identity).await;
        helm_release = Some(found.map_err(&blocked)?);
    }
    if takes_release || (replaces && rendered.content.plan.continues(&record.inventory)) {
        operation = Operation::Upgrade;
        rendered = render(history(operation, helm_release)).await?;
        let again = engine
            .find_existing(&rendered.content.plan, operation)
            .await;
        survey = again.map_err(&blocked)?;
    }

    let plan = &mut rendered.content.plan;
    // A second install, or a render in place of a lost revision, must keep the passwords too.
    let degraded =
        (instance.status.as_ref()).and_then(|it| ConditionKind::Degraded.holding(&it.conditions));
    let written = match owes_hooks || degraded.is_some_and(|it| Reason::StorageFailed.is_of(it)) {
        true => &Inventory::default(),
        false => &record.inventory,
    };
    let existing = engine.existing_secrets(plan, &survey, written);
    let existing = existing.await.map_err(&blocked)?;
    if !existing.is_empty() {
        let second = render(history(operation, helm_release)).await?.content.plan;
        let kept = plan.keep_generated(&second, &existing);
        rendered.warnings.extend(kept);
        plan.check_spared_secrets(&existing).map_err(&blocked)?;
    }
    Ok(Candidate {
        rendered,
        operation,
        survey,
        helm_release,
    })
}

/// One call of a plugin, and the secret values that it has been given.
pub struct Call<'a> {
    instance: &'a BundleInstance,
    config: &'a Config,
    files: Arc<Files>,
    lookup: Arc<Lookup>,
}

impl<'a> Call<'a> {
    /// `reader` makes the plugin's lookups, if it `may_look_up`.
    pub fn new(
        instance: &'a BundleInstance,
        config: &'a Config,
        files: Arc<Files>,
        kinds: Arc<Kinds>,
        (reader, may_look_up): (&Client, bool),
    ) -> Self {
        let lookup = Arc::new(Lookup {
            granted: may_look_up,
            client: reader.clone(),
            kinds,
            runtime: tokio::runtime::Handle::current(),
            secret_values: SecretValues::clone(&config.secret_values).into(),
        });
        Self {
            instance,
            config,
            files,
            lookup,
        }
    }

    pub fn request(&self, history: History) -> Request {
        Request {
            files: self.files.clone(),
            name: self.instance.release_name().into(),
            namespace: self.instance.spec.install_namespace.clone(),
            revision: history.revision,
            installed: history.installed,
            config: self.config.text.clone(),
            cluster: self.lookup.clone(),
        }
    }

    /// For what the plugin has said, once it has returned.
    pub fn mask(&self) -> Mask {
        let names = [
            self.instance.release_name(),
            &self.instance.spec.install_namespace,
        ];
        let names = self.files.paths().chain(names).map(Into::into).collect();
        Mask::for_values(self.lookup.secret_values.lock().clone().into(), names)
    }

    /// Masks the warnings of a render, and has its plan remember which values to mask later.
    pub fn finish(&self, mut rendered: Rendered) -> Rendered {
        let values = Arc::new(self.lookup.secret_values.lock().clone());
        rendered.content.plan.note_secret_values(&values);
        if !rendered.warnings.is_empty() {
            let mask = Mask::for_plan(Arc::new(Plan::clone(&rendered.content.plan)), values);
            (rendered.warnings.iter_mut()).for_each(|warning| *warning = mask.apply(warning));
        }
        rendered
    }
}
