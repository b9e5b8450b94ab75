//! Keeps a self-signed certificate valid, with no moment at which the API server distrusts it.
//!
//! The Secret, the pods and each `caBundle` change at different times, so a renewal takes two
//! renders. The first issues the next certificate, stores it in the Secret beside the one in use,
//! and adds its CA to every `caBundle`. The second serves it, once the cluster shows that every
//! `caBundle` has that CA. The old CA stays trusted, since old pods still serve its certificate.
//!
//! The Secret is the only state, and each render tells the host when the next step is due.

use std::time::Duration;

use kitbag_sdk::{Failure, Host};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::certificate::{DAY, KeyPair, Pem};
use crate::live::look_up;

const RENEW_BEFORE: Duration = Duration::from_secs(30 * DAY);
/// The time for the first render to be applied, and for every API server to see it.
const SETTLE: Duration = Duration::from_secs(10);
/// While a `caBundle` lacks the new CA, each wait is this many times the time gone by. Every look
/// is a render, and many revisions would push the useful ones out of the history.
const BACKOFF: u32 = 4;

/// What a certificate is needed for.
pub struct Need<'a> {
    pub namespace: &'a str,
    pub secret: &'a str,
    /// The name that the API server checks.
    pub called_as: &'a str,
    pub dns_names: &'a [String],
    /// Reads each `caBundle` with which the cluster now calls the server.
    pub live_bundles: &'a dyn Fn() -> Result<Vec<Pem>, Failure>,
}

/// What the Secret and each `caBundle` are to hold.
pub struct Issued {
    served: KeyPair,
    next: Option<KeyPair>,
    authorities: Pem,
}

impl Issued {
    /// Takes the step that is due, if any, and asks the host for a render when the next one is.
    pub fn obtain(host: &dyn Host, need: &Need<'_>) -> Result<Self, Failure> {
        let now = Duration::from_nanos(host.unix_nanos());
        let (issued, due) = Renewal { host, need, now }.step()?;
        host.expire_at(due.as_nanos().try_into().unwrap_or(u64::MAX));
        Ok(issued)
    }

    pub fn ca_bundle(&self) -> &str {
        self.authorities.encoded()
    }

    /// Of the certificate that is served.
    pub fn digest(&self) -> String {
        hex::encode(Sha256::digest(self.served.chain.encoded()))
    }

    pub fn secret(&self, metadata: Value) -> Value {
        let mut data = json!({"ca.crt": self.ca_bundle()});
        for (stem, pair) in [("tls", Some(&self.served)), ("next", self.next.as_ref())] {
            if let Some(pair) = pair {
                data[format!("{stem}.crt")] = pair.chain.encoded().into();
                data[format!("{stem}.key")] = pair.key.as_str().into();
            }
        }
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls", "data": data})
    }
}

/// What the Secret holds now.
#[derive(Default)]
struct Stored {
    served: Option<KeyPair>,
    next: Option<KeyPair>,
    authorities: Pem,
}

impl Stored {
    fn read(host: &dyn Host, need: &Need<'_>) -> Result<Self, Failure> {
        // Issuing after a failed lookup would replace a certificate that is in use.
        let Some(secret) = look_up(host, "v1", "Secret", Some(need.namespace), need.secret)? else {
            return Ok(Self::default());
        };
        let entry = |key: &str| secret["data"][key].as_str().filter(|text| !text.is_empty());
        let pair = |stem: &str| {
            Some(KeyPair {
                chain: Pem::read(entry(&format!("{stem}.crt"))?),
                key: entry(&format!("{stem}.key"))?.to_owned(),
            })
        };
        // OLM v0 makes a Secret of the same name, and keeps the CA's certificate under this key.
        let authorities = entry("ca.crt").or_else(|| entry("olmCAKey"));
        Ok(Self {
            served: pair("tls"),
            next: pair("next"),
            authorities: authorities.map(Pem::read).unwrap_or_default(),
        })
    }
}

struct Renewal<'a> {
    host: &'a dyn Host,
    need: &'a Need<'a>,
    now: Duration,
}

impl Renewal<'_> {
    /// What to render, and when to render again.
    fn step(&self) -> Result<(Issued, Duration), Failure> {
        let Stored {
            served,
            next,
            mut authorities,
        } = Stored::read(self.host, self.need)?;
        let served = match served {
            Some(served) if self.is_fresh(&served, &authorities) => {
                return Ok(self.serve(served, authorities));
            }
            other => other,
        };

        // Whatever the cluster trusts now may be in use by a running pod, even if the Secret is lost.
        let live = (self.need.live_bundles)()?;
        live.iter().for_each(|bundle| authorities.merge(bundle));
        authorities.drop_expired(self.now);
        let working = served.and_then(|served| {
            let end = served.trusted_until(&authorities, self.now)?;
            let is_named = served.covers(&[self.need.called_as.to_owned()]);
            is_named.then_some((served, end))
        });
        let next = match next.filter(|next| self.is_fresh(next, &authorities)) {
            Some(next) => next,
            None => self.issue(&mut authorities)?,
        };
        // With no certificate that works, waiting would only make the outage longer.
        let Some((served, end)) = working else {
            return Ok(self.serve(next, authorities));
        };

        let age = self.now.saturating_sub(next.issued_at());
        let trusts_next = |bundle: &Pem| next.trusted_until(bundle, self.now).is_some();
        let wait = if age < SETTLE {
            SETTLE - age
        } else if live.iter().all(trusts_next) {
            return Ok(self.serve(next, authorities));
        } else {
            age * BACKOFF
        };
        let issued = Issued {
            served,
            next: Some(next),
            authorities,
        };
        Ok((issued, end.min(self.now + wait)))
    }

    fn due(&self, pair: &KeyPair, authorities: &Pem) -> Duration {
        let end = pair.trusted_until(authorities, self.now);
        end.unwrap_or_default().saturating_sub(RENEW_BEFORE)
    }

    fn is_fresh(&self, pair: &KeyPair, authorities: &Pem) -> bool {
        pair.covers(self.need.dns_names) && self.now < self.due(pair, authorities)
    }

    /// Serves a certificate until its renewal is due.
    fn serve(&self, served: KeyPair, authorities: Pem) -> (Issued, Duration) {
        let due = self.due(&served, &authorities);
        let issued = Issued {
            served,
            next: None,
            authorities,
        };
        (issued, due)
    }

    /// Makes a certificate, and adds its CA to those that are trusted.
    fn issue(&self, authorities: &mut Pem) -> Result<KeyPair, Failure> {
        let (pair, ca) =
            KeyPair::issue(self.host, self.need.dns_names, self.now).map_err(|why| {
                Failure::new(format!("issue the certificate {}: {why}", self.need.secret))
            })?;
        authorities.merge(&ca);
        Ok(pair)
    }
}
