//! A request of `install` or `diff`, held against what the cluster has under its name.
//!
//! Both commands start with [`Proposal::new`], so they agree on the namespace, on the values and on
//! what is refused.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::args::cluster::Cluster;
use crate::install_request::last_values;
use crate::install_request::replacement::{self, Comparison, Refusal};
use crate::install_request::resolve::{InstallRequest, Resolved};
use crate::installation::handle::{self as installation, Installation};
use crate::output::log as terminal;
use kitbag_api::BundleInstance;
use kitbag_client::Client;
use kitbag_controller::{Preview, PreviewInput, PreviewResult, Record, StoredValues};
use kitbag_source::Credentials;

/// What the cluster has under a name.
pub struct Present {
    pub instance: Option<BundleInstance>,
    /// An install can do without it, and may be what mends it.
    pub record: Result<Record>,
}

pub struct Proposal<'a> {
    pub this: &'a Installation,
    pub request: &'a InstallRequest,
    pub present: Present,
    pub resolved: Resolved,
    /// All that the instance is to have above `configFrom`.
    pub values: StoredValues,
}

impl<'a> Proposal<'a> {
    /// Writes nothing.
    pub async fn new(
        this: &'a Installation,
        cluster: &Cluster,
        request: &'a InstallRequest,
    ) -> Result<Result<Self, Refusal>> {
        let instance = this.find().await?;
        let bundle = match &instance {
            Some(instance) => this.bundle(&instance.spec.bundle_name).await?,
            None => Value::Null,
        };
        let record = this.record_of(instance.as_ref()).await;
        let mut resolved = request.resolve(&this.name, &bundle).await?;
        if resolved.plugin.is_none() {
            this.class(&resolved.class).await?;
        }
        if request.namespace.is_none()
            && let Some(namespace) = cluster.namespace().await?
        {
            match &instance {
                None => resolved.fields["installNamespace"] = namespace.into(),
                Some(instance) if instance.spec.install_namespace == namespace => {}
                Some(instance) => return Ok(Err(replacement::other_context(instance, &namespace))),
            }
        }
        let mut proposal = Self {
            this,
            request,
            present: Present { instance, record },
            values: resolved.values.clone(),
            resolved,
        };

        // The comparison may render, which a plugin may refuse to do without the last values.
        let kept = proposal.keep_last_values().await;
        let comparison = Comparison::of(&proposal).await?;
        if let Some(refusal) = comparison.refusal().filter(|_| !request.replace) {
            return Ok(Err(refusal));
        }
        if comparison.is_other_package() && !request.reuse_values {
            proposal.drop_last_values();
        } else {
            kept.context("cannot keep the last values, so give all of them, or --reset-values")?;
        }
        Ok(Ok(proposal))
    }

    async fn keep_last_values(&mut self) -> Result<()> {
        let request = self.request;
        if request.reuse_values || (self.values.is_empty() && !request.reset_values) {
            let mut values = last_values::find(self.this, &self.present, &self.asked()?).await?;
            values.merge(self.values.clone());
            self.values = values;
        }
        Ok(())
    }

    /// One package's values mean nothing to another, and may hold its passwords.
    fn drop_last_values(&mut self) {
        self.values = self.resolved.values.clone();
        if (self.present.instance.as_ref()).is_some_and(|it| !it.spec.config_from.is_empty()) {
            self.resolved.fields["configFrom"] = Value::Null;
            let text = "configFrom is dropped with the package that it was for; --reuse-values would keep it";
            terminal::say("note", text);
        }
    }

    /// The instance as it would be, less its values.
    pub fn asked(&self) -> Result<BundleInstance> {
        let mut instance = match &self.present.instance {
            Some(instance) => json!(instance),
            None => installation::blank_instance(&self.this.name),
        };
        self.resolved.edit(&mut instance);
        Ok(serde_json::from_value(instance)?)
    }

    pub async fn write(&self, client: &Client) -> Result<BundleInstance> {
        let seen = self.present.instance.as_ref();
        let written = (self.this.write(client, seen, |it| self.resolved.edit(it))).await?;
        // An update drops the fields that the CRD lacks, and the render would go without them.
        let kept = json!(written.spec);
        for field in ["valuesSecretName", "releaseName", "waitBeforePostHooks"] {
            let asked = &self.resolved.fields[field];
            ensure!(
                asked.is_null() || *asked == false || *asked == kept[field],
                "the cluster's BundleInstances have no field {field}; upgrade kitbag's CRDs and its controller first"
            );
        }
        Ok(written)
    }

    /// `instance` is the server's answer to a dry run of [`Self::write`].
    pub async fn forecast(&self, mut instance: BundleInstance) -> Result<PreviewResult> {
        let record = self.present.record.as_ref();
        self.values.put_inline(&mut instance.spec);
        let preview = Preview {
            instance: &instance,
            record: record.map_err(|error| anyhow!("{error:#}"))?,
            storage: self.this.storage(),
        };
        Ok(preview.rollout(self.offer().await?).await?)
    }

    /// The bundle with its plugin, which is pulled if the class is not built in.
    pub async fn offer(&self) -> Result<PreviewInput> {
        let (Resolved { class, pulled, .. }, options) = (&self.resolved, &self.request.options);
        let (plugin, may_look_up) = match self.resolved.plugin.clone() {
            Some(plugin) => (plugin, true),
            None => {
                let found = self.this.class(class).await?;
                let digest = found
                    .status
                    .as_ref()
                    .and_then(|status| status.digest.as_ref()?.parse().ok());
                let digest =
                    digest.with_context(|| format!("ProvisionerClass {class:?} is not ready"))?;
                let (images, limit) = (options.images()?, options.max_plugin_size);
                let component = images
                    .pull_component(
                        &found.spec.image,
                        Some(&digest),
                        &Credentials::Docker,
                        limit,
                    )
                    .await?;
                (
                    options.runtime()?.load(&component.wasm)?,
                    found.spec.permissions.lookup,
                )
            }
        };
        let metadata = plugin.inspect(pulled.files.clone())?;
        Ok(PreviewInput {
            files: pulled.files.clone(),
            digest: pulled.digest.to_string(),
            class: class.clone(),
            package: metadata.package,
            version: metadata.version.or_else(|| pulled.version.clone()),
            plugin,
            may_look_up,
        })
    }
}
