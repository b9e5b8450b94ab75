//! From a list of objects to a plan: each with its identity, its place in the order, and its rules.
//!
//! A plan's serialised form is stored, so fields may be added with a default but never changed.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::id::{Address, ObjectId, split_api_version};
use crate::inventory::Hash;
use crate::kinds::{Kinds, Resource};
use crate::manifest::{self, Manifest};
use crate::order::{Rank, is_built_in};
use crate::secret_values::SecretValues;
use crate::workload;

const WAVE: &str = "core.rukpak.io/wave";
pub const LIFECYCLE: &str = "core.rukpak.io/lifecycle";
const HELM_POLICY: &str = "helm.sh/resource-policy";
/// The annotations that, with the value `keep`, forbid deleting an object.
pub const KEEP_MARKS: [&str; 2] = [LIFECYCLE, HELM_POLICY];
pub const RECREATE: &str = "core.rukpak.io/recreate";
/// serde_json gives a map that starts with this key a meaning of its own, and cannot store it.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// Helm takes its own mark in any letter case.
pub fn says_keep(mark: &str) -> bool {
    mark.trim().eq_ignore_ascii_case("keep")
}

pub struct Input {
    pub json: String,
    /// Where the object came from, for messages.
    pub origin: String,
    pub lifecycle: Lifecycle,
}

pub enum Lifecycle {
    Managed,
    Keep,
    CreateOnly,
    Hook(Hook),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
}

impl HookEvent {
    /// The name in messages and in the annotation that tells one run of a hook from another.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PreInstall => "PreInstall",
            Self::PostInstall => "PostInstall",
            Self::PreUpgrade => "PreUpgrade",
            Self::PostUpgrade => "PostUpgrade",
            Self::PreRollback => "PreRollback",
            Self::PostRollback => "PostRollback",
            Self::PreDelete => "PreDelete",
            Self::PostDelete => "PostDelete",
        }
    }

    pub const ALL: [Self; 8] = [
        Self::PreInstall,
        Self::PostInstall,
        Self::PreUpgrade,
        Self::PostUpgrade,
        Self::PreRollback,
        Self::PostRollback,
        Self::PreDelete,
        Self::PostDelete,
    ];
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    pub moments: Vec<HookEvent>,
    pub weight: i32,
    pub delete_before: bool,
    pub delete_on_success: bool,
    pub delete_on_failure: bool,
}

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
    /// Each as `(kind, apiVersion)`.
    #[error("{}", unknown_kinds(.0))]
    UnknownKinds(BTreeSet<(String, String)>),
}

fn unknown_kinds(kinds: &BTreeSet<(String, String)>) -> String {
    let line = |(kind, version): &(String, String)| {
        format!("no matches for kind {kind:?} in version {version:?}")
    };
    kinds.iter().map(line).collect::<Vec<_>>().join("; ")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Desired {
    #[serde(deserialize_with = "super::id::of_one_object")]
    pub address: Address,
    pub origin: String,
    pub wave: i32,
    pub keep: bool,
    pub create_only: bool,
    pub recreate: bool,
    /// Claims may depend on it, or be opened with it. It may go only once they have been seen to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guards_data: bool,
    pub hook: Option<Hook>,
    /// What a CRD serves.
    pub defines: Vec<Resource>,
    pub hash: Hash,
    /// It has no namespace; the address does.
    pub manifest: Manifest,
}

impl Desired {
    pub fn id(&self) -> &ObjectId {
        &self.address.id
    }

    /// The object to send, but for its marks.
    pub fn body(&self) -> Value {
        let mut body = self.manifest.value();
        if !self.id().namespace.is_empty() {
            body["metadata"]["namespace"] = self.id().namespace.as_str().into();
        }
        body
    }

    /// Whether the garbage collector may take the object with its owner. In a foreground deletion
    /// it does so before any finalizer has a say, and would kill a hook that is running.
    pub fn may_be_collected(&self) -> bool {
        !self.keep && !self.guards_data && !self.id().may_hold_data() && self.hook.is_none()
    }

    /// `secrets` gets the namespace and name of each Secret that may open a claim of the object.
    fn parse(
        input: &Input,
        namespace: &str,
        secrets: &mut HashSet<(String, String)>,
        warn: &mut impl FnMut(String),
    ) -> Result<Self, String> {
        let Ok(Value::Object(mut object)) = serde_json::from_str(&input.json) else {
            return Err("an object is not a JSON object".into());
        };
        let address = address_of(&object, namespace)?;
        let id = &address.id;
        manifest::normalise(&mut object, id, warn);
        let object = Value::Object(object);
        let metadata = &object["metadata"];
        for map in ["labels", "annotations"] {
            if metadata.get(map).is_some_and(|map| !map.is_object()) {
                return Err(format!("{id}: metadata.{map} is not a map"));
            }
        }

        let annotation = |key: &str| {
            metadata["annotations"]
                .get(key)
                .map(|value| value.as_str().unwrap_or_default())
        };
        let wave = annotation(WAVE).map_or(Ok(0), |wave| wave.trim().parse());
        let named = annotation(LIFECYCLE);
        if !matches!(named, None | Some("keep" | "create-only")) {
            return Err(format!(
                "{id}: {LIFECYCLE} must be \"keep\" or \"create-only\""
            ));
        }
        let json = object.to_string();
        if json.contains(&format!("{{\"{RESERVED_KEY}\"")) {
            return Err(format!("{id}: the key {RESERVED_KEY} cannot be stored"));
        }
        let guards_data = workload::may_have_claims(id, &object["spec"]);
        if guards_data {
            let names = workload::secret_names(id, &object["spec"]);
            secrets.extend(names.into_iter().map(|name| (id.namespace.clone(), name)));
        }
        Ok(Self {
            guards_data,
            origin: input.origin.clone(),
            wave: wave.map_err(|_| format!("{id}: {WAVE} must be a whole number in quotes"))?,
            keep: match input.lifecycle {
                Lifecycle::Keep => true,
                // Helm replaces a hook whatever its resource policy says.
                Lifecycle::Hook(_) => named == Some("keep"),
                _ => KEEP_MARKS.into_iter().filter_map(annotation).any(says_keep),
            },
            create_only: named == Some("create-only")
                || matches!(input.lifecycle, Lifecycle::CreateOnly),
            recreate: annotation(RECREATE) == Some("true"),
            hook: match &input.lifecycle {
                Lifecycle::Hook(hook) => Some(hook.clone()),
                _ => None,
            },
            defines: if id.is_crd() {
                definitions(&object["spec"])
            } else {
                Vec::new()
            },
            hash: Hash::of(&object),
            manifest: Manifest::new(&json),
            address,
        })
    }
}

/// As if the kind were namespaced, and with no plural yet.
fn address_of(object: &serde_json::Map<String, Value>, namespace: &str) -> Result<Address, String> {
    fn text(value: Option<&Value>) -> Option<&str> {
        value?.as_str().filter(|text| !text.is_empty())
    }
    let metadata = object.get("metadata").unwrap_or(&Value::Null);
    let kind = text(object.get("kind")).ok_or("an object has no kind")?;
    let api_version =
        text(object.get("apiVersion")).ok_or_else(|| format!("a {kind} has no apiVersion"))?;
    let name =
        text(metadata.get("name")).ok_or_else(|| format!("a {kind} has no metadata.name"))?;
    if !metadata["namespace"].is_null() && !metadata["namespace"].is_string() {
        return Err(format!("{kind} {name}: metadata.namespace is not a string"));
    }
    let (group, version) = split_api_version(api_version);
    let address = Address {
        id: ObjectId {
            group: group.into(),
            kind: kind.into(),
            namespace: text(metadata.get("namespace")).unwrap_or(namespace).into(),
            name: name.into(),
        },
        version: version.into(),
        plural: String::new(),
    };
    if !address.is_addressable() {
        return Err(format!(
            "{}: a name cannot be . or .., or hold / or %",
            address.id
        ));
    }
    Ok(address)
}

/// The served versions in a CRD's spec.
pub fn definitions(spec: &Value) -> Vec<Resource> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let versions = spec["versions"].as_array().into_iter().flatten();
    versions
        .filter(|version| version["served"] == true)
        .map(|version| Resource {
            group: text(&spec["group"]),
            version: text(&version["name"]),
            kind: text(&spec["names"]["kind"]),
            plural: text(&spec["names"]["plural"]),
            namespaced: spec["scope"] == "Namespaced",
        })
        .collect()
}

/// Objects that have been read, but whose kinds have not been looked up.
#[derive(Debug)]
pub struct Draft {
    objects: Vec<Desired>,
    pub warnings: Vec<String>,
}

impl Draft {
    /// `namespace` is for objects that name none.
    pub fn new(
        inputs: impl IntoIterator<Item = Input>,
        namespace: &str,
    ) -> Result<Self, PlanError> {
        let (mut objects, mut warnings) = (Vec::new(), Vec::new());
        let mut secrets = HashSet::new();
        for input in inputs {
            let mut warn = |warning| warnings.push(warning);
            let parsed = Desired::parse(&input, namespace, &mut secrets, &mut warn);
            objects.push(parsed.map_err(|problem| PlanError::Invalid {
                origin: input.origin,
                problem,
            })?);
        }
        if objects.is_empty() {
            return Err(PlanError::Empty);
        }
        for secret in objects.iter_mut().filter(|object| object.id().is_secret()) {
            let ObjectId {
                namespace, name, ..
            } = secret.id().clone();
            secret.guards_data = secrets.contains(&(namespace, name));
        }
        Ok(Self { objects, warnings })
    }

    pub fn plan(&self, kinds: &Kinds) -> Result<Plan, PlanError> {
        let resources = resolve(self.objects.iter(), kinds)?;
        let placed = self
            .objects
            .iter()
            .zip(resources)
            .map(|(object, resource)| Desired {
                address: resource.address(&object.id().namespace, &object.id().name),
                ..object.clone()
            });
        let (mut hooks, mut objects): (Vec<_>, Vec<_>) =
            placed.partition(|object| object.hook.is_some());
        objects
            .sort_by_cached_key(|object| (object.wave, Rank::of(object.id()), object.id().clone()));
        hooks.sort_by_cached_key(|object| {
            let (weight, id) = (object.hook.as_ref().map(|hook| hook.weight), object.id());
            (
                weight,
                Rank::of(id),
                id.kind.clone(),
                id.name.clone(),
                id.namespace.clone(),
            )
        });
        let plan = Plan {
            objects,
            hooks,
            ..Plan::default()
        };
        refuse_repeats(plan.objects.iter())?;
        for moment in HookEvent::ALL {
            refuse_repeats(plan.hooks_at(moment))?;
        }
        Ok(plan)
    }
}

/// The resource of each object. The objects' own CRDs overrule the cluster's.
fn resolve<'a>(
    objects: impl Iterator<Item = &'a Desired> + Clone,
    kinds: &'a Kinds,
) -> Result<Vec<&'a Resource>, PlanError> {
    let own: Vec<_> = objects.clone().flat_map(|object| &object.defines).collect();
    let (mut found, mut unknown, mut seen) = (Vec::new(), BTreeSet::new(), HashMap::new());
    for object in objects {
        let (id, api_version) = (object.id(), object.address.api_version());
        let resource = *seen
            .entry((id.group_kind(), &object.address.version))
            .or_insert_with(|| {
                if own
                    .iter()
                    .any(|own| (own.group.as_str(), own.kind.as_str()) == id.group_kind())
                {
                    own.iter()
                        .copied()
                        .find(|own| own.is(&api_version, &id.kind))
                } else {
                    kinds.find(&api_version, &id.kind)
                }
            });
        match resource {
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
            let (first, second) = (first.clone(), object.origin.clone());
            return Err(PlanError::Twice {
                id: Box::new(object.id().clone()),
                first,
                second,
            });
        }
    }
    Ok(())
}

/// Everything that a rollout writes, in order. It needs no discovery to be carried out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub objects: Vec<Desired>,
    pub hooks: Vec<Desired>,
    /// Values from Secrets that stand in its other objects.
    #[serde(default, skip_serializing_if = "SecretValues::is_empty")]
    pub secret_values: SecretValues,
}

impl Plan {
    pub fn all(&self) -> impl Iterator<Item = &Desired> + Clone {
        self.objects.iter().chain(&self.hooks)
    }

    /// Whether no object would show, by the loss of its ownerReference, that its owner was deleted
    /// with `--cascade=orphan`.
    pub fn hides_orphaning(&self) -> bool {
        let shows = |it: &Desired| it.may_be_collected() && is_built_in(&it.id().group);
        !self.objects.iter().any(shows)
    }

    /// Checks that the cluster still serves the kinds of a plan that was stored.
    pub fn check_kinds(&self, kinds: &Kinds) -> Result<(), PlanError> {
        resolve(self.all(), kinds).map(drop)
    }

    pub fn hooks_at(&self, moment: HookEvent) -> impl Iterator<Item = &Desired> {
        let runs = move |hook: &Hook| hook.moments.contains(&moment);
        self.hooks
            .iter()
            .filter(move |object| object.hook.as_ref().is_some_and(runs))
    }

    /// The objects of each wave.
    pub fn waves(&self) -> impl Iterator<Item = &[Desired]> {
        self.objects.chunk_by(|a, b| a.wave == b.wave)
    }

    pub fn manages(&self, id: &ObjectId) -> bool {
        self.objects.iter().any(|object| object.id() == id)
    }
}

#[cfg(test)]
mod tests;
