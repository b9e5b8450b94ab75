//! Asks the server whether the owner's ServiceAccount may make the writes of a rollout.

use std::collections::BTreeSet;

use kitbag_client::Result;
use kitbag_plan::{Cause, Obstacle};
use serde_json::{Value, json};

use crate::engine::Engine;
use crate::requests::{concurrently, failed};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// A verb, group, plural, namespace and name. An empty name stands for the collection.
type Permission<'a> = (&'static str, &'a str, &'a str, &'a str, &'a str);

impl Engine<'_> {
    pub(super) async fn check_permissions(
        &self,
        needed: BTreeSet<Permission<'_>>,
    ) -> Result<(), Obstacle> {
        let Some(user) = self.writer.user() else {
            return Ok(());
        };
        let answers = concurrently(needed.iter().map(|permission| self.may(*permission))).await;
        let mut missing = BTreeSet::new();
        for (&(verb, group, plural, namespace, _), answer) in needed.iter().zip(answers) {
            if !answer.map_err(failed("check", "permissions"))? {
                let resource = format!("{plural}.{group}");
                let resource = resource.trim_end_matches('.');
                missing.insert(match namespace {
                    "" => format!("{verb} {resource} in the cluster"),
                    _ => format!("{verb} {resource} in {namespace}"),
                });
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let missing = Vec::from_iter(missing).join(", ");
        let message = format!("{user} is forbidden to: {missing}");
        Err(Obstacle::new(Cause::Refused, message))
    }

    async fn may(&self, permission: Permission<'_>) -> Result<bool> {
        let (verb, group, resource, namespace, name) = permission;
        let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": attributes},
        });
        let reply = self.writer.create(REVIEWS, &review).await?;
        Ok(reply.parse::<Value>()?["status"]["allowed"] == true)
    }
}
