//! `cargo xtask demo` installs an example of each format on a control plane of its own.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use kitbag_harness::control_plane::ControlPlane;
use kitbag_harness::tools;
use serde_json::{Value, json};

/// Each is a directory in examples/ and a provisioner class. The demo also uses it as the
/// instance's name and namespace.
const EXAMPLES: [&str; 3] = ["plain", "helm", "registry"];

/// This plugin is already built, so the demo needs no WASM toolchain.
const THIRD_PARTY: &str = "tests/e2e/fixtures/wit-1.0.0-plugin.wasm";

#[derive(clap::Args)]
pub struct Args {
    /// Stay up until Ctrl-C, and print the KUBECONFIG to use
    #[arg(long)]
    keep: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let kitbag = crate::cargo::kitbag()?;
    eprintln!("starting etcd, kube-apiserver, kube-controller-manager and a registry on loopback");
    let plane = ControlPlane::start()?;
    plane.install_crds(&kitbag)?;
    let _controller = plane.start_controller(&kitbag, &[])?;
    eprintln!("pushing and installing the examples");
    let root = crate::workspace_root()?;
    for example in EXAMPLES {
        install(
            &plane,
            &kitbag,
            example,
            &root.join("examples").join(example),
        )?;
    }
    eprintln!("pushing and installing a third-party plugin, and a bundle of its format");
    install_third_party(&plane, &kitbag, &root.join(THIRD_PARTY))?;
    let wait = |condition: &str| {
        plane.kubectl(&[
            "wait",
            "bundleinstances",
            "--all",
            "--timeout=5m",
            condition,
        ])
    };
    wait("--for=condition=Installed")?;
    stand_in_for_kubelet(&plane)?;
    wait("--for=condition=Ready")?;

    let objects = "get deployments,services,configmaps,secrets,serviceaccounts -A -l core.rukpak.io/owner-kind";
    for command in [
        "get provisionerclasses",
        "get bundles",
        "get bundleinstances",
        "get operators",
        objects,
    ] {
        let shown = plane.kubectl(&command.split(' ').collect::<Vec<_>>())?;
        println!("\n$ kubectl {command}\n{}", shown.trim_end());
    }
    println!("\nNo pod runs here: the demo writes the status of Deployments itself.");
    if args.keep {
        println!("\nexport KUBECONFIG={}", plane.kubeconfig().display());
        println!(
            "kubectl: {}\nregistry: {}",
            tools::path("kubectl")?.display(),
            plane.registry()
        );
        println!(
            "controller's log: {}\nCtrl-C stops and removes it all.",
            plane.controller_log().display()
        );
        loop {
            thread::sleep(Duration::from_secs(1));
            // A Deployment may be deleted between the list and the write.
            stand_in_for_kubelet(&plane).ok();
        }
    }
    Ok(())
}

/// Returns a command for kitbag that sees none of the user's clusters, credentials or caches.
fn isolated_kitbag(plane: &ControlPlane, kitbag: &Path) -> Command {
    let mut command = Command::new(kitbag);
    command
        .env("KUBECONFIG", plane.kubeconfig())
        .env("KITBAG_CACHE_DIR", plane.path("cache"))
        .env("DOCKER_CONFIG", plane.path("docker"));
    command
}

fn install_third_party(plane: &ControlPlane, kitbag: &Path, wasm: &Path) -> Result<()> {
    let image = format!("oci://{}/third-party-plugin:1.0.0", plane.registry());
    tools::output(
        isolated_kitbag(plane, kitbag)
            .args(["plugin", "push"])
            .arg(wasm)
            .arg(&image),
    )?;
    tools::output(isolated_kitbag(plane, kitbag).args([
        "plugin",
        "install",
        "third-party",
        &image,
    ]))?;
    let bundle = plane.path("third-party");
    fs::create_dir(&bundle)?;
    fs::write(bundle.join("greeting"), "hello")?;
    install(plane, kitbag, "third-party", &bundle)
}

fn install(plane: &ControlPlane, kitbag: &Path, example: &str, directory: &Path) -> Result<()> {
    let (image, bundle) = (
        format!("{}/{example}:1.0.0", plane.registry()),
        format!("{example}-1.0.0"),
    );
    tools::output(
        isolated_kitbag(plane, kitbag)
            .arg("push")
            .arg(directory)
            .arg(format!("oci://{image}")),
    )?;

    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "core.rukpak.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let items = [
        object(
            "Bundle",
            &bundle,
            json!({"provisionerClassName": example, "image": image}),
        ),
        object(
            "BundleInstance",
            example,
            json!({"bundleName": bundle, "installNamespace": example}),
        ),
    ];
    let file = plane.path("demo.json");
    fs::write(
        &file,
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    )?;
    plane
        .kubectl(&["apply", "-f", &file.to_string_lossy()])
        .map(drop)
}

fn stand_in_for_kubelet(plane: &ControlPlane) -> Result<()> {
    let list: Value =
        serde_json::from_str(&plane.kubectl(&["get", "deployments", "-A", "-ojson"])?)?;
    for deployment in list["items"].as_array().into_iter().flatten() {
        let (meta, count) = (&deployment["metadata"], &deployment["spec"]["replicas"]);
        if deployment["status"]["observedGeneration"] != meta["generation"] {
            let patch = json!({"status": {
                "observedGeneration": meta["generation"], "replicas": count,
                "updatedReplicas": count, "readyReplicas": count, "availableReplicas": count,
            }});
            let text = |field: &str| meta[field].as_str().unwrap_or_default();
            let (name, namespace, patch) = (text("name"), text("namespace"), patch.to_string());
            plane.kubectl(&[
                "patch",
                "deployment",
                name,
                "-n",
                namespace,
                "--subresource=status",
                "-p",
                &patch,
            ])?;
        }
    }
    Ok(())
}
