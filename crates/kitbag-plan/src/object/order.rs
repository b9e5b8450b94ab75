//! The order in which kinds are applied and deleted.

use std::cmp::Reverse;

use super::id::{ObjectId, is_built_in};

/// A step of a wave. The objects of one step do not need each other, so they are written
/// concurrently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Namespaces and CRDs.
    Definitions,
    Config,
    /// Objects that refer to config, as a RoleBinding does to its Role, a token to its
    /// ServiceAccount, and a PersistentVolumeClaim to its StorageClass.
    Bindings,
    Workloads,
    /// Objects that make the API server call a workload.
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

/// The key that sorts objects into the steps of a deletion.
///
/// The order is the reverse of a rollout's, with two exceptions. A CRD is deleted while its
/// operator can still convert its resources and clear their finalizers. Namespaces go last.
pub(crate) fn teardown(id: &ObjectId, wave: i32) -> impl Ord + use<> {
    let rank = if id.is_crd() {
        Rank::Custom
    } else {
        Rank::of(id)
    };
    (id.is_namespace(), Reverse(wave), Reverse(rank), id.is_crd())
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
