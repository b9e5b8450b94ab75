//! The one control plane and controller that the tests of a process share.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use kitbag_harness::control_plane::ControlPlane;
use kitbag_harness::process::Server;
use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use super::api::Api;
use super::invariants::Checker;

pub const KITBAG: &str = env!("CARGO_BIN_EXE_kitbag");

pub static WORLD: LazyLock<World> = LazyLock::new(World::start);

pub struct World {
    pub plane: ControlPlane,
    pub api: Api,
    pub(super) checker: Checker,
    pub controller: Mutex<Option<Server>>,
    /// A test that stops the controller, counts its requests or disturbs discovery has this alone.
    pub(super) turns: RwLock<()>,
}

impl World {
    fn start() -> Self {
        let plane = ControlPlane::start().unwrap();
        plane.install_crds(Path::new(KITBAG)).unwrap();
        let api = Api::new(&plane.kubeconfig());
        let world = Self {
            checker: Checker::start(&api),
            api,
            plane,
            controller: Mutex::default(),
            turns: RwLock::default(),
        };
        world.start_controller(&[]);
        world
    }

    /// `kitbag` with the words of `line`, as the cluster's administrator.
    pub fn kitbag(&self, line: &str) -> Command {
        let mut command = Command::new(KITBAG);
        command
            .args(line.split(' '))
            .env("KUBECONFIG", self.plane.kubeconfig())
            .env("KITBAG_CACHE_DIR", self.plane.path("cache"))
            .env("DOCKER_CONFIG", self.plane.path("docker"))
            .stdin(Stdio::null());
        command
    }

    /// With SIGKILL.
    pub fn kill_controller(&self) {
        self.controller.lock().take();
    }

    pub fn start_controller(&self, flags: &[&str]) {
        self.kill_controller();
        *self.controller.lock() = Some(
            self.plane
                .start_controller(Path::new(KITBAG), flags)
                .unwrap(),
        );
    }

    /// Each request of the controller so far but its watches, as a verb and a URI.
    pub fn requests(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.plane.audit_log()).unwrap();
        let entries = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let line = |entry: Value| {
            format!(
                "{} {}",
                entry["verb"].as_str().unwrap(),
                entry["requestURI"].as_str().unwrap()
            )
        };
        entries
            .filter(|entry| entry["verb"] != "watch")
            .map(line)
            .collect()
    }

    /// How many instances are Ready, for the price of no request.
    pub fn ready_instances(&self) -> usize {
        self.checker.ready.lock().len()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.plane.controller_log()).unwrap()
    }
}

pub fn is_write(request: &&String) -> bool {
    !request.starts_with("get ") && !request.starts_with("list ")
}
