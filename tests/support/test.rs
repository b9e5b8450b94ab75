//! One test's part of the world: a name, which is also its namespace and its objects' prefix.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use kitbag_harness::tools;
use serde_json::{Value, json};

use super::api::{self, MERGE, Refusal};
use super::instance::Instance;
use super::objects::{config_map, namespace, ours, with};
use super::world::{KITBAG, WORLD};
use super::{eventually, kubelet, until};

pub struct Test {
    pub name: String,
    instances: RefCell<Vec<String>>,
    counter: Cell<u32>,
    alone: bool,
    _turn: Box<dyn Any>,
}

impl Test {
    /// No name may be the start of another.
    pub fn start(name: &str) -> Self {
        Self::new(name, false, Box::new(WORLD.turns.read()))
    }

    /// With no other test running, and with the usual controller put back afterwards.
    pub fn alone(name: &str) -> Self {
        Self::new(name, true, Box::new(WORLD.turns.write()))
    }

    fn new(name: &str, alone: bool, turn: Box<dyn Any>) -> Self {
        let test = Self {
            name: name.into(),
            instances: RefCell::default(),
            counter: Cell::new(0),
            alone,
            _turn: turn,
        };
        test.create(&namespace(name));
        test
    }

    pub fn unique(&self) -> String {
        self.counter.set(self.counter.get() + 1);
        format!("{}-{}", self.name, self.counter.get())
    }

    pub fn folder(&self, files: &[(&str, &str)]) -> PathBuf {
        let folder = WORLD.plane.path(self.unique());
        for (path, text) in files {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        folder
    }

    pub fn plain_folder(&self, objects: &[&Value]) -> PathBuf {
        self.folder(&[("manifests/all.yaml", &documents(objects))])
    }

    pub fn push(&self, folder: &Path, reference: &str) {
        let mut push = Command::new(KITBAG);
        push.arg("push")
            .arg(folder)
            .arg(format!("oci://{reference}"));
        push.env("KITBAG_CACHE_DIR", WORLD.plane.path("cache")).env(
            "DOCKER_CONFIG",
            WORLD.plane.path(format!("docker-{}", self.name)),
        );
        tools::output(&mut push).unwrap();
    }

    /// Makes a Bundle of an image, and returns its name.
    pub fn bundle_at(&self, class: &str, reference: &str) -> String {
        let name = self.unique();
        self.create(&ours(
            "Bundle",
            &name,
            json!({"provisionerClassName": class, "image": reference}),
        ));
        name
    }

    pub fn reference(&self, tag: &str) -> String {
        format!("{}/{}:{tag}", WORLD.plane.registry(), self.unique())
    }

    pub fn bundle_of(&self, class: &str, folder: &Path, tag: &str) -> String {
        let reference = self.reference(tag);
        self.push(folder, &reference);
        self.bundle_at(class, &reference)
    }

    pub fn versioned(&self, version: &str, objects: &[&Value]) -> String {
        self.bundle_of("core.rukpak.io/plain", &self.plain_folder(objects), version)
    }

    pub fn bundle(&self, objects: &[&Value]) -> String {
        self.versioned("1.0.0", objects)
    }

    pub fn chart_folder(&self, template: &str) -> PathBuf {
        self.folder(&[
            ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
            ("templates/all.yaml", template),
        ])
    }

    pub fn chart(&self, objects: &[&Value]) -> String {
        self.bundle_of("helm", &self.chart_folder(&documents(objects)), "1.0.0")
    }

    pub fn install(&self, bundle: &str, spec: Value) -> Instance {
        self.install_as(&self.unique(), bundle, spec)
    }

    pub fn install_as(&self, name: &str, bundle: &str, spec: Value) -> Instance {
        let spec = with(
            json!({"bundleName": bundle, "installNamespace": self.name}),
            spec,
        );
        self.create_instance(&ours("BundleInstance", name, spec))
    }

    /// It is removed when the test ends.
    pub fn create_instance(&self, instance: &Value) -> Instance {
        let name = api::name(instance);
        self.create(instance);
        self.instances.borrow_mut().push(name.into());
        Instance { name: name.into() }
    }

    pub fn path(&self, object: &Value) -> String {
        format!(
            "{}/{}",
            api::collection(object, &self.name),
            api::name(object)
        )
    }

    /// The object on the cluster, or null.
    pub fn get(&self, object: &Value) -> Value {
        WORLD.api.get(&self.path(object))
    }

    /// Whether it exists and is not being deleted.
    pub fn has(&self, object: &Value) -> bool {
        let live = self.get(object);
        !live.is_null() && live["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn try_create(&self, object: &Value) -> Result<Value, Refusal> {
        let path = format!(
            "{}?fieldManager=kubectl-create",
            api::collection(object, &self.name)
        );
        WORLD.api.send("POST", &path, "application/json", object)
    }

    /// Waits for the kind to be served, if its CRD is new.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        eventually(|| match self.try_create(object) {
            Err((404, message)) => Err(message),
            reply => Ok(reply.unwrap()),
        })
    }

    /// A merge patch by this field manager.
    pub fn edit(&self, object: &Value, manager: &str, patch: Value) {
        WORLD
            .api
            .send(
                "PATCH",
                &format!("{}?fieldManager={manager}", self.path(object)),
                MERGE,
                &patch,
            )
            .unwrap();
    }

    pub fn delete(&self, object: &Value) {
        WORLD
            .api
            .send(
                "DELETE",
                &self.path(object),
                "application/json",
                &json!({"propagationPolicy": "Background"}),
            )
            .unwrap();
    }

    /// Waits for the object, and returns it.
    #[track_caller]
    pub fn appears(&self, object: &Value) -> Value {
        self.wait(object, |live| !live.is_null())
    }

    #[track_caller]
    pub fn wait(&self, object: &Value, fits: impl Fn(&Value) -> bool) -> Value {
        eventually(|| match self.get(object) {
            live if fits(&live) => Ok(live),
            live => Err(format!("{} is {live:#}", self.path(object))),
        })
    }

    /// Waits for the object first.
    #[track_caller]
    pub fn set_status(&self, object: &Value, status: Value) {
        self.appears(object);
        WORLD
            .api
            .send(
                "PATCH",
                &format!("{}/status", self.path(object)),
                MERGE,
                &json!({"status": status}),
            )
            .unwrap();
    }

    #[track_caller]
    pub fn heal(&self, object: &Value) {
        self.set_status(
            object,
            kubelet::healthy(object["kind"].as_str().unwrap(), &self.appears(object)),
        );
    }

    /// Runs kubectl in the test's namespace.
    pub fn kubectl(&self, args: &[&str]) -> String {
        WORLD
            .plane
            .kubectl(&[&["--namespace", &self.name], args].concat())
            .unwrap()
    }

    /// Gives the controller ample time to do what it must not: as long as a whole install takes.
    pub fn let_it_work(&self) {
        let probe = self.install(&self.bundle(&[&config_map(&self.unique(), "")]), json!({}));
        probe.ready();
        probe.uninstall();
    }

    /// Waits until the controller has been silent for a second, and returns its request count.
    pub fn quiet(&self) -> usize {
        assert!(self.alone);
        let mut count = 0;
        until("the controller falls silent", || {
            count = WORLD.requests().len();
            std::thread::sleep(Duration::from_secs(1));
            count == WORLD.requests().len()
        });
        count
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        if self.alone {
            WORLD.start_controller(&[]);
        }
        if std::thread::panicking() {
            let log = WORLD.log();
            let lines: Vec<_> = log
                .lines()
                .filter(|line| {
                    line.contains(&format!("name={}", self.name)) || line.contains("panic")
                })
                .collect();
            eprintln!("the controller's log:\n{}", lines.join("\n"));
        }
        // An instance that keeps retrying would be counted against a later test.
        let instances: Vec<_> = self
            .instances
            .take()
            .into_iter()
            .map(|name| Instance { name })
            .collect();
        for instance in &instances {
            WORLD
                .api
                .send(
                    "PATCH",
                    &instance.path(),
                    MERGE,
                    &json!({"spec": {"deletionPolicy": "Orphan"}}),
                )
                .ok();
            WORLD
                .api
                .send("DELETE", &instance.path(), "application/json", &Value::Null)
                .ok();
        }
        if !std::thread::panicking() {
            instances.iter().for_each(Instance::gone);
            assert_eq!(WORLD.checker.violations(&self.name), [""; 0]);
        }
    }
}

/// Indented, since `}}` would end a template's action.
fn documents(objects: &[&Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object:#}\n"))
        .collect()
}
