//! A plan holds the objects and hooks of one revision in order. It is made from a [`Draft`].

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::SecretValues;
use crate::object::id::is_built_in;
use crate::object::kinds::Rank;
use crate::{Desired, Hook, HookEvent, Input, Inventory, Kinds, ObjectId, PlanError, Resource};

/// Everything that a rollout writes. Carrying it out needs no discovery.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub objects: Vec<Desired>,
    pub hooks: Vec<Desired>,
    /// The values from Secrets that appear in objects other than Secrets.
    #[serde(default, skip_serializing_if = "SecretValues::is_empty")]
    pub secret_values: SecretValues,
}

impl Plan {
    pub fn all(&self) -> impl Iterator<Item = &Desired> + Clone {
        self.objects.iter().chain(&self.hooks)
    }

    /// Whether a deletion of the owner with `--cascade=orphan` would leave no trace, because no
    /// object of a built-in kind has an ownerReference to lose.
    pub fn hides_orphaning(&self) -> bool {
        let shows = |it: &Desired| it.may_be_collected() && is_built_in(&it.id().group);
        !self.objects.iter().any(shows)
    }

    pub fn hooks_at(&self, event: HookEvent) -> impl Iterator<Item = &Desired> {
        let runs = move |hook: &Hook| hook.events.contains(&event);
        let hooks = self.hooks.iter();
        hooks.filter(move |object| object.hook.as_ref().is_some_and(runs))
    }

    /// Checks that the cluster still serves the kinds of a plan that was stored.
    pub fn check_kinds(&self, kinds: &Kinds) -> Result<(), PlanError> {
        resolve(self.all(), kinds).map(drop)
    }

    pub fn waves(&self) -> impl Iterator<Item = &[Desired]> {
        self.objects.chunk_by(|a, b| a.wave == b.wave)
    }

    /// Whether the plan has objects that were written for an earlier plan. Cluster-scoped objects
    /// count only if it has no others, because installations in two namespaces often share them.
    pub fn continues(&self, inventory: &Inventory) -> bool {
        let ids = || self.objects.iter().map(Desired::id);
        let has_namespaced = ids().any(|id| !id.namespace.is_empty());
        let mut counted = ids().filter(|id| !id.namespace.is_empty() || !has_namespaced);
        counted.any(|id| inventory.written(id).is_some())
    }

    pub fn manages(&self, id: &ObjectId) -> bool {
        self.objects.iter().any(|object| object.id() == id)
    }
}

/// Objects that have been read, but whose kinds have not been looked up.
#[derive(Debug)]
pub struct Draft {
    objects: Vec<Desired>,
    pub warnings: Vec<String>,
}

impl Draft {
    /// Reads the objects. Those that name no namespace get `namespace`.
    pub fn new(
        inputs: impl IntoIterator<Item = Input>,
        namespace: &str,
    ) -> Result<Self, PlanError> {
        let (mut objects, mut warnings) = (Vec::new(), Vec::new());
        let mut secrets = HashSet::new();
        for input in inputs {
            let mut warn = |warning| warnings.push(warning);
            objects.push(Desired::parse(&input, namespace, &mut secrets, &mut warn)?);
        }
        if objects.is_empty() {
            return Err(PlanError::Empty);
        }
        for secret in objects.iter_mut().filter(|object| object.id().is_secret()) {
            let id = secret.id();
            secret.guards_data = secrets.contains(&(id.namespace.clone(), id.name.clone()));
        }
        Ok(Self { objects, warnings })
    }

    pub fn plan(&self, kinds: &Kinds) -> Result<Plan, PlanError> {
        let resources = resolve(self.objects.iter(), kinds)?;
        let place = |(object, resource): (&Desired, &Resource)| Desired {
            address: resource.address(&object.id().namespace, &object.id().name),
            ..object.clone()
        };
        let placed = self.objects.iter().zip(resources).map(place);
        let (mut hooks, mut objects): (Vec<_>, Vec<_>) =
            placed.partition(|object| object.hook.is_some());
        objects.sort_by_cached_key(|it| (it.wave, Rank::of(it.id()), it.id().clone()));
        hooks.sort_by_cached_key(|it| {
            let (weight, id) = (it.hook.as_ref().map(|hook| hook.weight), it.id().clone());
            (weight, Rank::of(&id), id.kind, id.name, id.namespace)
        });
        let plan = Plan {
            objects,
            hooks,
            ..Plan::default()
        };
        refuse_repeats(plan.objects.iter())?;
        let hooks = plan.hooks.iter().flat_map(|object| &object.hook);
        for &event in BTreeSet::from_iter(hooks.flat_map(|hook| &hook.events)) {
            refuse_repeats(plan.hooks_at(event))?;
        }
        Ok(plan)
    }
}

/// Looks up the kind of each object. A CRD among the objects overrules the cluster's.
fn resolve<'a>(
    objects: impl Iterator<Item = &'a Desired> + Clone,
    kinds: &'a Kinds,
) -> Result<Vec<&'a Resource>, PlanError> {
    let own: Vec<_> = objects.clone().flat_map(|object| &object.defines).collect();
    let (mut found, mut unknown, mut seen) = (Vec::new(), BTreeSet::new(), HashMap::new());
    for object in objects {
        let (id, api_version) = (object.id(), object.address.api_version());
        let is_kind = |it: &&Resource| (&*it.group, &*it.kind) == id.group_kind();
        let look_up = || match own.iter().any(is_kind) {
            true => own.iter().copied().find(|it| it.is(&api_version, &id.kind)),
            false => kinds.find(&api_version, &id.kind),
        };
        let key = (id.group_kind(), &object.address.version);
        match *seen.entry(key).or_insert_with(look_up) {
            Some(resource) => found.push(resource),
            None => drop(unknown.insert((id.kind.clone(), api_version))),
        }
    }
    if !unknown.is_empty() {
        return Err(PlanError::UnknownKinds(unknown));
    }
    Ok(found)
}

fn refuse_repeats<'a>(objects: impl Iterator<Item = &'a Desired>) -> Result<(), PlanError> {
    let mut origins = HashMap::new();
    for object in objects {
        if let Some(first) = origins.insert(object.id(), &object.origin) {
            let id = Box::new(object.id().clone());
            let (first, second) = (first.clone(), object.origin.clone());
            return Err(PlanError::Twice { id, first, second });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
