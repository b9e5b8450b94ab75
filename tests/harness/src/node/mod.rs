//! Runs a Kubernetes cluster of one node, with real pods, Services, DNS and volumes.
//!
//! The cluster needs no container engine and no privileges, as `namespaces` explains. Its network
//! has no route out, so its addresses and ports are fixed. [`Node::command`] runs a program inside
//! that network.

mod namespaces;
mod toolbox;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail};

use self::namespaces::{Namespaces, TOOLS};
use crate::process::TempDirectory;
use crate::tools;

/// Pods can reach the node at this address too. The files in `config` repeat it.
pub const ADDRESS: &str = "10.200.0.1";

/// Pods reach the registry at this address, over plain HTTP.
pub const REGISTRY: &str = "10.200.0.1:5000";

/// A pod's `image` names the registry by this address, because containerd expects no TLS of
/// `localhost`.
pub const IMAGES: &str = "localhost:5000";

/// This variable tells a [`Node::command`] the directory of [`Node::path`].
pub const DIRECTORY_VARIABLE: &str = "KITBAG_NODE";

const SERVICES: &str = "10.201.0.0/16";
const START_TIMEOUT: Duration = Duration::from_secs(180);

const PACKAGES: [&str; 6] = [
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "nftables",
    "runc",
];

/// The servers work in this directory of the node's own file system.
const HOME: &str = "/run/node";

const CONFIG: [(&str, &str); 5] = [
    ("Corefile", include_str!("config/Corefile")),
    ("containerd.toml", include_str!("config/containerd.toml")),
    ("kubeconfig", include_str!("config/kubeconfig.yaml")),
    ("kubelet.yaml", include_str!("config/kubelet.yaml")),
    (
        "networks/pods.conflist",
        include_str!("config/pods.conflist"),
    ),
];

pub struct Node {
    /// This field is dropped first, which ends the servers.
    namespaces: Namespaces,
    servers: Vec<Server>,
    /// The programs on the node run with these variables.
    environment: [(&'static str, String); 3],
    directory: TempDirectory,
}

struct Server {
    program: &'static str,
    process: Child,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.wait().ok();
    }
}

impl Node {
    /// Starts the node, and returns once pods can be created. The registry then holds `toolbox:1`.
    pub fn start() -> Result<Self> {
        let pinned = tools::pinned()?;
        let extra = tools::environment("node", include_str!("../../node.yml"))?;
        let debian = tools::debian_tree("node-debian", &PACKAGES)?;
        let mut node = Self {
            namespaces: Namespaces::create(&[&pinned, &extra, &debian])?,
            servers: Vec::new(),
            environment: environment(&pinned, &extra, &debian)?,
            directory: TempDirectory::new()?,
        };
        node.prepare(&debian)?;
        node.start_control_plane()?;

        // Debian has moved its programs from /bin to /usr/bin.
        let places = ["usr/bin/busybox", "bin/busybox"].map(|path| debian.join(path));
        let busybox = (places.iter().find(|path| path.exists())).context("find busybox")?;
        node.push_toolbox(busybox, &extra.join("bin/socat"))?;
        node.start_kubelet()?;
        Ok(node)
    }

    /// Returns a path in the directory that holds the servers' logs and is deleted with the node.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.join(name)
    }

    /// Returns a command that runs in the node's network and ends with the node at the latest. It
    /// has the cluster's kubeconfig, and none of the user's credentials, caches or proxies.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.namespaces.beside(program);
        command
            .env(DIRECTORY_VARIABLE, self.path(""))
            .env("KUBECONFIG", self.path("kubeconfig"))
            .env("KUBECACHEDIR", self.path("kubectl-cache"))
            .env("KITBAG_CACHE_DIR", self.path("kitbag-cache"))
            .env("DOCKER_CONFIG", self.path("docker"));
        for name in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        command
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        tools::output(self.command(tools::path("kubectl")?).args(args))
    }

    pub fn apply(&self, objects: &str) -> Result<()> {
        let file = self.path("objects.yaml");
        fs::write(&file, objects)?;
        self.kubectl(&["apply", "--server-side", "-f", &file.to_string_lossy()])
            .map(drop)
    }

    /// Pushes an image archive as `name`, which is a repository and a tag. Returns the reference
    /// for a pod's `image`.
    pub fn push(&self, archive: &Path, name: &str) -> Result<String> {
        let image = format!("{IMAGES}/{name}");
        self.crane(&["push", &archive.to_string_lossy(), &image])?;
        Ok(image)
    }

    /// Returns the last lines of each server's log.
    pub fn logs(&self) -> String {
        let tail = |server: &Server| {
            let log = fs::read_to_string(self.log(server.program)).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(15)..].join("\n");
            format!("--- {}\n{last}\n", server.program)
        };
        self.servers.iter().map(tail).collect()
    }

    fn prepare(&self, debian: &Path) -> Result<()> {
        // The bridge has no ports; it only holds the address. Packets for a Service need a route
        // before kube-proxy's rules see them. There is no default route.
        self.shell(&format!(
            "mkdir -p {HOME}/networks
            ln -s {}/usr/lib/cni {HOME}/cni
            busybox hostname node
            ip link set lo up
            ip link add node up type bridge
            ip address add {ADDRESS}/32 dev node
            ip route add {SERVICES} dev node
            echo 1 >/proc/sys/net/ipv4/ip_forward",
            seen_from_inside(debian)?
        ))?;
        let key = tools::evaluate("genPrivateKey \"ecdsa\"")?;
        let credentials = [
            ("accounts.key", key.as_str()),
            // Nothing outside the node's network can reach the API server.
            ("tokens.csv", "admin,admin,admin,system:masters"),
        ];
        for (name, text) in CONFIG.into_iter().chain(credentials) {
            self.shell(&format!("cat >{HOME}/{name} <<'END'\n{text}\nEND"))?;
        }
        Ok(())
    }

    fn start_control_plane(&mut self) -> Result<()> {
        self.serve("crane", "registry serve --address=:5000")?;
        self.serve("etcd", "--data-dir=etcd --unsafe-no-fsync")?;
        self.serve("kube-apiserver", &format!(
            "--etcd-servers=http://127.0.0.1:2379 --advertise-address={ADDRESS} --cert-dir=. \
             --token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range={SERVICES} \
             --service-account-issuer=https://{ADDRESS} --service-account-key-file=accounts.key \
             --service-account-signing-key-file=accounts.key --kubelet-preferred-address-types=InternalIP"
        ))?;
        self.wait("the API server", |node| {
            // The server makes its own certificate, which the kubeconfig expects beside itself.
            for name in ["apiserver.crt", "kubeconfig"] {
                fs::write(node.path(name), node.shell(&format!("cat {HOME}/{name}"))?)?;
            }
            node.kubectl(&["get", "--raw=/readyz"])
        })?;
        let client = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false";
        self.serve("kube-scheduler", client)?;
        self.serve("kube-controller-manager", &format!(
            "{client} --root-ca-file=apiserver.crt --enable-hostpath-provisioner --flex-volume-plugin-dir=volume-plugins \
             --kube-api-qps=500 --kube-api-burst=500"
        ))?;
        self.apply(include_str!("config/storage.yaml"))
    }

    fn push_toolbox(&self, busybox: &Path, socat: &Path) -> Result<()> {
        let (layer, image) = (self.path("toolbox.tar"), format!("{IMAGES}/toolbox:1"));
        toolbox::write_layer(busybox, socat, &layer)?;
        let layer = layer.to_string_lossy();
        self.crane(&["append", "--oci-empty-base", "-f", &layer, "-t", &image])?;
        let platform = match env::consts::ARCH {
            "x86_64" => "--set-platform=linux/amd64",
            "aarch64" => "--set-platform=linux/arm64",
            other => bail!("no image is built for {other}"),
        };
        // With this command, the toolbox also serves as the sandbox image of each pod.
        let settings = ["--cmd=/bin/sleep,inf", "--env=LD_LIBRARY_PATH=/lib"];
        self.crane(&["mutate", &image, platform, settings[0], settings[1]])
    }

    fn start_kubelet(&mut self) -> Result<()> {
        self.serve("containerd", "--config=containerd.toml")?;
        self.wait("containerd", |node| {
            node.shell("test -S /run/containerd/containerd.sock")
        })?;
        self.serve(
            "kubelet",
            &format!("--config=kubelet.yaml --kubeconfig=kubeconfig --node-ip={ADDRESS}"),
        )?;
        self.wait("the node", |node| {
            node.kubectl(&["wait", "node/node", "--for=condition=Ready", "--timeout=5s"])
        })?;
        // The zeros leave the connection tracker's settings alone, some of which are the machine's.
        self.serve(
            "kube-proxy",
            "--kubeconfig=kubeconfig --proxy-mode=nftables --conntrack-max-per-core=0 \
             --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0",
        )?;
        self.serve("coredns", "-conf Corefile")?;
        self.wait("Services and DNS", |node| {
            node.shell(&format!(
                "nft list table ip kube-proxy | grep -q default/kubernetes
                busybox nslookup -type=a kubernetes.default.svc.cluster.local {ADDRESS}"
            ))
        })?;
        self.wait("the default service account", |node| {
            node.kubectl(&["get", "serviceaccount", "default"])
        })
    }

    fn crane(&self, args: &[&str]) -> Result<()> {
        tools::output(self.command(tools::path("crane")?).args(args)).map(drop)
    }

    fn inside(&self, program: &str) -> Command {
        let mut command = self.namespaces.inside(program);
        command.env_clear().envs(self.environment.clone());
        command.stdin(Stdio::null());
        command
    }

    fn shell(&self, script: &str) -> Result<String> {
        tools::output(self.inside("sh").args(["-ec", script]))
    }

    fn log(&self, program: &str) -> PathBuf {
        self.path(format!("{program}.log"))
    }

    fn serve(&mut self, program: &'static str, args: &str) -> Result<()> {
        let log = File::create(self.log(program))?;
        let script = format!("umask 022; cd {HOME}; exec {program} {args}");
        let mut command = self.inside("sh");
        command.args(["-ec", &script]);
        let process = command.stdout(log.try_clone()?).stderr(log).spawn()?;
        self.servers.push(Server { program, process });
        Ok(())
    }

    /// Waits until `check` succeeds, and gives up early if a server has ended.
    fn wait(&mut self, what: &str, check: impl Fn(&Self) -> Result<String>) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        while let Err(error) = check(self) {
            for index in 0..self.servers.len() {
                if let Some(status) = self.servers[index].process.try_wait()? {
                    let program = self.servers[index].program;
                    bail!("{program} has ended with {status}\n{}", self.logs());
                }
            }
            if Instant::now() > deadline {
                bail!("gave up waiting for {what}: {error:#}\n{}", self.logs());
            }
            thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }
}

/// Returns the variables with which the node's programs find each other and their libraries.
fn environment(pinned: &Path, extra: &Path, debian: &Path) -> Result<[(&'static str, String); 3]> {
    let (pinned, extra) = (seen_from_inside(pinned)?, seen_from_inside(extra)?);
    let debian = seen_from_inside(debian)?;
    let programs = format!(
        "{pinned}/bin:{extra}/bin:{debian}/usr/bin:{debian}/usr/sbin:{debian}/bin:/usr/bin:/usr/sbin:/bin:/sbin"
    );
    let libraries = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let libraries = format!("{debian}/usr/{libraries}:{debian}/{libraries}");
    Ok([
        ("HOME", HOME.into()),
        ("PATH", programs),
        ("LD_LIBRARY_PATH", libraries),
    ])
}

/// Returns the path that a directory of the tool cache has on the node.
fn seen_from_inside(directory: &Path) -> Result<String> {
    let name = directory.strip_prefix(tools::cache()?)?;
    Ok(format!("{TOOLS}/{}", name.display()))
}
