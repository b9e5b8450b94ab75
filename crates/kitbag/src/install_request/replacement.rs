//! Tells an upgrade from a request that would put something else under an installation's name.
//!
//! The name is the cluster's, not a namespace's, and a rollout prunes all that it does not render.
//! So another namespace, release name or package deletes what is installed, and needs `--replace`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::ResourceExt;
use serde_json::Value;

use crate::install_request::prepared::Proposal;
use crate::install_request::resolve::source_of;
use kitbag_api::{BundleInstance, Source};
use kitbag_controller::Record;
use kitbag_plan::ObjectId;
use kitbag_render::{Offline, Request, builtin_name};

/// Why a request is not carried out, and the ways out.
pub struct Refusal(pub String);

/// With Helm, this command would make a second release. It must not upgrade the first instead.
pub fn other_context(instance: &BundleInstance, asked: &str) -> Refusal {
    let (name, present) = (instance.name_any(), &instance.spec.install_namespace);
    Refusal(format!(
        "{name} is installed in the namespace {present}, but the kubeconfig context is for {asked}. \
         To upgrade it, give `-n {present}`. To install beside it, choose another NAME and give \
         `--release-name {}`. To move it, give `-n {asked} --replace`",
        instance.release_name()
    ))
}

/// What an installation has and what is asked for, as parts of a sentence.
struct Difference {
    present: String,
    asked: String,
}

impl Difference {
    fn between(what: &str, present: &str, asked: &str) -> Option<Self> {
        (present != asked).then(|| Self {
            present: format!("the {what} {present}"),
            asked: format!("the {what} {asked}"),
        })
    }
}

pub struct Comparison {
    asked: BundleInstance,
    namespace: Option<Difference>,
    release_name: Option<Difference>,
    package: Option<Difference>,
    /// For the same package, where the spec does not tell its namespace and release name.
    objects: Option<Difference>,
}

/// What the Bundle that is installed says of the one that is asked for.
enum Package {
    Same,
    Other(Difference),
    Unknown,
}

impl Comparison {
    pub async fn of(proposal: &Proposal<'_>) -> Result<Self> {
        let asked = proposal.asked()?;
        // An instance that was removed without an uninstall is known only by its objects.
        let present = proposal.present.instance.as_ref().unwrap_or(&asked);
        let (package, objects) = match compare_content(proposal, present).await {
            Err(_) if proposal.request.replace => (None, None),
            found => found.with_context(|| {
                let name = asked.name_any();
                format!("cannot tell whether this is the package that {name} has; --replace would install it in any case")
            })?,
        };
        Ok(Self {
            namespace: Difference::between(
                "namespace",
                &present.spec.install_namespace,
                &asked.spec.install_namespace,
            ),
            release_name: Difference::between(
                "release name",
                present.release_name(),
                asked.release_name(),
            ),
            package,
            objects,
            asked,
        })
    }

    pub fn is_other_package(&self) -> bool {
        self.package.is_some()
    }

    /// `None` for an upgrade, and for a name that is free.
    pub fn refusal(&self) -> Option<Refusal> {
        let all = [
            &self.namespace,
            &self.release_name,
            &self.package,
            &self.objects,
        ];
        let (present, asked): (Vec<_>, Vec<_>) = (all.into_iter().flatten())
            .map(|it| (it.present.as_str(), it.asked.as_str()))
            .unzip();
        (!present.is_empty()).then(|| {
            Refusal(format!(
                "{} is installed with {}, and this asks for {}. To install beside it, choose another \
                 NAME and give `--release-name {}`. To delete its objects and install in its place, \
                 give --replace",
                self.asked.name_any(),
                present.join(" and "),
                asked.join(" and "),
                self.asked.release_name(),
            ))
        })
    }
}

/// The differences in the package, and in the objects of the same package.
async fn compare_content(
    proposal: &Proposal<'_>,
    present: &BundleInstance,
) -> Result<(Option<Difference>, Option<Difference>)> {
    let record = proposal.present.record.as_ref().ok();
    let (served, has_instance) = (
        record.and_then(Record::served),
        proposal.present.instance.is_some(),
    );
    if !has_instance && served.is_none() {
        return Ok((None, None));
    }
    // The spec may name a Bundle that was refused or rolled back.
    let name = served.map_or(&present.spec.bundle_name, |served| &served.bundle_name);
    let bundle = proposal.this.bundle(name).await?;
    let is_rolled_back =
        present.spec.pinned_revision.is_some() || record.is_some_and(|it| it.rejected.is_some());
    let objects = compare_objects(proposal, present, &bundle);
    Ok(match compare_package(proposal, &bundle).await? {
        Package::Other(difference) => (Some(difference), None),
        Package::Unknown => (objects.await?, None),
        Package::Same if !has_instance => (None, objects.await?),
        // The rollback may have undone a move, which the spec still asks for.
        Package::Same if is_rolled_back => (None, objects.await.unwrap_or_default()),
        Package::Same => (None, None),
    })
}

/// The class decides first, and then the names that the two bundles give themselves. Without
/// names, a bundle is the same if it has the same content or repository.
async fn compare_package(proposal: &Proposal<'_>, bundle: &Value) -> Result<Package> {
    let resolved = &proposal.resolved;
    let class = bundle["spec"]["provisionerClassName"].as_str();
    let class = class.map_or(&*resolved.class, |class| {
        builtin_name(class).unwrap_or(class)
    });
    let package = bundle["status"]["info"]["package"].as_str();
    let other = |asked: Option<&str>| {
        Package::Other(Difference {
            present: describe(class, package),
            asked: describe(&resolved.class, asked),
        })
    };
    if class != resolved.class {
        return Ok(other(resolved.package.as_deref()));
    }

    let served = proposal
        .present
        .record
        .as_ref()
        .ok()
        .and_then(Record::served);
    let sources = source_of(&bundle["spec"]).zip(source_of(&resolved.bundle["spec"]));
    let is_same_origin = served.is_some_and(|it| it.digest == resolved.pulled.digest.to_string())
        || sources.is_some_and(|(one, other)| repository(&one) == repository(&other));
    let asked = match (package, &resolved.plugin) {
        (Some(_), None) => match package_of_class(proposal).await {
            Err(_) if is_same_origin => None,
            found => found?,
        },
        _ => resolved.package.clone(),
    };
    Ok(match package.zip(asked.as_deref()) {
        Some((package, asked)) if package != asked => other(Some(asked)),
        None if !is_same_origin => Package::Unknown,
        _ => Package::Same,
    })
}

/// A difference if the request, in the place of `present`, keeps none of the installed objects.
async fn compare_objects(
    proposal: &Proposal<'_>,
    present: &BundleInstance,
    bundle: &Value,
) -> Result<Option<Difference>> {
    let record = proposal.present.record.as_ref();
    let installed = record.map(distinctive_objects).unwrap_or_default();
    let Some(example) = installed.first() else {
        return Ok(None);
    };
    if keeps_any(proposal, present, &installed).await? {
        return Ok(None);
    }
    let from = |bundle: &Value| {
        (source_of(&bundle["spec"]).map(|source| format!(" from {source}"))).unwrap_or_default()
    };
    Ok(Some(Difference {
        present: format!("objects such as {example}{}", from(bundle)),
        asked: format!(
            "a bundle{} that has none of them in the namespace {}",
            from(&proposal.resolved.bundle),
            present.spec.install_namespace
        ),
    }))
}

fn describe(class: &str, package: Option<&str>) -> String {
    match package {
        Some(package) => format!("the {class} package {package}"),
        None => format!("a {class} bundle"),
    }
}

async fn package_of_class(proposal: &Proposal<'_>) -> Result<Option<String>> {
    Ok(proposal.offer().await?.package)
}

/// A source, less all that chooses a version.
fn repository(source: &Source) -> (Option<&str>, Option<&str>) {
    if let Some(image) = &source.image {
        let name = image.reference.split('@').next().unwrap_or_default();
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        return (Some(tagged.map_or(name, |(name, _)| name)), None);
    }
    let directory = source.git.as_ref().and_then(|git| git.directory.as_deref());
    let chart = source.helm.as_ref().map(|helm| helm.chart.as_str());
    (source.url(), directory.or(chart))
}

/// Unrelated bundles may share a Namespace or a CRD, so namespaced objects count if there are any.
fn distinctive_objects(record: &Record) -> BTreeSet<&ObjectId> {
    let entries = record.inventory.entries().filter(|entry| !entry.hook);
    let (namespaced, others): (BTreeSet<_>, _) = entries
        .map(|entry| &entry.address.id)
        .partition(|id| !id.namespace.is_empty());
    if namespaced.is_empty() {
        others
    } else {
        namespaced
    }
}

/// It renders without the cluster, so that the answer does not depend on the user's rights.
async fn keeps_any(
    proposal: &Proposal<'_>,
    present: &BundleInstance,
    installed: &BTreeSet<&ObjectId>,
) -> Result<bool> {
    let (offer, namespace) = (proposal.offer().await?, &present.spec.install_namespace);
    let version = proposal.this.client.kube().apiserver_version().await;
    let rendered = offer.plugin.render(Request {
        files: offer.files,
        name: present.release_name().into(),
        namespace: namespace.clone(),
        revision: 1,
        installed: true,
        config: proposal.values.to_json(),
        cluster: Arc::new(Offline {
            version: version.context("ask the cluster's version")?.git_version,
            api_versions: Vec::new(),
        }),
    });
    // The cause is left out, since it may quote the values.
    let rendered = rendered
        .ok()
        .context("it does not render on this machine")?;
    Ok(rendered.objects.iter().any(|object| {
        let object: Value = serde_json::from_str(&object.json).unwrap_or_default();
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let group = text("/apiVersion").split_once('/').unwrap_or_default().0;
        let own = Some(text("/metadata/namespace")).filter(|own| !own.is_empty());
        [own.unwrap_or(namespace), ""].into_iter().any(|namespace| {
            installed.contains(&ObjectId {
                group: group.into(),
                kind: text("/kind").into(),
                namespace: namespace.into(),
                name: text("/metadata/name").into(),
            })
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use kitbag_api::ImageSource;

    #[test]
    fn an_images_repository_has_its_port_and_no_tag_or_digest() {
        for reference in [
            "a.test:5000/b",
            "a.test:5000/b:1.0",
            "a.test:5000/b:1.0@sha256:00",
        ] {
            let source = Source::of_image(ImageSource {
                reference: reference.into(),
                ..ImageSource::default()
            });
            assert_eq!(repository(&source), (Some("a.test:5000/b"), None));
        }
    }
}
