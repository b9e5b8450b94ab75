//! Checks a request against the existing installation, and chooses its namespace and its values.

use anyhow::{Context, Result};
use serde_json::Value;

use super::flags::InstallRequest;
use super::last_values;
use super::pending::PendingInstall;
use super::replacement;
use super::resolve::resolve;
use crate::args::cluster::ClusterArgs;
use crate::installation::{Existing, Installation};
use crate::output::stderr;

pub enum Prepared<'a> {
    Accepted(Box<PendingInstall<'a>>),
    /// The text says why the request is refused, and which flags would allow it.
    Refused(String),
}

/// Fetches the bundle and reads the cluster, but writes nothing.
pub async fn prepare<'a>(
    installation: &'a Installation,
    cluster: &ClusterArgs,
    request: &'a InstallRequest,
) -> Result<Prepared<'a>> {
    let instance = installation.find().await?;
    let bundle = match &instance {
        Some(instance) => installation.bundle(&instance.spec.bundle_name).await?,
        None => Value::Null,
    };
    let record = installation.record(instance.as_ref()).await;
    let mut resolved = resolve(request, &installation.name, &bundle).await?;
    if resolved.plugin.is_none() {
        installation.class(&resolved.class).await?;
    }
    if request.namespace.is_none()
        && let Some(namespace) = cluster.namespace().await?
    {
        match &instance {
            None => resolved.fields["installNamespace"] = namespace.into(),
            Some(it) if it.spec.install_namespace == namespace => {}
            Some(it) => {
                return Ok(Prepared::Refused(replacement::other_context(
                    it, &namespace,
                )));
            }
        }
    }
    let mut pending = PendingInstall {
        installation,
        request,
        existing: Existing { instance, record },
        values: resolved.values.clone(),
        resolved,
    };

    // The values come first, because the comparison may render and a plugin may require them.
    let kept = keep_last_values(&mut pending).await;
    let comparison = replacement::compare(&pending).await?;
    if let Some(refusal) = comparison.refusal.filter(|_| !request.replace) {
        return Ok(Prepared::Refused(refusal));
    }
    if comparison.is_other_package && !request.reuse_values {
        drop_last_values(&mut pending);
    } else {
        kept.context("cannot keep the last values, so give all of them, or --reset-values")?;
    }
    Ok(Prepared::Accepted(Box::new(pending)))
}

async fn keep_last_values(pending: &mut PendingInstall<'_>) -> Result<()> {
    let request = pending.request;
    if request.reuse_values || (pending.values.is_empty() && !request.reset_values) {
        let mut values = last_values::find(pending).await?;
        values.merge(pending.values.clone());
        pending.values = values;
    }
    Ok(())
}

/// Another package must not get the last values. They mean nothing to it, and may hold passwords.
fn drop_last_values(pending: &mut PendingInstall<'_>) {
    pending.values = pending.resolved.values.clone();
    if (pending.existing.instance.as_ref()).is_some_and(|it| !it.spec.config_from.is_empty()) {
        pending.resolved.fields["configFrom"] = Value::Null;
        stderr::note("configFrom is dropped because the package changes; --reuse-values keeps it");
    }
}
