//! The instance's config, and the install mode that it selects.

use kitbag_sdk::{Failure, yaml};
use serde::Deserialize;
use serde_json::Value;

use crate::csv::Spec;
use crate::{names, shape};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    watch_namespace: String,
    certificates: Option<String>,
    pub image_pull_policy: Option<String>,
    /// Null, or a `DeploymentConfig` of [`crate::shape`].
    pub deployment_config: Value,
}

/// Who issues the certificates of webhooks and APIServices.
#[derive(Clone, Copy, PartialEq)]
pub enum Certificates {
    CertManager,
    SelfSigned,
}

impl Config {
    pub fn parse(json: &str) -> Result<Self, Failure> {
        Self::check(json).map_err(|why| Failure::new(format!("config: {why}")))
    }

    fn check(json: &str) -> Result<Self, String> {
        let document = yaml::parse(json).map_err(|error| error.message)?;
        let fitted = shape::fit(document.root(), "Config")?;
        if let Some(key) = fitted.unknown.first() {
            let known = if key.starts_with("`deploymentConfig.") {
                "deploymentConfig takes affinity, annotations, env, envFrom, nodeSelector, resources, tolerations, volumeMounts and volumes, each as in a pod"
            } else {
                "the keys are watchNamespace, certificates, deploymentConfig and imagePullPolicy"
            };
            return Err(format!("unknown key {key}; {known}"));
        }
        let config: Self = fitted.decode()?;
        one_of(
            "certificates",
            &config.certificates,
            &["cert-manager", "self-signed"],
        )?;
        one_of(
            "imagePullPolicy",
            &config.image_pull_policy,
            &["Always", "IfNotPresent", "Never"],
        )?;
        if config
            .watched()
            .is_some_and(|name| !names::is_dns_label(name))
        {
            return Err("`watchNamespace` must be the name of one namespace".into());
        }
        Ok(config)
    }

    /// The one namespace that the operator watches, or none for all of them.
    pub fn watched(&self) -> Option<&str> {
        Some(self.watch_namespace.as_str()).filter(|name| !name.is_empty())
    }

    pub fn certificates(&self) -> Certificates {
        match self.certificates.as_deref() {
            Some("self-signed") => Certificates::SelfSigned,
            _ => Certificates::CertManager,
        }
    }

    /// Refuses a mode that the CSV does not support, and says which would work.
    pub fn check_mode(&self, spec: &Spec, namespace: &str) -> Result<(), String> {
        let wanted = match self.watched() {
            None => "AllNamespaces",
            Some(watched) if watched == namespace => "OwnNamespace",
            Some(_) => "SingleNamespace",
        };
        let supports = |mode| spec.supported_modes().any(|supported| supported == mode);
        if supports(wanted) {
            return Ok(());
        }
        let ways = [
            ("AllNamespaces", "leave watchNamespace unset".to_owned()),
            (
                "OwnNamespace",
                format!("set watchNamespace to {namespace:?}"),
            ),
            (
                "SingleNamespace",
                format!("set watchNamespace to a namespace other than {namespace:?}"),
            ),
        ];
        let ways = ways.iter().filter(|(mode, _)| supports(mode));
        let ways: Vec<_> = ways
            .map(|(mode, way)| format!("for {mode}, {way}"))
            .collect();
        let advice = if ways.is_empty() {
            "it supports none of AllNamespaces, OwnNamespace and SingleNamespace".to_owned()
        } else {
            ways.join("; ")
        };
        Err(format!(
            "the operator does not support the install mode {wanted}: {advice}"
        ))
    }
}

fn one_of(key: &str, value: &Option<String>, allowed: &[&str]) -> Result<(), String> {
    match value {
        Some(value) if !allowed.contains(&value.as_str()) => {
            Err(format!("`{key}` must be one of {}", allowed.join(", ")))
        }
        _ => Ok(()),
    }
}
