//! One reconciler for each of our kinds. They join sources, plugins and the apply engine.
//!
//! Everything is driven by watches, so a controller with nothing to do makes no request. Start at
//! `instance/mod.rs`.

mod bundle;
mod census;
mod class;
mod deployment;
mod endpoints;
mod events;
mod heap;
mod instance;
mod interests;
mod lease;
mod metrics;
mod objects;
mod operator;
mod origin;
mod process;
mod provisioners;
mod removal;
mod retry;

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::runtime::reflector::{self, Store};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::events::Recorder;
use self::instance::Pulls;
use self::interests::Interests;
use self::objects::Queue;
use self::origin::Registries;
pub use self::origin::remote_of;
pub use self::process::Process;
use self::provisioners::Provisioners;
use self::removal::Removals;
use kitbag_api::{Bundle, BundleInstance};
use kitbag_apply::Cluster;
use kitbag_client::Client;
pub use kitbag_instance::{Preview, PreviewInput, PreviewResult, Storage, StoredValues};
pub use kitbag_lifecycle::{Record, Settings};
use kitbag_render::Runtime;
use kitbag_source::Fetcher;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}: {1}")]
    Start(&'static str, kitbag_client::Error),
    #[error(
        "the cluster lacks the CRD {0}; run `kitbag manifests --crds-only | kubectl apply --server-side -f -`"
    )]
    MissingCrd(String),
    #[error("a task that the controller needs has ended: {0}")]
    Task(String),
    #[error("listen on the metrics address: {0}")]
    Listen(std::io::Error),
    #[error("lost the Lease")]
    Lease(#[from] lease::Lost),
}

/// What the reconcilers share.
struct Context {
    settings: Settings,
    cluster: Cluster,
    provisioners: Provisioners,
    bundles: Store<Bundle>,
    instances: Store<BundleInstance>,
    class_queue: Queue,
    interests: Interests,
    /// Those of BundleDeployments.
    deployments: Interests,
    /// Whether anything has to hear of changes to Secrets and ConfigMaps. It never turns back.
    reads_config: watch::Sender<bool>,
    /// When the watch of instances last found the API server away.
    last_outage: Mutex<Option<Timestamp>>,
    pulls: Pulls,
    removals: Removals,
    events: Recorder,
}

/// Runs until it is dropped, or until one of its tasks dies. It may be stopped at any point.
async fn reconcile(
    client: Client,
    images: Fetcher,
    runtime: Runtime,
    settings: Settings,
) -> Result<(), Error> {
    let (bundles, bundle_writer) = reflector::store();
    let (instances, instance_writer) = reflector::store();
    let (classes, class_writer) = reflector::store();
    let registries = Registries {
        client: client.clone(),
        system_namespace: settings.system_namespace.clone(),
        images,
    };
    let (class_queue, classes_woken) = Queue::new();
    let (deployment_queue, deployments_woken) = Queue::new();
    let (queue, woken) = Queue::new();
    let (events, posting) = Recorder::new(client.clone());
    let watches_queue = queue.clone();
    let scope = kitbag_instance::scope(settings.shard.clone());
    let context = Arc::new(Context {
        provisioners: Provisioners::new(classes, registries, runtime),
        cluster: Cluster::new(client, scope, move |name| watches_queue.push(name)),
        reads_config: watch::Sender::new(false),
        last_outage: Mutex::default(),
        pulls: Pulls::default(),
        removals: Removals::default(),
        interests: Interests::new(queue.clone()),
        deployments: Interests::new(deployment_queue.clone()),
        class_queue,
        settings,
        bundles,
        instances,
        events,
    });

    metrics::report_on(context.clone());
    let mut tasks = JoinSet::new();
    let (components, reconciling_operators) = operator::start(context.cluster.client.clone());
    tasks.spawn(posting);
    tasks.spawn(census::run(context.clone(), components));
    tasks.spawn(class::run(context.clone(), class_writer, classes_woken));
    if context.settings.shard.is_some() {
        tasks.spawn(bundle::follow(context.clone(), bundle_writer));
    } else {
        tasks.spawn(reconciling_operators);
        tasks.spawn(removal::run(context.clone()));
        tasks.spawn(bundle::run(context.clone(), bundle_writer));
        tasks.spawn(deployment::run(
            context.clone(),
            deployment_queue,
            deployments_woken,
        ));
    }
    tasks.spawn(instance::run(context, instance_writer, queue, woken));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "controller started");
    let ended = tasks.join_next().await.and_then(Result::err);
    Err(Error::Task(
        ended.map_or("its input closed".into(), |error| error.to_string()),
    ))
}

async fn prepare(client: &Client, settings: &Settings) -> Result<(), Error> {
    await_crds(client).await?;
    kitbag_apply::ensure_namespace(client, client, &settings.system_namespace, json!({}))
        .await
        .map_err(|error| Error::Start("make the system namespace", error))
}

/// A script that has just applied the CRDs need not wait for them itself.
async fn await_crds(client: &Client) -> Result<(), Error> {
    let patience = tokio::time::Instant::now() + std::time::Duration::from_secs(5);
    // An upgrade of the controller alone brings no CRD for this kind, whose reconciler then waits.
    let is_needed = |kind: &str| kind != "BundleDeployment";
    let crds = kitbag_api::crds().into_iter();
    for crd in crds.filter(|crd| is_needed(&crd.spec.names.kind)) {
        let (spec, name) = (crd.spec, crd.metadata.name.unwrap_or_default());
        let path = format!(
            "/apis/{}/{}/{}?limit=1",
            spec.group, spec.versions[0].name, spec.names.plural
        );
        loop {
            match client.get(&path).await {
                Ok(_) => break,
                Err(kitbag_client::Error::NotServed) if tokio::time::Instant::now() < patience => {
                    tokio::time::sleep(retry::SHORTEST).await;
                }
                Err(kitbag_client::Error::NotServed) => return Err(Error::MissingCrd(name)),
                Err(error) => return Err(Error::Start("reach the cluster", error)),
            }
        }
    }
    Ok(())
}
