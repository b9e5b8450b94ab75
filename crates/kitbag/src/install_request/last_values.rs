//! Finds the values that an `install` keeps when it is given none.
//!
//! They are the spec's, unless that was refused or rolled back. Then, as in Helm, they are those of
//! the revision that is served.

use anyhow::{Result, bail};

use crate::install_request::prepared::Present;
use crate::installation::handle::Installation;
use crate::output::instance as view;
use crate::output::log as terminal;
use kitbag_api::{BundleInstance, InstancePhase, InstanceSpec};
use kitbag_controller::StoredValues;
use kitbag_plan::Hash;

/// `asked` stands in for an instance that was removed and has left its record.
pub async fn find(
    this: &Installation,
    present: &Present,
    asked: &BundleInstance,
) -> Result<StoredValues> {
    let instance = present.instance.as_ref().unwrap_or(asked);
    let spec = &instance.spec;
    let pinned = spec.pinned_revision.map(i32::unsigned_abs);
    let record = match &present.record {
        Ok(record) => record,
        Err(error) if pinned.is_some() => bail!("{error:#}"),
        Err(_) => return of_spec(this, spec).await,
    };
    let status = view::status(instance).filter(|_| !spec.suspend);
    let was_refused = status.is_some_and(|status| status.phase == InstancePhase::Error);
    let is_superseded = present.instance.is_none()
        || pinned.is_some()
        || (status.is_some() && record.rejected.is_some());
    let served = record.revision(pinned).or(record.served());
    let Some(served) = served.filter(|_| is_superseded || was_refused) else {
        return of_spec(this, spec).await;
    };
    match of_revision(
        this,
        instance,
        served.values_secret.as_deref(),
        served.settings,
    )
    .await?
    {
        Some(values) => {
            if of_spec(this, spec).await.ok().as_ref() != Some(&values) {
                let text = format!(
                    "the last values are those of revision {}, which is served",
                    served.number
                );
                terminal::say("note", &text);
            }
            Ok(values)
        }
        None if is_superseded => bail!(
            "revision {} is served, and the values that it was rendered from are not stored",
            served.number
        ),
        None => of_spec(this, spec).await,
    }
}

async fn of_spec(this: &Installation, spec: &InstanceSpec) -> Result<StoredValues> {
    let mut values = match &spec.values_secret_name {
        Some(name) => load(this, name).await?,
        None => StoredValues::default(),
    };
    if let Some(config) = spec.config.clone() {
        let integers = spec.config_integers.clone();
        values.merge(StoredValues { config, integers });
    }
    Ok(values)
}

/// `None` for a revision that was rendered from a `spec.config` which has changed since.
async fn of_revision(
    this: &Installation,
    instance: &BundleInstance,
    secret: Option<&str>,
    settings: Hash,
) -> Result<Option<StoredValues>> {
    let spec = &instance.spec;
    match secret {
        Some(_) if secret == spec.values_secret_name.as_deref() => {
            of_spec(this, spec).await.map(Some)
        }
        Some(name) => load(this, name).await.map(Some),
        None => {
            let candidates = of_spec(this, spec).await.into_iter();
            for values in candidates.chain([StoredValues::default()]) {
                if this
                    .storage()
                    .gives_settings(instance, &values, settings)
                    .await
                {
                    return Ok(Some(values));
                }
            }
            Ok(None)
        }
    }
}

async fn load(this: &Installation, name: &str) -> Result<StoredValues> {
    Ok(this.storage().load_values(name).await?)
}
