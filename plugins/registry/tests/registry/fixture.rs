//! An operator that each test changes in one respect.

use kitbag_sdk::testing::TestHost;
use kitbag_sdk::{Provisioner, yaml};
use kitbag_shipped::Registry;
use serde_json::{Value, json};

pub const CSV_PATH: &str = "manifests/csv.yaml";
pub const CRD_PATH: &str = "manifests/crd.yaml";
pub const ANNOTATIONS_PATH: &str = "metadata/annotations.yaml";
pub const INSTALL: &str = "/spec/install/spec";
pub const POD: &str = "/spec/install/spec/deployments/0/spec/template/spec";

const CSV: &str = "
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: pots.v1.2.0
  annotations: {createdAt: 2024-01-02, shared: csv}
spec:
  version: 1.2.0
  installModes:
    - {type: AllNamespaces, supported: true}
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: true}
  customresourcedefinitions:
    owned: [{name: pots.example.com}]
  install:
    spec:
      permissions:
        - serviceAccountName: potter
          rules: [{apiGroups: [example.com], resources: [pots], verbs: [get]}]
      clusterPermissions:
        - serviceAccountName: potter
          rules: [{apiGroups: [''], resources: [nodes], verbs: [list]}]
      deployments:
        - name: pots
          label: {tier: operator}
          spec:
            selector: {matchLabels: {app: pots}}
            template:
              metadata: {labels: {app: pots}, annotations: {shared: pod}}
              spec:
                serviceAccountName: potter
                containers: [{name: main, image: pots}]
";

const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pots.example.com}
spec:
  group: example.com
  names: {kind: Pot, plural: pots}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
";

pub const WEBHOOK: &str = "
type: ValidatingAdmissionWebhook
generateName: check.example.com
deploymentName: pots
targetPort: 9443
webhookPath: /check
sideEffects: None
admissionReviewVersions: [v1]
rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [pots], operations: [CREATE]}]
";

pub fn value(text: &str) -> Value {
    yaml::parse(text).unwrap().root().to_value()
}

/// The bundle, for an instance `demo` in the namespace `ops`.
pub struct Operator(pub TestHost);

impl Operator {
    pub fn new() -> Self {
        let annotations = "annotations: {operators.operatorframework.io.bundle.package.v1: pots}";
        let mut host = TestHost::new([
            (CSV_PATH, CSV),
            (CRD_PATH, CRD),
            (ANNOTATIONS_PATH, annotations),
        ]);
        host.namespace = "ops".into();
        Self(host)
    }

    pub fn with_webhook() -> Self {
        Self::new().webhooks(&["{}"])
    }

    /// One webhook for each set of changes to [`WEBHOOK`].
    pub fn webhooks(self, changes: &[&str]) -> Self {
        let changed = |changes: &&str| {
            let mut webhook = value(WEBHOOK);
            webhook
                .as_object_mut()
                .unwrap()
                .append(value(changes).as_object_mut().unwrap());
            webhook
        };
        self.set(
            "/spec/webhookdefinitions",
            &Value::from_iter(changes.iter().map(changed)).to_string(),
        )
    }

    pub fn all_namespaces_only(self) -> Self {
        self.set(
            "/spec/installModes",
            "[{type: AllNamespaces, supported: true}]",
        )
    }

    /// Sets a field of the CSV.
    pub fn set(self, pointer: &str, text: &str) -> Self {
        self.set_in(CSV_PATH, pointer, text)
    }

    pub fn set_in(self, path: &str, pointer: &str, text: &str) -> Self {
        let mut object = value(str::from_utf8(&self.0.files[path]).unwrap());
        let (parent, field) = pointer.rsplit_once('/').unwrap();
        object.pointer_mut(parent).unwrap()[field] = value(text);
        self.file(path, &object.to_string())
    }

    pub fn file(mut self, path: &str, text: &str) -> Self {
        self.0.files.insert(path.into(), text.into());
        self
    }

    pub fn without(mut self, path: &str) -> Self {
        self.0.files.remove(path).unwrap();
        self
    }

    pub fn config(self, text: &str) -> Self {
        Self(self.0.with_config(value(text)))
    }

    pub fn connected(mut self) -> Self {
        self.0.connected = true;
        self
    }

    pub fn render(&self) -> Objects {
        let objects = Registry::render(&self.0).unwrap().objects;
        Objects(
            objects
                .iter()
                .map(|object| serde_json::from_str(&object.json).unwrap())
                .collect(),
        )
    }

    pub fn refusal(&self) -> String {
        Registry::render(&self.0).unwrap_err().to_string()
    }
}

#[derive(Debug, PartialEq)]
pub struct Objects(pub Vec<Value>);

impl Objects {
    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.0
            .iter()
            .filter(|object| object["kind"] == json!(kind))
            .collect()
    }

    #[track_caller]
    pub fn one(&self, kind: &str) -> &Value {
        let all = self.all(kind);
        assert_eq!(all.len(), 1, "{kind}: {all:?}");
        all[0]
    }

    pub fn pod(&self) -> &Value {
        &self.one("Deployment")["spec"]["template"]["spec"]
    }

    pub fn pod_annotations(&self) -> &Value {
        &self.one("Deployment")["spec"]["template"]["metadata"]["annotations"]
    }
}
