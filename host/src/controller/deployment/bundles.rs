//! A Bundle for each source, named after it, and gone when nothing needs it.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::reconcile::{Error, Hold, Reconcile, during};
use super::status::current;
use crate::api::{
    Bundle, BundleDeployment, BundleInstance, BundleSpec, InstancePhase, Reason, Source, given,
};
use crate::controller::interests::Topic;
use crate::controller::objects;
use crate::digest::Digest;
use crate::plugin::builtin_name;

/// The Bundles that an instance names.
fn named_by(instance: &BundleInstance) -> impl Iterator<Item = &String> {
    let installed = (instance.status.iter()).flat_map(|status| &status.installed_bundle_name);
    installed.chain([&instance.spec.bundle_name])
}

impl Reconcile<'_> {
    /// Returns the name of the source's Bundle, which is made if it is missing.
    pub(super) async fn keep_bundle(
        &mut self,
        source: Source,
    ) -> Result<Result<String, Hold>, Error> {
        let (name, spec) = self.wanted_bundle(source);
        (self.context.deployments).state(Topic::Bundle(name.clone()), &self.name);
        let found = self.find(&self.context.bundles, &name).await;
        let bundle = match found.map_err(during("read the Bundle"))? {
            None => self.create_bundle(&name, spec).await?,
            Some(found) if BundleDeployment::keeps(&self.name, &*found) => found,
            Some(_) => {
                let (label, own) = (BundleDeployment::LABEL, &self.name);
                let message = format!(
                    "Bundle {name} exists and is not this deployment's; the label {label}={own} on it would hand it over"
                );
                return Ok(Err(Hold::new(Reason::OwnershipConflict, message)));
            }
        };
        self.anchor(&bundle).await?;
        self.bundle = Some(bundle);
        Ok(Ok(name))
    }

    fn wanted_bundle(&self, source: Source) -> (String, BundleSpec) {
        let spec = &self.deployment.spec;
        let class = &spec.provisioner_class_name;
        let class = builtin_name(class).unwrap_or(class);
        let of = |source| BundleSpec::new(class.into(), source, spec.verify.clone());
        let choice = (self.following.as_ref()).and_then(|following| following.choice.as_ref());
        let pinned = match choice {
            Some(choice) => source.clone().pinned(&choice.revision),
            None => source.clone(),
        };
        let present = choice.and_then(|it| self.present_bundle(&of(pinned.clone()), &it.revision));
        let name = present.unwrap_or_else(|| {
            // A change to this would give every deployment another Bundle, and a new render.
            let identity = json!([class, pinned, spec.verify]).to_string();
            format!(
                "{}-{}",
                self.name,
                &Digest::of(identity.as_bytes()).hex()[..10]
            )
        });
        // A git source has room for a commit or a tag, and the tag tells the bundle's version.
        let is_tagged =
            (source.git.as_ref()).is_some_and(|git| given(&git.reference.tag).is_some());
        (name, of(if is_tagged { source } else { pinned }))
    }

    /// The instance's Bundle, if it has resolved to this very source. Another of the same content
    /// would be rendered anew, random values and all, as when `follow` is first set.
    fn present_bundle(&self, wanted: &BundleSpec, revision: &str) -> Option<String> {
        let name = &self.instance.as_ref()?.spec.bundle_name;
        let bundle = objects::get(&self.context.bundles, name)?;
        let (spec, resolved) = (&bundle.spec, &bundle.status.as_ref()?.resolved_source);
        let is_same = BundleDeployment::keeps(&self.name, &*bundle)
            && *resolved == Some(wanted.source().redacted())
            && spec.source().pinned(revision) == wanted.source()
            && spec.provisioner_class_name == wanted.provisioner_class_name
            && spec.verify == wanted.verify;
        is_same.then(|| name.clone())
    }

    fn owner_references(&self) -> Value {
        json!([self.deployment.controller_owner_ref(&())])
    }

    async fn create_bundle(&self, name: &str, spec: BundleSpec) -> Result<Arc<Bundle>, Error> {
        self.confirm().await?;
        let mut bundle = json!(Bundle::new(name, spec));
        bundle["metadata"]["labels"] = json!({BundleDeployment::LABEL: self.name});
        bundle["metadata"]["ownerReferences"] = self.owner_references();
        let collection = Bundle::url_path(&(), None);
        let created = self.client.create(&collection, &bundle).await;
        (created.and_then(|reply| reply.parse())).map_err(during("create the Bundle"))
    }

    pub(super) fn is_anchored(&self, bundle: &Bundle) -> bool {
        let uid = self.deployment.metadata.uid.as_ref();
        (bundle.owner_references().iter()).any(|owner| Some(&owner.uid) == uid)
    }

    /// Gives the ownerReference to a Bundle that was handed over or restored from a backup. At a
    /// deletion, its lack would mean `--cascade=orphan`.
    async fn anchor(&self, bundle: &Bundle) -> Result<(), Error> {
        if !self.is_anchored(bundle) {
            self.confirm().await?;
            let metadata = json!({"ownerReferences": self.owner_references()});
            let patched = self.patch(bundle, metadata).await;
            patched.map_err(during("take the Bundle"))?;
        }
        Ok(())
    }

    /// Whether any instance names the Bundle. Its next change wakes the deployment.
    pub(super) fn is_in_use(&self, bundle: &str) -> bool {
        let uses = |instance: &BundleInstance| named_by(instance).any(|name| name == bundle);
        let users = self.context.instances.state().into_iter();
        users.filter(|user| uses(user)).any(|user| {
            let name = user.name_any();
            (self.context.deployments).state(Topic::Instance(name.clone()), &self.name);
            objects::get(&self.context.instances, &name).is_some_and(|user| uses(&user))
        })
    }

    /// `None` while that cannot be told, as when the instance may yet start on an earlier spec.
    fn needed_bundles(&self) -> Option<BTreeSet<&String>> {
        let mut needed = BTreeSet::from_iter(self.bundle.as_ref()?.metadata.name.as_ref());
        let Some(instance) = &self.instance else {
            return Some(needed);
        };
        let status = current(instance)?;
        needed.extend(named_by(instance));
        if status.revision.is_some() && status.phase != InstancePhase::Deployed {
            let record = self.record.as_ref()?;
            let in_play = [record.served(), record.revision(record.healthy)];
            needed.extend(in_play.into_iter().flatten().map(|it| &it.bundle_name));
        }
        Some(needed)
    }

    pub(super) async fn remove_spare_bundles(&self) -> Result<(), Error> {
        let needed = self.needed_bundles();
        let wanted = self.bundle.as_ref().map(|bundle| bundle.name_any());
        let mut own = self.context.bundles.state();
        own.retain(|bundle| BundleDeployment::keeps(&self.name, &**bundle));
        for bundle in own {
            let name = bundle.name_any();
            if wanted.as_ref() == Some(&name) || bundle.metadata.deletion_timestamp.is_some() {
                continue;
            }
            if needed.as_ref().is_none_or(|all| all.contains(&name)) || self.is_in_use(&name) {
                self.anchor(&bundle).await?;
            } else {
                self.delete_bundle(&bundle).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn delete_bundle(&self, bundle: &Bundle) -> Result<(), Error> {
        let options = json!({"preconditions": {"uid": bundle.uid()}});
        let deleted = self.client.delete(&objects::path(bundle), &options).await;
        deleted.map(drop).map_err(during("delete a Bundle"))
    }
}
