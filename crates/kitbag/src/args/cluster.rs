//! The flags that choose a cluster, and the connection to it.

use anyhow::{Context, Result};
use kube::config::KubeConfigOptions;

#[derive(clap::Args)]
pub struct Cluster {
    /// The kubeconfig context [default: the current one, or the pod's service account]
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    context: Option<String>,

    /// Where the controller stores revisions and reads pull secrets
    #[arg(
        long,
        value_name = "NAME",
        default_value = "kitbag-system",
        help_heading = "Cluster"
    )]
    pub system_namespace: String,
}

impl Cluster {
    /// Makes no request.
    pub async fn connect(&self) -> Result<kube::Client> {
        self.connect_for(None).await
    }

    pub async fn connect_for(&self, shard: Option<&str>) -> Result<kube::Client> {
        let mut config = self.config().await.context("find the cluster")?;
        // kube would retry a 503 for minutes, so that one APIService that is down held a worker.
        config.default_retry = false;
        // The server's audit log and its metrics tell clients apart by this.
        let agent = concat!("kitbag/", env!("CARGO_PKG_VERSION"));
        let agent = shard.map_or(agent.into(), |shard| format!("{agent} (shard {shard})"));
        (config.headers).push((http::header::USER_AGENT, agent.try_into()?));
        kube::Client::try_from(config).context("find the cluster")
    }

    /// The namespace of the context or, in a pod, the pod's. Many tools write `default` into a
    /// context that nobody chose a namespace for, so that counts as none.
    pub async fn namespace(&self) -> Result<Option<String>> {
        let config = match self.config().await {
            // `install --dry-run` works with no kubeconfig.
            Err(_) if self.context.is_none() => return Ok(None),
            config => config.context("find the cluster")?,
        };
        Ok(Some(config.default_namespace).filter(|name| !name.is_empty() && name != "default"))
    }

    async fn config(&self) -> Result<kube::Config> {
        if self.context.is_none() {
            return Ok(kube::Config::infer().await?);
        }
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..Default::default()
        };
        Ok(kube::Config::from_kubeconfig(&options).await?)
    }
}
