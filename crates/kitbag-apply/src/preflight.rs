//! Checks a whole plan against the cluster before its first write, and lists all that is wrong.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::engine::{Engine, Pass, concurrently};
use kitbag_client::client::{self, MetadataOnly};
use kitbag_plan::event::{Cause, Event, Obstacle};
use kitbag_plan::id::{Address, ObjectId};
use kitbag_plan::inventory::{Entry, Inventory};
use kitbag_plan::live::Live;
use kitbag_plan::plan::{Desired, Plan};
use kitbag_plan::progress::Operation;

/// About as many items of a list cost the server what one request does.
const LISTED_FOR_EACH: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrdSafety {
    Check,
    Skip,
}

/// The objects of a plan that exist.
pub struct ExistingObjects(HashMap<ObjectId, Arc<Live>>);

impl ExistingObjects {
    pub(super) fn has(&self, id: &ObjectId) -> bool {
        self.0.contains_key(id)
    }

    /// Whether Helm has installed one of the objects as part of this release.
    pub fn has_helm_release(&self, namespace: &str, name: &str) -> bool {
        let mut releases = self
            .0
            .values()
            .filter_map(|live| live.helm_release.as_deref());
        releases.any(|release| *release == [namespace, name])
    }
}

/// A verb, and the object or, with no name, the collection that it acts on.
type Permission<'a> = (&'static str, &'a str, &'a str, &'a str, &'a str);

fn written_by(plan: &Plan, operation: Operation) -> Vec<&Desired> {
    let hooks = operation
        .moments()
        .into_iter()
        .flat_map(|moment| plan.hooks_at(moment));
    // Hooks first, so that an object which is both is recorded as managed.
    hooks.chain(&plan.objects).collect()
}

impl Engine<'_> {
    /// All that stands against the rollout. Writes nothing.
    pub async fn preflight(
        &self,
        plan: &Plan,
        operation: Operation,
        crd_safety: CrdSafety,
        survey: &ExistingObjects,
        inventory: &Inventory,
    ) -> Vec<Obstacle> {
        let objects = written_by(plan, operation);
        let mut obstacles = Vec::new();
        let (mut changed_crds, mut needed) = (Vec::new(), BTreeSet::new());
        for object in objects {
            let (id, plural) = (object.id(), object.address.plural.as_str());
            let mut need =
                |verb, name| needed.insert((verb, &*id.group, plural, &*id.namespace, name));
            let Some(live) = survey.0.get(id) else {
                need("create", "");
                continue;
            };
            let known = inventory.get(id).cloned();
            let entry = Entry {
                claimed: false,
                ..known.unwrap_or_else(|| Entry::unwritten(object.address.clone()))
            };
            obstacles.extend(
                self.claim(live, &entry)
                    .err()
                    .filter(|obstacle| obstacle.cause == Cause::Conflict),
            );
            if object.hook.is_some() && id.is_task() {
                need("delete", &id.name);
                need("create", "");
            } else if entry
                .written
                .is_none_or(|written| written.manifest != object.hash)
            {
                need("patch", &id.name);
                let replaced = id.is_crd() && !object.create_only && !live.terminating;
                changed_crds.extend((replaced && crd_safety == CrdSafety::Check).then_some(object));
            }
        }
        obstacles.extend(self.check_permissions(needed).await.err());
        for crd in changed_crds {
            obstacles.extend(self.check_crd(crd).await.err());
        }
        obstacles
    }

    /// Enters a plan that has passed in the inventory, which is then to be stored.
    pub fn admit(
        &self,
        plan: &Plan,
        operation: Operation,
        survey: &ExistingObjects,
        pass: &mut Pass<'_>,
    ) {
        pass.events.push(Event::Planned {
            objects: plan.objects.len(),
        });
        pass.record(written_by(plan, operation));
        pass.inventory.reopen_adoption();
        for id in survey.0.keys() {
            if let Some(entry) = pass.inventory.get_mut(id) {
                entry.found = true;
            }
        }
    }

    pub async fn find_existing(
        &self,
        plan: &Plan,
        operation: Operation,
    ) -> Result<ExistingObjects, Obstacle> {
        let (mut found, mut unknown) = (HashMap::new(), BTreeMap::<_, Vec<_>>::new());
        for object in written_by(plan, operation) {
            match self.cluster.watches.peek(&object.address) {
                Some(live) => drop(found.insert(object.id().clone(), live)),
                None if self.cluster.names.lacked(object.id(), self.owner_meta) => {}
                None => unknown
                    .entry(object.address.collection())
                    .or_default()
                    .push(&object.address),
            }
        }
        let collections = unknown.values().map(|addresses| async move {
            let result = self.find_in_collection(addresses).await;
            result.map_err(|error| error.obstacle(format_args!("read {}", addresses[0].id)))
        });
        for result in concurrently(collections).await {
            found.extend(result?);
        }
        Ok(ExistingObjects(found))
    }

    /// One list answers for many objects, unless the collection is far larger than they are.
    async fn find_in_collection(
        &self,
        addresses: &[&Address],
    ) -> Result<Vec<(ObjectId, Arc<Live>)>, client::Error> {
        let client = &self.cluster.client;
        let (mut heads, mut complete) = (Vec::new(), false);
        if addresses.len() > 2 {
            match client
                .list_metadata(
                    &addresses[0].collection(),
                    LISTED_FOR_EACH * addresses.len(),
                    None,
                )
                .await
            {
                Ok(page) => {
                    let (items, next) = page.into_parts();
                    (heads, complete) = (items, next.is_none());
                }
                // Its CRD is part of the plan.
                Err(client::Error::NotServed) => return Ok(Vec::new()),
                Err(error) if error.is_webhook_down() => return Ok(Vec::new()),
                Err(error) => return Err(error),
            }
        }
        if !complete {
            let reads = addresses
                .iter()
                .map(|address| async move { client.get(&address.path()).await });
            for result in concurrently(reads).await {
                match result {
                    Ok(reply) => heads.extend(
                        reply
                            .map(|reply| reply.parse::<MetadataOnly>())
                            .transpose()?,
                    ),
                    // The plan may be what mends the webhook. Each write checks ownership again.
                    Err(error) if error.is_webhook_down() => {}
                    Err(client::Error::NotServed) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        let mut by_name: HashMap<_, _> = heads
            .into_iter()
            .map(|head| (head.metadata.name.clone(), head))
            .collect();
        let found = addresses.iter().filter_map(|Address { id, .. }| {
            let head = by_name.remove(&Some(id.name.clone()))?;
            Some((id.clone(), Arc::new(Live::of(id, &head.metadata.into()))))
        });
        Ok(found.collect())
    }

    async fn check_permissions(&self, needed: BTreeSet<Permission<'_>>) -> Result<(), Obstacle> {
        let Some(user) = self.writer.user() else {
            return Ok(());
        };
        let answers = concurrently(needed.iter().map(|permission| self.may(*permission))).await;
        let mut missing = BTreeSet::new();
        for ((verb, group, plural, namespace, _), answer) in needed.iter().zip(answers) {
            if !answer.map_err(|error| error.obstacle("check permissions"))? {
                let resource = [*plural, *group].join(".");
                let place = if namespace.is_empty() {
                    "the cluster"
                } else {
                    namespace
                };
                missing.insert(format!(
                    "{verb} {} in {place}",
                    resource.trim_end_matches('.')
                ));
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let missing = Vec::from_iter(missing).join(", ");
        Err(Obstacle::new(
            Cause::Refused,
            format!("{user} is forbidden to: {missing}"),
        ))
    }

    async fn may(
        &self,
        (verb, group, resource, namespace, name): Permission<'_>,
    ) -> Result<bool, client::Error> {
        let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": attributes},
        });
        let reply = self
            .writer
            .create(
                "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                &review,
            )
            .await?;
        Ok(reply.parse::<Value>()?["status"]["allowed"] == true)
    }
}
