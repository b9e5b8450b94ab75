//! The `registry` format: an OLM operator bundle (registry+v1), installed without OLM.
//!
//! The objects are those that OLM v1 would make of the bundle. [`Registry::render`] shows the
//! steps: read the files, check the rules, generate objects from the ClusterServiceVersion (CSV),
//! and join them with those that the bundle ships.

mod bundle;
mod certificate;
mod config;
mod csv;
mod deployment;
mod extensions;
mod fields;
mod live;
mod names;
mod overrides;
mod rbac;
mod renewal;
mod rules;
mod serving;
mod shape;
mod target;

use std::collections::BTreeMap;

use kitbag_sdk::{Failure, Host, Metadata, Object, Provisioner, Rendered};
use serde_json::Value;

use crate::bundle::{Bundle, MOVED_KINDS, Manifest};
use crate::config::Config;
use crate::csv::Csv;
use crate::serving::Servers;
use crate::target::Target;

/// The provisioner.
pub struct Registry;

kitbag_sdk::export!(Registry);

impl Provisioner for Registry {
    fn inspect(host: &dyn Host) -> Result<Metadata, Failure> {
        if !bundle::is_operator(host) {
            return Err(Failure::new(
                "not an operator bundle: no metadata/annotations.yaml says registry+v1",
            ));
        }
        let bundle = Bundle::read(host)?;
        rules::check(&bundle)?;
        let version = bundle.csv.spec.version.as_deref().and_then(csv::version);
        Ok(Metadata {
            package: Some(bundle.package),
            name: Some(bundle.csv.metadata.name),
            version: version.map(|version| version.to_string()),
        })
    }

    fn render(host: &dyn Host) -> Result<Rendered, Failure> {
        let config = Config::parse(&host.config())?;
        let target = Target {
            name: host.name(),
            namespace: host.namespace(),
            connected: host.connected(),
            config: &config,
        };
        let mut bundle = Bundle::read(host)?;
        rules::check(&bundle)?;
        let spec = &bundle.csv.spec;
        config
            .check_mode(spec, &target.namespace)
            .map_err(|why| bundle.refuse(why))?;
        bundle
            .warnings
            .iter()
            .for_each(|warning| host.warn(warning));

        let servers = serving::servers(spec, &target, host)?;
        extensions::add_conversion(&mut bundle.crds, spec, &servers);
        let generated = generate(&bundle.csv, &servers, &target);
        let others = join(bundle.others, generated, &bundle.csv_path, &target);

        let label = names::component_label(&bundle.package, &target.namespace);
        let objects = bundle.crds.into_iter().chain(others).map(|mut manifest| {
            if target.connected {
                manifest.object["metadata"]["labels"][&label] = "".into();
            }
            Object::managed(&manifest.object, manifest.path)
        });
        Ok(Rendered {
            objects: objects.collect(),
            notes: None,
        })
    }
}

/// The objects that the CSV describes.
fn generate(csv: &Csv, servers: &Servers<'_>, target: &Target<'_>) -> Vec<Value> {
    let strategy = &csv.spec.install.spec;
    let mut objects = rbac::service_accounts(strategy, target);
    objects.extend(rbac::roles(strategy, target));
    objects.extend(servers.values().flat_map(|server| server.objects(target)));
    objects.extend(strategy.deployments.iter().map(|source| {
        let server = servers.get(source.name.as_str());
        deployment::build(source, &csv.metadata.annotations, server, target)
    }));
    objects.extend(extensions::admission(&csv.spec, servers, target));
    objects.extend(extensions::api_services(&csv.spec, servers, target));
    objects
}

/// The shipped objects in their namespace, then the generated ones. Two of one name become one.
fn join(
    mut all: Vec<Manifest>,
    generated: Vec<Value>,
    csv_path: &str,
    target: &Target<'_>,
) -> Vec<Manifest> {
    let identity = |manifest: &Manifest| (manifest.kind().to_owned(), manifest.name().to_owned());
    let shipped: BTreeMap<_, _> = all.iter().map(identity).zip(0..).collect();
    for manifest in &mut all {
        if MOVED_KINDS.contains(&manifest.kind()) {
            manifest.object["metadata"]["namespace"] = target.namespace.as_str().into();
        }
    }
    for object in generated {
        let path = csv_path.to_owned();
        let manifest = Manifest { object, path };
        match (manifest.kind(), shipped.get(&identity(&manifest)).copied()) {
            // A generated account is only a name, which the shipped one has.
            ("ServiceAccount", Some(_)) => {}
            ("Service", Some(index)) => {
                serving::merge_service(&mut all[index].object, &manifest.object)
            }
            // A placeholder for the certificate.
            ("Secret", Some(index)) => all[index] = manifest,
            _ => all.push(manifest),
        }
    }
    all
}
