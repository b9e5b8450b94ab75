//! What a bundle must satisfy whatever the config. Each rule gives the reason for a refusal.

use std::collections::{BTreeMap, BTreeSet};

use kitbag_sdk::Failure;
use serde_json::Value;

use crate::bundle::Bundle;
use crate::csv::{self, Spec, Webhook};
use crate::{fields, names};

pub fn check(bundle: &Bundle) -> Result<(), Failure> {
    let spec = &bundle.csv.spec;
    let rules = [version, deployments, webhooks, conversions, api_services];
    let checked = rules.iter().try_for_each(|rule| rule(spec));
    checked.map_err(|why| bundle.refuse(why))?;
    crds(bundle)
}

fn version(spec: &Spec) -> Result<(), String> {
    match spec.version.as_deref() {
        Some(text) if !text.is_empty() && csv::version(text).is_none() => Err(format!(
            "`spec.version` must be a version number such as 1.2.3, not {text:?}"
        )),
        _ => Ok(()),
    }
}

fn deployments(spec: &Spec) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for name in spec.deployments().iter().map(|deployment| &deployment.name) {
        if !names::is_dns_subdomain(name) {
            return Err(format!(
                "the deployment name {name:?} is not a DNS subdomain"
            ));
        } else if !seen.insert(name) {
            return Err(format!("two deployments are named {name:?}"));
        }
    }
    let webhooks = spec.webhooks.iter();
    let webhooks = webhooks.map(|hook| {
        (
            format!("webhook {:?}", hook.generate_name),
            &hook.deployment_name,
        )
    });
    let apis = spec.api_services.owned.iter();
    let apis = apis.map(|api| (format!("APIService {:?}", api.name()), &api.deployment_name));
    let mut services = BTreeMap::new();
    for (user, deployment) in webhooks.chain(apis) {
        if !seen.contains(deployment) {
            return Err(format!(
                "the {user} names an unknown deployment, {deployment:?}"
            ));
        }
        // The Secret's name is cut from the Service's, so it is the first to collide.
        let secret = names::join(&names::service(deployment), "cert");
        if let Some(other) = services
            .insert(secret, deployment)
            .filter(|other| *other != deployment)
        {
            return Err(format!(
                "the deployments {other:?} and {deployment:?} would share a certificate; rename one"
            ));
        }
    }
    Ok(())
}

fn webhooks(spec: &Spec) -> Result<(), String> {
    let types = [Webhook::VALIDATING, Webhook::MUTATING, Webhook::CONVERSION];
    let mut seen = BTreeSet::new();
    for webhook in &spec.webhooks {
        let (name, kind) = (&webhook.generate_name, webhook.r#type.as_str());
        if !names::is_dns_subdomain(name) {
            return Err(format!("the webhook name {name:?} is not a DNS subdomain"));
        } else if !types.contains(&kind) {
            return Err(format!(
                "the webhook {name:?} must have one of the types {}",
                types.join(", ")
            ));
        } else if !seen.insert((kind, name)) {
            return Err(format!("two webhooks of type {kind} are named {name:?}"));
        }
        let rules = webhook.settings.get("rules").map_or(&[][..], fields::items);
        if let Some(target) = rules
            .iter()
            .find_map(forbidden_target)
            .filter(|_| kind != Webhook::CONVERSION)
        {
            return Err(format!(
                "the webhook {name:?} may not intercept {target}: it could block its own removal"
            ));
        }
    }
    Ok(())
}

fn forbidden_target(rule: &Value) -> Option<String> {
    let guards_webhooks = |resource: &&str| {
        let singular = resource.to_lowercase();
        let singular = singular.strip_suffix('s').unwrap_or(&singular);
        [
            "*",
            "mutatingwebhookconfiguration",
            "validatingwebhookconfiguration",
        ]
        .contains(&singular)
    };
    fields::strings(&rule["apiGroups"]).find_map(|group| match group {
        "*" | "olm.operatorframework.io" => Some(format!("the API group {group:?}")),
        "admissionregistration.k8s.io" => fields::strings(&rule["resources"])
            .find(guards_webhooks)
            .map(|resource| format!("{resource:?} of {group}")),
        _ => None,
    })
}

fn conversions(spec: &Spec) -> Result<(), String> {
    let owned: BTreeSet<_> = spec.crds.owned.iter().map(|crd| &crd.name).collect();
    let narrow_mode = spec.supported_modes().find(|mode| *mode != "AllNamespaces");
    let mut converted = BTreeSet::new();
    for webhook in spec.conversion_webhooks() {
        let name = &webhook.generate_name;
        if let Some(mode) = narrow_mode {
            return Err(format!(
                "the conversion webhook {name:?} serves the whole cluster, so AllNamespaces must be the only install mode, but {mode} is supported"
            ));
        }
        for crd in &webhook.conversion_crds {
            if !owned.contains(crd) {
                return Err(format!(
                    "the conversion webhook {name:?} names the CRD {crd:?}, which is not owned"
                ));
            } else if !converted.insert(crd) {
                return Err(format!(
                    "the CRD {crd:?} has more than one conversion webhook"
                ));
            }
        }
    }
    Ok(())
}

fn api_services(spec: &Spec) -> Result<(), String> {
    let mut backends = BTreeMap::new();
    for api in &spec.api_services.owned {
        let (name, backend) = (
            api.name(),
            (&api.deployment_name, api.container_port.number()),
        );
        if !names::is_dns_subdomain(&name) {
            return Err(format!(
                "the APIService {name:?} needs a valid `group` and `version`"
            ));
        } else if *backends.entry(name.clone()).or_insert(backend) != backend {
            return Err(format!(
                "the kinds of the APIService {name:?} must share one deployment and port"
            ));
        }
    }
    Ok(())
}

fn crds(bundle: &Bundle) -> Result<(), Failure> {
    let spec = &bundle.csv.spec;
    let mut shipped = BTreeMap::new();
    for crd in &bundle.crds {
        if let Some(first) = shipped.insert(crd.name(), crd) {
            let why = format!("the CRD {:?} is also in {}", crd.name(), first.path);
            return Err(Failure::new(why).in_file(&crd.path));
        }
    }
    if let Some(crd) = spec
        .crds
        .owned
        .iter()
        .find(|crd| !shipped.contains_key(&*crd.name))
    {
        return Err(bundle.refuse(format!("the owned CRD {:?} is not in the bundle", crd.name)));
    }
    let converted = spec
        .conversion_webhooks()
        .flat_map(|webhook| &webhook.conversion_crds);
    let mut converted = converted.filter_map(|name| shipped.get(name.as_str()));
    match converted.find(|crd| crd.object["spec"]["preserveUnknownFields"] == true) {
        Some(crd) => {
            let why = "a CRD with a conversion webhook may not set `preserveUnknownFields`";
            Err(Failure::new(why).in_file(&crd.path))
        }
        None => Ok(()),
    }
}
