//! What a rollout or an uninstall would do, found by dry runs at the server. Nothing is written.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use crate::change::Found;
use crate::converge::refusal;
use crate::engine::{ATTEMPTS, Engine, concurrently};
use crate::shield::DEPENDENT_DATA;
use kitbag_client::client::{self, MetadataOnly};
use kitbag_plan::event::{Cause, Obstacle};
use kitbag_plan::field_set::Set;
use kitbag_plan::fields::{self, MANAGER, Occasion};
use kitbag_plan::id::ObjectId;
use kitbag_plan::inventory::{Entry, Inventory};
use kitbag_plan::live::Live;
use kitbag_plan::ownership::{MADE_FOR, Verdict, annotation};
use kitbag_plan::plan::{Desired, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Effect {
    Create,
    Change,
    Adopt,
    Recreate,
    Delete,
    Spare,
    Conflict,
    Refused,
}

impl Effect {
    /// The name that `kitbag diff` prints.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "Create",
            Self::Change => "Change",
            Self::Adopt => "Adopt",
            Self::Recreate => "Recreate",
            Self::Delete => "Delete",
            Self::Spare => "Spare",
            Self::Conflict => "Conflict",
            Self::Refused => "Refused",
        }
    }
}

/// What would become of one object. It holds no Secret's data.
#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub id: ObjectId,
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub before: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub after: Value,
}

impl Change {
    fn between(id: &ObjectId, effect: Effect, mut before: Value, mut after: Value) -> Self {
        [&mut before, &mut after].into_iter().for_each(drop_noise);
        if id.is_secret() {
            hide_data(&mut before, &mut after);
        }
        Self {
            id: id.clone(),
            effect,
            reason: None,
            before,
            after,
        }
    }

    fn because(id: &ObjectId, effect: Effect, reason: String) -> Self {
        Self {
            reason: Some(reason),
            ..Self::between(id, effect, Value::Null, Value::Null)
        }
    }
}

impl Engine<'_> {
    /// The objects that a rollout of `plan` would touch. The empty plan stands for an uninstall.
    pub async fn diff(&self, plan: &Plan, inventory: &Inventory) -> Result<Vec<Change>, Obstacle> {
        let mut inventory = inventory.clone();
        inventory.reopen_adoption();
        for object in &plan.objects {
            inventory.record(object);
        }
        let known = plan
            .objects
            .iter()
            .filter_map(|object| Some((object, inventory.get(object.id())?)));
        let mut changes = Vec::new();
        for change in concurrently(known.map(|(object, entry)| self.foresee(object, entry))).await {
            changes.extend(change?);
        }

        let wanted: BTreeSet<_> = plan.all().map(Desired::id).collect();
        let surplus_of = |inventory: &Inventory| -> Vec<Entry> {
            (inventory.entries())
                .filter(|entry| !wanted.contains(&entry.address.id))
                // A prune leaves what hooks made, but for their tasks.
                .filter(|entry| wanted.is_empty() || !entry.hook || entry.address.id.is_task())
                .cloned()
                .collect()
        };
        let noted = self
            .note_data(&surplus_of(&inventory), &mut inventory)
            .await;
        noted.map_err(|error| error.obstacle("look for claims"))?;
        let (mut surplus, step_of) = (surplus_of(&inventory), Entry::teardown_step);
        surplus.sort_by_cached_key(step_of);
        let mut doomed = BTreeSet::new();
        for step in surplus.chunk_by(|a, b| step_of(a) == step_of(b)) {
            let fates = step
                .iter()
                .map(|entry| self.foresee_removal(entry, &inventory, &doomed));
            for (entry, fate) in step.iter().zip(concurrently(fates).await) {
                let id = &entry.address.id;
                let fate = fate.map_err(|error| error.obstacle(format_args!("read {id}")))?;
                if fate
                    .as_ref()
                    .is_some_and(|change| change.effect == Effect::Delete)
                {
                    doomed.insert(id.clone());
                }
                changes.extend(fate);
            }
        }
        Ok(changes)
    }

    async fn foresee(&self, object: &Desired, entry: &Entry) -> Result<Option<Change>, Obstacle> {
        let mut attempt = 1;
        loop {
            match Box::pin(self.try_foresee(object, entry)).await {
                Ok(change) => return Ok(change),
                Err(error) if error.is_race() && attempt < ATTEMPTS => attempt += 1,
                Err(error) => {
                    let obstacle = refusal("apply", object, &error);
                    // Not being allowed to ask says nothing of what the controller would be told.
                    let is_ours = self.writer.user().is_none() && error.says("is forbidden: User");
                    if obstacle.cause != Cause::Refused || is_ours {
                        return Err(obstacle);
                    }
                    return Ok(Some(Change::because(
                        object.id(),
                        Effect::Refused,
                        obstacle.message,
                    )));
                }
            }
        }
    }

    async fn try_foresee(
        &self,
        object: &Desired,
        entry: &Entry,
    ) -> Result<Option<Change>, client::Error> {
        let id = object.id();
        let same_manifest = entry
            .written
            .is_some_and(|written| written.manifest == object.hash);
        let found = match self.read(&object.address).await {
            Err(client::Error::NotServed) => None,
            found => found?,
        };
        let Some((reply, found)) = found else {
            let body = object.body();
            if same_manifest && id.is_task() && !body["spec"]["ttlSecondsAfterFinished"].is_null() {
                return Ok(None);
            }
            return match self
                .writer
                .try_create(&object.address.collection(), &body)
                .await
            {
                // Its namespace, its CRD or its webhook may come with the plan.
                Err(error) if !error.is_transient() && !error.is_missing_namespace() => Err(error),
                _ => Ok(Some(Change::between(id, Effect::Create, Value::Null, body))),
            };
        };
        let live = Live::of(id, &found);
        let (occasion, effect) = match self.claim(&live, entry) {
            Ok(Verdict::Ours) if same_manifest => (Occasion::Repair, Effect::Change),
            Ok(Verdict::Ours) => (Occasion::Change, Effect::Change),
            Ok(_) => (Occasion::Adoption, Effect::Adopt),
            Err(obstacle) => {
                return Ok(Some(Change::because(
                    id,
                    Effect::Conflict,
                    obstacle.message,
                )));
            }
        };
        let before: Value = reply.parse()?;
        let present = Found {
            meta: &found.metadata,
            live: &live,
            json: &before,
        };
        let (body, _) = self.body_for(object, entry, &present, occasion).await;
        let change = match self
            .applied(object, &found.metadata, &before, body, occasion)
            .await
        {
            Err(error) if error.is_immutable() && object.may_replace(&found.metadata) => {
                let mut body = object.body();
                self.marks.put_on(&mut body, false);
                Change::between(id, Effect::Recreate, before, body)
            }
            after => Change::between(id, effect, before, after?),
        };
        Ok((change.effect != Effect::Change || change.before != change.after).then_some(change))
    }

    /// The object as an apply would leave it.
    ///
    /// A real apply is preceded by a patch that takes fields over. Dry runs do not build on each
    /// other, so the fields that it would drop are dropped here, and the server fills in defaults.
    async fn applied(
        &self,
        object: &Desired,
        meta: &ObjectMeta,
        live: &Value,
        mut body: Value,
        occasion: Occasion,
    ) -> Result<Value, client::Error> {
        if object.create_only {
            return Ok(live.clone());
        }
        let (address, writer) = (&object.address, self.writer.dry_run());
        // An instance that does not exist yet has no uid to refer to.
        self.marks.put_on(&mut body, false);
        if let Some(owner) = annotation(meta, MADE_FOR) {
            body["metadata"]["annotations"][MADE_FOR] = owner.into();
        }
        let after = match writer.apply(address, &body).await {
            Ok(reply) => {
                let (mut after, head): (Value, MetadataOnly) = (reply.parse()?, reply.parse()?);
                let Some(mut entries) = fields::take_over(&head.metadata, address, &body, occasion)
                else {
                    return Ok(after);
                };
                let taken = entries.pop().and_then(|entry| entry.fields_v1);
                let sent = head
                    .metadata
                    .managed_fields
                    .iter()
                    .flatten()
                    .filter(|entry| {
                        (entry.manager.as_deref(), entry.operation.as_deref())
                            == (Some(MANAGER), Some("Apply"))
                    });
                let kept = entries
                    .iter()
                    .chain(sent)
                    .filter_map(|entry| entry.fields_v1.as_ref()?.0.as_object());
                if let Some(taken) = taken.as_ref().and_then(|taken| taken.0.as_object()) {
                    drop_fields(&mut after, taken, &kept.collect::<Vec<_>>());
                }
                after
            }
            Err(error) if error.is_repeated_key() => {
                fields::null_dropped(&mut body, meta);
                return writer.merge(&address.path(), &body).await?.parse();
            }
            // A field that would be dropped may rule out a new one, as in two kinds of probe.
            Err(error)
                if error.code() == Some(422)
                    && !error.is_immutable()
                    && fields::take_over(meta, address, &body, occasion).is_some() =>
            {
                body["metadata"] = live["metadata"].clone();
                body
            }
            Err(error) => return Err(error),
        };
        writer
            .json_patch(&address.path(), &replacement(live, &after))
            .await?
            .parse()
    }

    async fn foresee_removal(
        &self,
        entry: &Entry,
        inventory: &Inventory,
        doomed: &BTreeSet<ObjectId>,
    ) -> Result<Option<Change>, client::Error> {
        let Some((address, object)) = self.locate(&entry.address).await? else {
            return Ok(None);
        };
        let id = &address.id;
        if self.holder(&Live::of(id, &object), entry).inventory() != Some(self.owner()) {
            let spared = || Change::because(id, Effect::Spare, DEPENDENT_DATA.into());
            return Ok(entry.shielded.then(spared));
        }
        Ok(Some(
            match self
                .reason_to_spare(entry, &object, inventory, doomed)
                .await?
            {
                Some(reason) => Change::because(id, Effect::Spare, reason),
                None => Change::between(id, Effect::Delete, Value::Null, Value::Null),
            },
        ))
    }
}

/// A JSON patch that makes `old` into `new`. Unlike an update, it needs only the right to patch.
fn replacement(old: &Value, new: &Value) -> Value {
    let fields = |object: &Value| object.as_object().cloned().unwrap_or_default();
    let path = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
    let gone = fields(old)
        .into_iter()
        .filter(|(key, _)| key != "status" && new.get(key).is_none());
    let gone = gone.map(|(key, _)| json!({"op": "remove", "path": path(&key)}));
    let set = fields(new)
        .into_iter()
        .map(|(key, value)| json!({"op": "add", "path": path(&key), "value": value}));
    gone.chain(set).collect()
}

/// Removes the fields of the set `taken` that none of the sets `kept` has.
fn drop_fields(value: &mut Value, taken: &Set, kept: &[&Set]) {
    for (key, below) in taken {
        let (Some((form, name)), Some(below)) = (key.split_once(':'), below.as_object()) else {
            continue;
        };
        let kept: Vec<_> = kept
            .iter()
            .filter_map(|set| set.get(key)?.as_object())
            .collect();
        match value {
            Value::Object(map) if kept.is_empty() => drop(map.remove(name)),
            Value::Object(map) => map
                .get_mut(name)
                .into_iter()
                .for_each(|child| drop_fields(child, below, &kept)),
            Value::Array(items) => {
                let named: Value = serde_json::from_str(name).unwrap_or_default();
                let is_named = |item: &Value| match named.as_object().filter(|_| form == "k") {
                    Some(keys) => keys.iter().all(|(key, value)| item[key] == *value),
                    None => *item == named,
                };
                items.retain(|item| !kept.is_empty() || !is_named(item));
                items
                    .iter_mut()
                    .filter(|item| is_named(item))
                    .for_each(|item| drop_fields(item, below, &kept));
            }
            _ => {}
        }
    }
}

/// Removes what the server keeps for itself, and kubectl's copy, which may be of a Secret.
fn drop_noise(object: &mut Value) {
    let mut remove = |parent: &str, key: &str| {
        object
            .pointer_mut(parent)
            .and_then(Value::as_object_mut)
            .and_then(|map| map.remove(key));
    };
    remove("", "status");
    for key in [
        "creationTimestamp",
        "generation",
        "managedFields",
        "ownerReferences",
        "resourceVersion",
        "uid",
    ] {
        remove("/metadata", key);
    }
    remove(
        "/metadata/annotations",
        "kubectl.kubernetes.io/last-applied-configuration",
    );
}

/// Leaves of a Secret's values only whether they differ.
fn hide_data(before: &mut Value, after: &mut Value) {
    for field in ["data", "stringData"] {
        let (old, new) = (before[field].clone(), after[field].clone());
        for (object, other, changed) in [
            (&mut *before, new, "(hidden, old)"),
            (&mut *after, old, "(hidden, new)"),
        ] {
            match object.get_mut(field) {
                Some(Value::Object(entries)) => entries.iter_mut().for_each(|(key, value)| {
                    let differs = other.get(key).is_some_and(|other| other != value);
                    *value = if differs { changed } else { "(hidden)" }.into();
                }),
                Some(malformed) => *malformed = "(hidden)".into(),
                None => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn effects_keep_their_public_names() {
        use Effect::*;
        let effects = [
            Create, Change, Adopt, Recreate, Delete, Spare, Conflict, Refused,
        ];
        let names = "Create Change Adopt Recreate Delete Spare Conflict Refused";
        assert_eq!(effects.map(Effect::as_str).join(" "), names);
        assert_eq!(json!(effects), json!(effects.map(Effect::as_str)));
    }

    #[test]
    fn only_fields_that_nobody_keeps_are_dropped() {
        let mut object = json!({"a": 1, "b": 2, "list": [{"name": "x", "old": 1}, {"name": "y"}], "set": ["p", "q"]});
        let taken = json!({
            "f:a": {}, "f:set": {"v:\"p\"": {}},
            "f:list": {".": {}, "k:{\"name\":\"x\"}": {"f:name": {}, "f:old": {}}, "k:{\"name\":\"y\"}": {}},
        });
        let kept =
            json!({"f:set": {"v:\"q\"": {}}, "f:list": {"k:{\"name\":\"x\"}": {"f:name": {}}}});
        drop_fields(
            &mut object,
            taken.as_object().unwrap(),
            &[kept.as_object().unwrap()],
        );
        assert_eq!(
            object,
            json!({"b": 2, "list": [{"name": "x"}], "set": ["q"]})
        );
    }
}
