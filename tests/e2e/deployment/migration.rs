//! The commands of docs/migration.md, on what rukpak, Helm and OLM leave in a cluster.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use kitbag_harness::control_plane::ControlPlane;
use kitbag_harness::tools;
use serde_json::{Value, json};

use super::lifecycle::operator_image;
use super::{condition, manifest, run, shell};
use crate::sources::fixtures::{map_of, maps};
use crate::support::instance::Instance;
use crate::support::objects::*;
use crate::support::test::Test;
use crate::support::world::{KITBAG, WORLD};
use crate::support::{api, assert_has, commands_under, eventually, kubelet, until};

const PAGE: &str = include_str!("../../../docs/migration.md");

/// Runs a section, with a kubelet for the installation that it makes.
fn follow(heading: &str, name: &str, variables: &[(&str, &str)]) -> String {
    let mut script = shell(&WORLD.plane, &commands_under(PAGE, heading).concat());
    script.envs(variables.iter().copied());
    thread::scope(|scope| {
        let running = scope.spawn(|| tools::output(&mut script).unwrap());
        while !running.is_finished() {
            kubelet::tend(name);
            thread::sleep(Duration::from_millis(200));
        }
        running.join().unwrap()
    })
}

/// A CRD that takes any object, in place of another tool's.
fn open_crd(api_version: &str, kind: &str, scope: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema}]);
    let spec = json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions});
    let (name, rest) = (format!("{plural}.{group}"), json!({"spec": spec}));
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &name,
        rest,
    )
}

fn owned(object: &Value, owner: &Value, controller: bool, labels: &Value) -> Value {
    let (meta, kind) = (&owner["metadata"], &owner["kind"]);
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": kind, "name": meta["name"], "uid": meta["uid"], "controller": controller, "blockOwnerDeletion": controller});
    let metadata = json!({"ownerReferences": [reference], "labels": labels});
    with(object.clone(), json!({"metadata": metadata}))
}

/// A control plane of its own, since its CRDs are rukpak's.
struct Cluster(ControlPlane);

impl Cluster {
    fn run(&self, script: &str) -> String {
        let mut shell = shell(&self.0, script);
        tools::output(shell.env("KITBAG_IMAGE", "kitbag:test")).unwrap()
    }

    fn kubectl(&self, verb: &str, object: &Value) -> anyhow::Result<Value> {
        let file = self.0.path("object.json");
        fs::write(&file, object.to_string())?;
        let words = ["-o=json", "-f", file.to_str().unwrap()];
        let verb: Vec<_> = verb.split(' ').collect();
        Ok(serde_json::from_str(
            &self.0.kubectl(&[&verb, &words[..]].concat())?,
        )?)
    }

    fn create(&self, object: &Value) -> Value {
        self.kubectl("create --field-manager=core", object).unwrap()
    }

    /// Null if it is not there.
    fn get(&self, object: &Value) -> Value {
        self.kubectl("get", object).unwrap_or_default()
    }

    /// All of kitbag's CRDs but the one for BundleDeployments.
    fn install_older_crds(&self) {
        let all = tools::output(Command::new(KITBAG).args(["manifests", "--crds-only"])).unwrap();
        let older = all
            .split("---\n")
            .filter(|crd| !crd.contains("bundledeployments"));
        fs::write(
            self.0.path("older.yaml"),
            older.collect::<Vec<_>>().join("---\n"),
        )
        .unwrap();
        self.run("kubectl apply --server-side -f older.yaml; kubectl wait crd --all --for=condition=Established");
    }

    /// A deployment of these objects as rukpak leaves it.
    fn install_by_rukpak(&self, objects: &[&Value]) -> Value {
        let text: Vec<_> = objects.iter().map(ToString::to_string).collect();
        let rest = json!({"immutable": true, "data": {"all.yaml": text.join("\n---\n")}});
        for part in [
            deployment("core", 1),
            object("v1", "ConfigMap", "shop", rest),
        ] {
            self.create(&placed(part, "rukpak-system"));
        }
        let spec = json!({"provisionerClassName": "core-rukpak-io-plain", "installNamespace": "default", "source": maps(&[("shop", "manifests")])});
        let finalizers = [
            "core.rukpak.io/delete-cached-bundle",
            "core.rukpak.io/cleanup-unpack-cache",
        ];
        let installed = json!({"type": "Installed", "status": "True", "reason": "InstallationSucceeded", "message": "", "lastTransitionTime": "2024-01-01T00:00:00Z"});
        let status = json!({"observedGeneration": 1, "contentURL": "/bundles/shop.tgz", "conditions": [installed]});
        let rest = json!({"metadata": {"finalizers": finalizers}, "status": status});
        let shop = self.create(&with(manifest("shop", spec), rest));
        let labels = json!({"core.rukpak.io/owner-kind": "BundleDeployment", "core.rukpak.io/owner-name": "shop", "app.kubernetes.io/managed-by": "Helm"});
        for object in objects {
            self.create(&owned(object, &shop, true, &labels));
        }
        let spec = json!({"provisionerClassName": "core.rukpak.io/other", "image": format!("{}/a", self.0.registry())});
        let bundle = owned(
            &ours("Bundle", "shop-5764594dc8", spec),
            &shop,
            true,
            &labels,
        );
        self.create(&with(
            bundle,
            json!({"metadata": {"finalizers": [finalizers[0]]}}),
        ));
        shop
    }

    /// rukpak did not label what a chart has in `crds/`.
    fn install_chart_by_rukpak(&self, definition: &Value) {
        let manifest = "{apiVersion: v2, name: chart, version: 1.0.0}";
        let rest = json!({"immutable": true, "data": {"Chart.yaml": manifest}});
        let chart = object("v1", "ConfigMap", "chart", rest);
        for map in [chart, map_of("chart-crds", definition)] {
            self.create(&placed(map, "rukpak-system"));
        }
        let source = maps(&[("chart", ""), ("chart-crds", "crds")]);
        let spec = json!({"provisionerClassName": "core-rukpak-io-helm", "installNamespace": "default", "source": source});
        self.create(&super::manifest("chart", spec));
        self.create(definition);
    }
}

#[test]
fn moving_from_rukpak_keeps_every_object_and_no_crd_is_needed_before() {
    let cluster = Cluster(ControlPlane::start().unwrap());
    cluster.install_older_crds();
    let flags = ["--system-namespace=rukpak-system"];
    let _controller = (cluster.0.start_controller(Path::new(KITBAG), &flags)).unwrap();
    let labels = json!({"metadata": {"labels": {"operators.coreos.com/served": ""}}});
    cluster.create(&with(config_map("component", ""), labels));
    let operator = ours("Operator", "served", json!({}));
    until("other kinds are served", || {
        !cluster.get(&operator)["status"].is_null()
    });

    cluster.create(&open_crd(
        "core.rukpak.io/v1alpha2",
        "BundleDeployment",
        "Cluster",
    ));
    cluster.run("kubectl wait crd --all --for=condition=Established");
    let (settings, definition) = (config_map("settings", "1"), crd("rukpak"));
    let objects = [&settings, &secret("login", "x"), &definition];
    let shop = cluster.install_by_rukpak(&objects);
    cluster.install_chart_by_rukpak(&crd("charted"));
    let older = json!({"provisionerClassName": "core-rukpak-io-plain", "template": {"spec": {}}});
    let older = cluster.create(&manifest("older", older));
    let upload =
        json!({"provisionerClassName": "core-rukpak-io-plain", "source": {"type": "upload"}});
    let upload = cluster.create(&manifest("upload", upload));
    let source = json!({"type": "local", "local": {"configMap": {"name": "a"}}});
    let local = json!({"provisionerClassName": "core-rukpak-io-plain", "source": source});
    let local = cluster.create(&manifest("local", local));
    let data = widget("rukpak", "data");
    cluster.create(&data);
    let uids = || objects.map(|object| cluster.get(object)["metadata"]["uid"].take());
    let before = uids();

    let [stop, start, check] = commands_under(PAGE, "From rukpak")[..] else {
        panic!("the section has three blocks of commands");
    };
    cluster.run(stop);
    assert_eq!(
        cluster.get(&shop),
        shop,
        "rukpak's objects are rukpak's while its CRD is there"
    );
    assert_eq!(
        cluster.run("kubectl get deployments,bundles -A -o name"),
        ""
    );
    cluster.run(start);
    for (object, field) in [(older, "template"), (upload, "upload"), (local, "local")] {
        until(field, || {
            condition(&cluster.get(&object), "Ready")["message"]
                .to_string()
                .contains(field)
        });
        cluster.run(&format!(
            "kubectl delete bundledeployment {} --timeout=90s",
            object["metadata"]["name"]
        ));
    }
    cluster.run(check);
    assert_eq!(uids(), before);
    let labels = cluster.get(&crd("charted"))["metadata"]["labels"].take();
    assert_eq!(labels["core.rukpak.io/owner-name"], "chart");
    let status = cluster.get(&shop)["status"].take();
    assert!(status["contentURL"].is_null(), "{status}");
    let owners = |object| cluster.get(object)["metadata"]["ownerReferences"].take();
    assert_eq!(owners(&settings)[0]["kind"], "BundleInstance");
    // With rukpak's reference still on it, the CRD would go with the deployment, data and all.
    assert!(owners(&definition).is_null());

    cluster.run("kubectl delete bundledeployment shop --timeout=90s");
    assert!(cluster.get(&settings).is_null() && !cluster.get(&data).is_null());
}

#[test]
fn a_bundle_that_only_rukpak_could_read_fails_by_name_and_stops_nothing() {
    let cluster = Cluster(ControlPlane::start().unwrap());
    for (version, kind) in [("v1alpha1", "Bundle"), ("v1alpha2", "BundleDeployment")] {
        cluster.create(&open_crd(
            &format!("core.rukpak.io/{version}"),
            kind,
            "Cluster",
        ));
    }
    let established = "kubectl wait crd --all --for=condition=Established";
    cluster.run(established);
    let bundle = |name: &str, source: &Value, phase: &str| {
        let spec = json!({"provisionerClassName": "core-rukpak-io-plain", "source": source});
        let metadata = json!({"finalizers": ["core.rukpak.io/delete-cached-bundle"]});
        let status = json!({"phase": phase, "resolvedSource": source, "contentURL": "/a.tgz"});
        with(
            ours("Bundle", name, spec),
            json!({"metadata": metadata, "status": status}),
        )
    };
    let upload = json!({"type": "upload", "upload": {}});
    let local = json!({"type": "local", "local": {"configMap": {"name": "a", "namespace": "b"}}});
    let nameless = json!({"type": "configMaps", "configMaps": [{"configMap": {}}]});
    let stored = [
        (bundle("upload", &upload, "Unpacked"), "`upload`"),
        (bundle("local", &local, "Failing"), "`local`"),
        (bundle("nameless", &nameless, ""), "missing field `name`"),
        (
            bundle("bare", &json!({"type": "git"}), "Other"),
            "the field that its type names",
        ),
    ];
    let sound = bundle("sound", &maps(&[("shop", "manifests")]), "Unpacked");
    for bundle in stored.iter().map(|(bundle, _)| bundle).chain([&sound]) {
        cluster.create(bundle);
    }

    cluster.run(&commands_under(PAGE, "From rukpak")[..2].concat());
    cluster.run(established);
    let rest = json!({"immutable": true, "data": {"a.yaml": config_map("a", "").to_string()}});
    cluster.create(&placed(
        object("v1", "ConfigMap", "shop", rest),
        "rukpak-system",
    ));
    let flags = ["--system-namespace=rukpak-system"];
    let _controller = (cluster.0.start_controller(Path::new(KITBAG), &flags)).unwrap();
    let says = |bundle: &Value, reason: &str| {
        eventually(|| match condition(&cluster.get(bundle), "Unpacked") {
            said if said["reason"] == reason => Ok(said["message"].to_string()),
            said => Err(format!("{} has {said}", api::name(bundle))),
        })
    };
    says(&sound, "UnpackSuccessful");
    for (bundle, expected) in &stored {
        assert_has(&says(bundle, "UnpackFailed"), &[expected]);
    }
    let refusal = cluster.kubectl("create --validate=false", &bundle("new", &upload, ""));
    let refusal = refusal.unwrap_err().to_string();
    assert_has(&refusal, &["Unsupported value: \"upload\""]);
    cluster.run("kubectl delete bundles --all --timeout=60s");
}

#[test]
fn moving_from_helm_keeps_objects_values_and_passwords() {
    let t = Test::start("bd-helm");
    let password = r#"{{ lookup "v1" "Secret" .Release.Namespace "login" | dig "data" "key" (randAlphaNum 9 | b64enc) }}"#;
    let login =
        format!("apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\ndata:\n  key: {password}");
    let (web, data, shop) = (
        deployment("web", 1),
        claim("data"),
        config_map("shop", "{{ .Values.colour }}"),
    );
    let folder = t.chart_folder(&format!(
        "{login}\n---\n{web:#}\n---\n{data:#}\n---\n{shop:#}"
    ));
    let (name, chart) = (&t.name, t.reference("1.0.0"));
    t.push(&folder, &chart);
    run(&format!(
        "helm install {name} {folder:?} -n {name} --set colour=red"
    ))
    .unwrap();
    let state = || {
        [&web, &data, &shop, &secret("login", "")].map(|object| {
            let live = t.get(object);
            json!([live["metadata"]["uid"], live["spec"], live["data"]])
        })
    };
    let before = state();
    assert_eq!(before[2][2]["key"], "red");

    let chart = format!("oci://{chart}");
    let variables = [("RELEASE", &**name), ("NAMESPACE", name), ("CHART", &chart)];
    assert_has(&follow("From Helm", name, &variables), &["Deployment"]);
    let app = Instance { name: name.clone() };
    app.ready();
    assert_eq!(state(), before);
    assert_eq!(run(&format!("helm list -n {name} --short")).unwrap(), "");
    app.uninstall();
    assert!(t.has(&data) && !t.has(&web));
}

#[test]
fn moving_from_olm_keeps_the_operator_its_crd_and_its_resources() {
    let t = Test::start("bd-olm");
    let (name, version) = (&t.name, "operators.coreos.com/v1alpha1");
    for kind in ["Subscription", "ClusterServiceVersion"] {
        t.create(&open_crd(version, kind, "Namespaced"));
    }
    let targets = json!({"metadata": {"annotations": {"olm.targetNamespaces": name}}});
    let csv = object(version, "ClusterServiceVersion", "shop.v1.0.0", targets);
    let csvs = format!("/apis/{version}/namespaces/{name}/clusterserviceversions");
    let csv = eventually(|| {
        (WORLD.api.send("POST", &csvs, "application/json", &csv)).map_err(|refusal| refusal.1)
    });
    let env = json!([{"name": "LEVEL", "value": "debug"}]);
    let rest = json!({"spec": {"config": {"env": env}}, "status": {"installedCSV": "shop.v1.0.0"}});
    let subscription = t.create(&object(version, "Subscription", "shop", rest));
    let labels = json!({"olm.owner": "shop.v1.0.0", "olm.owner.kind": "ClusterServiceVersion", "olm.owner.namespace": name, "olm.managed": "true"});
    let (manager, rights) = (
        deployment("manager", 1),
        role("Role", "shop.v1.0.0-manager-x", &["pods"], &["get"]),
    );
    let (account, grant) = (
        service_account("manager"),
        binding(&rights, name, "manager"),
    );
    for object in [&manager, &account, &rights, &grant] {
        let path = format!("{}?fieldManager=olm", api::collection(object, name));
        let object = owned(object, &csv, false, &labels);
        WORLD
            .api
            .send("POST", &path, "application/json", &object)
            .unwrap();
    }
    let (definition, data) = (crd(name), widget(name, "data"));
    t.create(&with(
        definition.clone(),
        json!({"metadata": {"labels": {"olm.managed": "true"}}}),
    ));
    t.create(&data);
    let uids =
        || [&manager, &account, &definition, &data].map(|it| t.get(it)["metadata"]["uid"].take());
    let before = uids();

    let bundle = format!("oci://{}", operator_image(&t));
    let variables = [
        ("SUBSCRIPTION", "shop"),
        ("NAME", name),
        ("NAMESPACE", name),
        ("BUNDLE", &bundle),
    ];
    follow("From OLM", name, &variables);
    let app = Instance { name: name.clone() };
    app.tended();
    assert_eq!(uids(), before);
    assert!([&subscription, &rights, &grant].iter().all(|it| !t.has(it)));
    assert!(WORLD.api.list(&csvs).is_empty());
    let pod = t.get(&manager)["spec"]["template"].take();
    assert_eq!(pod["spec"]["containers"][0]["env"], env);
    assert_eq!(
        pod["metadata"]["annotations"]["olm.targetNamespaces"],
        **name
    );
    assert_has(
        &t.kubectl(&["get", "rolebindings", "-o=name"]),
        &["bd-olm-manager-"],
    );
    app.uninstall();
    assert!(t.has(&data));
}
