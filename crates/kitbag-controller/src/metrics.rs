//! The process's Prometheus metrics. Their names and labels are promises: see docs/reference/metrics.md.
//!
//! The gauges of instances are read from the store at each scrape, so none outlives its instance.

use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

use kube::ResourceExt;
use kube::runtime::reflector::Store;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use super::Context;
use super::provisioners::Error;
use kitbag_api::{BundleDeployment, ConditionKind};
use kitbag_plan::{Event, PruneResult};

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4";
const SECONDS: [f64; 10] = [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0];

static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);
static SHARD: OnceLock<String> = OnceLock::new();
/// A standby has none.
static CONTEXT: OnceLock<Arc<Context>> = OnceLock::new();
static DEPLOYMENTS: OnceLock<Store<BundleDeployment>> = OnceLock::new();

type Labels = Vec<(&'static str, String)>;

struct Metrics {
    registry: Registry,
    leader: Gauge,
    reconciles: Family<Labels, Histogram>,
    pulls: Family<Labels, Histogram>,
    renders: Family<Labels, Histogram>,
    applies: Family<Labels, Counter>,
    prunes: Family<Labels, Counter>,
    repairs: Counter,
}

/// The registry adds `_total` to a counter's name.
fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(format!("kitbag_{name}"), help, metric.clone());
    metric
}

fn labels(pairs: &[(&'static str, &str)]) -> Labels {
    pairs
        .iter()
        .map(|&(key, value)| (key, value.into()))
        .collect()
}

impl Metrics {
    fn new() -> Self {
        let shard = SHARD.get().map(|shard| ("shard".into(), shard.into()));
        let mut registry = Registry::with_labels(shard.into_iter());
        let to = &mut registry;
        let times =
            || Family::<Labels, Histogram>::new_with_constructor(|| Histogram::new(SECONDS));
        let build: Family<Labels, Gauge> = add(to, "build_info", "Always 1", Family::default());
        let version = labels(&[("version", env!("CARGO_PKG_VERSION"))]);
        build.get_or_create(&version).set(1);
        Self {
            leader: add(to, "leader", "0 while standing by", Gauge::default()),
            reconciles: add(to, "reconcile_duration_seconds", "Reconciles", times()),
            pulls: add(to, "pull_duration_seconds", "Pulls of bundles", times()),
            renders: add(to, "render_duration_seconds", "Renders", times()),
            applies: add(to, "applies", "Objects in rollouts", Family::default()),
            prunes: add(to, "prunes", "Objects let go of", Family::default()),
            repairs: add(to, "drift_repairs", "Objects put right", Counter::default()),
            registry,
        }
    }
}

/// Puts a shard's name on the process's series. It must come before anything is counted.
pub fn name_shard(shard: &str) {
    SHARD.get_or_init(|| shard.into());
}

pub fn lead() {
    METRICS.leader.set(1);
}

pub(super) fn report_on(context: Arc<Context>) {
    CONTEXT.get_or_init(|| context);
}

pub fn report_on_deployments(deployments: Store<BundleDeployment>) {
    DEPLOYMENTS.get_or_init(|| deployments);
}

pub async fn reconcile<T>(kind: &str, work: impl Future<Output = T>) -> T {
    timed(&METRICS.reconciles, work, |_| labels(&[("kind", kind)])).await
}

pub async fn pull<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    timed(&METRICS.pulls, work, |outcome| labels(&[result(outcome)])).await
}

/// All spellings of a built-in class count as one.
pub async fn render<T>(
    class: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let class = ("class", kitbag_render::builtin_name(class).unwrap_or(class));
    timed(&METRICS.renders, work, |outcome| match outcome {
        Err(Error::Busy(_) | Error::Loading(_)) => labels(&[class, ("result", "deferred")]),
        _ => labels(&[class, result(outcome)]),
    })
    .await
}

fn result<T, E>(outcome: &Result<T, E>) -> (&'static str, &'static str) {
    ("result", if outcome.is_ok() { "success" } else { "error" })
}

async fn timed<T>(
    histogram: &Family<Labels, Histogram>,
    work: impl Future<Output = T>,
    labels: impl FnOnce(&T) -> Labels,
) -> T {
    let began = Instant::now();
    let outcome = work.await;
    let seconds = began.elapsed().as_secs_f64();
    histogram.get_or_create(&labels(&outcome)).observe(seconds);
    outcome
}

/// Counts what the engine did to an object.
pub fn count(event: &Event) {
    let add = |counter: &Family<Labels, Counter>, result: &str| {
        counter.get_or_create(&labels(&[("result", result)])).inc();
    };
    match event {
        Event::Applied { result, .. } => match result {
            Ok(action) => add(&METRICS.applies, &format!("{action:?}").to_lowercase()),
            Err(_) => add(&METRICS.applies, "blocked"),
        },
        Event::Pruned { result, .. } => match result {
            Ok(PruneResult::Deleted) => add(&METRICS.prunes, "deleted"),
            Ok(PruneResult::Spared(_)) => add(&METRICS.prunes, "spared"),
            Ok(PruneResult::Forgotten) => add(&METRICS.prunes, "gone"),
            Err(_) => add(&METRICS.prunes, "blocked"),
        },
        Event::Repaired { .. } => drop(METRICS.repairs.inc()),
        _ => {}
    }
}

/// Everything, in Prometheus's text format.
pub fn text() -> String {
    let mut text = String::new();
    for registry in [&METRICS.registry, &instance_gauges(), &deployment_gauges()] {
        // A String takes all that is written to it.
        prometheus_text::encode(&mut text, registry).ok();
    }
    text
}

fn deployment_gauges() -> Registry {
    let mut registry = Registry::default();
    let all = DEPLOYMENTS.get().map(Store::state).unwrap_or_default();
    for (name, help, kind) in [
        (
            "deployment_ready",
            "1 if the present spec is installed and healthy",
            ConditionKind::Ready,
        ),
        (
            "deployment_resolved",
            "1 if the last look at the source gave a version",
            ConditionKind::Resolved,
        ),
    ] {
        let gauge: Family<Labels, Gauge> = add(&mut registry, name, help, Family::default());
        for deployment in &all {
            let status = deployment.status.as_ref();
            let Some(said) = status.and_then(|status| kind.find(&status.conditions)) else {
                continue;
            };
            let holds =
                said.status == "True" && said.observed_generation == deployment.metadata.generation;
            let labels = labels(&[("name", &deployment.name_any())]);
            gauge.get_or_create(&labels).set(holds.into());
        }
    }
    registry
}

fn instance_gauges() -> Registry {
    let mut registry = Registry::default();
    let gauges = [
        (
            "instance_ready",
            "1 if the present spec is installed and healthy",
        ),
        ("instance_degraded", "1 if the instance needs a person"),
        ("instance_suspended", "1 if the instance is suspended"),
    ];
    let gauges = gauges.map(|(name, help)| {
        add(
            &mut registry,
            name,
            help,
            Family::<Labels, Gauge>::default(),
        )
    });
    let served = CONTEXT.get().into_iter().flat_map(|context| {
        let all = context.instances.state().into_iter();
        all.filter(|instance| context.settings.manages(&instance.metadata))
    });
    for instance in served {
        let holding = |kind: ConditionKind| kind.holding(&instance.status.as_ref()?.conditions);
        let is_ready = holding(ConditionKind::Ready)
            .is_some_and(|ready| ready.observed_generation == instance.metadata.generation);
        let is_degraded = holding(ConditionKind::Degraded).is_some();
        // Prometheus has its own uses for `instance` and `namespace`.
        let labels = labels(&[
            ("name", &instance.name_any()),
            ("install_namespace", &instance.spec.install_namespace),
        ]);
        for (gauge, holds) in gauges
            .iter()
            .zip([is_ready, is_degraded, instance.spec.suspend])
        {
            gauge.get_or_create(&labels).set(holds.into());
        }
    }
    registry
}
