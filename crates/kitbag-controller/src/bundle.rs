//! Unpacks each Bundle once: pulls it, has its plugin inspect it, and fixes its digest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::runtime::controller::Action;
use kube::runtime::reflector::store::Writer;
use parking_lot::Mutex;

use super::events::Level;
use super::interests::Topic;
use super::objects::{self, Change, Queue};
use super::provisioners::{Class, Error};
use super::{Context, metrics};
use kitbag_api::{
    Bundle, BundleInfo, BundlePhase, BundleStatus, ConditionKind, Conditions, Reason, Source,
    shorten,
};
use kitbag_render::builtin_name;

/// A registry that hangs holds a worker until the pull's deadline.
const WORKERS: u16 = 16;
/// The longest pause for a Bundle of ConfigMaps, which cost only the API server a read.
const CONFIG_MAP_PAUSE: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const MAX_INFO: usize = 253;

/// What is known of a Bundle beyond the store, by its uid.
type Attempts = Mutex<HashMap<Option<String>, Attempt>>;

#[derive(Clone)]
struct Attempt {
    first: Instant,
    written: Option<Arc<Bundle>>,
}

/// What an unpack has fixed.
#[derive(Default)]
struct Found {
    digest: Option<String>,
    resolved_source: Option<Source>,
    info: Option<BundleInfo>,
}

pub async fn run(context: Arc<Context>, writer: Writer<Bundle>) {
    context.provisioners.started().await;
    let (queue, woken) = Queue::new();
    let attempts = Arc::new(Attempts::default());
    let following = objects::follow(&context.cluster.client, writer, |change| {
        let (Change::Applied(bundle) | Change::Deleted(bundle)) = change;
        context.interests.fire(&Topic::Bundle(bundle.name_any()));
        context.deployments.fire(&Topic::Bundle(bundle.name_any()));
        if matches!(change, Change::Deleted(_)) || is_unpacked(bundle) {
            attempts.lock().remove(&bundle.uid());
        } else if !attempts.lock().contains_key(&bundle.uid()) {
            // Later attempts follow a timer, and not our own status writes.
            queue.push(&bundle.name_any());
        }
    });
    let working = objects::work(context.bundles.clone(), woken, WORKERS, |bundle| {
        reconcile(context.clone(), attempts.clone(), bundle)
    });
    let waking = context.provisioners.on_change(|| {
        let awaits_class = |bundle: &Arc<Bundle>| {
            !is_unpacked(bundle) && builtin_name(&bundle.spec.provisioner_class_name).is_none()
        };
        let waiting = context.bundles.state().into_iter().filter(awaits_class);
        waiting.for_each(|bundle| queue.push(&bundle.name_any()));
    });
    tokio::select! {
        () = waking => {}
        () = following => {}
        () = working => {}
    }
}

/// All that a shard does about Bundles.
pub async fn follow(context: Arc<Context>, writer: Writer<Bundle>) {
    objects::follow(&context.cluster.client, writer, |change| {
        let (Change::Applied(bundle) | Change::Deleted(bundle)) = change;
        context.interests.fire(&Topic::Bundle(bundle.name_any()));
    })
    .await;
}

fn is_unpacked(bundle: &Bundle) -> bool {
    bundle
        .status
        .as_ref()
        .is_some_and(|status| status.phase == BundlePhase::Unpacked && status.digest.is_some())
}

async fn reconcile(context: Arc<Context>, attempts: Arc<Attempts>, stored: Arc<Bundle>) -> Action {
    if is_unpacked(&stored) {
        return Action::await_change();
    }
    let began = Instant::now();
    let attempt = attempts
        .lock()
        .entry(stored.uid())
        .or_insert(Attempt {
            first: began,
            written: None,
        })
        .clone();
    let mut bundle = objects::newest(stored, attempt.written);
    if !is_unpacked(&bundle)
        && let Err(error) = unpack(&context, &mut bundle).await
    {
        tracing::warn!(bundle = bundle.name_any(), %error, "could not write the status");
    }
    if let Some(attempt) = attempts.lock().get_mut(&bundle.uid()) {
        attempt.written = Some(bundle.clone());
    }
    if is_unpacked(&bundle) {
        return Action::await_change();
    }
    let is_remote = bundle.spec.source().config_maps.is_none();
    let failing = attempt.first.elapsed();
    let pause = if is_remote {
        remote_pause(failing)
    } else {
        (failing / 2).min(CONFIG_MAP_PAUSE)
    };
    // A plugin that runs into its time limit must not keep a core busy.
    let rest = (began.elapsed() * 2).clamp(Duration::from_secs(1), Duration::from_secs(60));
    Action::requeue(pause.max(rest))
}

/// The pause for a source that has been failing this long. Most mistakes are mended within minutes.
/// One that stands for hours must not use up a registry's quota, or lock an account.
fn remote_pause(failing: Duration) -> Duration {
    let early = (failing / 2).min(Duration::from_secs(30));
    early.max(failing / 10).min(LONGEST_PAUSE)
}

async fn unpack(context: &Context, bundle: &mut Arc<Bundle>) -> Result<(), kitbag_client::Error> {
    if let Some(refusal) = bundle.spec.unsupported() {
        let failing = (BundlePhase::Failing, Reason::UnpackFailed);
        return report(context, bundle, failing, &refusal, None).await;
    }
    let result = match context
        .provisioners
        .find(&bundle.spec.provisioner_class_name)
    {
        Err(error) => Err(error),
        Ok(class) => {
            if bundle.status.is_none() {
                let message = format!("pulling {}", bundle.spec.source());
                report(
                    context,
                    bundle,
                    (BundlePhase::Unpacking, Reason::Unpacking),
                    &message,
                    None,
                )
                .await?;
            }
            inspect(context, &class, bundle).await
        }
    };
    match result {
        Ok(found) => {
            report(
                context,
                bundle,
                (BundlePhase::Unpacked, Reason::UnpackSuccessful),
                "",
                Some(found),
            )
            .await
        }
        Err(Error::Busy(_)) => Ok(()),
        Err(error @ Error::Loading(_)) => {
            let pending = (BundlePhase::Pending, Reason::UnpackPending);
            report(context, bundle, pending, &error.to_string(), None).await
        }
        // The digest stays open, so pushing a mended image under the same tag is enough.
        Err(error) => {
            report(
                context,
                bundle,
                (BundlePhase::Failing, Reason::UnpackFailed),
                &error.to_string(),
                None,
            )
            .await
        }
    }
}

async fn inspect(context: &Context, class: &Class, bundle: &Bundle) -> Result<Found, Error> {
    let pulled = metrics::pull(context.provisioners.pull(bundle)).await?;
    let files = pulled.files;
    let metadata = context
        .provisioners
        .call(class, |plugin| plugin.inspect(files))
        .await?;
    let short = |text: Option<String>| text.map(|text| shorten(&text, MAX_INFO));
    let info = BundleInfo {
        package: short(metadata.package),
        name: short(metadata.name),
        version: short(metadata.version.or(pulled.version)),
    };
    Ok(Found {
        digest: Some(pulled.digest.to_string()),
        resolved_source: Some(bundle.spec.source().pinned(&pulled.revision).redacted()),
        info: Some(info),
    })
}

async fn report(
    context: &Context,
    bundle: &mut Arc<Bundle>,
    (phase, reason): (BundlePhase, Reason),
    message: &str,
    found: Option<Found>,
) -> Result<(), kitbag_client::Error> {
    let previous = bundle.status.clone().unwrap_or_default();
    let mut conditions = Conditions::after(&previous.conditions, bundle.metadata.generation);
    conditions.set(ConditionKind::Unpacked, found.is_some(), reason, message);
    let Found {
        digest,
        resolved_source,
        info,
    } = found.unwrap_or_default();
    let status = BundleStatus {
        phase,
        digest,
        resolved_source,
        info,
        conditions: conditions.finish(),
    };
    if status != previous {
        *bundle = Arc::new(objects::set_status(&context.cluster.client, &**bundle, &status).await?);
        if phase == BundlePhase::Failing && previous.phase != phase {
            context
                .events
                .record(&**bundle, Level::Warning, "UnpackFailed", message);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_source_is_asked_ever_less_often_down_to_every_five_minutes() {
        let pause = |seconds| remote_pause(Duration::from_secs(seconds)).as_secs();
        assert_eq!([10, 60, 300, 1200, 86400].map(pause), [5, 30, 30, 120, 300]);
    }
}
