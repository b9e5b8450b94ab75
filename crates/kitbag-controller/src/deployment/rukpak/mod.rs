//! Takes a deployment over from rukpak, before anything else is done with it.
//!
//! rukpak made the deployment the owner of all that it installed. The garbage collector would take
//! those objects with it, and in a foreground deletion no finalizer has a say. So every one of them
//! loses that ownerReference, whatever its kind: a StatefulSet or a custom resource may own claims,
//! and a Secret may hold their password. They keep rukpak's labels, by which the instance takes the
//! ones that it renders. The others are never deleted.
//!
//! rukpak's Helm release is marked last, so a controller that is stopped halfway starts again.

mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::{ApiResource, ObjectMeta};
use serde_json::{Value, json};

use self::search::Findings;
pub use self::search::Searches;
use super::reconcile::{Error, Reconcile, during};
use crate::events::Level;
use crate::objects;
use kitbag_apply::ATTEMPTS;
use kitbag_plan::{Address, MANAGER, OWNER_KIND, ObjectId};
use kitbag_render::builtin_name;

/// On the Secrets of rukpak's release, once no other object has the deployment as its owner.
const TAKEN_OVER: &str = "core.rukpak.io/taken-over";

/// How far the takeover of one deployment has come.
pub enum Takeover {
    /// Only a search that began after this moment can tell what there is to do.
    NotBegun(Instant),
    /// Objects of these kinds may still have the ownerReference, and `why` tells of the first.
    Unfinished {
        kinds: Vec<ApiResource>,
        releases: Vec<ObjectMeta>,
        why: String,
    },
    Done,
}

impl Default for Takeover {
    fn default() -> Self {
        Self::NotBegun(Instant::now())
    }
}

impl Takeover {
    /// What keeps it from being finished.
    pub fn obstacle(&self) -> Option<&str> {
        match self {
            Self::Unfinished { why, .. } => Some(why),
            Self::NotBegun(_) | Self::Done => None,
        }
    }
}

fn has_field(entry: &ManagedFieldsEntry, path: &[&str]) -> bool {
    let set = entry.fields_v1.as_ref().map_or(&Value::Null, |set| &set.0);
    !(path.iter().fold(set, |set, name| &set[format!("f:{name}")])).is_null()
}

/// The metadata to merge into an object, unless it has been taken over already.
///
/// rukpak's fields become ours, as if we had created the object, so that an upgrade can drop them.
/// Its field manager has the name of whichever binary ran, and is known by the label that it set.
fn taken_over(meta: &ObjectMeta, owner: Option<&String>) -> Option<Value> {
    let mut new = meta.clone();
    (new.owner_references.iter_mut()).for_each(|all| all.retain(|it| Some(&it.uid) != owner));
    for entry in new.managed_fields.iter_mut().flatten() {
        if has_field(entry, &["metadata", "labels", OWNER_KIND]) {
            entry.manager = Some(MANAGER.into());
        }
    }
    (new != *meta).then(|| {
        json!({
            "resourceVersion": new.resource_version,
            "ownerReferences": new.owner_references,
            "managedFields": new.managed_fields,
        })
    })
}

/// Where a rukpak that had no `installNamespace` installed. It gave an operator a namespace of its
/// own, and put anything else beside the release.
fn namespace_of<'a>(
    is_operator: bool,
    objects: &[&'a ObjectId],
    releases: &'a [ObjectMeta],
) -> Option<&'a str> {
    if is_operator {
        let workload = (objects.iter()).find(|id| id.group_kind() == ("apps", "Deployment"));
        return workload.map(|id| id.namespace.as_str());
    }
    if let Some(release) = releases.first() {
        return release.namespace.as_deref();
    }
    let mut used: BTreeSet<_> = objects.iter().map(|id| id.namespace.as_str()).collect();
    used.remove("");
    used.pop_first().filter(|_| used.is_empty())
}

impl Reconcile<'_> {
    /// A kind that cannot be listed or written does not fail it, but leaves it unfinished.
    pub(super) async fn take_over_from_rukpak(&mut self) -> Result<(), Error> {
        let (findings, releases) = match &self.memory.takeover {
            Takeover::Done => return Ok(()),
            Takeover::Unfinished {
                kinds, releases, ..
            } => {
                let findings = search::objects_of(self.client, kinds.clone()).await;
                (Arc::new(findings), releases.clone())
            }
            &Takeover::NotBegun(since) => match self.begin_takeover(since).await? {
                Some(begun) => begun,
                None => {
                    self.memory.takeover = Takeover::Done;
                    return Ok(());
                }
            },
        };
        let mut failures = findings.unlisted.clone();
        for found in (findings.objects.iter()).filter(|found| found.deployment == self.name) {
            if let Err(error) = self.take_object(&found.address).await {
                let why = format!("patch {}: {error}", found.address.id);
                failures.push((found.kind.clone(), why));
            }
        }
        let Some((_, why)) = failures.first() else {
            self.mark_releases(&releases).await?;
            self.memory.takeover = Takeover::Done;
            return Ok(());
        };
        let why = format!("objects may still have rukpak's ownerReference: {why}");
        if self.memory.takeover.obstacle().is_none() {
            self.event(Level::Warning, "TakeoverUnfinished", &why);
        }
        let mut kinds: Vec<_> = failures.into_iter().map(|(kind, _)| kind).collect();
        kinds.dedup();
        self.memory.takeover = Takeover::Unfinished {
            kinds,
            releases,
            why,
        };
        Ok(())
    }

    /// Returns what was found and the deployment's releases, or `None` if there is nothing to do.
    /// A deployment that was created under this controller costs no request.
    async fn begin_takeover(
        &mut self,
        since: Instant,
    ) -> Result<Option<(Arc<Findings>, Vec<ObjectMeta>)>, Error> {
        let (searches, meta) = (&self.shared.rukpak, &self.deployment.metadata);
        let is_older =
            (meta.creation_timestamp.as_ref()).is_some_and(|it| it.0 <= self.shared.started);
        if !is_older && self.deployment.status.is_none() {
            return Ok(None);
        }
        let releases = searches.releases(self.client, since).await;
        let mut releases = (releases.map_err(during("look for rukpak's releases"))?).to_vec();
        releases.retain(|release| {
            let mut owners = release.owner_references.iter().flatten();
            owners.any(|owner| Some(&owner.uid) == meta.uid.as_ref())
                && !(release.annotations.as_ref()).is_some_and(|all| all.contains_key(TAKEN_OVER))
        });
        let is_unseen = is_older && !self.has_own_finalizer();
        if releases.is_empty() && !is_unseen {
            return Ok(None);
        }

        let findings = searches.objects(self.client, since).await;
        let findings = findings.map_err(during("look for rukpak's objects"))?;
        // These groups tell the namespace, and only an outage keeps them from being listed.
        let mut unlisted = findings.unlisted.iter();
        if let Some((_, why)) = unlisted.find(|(kind, _)| matches!(&*kind.group, "" | "apps")) {
            self.memory.takeover = Takeover::default();
            return Err(Error::Takeover(why.clone()));
        }
        if self.instance.is_none() {
            self.complete_spec(&findings, &releases).await?;
        }
        Ok(Some((findings, releases)))
    }

    /// The built-in class, if it is one. rukpak's `v1alpha1` had the bundle's class in a template.
    fn format(&self) -> Option<&'static str> {
        let spec = json!(self.deployment.spec);
        let class = spec["template"]["spec"]["provisionerClassName"].as_str();
        builtin_name(class.unwrap_or(&self.deployment.spec.provisioner_class_name))
    }

    /// Sets the fields that rukpak did not have and whose defaults would do harm, unless someone
    /// has set them. In the default namespace, all would be installed a second time. With the
    /// default adoption policy, a chart's install hooks would run again, and its `crds/`, which
    /// rukpak did not label, would be in conflict.
    async fn complete_spec(
        &mut self,
        findings: &Findings,
        releases: &[ObjectMeta],
    ) -> Result<(), Error> {
        let own = (findings.objects.iter()).filter(|found| found.deployment == self.name);
        let own: Vec<_> = own.map(|found| &found.address.id).collect();
        if own.is_empty() && releases.is_empty() {
            return Ok(());
        }
        // The server fills the defaults in at each read, but gives them no manager.
        let path = objects::path(&*self.deployment);
        let live = self.client.get_metadata(&path).await;
        let live = (live.map_err(during("read the BundleDeployment"))?).ok_or(Error::Stale)?;
        let is_default = |field: &str, default: &str| {
            let mut entries = live.managed_fields.iter().flatten();
            (self.deployment.spec.instance.get(field)).is_none_or(|value| value == default)
                && !entries.any(|entry| has_field(entry, &["spec", field]))
        };
        let format = self.format();
        let namespace = namespace_of(format == Some("registry"), &own, releases);
        let policy = (format == Some("helm")).then_some("AdoptIfNoInventory");
        let fields = [
            ("installNamespace", "default", namespace),
            ("adoptionPolicy", "MustMatch", policy),
        ];
        let spec: BTreeMap<_, _> = (fields.into_iter())
            .filter(|(field, default, value)| *value != Some(default) && is_default(field, default))
            .filter_map(|(field, _, value)| Some((field, value?)))
            .collect();
        if spec.is_empty() {
            return Ok(());
        }
        let version = self.deployment.resource_version();
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": spec});
        let written = self.client.merge(&path, &patch).await;
        let written = written.and_then(|reply| reply.parse());
        self.deployment = Arc::new(written.map_err(during("complete the spec"))?);
        let message = format!(
            "to take over from rukpak, the spec was given {}",
            json!(spec)
        );
        self.event(Level::Normal, "SpecCompleted", &message);
        Ok(())
    }

    async fn take_object(&self, address: &Address) -> Result<(), kitbag_client::Error> {
        let (path, owner) = (address.path(), self.deployment.metadata.uid.as_ref());
        let mut attempts = 0;
        while let Some(meta) = self.client.get_metadata(&path).await?
            && let Some(metadata) = taken_over(&meta, owner)
        {
            attempts += 1;
            match (self.client.merge(&path, &json!({"metadata": metadata}))).await {
                // A busy workload's status changes between the read and the write.
                Err(error) if error.is_race() && attempts < ATTEMPTS => {}
                reply => return reply.map(drop),
            }
        }
        Ok(())
    }

    /// They keep their ownerReference, and so go with the deployment. They are also hidden from
    /// Helm, whose `uninstall` would delete the objects. The instance does that itself for a chart's
    /// release in its own namespace, once it has read the revision number there.
    async fn mark_releases(&self, releases: &[ObjectMeta]) -> Result<(), Error> {
        let own_namespace = self.deployment.spec.instance.get("installNamespace");
        let is_chart = self.format() == Some("helm");
        for release in releases {
            let [namespace, name] =
                [&release.namespace, &release.name].map(|it| it.as_deref().unwrap_or_default());
            let mut mark = json!({"metadata": {"annotations": {TAKEN_OVER: "true"}}});
            if !is_chart || own_namespace.is_none_or(|own| own != namespace) {
                mark["metadata"]["labels"] = json!({"owner": "kitbag"});
            }
            let path = Address::core("Secret", namespace, name).path();
            match self.client.merge(&path, &mark).await {
                Err(error) if error.code() != Some(404) => {
                    return Err(Error::Request("mark rukpak's release", error));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
