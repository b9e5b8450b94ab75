//! What a deployment needs so that the API server can call it: a Service, and a certificate that
//! the API server trusts.

use std::collections::BTreeMap;

use kitbag_sdk::{Failure, Host};
use serde_json::{Value, json};

use crate::config::Certificates;
use crate::csv::{self, Port, Spec};
use crate::renewal::{Issued, Need};
use crate::target::Target;
use crate::{fields, live, names};

/// By the name of the deployment.
pub type Servers<'b> = BTreeMap<&'b str, Server<'b>>;

/// A deployment that serves a webhook or an APIService.
pub struct Server<'b> {
    pub deployment: &'b csv::Deployment,
    pub secret: String,
    pub trust: Trust,
    service: String,
    namespace: String,
    ports: Vec<Value>,
}

pub enum Trust {
    CertManager,
    SelfSigned(Box<Issued>),
}

pub fn servers<'b>(
    spec: &'b Spec,
    target: &Target<'_>,
    host: &dyn Host,
) -> Result<Servers<'b>, Failure> {
    let webhooks = spec.webhooks.iter();
    let webhooks = webhooks.map(|hook| {
        (
            &hook.deployment_name,
            hook.container_port,
            hook.target_port.clone(),
        )
    });
    let apis = spec.api_services.owned.iter();
    let apis = apis.map(|api| (&api.deployment_name, api.container_port, None));
    let mut ports = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (deployment, port, target_port) in webhooks.chain(apis) {
        let port = port.number();
        let entry = json!({"name": port.to_string(), "port": port, "targetPort": target_port.unwrap_or(port.into())});
        ports
            .entry(deployment)
            .or_default()
            .insert((port, entry.to_string()), entry);
    }
    if !ports.is_empty() && target.config.certificates() == Certificates::CertManager {
        require_cert_manager(host)?;
    }

    let mut servers = Servers::new();
    for deployment in spec.deployments() {
        let Some(ports) = ports.remove(&deployment.name) else {
            continue;
        };
        let service = names::service(&deployment.name);
        let mut server = Server {
            deployment,
            secret: names::join(&service, "cert"),
            trust: Trust::CertManager,
            service,
            namespace: target.namespace.clone(),
            ports: ports.into_values().collect(),
        };
        if target.config.certificates() == Certificates::SelfSigned {
            let dns_names = server.dns_names();
            let need = Need {
                namespace: &server.namespace,
                secret: &server.secret,
                called_as: &dns_names[1],
                dns_names: &dns_names,
                live_bundles: &|| live::ca_bundles(spec, &deployment.name, &server.namespace, host),
            };
            let issued = Issued::obtain(host, &need)?;
            server.trust = Trust::SelfSigned(Box::new(issued));
        }
        servers.insert(&deployment.name, server);
    }
    Ok(servers)
}

fn require_cert_manager(host: &dyn Host) -> Result<(), Failure> {
    if !host.connected()
        || host
            .api_versions()
            .iter()
            .any(|api| api == "cert-manager.io/v1")
    {
        return Ok(());
    }
    Err(Failure::new(
        "the operator's webhooks or APIServices need certificates, and the cluster has no cert-manager: \
         install cert-manager, or set `certificates: self-signed` in the config",
    ))
}

impl Server<'_> {
    fn dns_names(&self) -> [String; 3] {
        ["", ".svc", ".svc.cluster.local"]
            .map(|domain| format!("{}.{}{domain}", self.service, self.namespace))
    }

    /// How to reach the server, in the form that webhooks and APIServices share.
    pub fn client_config(&self, port: Port, path: Option<&str>) -> Value {
        let mut config = json!({"service": {"name": self.service, "namespace": self.namespace, "port": port.number()}});
        if let Some(path) = path {
            config["service"]["path"] = path.into();
        }
        if let Trust::SelfSigned(issued) = &self.trust {
            config["caBundle"] = issued.ca_bundle().into();
        }
        config
    }

    /// Has cert-manager fill in the `caBundle` of an object that holds a [`Self::client_config`].
    pub fn request_ca(&self, object: &mut Value) {
        if let Trust::CertManager = self.trust {
            let certificate = format!("{}/{}", self.namespace, self.secret);
            object["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] =
                certificate.into();
        }
    }

    /// The Service, and the certificate or the request for one.
    pub fn objects(&self, target: &Target<'_>) -> Vec<Value> {
        let mut service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": target.metadata(&self.service),
            "spec": {"ports": self.ports},
        });
        if let Some(labels) = self.deployment.spec["selector"].get("matchLabels") {
            service["spec"]["selector"] = labels.clone();
        }
        match &self.trust {
            Trust::SelfSigned(issued) => {
                vec![service, issued.secret(target.metadata(&self.secret))]
            }
            Trust::CertManager => [service].into_iter().chain(self.request(target)).collect(),
        }
    }

    fn request(&self, target: &Target<'_>) -> [Value; 2] {
        let issuer = names::join(&self.secret, "selfsigned-issuer");
        let dns_names = self.dns_names();
        let mut spec = json!({
            "secretName": self.secret,
            "issuerRef": {"name": issuer},
            "dnsNames": dns_names,
            "usages": ["server auth"],
            "duration": "17520h0m0s",
            "renewBefore": "24h0m0s",
        });
        // cert-manager refuses a longer common name, and no client reads it. A local render still
        // prints what OLM would.
        if dns_names[0].len() <= 64 || !target.connected {
            spec["commonName"] = dns_names[0].as_str().into();
        }
        [("Issuer", &issuer, json!({"selfSigned": {}})), ("Certificate", &self.secret, spec)].map(|(kind, name, spec)| {
            json!({"apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": target.metadata(name), "spec": spec})
        })
    }
}

/// Makes a shipped Service do the job of the generated one of its name. It keeps its metadata and
/// its other ports; where the two disagree, the generated one wins, or webhooks would not be reached.
pub fn merge_service(shipped: &mut Value, generated: &Value) {
    let spec = &mut shipped["spec"];
    if let Some(selector) = generated["spec"].get("selector") {
        spec["selector"] = selector.clone();
    }
    fields::edit_list(spec, "ports", |ports| {
        for wanted in fields::items(&generated["spec"]["ports"]) {
            let tcp = |port: &Value| port["protocol"].as_str().is_none_or(|name| name == "TCP");
            match ports
                .iter_mut()
                .find(|port| port["port"] == wanted["port"] && tcp(port))
            {
                Some(port) => port["targetPort"] = wanted["targetPort"].clone(),
                None => ports.push(wanted.clone()),
            }
        }
        // Only a Service's sole port may go without a name.
        for port in ports
            .iter_mut()
            .filter(|port| port["name"].as_str().is_none_or(str::is_empty))
        {
            let protocol = port["protocol"].as_str().unwrap_or("TCP").to_lowercase();
            port["name"] = format!("{protocol}-{}", port["port"]).into();
        }
    });
}
