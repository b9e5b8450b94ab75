//! `dependsOn`: who waits for whom, on the way in and on the way out.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use kube::ResourceExt;

use super::problem::Problem;
use crate::interests::Topic;
use crate::{Context, objects};
use kitbag_api::{BundleInstance, ConditionKind, Reason};

/// Another instance, whose next change is to wake `asker`.
fn follow(context: &Context, asker: &str, name: &str) -> Option<Arc<BundleInstance>> {
    context.interests.state(Topic::Instance(name.into()), asker);
    objects::get(&context.instances, name)
}

/// The shortest chain of dependencies that leads from `from` to `to`, with both ends.
fn chain(
    from: &str,
    to: &str,
    mut depends_on: impl FnMut(&str) -> Vec<String>,
) -> Option<Vec<String>> {
    let (mut reached_by, mut open) = (HashMap::new(), VecDeque::from([from.to_owned()]));
    while let Some(name) = open.pop_front() {
        for next in depends_on(&name) {
            if next == to {
                let back = std::iter::successors(Some(&name), |name| reached_by.get(*name));
                let mut chain: Vec<_> = [&next].into_iter().chain(back).cloned().collect();
                chain.reverse();
                return Some(chain);
            }
            if next != from && !reached_by.contains_key(&next) {
                reached_by.insert(next.clone(), name.clone());
                open.push_back(next);
            }
        }
    }
    None
}

fn chain_from(context: &Context, instance: &BundleInstance, to: &str) -> Option<Vec<String>> {
    let own = instance.name_any();
    chain(&own, to, |name| match name == own {
        true => instance.spec.depends_on.clone(),
        false => follow(context, &own, name)
            .map(|other| other.spec.depends_on.clone())
            .unwrap_or_default(),
    })
}

fn is_ready(instance: &BundleInstance) -> bool {
    let ready = instance
        .status
        .as_ref()
        .and_then(|status| ConditionKind::Ready.holding(&status.conditions));
    ready.is_some_and(|ready| ready.observed_generation == instance.metadata.generation)
}

/// Whether a rollout may start.
pub fn await_dependencies(context: &Context, instance: &BundleInstance) -> Result<(), Problem> {
    let own = instance.name_any();
    if let Some(cycle) = chain_from(context, instance, &own) {
        let message = format!("dependsOn forms a cycle: {}", cycle.join(" -> "));
        return Err(Problem::failure(Reason::DependencyNotReady, message));
    }
    let state = |name: &String| match follow(context, &own, name) {
        None => Some(format!("the dependency {name:?} is not found")),
        Some(other) => (!is_ready(&other)).then(|| format!("the dependency {name:?} is not ready")),
    };
    let waits: Vec<_> = instance.spec.depends_on.iter().filter_map(state).collect();
    if waits.is_empty() {
        Ok(())
    } else {
        Err(Problem::waiting(
            Reason::DependencyNotReady,
            waits.join("; "),
        ))
    }
}

/// Whether an uninstall may start. Instances in a cycle do not wait for each other.
pub fn await_dependents(context: &Context, instance: &BundleInstance) -> Result<(), Problem> {
    let own = instance.name_any();
    let depends = |other: &Arc<BundleInstance>| {
        other.spec.depends_on.contains(&own)
            && other
                .status
                .as_ref()
                .is_some_and(|status| status.revision.is_some())
    };
    let found = context
        .instances
        .state()
        .into_iter()
        .filter(depends)
        .map(|other| other.name_any());
    let mut names: Vec<_> = found
        .filter(|name| follow(context, &own, name).is_some_and(|other| depends(&other)))
        .filter(|name| chain_from(context, instance, name).is_none())
        .collect();
    names.sort();
    if names.is_empty() {
        return Ok(());
    }
    let message = format!(
        "waiting for its dependents to be deleted, or to drop it from dependsOn: {}",
        names.join(", ")
    );
    Err(Problem::waiting(Reason::Deleting, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_found_only_from_within() {
        let depends_on = |name: &str| {
            let edges = [
                ("a", "b"),
                ("b", "c"),
                ("b", "e"),
                ("c", "a"),
                ("d", "a"),
                ("f", "f"),
            ];
            edges
                .iter()
                .filter(|(from, _)| *from == name)
                .map(|(_, to)| (*to).to_owned())
                .collect()
        };
        assert_eq!(chain("a", "a", depends_on).unwrap(), ["a", "b", "c", "a"]);
        assert_eq!(chain("f", "f", depends_on).unwrap(), ["f", "f"]);
        assert_eq!(chain("d", "d", depends_on), None);
    }
}
