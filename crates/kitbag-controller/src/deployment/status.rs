//! A deployment's status, as a pure function of what a reconcile found.
//!
//! The conditions mean what they did in rukpak. So `Installed` is about the present spec, unlike an
//! instance's: a failed upgrade turns it False, and one under way leaves it at the old generation.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use serde_json::json;

use super::follow::{Following, describe};
use super::reconcile::Hold;
use crate::Record;
use kitbag_api::ConditionKind::{
    Available, Degraded, HasValidBundle, Healthy, Installed, Ready, Resolved, Unpacked,
};
use kitbag_api::{
    Bundle, BundleDeployment, BundleInstance, BundlePhase, ConditionKind, Conditions,
    DeploymentStatus, InstancePhase, InstanceStatus, Reason,
};
use kitbag_lifecycle::RENDER_REQUESTED_AT;

/// The reasons for which an instance is not Ready though it has refused nothing.
const SETTLING: [Reason; 3] = [
    Reason::Progressing,
    Reason::WebhookNotReady,
    Reason::Unhealthy,
];

pub struct Facts<'a> {
    pub deployment: &'a BundleDeployment,
    pub following: Option<&'a Following>,
    pub bundle: Option<&'a Bundle>,
    pub instance: Option<&'a BundleInstance>,
    pub record: Option<&'a Record>,
    pub hold: Option<&'a Hold>,
}

/// An instance's status, if that is about the instance as it is now.
pub fn current(instance: &BundleInstance) -> Option<&InstanceStatus> {
    instance.status.as_ref().filter(|status| {
        let requested = instance.annotations().get(RENDER_REQUESTED_AT);
        status.observed_generation == instance.metadata.generation
            && (status.observed_render_request.as_ref() == requested
                || status.phase == InstancePhase::Error)
    })
}

impl Facts<'_> {
    pub fn status(&self, previous: &DeploymentStatus) -> DeploymentStatus {
        let generation = self.deployment.metadata.generation;
        let mut conditions = Conditions::after(&previous.conditions, generation);
        let mut status = DeploymentStatus {
            observed_generation: generation,
            active_bundle: (self.last()).and_then(|it| it.installed_bundle_name.clone()),
            observed_version: self.last().and_then(|it| it.observed_version.clone()),
            ..previous.clone()
        };
        if !self.is_deleting() {
            let unpacked = self.bundle.and_then(|bundle| bundle.status.as_ref());
            status.resolved_source =
                unpacked.and_then(|it| Some(json!(it.resolved_source.as_ref()?)));
            self.set_resolved(&mut conditions, &mut status);
            self.set_unpacked(&mut conditions);
            self.set_installed(&mut conditions, Installed.holding(&previous.conditions));
        }
        self.set_ready(&mut conditions);
        status.conditions = conditions.finish();
        self.set_healthy(&mut status.conditions);
        status
    }

    fn is_deleting(&self) -> bool {
        self.deployment.metadata.deletion_timestamp.is_some()
    }

    /// What the instance said last, of whichever spec.
    fn last(&self) -> Option<&InstanceStatus> {
        self.instance?.status.as_ref()
    }

    /// What the instance says of the deployment's present spec.
    fn answer(&self) -> Option<&InstanceStatus> {
        current(self.instance?).filter(|_| self.hold.is_none())
    }

    fn set_resolved(&self, conditions: &mut Conditions, status: &mut DeploymentStatus) {
        if self.deployment.spec.follow.is_none() {
            status.followed = None;
            conditions.remove(Resolved);
        }
        let Some(Following { choice, trouble }) = self.following else {
            return;
        };
        status.followed.clone_from(choice);
        match trouble {
            Some(hold) => conditions.set(Resolved, false, hold.reason, &hold.message),
            None => {
                let message = choice.as_ref().map(describe).unwrap_or_default();
                conditions.set(Resolved, true, Reason::ResolveSucceeded, &message);
            }
        }
    }

    fn set_unpacked(&self, conditions: &mut Conditions) {
        let status = self.bundle.and_then(|bundle| bundle.status.as_ref());
        let said = status.and_then(|status| Unpacked.find(&status.conditions));
        let hold = self.hold.filter(|_| self.bundle.is_none());
        let message = (said.map(|said| &*said.message)).or(hold.map(|hold| &*hold.message));
        let (reason, as_bundle) = match status.map(|status| status.phase) {
            Some(BundlePhase::Unpacked) => (Reason::UnpackSuccessful, Reason::UnpackSuccessful),
            Some(BundlePhase::Unpacking) => (Reason::Unpacking, Reason::UnpackPending),
            Some(BundlePhase::Failing) => (Reason::UnpackFailed, Reason::BundleLoadFailed),
            None if hold.is_some_and(Hold::is_failure) => {
                (Reason::UnpackFailed, Reason::BundleLoadFailed)
            }
            Some(BundlePhase::Pending) | None => (Reason::UnpackPending, Reason::UnpackPending),
        };
        let (holds, message) = (
            reason == Reason::UnpackSuccessful,
            message.unwrap_or_default(),
        );
        conditions.set(Unpacked, holds, reason, message);
        conditions.set(HasValidBundle, holds, as_bundle, message);
    }

    /// Whether the present spec has been applied in full, healthy or not.
    fn is_applied(&self) -> bool {
        let Some((instance, status)) = self.instance.zip(self.answer()) else {
            return false;
        };
        let Some(ready) = Ready.find(&status.conditions) else {
            return false;
        };
        let is_served = match (status.phase, self.record) {
            (_, Some(record)) => record.installed == record.served().map(|it| it.number),
            (phase, None) => !matches!(phase, InstancePhase::Upgrading | InstancePhase::Error),
        };
        // With no rollout under way, this is a wait for the next one to start.
        let is_to_come =
            status.phase == InstancePhase::Deployed && Reason::Progressing.is_of(ready);
        let is_settling = SETTLING.iter().any(|it| it.is_of(ready)) && !is_to_come;
        let has_bundle = instance.spec.pinned_revision.is_some()
            || status.installed_bundle_name.as_ref() == Some(&instance.spec.bundle_name);
        ready.status == "True" || (is_settling && is_served && has_bundle)
    }

    /// What has kept the spec from being applied. A source that cannot be had is for `Unpacked` to
    /// tell, and leaves the installation as it is.
    fn failure(&self) -> Option<&str> {
        if let Some(hold) = self.hold {
            let is_of_source = hold.reason == Reason::BundleLoadFailed
                || self.following.and_then(|it| it.trouble.as_ref()) == Some(hold);
            let counts = hold.reason == Reason::InvalidSpec || !is_of_source;
            return (hold.is_failure() && counts).then_some(&hold.message);
        }
        let conditions = &self.answer()?.conditions;
        HasValidBundle.holding(conditions)?;
        Some(&Degraded.holding(conditions)?.message)
    }

    fn set_installed(&self, conditions: &mut Conditions, before: Option<&Condition>) {
        if self.is_applied() {
            let name = self.deployment.name_any();
            let message = format!("Instantiated bundle {name} successfully");
            return conditions.set(Installed, true, Reason::InstallationSucceeded, &message);
        }
        let has = |kind: ConditionKind| kind.holding(&self.last()?.conditions);
        if let Some(message) = self.failure() {
            let reason = match self.answer().map(|status| status.phase) {
                Some(InstancePhase::Deployed) => Reason::ReconcileFailed,
                _ if has(Available).is_some() => Reason::UpgradeFailed,
                _ => Reason::InstallFailed,
            };
            conditions.set(Installed, false, reason, message);
        } else if before.and(has(Installed)).is_none() {
            let (reason, message) = self.unreadiness().unwrap_or_default();
            conditions.say(Installed, false, &reason, &message);
        }
    }

    /// A reason and a message, or `None` if the deployment is Ready.
    fn unreadiness(&self) -> Option<(String, String)> {
        let own = |reason: Reason, message: &str| Some((format!("{reason:?}"), message.into()));
        let is_leaving = |status: &&InstanceStatus| status.phase == InstancePhase::Deleting;
        let answer = (self.answer()).filter(|status| !self.is_deleting() || is_leaving(status));
        match (self.hold, answer.and_then(|it| Ready.find(&it.conditions))) {
            (Some(hold), _) => own(hold.reason, &hold.message),
            (_, Some(ready)) if ready.status == "True" => None,
            // The instance's store has yet to show the Bundle that was made a moment ago.
            (_, Some(ready)) if Reason::BundleLookupFailed.is_of(ready) => {
                own(Reason::UnpackPending, "the Bundle is not unpacked yet")
            }
            (_, Some(ready)) => Some((ready.reason.clone(), ready.message.clone())),
            (_, None) if self.is_deleting() => own(Reason::Deleting, "uninstalling"),
            (_, None) => own(Reason::Progressing, "waiting for the BundleInstance"),
        }
    }

    fn set_ready(&self, conditions: &mut Conditions) {
        match self.unreadiness() {
            Some((reason, message)) => conditions.say(Ready, false, &reason, &message),
            None => conditions.set(Ready, true, Reason::Healthy, ""),
        }
    }

    /// `Healthy` is about what `Installed` is about, so it takes that one's generation.
    fn set_healthy(&self, all: &mut Vec<Condition>) {
        let installed = Installed.find(all);
        let generation = installed.and_then(|installed| installed.observed_generation);
        let mut conditions = Conditions::after(all, generation);
        let mut objects = self.last().into_iter().flat_map(|status| &status.objects);
        let unhealthy = objects.find(|object| object.health.as_deref() != Some("Current"));
        if self.is_deleting() {
            conditions.set(Healthy, false, Reason::Deleting, "");
        } else if Installed.holding(all).is_none() {
            let message = "the condition Installed is False";
            conditions.set(Healthy, false, Reason::InstallationStatusFalse, message);
        } else if let Some(object) = unhealthy {
            let health = object.health.as_deref().unwrap_or("not looked at yet");
            let message = format!(
                "{} {} is {health} {}",
                object.kind, object.name, object.message
            );
            conditions.set(Healthy, false, Reason::Unhealthy, &message);
        } else {
            conditions.set(Healthy, true, Reason::Healthy, "");
        }
        *all = conditions.finish();
    }
}
