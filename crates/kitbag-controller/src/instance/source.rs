//! The Bundle that an instance names, if it can be used.

use std::sync::Arc;

use kube::ResourceExt;

use super::candidate;
use super::problem::Problem;
use super::record::Identity;
use crate::interests::Topic;
use crate::provisioners::{Class, Error};
use crate::{Context, objects};
use kitbag_api::{Bundle, BundleInstance, BundlePhase, ConditionKind, Reason};
use kitbag_render::builtin_name;

#[derive(Clone)]
pub struct Source {
    pub bundle: Arc<Bundle>,
    pub class: Class,
    pub digest: String,
    pub version: Option<String>,
    pub identity: Identity,
}

pub fn resolve(context: &Context, instance: &BundleInstance) -> Result<Source, Problem> {
    let name = &instance.spec.bundle_name;
    context
        .interests
        .state(Topic::Bundle(name.clone()), &instance.name_any());
    let missing = || {
        Problem::waiting(
            Reason::BundleLookupFailed,
            format!("Bundle.core.rukpak.io {name:?} not found"),
        )
    };
    let bundle = objects::get(&context.bundles, name).ok_or_else(missing)?;

    let known = |class: &str| {
        if builtin_name(class).is_none() {
            (context.interests).state(Topic::Class(class.into()), &instance.name_any());
        }
        context
            .provisioners
            .find(class)
            .map_err(|error| match error {
                Error::Loading(_) => Problem::waiting(Reason::ProvisionerNotFound, error),
                _ => Problem::failure(Reason::ProvisionerNotFound, error),
            })
    };
    let class = &bundle.spec.provisioner_class_name;
    let asked = instance
        .spec
        .provisioner_class_name
        .as_ref()
        .unwrap_or(class);
    let found = known(class)?;
    if found.name() != known(asked)?.name() {
        let message =
            format!("provisionerClassName is {asked:?}, but that of Bundle {name:?} is {class:?}");
        return Err(Problem::failure(Reason::BundleLoadFailed, message));
    }

    let status = bundle.status.clone().unwrap_or_default();
    let (package, version) = status
        .info
        .map(|it| (it.package, it.version))
        .unwrap_or_default();
    match (status.phase, status.digest) {
        (BundlePhase::Unpacked, Some(digest)) => Ok(Source {
            identity: candidate::identity(instance, found.name(), package),
            bundle,
            class: found,
            digest,
            version,
        }),
        (BundlePhase::Failing, _) => {
            let why = ConditionKind::Unpacked
                .find(&status.conditions)
                .map_or("", |condition| &condition.message);
            Err(Problem::failure(
                Reason::BundleLoadFailed,
                format!("Bundle {name:?} cannot be unpacked: {why}"),
            ))
        }
        _ => Err(Problem::waiting(
            Reason::UnpackPending,
            format!("Bundle {name:?} is not unpacked yet"),
        )),
    }
}
