//! `kitbag diff` shows what an `install` with the same arguments would do to the cluster.

use std::process::ExitCode;

use kitbag_instance::PreviewResult;

use crate::args::cluster::InstallationArgs;
use crate::install_request::flags::InstallRequest;
use crate::install_request::prepare::{Prepared, prepare};
use crate::output::{changes, stderr};

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 0 if nothing would change, 1 if something would, and 2 on an error.

Examples:
  kitbag diff shop oci://registry.example/shop:1.3.0 -f prod.yaml
  kitbag diff shop oci://registry.example/shop:1.2.0 --set replicas=3 -o json"
)]
pub struct Args {
    #[command(flatten)]
    target: InstallationArgs,

    #[command(flatten)]
    request: InstallRequest,
}

pub fn run(Args { target, request }: &Args) -> ExitCode {
    let differs = target.run(async |installation| {
        let preview = match prepare(installation, &target.cluster, request).await? {
            Prepared::Accepted(mut pending) => {
                // The spec must be that of `install`, because any change of it is a new attempt.
                pending.choose_values_secret().await?;
                let instance = pending.write(&installation.client.dry_run()).await?;
                pending.preview(instance).await?
            }
            Prepared::Refused(why) => PreviewResult {
                refusals: vec![why],
                ..PreviewResult::default()
            },
        };
        for warning in &preview.warnings {
            stderr::warning(warning);
        }
        (target.output).print(&preview, |style| changes::diff(&preview, style))?;
        Ok(!preview.changes.is_empty() || !preview.refusals.is_empty())
    });
    ExitCode::from(differs.inspect_err(stderr::error).map_or(2, u8::from))
}
