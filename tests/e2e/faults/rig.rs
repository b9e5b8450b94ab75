//! A control plane of these tests' own, and a controller that reaches it only through proxies.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use kitbag_harness::control_plane::ControlPlane;
use kitbag_harness::process::Server;
use kitbag_harness::tools;
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::proxy::Proxy;
use crate::support::api::{self, Api, MERGE};
use crate::support::instance::INSTANCES;
use crate::support::invariants::Checker;
use crate::support::objects::{ours, with};
use crate::support::world::KITBAG;
use crate::support::{eventually, kubelet};

/// With four digits, the name of an instance and of its namespace.
pub const CASE: &str = "case-";

static RIG: LazyLock<Mutex<Rig>> = LazyLock::new(|| Mutex::new(Rig::start()));

pub struct Rig {
    pub api: Api,
    /// In front of the API server.
    pub proxy: Proxy,
    pub registry: Proxy,
    pub random: fastrand::Rng,
    /// The controller's cache folder from its next start.
    pub cache: PathBuf,
    controller: Option<Server>,
    checker: Checker,
    log: PathBuf,
    names: u32,
    plane: ControlPlane,
}

/// One test's use of the rig.
pub struct Turn(MutexGuard<'static, Rig>);

fn seed() -> u64 {
    std::env::var("KITBAG_SEED").map_or(1, |seed| seed.parse().expect("KITBAG_SEED is a number"))
}

impl Rig {
    /// Waits for other tests, and starts a controller with no fault in its way.
    pub fn take() -> Turn {
        let mut rig = RIG.lock();
        rig.kill();
        rig.registry.heal();
        rig.proxy.stall_watches(None);
        rig.random = fastrand::Rng::with_seed(seed());
        rig.cache = rig.plane.path("cache");
        rig.log = rig.new_path();
        rig.revive();
        Turn(rig)
    }

    fn start() -> Self {
        let plane = ControlPlane::start().unwrap();
        plane.install_crds(Path::new(KITBAG)).unwrap();
        let api = Api::new(&plane.kubeconfig());
        let mut file = Kubeconfig::read_from(plane.kubeconfig()).unwrap();
        let options = KubeConfigOptions::default();
        let server = api
            .runtime
            .block_on(kube::Config::from_custom_kubeconfig(file.clone(), &options));
        let proxy = Proxy::start(&api.runtime, server.unwrap());
        let cluster = json!({"server": format!("http://{}", proxy.address)});
        file.clusters[0].cluster = serde_json::from_value(cluster).unwrap();
        fs::write(plane.path("proxied"), format!("---\n{}", json!(file))).unwrap();
        let registry = kube::Config::new(format!("http://{}", plane.registry()).parse().unwrap());
        Self {
            registry: Proxy::start(&api.runtime, registry),
            checker: Checker::start(&api),
            random: fastrand::Rng::with_seed(seed()),
            cache: PathBuf::new(),
            log: PathBuf::new(),
            controller: None,
            names: 0,
            api,
            proxy,
            plane,
        }
    }

    /// With SIGKILL. What the proxy held of it is lost.
    pub fn kill(&mut self) {
        self.controller = None;
        self.proxy.quiet();
        self.proxy.heal();
    }

    pub fn revive(&mut self) {
        self.revive_as(Command::new(KITBAG));
    }

    /// Starts the controller by a command that ends in the path of `kitbag`.
    pub fn revive_as(&mut self, mut command: Command) {
        command.args(["controller", "--cache-dir"]).arg(&self.cache);
        command.env("KUBECONFIG", self.plane.path("proxied"));
        command.env("DOCKER_CONFIG", self.plane.path("docker"));
        self.controller = Some(Server::start(&command, &self.log).unwrap());
    }

    /// Another controller, with no proxy before the API server.
    pub fn start_shard(&self, name: &str) -> Server {
        let started = (self.plane).start_controller(Path::new(KITBAG), &["--shard", name]);
        started.unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// `meanwhile` runs while the API server is down.
    pub fn restart_api_server(&mut self, meanwhile: impl FnOnce(&Proxy)) {
        self.check_statuses();
        self.plane
            .restart_api_server(|| meanwhile(&self.proxy))
            .unwrap();
        // The old one may miss a status, and take the next for a breach.
        self.checker = Checker::start(&self.api);
    }

    fn check_statuses(&self) {
        assert_eq!(self.checker.take_violations(), [""; 0]);
    }

    pub fn new_name(&mut self) -> String {
        self.names += 1;
        format!("{CASE}{:04}", self.names)
    }

    pub fn new_path(&mut self) -> PathBuf {
        let name = self.new_name();
        self.plane.path(name)
    }

    /// Pushes files, and makes a Bundle that is pulled through the proxy.
    pub fn bundle(&mut self, name: &str, class: &str, files: &[(&str, &str)]) {
        let folder = self.new_path();
        for (path, text) in files {
            fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
            fs::write(folder.join(path), text).unwrap();
        }
        let mut push = Command::new(KITBAG);
        push.arg("push")
            .arg(folder)
            .arg(format!("oci://{}/{name}:1.0.0", self.plane.registry()));
        push.env("KITBAG_CACHE_DIR", self.plane.path("pushes"));
        tools::output(push.env("DOCKER_CONFIG", self.plane.path("docker"))).unwrap();
        let image = format!("{}/{name}:1.0.0", self.registry.address);
        self.create(&ours(
            "Bundle",
            name,
            json!({"provisionerClassName": class, "image": image}),
        ));
    }

    pub fn bundle_status(&self, name: &str) -> Value {
        self.api
            .get(&format!("/apis/core.rukpak.io/v1alpha1/bundles/{name}"))["status"]
            .take()
    }

    /// It rolls back on failure, so that a fault that is taken for one shows in the outcome.
    pub fn install(&self, name: &str, bundle: &str, spec: Value) {
        let usual =
            json!({"bundleName": bundle, "installNamespace": name, "rollbackOnFailure": true});
        self.create(&ours("BundleInstance", name, with(usual, spec)));
    }

    pub fn create(&self, object: &Value) {
        let path = api::collection(object, "");
        self.api
            .send("POST", &path, "application/json", object)
            .unwrap();
    }

    pub fn patch(&self, path: &str, patch: Value) {
        let path = format!("{path}?fieldManager=kubectl");
        self.api.send("PATCH", &path, MERGE, &patch).unwrap();
    }

    pub fn delete(&self, path: &str) {
        self.api
            .send("DELETE", path, "application/json", &Value::Null)
            .unwrap();
    }

    /// Waits until each of these instances fits, with the kubelet's stand-in at work. One that does
    /// not exist is null. Time runs out only while none gets there.
    #[track_caller]
    pub fn wait(&self, names: &[&str], fits: impl Fn(&str, &Value) -> bool) {
        let mut left = usize::MAX;
        while left > 0 {
            left = eventually(|| {
                let all = self.api.list(INSTANCES);
                let find = |name: &str| all.iter().find(|instance| api::name(instance) == name);
                let found = names
                    .iter()
                    .map(|name| (*name, find(name).unwrap_or(&Value::Null)));
                let late: Vec<_> = found
                    .filter(|(name, instance)| !fits(name, instance))
                    .collect();
                late.iter().for_each(|(_, instance)| self.tend(instance));
                match late.first().filter(|_| late.len() >= left) {
                    Some((name, instance)) => Err(format!("{name} has {:#}", instance["status"])),
                    None => Ok(late.len()),
                }
            });
        }
    }

    /// Waits until each is Ready.
    #[track_caller]
    pub fn ready(&self, names: &[&str]) {
        self.wait(names, |_, instance| is(instance, "Ready"));
    }

    #[track_caller]
    pub fn uninstall(&self, names: &[&str]) {
        names
            .iter()
            .for_each(|name| self.delete(&instance_path(name)));
        self.wait(names, |_, instance| instance.is_null());
    }

    /// Makes healthy only what the status waits for, so that each run makes the same requests.
    fn tend(&self, instance: &Value) {
        let objects = instance["status"]["objects"]
            .as_array()
            .into_iter()
            .flatten();
        for object in objects.filter(|object| object["health"] == "InProgress") {
            let text = |field: &str| object[field].as_str().unwrap_or_default();
            let version = match text("kind") {
                "Job" => "batch/v1",
                "Deployment" => "apps/v1",
                "PersistentVolumeClaim" => "v1",
                _ => continue,
            };
            let shape = json!({"apiVersion": version, "kind": text("kind")});
            let path = format!(
                "{}/{}",
                api::collection(&shape, text("namespace")),
                text("name")
            );
            let live = self.api.get(&path);
            let status = with(
                live["status"].clone(),
                kubelet::healthy(text("kind"), &live),
            );
            if !live.is_null() && status != live["status"] {
                let (path, patch) = (
                    format!("{path}/status?fieldManager=kubelet"),
                    json!({"status": status}),
                );
                // It may have been deleted since it was read.
                self.api.send("PATCH", &path, MERGE, &patch).ok();
            }
        }
    }
}

pub fn instance_path(name: &str) -> String {
    format!("{INSTANCES}/{name}")
}

/// The path of an object of the core group in an instance's namespace.
pub fn object_path(instance: &str, object: &str) -> String {
    format!("/api/v1/namespaces/{instance}/{object}")
}

/// Whether a condition is True for the present spec.
pub fn is(instance: &Value, kind: &str) -> bool {
    let condition = crate::support::invariants::condition(&instance["status"], kind);
    condition["status"] == "True"
        && condition["observedGeneration"] == instance["metadata"]["generation"]
}

impl Deref for Turn {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.0
    }
}

impl DerefMut for Turn {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.0
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.controller = None;
        if !std::thread::panicking() {
            return self.check_statuses();
        }
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(30)..].join("\n");
        eprintln!(
            "the end of the controller's log:\n{end}\nKITBAG_SEED={}",
            seed()
        );
        // What is left would keep the controller of a later test busy.
        for instance in self.api.list(INSTANCES) {
            let (path, patch) = (
                instance_path(api::name(&instance)),
                json!({"metadata": {"finalizers": null}}),
            );
            self.api.send("PATCH", &path, MERGE, &patch).ok();
            self.api
                .send("DELETE", &path, "application/json", &Value::Null)
                .ok();
        }
        self.checker.take_violations();
    }
}
