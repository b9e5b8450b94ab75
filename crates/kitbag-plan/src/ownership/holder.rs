//! Reads from an object's metadata who holds it.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;

use crate::object::id::{OWN_GROUP, split_api_version};
use crate::object::metadata::{MADE_FOR, OWNER_NAME, OWNING_INVENTORY, RELEASED_BY};
use crate::object::metadata::{annotation, label, owners};

fn is_kitbag_owner(reference: &OwnerReference) -> bool {
    reference.controller == Some(true) && split_api_version(&reference.api_version).0 == OWN_GROUP
}

/// Whether the garbage collector would delete the object together with its kitbag owner.
pub fn has_owner_reference(meta: &ObjectMeta) -> bool {
    owners(meta).any(is_kitbag_owner)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    Nobody,
    /// The object is in the inventory of the owner with this name.
    Inventory(String),
    /// Anyone may adopt the object, and the named owner may take it back without adoption.
    ReservedFor(String),
    /// Another controller owns the object. The text is that owner's kind and name.
    Controller(String),
}

impl Holder {
    pub fn of(meta: &ObjectMeta) -> Self {
        let controller = owners(meta).find(|reference| reference.controller == Some(true));
        if let Some(other) = controller.filter(|reference| !is_kitbag_owner(reference)) {
            return Self::Controller(format!("{} {}", other.kind, other.name));
        }
        let inventory = annotation(meta, OWNING_INVENTORY)
            .or(controller.map(|reference| reference.name.as_str()))
            .or(label(meta, OWNER_NAME));
        let reserved = annotation(meta, RELEASED_BY).or(annotation(meta, MADE_FOR));
        match (inventory, reserved) {
            (Some(name), _) => Self::Inventory(name.into()),
            (None, Some(name)) => Self::ReservedFor(name.into()),
            (None, None) => Self::Nobody,
        }
    }

    pub fn inventory(&self) -> Option<&str> {
        match self {
            Self::Inventory(name) => Some(name),
            _ => None,
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inventory(name) => write!(f, "is owned by {name:?}"),
            Self::Controller(name) => write!(f, "is controlled by {name}"),
            Self::Nobody | Self::ReservedFor(_) => f.write_str("exists and has no owner"),
        }
    }
}
