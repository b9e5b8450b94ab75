//! Tests how a BundleDeployment installs and upgrades, and how it coexists with instances and
//! commands.

use kitbag_harness::git::{HttpServer, Protocol, Repository};
use kitbag_test_support::cluster::{cluster, is_write};
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, until};
use serde_json::{Value, json};

use super::{Deployment, LABEL, condition, image, pushed, run};
use crate::sources::fixtures::{http, in_system, map_of, maps, serve_archive, value};
use crate::sources::server::WebServer;

fn apply<'a>(t: &'a Test, format: &str, rest: &str) -> Deployment<'a> {
    let name = format!("{}-{format}", t.name);
    let script = format!(
        "kubectl apply -f - <<YAML
apiVersion: core.rukpak.io/v1alpha2
kind: BundleDeployment
metadata:
  name: {name}
spec:
  installNamespace: {}
  provisionerClassName: core-rukpak-io-{format}{rest}
YAML
kubectl wait bd {name} --for=condition=Installed --timeout=90s",
        t.name
    );
    let app = Deployment::named(t, &name);
    run(&script).unwrap();
    assert_eq!(
        app.has("Installed", true, "InstallationSucceeded"),
        format!("Instantiated bundle {name} successfully")
    );
    app.has("Unpacked", true, "UnpackSuccessful");
    app.has("HasValidBundle", true, "UnpackSuccessful");
    app
}

/// Pushes an operator bundle whose Deployment and ServiceAccount are named `manager`.
pub fn operator_image(t: &Test) -> String {
    let rules = role("Role", "", &["pods"], &["get"])["rules"].take();
    let strategy = json!({
        "permissions": [{"serviceAccountName": "manager", "rules": rules}],
        "deployments": [{"name": "manager", "spec": deployment("manager", 1)["spec"]}],
    });
    let modes = ["AllNamespaces", "OwnNamespace"].map(|it| json!({"type": it, "supported": true}));
    let spec = json!({"version": "1.0.0", "installModes": modes, "install": {"strategy": "deployment", "spec": strategy}});
    let kind = "ClusterServiceVersion";
    let csv = object(
        "operators.coreos.com/v1alpha1",
        kind,
        "shop.v1.0.0",
        json!({"spec": spec}),
    );
    let package = "annotations: {operators.operatorframework.io.bundle.package.v1: shop}";
    let directory = t.directory(&[
        ("manifests/csv.yaml", &csv.to_string()),
        ("manifests/crd.yaml", &crd(&t.name).to_string()),
        ("metadata/annotations.yaml", package),
    ]);
    let reference = t.reference("v1.0.0");
    t.push(&directory, &reference);
    reference
}

#[test]
fn rukpaks_manifests_install_each_of_its_three_formats() {
    let t = Test::start("bd-formats");
    let from_image = |reference: &Value| {
        format!("\n  source:\n    type: image\n    image:\n      ref: {reference}")
    };
    let (web, server) = (deployment("web", 1), WebServer::start());
    let source = pushed(&t, &[&web]);
    let plain = apply(&t, "plain", &from_image(&source["image"]["ref"]));
    assert_has(
        &plain.has("Healthy", false, "Unhealthy"),
        &["Deployment web"],
    );
    t.make_healthy(&web);
    plain.has("Healthy", true, "Healthy");
    let resolved = plain.ready()["resolvedSource"]["image"]["ref"].take();
    let written = source["image"]["ref"].as_str().unwrap();
    assert!(
        resolved
            .as_str()
            .unwrap()
            .starts_with(&format!("{written}@sha256:"))
    );
    let table = t.kubectl(&["get", "bds", plain.name(), "-o=wide"]);
    assert_has(
        &table,
        &[
            "INSTALL STATE",
            "InstallationSucceeded",
            "core-rukpak-io-plain",
        ],
    );

    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {key: '{{ .Values.a.b }} {{ .Values.values }}'}}";
    let (chart, directory) = (t.chart_directory(template), server.directory());
    run(&format!(
        "helm package {chart:?} --destination {directory:?}"
    ))
    .unwrap();
    let rest = format!(
        "
  config:
    values: |
      # As people write it.
      a:
        b: one
      values: two
  source:
    type: http
    http:
      url: {}",
        server.url("app-1.0.0.tgz")
    );
    let helm = apply(&t, "helm", &rest);
    helm.serves("one two");
    helm.set(json!({"config": {"values": {"c": 1}, "a": {"b": "three"}}}));
    helm.serves("three map[c:1]");

    let preflight = "\n  preflight:\n    crdUpgradeSafety:\n      disabled: true";
    let registry = apply(
        &t,
        "registry",
        &(from_image(&operator_image(&t).into()) + preflight),
    );
    assert!(t.has(&deployment("manager", 1)) && t.has(&crd(&t.name)));
    assert_eq!(
        registry.instance.get()["spec"]["skipCRDUpgradeSafety"],
        true
    );
}

#[test]
fn a_chart_is_found_in_a_git_directory_and_in_the_only_directory_of_an_archive() {
    let (t, repository) = (Test::start("bd-nested"), Repository::new().unwrap());
    let template = format!("{:#}", config_map("shop", "{{ .Values.colour }}"));
    let files = [
        ("shop/.helmignore", "templates/draft.yaml"),
        (
            "shop/Chart.yaml",
            "{apiVersion: v2, name: shop, version: 1.0.0}",
        ),
        ("shop/templates/a.yaml", &template),
        ("shop/values.yaml", "colour: red"),
    ];
    for (path, content) in files {
        repository
            .write(&format!("charts/{path}"), content)
            .unwrap();
    }
    repository.commit().unwrap();
    let git = HttpServer::start(&repository, Protocol::V2).unwrap();
    let rest = format!(
        "
  source:
    type: git
    git:
      repository: {}
      directory: ./charts
      ref:
        branch: main",
        git.url("public")
    );
    let app = apply(&t, "helm", &rest);
    app.serves("red");

    let server = WebServer::start();
    let changes = [
        ("shop/templates/draft.yaml", "{{ fail \"a draft\" }}"),
        ("shop/values.yaml", "colour: blue"),
    ];
    let parent = t.directory(&[&files[..3], &changes].concat());
    let archive = server.directory().join("a.tgz");
    run(&format!("tar -czf {archive:?} -C {parent:?} .")).unwrap();
    let source = http(&server.url("a.tgz"), json!({}));
    app.set(json!({"source": with(source, json!({"git": null}))}));
    app.serves("blue");
}

#[test]
fn another_config_map_upgrades_and_prunes_and_deletion_cleans_up() {
    let t = Test::start("bd-maps");
    let (old, new, data) = (config_map("old", ""), config_map("new", ""), claim("data"));
    for (name, object) in [("bd-maps-old", &old), ("bd-maps-data", &data)] {
        t.create(&map_of(name, object));
    }
    let source = |name| maps(&[(name, "manifests"), ("bd-maps-data", "manifests")]);
    let app = Deployment::create(&t, source("bd-maps-old"), json!({}));
    t.make_healthy(&data);
    let first = app.ready()["activeBundle"].take();
    let uid = app.instance.get()["metadata"]["uid"].take();

    // Until the new source can be fetched, the installation and its Bundle stay.
    app.set(json!({"source": source("bd-maps-new")}));
    assert_has(
        &app.has("Unpacked", false, "UnpackFailed"),
        &["bd-maps-new"],
    );
    app.has("Ready", false, "BundleLoadFailed");
    let live = app.get();
    let installed = condition(&live, "Installed");
    assert_eq!(
        json!([installed["status"], installed["observedGeneration"]]),
        json!(["True", 1])
    );
    assert!(t.has(&old) && app.bundles().contains(&first.as_str().unwrap().into()));

    t.create(&map_of("bd-maps-new", &new));
    let status = app.ready();
    assert!(t.has(&new) && !t.has(&old));
    assert_eq!(status["resolvedSource"], source("bd-maps-new"));
    assert_eq!(
        app.keeps_bundles(1),
        [status["activeBundle"].as_str().unwrap()]
    );
    assert_eq!(app.instance.get()["metadata"]["uid"], uid);

    app.delete(&[]);
    assert!(app.instance.get().is_null() && app.bundles().is_empty());
    assert!(!t.has(&new) && t.has(&data));
    assert!(t.has(&in_system("ConfigMap", "bd-maps-new", json!({}))));
}

#[test]
fn a_bundle_stays_while_it_is_rolled_out_or_another_instance_uses_it() {
    let t = Test::start("bd-spare");
    let shop = |value| pushed(&t, &[&config_map("shop", value)]);
    let app = Deployment::create(&t, shop("1"), json!({}));
    let first = app.serves("1")["activeBundle"].take();
    let elsewhere = json!({"installNamespace": "bd-spare-other"});
    let other = t.install(first.as_str().unwrap(), elsewhere.clone());
    other.ready();
    app.set(json!({"source": shop("2")}));
    app.serves("2");
    t.wait_for_probe_install();
    assert_eq!(app.bundles().len(), 2);
    other.uninstall();
    app.keeps_bundles(1);

    // A rollout that waits for its first wave is named by neither the spec nor the status.
    let waiting = annotated(config_map("shop", "3"), "core.rukpak.io/wave", "1");
    app.set(json!({"source": pushed(&t, &[&deployment("web", 1), &waiting])}));
    t.appears(&deployment("web", 1));
    let rolling = app.instance.get()["spec"]["bundleName"].take();
    for tag in ["absent", "missing"] {
        app.set(json!({"source": image(&t.reference(tag))}));
        app.has("Ready", false, "BundleLoadFailed");
    }
    assert!(
        app.keeps_bundles(3)
            .contains(&rolling.as_str().unwrap().into())
    );

    app.set(json!({"source": shop("4")}));
    let last = app.serves("4")["activeBundle"].take();
    let other = t.install(last.as_str().unwrap(), elsewhere);
    other.ready();
    app.delete(&[]);
    let left = t.get(&ours("Bundle", last.as_str().unwrap(), json!({})));
    assert!(
        !left.is_null() && left["metadata"]["ownerReferences"].is_null(),
        "{left}"
    );
}

#[test]
fn an_instance_of_its_name_is_left_alone_until_it_is_handed_over() {
    let t = Test::start("bd-stranger");
    let theirs = t.install(&t.bundle(&[&config_map("shop", "theirs")]), json!({}));
    theirs.ready();
    let source = pushed(&t, &[&config_map("shop", "ours")]);
    let create = || Deployment::create_as(&t, &theirs.name, source.clone(), json!({}));
    let app = create();
    assert_has(&app.has("Ready", false, "OwnershipConflict"), &[LABEL]);
    app.has("Installed", false, "InstallFailed");
    app.delete(&[]);
    drop(app);
    let meta = theirs.get()["metadata"].take();
    assert_eq!(
        json!([meta["generation"], meta["deletionTimestamp"]]),
        json!([1, null])
    );

    let app = create();
    theirs.patch(json!({"metadata": {"labels": {LABEL: theirs.name}}}));
    let name = app.serves("ours")["activeBundle"].take();

    // A Bundle that merely has the name which the controller would choose is neither adopted nor
    // deleted.
    let bundle = ours("Bundle", name.as_str().unwrap(), json!({}));
    let disowned = json!({"metadata": {"labels": null, "ownerReferences": null}});
    t.edit(&bundle, "kubectl-patch", disowned);
    assert_has(
        &app.has("Ready", false, "OwnershipConflict"),
        &["Bundle bd-stranger-"],
    );
    app.delete(&[]);
    assert!(t.has(&bundle));
}

#[test]
fn labels_and_requests_reach_the_instance_and_edits_of_it_are_undone_aloud() {
    let t = Test::start("bd-marks");
    let shop = config_map("shop", "1");
    let app = Deployment::create(&t, pushed(&t, &[&shop]), json!({"timeout": "7m"}));
    app.serves("1");
    let labels = json!({"app.kubernetes.io/part-of": "mall", "operators.coreos.com/bd-marks": "", "team": "a"});
    let annotations = json!({"core.rukpak.io/render-requested-at": "now"});
    app.patch(json!({"metadata": {"labels": labels, "annotations": annotations}}));
    app.instance.wait(|status| status["revision"] == 2);
    let live = t.wait(&shop, |live| {
        live["metadata"]["labels"]["app.kubernetes.io/part-of"] == "mall"
    });
    assert!(live["metadata"]["labels"]["team"].is_null());
    t.wait(&ours("Operator", "bd-marks", json!({})), |operator| {
        operator["status"].to_string().contains("BundleDeployment")
    });

    app.ready();
    app.instance.set(json!({"timeout": "1m"}));
    app.instance.event("Warning InstanceRestored");
    assert_eq!(app.instance.get()["spec"]["timeout"], "7m");

    let labels = json!({"app.kubernetes.io/part-of": null, "core.rukpak.io/shard": ""});
    app.patch(json!({"metadata": {"labels": labels, "annotations": null}}));
    let expected =
        json!({LABEL: app.name(), "operators.coreos.com/bd-marks": "", "core.rukpak.io/shard": ""});
    until("the labels follow", || {
        app.instance.get()["metadata"]["labels"] == expected
    });
    t.wait_for_probe_install();
    assert_eq!(app.instance.ready()["revision"], 2);
}

#[test]
fn commands_change_the_deployment_that_keeps_an_installation() {
    let t = Test::start("bd-commands");
    let shop = |value| pushed(&t, &[&config_map("shop", value)]);
    let app = Deployment::create(&t, shop("1"), json!({}));
    let name = app.name();
    app.serves("1");
    let said = run(&format!("kitbag suspend {name} 2>&1")).unwrap();
    assert_has(&said, &["BundleDeployment", "spec.suspend: true"]);
    let second = shop("2");
    app.set(json!({"source": second}));
    app.has("Ready", false, "Suspended");
    run(&format!("kitbag resume {name}")).unwrap();
    app.serves("2");

    run(&format!("kitbag rollback {name}")).unwrap();
    assert_eq!(app.get()["spec"]["pinnedRevision"], 1);
    app.serves("1");
    let reference = second["image"]["ref"].as_str().unwrap();
    let refusal = run(&format!("kitbag install {name} oci://{reference}")).unwrap_err();
    assert_has(&refusal.to_string(), &["is kept by a BundleDeployment"]);
    app.set(json!({"pinnedRevision": null}));
    app.serves("2");

    run(&format!("kitbag uninstall {name} --deletion-policy Orphan")).unwrap();
    assert!(app.get().is_null() && app.instance.get().is_null() && app.bundles().is_empty());
    assert_eq!(value(&t, "shop"), "2");
    assert!(!app.instance.events().concat().contains("InstanceRestored"));
}

#[test]
fn idle_deployments_make_no_request_and_a_restart_makes_no_write() {
    let t = Test::alone("bd-idle");
    let (server, reference) = (WebServer::start(), t.reference("1.0.0"));
    t.push(
        &t.chart_directory(&format!("{:#}", config_map("chart", ""))),
        &reference,
    );
    let values = "{a: 1.0, b: 1e3, c: 18446744073709551615, d: null, e: [0.1, {}]}";
    let chart = json!({"provisionerClassName": "helm", "config": {"values": values}});
    let helm = Deployment::create(&t, image(&reference), chart);
    serve_archive(&t, &server, "a.tgz", &config_map("shop", "1"));
    let follow = json!({"follow": {"interval": "1s"}});
    let following = Deployment::create(&t, http(&server.url("a.tgz"), json!({})), follow);
    let statuses = || [helm.ready(), following.ready()];
    let before = statuses();
    let two_looks = || {
        let count = server.requests().len();
        until("it looks twice", || server.requests().len() >= count + 2);
    };

    let count = t.wait_until_idle();
    two_looks();
    assert_eq!(cluster().requests()[count..], [""; 0]);
    cluster().start_controller(&[]);
    two_looks();
    t.wait_until_idle();
    let requests = cluster().requests();
    let writes: Vec<_> = requests[count..].iter().filter(is_write).collect();
    assert_eq!(writes, [""; 0]);
    assert_eq!(statuses(), before);
}
