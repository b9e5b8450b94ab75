//! A Bundle for each source, named after it, and gone when nothing needs it.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::reconcile::{Error, Hold, Reconcile, during};
use super::status::current;
use crate::interests::Topic;
use crate::objects;
use kitbag_api::{
    Bundle, BundleDeployment, BundleInstance, BundlePhase, BundleSpec, ConditionKind,
    InstancePhase, Reason, Source, given,
};
use kitbag_render::builtin_name;
use kitbag_types::Digest;

/// The Bundles that an instance names.
fn named_by(instance: &BundleInstance) -> impl Iterator<Item = &String> {
    let installed = (instance.status.iter()).flat_map(|status| &status.installed_bundle_name);
    installed.chain([&instance.spec.bundle_name])
}

fn git_tag(source: &Source) -> Option<&str> {
    given(&source.git.as_ref()?.reference.tag)
}

/// Whether two specs differ in no more than a digest, a git ref or a chart's version.
fn is_same_origin(a: &BundleSpec, b: &BundleSpec) -> bool {
    a.source().pinned("") == b.source().pinned("")
        && a.provisioner_class_name == b.provisioner_class_name
        && a.verify == b.verify
}

/// The digest and the version, which are all that a render takes from a Bundle.
fn content(bundle: &Bundle) -> Option<(&String, Option<&String>)> {
    let status = bundle.status.as_ref()?;
    let version = status.info.as_ref().and_then(|info| info.version.as_ref());
    Some((status.digest.as_ref()?, version))
}

/// The wait for a Bundle that has no content yet, in the words that an instance has for it.
fn unpacking(bundle: &Bundle) -> Hold {
    let name = bundle.name_any();
    let failing = (bundle.status.as_ref()).filter(|status| status.phase == BundlePhase::Failing);
    match failing.and_then(|status| ConditionKind::Unpacked.find(&status.conditions)) {
        Some(said) => Hold::new(
            Reason::BundleLoadFailed,
            format!("Bundle {name:?} cannot be unpacked: {}", said.message),
        ),
        None => Hold::new(
            Reason::UnpackPending,
            format!("Bundle {name:?} is not unpacked yet"),
        ),
    }
}

impl Reconcile<'_> {
    /// Makes the source's Bundle if it is missing. Returns the name of the one for the instance.
    pub(super) async fn keep_bundle(
        &mut self,
        source: Source,
    ) -> Result<Result<String, Hold>, Error> {
        let (name, spec) = self.wanted_bundle(source);
        (self.context.deployments).state(Topic::Bundle(name.clone()), &self.name);
        let found = self.find(&self.context.bundles, &name).await;
        let bundle = match found.map_err(during("read the Bundle"))? {
            None => {
                // The Bundles show an `--cascade=orphan` too, but someone may delete them.
                let owner = self.deployment.owner_ref(&()).unwrap_or_default();
                let stored = self.storage().store_orphan_marker(&owner).await;
                stored.map_err(|error| Error::Record(error.to_string()))?;
                self.create_bundle(&name, spec).await?
            }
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
        let name = self.bundle_to_install(&bundle);
        self.bundle = Some(bundle);
        Ok(name)
    }

    /// An instance renders anew for another name, random values, hooks and all. So it stays with
    /// its Bundle if the wanted one turns out the same, as after a commit to another directory or
    /// when `follow` is removed. The wanted one stays too, as the proof, and is fetched only once.
    fn bundle_to_install(&self, wanted: &Bundle) -> Result<String, Hold> {
        let present = (self.instances_bundle())
            .filter(|it| it.metadata.name != wanted.metadata.name)
            .filter(|it| is_same_origin(&it.spec, &wanted.spec));
        if let Some(present) = &present
            && let Some(old) = content(present)
            && old == content(wanted).ok_or_else(|| unpacking(wanted))?
        {
            return Ok(present.name_any());
        }
        Ok(wanted.name_any())
    }

    /// The Bundle that the instance's spec names, if it is the deployment's.
    fn instances_bundle(&self) -> Option<Arc<Bundle>> {
        let name = &self.instance.as_ref()?.spec.bundle_name;
        let bundle = objects::get(&self.context.bundles, name)?;
        BundleDeployment::keeps(&self.name, &*bundle).then_some(bundle)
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
        // A git source has room for a commit or a tag, and the tag tells the bundle's version.
        let tag = git_tag(&source);
        let wanted = of(if tag.is_some() {
            source.clone()
        } else {
            pinned.clone()
        });
        let present = choice.and_then(|_| self.present_bundle(&wanted, &pinned));
        let name = present.unwrap_or_else(|| {
            // A change to this would give every deployment another Bundle, and a new render.
            let mut identity = vec![json!(class), json!(pinned), json!(spec.verify)];
            // Pinning drops the tag, and one commit may have several.
            identity.extend(choice.and(tag).map(Value::from));
            let identity = json!(identity).to_string();
            format!(
                "{}-{}",
                self.name,
                &Digest::of(identity.as_bytes()).hex()[..10]
            )
        });
        (name, wanted)
    }

    /// The instance's Bundle, if it has resolved to this very source, as when `follow` is first set.
    fn present_bundle(&self, wanted: &BundleSpec, pinned: &Source) -> Option<String> {
        let bundle = self.instances_bundle()?;
        let is_same = bundle.status.as_ref()?.resolved_source == Some(pinned.clone().redacted())
            && is_same_origin(&bundle.spec, wanted)
            && git_tag(&bundle.spec.source()) == git_tag(&wanted.source());
        is_same.then(|| bundle.name_any())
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
