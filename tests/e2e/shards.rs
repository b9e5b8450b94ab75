//! Tests controllers that divide the instances among themselves by a label.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use kitbag_harness::process::Server;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::instance::Instance;
use kitbag_test_support::kitbag_binary;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, until};
use serde_json::{Value, json};

use crate::classes::{Class, rendering};

const SHARD: &str = "core.rukpak.io/shard";
const RELEASE: &str = "{{ .Release.Name }}";

fn start(name: &str) -> Server {
    let started = (cluster().plane).start_controller(kitbag_binary(), &["--shard", name]);
    started.unwrap()
}

/// Starts a shard with leader election and with no bundle in its cache. It shares the compiled
/// plugins, or it would compile each class that another test has left.
fn start_with_own_cache(name: &str) -> Server {
    let (plane, mut command) = (&cluster().plane, Command::new(kitbag_binary()));
    fs::create_dir(plane.path(name)).unwrap();
    symlink(
        plane.path("cache/plugins"),
        plane.path(name).join("plugins"),
    )
    .unwrap();
    command.args(["controller", "--leader-elect", "--shard", name]);
    command.arg("--cache-dir").arg(plane.path(name));
    command.env("KUBECONFIG", plane.path("controller"));
    command.env("DOCKER_CONFIG", plane.path("docker"));
    Server::start(&command, &plane.controller_log()).unwrap()
}

fn labelled(object: Value, shard: Option<&str>) -> Value {
    with(object, json!({"metadata": {"labels": {SHARD: shard}}}))
}

/// Creates an instance that has the label from its start, so that no other controller ever
/// reconciles it.
fn install_in(t: &Test, shard: &str, name: &str, spec: Value) -> Instance {
    let spec = with(json!({"installNamespace": t.name}), spec);
    t.create_instance(&labelled(ours("BundleInstance", name, spec), Some(shard)))
}

fn move_to(app: &Instance, shard: Option<&str>) {
    app.patch(labelled(json!({}), shard));
}

/// Returns the verb and URI of each request of a shard so far, watches included.
fn requests_of(shard: Option<&str>) -> Vec<String> {
    let log = fs::read_to_string(cluster().plane.audit_log()).unwrap();
    let entries = (log.lines()).filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let own = entries.filter(|entry| {
        let agent = entry["userAgent"].as_str().unwrap_or_default();
        let named = agent.split_once(" (shard ");
        named.map(|(_, name)| name.trim_end_matches(')')) == shard
    });
    let line = |entry: Value| {
        let [verb, uri] = ["verb", "requestURI"].map(|field| entry[field].as_str().unwrap());
        format!("{verb} {uri}")
    };
    own.map(line).collect()
}

fn writes(requests: &[String]) -> impl Iterator<Item = &String> {
    let reads = ["get ", "list ", "watch "];
    (requests.iter()).filter(move |line| !reads.iter().any(|verb| line.starts_with(verb)))
}

#[test]
fn two_shards_split_200_instances_and_each_writes_only_to_its_own() {
    // The shards are dropped last, because they uninstall what the test leaves.
    let _running;
    let t = Test::alone("split");
    let shards = ["east", "west"];
    let reference = t.reference("1.0.0");
    t.push(
        &t.plain_directory(&[&config_map("settings", "")]),
        &reference,
    );
    let bundle = t.bundle_at("plain", &reference);
    let unpacked = |live: &Value| live["status"]["phase"] == "Unpacked";
    t.wait(&ours("Bundle", &bundle, json!({})), unpacked);
    _running = shards.map(start_with_own_cache);
    let before = requests_of(None).len();

    let install = |index: usize| {
        let (shard, name) = (
            shards[index % 2],
            format!("split-{}-{index}", shards[index % 2]),
        );
        let spec = json!({"bundleName": bundle, "installNamespace": name});
        (shard, install_in(&t, shard, &name, spec))
    };
    let apps = Vec::from_iter((0..200).map(install));
    for count in (20..=200).step_by(20) {
        until("20 more are Ready", || cluster().ready_instances() >= count);
    }
    for (shard, app) in apps {
        app.ready();
        let map = t.get(&placed(config_map("settings", ""), &app.name));
        assert_eq!(map["metadata"]["labels"][SHARD], shard);
    }

    let of_the_rest = requests_of(None).split_off(before);
    assert_eq!(Vec::from_iter(writes(&of_the_rest)), [""; 0]);
    for shard in shards {
        let requests = requests_of(Some(shard));
        let own = [
            format!("split-{shard}-"),
            format!("/leases/kitbag-{shard}?"),
        ];
        // A create does not name its object.
        let unnamed = ["/events?", "/secrets?", "/namespaces?", "/leases?"];
        let is_own = |write: &&String| {
            own.iter().any(|part| write.contains(part))
                || unnamed.iter().any(|part| write.contains(part))
        };
        let (own, others): (Vec<_>, Vec<_>) = writes(&requests).partition(is_own);
        assert_eq!(others, [""; 0]);
        let count = |part: &str| own.iter().filter(|write| write.contains(part)).count();
        assert_eq!((count("/configmaps?"), count("/namespaces?")), (100, 100));
        assert_eq!(count("/secrets?"), 200);

        let watches = (requests.iter()).filter(|line| line.starts_with("watch /api/v1/"));
        let selected = watches.map(|watch| watch.contains(&format!("shard%3D{shard}")));
        assert_eq!(selected.reduce(|a, b| a && b), Some(true), "{requests:#?}");
        let lease =
            format!("/apis/coordination.k8s.io/v1/namespaces/kitbag-system/leases/kitbag-{shard}");
        assert!(cluster().api.get(&lease)["spec"]["holderIdentity"].is_string());
    }

    let repository = reference.split(['/', ':']).nth(2).unwrap();
    let log = fs::read_to_string(cluster().plane.path("crane.log")).unwrap();
    let manifest = format!("GET /v2/{repository}/manifests/");
    assert_eq!(
        log.matches(&manifest).count(),
        3,
        "one pull for each controller"
    );
}

#[test]
fn relabelling_moves_an_instance_with_no_render_and_no_outage() {
    let _running;
    let t = Test::alone("relabel");
    _running = ["north", "south"].map(start);
    let (login, web) = (
        secret("login", "{{ randAlphaNum 20 }}"),
        deployment("web", 1),
    );
    let once = annotated(
        config_map("once", ""),
        "core.rukpak.io/lifecycle",
        "create-only",
    );
    // An object's own label would hide it from the controller that manages its instance.
    let settings = labelled(config_map("settings", "ours"), Some("elsewhere"));
    let expiring = with(
        job("expiring"),
        json!({"spec": {"ttlSecondsAfterFinished": 600}}),
    );
    let objects = [&login, &web, &once, &settings, &expiring];
    let app = t.install(&t.chart(&objects), json!({}));
    let status = app.wait_ready_with_kubelet();
    let essence = |object: &Value| {
        let live = t.get(object);
        json!([live["metadata"]["uid"], live["spec"], live["data"]])
    };
    let (before, storage) = (objects.map(essence), app.storage());

    for shard in [None, Some("north"), Some("south"), None] {
        move_to(&app, shard);
        for object in objects {
            t.wait(object, |live| {
                live["metadata"]["labels"][SHARD] == json!(shard)
            });
        }
        t.wait_until_idle();
        let seen = requests_of(shard).len();
        t.edit(
            &settings,
            "kubectl-edit",
            json!({"data": {"key": "theirs"}}),
        );
        t.wait(&settings, |live| live["data"]["key"] == "ours");
        let repairs = requests_of(shard).split_off(seen);
        assert!(writes(&repairs).any(|write| write.contains("/configmaps/settings")));

        assert_eq!(
            (objects.map(essence), app.storage()),
            (before.clone(), storage.clone())
        );
        let now = app.status();
        assert_eq!(now["conditions"], status["conditions"]);
        assert_eq!(now["revision"], 1);
    }
}

#[test]
fn a_rollout_that_waits_for_a_hook_goes_on_in_its_new_shard() {
    let _running;
    let t = Test::alone("midway");
    _running = start("upper");
    let (migrate, settings) = (
        hook(
            with(
                job("migrate"),
                json!({"spec": {"ttlSecondsAfterFinished": 0}}),
            ),
            "pre-install",
        ),
        config_map("settings", ""),
    );
    let app = t.install(&t.chart(&[&migrate, &settings]), json!({}));
    let uid = t.appears(&migrate)["metadata"]["uid"].take();
    move_to(&app, Some("upper"));
    let moved = t.wait(&migrate, |live| {
        live["metadata"]["labels"][SHARD] == "upper"
    });
    assert_eq!(moved["metadata"]["uid"], uid);

    // The Job completes and is deleted, as the TTL controller would do.
    t.make_healthy(&migrate);
    t.delete(&migrate);
    assert_eq!(app.ready()["revision"], 1);
    let requests = requests_of(Some("upper"));
    assert_eq!(
        writes(&requests).find(|write| write.contains("/jobs?")),
        None
    );
    assert_eq!(t.get(&settings)["metadata"]["labels"][SHARD], "upper");
}

#[test]
fn an_instance_says_why_its_shard_cannot_load_a_plugin() {
    let _running;
    let t = Test::alone("narrow");
    let flags = ["--shard", "narrow", "--max-plugin-size", "10"];
    _running = (cluster().plane)
        .start_controller(kitbag_binary(), &flags)
        .unwrap();
    let class = Class::of(&t, &rendering(&config_map("made", "")), json!({}));
    let bundle = t.bundle_of(&class.name, &t.directory(&[("any", "file")]), "1");
    let app = install_in(&t, "narrow", "narrow", json!({"bundleName": bundle}));
    assert_has(
        &app.unready("RenderFailed"),
        &["this shard cannot load it", "--max-plugin-size"],
    );
}

#[test]
fn ownership_dependencies_config_and_classes_hold_across_shards() {
    let _running;
    let t = Test::alone("across");
    _running = ["left", "right"].map(start);
    let (shared, web) = (config_map("shared", ""), deployment("web", 1));
    let base = json!({"bundleName": t.bundle(&[&shared, &web])});
    let base = install_in(&t, "left", "across-base", base);
    let values = with(
        config_map("values", ""),
        json!({"data": {"key": "colour: red"}}),
    );
    t.create(&values);
    let spec = json!({
        "bundleName": t.chart(&[&config_map(RELEASE, "{{ .Values.colour }}")]),
        "dependsOn": [base.name],
        "configFrom": [{"configMapRef": {"name": "values", "key": "key"}}],
    });
    let app = install_in(&t, "right", "across-app", spec);
    assert_has(&app.unready("DependencyNotReady"), &["across-base"]);
    base.wait_ready_with_kubelet();
    app.ready();
    t.edit(&values, "kubectl", json!({"data": {"key": "colour: blue"}}));
    t.wait(&config_map(&app.name, ""), |live| {
        live["data"]["key"] == "blue"
    });

    let rival = json!({"bundleName": t.bundle(&[&shared])});
    let rival = install_in(&t, "right", "across-rival", rival);
    assert_has(&rival.unready("OwnershipConflict"), &["across-base"]);
    rival.set(json!({"adoptionPolicy": "AdoptAll"}));
    rival.ready();
    assert_has(&base.unready("OwnershipConflict"), &["across-rival"]);
    assert_eq!(t.get(&shared)["metadata"]["labels"][SHARD], "right");

    let made = config_map("made", "");
    let class = Class::of(&t, &rendering(&made), json!({}));
    let bundle = t.bundle_of(&class.name, &t.directory(&[("any", "file")]), "1");
    install_in(&t, "left", "across-custom", json!({"bundleName": bundle})).ready();
    assert!(t.has(&made));
    let of_shared_kinds = |write: &&String| {
        ["/bundles/", "/provisionerclasses/"]
            .iter()
            .any(|kind| write.contains(kind))
    };
    let requests = [requests_of(Some("left")), requests_of(Some("right"))].concat();
    assert_eq!(writes(&requests).find(of_shared_kinds), None);

    base.delete();
    base.says("across-app");
    app.uninstall();
    base.gone();
    assert!(t.has(&shared) && !t.has(&web));
}
