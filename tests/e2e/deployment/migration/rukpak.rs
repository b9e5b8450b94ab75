//! Runs the migration steps for rukpak on a cluster that has rukpak's CRDs.

use std::fs;
use std::process::Command;

use kitbag_harness::control_plane::ControlPlane;
use kitbag_harness::tools;
use kitbag_test_support::cluster::start_control_plane;
use kitbag_test_support::kitbag_binary;
use kitbag_test_support::objects::*;
use kitbag_test_support::{api, assert_has, commands_under, eventually, kubelet, until};
use serde_json::{Value, json};

use super::{PAGE, open_crd, owned, rukpaks_labels, rukpaks_release};
use crate::deployment::{condition, manifest, shell};
use crate::sources::fixtures::{map_of, maps};

/// These tests need a control plane of their own, because its CRDs are rukpak's.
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

    /// Returns the live object, or null if it does not exist.
    fn get(&self, object: &Value) -> Value {
        self.kubectl("get", object).unwrap_or_default()
    }

    /// Installs all of kitbag's CRDs except the one for BundleDeployments.
    fn install_older_crds(&self) {
        let all = tools::output(Command::new(kitbag_binary()).args(["manifests", "--crds-only"]))
            .unwrap();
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

    /// Creates a BundleDeployment of these objects as rukpak leaves it.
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
        let labels = rukpaks_labels("shop");
        self.create(&placed(rukpaks_release(&shop), "rukpak-system"));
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

    /// Imitates a rukpak that had no `installNamespace`. It did not label what a chart has in
    /// `crds/`.
    fn install_chart_by_rukpak(&self, definition: &Value, template: &Value) {
        let about = "{apiVersion: v2, name: chart, version: 1.0.0}";
        let rest = json!({"immutable": true, "data": {"Chart.yaml": about}});
        let chart = object("v1", "ConfigMap", "chart", rest);
        let seeding = hook(config_map("seeding", ""), "pre-install");
        let text = format!("{template:#}\n---\n{seeding:#}");
        let rest = json!({"immutable": true, "data": {"all.yaml": text}});
        let templates = object("v1", "ConfigMap", "chart-templates", rest);
        for map in [chart, map_of("chart-crds", definition), templates] {
            self.create(&placed(map, "rukpak-system"));
        }
        let source = maps(&[
            ("chart", ""),
            ("chart-crds", "crds"),
            ("chart-templates", "templates"),
        ]);
        let spec = json!({"provisionerClassName": "core-rukpak-io-helm", "source": source});
        let chart = self.create(&manifest("chart", spec));
        self.create(definition);
        let release = json!({"meta.helm.sh/release-name": "chart", "meta.helm.sh/release-namespace": "rukpak-system"});
        let template = &with(
            template.clone(),
            json!({"metadata": {"annotations": release}}),
        );
        for object in [
            rukpaks_release(&chart),
            owned(template, &chart, true, &rukpaks_labels("chart")),
        ] {
            self.create(&placed(object, "rukpak-system"));
        }
    }

    /// Imitates a rukpak that had no `installNamespace`, and so made the namespace `gauge-system`.
    fn install_operator_by_rukpak(&self, manager: &Value, rights: &Value) {
        let strategy = json!({
            "clusterPermissions": [{"serviceAccountName": "default", "rules": rights["rules"]}],
            "deployments": [{"name": "manager", "spec": manager["spec"]}],
        });
        let modes = json!([{"type": "AllNamespaces", "supported": true}]);
        let spec = json!({"version": "1.0.0", "installModes": modes, "install": {"strategy": "deployment", "spec": strategy}});
        let (version, kind) = ("operators.coreos.com/v1alpha1", "ClusterServiceVersion");
        let csv = object(version, kind, "gauge.v1.0.0", json!({"spec": spec}));
        let package = "annotations: {operators.operatorframework.io.bundle.package.v1: gauge}";
        let rest = json!({"immutable": true, "data": {"annotations.yaml": package}});
        for map in [
            map_of("gauge", &csv),
            object("v1", "ConfigMap", "gauge-package", rest),
        ] {
            self.create(&placed(map, "rukpak-system"));
        }
        let source = maps(&[("gauge", "manifests"), ("gauge-package", "metadata")]);
        let spec = json!({"provisionerClassName": "core-rukpak-io-registry", "source": source});
        let gauge = self.create(&manifest("gauge", spec));
        self.create(&placed(rukpaks_release(&gauge), "rukpak-system"));
        for object in [&namespace("gauge-system"), manager, rights] {
            self.create(&owned(object, &gauge, true, &rukpaks_labels("gauge")));
        }
    }
}

#[test]
fn moving_from_rukpak_keeps_every_object_and_no_crd_is_needed_before() {
    let cluster = Cluster(start_control_plane());
    cluster.install_older_crds();
    let flags = ["--system-namespace=rukpak-system"];
    let _controller = (cluster.0.start_controller(kitbag_binary(), &flags)).unwrap();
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
    let charted = config_map("charted", "1");
    cluster.install_chart_by_rukpak(&crd("charted"), &charted);
    let manager = placed(deployment("manager", 1), "gauge-system");
    let rights = role("ClusterRole", "gauge.v1.0.0-default-x", &["pods"], &["get"]);
    cluster.install_operator_by_rukpak(&manager, &rights);
    // This imitates an earlier version that had set it.
    cluster.run(
        r#"kubectl patch configmap settings --field-manager=core -p '{"data": {"dropped": "1"}}'"#,
    );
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
    let charted = placed(charted, "rukpak-system");
    let uids = || {
        let all = objects.into_iter().chain([&charted, &manager, &data]);
        all.map(|object| {
            cluster.get(object)["metadata"]["uid"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect::<Vec<_>>()
    };
    let before = uids();

    let [guard, stop, start, finish] = commands_under(PAGE, "From rukpak")[..] else {
        panic!("the section has four blocks of commands");
    };
    cluster.run(guard);
    let refuses = |object: &Value, flags: &str| {
        let (kind, name) = (&object["kind"], api::name(object));
        let refusal = cluster.run(&format!(
            "! kubectl delete {kind} {name} --wait=false {flags} 2>&1"
        ));
        assert_has(&refusal, &["moved-from-rukpak"]);
    };
    let rukpaks_manifests = [
        open_crd("core.rukpak.io/v1alpha2", "BundleDeployment", "Cluster"),
        open_crd("core.rukpak.io/v1alpha1", "Bundle", "Cluster"),
        namespace("rukpak-system"),
    ];
    rukpaks_manifests.iter().for_each(|it| refuses(it, ""));
    refuses(&shop, "--cascade=foreground");
    cluster.run(stop);
    assert_eq!(
        cluster.get(&shop),
        shop,
        "rukpak's objects are rukpak's while its CRD is there"
    );
    assert_eq!(
        cluster.run("kubectl get deployments,bundles -n rukpak-system -o name"),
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
    until("the operator is Ready", || {
        let status = json!({"status": kubelet::healthy("Deployment", &cluster.get(&manager))});
        cluster.run(&format!("kubectl patch deployment manager -n gauge-system --subresource=status --type=merge -p '{status}'"));
        condition(&cluster.get(&manifest("gauge", json!({}))), "Ready")["status"] == "True"
    });
    cluster.run(finish);
    rukpaks_manifests.iter().for_each(|it| refuses(it, ""));
    assert_eq!(uids(), before);
    let places = cluster
        .run("kubectl get bundledeployments -o 'jsonpath={.items[*].spec.installNamespace}'");
    assert_eq!(places, "rukpak-system gauge-system default");
    assert_eq!(cluster.get(&settings)["data"], json!({"key": "1"}));
    assert!(cluster.get(&rights).is_null());
    let seeding = placed(config_map("seeding", ""), "rukpak-system");
    assert!(cluster.get(&seeding).is_null(), "an install hook has run");
    until("Helm finds no release", || {
        (cluster.run("kubectl get secrets -A --selector owner=helm -o name")).is_empty()
    });
    let labels = cluster.get(&crd("charted"))["metadata"]["labels"].take();
    assert_eq!(labels["core.rukpak.io/owner-name"], "chart");
    let status = cluster.get(&shop)["status"].take();
    assert!(status["contentURL"].is_null(), "{status}");
    let owners = |object| cluster.get(object)["metadata"]["ownerReferences"].take();
    assert_eq!(owners(&settings)[0]["kind"], "BundleInstance");
    // With rukpak's reference still on it, the CRD would go with the deployment, data and all.
    assert!(owners(&definition).is_null());

    cluster.run("kubectl delete bundledeployment shop gauge --cascade=foreground --timeout=90s");
    let kept = cluster.get(&namespace("gauge-system"));
    assert_eq!(kept["status"]["phase"], "Active");
    assert!(cluster.get(&settings).is_null() && !cluster.get(&data).is_null());
}

#[test]
fn a_bundle_that_only_rukpak_could_read_fails_by_name_and_stops_nothing() {
    let cluster = Cluster(start_control_plane());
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

    cluster.run(&commands_under(PAGE, "From rukpak")[..3].concat());
    cluster.run(established);
    let rest = json!({"immutable": true, "data": {"a.yaml": config_map("a", "").to_string()}});
    cluster.create(&placed(
        object("v1", "ConfigMap", "shop", rest),
        "rukpak-system",
    ));
    let flags = ["--system-namespace=rukpak-system"];
    let _controller = (cluster.0.start_controller(kitbag_binary(), &flags)).unwrap();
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
