//! The objects that the Prometheus Operator needs to scrape the controller and to alert on it.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::deployment::{NAME, PORT, PORT_NAME, labels, metadata};
use crate::args::parse::dns_label;

/// Prometheus takes the `job` label from the Service's name.
const SERVICE: &str = "kitbag-metrics";
const ROLE: &str = "kitbag-prometheus";
/// The default is the runbooks' path in the repository, because they have no website.
const RUNBOOKS: &str = "docs/runbooks/%s.md";

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Monitoring")]
pub struct Options {
    /// Add a metrics Service, a ServiceMonitor, alerts, and the permissions that Prometheus needs
    #[arg(long)]
    monitoring: bool,

    /// The ServiceAccount that Prometheus runs as
    #[arg(long, value_name = "NS/NAME", default_value = "monitoring/prometheus-k8s", value_parser = account, requires = "monitoring")]
    prometheus_service_account: (String, String),

    /// A label by which Prometheus selects ServiceMonitors and rules; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, requires = "monitoring")]
    prometheus_label: Vec<(String, String)>,

    /// Each alert's runbook_url, with one %s for its name [default: docs/runbooks/%s.md]
    #[arg(long, value_name = "URL", env = "RUNBOOK_URL_TEMPLATE")]
    runbook_url_template: Option<String>,
}

struct Alert {
    name: &'static str,
    expression: String,
    lasting: &'static str,
    severity: &'static str,
    summary: &'static str,
    description: &'static str,
}

fn alerts(namespace: &str, shards: &[String]) -> [Alert; 3] {
    let ours = format!(r#"job="{SERVICE}", namespace="{namespace}""#);
    let is_down = |shard| format!(r#"absent(max(kitbag_leader{{{ours}, shard="{shard}"}}) == 1)"#);
    let all_shards = [""].into_iter().chain(shards.iter().map(String::as_str));
    // Dropping the Pod's labels keeps an alert from starting anew when another controller takes over.
    let gauge = |name: &str| {
        format!("max by (namespace, name, install_namespace) (kitbag_instance_{name}{{{ours}}})")
    };
    let [ready, degraded, suspended] = ["ready", "degraded", "suspended"].map(gauge);
    [
        Alert {
            name: "KitbagControllerDown",
            expression: Vec::from_iter(all_shards.map(is_down)).join(" or "),
            lasting: "5m",
            severity: "critical",
            summary: "No kitbag controller is at work.",
            description: "Nothing is installed, upgraded or repaired. What is installed keeps running.",
        },
        Alert {
            name: "KitbagInstanceDegraded",
            expression: format!("{degraded} == 1 unless {suspended} == 1"),
            lasting: "5m",
            severity: "warning",
            summary: "A BundleInstance is degraded.",
            description: "{{ $labels.name }} needs a person. Run: kitbag status {{ $labels.name }}",
        },
        Alert {
            name: "KitbagInstanceNotReady",
            expression: format!("{ready} == 0 unless {suspended} == 1"),
            lasting: "15m",
            severity: "warning",
            summary: "A BundleInstance is staying unready.",
            description: "{{ $labels.name }} has not been ready for 15 minutes. Run: kitbag status {{ $labels.name }}",
        },
    ]
}

fn account(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(_, name)| !name.is_empty());
    let (namespace, name) = parts.ok_or("expected NAMESPACE/NAME")?;
    Ok((dns_label(namespace)?, name.into()))
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(key, _)| !key.is_empty());
    (parts.map(|(key, value)| (key.into(), value.into()))).ok_or("expected KEY=VALUE")
}

impl Options {
    pub fn objects(&self, namespace: &str, shards: &[String]) -> Result<Vec<Value>> {
        if !self.monitoring {
            return Ok(Vec::new());
        }
        let mut selected = metadata(namespace, NAME);
        for (key, value) in &self.prometheus_label {
            selected["labels"][key] = value.as_str().into();
        }
        let (home, account) = &self.prometheus_service_account;
        let read = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": ["get", "list", "watch"]});
        Ok(vec![
            json!({
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": metadata(namespace, SERVICE),
                "spec": {"selector": labels(), "ports": [{"name": PORT_NAME, "port": PORT, "targetPort": PORT_NAME}]},
            }),
            // The Role and its RoleBinding let Prometheus discover the controller's Pods.
            json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "Role",
                "metadata": metadata(namespace, ROLE),
                "rules": [read("", &["endpoints", "pods", "services"]), read("discovery.k8s.io", &["endpointslices"])],
            }),
            json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "RoleBinding",
                "metadata": metadata(namespace, ROLE),
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": ROLE},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": home}],
            }),
            json!({
                "apiVersion": "monitoring.coreos.com/v1",
                "kind": "ServiceMonitor",
                "metadata": selected,
                "spec": {"selector": {"matchLabels": labels()}, "endpoints": [{"port": PORT_NAME, "interval": "30s"}]},
            }),
            json!({
                "apiVersion": "monitoring.coreos.com/v1",
                "kind": "PrometheusRule",
                "metadata": selected,
                "spec": {"groups": [{"name": NAME, "rules": self.rules(namespace, shards)?}]},
            }),
        ])
    }

    fn rules(&self, namespace: &str, shards: &[String]) -> Result<Value> {
        let template = self.runbook_url_template.as_deref();
        let template = template.filter(|text| !text.is_empty()).unwrap_or(RUNBOOKS);
        ensure!(
            template.matches("%s").count() == 1,
            "the runbook URL template {template:?} must have exactly one %s"
        );
        // Prometheus would read `{{` as the start of a template of its own.
        let template = template.replace('{', "%7B").replace('}', "%7D");
        let rule = |alert: Alert| {
            json!({
                "alert": alert.name,
                "expr": alert.expression,
                "for": alert.lasting,
                "labels": {"severity": alert.severity, "namespace": namespace},
                "annotations": {
                    "summary": alert.summary,
                    "description": alert.description,
                    "runbook_url": template.replace("%s", alert.name),
                },
            })
        };
        Ok(alerts(namespace, shards).into_iter().map(rule).collect())
    }
}
