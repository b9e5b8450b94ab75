//! An instance's status, as a pure function of what a reconcile found.

use std::collections::HashMap;

use kube::ResourceExt;

use super::problem::Problem;
use super::reconcile::RENDER_REQUESTED_AT;
use super::record::{Record, Revision};
use super::source::Source;
use kitbag_api::ConditionKind::{
    Available, Degraded, HasValidBundle, Installed, Progressing, Ready,
};
use kitbag_api::{
    BundleInstance, Conditions, InstancePhase, InstanceStatus, ObjectStatus, Reason, shorten,
};
use kitbag_plan::{Health, ObjectId, Operation, State};

const MAX_OBJECT_MESSAGE: usize = 256;

pub struct Facts<'a> {
    pub instance: &'a BundleInstance,
    pub record: &'a Record,
    pub source: &'a Result<Source, Problem>,
    pub health: &'a HashMap<ObjectId, Health>,
    /// Why the revision that the spec asks for is not the one being served.
    pub refusal: Option<&'a Problem>,
    /// What is wrong with the one being served, or with the deletion.
    pub trouble: Option<&'a Problem>,
}

impl Facts<'_> {
    pub fn status(&self, previous: &InstanceStatus) -> InstanceStatus {
        let record = self.record;
        let generation = self.instance.metadata.generation;
        let mut conditions = Conditions::after(&previous.conditions, generation);
        self.set_conditions(&mut conditions);

        let version = |revision: &Revision| revision.version.clone();
        let rejected = record.revision(record.rejected.as_ref().map(|rejected| rejected.revision));
        let offered = || self.source.as_ref().ok()?.version.clone();
        InstanceStatus {
            phase: self.phase(),
            observed_generation: generation,
            observed_render_request: self
                .instance
                .annotations()
                .get(RENDER_REQUESTED_AT)
                .cloned(),
            installed_bundle_name: record
                .revision(record.installed)
                .map(|revision| revision.bundle_name.clone()),
            revision: record.served().map(|revision| revision.number.into()),
            target_version: rejected.or(record.served()).map_or_else(offered, version),
            observed_version: record.revision(record.healthy).and_then(version),
            controller_version: Some(env!("CARGO_PKG_VERSION").into()),
            object_count: record
                .inventory
                .entries()
                .count()
                .try_into()
                .unwrap_or(i64::MAX),
            objects: self.objects(),
            warnings: (record.serving.iter())
                .flat_map(|serving| serving.warnings.clone())
                .collect(),
            conditions: conditions.finish(),
        }
    }

    fn is_deleting(&self) -> bool {
        self.instance.metadata.deletion_timestamp.is_some()
    }

    fn degradation(&self) -> Option<&Problem> {
        self.refusal
            .into_iter()
            .chain(self.trouble)
            .find(|problem| problem.needs_person)
    }

    /// The operation that is under way, and has not failed.
    fn progress(&self) -> Option<Operation> {
        let halted = self.instance.spec.suspend
            || self.is_deleting()
            || self.trouble.is_some_and(|trouble| trouble.needs_person);
        self.record
            .rolling()
            .filter(|_| !halted)
            .map(|serving| serving.rollout.operation)
    }

    /// `None` if the instance is Ready.
    fn unreadiness(&self) -> Option<Problem> {
        let problem = self
            .degradation()
            .or(self.refusal)
            .or(self.trouble)
            .cloned();
        if self.is_deleting() {
            let message = problem
                .as_ref()
                .map_or("uninstalling", |problem| &problem.message);
            return self
                .degradation()
                .cloned()
                .or(Some(Problem::waiting(Reason::Deleting, message)));
        }
        let is_done = self.record.serving.is_some() && self.record.rolling().is_none();
        problem.or_else(|| (!is_done).then(|| Problem::waiting(Reason::Progressing, "applying")))
    }

    fn phase(&self) -> InstancePhase {
        let has_failed =
            |problem: Option<&Problem>| problem.is_some_and(|problem| problem.needs_person);
        match (
            self.record
                .rolling()
                .map(|serving| serving.rollout.operation),
            &self.record.serving,
        ) {
            _ if self.is_deleting() => InstancePhase::Deleting,
            _ if has_failed(self.refusal) => InstancePhase::Error,
            (Some(_), _) if has_failed(self.trouble) => InstancePhase::Error,
            (Some(Operation::Install), _) => InstancePhase::Deploying,
            (Some(_), _) => InstancePhase::Upgrading,
            (None, Some(_)) => InstancePhase::Deployed,
            (None, None) => InstancePhase::Pending,
        }
    }

    fn set_conditions(&self, conditions: &mut Conditions) {
        set_bundle_condition(conditions, self.source);
        let unready = self.unreadiness();
        match unready.as_ref().filter(|_| self.record.installed.is_none()) {
            None => conditions.set(Installed, true, Reason::InstallationSucceeded, ""),
            Some(problem)
                if problem.needs_person && self.source.as_ref().err() != Some(problem) =>
            {
                conditions.set(Installed, false, Reason::InstallFailed, &problem.message);
            }
            Some(problem) => conditions.set(Installed, false, problem.reason, &problem.message),
        }
        match self.record.healthy {
            _ if self.is_deleting() => conditions.set(Available, false, Reason::Deleting, ""),
            Some(_) => conditions.set(Available, true, Reason::Healthy, ""),
            None => conditions.set(Available, false, Reason::NeverHealthy, ""),
        }
        match self.progress() {
            Some(operation) => {
                let (reason, detail) = self
                    .trouble
                    .map_or((Reason::Progressing, "applying"), |trouble| {
                        (trouble.reason, &trouble.message)
                    });
                conditions.set(
                    Progressing,
                    true,
                    reason,
                    &format!("{operation:?}: {detail}"),
                );
            }
            None if self.instance.spec.suspend => {
                conditions.set(Progressing, false, Reason::Suspended, "")
            }
            None => conditions.set(
                Progressing,
                false,
                unready
                    .as_ref()
                    .map_or(Reason::AsExpected, |problem| problem.reason),
                "",
            ),
        }
        match self.degradation() {
            Some(problem) => conditions.set(Degraded, true, problem.reason, &problem.message),
            None => conditions.set(Degraded, false, Reason::AsExpected, ""),
        }
        match unready {
            Some(problem) => conditions.set(Ready, false, problem.reason, &problem.message),
            None => conditions.set(Ready, true, Reason::Healthy, ""),
        }
    }

    /// A hook is listed while it is being waited for.
    fn objects(&self) -> Vec<ObjectStatus> {
        let entries = self
            .record
            .inventory
            .entries()
            .map(|entry| (entry, self.health.get(&entry.address.id)));
        let is_pending = |health: &Health| health.ending() != Some(true);
        let mut listed: Vec<_> = entries
            .filter(|(entry, health)| !entry.hook || health.is_some_and(is_pending))
            .collect();
        listed.sort_by_key(|(_, health)| match health.map(|health| health.state) {
            Some(State::Failed) => 0,
            Some(State::Current) => 3,
            Some(_) => 1,
            None => 2,
        });
        let listed = listed
            .into_iter()
            .take(InstanceStatus::MAX_OBJECTS)
            .map(|(entry, health)| {
                let ObjectId {
                    group,
                    kind,
                    namespace,
                    name,
                } = entry.address.id.clone();
                ObjectStatus {
                    group,
                    kind,
                    namespace,
                    name,
                    action: entry.last_action.map(|action| format!("{action:?}")),
                    health: health.map(|health| format!("{:?}", health.state)),
                    message: health
                        .map(|health| shorten(&health.message, MAX_OBJECT_MESSAGE))
                        .unwrap_or_default(),
                }
            });
        listed.collect()
    }
}

fn set_bundle_condition(conditions: &mut Conditions, source: &Result<Source, Problem>) {
    match source {
        Ok(_) => conditions.set(HasValidBundle, true, Reason::UnpackSuccessful, ""),
        Err(problem) => conditions.set(HasValidBundle, false, problem.reason, &problem.message),
    }
}

/// The status of an instance whose record cannot be had. What it said of the past stays.
pub fn stalled(
    instance: &BundleInstance,
    source: &Result<Source, Problem>,
    problem: &Problem,
) -> InstanceStatus {
    let (previous, generation) = (
        instance.status.clone().unwrap_or_default(),
        instance.metadata.generation,
    );
    let mut conditions = Conditions::after(&previous.conditions, generation);
    set_bundle_condition(&mut conditions, source);
    if previous.conditions.is_empty() {
        conditions.set(Installed, false, Reason::InstallFailed, &problem.message);
        conditions.set(Available, false, Reason::NeverHealthy, "");
    }
    conditions.set(Progressing, false, problem.reason, "");
    conditions.set(Degraded, true, problem.reason, &problem.message);
    conditions.set(Ready, false, problem.reason, &problem.message);
    let phase = if instance.metadata.deletion_timestamp.is_some() {
        InstancePhase::Deleting
    } else {
        InstancePhase::Error
    };
    InstanceStatus {
        phase,
        observed_generation: generation,
        conditions: conditions.finish(),
        ..previous
    }
}
