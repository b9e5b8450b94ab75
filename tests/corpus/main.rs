//! Installs real bundles on the real API server. `cargo xtask corpus` runs it; `cargo test` does not.

#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;

use serde_json::{Value, json};
use support::assert_has;
use support::instance::Instance;
use support::objects::*;
use support::test::Test;
use support::world::WORLD;

fn corpus(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("KITBAG_CORPUS").expect("KITBAG_CORPUS names the corpus folder"))
        .join(path)
}

fn rukpak(t: &Test, class: &str, path: &str) -> String {
    t.bundle_of(class, &corpus("rukpak").join(path), "1.0.0")
}

/// Has every object applied over its created self, as a repair or an upgrade would.
fn reapply(app: &Instance) {
    app.patch(json!({"metadata": {"labels": {"app.kubernetes.io/part-of": "corpus"}}, "spec": {"timeout": "6m"}}));
    app.tended();
}

/// Uninstalls, and checks that nothing still bears the instance's name.
fn remove(app: &Instance) {
    app.delete();
    support::until("it is uninstalled", || {
        support::kubelet::tend(&app.name);
        app.get().is_null()
    });
    let kinds = "all,secrets,configmaps,serviceaccounts,pvc,roles,rolebindings,clusterroles,clusterrolebindings,crds,validatingwebhookconfigurations";
    let selector = format!("--selector=core.rukpak.io/owner-name={}", app.name);
    let left = WORLD
        .plane
        .kubectl(&["get", kinds, "-A", "-oname", &selector])
        .unwrap();
    assert_eq!(left, "");
}

#[test]
fn rukpaks_plain_bundles() {
    let t = Test::alone("plain");
    let install = |name: &str| {
        t.install(
            &rukpak(&t, "core.rukpak.io/plain-v0", &format!("plain-v0/{name}")),
            json!({}),
        )
    };
    for name in ["valid", "subdir", "invalid-crds-and-crs"] {
        let app = install(name);
        app.installed();
        remove(&app);
    }

    let dependent = install("dependent");
    assert_has(
        &dependent.has("Installed", false, "InstallFailed"),
        &["no matches for kind"],
    );
    let provides = install("provides");
    provides.installed();
    dependent.installed();
    remove(&dependent);
    remove(&provides);

    let message = install("invalid-missing-crds").has("Installed", false, "InstallFailed");
    assert_has(
        &message,
        &[
            r#"kind "CatalogSource""#,
            r#"kind "ClusterServiceVersion""#,
            r#"kind "OLMConfig""#,
            r#"kind "OperatorGroup""#,
        ],
    );
    for name in ["empty", "no-manifests"] {
        assert_eq!(
            install(name).reaches("Error", "FFT")["revision"],
            Value::Null
        );
    }
}

#[test]
fn rukpaks_operator_bundles() {
    let t = Test::alone("prometheus");
    let app = t.install(
        &rukpak(&t, "registry", "registry/valid"),
        json!({"config": {"watchNamespace": "prometheus"}}),
    );
    app.tended();
    remove(&app);
    t.install(&rukpak(&t, "registry", "registry/invalid"), json!({}))
        .reaches("Error", "FFT");
}

#[test]
fn charts_install_upgrade_and_uninstall() {
    for (chart, change) in [
        ("ingress-nginx", json!({"controller": {"replicaCount": 2}})),
        ("kube-prometheus-stack", json!({"grafana": {"replicas": 2}})),
        (
            "bitnami-postgresql",
            json!({"primary": {"podLabels": {"tier": "data"}}}),
        ),
    ] {
        let t = Test::alone(chart);
        let app = t.install(
            &t.bundle_of(
                "helm",
                &corpus(&format!("helm/{chart}/chart.tgz")),
                "latest",
            ),
            json!({}),
        );
        app.tended();
        let secrets = || {
            WORLD
                .api
                .list(&format!("/api/v1/namespaces/{chart}/secrets"))
                .into_iter()
                .map(|mut secret| secret["data"].take())
        };
        let before: Vec<_> = secrets().collect();
        app.set(json!({"config": change}));
        let status = app.tended();
        assert_eq!(status["revision"], 2);
        assert!(
            status["objects"]
                .as_array()
                .unwrap()
                .iter()
                .any(|object| object["action"] == "Configured")
        );
        assert!(secrets().eq(before), "{chart} keeps its passwords");
        reapply(&app);
        let crds: Vec<_> = status["objects"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|object| object["kind"] == "CustomResourceDefinition")
            .collect();
        remove(&app);
        // Helm's rule keeps them, and the operators ship some of the same.
        for crd in crds {
            t.kubectl(&["delete", "crd", crd["name"].as_str().unwrap()]);
        }
    }
}

/// Stands for a CRD that another operator would bring.
fn others_crd(group: &str, kind: &str) -> Value {
    let (plural, open) = (
        kind.to_lowercase() + "s",
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    );
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": open}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
        json!({"spec": spec}),
    )
}

#[test]
fn every_operator_installs_in_every_mode_that_renders() {
    let t = Test::alone("hub");
    t.create(&namespace("watched-ns"));
    let others = [
        ("cert-manager.io", "Certificate"),
        ("cert-manager.io", "Issuer"),
        ("monitoring.coreos.com", "PrometheusRule"),
        ("monitoring.coreos.com", "ServiceMonitor"),
    ];
    let others = others.map(|(group, kind)| others_crd(group, kind));
    let mut folders: Vec<_> = corpus("registry")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    folders.retain(|folder| folder.is_dir());
    folders.sort();

    let (mut installed, mut failed) = (0, Vec::new());
    for folder in folders {
        let bundle = t.bundle_of("registry", &folder.join("bundle.tgz"), "latest");
        for (mode, watched) in [("all", ""), ("own", "demo-ns"), ("single", "watched-ns")] {
            let beyond_reference =
                std::fs::read_to_string(folder.join(format!("{mode}.error.txt")))
                    .map(|error| error.contains("apiServiceDefin"));
            if beyond_reference.as_ref().is_ok_and(|beyond| !beyond) {
                continue;
            }
            others.iter().for_each(|crd| drop(t.try_create(crd)));
            t.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]);
            let mut spec =
                json!({"installNamespace": "demo-ns", "config": {"watchNamespace": watched}});
            // It ships two of those CRDs, and cannot issue the certificate that it needs to start.
            if folder.ends_with("cert-manager") {
                others[..2]
                    .iter()
                    .for_each(|crd| drop(t.kubectl(&["delete", "crd", support::api::name(crd)])));
                spec["config"]["certificates"] = "self-signed".into();
            }
            let app = t.install(&bundle, spec);
            let status = app.wait(|status| {
                support::kubelet::tend(&app.name);
                status["phase"] == "Deployed" || status["phase"] == "Error"
            });
            let why = status["conditions"].as_array().unwrap().last().unwrap();
            if status["phase"] == "Deployed" {
                installed += 1;
                reapply(&app);
            } else if beyond_reference.is_err() || why["reason"] != "RenderFailed" {
                failed.push(format!("{} {mode}: {}", folder.display(), why["message"]));
            }
            remove(&app);
        }
    }
    others.iter().for_each(|crd| {
        drop(
            WORLD
                .plane
                .kubectl(&["delete", "crd", support::api::name(crd)]),
        )
    });
    println!("{installed} cases installed");
    assert!(installed > 0 && failed.is_empty(), "{failed:#?}");
}
