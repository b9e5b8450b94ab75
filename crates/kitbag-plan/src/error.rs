//! The reasons why rendered objects do not make a plan.

use std::collections::BTreeSet;

use crate::ObjectId;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("the bundle renders no objects")]
    Empty,
    #[error("{origin}: {problem}")]
    Invalid { origin: String, problem: String },
    #[error("{id} is rendered twice, from {first} and from {second}")]
    Twice {
        id: Box<ObjectId>,
        first: String,
        second: String,
    },
    /// The kinds that are not served, each as `(kind, apiVersion)`.
    #[error("{}", unknown_kinds(.0))]
    UnknownKinds(BTreeSet<(String, String)>),
}

fn unknown_kinds(kinds: &BTreeSet<(String, String)>) -> String {
    let line = |(kind, version): &(String, String)| {
        format!("no matches for kind {kind:?} in version {version:?}")
    };
    kinds.iter().map(line).collect::<Vec<_>>().join("; ")
}
