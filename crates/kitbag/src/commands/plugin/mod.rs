//! `kitbag plugin`: takes a provisioner plugin from an empty folder to a cluster.

mod build;
mod check;
mod choice;
mod install;
mod list;
mod new;
mod push;
mod wasm;

use anyhow::anyhow;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

pub use self::choice::Choice;
pub use self::wasm::Wasm;
use crate::output::log as terminal;
use kitbag_api::{ConditionKind, ProvisionerClass};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a plugin project, with a sample bundle and tests
    New(new::Args),
    /// Build a Rust or Python project into a WASM component
    Build(build::Args),
    /// Check that a component can run as a plugin, and show what it imports
    Check(check::Args),
    /// Push a plugin to a registry, as a Wasm OCI artifact
    Push(push::Args),
    /// Make or update a ProvisionerClass, and wait until it is ready
    Install(install::Args),
    /// List the provisioner classes of a cluster
    List(list::Args),
}

pub fn run(command: Command) -> anyhow::Result<()> {
    terminal::init_logging();
    match command {
        Command::New(args) => new::run(&args),
        Command::Build(args) => build::run(args),
        Command::Check(args) => check::run(&args),
        Command::Push(args) => push::run(&args),
        Command::Install(args) => install::run(&args),
        Command::List(args) => list::run(&args),
    }
}

fn oci_reference(text: &str) -> Result<String, &'static str> {
    (text.strip_prefix("oci://").map(str::to_owned))
        .ok_or("it must start with oci://, as in oci://registry.example/my-plugin:1.0.0")
}

fn ready(class: &ProvisionerClass) -> Option<&Condition> {
    ConditionKind::Ready.find(&class.status.as_ref()?.conditions)
}

/// The API server's own words, or what to do if it does not know the kind.
fn refusal(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.code == 404 && status.reason != "NotFound" => {
            anyhow!("the cluster has no such kind; apply the output of `kitbag manifests`")
        }
        kube::Error::Api(status) => anyhow!(status.message),
        other => other.into(),
    }
}
