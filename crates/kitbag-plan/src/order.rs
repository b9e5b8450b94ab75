//! The order in which kinds are applied and deleted.

use std::cmp::Reverse;

use crate::id::ObjectId;

/// A step of a wave. The objects of one step do not need each other, so they go concurrently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Namespaces and CRDs.
    Definitions,
    Config,
    /// What refers to config: a binding to its role, a token to its account, a claim to its class.
    Bindings,
    Workloads,
    /// What makes the API server call a workload.
    Webhooks,
    Custom,
}

impl Rank {
    pub fn of(id: &ObjectId) -> Self {
        if !is_built_in(&id.group) {
            return Self::Custom;
        }
        match id.kind.as_str() {
            "Namespace" | "CustomResourceDefinition" => Self::Definitions,
            "RoleBinding"
            | "ClusterRoleBinding"
            | "Secret"
            | "PersistentVolumeClaim"
            | "Service" => Self::Bindings,
            "Pod" | "ReplicationController" | "Ingress" | "HorizontalPodAutoscaler" => {
                Self::Workloads
            }
            _ if matches!(id.group.as_str(), "apps" | "batch") => Self::Workloads,
            _ if id.group.starts_with("admissionregistration") => Self::Webhooks,
            "APIService" => Self::Webhooks,
            _ => Self::Config,
        }
    }
}

/// Sorts objects into the steps of a deletion.
///
/// It is the reverse of a rollout, except that a CRD goes while its operator can still convert its
/// resources and clear their finalizers, and that Namespaces wait for every wave.
pub fn teardown(id: &ObjectId, wave: i32) -> impl Ord + use<> {
    let rank = if id.is_crd() {
        Rank::Custom
    } else {
        Rank::of(id)
    };
    (id.is_namespace(), Reverse(wave), Reverse(rank), id.is_crd())
}

/// Whether Kubernetes itself defines the group. Some `k8s.io` groups are add-ons.
pub fn is_built_in(group: &str) -> bool {
    let own = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    matches!(group, "" | "apps" | "autoscaling" | "batch" | "policy")
        || group
            .strip_suffix(".k8s.io")
            .is_some_and(|group| own.contains(&group))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KINDS: [(&str, &str); 7] = [
        ("gateway.networking.k8s.io", "Gateway"),
        ("", "ServiceAccount"),
        ("apps", "Deployment"),
        ("", "Namespace"),
        (
            "admissionregistration.k8s.io",
            "ValidatingWebhookConfiguration",
        ),
        ("apiextensions.k8s.io", "CustomResourceDefinition"),
        ("rbac.authorization.k8s.io", "RoleBinding"),
    ];

    fn sorted<K: Ord>(key: impl Fn(&ObjectId) -> K) -> String {
        let mut ids = KINDS.map(|(group, kind)| ObjectId {
            group: group.into(),
            kind: kind.into(),
            namespace: String::new(),
            name: String::new(),
        });
        ids.sort_by_key(key);
        ids.map(|id| id.kind[..4].to_owned()).join(" ")
    }

    #[test]
    fn a_rollout_goes_from_definitions_to_custom_resources() {
        assert_eq!(sorted(Rank::of), "Name Cust Serv Role Depl Vali Gate");
    }

    #[test]
    fn a_deletion_takes_custom_resources_and_their_crd_before_the_operator() {
        assert_eq!(
            sorted(|id| teardown(id, 0)),
            "Gate Cust Vali Depl Role Serv Name"
        );
    }

    #[test]
    fn a_deletion_takes_later_waves_first_but_namespaces_last() {
        let wave = |id: &ObjectId| i32::from(id.group.is_empty());
        assert_eq!(
            sorted(|id| teardown(id, wave(id))),
            "Serv Gate Cust Vali Depl Role Name"
        );
    }
}
