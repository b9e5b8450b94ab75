//! Elects a leader among controllers, through a Lease.
//!
//! The clocks of two machines are never compared, which is why `kube-lease-manager` is not used. A
//! standby takes the Lease once it has seen it unchanged for its whole duration. The holder may write
//! for one term: two thirds of the duration, counted from just before it sent its last successful
//! renewal. The last third allows for writes that are still in flight.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use k8s_openapi::api::coordination::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use kitbag_client::{Client, Error, WritePermit};

const NAME: &str = "kitbag";

#[derive(Debug, thiserror::Error)]
pub enum Lost {
    #[error("it was deleted, or another controller has it")]
    Taken,
    #[error("it could not be renewed within {0:?}")]
    Expired(Duration),
}

pub struct Lease {
    /// This client's writes need no write permit.
    client: Client,
    collection: String,
    name: String,
    identity: String,
    duration: Duration,
}

/// Another controller's Lease, as a standby last saw it.
struct OtherHolder {
    version: Option<String>,
    holder: String,
    expires: Instant,
}

impl Lease {
    pub fn new(client: Client, namespace: &str, shard: Option<&str>, duration: Duration) -> Self {
        // The identity has a random part, because a restarted container keeps its host name.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into());
        Self {
            client,
            collection: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            name: shard.map_or(NAME.into(), |shard| format!("{NAME}-{shard}")),
            identity: format!("{host}_{:016x}", RandomState::new().hash_one(0)),
            duration,
        }
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, self.name)
    }

    fn term(&self) -> Duration {
        self.duration * 2 / 3
    }

    fn pause(&self) -> Duration {
        self.term() / 5
    }

    /// Stands by until the Lease is ours, and returns the end of the first term. `on_reply` is
    /// called after each attempt that the API server has answered without an error.
    pub async fn acquire(&self, on_reply: impl Fn()) -> Instant {
        let mut seen = None;
        loop {
            let end = Instant::now() + self.term();
            match timeout(self.term() / 2, self.try_acquire(&mut seen)).await {
                Ok(Ok(is_ours)) => {
                    on_reply();
                    if is_ours {
                        tracing::info!(identity = self.identity, "leading");
                        return end;
                    }
                }
                Ok(Err(error)) if error.is_race() => {}
                Ok(Err(error)) => tracing::warn!(%error, "could not take the Lease"),
                Err(_) => tracing::warn!("could not take the Lease: no reply"),
            }
            sleep(self.pause()).await;
        }
    }

    async fn try_acquire(&self, seen: &mut Option<OtherHolder>) -> Result<bool, Error> {
        let Some(lease) = self.client.get_as::<api::Lease>(&self.path()).await? else {
            // The holder of a deleted Lease goes on writing until it notices.
            if (seen.as_mut()).is_some_and(|seen| seen.may_lead(None, self.duration)) {
                return Ok(false);
            }
            let lease = self.claim(api::Lease::default(), 0);
            return (self.client.create(&self.collection, &lease).await).map(|_| true);
        };
        let spec = lease.spec.clone().unwrap_or_default();
        let holder = spec.holder_identity.unwrap_or_default();
        // The Lease already names this controller if the reply to an earlier claim was lost.
        if !holder.is_empty() && holder != self.identity {
            seen.take_if(|seen| seen.holder != holder);
            let seen = seen.get_or_insert_with(|| OtherHolder::of(holder));
            let duration = (spec.lease_duration_seconds).map_or(self.duration, |seconds| {
                Duration::from_secs(seconds.unsigned_abs().into())
            });
            if seen.may_lead(lease.metadata.resource_version.clone(), duration) {
                return Ok(false);
            }
        }
        let transitions = spec.lease_transitions.unwrap_or_default();
        let lease = self.claim(lease, transitions.saturating_add(1));
        (self.client.replace(&self.path(), &lease).await).map(|_| true)
    }

    /// The claim keeps the resourceVersion, so that only one of several claims succeeds.
    fn claim(&self, mut lease: api::Lease, transitions: i32) -> Value {
        let now = Some(MicroTime(Timestamp::now()));
        lease.metadata.name = Some(self.name.clone());
        lease.spec = Some(api::LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            lease_transitions: Some(transitions),
            acquire_time: now.clone(),
            renew_time: now,
            ..Default::default()
        });
        json!(lease)
    }

    /// Renews the Lease and extends the write permit with it, until the Lease is lost.
    pub async fn keep(&self, mut end: Instant, permit: &WritePermit) -> Lost {
        loop {
            sleep_until(end.min(Instant::now() + self.pause())).await;
            let sent = Instant::now();
            if sent >= end {
                return Lost::Expired(self.term());
            }
            let renewal = self.set_if_ours("renewTime", json!(MicroTime(Timestamp::now())));
            // A request that hangs must leave time for another attempt.
            match timeout_at(end.min(sent + self.term() / 2), renewal).await {
                Ok(Ok(true)) => {
                    end = sent + self.term();
                    permit.open_until(end);
                }
                Ok(Ok(false)) => {
                    permit.open_until(sent);
                    return Lost::Taken;
                }
                Ok(Err(error)) => tracing::warn!(%error, "could not renew the Lease"),
                Err(_) => tracing::warn!("could not renew the Lease: no reply"),
            }
        }
    }

    /// Lets a standby take over without waiting. The caller must have stopped writing.
    pub async fn release(&self) {
        match self.set_if_ours("holderIdentity", json!("")).await {
            Ok(true) => tracing::info!("released the Lease"),
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "could not release the Lease"),
        }
    }

    /// Sets a field of the spec if this controller holds the Lease, and returns whether it does.
    async fn set_if_ours(&self, field: &str, value: Value) -> Result<bool, Error> {
        let patch = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
            {"op": "add", "path": format!("/spec/{field}"), "value": value},
        ]);
        match self.client.json_patch(&self.path(), &patch).await {
            Ok(_) => Ok(true),
            // The API server answers a failed `test` operation with 422.
            Err(error) if matches!(error.code(), Some(404 | 422)) => Ok(false),
            Err(error) => Err(error),
        }
    }
}

impl OtherHolder {
    fn of(holder: String) -> Self {
        tracing::info!(leader = holder, "standing by");
        Self {
            version: None,
            holder,
            expires: Instant::now(),
        }
    }

    /// Whether the other controller may still be leading. Any change to the Lease restarts the wait.
    fn may_lead(&mut self, version: Option<String>, duration: Duration) -> bool {
        if self.version != version {
            (self.version, self.expires) = (version, Instant::now() + duration);
        }
        Instant::now() < self.expires
    }
}
