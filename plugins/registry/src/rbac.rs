//! Service accounts, and what they may do.
//!
//! An account has at most one ClusterRole and one Role, whose names outlast upgrades. So an upgrade
//! edits a role in place, and a dropped permission is revoked at once rather than at the prune.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::csv::{self, Permission, Strategy};
use crate::names;
use crate::target::Target;

const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

/// The accounts that the permissions name, apart from the one that every namespace has.
pub fn service_accounts(strategy: &Strategy, target: &Target<'_>) -> Vec<Value> {
    let permissions = strategy
        .permissions
        .iter()
        .chain(&strategy.cluster_permissions);
    let accounts: BTreeSet<_> = permissions.map(account).collect();
    let accounts = accounts.into_iter().filter(|name| *name != "default");
    accounts
        .map(|name| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": target.metadata(name)}))
        .collect()
}

pub fn roles(strategy: &Strategy, target: &Target<'_>) -> Vec<Value> {
    let mut cluster = rules_by_account(&strategy.cluster_permissions);
    let mut objects = Vec::new();
    for (account, rules) in rules_by_account(&strategy.permissions) {
        if let Some(watched) = target.config.watched() {
            objects.extend(role_and_binding(target, account, Some(watched), rules));
            continue;
        }
        let lifted = cluster.entry(account).or_default();
        lifted.extend(rules);
        lifted.push(json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "list", "watch"]}));
    }
    for (account, rules) in cluster {
        objects.extend(role_and_binding(target, account, None, rules));
    }
    objects
}

/// What an aggregated API server needs to have the main one authenticate and authorise its callers.
pub fn delegation(target: &Target<'_>, account: &str) -> [Value; 2] {
    let reader = ("Role", "extension-apiserver-authentication-reader");
    [
        (None, ("ClusterRole", "system:auth-delegator")),
        (Some("kube-system"), reader),
    ]
    .map(|(scope, role)| {
        let name = names::grant(&target.name, &target.namespace, account, role.1);
        binding(target, account, metadata(&name, scope), role)
    })
}

fn account(permission: &Permission) -> &str {
    csv::service_account(&permission.service_account_name)
}

fn rules_by_account(permissions: &[Permission]) -> BTreeMap<&str, Vec<Value>> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for permission in permissions {
        rules
            .entry(account(permission))
            .or_default()
            .extend_from_slice(&permission.rules);
    }
    rules
}

fn role_and_binding(
    target: &Target<'_>,
    account: &str,
    scope: Option<&str>,
    rules: Vec<Value>,
) -> [Value; 2] {
    let name = names::grant(&target.name, &target.namespace, account, "permissions");
    let kind = if scope.is_some() {
        "Role"
    } else {
        "ClusterRole"
    };
    [
        json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata(&name, scope), "rules": rules}),
        binding(target, account, metadata(&name, scope), (kind, &name)),
    ]
}

fn metadata(name: &str, scope: Option<&str>) -> Value {
    match scope {
        Some(namespace) => json!({"name": name, "namespace": namespace}),
        None => json!({"name": name}),
    }
}

fn binding(
    target: &Target<'_>,
    account: &str,
    metadata: Value,
    (kind, role): (&str, &str),
) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": format!("{kind}Binding"),
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": target.namespace}],
    })
}
