//! Gets one request through to an API server that may be busy, restarting or behind a proxy.
//!
//! A request that the server has turned away is sent again when it says. A read that fails is
//! repeated. A write that fails is not, since it may have taken effect.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use kube::client::Body;
use kube::core::Status;
use kube::runtime::utils::Backoff;
use serde_json::json;

use crate::gate::WritePermit;

/// The server gives up after 60 s, and its reason says more than ours would.
const DEADLINE: Duration = Duration::from_secs(65);
/// How long a request keeps coming back to a server that turns it away.
const PATIENCE: Duration = Duration::from_secs(50);
/// The pause before each further attempt at a read.
const READ_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// A read that took longer to fail met a timeout, and would meet it again.
const PROMPT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("no reply in {DEADLINE:?}")]
struct Late;

/// The body of a successful reply, and the warnings that came with it.
pub async fn text(
    client: &kube::Client,
    gate: &WritePermit,
    request: Request<Bytes>,
) -> kube::Result<(String, Vec<String>)> {
    let reply = in_time(persist(client, gate, request)).await?;
    let warnings = reply.headers().get_all(header::WARNING).iter();
    let warnings = warnings.filter_map(warning_text).collect();
    let (code, body) = (reply.status(), reply.into_body().collect_bytes().await?);
    if code.is_success() {
        let text = String::from_utf8(body.into()).map_err(kube::Error::FromUtf8)?;
        return Ok((text, warnings));
    }
    // A proxy's error is no Status, even if it is JSON, so the code is taken from HTTP.
    let status = serde_json::from_slice::<Status>(&body).ok();
    let status = status.filter(|status| !status.message.is_empty());
    let status = status.unwrap_or_else(|| {
        let said = String::from_utf8_lossy(&body);
        Status::failure(format!("{code} {said}").trim(), "")
    });
    Err(kube::Error::Api(status.with_code(code.as_u16()).boxed()))
}

/// Kubernetes sends `299 - "TEXT"`. It escapes only quotes and backslashes, as JSON does too.
fn warning_text(header: &header::HeaderValue) -> Option<String> {
    serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ")?).ok()
}

/// A client whose requests are treated in the same way, for kube's watches and discovery.
pub fn persistent(client: kube::Client) -> kube::Client {
    let namespace = client.default_namespace().to_owned();
    let send = move |request: Request<Body>| {
        let (client, gate) = (client.clone(), WritePermit::default());
        async move {
            let (head, body) = request.into_parts();
            let request = Request::from_parts(head, body.collect_bytes().await?);
            let watches = is_watch(&request);
            let reply = in_time(persist(&client, &gate, request)).await?;
            let has_expired = watches && reply.status() == StatusCode::GONE;
            Ok::<_, kube::Error>(if has_expired { expiry() } else { reply })
        }
    };
    kube::Client::new(tower::service_fn(send), namespace)
}

/// kube lists anew only for a 410 inside the stream. At one in the reply's head, it asks for the
/// same version for ever.
fn expiry() -> Response<Body> {
    let status = Status::failure("the resource version is too old", "Expired").with_code(410);
    let event = json!({"type": "ERROR", "object": status});
    Response::new(format!("{event}\n").into_bytes().into())
}

/// kube has no deadline of its own.
async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let reply = tokio::time::timeout(DEADLINE, request).await;
    reply.map_err(|_| kube::Error::Service(Late.into()))?
}

async fn persist(
    client: &kube::Client,
    gate: &WritePermit,
    request: Request<Bytes>,
) -> kube::Result<Response<Body>> {
    let (began, mut pauses) = (Instant::now(), READ_PAUSES.into_iter());
    loop {
        let reply = attempt(client, gate, request.clone()).await;
        if let Some(asked) = reply.as_ref().ok().and_then(asked_pause) {
            // Also before giving up, since the caller is soon back.
            let left = PATIENCE.saturating_sub(began.elapsed());
            tokio::time::sleep(asked.min(left)).await;
            if asked < left {
                continue;
            }
            return reply;
        }
        // A 503 is how an aggregated server is down, often for long.
        let may_pass = (reply.as_ref().ok())
            .is_none_or(|reply| matches!(reply.status().as_u16(), 500 | 502 | 504));
        let is_repeated = may_pass && request.method() == Method::GET && began.elapsed() < PROMPT;
        match pauses.next().filter(|_| is_repeated) {
            Some(pause) => tokio::time::sleep(pause).await,
            None => return reply,
        }
    }
}

/// The reply has been read to its end, unless it is a watch.
async fn attempt(
    client: &kube::Client,
    gate: &WritePermit,
    request: Request<Bytes>,
) -> kube::Result<Response<Body>> {
    // For each attempt, since the right to write may run out during a pause.
    let _passing = match *request.method() {
        Method::GET => None,
        _ => Some(gate.pass().await),
    };
    let watches = is_watch(&request);
    let reply = client.send(request.map(Body::from)).await?;
    if watches {
        return Ok(reply);
    }
    let (head, body) = reply.into_parts();
    Ok(Response::from_parts(
        head,
        body.collect_bytes().await?.into(),
    ))
}

fn is_watch<B>(request: &Request<B>) -> bool {
    let query = request.uri().query().unwrap_or_default();
    query.split('&').any(|pair| pair == "watch=true")
}

/// A server that sheds load, or is starting, has not begun the request and says when to come back.
fn asked_pause<B>(reply: &Response<B>) -> Option<Duration> {
    let asked = reply.headers().get(header::RETRY_AFTER);
    let seconds = asked.and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    let seconds = match reply.status() {
        StatusCode::TOO_MANY_REQUESTS => seconds.unwrap_or(1),
        StatusCode::SERVICE_UNAVAILABLE => seconds?,
        _ => return None,
    };
    Some(Duration::from_secs(seconds.max(1)))
}

/// The pauses of a watch that fails: a quarter of the time for which it has been failing.
///
/// kube's own pauses double. The 410 that follows a restart of the server takes the next one, and
/// so a watch would stay blind for several times as long as the server was away.
#[derive(Default)]
pub struct WatchPauses {
    /// When the failures began, and when the last pause ended.
    failing: Option<(Instant, Instant)>,
}

impl WatchPauses {
    const SHORTEST: Duration = Duration::from_millis(500);
    const LONGEST: Duration = Duration::from_secs(15);
    /// A watch that has lasted this long has recovered.
    const RECOVERED: Duration = Duration::from_secs(10);

    fn after_failure_at(&mut self, now: Instant) -> Duration {
        let ongoing = (self.failing).filter(|(_, resumed)| now < *resumed + Self::RECOVERED);
        let began = ongoing.map_or(now, |(began, _)| began);
        let pause = ((now - began) / 4).clamp(Self::SHORTEST, Self::LONGEST);
        self.failing = Some((began, now + pause));
        pause
    }
}

impl Iterator for WatchPauses {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(self.after_failure_at(Instant::now()))
    }
}

impl Backoff for WatchPauses {
    /// kube calls this for any event, even the one that announces a list which then fails.
    fn reset(&mut self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_asked_for_by_429_and_by_503_with_a_time() {
        let cases = [
            (429, Some("30"), Some(30)),
            (429, Some("0"), Some(1)),
            (429, None, Some(1)),
            (503, Some("5"), Some(5)),
            (503, None, None),
            (500, Some("5"), None),
        ];
        for (code, header, seconds) in cases {
            let mut reply = Response::builder().status(code);
            if let Some(value) = header {
                reply = reply.header("Retry-After", value);
            }
            let pause = asked_pause(&reply.body(()).unwrap());
            assert_eq!(pause, seconds.map(Duration::from_secs), "{code} {header:?}");
        }
    }

    #[test]
    fn a_watch_pauses_by_the_length_of_the_outage_and_forgets_one_that_is_over() {
        let (start, mut pauses) = (Instant::now(), WatchPauses::default());
        let found = [0, 8, 16, 24, 36, 52, 72, 100].map(|second| {
            let failure = start + Duration::from_secs(second);
            pauses.after_failure_at(failure).as_secs_f32()
        });
        assert_eq!(found, [0.5, 2.0, 4.0, 6.0, 9.0, 13.0, 15.0, 0.5]);
    }
}
