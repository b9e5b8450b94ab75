//! Finds the values that `install` keeps when it is given none.
//!
//! They are the values of the instance's spec. If that spec was refused or rolled back, they are
//! those of the active revision, as in Helm.

use anyhow::{Result, bail};
use kitbag_api::{BundleInstance, InstancePhase, InstanceSpec};
use kitbag_instance::{Storage, StoredValues};
use kitbag_plan::Hash;

use super::pending::PendingInstall;
use crate::output::stderr;
use crate::summary;

pub async fn find(pending: &PendingInstall<'_>) -> Result<StoredValues> {
    let (storage, existing) = (&pending.installation.storage(), &pending.existing);
    // The requested instance stands in for one that was removed and has left its record.
    let requested = pending.requested_instance()?;
    let instance = existing.instance.as_ref().unwrap_or(&requested);
    let spec = &instance.spec;
    let pinned = spec.pinned_revision.map(i32::unsigned_abs);
    let record = match &existing.record {
        Ok(record) => record,
        Err(error) if pinned.is_some() => bail!("{error:#}"),
        Err(_) => return of_spec(storage, spec).await,
    };
    let status = summary::current_status(instance).filter(|_| !spec.suspend);
    let was_refused = status.is_some_and(|status| status.phase == InstancePhase::Error);
    let is_superseded = existing.instance.is_none()
        || pinned.is_some()
        || (status.is_some() && record.rejected.is_some());
    let active = record.revision(pinned).or(record.active_revision());
    let Some(active) = active.filter(|_| is_superseded || was_refused) else {
        return of_spec(storage, spec).await;
    };
    let (number, secret) = (active.number, active.values_secret.as_deref());
    match of_revision(storage, instance, secret, active.settings).await? {
        Some(values) => {
            if of_spec(storage, spec).await.ok().as_ref() != Some(&values) {
                stderr::note(&format!(
                    "the last values are those of revision {number}, which is served"
                ));
            }
            Ok(values)
        }
        None if is_superseded => bail!(
            "revision {number} is served, and the values that it was rendered from are not stored"
        ),
        None => of_spec(storage, spec).await,
    }
}

async fn of_spec(storage: &Storage<'_>, spec: &InstanceSpec) -> Result<StoredValues> {
    let mut values = match &spec.values_secret_name {
        Some(name) => storage.load_values(name).await?,
        None => StoredValues::default(),
    };
    if let Some(config) = spec.config.clone() {
        let integers = spec.config_integers.clone();
        values.merge(StoredValues { config, integers });
    }
    Ok(values)
}

/// Returns `None` if the revision was rendered from a `spec.config` that has changed since.
async fn of_revision(
    storage: &Storage<'_>,
    instance: &BundleInstance,
    secret: Option<&str>,
    settings: Hash,
) -> Result<Option<StoredValues>> {
    let spec = &instance.spec;
    match secret {
        Some(_) if secret == spec.values_secret_name.as_deref() => {
            of_spec(storage, spec).await.map(Some)
        }
        Some(name) => Ok(Some(storage.load_values(name).await?)),
        // Without a Secret, only the revision's settings hash can confirm a guess.
        None => {
            let candidates = of_spec(storage, spec).await.into_iter();
            for values in candidates.chain([StoredValues::default()]) {
                if storage.gives_settings(instance, &values, settings).await {
                    return Ok(Some(values));
                }
            }
            Ok(None)
        }
    }
}
