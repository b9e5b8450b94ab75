//! What an object is called, and where the API server keeps it.

use kube::core::ApiResource;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Deserializer, Serialize, de};

pub const OWN_GROUP: &str = "core.rukpak.io";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// An object's identity. It has no version, so an object that moves to a new one stays itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn group_kind(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    pub fn is_namespace(&self) -> bool {
        self.group_kind() == ("", "Namespace")
    }

    pub fn is_crd(&self) -> bool {
        self.group_kind() == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_claim(&self) -> bool {
        self.group_kind() == ("", "PersistentVolumeClaim")
    }

    pub fn is_volume(&self) -> bool {
        self.group_kind() == ("", "PersistentVolume")
    }

    pub fn is_secret(&self) -> bool {
        self.group_kind() == ("", "Secret")
    }

    /// Whether it is of one of kitbag's own kinds, as the objects of a GitOps root are.
    pub fn is_kitbags(&self) -> bool {
        self.group == OWN_GROUP
    }

    /// Whether deleting such an object can destroy data that no bundle can bring back.
    pub fn may_hold_data(&self) -> bool {
        self.is_namespace() || self.is_crd() || self.is_claim() || self.is_volume()
    }

    /// Whether such an object runs to an end.
    pub fn is_task(&self) -> bool {
        matches!(self.group_kind(), ("batch", "Job") | ("", "Pod"))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// An identity with what it takes to make a URL of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    #[serde(flatten)]
    pub id: ObjectId,
    pub version: String,
    pub plural: String,
}

impl Address {
    /// The address of an object in the core group.
    pub fn core(kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            id: ObjectId {
                group: String::new(),
                kind: kind.into(),
                namespace: namespace.into(),
                name: name.into(),
            },
            version: "v1".into(),
            plural: format!("{}s", kind.to_lowercase()),
        }
    }

    pub fn api_version(&self) -> String {
        api_version(&self.id.group, &self.version)
    }

    /// The path of the object's collection. With no namespace it spans the cluster.
    pub fn collection(&self) -> String {
        let root = match self.id.group.as_str() {
            "" => format!("/api/{}", escape(&self.version)),
            group => format!("/apis/{}/{}", escape(group), escape(&self.version)),
        };
        let plural = escape(&self.plural);
        match self.id.namespace.as_str() {
            "" => format!("{root}/{plural}"),
            namespace => format!("{root}/namespaces/{}/{plural}", escape(namespace)),
        }
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.collection(), escape(&self.id.name))
    }

    /// Whether both names are ones that a URL's path can hold as a single segment.
    pub fn is_addressable(&self) -> bool {
        [&self.id.namespace, &self.id.name]
            .into_iter()
            .all(|name| !matches!(name.as_str(), "." | "..") && !name.contains(['/', '%']))
    }
}

/// Reads a stored address, whose path must lead to one object and not to its collection.
pub fn of_one_object<'de, D: Deserializer<'de>>(stored: D) -> Result<Address, D::Error> {
    Some(Address::deserialize(stored)?)
        .filter(|address| !address.id.name.is_empty() && address.is_addressable())
        .ok_or_else(|| de::Error::custom("not the address of an object"))
}

pub fn escape(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

pub fn api_version(group: &str, version: &str) -> String {
    match group {
        "" => version.into(),
        group => format!("{group}/{version}"),
    }
}

/// The group and the version of an `apiVersion`.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl Address {
    pub fn resource(&self) -> ApiResource {
        ApiResource {
            group: self.id.group.clone(),
            version: self.version.clone(),
            api_version: self.api_version(),
            kind: self.id.kind.clone(),
            plural: self.plural.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        assert_eq!(
            Address::core("ConfigMap", "shop", "a b?watch=1#x").path(),
            "/api/v1/namespaces/shop/configmaps/a%20b%3Fwatch%3D1%23x"
        );
        for name in ["..", ".", "a/b", "a%2Fb"] {
            assert!(!Address::core("Secret", "shop", name).is_addressable());
            assert!(!Address::core("Secret", name, "a").is_addressable());
        }
    }

    #[test]
    fn a_stored_address_must_name_one_object() {
        for (name, opens) in [("a", true), ("", false), ("..", false)] {
            let stored = serde_json::json!(Address::core("Secret", "shop", name));
            assert_eq!(of_one_object(stored).is_ok(), opens, "{name}");
        }
    }
}
