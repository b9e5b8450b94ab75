//! Reads and writes an installation's BundleInstance, its record and its Bundles.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use kitbag_api::{Bundle, BundleInstance, ProvisionerClass};
use kitbag_client::Client;
use kitbag_instance::Storage;
use kitbag_lifecycle::Record;
use serde_json::{Value, json};

use super::api::{self, BUNDLES, CLASSES, INSTALLED_FOR, INSTANCES};
use crate::summary;

/// An update is retried, because it can conflict with the controller's writes of the status.
const WRITE_ATTEMPTS: usize = 10;

/// A handle on the installation of one name, which need not exist.
pub struct Installation {
    pub client: Client,
    pub name: String,
    pub system_namespace: String,
}

/// What the cluster has under an installation's name before a command changes it.
pub struct Existing {
    pub instance: Option<BundleInstance>,
    /// An unreadable record does not stop an install, which may be what repairs it.
    pub record: Result<Record>,
}

impl Installation {
    pub fn path(&self) -> String {
        format!("{INSTANCES}/{}", self.name)
    }

    pub async fn find(&self) -> Result<Option<BundleInstance>> {
        api::get(&self.client, &self.path()).await
    }

    /// Reads the instance again. Returns `None` if it is gone, even if another has its name now.
    pub async fn refresh(&self, instance: &BundleInstance) -> Result<Option<BundleInstance>> {
        let found = self.find().await?;
        Ok(found.filter(|found| found.metadata.uid == instance.metadata.uid))
    }

    pub async fn get(&self) -> Result<BundleInstance> {
        let (name, found) = (&self.name, self.find().await?);
        found.with_context(|| {
            format!("there is no installation {name:?}; `kitbag status` lists them")
        })
    }

    /// Creates or updates the instance with `edit` applied. `client` may be one for dry runs.
    ///
    /// Fails if the spec has changed since the caller read `seen` and based its checks on that.
    pub async fn write(
        &self,
        client: &Client,
        seen: Option<&BundleInstance>,
        edit: impl Fn(&mut Value),
    ) -> Result<BundleInstance> {
        let (name, seen) = (&self.name, seen.map(|seen| &seen.metadata));
        let mut attempt = 1;
        loop {
            let found: Option<Value> = api::get(client, &self.path()).await?;
            let exists = found.is_some();
            let mut object = found.unwrap_or_else(|| api::blank_instance(name));
            let meta = &object["metadata"];
            ensure!(
                meta["deletionTimestamp"].is_null(),
                "{name} is being uninstalled; see `kitbag status {name}`"
            );
            ensure!(
                meta["uid"].as_str() == seen.and_then(|seen| seen.uid.as_deref())
                    && meta["generation"].as_i64() == seen.and_then(|seen| seen.generation),
                "someone else changed {name} while this command ran; see `kitbag status {name}`"
            );
            edit(&mut object);
            let reply = if exists {
                client.replace(&self.path(), &object).await
            } else {
                client.create(INSTANCES, &object).await
            };
            match reply {
                Err(error) if error.is_race() && attempt < WRITE_ATTEMPTS => attempt += 1,
                reply => return Ok(reply?.parse()?),
            }
        }
    }

    pub fn storage(&self) -> Storage<'_> {
        Storage {
            client: &self.client,
            namespace: &self.system_namespace,
            instance: self.name.clone(),
        }
    }

    /// Loads the record, which is empty if no rollout has ever started. There can be a record
    /// without an instance, because an instance that is removed without an uninstall leaves it.
    pub async fn record(&self, instance: Option<&BundleInstance>) -> Result<Record> {
        let is_expected = instance.and_then(summary::revision).is_some();
        match self.storage().load_record().await? {
            Some((record, _)) => Ok(record),
            None if is_expected => Err(self.storage().missing_record())
                .context("read the revisions (is --system-namespace the controller's?)"),
            None => Ok(Record::default()),
        }
    }

    /// Returns null if there is no such Bundle.
    pub async fn bundle(&self, name: &str) -> Result<Value> {
        let found = api::get(&self.client, &format!("{BUNDLES}/{name}")).await?;
        Ok(found.unwrap_or_default())
    }

    pub async fn class(&self, name: &str) -> Result<ProvisionerClass> {
        api::get(&self.client, &format!("{CLASSES}/{name}")).await?.with_context(|| {
            format!("there is no provisioner class {name:?}; the built-in ones are helm, registry and plain")
        })
    }

    /// Deletes the Bundles made for this installation that neither `record` nor any instance needs.
    pub async fn delete_unused_bundles(&self, record: &Record) -> Result<()> {
        let own = format!("{BUNDLES}?labelSelector={INSTALLED_FOR}%3D{}", self.name);
        let own: Vec<Bundle> = api::list(&self.client, &own).await?;
        let revisions = record.revisions.iter();
        let mut needed: BTreeSet<_> = revisions.map(|it| it.bundle_name.clone()).collect();
        for instance in api::list::<BundleInstance>(&self.client, INSTANCES).await? {
            if instance.metadata.deletion_timestamp.is_none() {
                needed.insert(instance.spec.bundle_name);
                needed.extend(instance.status.and_then(|it| it.installed_bundle_name));
            }
        }
        let names = own.into_iter().filter_map(|bundle| bundle.metadata.name);
        for name in names.filter(|name| !needed.contains(name)) {
            let path = format!("{BUNDLES}/{name}");
            self.client.delete(&path, &json!({})).await?;
        }
        Ok(())
    }
}
