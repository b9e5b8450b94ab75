//! One BundleInstance on a cluster, with its record and the Bundles that `install` made for it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::args::cluster::Cluster;
use crate::cli::block_on;
use crate::output::log as terminal;
use crate::output::style::Output;
use kitbag_api::{Bundle, BundleInstance, ProvisionerClass};
use kitbag_client::Client;
use kitbag_controller::{Record, Storage};

pub const API_VERSION: &str = "core.rukpak.io/v1alpha1";
pub const INSTANCES: &str = "/apis/core.rukpak.io/v1alpha1/bundleinstances";
pub const BUNDLES: &str = "/apis/core.rukpak.io/v1alpha1/bundles";
const CLASSES: &str = "/apis/core.rukpak.io/v1alpha1/provisionerclasses";
/// The label that names the instance for which the command line made a Bundle.
pub const INSTALLED_FOR: &str = "core.rukpak.io/installed-for";
pub const HOW_TO_START: &str =
    "start one with `kitbag manifests | kubectl apply --server-side -f -`";
/// The controller's own writes of the status make an update lose a race now and then.
const ATTEMPTS: usize = 10;

/// The arguments of every command that is about one installation.
#[derive(clap::Args)]
pub struct Target {
    /// The name of the installation
    #[arg(value_parser = name)]
    pub name: String,

    #[command(flatten)]
    pub output: Output,

    #[command(flatten)]
    pub cluster: Cluster,
}

impl Target {
    pub fn run<T>(&self, command: impl AsyncFnOnce(&Installation) -> Result<T>) -> Result<T> {
        terminal::init_logging();
        block_on(async { command(&Installation::open(&self.cluster, &self.name).await?).await })?
    }
}

pub fn name(text: &str) -> Result<String, &'static str> {
    let is_label = |label: &str| {
        let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !label.is_empty() && label.chars().all(fits) && label.trim_matches('-') == label
    };
    (text.len() <= 63 && text.split('.').all(is_label))
        .then(|| text.into())
        .ok_or("expected at most 63 lower-case letters, digits, '-' and '.', with a letter or digit at each end")
}

/// `None` if there is no such object.
pub async fn get<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Option<T>> {
    match client.get(path).await {
        Err(kitbag_client::Error::NotServed) => {
            bail!("the cluster lacks kitbag's CRDs, so no controller is running; {HOW_TO_START}")
        }
        reply => Ok(reply?.map(|reply| reply.parse()).transpose()?),
    }
}

pub async fn list<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Vec<T>> {
    let mut list: Value = get(client, path).await?.unwrap_or_default();
    Ok(serde_json::from_value(list["items"].take())?)
}

pub struct Installation {
    pub client: Client,
    pub name: String,
    system_namespace: String,
}

impl Installation {
    pub async fn open(cluster: &Cluster, name: &str) -> Result<Self> {
        Ok(Self {
            client: Client::new(cluster.connect().await?),
            name: name.into(),
            system_namespace: cluster.system_namespace.clone(),
        })
    }

    pub fn path(&self) -> String {
        format!("{INSTANCES}/{}", self.name)
    }

    pub async fn find(&self) -> Result<Option<BundleInstance>> {
        get(&self.client, &self.path()).await
    }

    pub async fn get(&self) -> Result<BundleInstance> {
        let missing = || {
            anyhow!(
                "there is no installation {:?}; `kitbag status` lists them",
                self.name
            )
        };
        self.find().await?.ok_or_else(missing)
    }

    /// Merges `spec` into the instance's, and into that of a deployment that keeps it.
    pub async fn patch(&self, instance: &BundleInstance, spec: Value) -> Result<BundleInstance> {
        self.patch_keeper(instance, &spec).await?;
        let patch = json!({"metadata": {"uid": instance.metadata.uid}, "spec": spec});
        Ok(self.client.merge(&self.path(), &patch).await?.parse()?)
    }

    /// Creates the instance, or updates it, as `edit` changes the present one. It fails if the spec
    /// is no longer that of `seen`, on which the caller has based its checks.
    pub async fn write(
        &self,
        client: &Client,
        seen: Option<&BundleInstance>,
        edit: impl Fn(&mut Value),
    ) -> Result<BundleInstance> {
        let mut attempt = 1;
        loop {
            let found: Option<Value> = get(client, &self.path()).await?;
            let exists = found.is_some();
            let mut object = found.unwrap_or_else(|| blank_instance(&self.name));
            if !object["metadata"]["deletionTimestamp"].is_null() {
                bail!(
                    "{0} is being uninstalled; see `kitbag status {0}`",
                    self.name
                );
            }
            let (meta, seen) = (&object["metadata"], seen.map(|seen| &seen.metadata));
            ensure!(
                meta["uid"].as_str() == seen.and_then(|seen| seen.uid.as_deref())
                    && meta["generation"].as_i64() == seen.and_then(|seen| seen.generation),
                "{0} was changed by someone else meanwhile; see `kitbag status {0}`",
                self.name
            );
            edit(&mut object);
            let reply = if exists {
                client.replace(&self.path(), &object).await
            } else {
                client.create(INSTANCES, &object).await
            };
            match reply {
                Err(error) if error.is_race() && attempt < ATTEMPTS => attempt += 1,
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

    /// Empty for an instance that has never started a rollout.
    pub async fn record(&self, instance: &BundleInstance) -> Result<Record> {
        self.record_of(Some(instance)).await
    }

    /// An instance that was removed without an uninstall leaves its record to the next of its name.
    pub async fn record_of(&self, instance: Option<&BundleInstance>) -> Result<Record> {
        let has_one = instance
            .and_then(|instance| instance.status.as_ref())
            .is_some_and(|status| status.revision.is_some());
        match self.storage().load_record().await? {
            Some((record, _)) => Ok(record),
            None if has_one => Err(self.storage().missing_record())
                .context("read the revisions (is --system-namespace the controller's?)"),
            None => Ok(Record::default()),
        }
    }

    /// Null if there is no such Bundle.
    pub async fn bundle(&self, name: &str) -> Result<Value> {
        let found = get(&self.client, &format!("{BUNDLES}/{name}")).await?;
        Ok(found.unwrap_or_default())
    }

    pub async fn class(&self, name: &str) -> Result<ProvisionerClass> {
        get(&self.client, &format!("{CLASSES}/{name}")).await?.with_context(|| {
            format!("there is no provisioner class {name:?}; the built-in ones are helm, registry and plain")
        })
    }

    /// Deletes the Bundles made for this installation that neither `record` nor any instance needs.
    pub async fn remove_spare_bundles(&self, record: &Record) -> Result<()> {
        let own: Vec<Bundle> = list(
            &self.client,
            &format!("{BUNDLES}?labelSelector={INSTALLED_FOR}%3D{}", self.name),
        )
        .await?;
        let mut needed: BTreeSet<_> = record
            .revisions
            .iter()
            .map(|revision| revision.bundle_name.clone())
            .collect();
        for instance in list::<BundleInstance>(&self.client, INSTANCES).await? {
            if instance.metadata.deletion_timestamp.is_none() {
                needed.insert(instance.spec.bundle_name);
                needed.extend(
                    instance
                        .status
                        .and_then(|status| status.installed_bundle_name),
                );
            }
        }
        let names = own.into_iter().filter_map(|bundle| bundle.metadata.name);
        for name in names.filter(|name| !needed.contains(name)) {
            self.client
                .delete(&format!("{BUNDLES}/{name}"), &json!({}))
                .await?;
        }
        Ok(())
    }
}

pub fn blank_instance(name: &str) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "BundleInstance", "metadata": {"name": name}, "spec": {}})
}

/// For a step that a command can do without.
pub fn or_warn<T>(what: &str, outcome: Result<T>) -> Option<T> {
    outcome
        .inspect_err(|error| terminal::say("warning", &format!("could not {what}: {error:#}")))
        .ok()
}
