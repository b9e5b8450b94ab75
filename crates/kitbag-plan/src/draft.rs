//! Turns rendered objects into a plan: reads them, looks up their kinds and sorts them.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::object::order::Rank;
use crate::{Desired, HookEvent, Input, Kinds, Plan, PlanError, Resource};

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
        for event in HookEvent::ALL {
            refuse_repeats(plan.hooks_at(event))?;
        }
        Ok(plan)
    }
}

impl Plan {
    /// Checks that the cluster still serves the kinds of a plan that was stored.
    pub fn check_kinds(&self, kinds: &Kinds) -> Result<(), PlanError> {
        resolve(self.all(), kinds).map(drop)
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
        let look_up = || {
            if own
                .iter()
                .any(|it| (&*it.group, &*it.kind) == id.group_kind())
            {
                own.iter().copied().find(|it| it.is(&api_version, &id.kind))
            } else {
                kinds.find(&api_version, &id.kind)
            }
        };
        let key = (id.group_kind(), &object.address.version);
        match *seen.entry(key).or_insert_with(look_up) {
            Some(resource) => found.push(resource),
            None => drop(unknown.insert((id.kind.clone(), api_version))),
        }
    }
    if unknown.is_empty() {
        Ok(found)
    } else {
        Err(PlanError::UnknownKinds(unknown))
    }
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
