//! Connects the stores, queues and reconcilers, and runs them as tasks.

use std::sync::Arc;

use kube::runtime::reflector;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::context::Context;
use crate::fetch::{SharedPulls, Sources, SystemNamespace};
use crate::metadata_watch::{self, KINDS};
use crate::provisioners::Provisioners;
use crate::queue::{Queue, Subscriptions};
use crate::reconcilers::{bundle, class, crd_removal, deployment, instance, operator};
use crate::telemetry::{Metrics, Recorder};
use kitbag_apply::Cluster;
use kitbag_client::Client;
use kitbag_lifecycle::Settings;
use kitbag_render::Runtime;
use kitbag_source::Fetcher;

/// Returns the metrics, and a future that makes no request until it is polled. The future may be
/// dropped at any point. It ends only if one of its tasks dies, and then says why.
pub fn prepare(
    client: Client,
    fetcher: Fetcher,
    runtime: Runtime,
    settings: Settings,
) -> (Arc<Metrics>, impl Future<Output = String>) {
    let (bundles, bundle_writer) = reflector::store();
    let (instances, instance_writer) = reflector::store();
    let (classes, class_writer) = reflector::store();
    let (deployments, deployment_writer) = reflector::store();
    let (class_queue, class_wakeups) = Queue::new();
    let (deployment_queue, deployment_wakeups) = Queue::new();
    let (instance_queue, instance_wakeups) = Queue::new();
    let (operator_queue, operator_wakeups) = Queue::new();
    let (events, posting) = Recorder::new(client.clone());
    let metrics = Arc::new(Metrics::new(
        settings.shard.clone(),
        instances.clone(),
        deployments,
    ));
    let system = SystemNamespace {
        client: client.clone(),
        name: settings.system_namespace.clone(),
    };
    let (scope, queue) = (
        kitbag_instance::scope(settings.shard.clone()),
        instance_queue.clone(),
    );
    let context = Arc::new(Context {
        provisioners: Provisioners::new(classes, Sources { system, fetcher }, runtime),
        cluster: Cluster::new(client.clone(), scope, move |name| queue.push(name)),
        reads_config: watch::Sender::new(false),
        last_outage: Mutex::default(),
        pulls: SharedPulls::default(),
        instance_subscriptions: Subscriptions::new(instance_queue.clone()),
        deployment_subscriptions: Subscriptions::new(deployment_queue.clone()),
        metrics: metrics.clone(),
        class_queue,
        settings,
        bundles,
        instances,
        events,
    });
    let running = async move {
        let components = Arc::new(operator::Components::new(operator_queue));
        let crds = Arc::new(crd_removal::TerminatingCrds::default());
        let mut tasks = JoinSet::new();
        tasks.spawn(posting);
        tasks.spawn(metadata_watch::run(
            context.clone(),
            components.clone(),
            crds.clone(),
        ));
        tasks.spawn(class::run(context.clone(), class_writer, class_wakeups));
        if context.settings.shard.is_some() {
            tasks.spawn(bundle::watch_only(context.clone(), bundle_writer));
        } else {
            tasks.spawn(operator::run(
                client.clone(),
                components,
                KINDS.len(),
                operator_wakeups,
            ));
            tasks.spawn(crd_removal::run(client, crds));
            tasks.spawn(bundle::run(context.clone(), bundle_writer));
            tasks.spawn(deployment::run(
                context.clone(),
                deployment_writer,
                deployment_queue,
                deployment_wakeups,
            ));
        }
        tasks.spawn(instance::run(
            context,
            instance_writer,
            instance_queue,
            instance_wakeups,
        ));
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "controller started");
        let ended = tasks.join_next().await.and_then(Result::err);
        ended.map_or("its input closed".into(), |error| error.to_string())
    };
    (metrics, running)
}
