//! Tests what `kitbag manifests` prints, from installing it to removing it.

use std::process::Command;
use std::{env, fs};

use kitbag_harness::control_plane::ControlPlane;
use kitbag_harness::process::Server;
use kitbag_harness::tools;
use kitbag_test_support::cluster::start_control_plane;
use kitbag_test_support::kitbag_binary;
use kitbag_test_support::objects::*;
use kitbag_test_support::{assert_has, until};
use serde_json::{Value, json};

use super::{Controller, checkout, manifests, printed};

const SYSTEM: &str = "--namespace=kitbag-system";

/// A control plane without kitbag's CRDs.
struct Cluster(ControlPlane);

impl Cluster {
    fn kubectl(&self, args: &[&str]) -> String {
        self.0.kubectl(args).unwrap()
    }

    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.kubectl(&[args, &["-o=json"]].concat())).unwrap()
    }

    fn apply(&self, text: impl ToString) -> anyhow::Result<String> {
        let file = self.0.path("apply.yaml");
        fs::write(&file, text.to_string())?;
        self.0
            .kubectl(&["apply", "--server-side", "-f", file.to_str().unwrap()])
    }

    /// Runs the first block of commands under a heading of the manual.
    fn follow(&self, heading: &str) {
        let manual = fs::read_to_string(checkout("docs/guides/run-the-controller.md")).unwrap();
        let (_, section) = manual.split_once(&format!("\n## {heading}\n")).unwrap();
        let (_, block) = section.split_once("```sh\n").unwrap();
        let (script, _) = block.split_once("```").unwrap();
        let programs = [kitbag_binary().to_owned(), tools::path("kubectl").unwrap()];
        let directories = programs.map(|program| program.parent().unwrap().to_owned());
        let path = env::var_os("PATH").unwrap();
        let path = env::join_paths(directories.into_iter().chain(env::split_paths(&path)));
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env("PATH", path.unwrap());
        shell.env("KUBECONFIG", self.0.kubeconfig());
        tools::output(shell.env("KUBECACHEDIR", self.0.path("kubectl-cache"))).unwrap();
    }

    /// Runs the pod's command, with its ServiceAccount's token and no other credential.
    fn run_pod(&self) -> Controller {
        let deployment = self.json(&["get", SYSTEM, "deployment", "kitbag"]);
        let pod = &deployment["spec"]["template"]["spec"];
        let token = self.kubectl(&[
            "create",
            "token",
            SYSTEM,
            pod["serviceAccountName"].as_str().unwrap(),
        ]);
        let mut config = self.json(&["config", "view", "--raw"]);
        config["users"][0]["user"] = json!({"token": token.trim()});
        fs::write(self.0.path("pod"), config.to_string()).unwrap();

        let container = &pod["containers"][0];
        let cache = format!("--cache-dir={}", self.0.path("cache").display());
        let controller = Controller::start_with(|address| {
            let mut command = Command::new(kitbag_binary());
            for arg in container["args"].as_array().unwrap() {
                command.arg(match arg.as_str().unwrap() {
                    "--metrics-addr=:8080" => address,
                    "--cache-dir=/var/cache/kitbag" => &cache,
                    arg => arg,
                });
            }
            command.env("KUBECONFIG", self.0.path("pod"));
            command.env("DOCKER_CONFIG", self.0.path("docker"));
            Server::start(&command, &self.0.controller_log()).unwrap()
        });
        for probe in ["livenessProbe", "readinessProbe"] {
            let path = container[probe]["httpGet"]["path"].as_str().unwrap();
            assert_eq!(controller.code(path), Some(200));
        }
        controller
    }

    fn install(&self, name: &str, objects: &[Value]) {
        let file = self.0.path("bundle.yaml");
        let documents: String = objects
            .iter()
            .map(|object| format!("---\n{object}\n"))
            .collect();
        fs::write(&file, documents).unwrap();
        let image = format!("{}/{name}:1.0.0", self.0.registry());
        let mut push = Command::new(kitbag_binary());
        push.arg("push").arg(file).arg(format!("oci://{image}"));
        push.env("KITBAG_CACHE_DIR", self.0.path("cache"));
        tools::output(push.env("DOCKER_CONFIG", self.0.path("docker"))).unwrap();
        self.apply(ours(
            "Bundle",
            name,
            json!({"provisionerClassName": "plain", "image": image}),
        ))
        .unwrap();
        self.apply(ours(
            "BundleInstance",
            name,
            json!({"bundleName": name, "installNamespace": name}),
        ))
        .unwrap();
        self.kubectl(&[
            "wait",
            "--for=condition=Installed",
            "--timeout=90s",
            "bundleinstance",
            name,
        ]);
    }

    /// Returns the metadata of the objects in the removal test's bundle.
    fn installed(&self) -> Vec<Value> {
        let names = [
            "configmap/a",
            "secret/login",
            "deployment/web",
            "clusterrole/shop",
            "crd/widgets.shop.test",
        ];
        let list = self.json(&[&["get", "--namespace=shop"], &names[..]].concat());
        let items = list["items"].as_array().unwrap().iter();
        items.map(|object| object["metadata"].clone()).collect()
    }
}

fn assert_restricted(cluster: &Cluster) {
    cluster.kubectl(&[
        "label",
        "namespace",
        "kitbag-system",
        "pod-security.kubernetes.io/enforce=restricted",
    ]);
    let deployment = cluster.json(&["get", SYSTEM, "deployment", "kitbag"]);
    let spec = &deployment["spec"]["template"]["spec"];
    let pod = |name, spec| {
        placed(
            object("v1", "Pod", name, json!({"spec": spec})),
            "kitbag-system",
        )
    };
    let mut lax = spec.clone();
    lax["securityContext"].take();
    let refusal = cluster.apply(pod("lax", &lax)).unwrap_err();
    assert_has(&refusal.to_string(), &["violates PodSecurity"]);
    cluster.apply(pod("kitbag", spec)).unwrap();
}

fn assert_monitoring_applies(cluster: &Cluster) {
    let group = "monitoring.coreos.com";
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        let plural = kind.to_lowercase() + "s";
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        let name = format!("{plural}.{group}");
        cluster
            .apply(object(
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                &name,
                json!({"spec": spec}),
            ))
            .unwrap();
        until("it is served", || {
            cluster.0.kubectl(&["get", &name]).is_ok()
        });
    }
    cluster
        .apply(tools::output(&mut manifests(&["--monitoring"])).unwrap())
        .unwrap();
    let prometheus = "--as=system:serviceaccount:monitoring:prometheus-k8s";
    let list = |kinds| cluster.0.kubectl(&["get", SYSTEM, prometheus, kinds]);
    assert_has(
        &list("services,endpoints,endpointslices,pods").unwrap(),
        &["kitbag-metrics"],
    );
    assert_has(&list("secrets").unwrap_err().to_string(), &["forbidden"]);
}

fn shop() -> [Value; 5] {
    [
        config_map("a", "1"),
        secret("login", "x"),
        deployment("web", 1),
        role("ClusterRole", "shop", &["pods"], &["get"]),
        crd("shop"),
    ]
}

fn uids(all: &[Value]) -> Vec<Value> {
    all.iter().map(|meta| meta["uid"].clone()).collect()
}

#[test]
fn the_manifests_run_a_controller_whose_removal_leaves_all_it_installed() {
    let cluster = Cluster(start_control_plane());
    cluster.follow("Installing");
    assert_restricted(&cluster);
    assert_monitoring_applies(&cluster);
    let objects = shop();
    let controller = cluster.run_pod();
    cluster.install("shop", &objects);
    let before = cluster.installed();
    assert_eq!(before[0]["ownerReferences"][0]["name"], "shop");

    cluster.follow("Removing");
    drop(controller);
    assert!(
        !cluster
            .kubectl(&["get", "crds", "-o=name"])
            .contains("rukpak")
    );
    let ours = "--selector=app.kubernetes.io/name=kitbag";
    assert_eq!(
        cluster.kubectl(&["get", SYSTEM, ours, "deployments,clusterrolebindings"]),
        ""
    );
    let after = cluster.installed();
    assert_eq!(uids(&after), uids(&before));
    // Nothing is left for the garbage collector to act on later.
    for meta in after {
        assert!(
            meta["ownerReferences"].is_null() && meta["deletionTimestamp"].is_null(),
            "{meta}"
        );
    }

    cluster.follow("Installing");
    cluster.kubectl(&["delete", SYSTEM, "lease", "kitbag"]);
    let _controller = cluster.run_pod();
    cluster.install("shop", &objects);
    assert_eq!(uids(&cluster.installed()), uids(&before));
}

#[test]
fn deleting_all_the_manifests_leaves_what_is_installed_and_a_new_kitbag_carries_on() {
    let cluster = Cluster(start_control_plane());
    cluster.follow("Installing");
    let controller = cluster.run_pod();
    cluster.install("shop", &shop());
    let before = uids(&cluster.installed());
    let file = cluster.0.path("manifests.yaml");
    fs::write(&file, tools::output(&mut manifests(&[])).unwrap()).unwrap();
    // This deletes the controller's permissions too, so it may be unable to release the instance.
    cluster.kubectl(&["delete", "--wait=false", "-f", file.to_str().unwrap()]);
    until("the namespace is gone", || {
        !(cluster.kubectl(&["get", "namespaces", "-o=name"])).contains("kitbag-system")
    });
    drop(controller);
    assert_eq!(uids(&cluster.installed()), before);

    cluster.follow("Installing");
    let _controller = cluster.run_pod();
    until("the old instance is gone", || {
        let found = cluster.0.kubectl(&["get", "bundleinstance", "shop"]);
        found.is_err()
    });
    let after = cluster.installed();
    assert_eq!(uids(&after), before);
    assert!(
        after
            .iter()
            .all(|meta| meta["ownerReferences"].is_null() && meta["deletionTimestamp"].is_null())
    );
}

#[test]
fn the_crds_directory_is_fresh() {
    let generated = tools::output(&mut manifests(&["--crds-only"])).unwrap();
    let checked_in = fs::read_to_string(checkout("crds/kitbag.yaml")).unwrap();
    assert!(generated == checked_in, "run `cargo xtask crds`");
}

#[test]
fn the_deploy_directory_is_fresh() {
    let checked_in = fs::read_to_string(checkout("deploy/kitbag.yaml")).unwrap();
    assert!(
        tools::output(&mut manifests(&[])).unwrap() == checked_in,
        "run `cargo xtask crds`"
    );
}

#[test]
fn flags_reach_the_deployment() {
    let flags = "-n ops --image registry.example/k:1 --image-pull-policy Always --image-pull-secret pull --replicas 2 -- --log-format json";
    let flags: Vec<_> = flags.split(' ').collect();
    let text = tools::output(&mut manifests(&[&["--monitoring"], &flags[..]].concat())).unwrap();
    assert!(!text.contains("kitbag-system"));
    let deployment = printed(&mut manifests(&flags), "Deployment");
    let pod = &deployment["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert_eq!(
        json!([
            deployment["spec"]["replicas"],
            pod["imagePullSecrets"],
            container["image"],
            container["imagePullPolicy"]
        ]),
        json!([2, [{"name": "pull"}], "registry.example/k:1", "Always"])
    );
    assert_has(
        &container["args"].to_string(),
        &["--system-namespace=ops", r#""--log-format","json"]"#],
    );
}

#[test]
fn bad_flags_print_a_cause_and_no_objects() {
    let cases: [(&[&str], &str); 7] = [
        (&["-n", "Ops"], "lower-case"),
        (&["--image", "a b"], "expected an image"),
        (
            &["--", "--no-such"],
            "the controller's flags: unexpected argument '--no-such'",
        ),
        (
            &["--", "--metrics-addr=:9"],
            "cannot be used multiple times",
        ),
        (&["--prometheus-label=a=b"], "--monitoring"),
        (
            &["--monitoring", "--runbook-url-template=a"],
            "exactly one %s",
        ),
        (
            &["--monitoring", "--runbook-url-template=%s/%s"],
            "exactly one %s",
        ),
    ];
    for (flags, cause) in cases {
        let output = manifests(flags).output().unwrap();
        assert!(
            !output.status.success() && output.stdout.is_empty(),
            "{flags:?}"
        );
        assert_has(&String::from_utf8_lossy(&output.stderr), &[cause]);
    }
}
