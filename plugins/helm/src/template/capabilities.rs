//! `.Capabilities`: what the cluster is, or in a local render what Helm would assume.

use std::collections::BTreeSet;

use kitbag_gotmpl::{Element, Function, Kind, List, Object, Param, Type, Value};
use kitbag_sdk::{Failure, Host};

/// The API versions that Helm 4.2 assumes without a cluster, in its order.
const ASSUMED: &str = "v1 admissionregistration.k8s.io/v1 admissionregistration.k8s.io/v1alpha1 \
    admissionregistration.k8s.io/v1beta1 internal.apiserver.k8s.io/v1alpha1 apps/v1 apps/v1beta1 \
    apps/v1beta2 authentication.k8s.io/v1 authentication.k8s.io/v1alpha1 \
    authentication.k8s.io/v1beta1 authorization.k8s.io/v1 authorization.k8s.io/v1beta1 \
    autoscaling/v1 autoscaling/v2 batch/v1 batch/v1beta1 certificates.k8s.io/v1 \
    certificates.k8s.io/v1beta1 certificates.k8s.io/v1alpha1 coordination.k8s.io/v1alpha2 \
    coordination.k8s.io/v1beta1 coordination.k8s.io/v1 discovery.k8s.io/v1 \
    discovery.k8s.io/v1beta1 events.k8s.io/v1 events.k8s.io/v1beta1 extensions/v1beta1 \
    flowcontrol.apiserver.k8s.io/v1 flowcontrol.apiserver.k8s.io/v1beta1 \
    flowcontrol.apiserver.k8s.io/v1beta2 flowcontrol.apiserver.k8s.io/v1beta3 \
    networking.k8s.io/v1 networking.k8s.io/v1beta1 node.k8s.io/v1 node.k8s.io/v1alpha1 \
    node.k8s.io/v1beta1 policy/v1 policy/v1beta1 rbac.authorization.k8s.io/v1 \
    rbac.authorization.k8s.io/v1beta1 rbac.authorization.k8s.io/v1alpha1 resource.k8s.io/v1 \
    resource.k8s.io/v1beta2 resource.k8s.io/v1beta1 resource.k8s.io/v1alpha3 \
    scheduling.k8s.io/v1alpha2 scheduling.k8s.io/v1beta1 scheduling.k8s.io/v1 \
    storage.k8s.io/v1beta1 storage.k8s.io/v1 storage.k8s.io/v1alpha1 \
    storagemigration.k8s.io/v1beta1 apiextensions.k8s.io/v1beta1 apiextensions.k8s.io/v1";

static CAPABILITIES: Type = Type::new("*common.Capabilities", Kind::Pointer)
    .with_methods(&[Function::new("Copy", &[], |_, args| Ok(args[0].clone()))]);

static VERSION_SET: Type = Type::new("common.VersionSet", Kind::Slice)
    .of(Element::String)
    .with_methods(&[Function::new("Has", &[Param::String], |_, args| {
        let (set, wanted) = (args[0].as_list()?, args[1].as_str()?);
        let is_wanted = |item: &Value| matches!(item, Value::String(have) if have == wanted);
        Ok(set.iter().any(is_wanted).into())
    })]);

static KUBE_VERSION: Type = Type::new("common.KubeVersion", Kind::Struct).with_methods(&[
    Function::new("GitVersion", &[], |_, args| {
        Ok((*args[0].as_object::<KubeVersion>()?.full).into())
    }),
    Function::new("String", &[], |_, args| {
        Ok((*args[0].as_object::<KubeVersion>()?.release).into())
    }),
]);

static BUILD_INFO: Type = Type::new("version.BuildInfo", Kind::Struct);

fn has(set: &[Value], api: &str) -> bool {
    (set.iter()).any(|item| matches!(item, Value::String(have) if **have == *api.as_bytes()))
}

#[derive(Debug)]
pub struct Capabilities {
    kube_version: KubeVersion,
    api_versions: List,
}

impl Capabilities {
    pub fn of(host: &dyn Host) -> Result<Self, Failure> {
        let stated = host.kube_version();
        let kube_version = KubeVersion::parse(&stated).ok_or_else(|| {
            Failure::new(format_args!(
                "{stated:?} is not a Kubernetes version, such as 1.34.3"
            ))
        })?;
        let assumed = ASSUMED.split(' ').filter(|_| !host.connected());
        let given = host.api_versions();
        let all = assumed.chain(given.iter().map(String::as_str));
        Ok(Self {
            kube_version,
            api_versions: List::typed(&VERSION_SET, all.map(Value::from).collect()),
        })
    }

    /// Adds those that are not listed yet.
    pub fn add_api_versions(&mut self, more: &BTreeSet<String>) {
        let listed = self.api_versions.iter().cloned();
        let more = more.iter().filter(|api| !has(&self.api_versions, api));
        let all = listed.chain(more.map(|api| api.as_str().into()));
        self.api_versions = List::typed(&VERSION_SET, all.collect());
    }

    /// The Kubernetes version without a vendor's suffix, as `kubeVersion` is checked against it.
    pub fn kube_release(&self) -> &str {
        &self.kube_version.release
    }
}

impl Object for Capabilities {
    fn type_of(&self) -> &'static Type {
        &CAPABILITIES
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("KubeVersion", Value::object(self.kube_version.clone())),
            ("APIVersions", self.api_versions.clone().into()),
            ("HelmVersion", Value::object(HelmVersion)),
        ]
    }
}

#[derive(Debug, Clone)]
struct KubeVersion {
    /// Such as `v1.34.3-gke.1`.
    full: String,
    /// Such as `v1.34.3`.
    release: String,
    major: u64,
    minor: u64,
}

impl KubeVersion {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('v').unwrap_or(text);
        let release = text
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .next()?;
        let mut numbers = release.split('.').map(|number| number.parse().ok());
        Some(Self {
            full: format!("v{text}"),
            release: format!("v{}", release.trim_end_matches('.')),
            major: numbers.next()??,
            minor: numbers.next()??,
        })
    }
}

impl Object for KubeVersion {
    fn type_of(&self) -> &'static Type {
        &KUBE_VERSION
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("Version", (*self.full).into()),
            ("Major", self.major.to_string().into()),
            ("Minor", self.minor.to_string().into()),
        ]
    }

    /// The struct with its unexported field, which is what `toString` and `quote` give.
    fn string(&self) -> Option<String> {
        let Self {
            full,
            release,
            major,
            minor,
        } = self;
        Some(format!("{{{full} {release} {major} {minor}}}"))
    }

    fn printed(&self) -> Option<String> {
        Some(self.release.clone())
    }
}

/// The Helm release that this crate follows.
#[derive(Debug)]
struct HelmVersion;

impl HelmVersion {
    /// Each field's name in Go and in JSON, and its value.
    const FIELDS: [(&str, &str, &str); 5] = [
        ("Version", "version", "v4.2.0"),
        ("GitCommit", "git_commit", ""),
        ("GitTreeState", "git_tree_state", "clean"),
        ("GoVersion", "go_version", "go1.26.3"),
        ("KubeClientVersion", "kube_client_version", "v1.36"),
    ];
}

impl Object for HelmVersion {
    fn type_of(&self) -> &'static Type {
        &BUILD_INFO
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        (Self::FIELDS.map(|(name, _, value)| (name, value.into()))).into()
    }

    fn json_fields(&self) -> Vec<(&'static str, Value)> {
        (Self::FIELDS.map(|(_, name, value)| (name, value.into()))).into()
    }
}
