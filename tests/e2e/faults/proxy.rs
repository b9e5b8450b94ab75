//! An HTTP proxy on loopback keeps a journal of requests, and injects faults into those that a rule
//! picks.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kitbag_test_support::until;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::{Notify, broadcast, watch};

pub const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The server never sees the request. It fails on [`Proxy::clear_faults`].
    HoldRequest,
    /// The request takes effect, and its reply waits for [`Proxy::clear_faults`].
    HoldReply,
    /// The server never sees the request, and this code is the answer.
    Refuse(u16),
    /// The request takes effect, and the connection closes.
    LoseReply,
    /// The connection closes half-way through the reply.
    CutReply,
    /// The reply ends half-way, with no sign that it is incomplete.
    ShortenReply,
    /// One byte of the reply is changed. The number picks it.
    CorruptReply(usize),
    /// The request passes, and every watch ends.
    EndWatches(Ending),
}

impl Fault {
    /// These cover a write that takes effect or does not, with a controller that is killed or is
    /// not.
    pub const OF_A_WRITE: [Self; 4] = [
        Self::HoldRequest,
        Self::HoldReply,
        Self::Refuse(500),
        Self::LoseReply,
    ];

    /// Tells whether the fault holds the request or its reply, so that a test can kill the
    /// controller there.
    pub fn holds(self) -> bool {
        matches!(self, Self::HoldRequest | Self::HoldReply)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Dropped,
    /// The watch ends with the event by which a server says 410 Gone.
    Expired,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub query: String,
    pub body: String,
    pub at: Instant,
    pub fault: Option<Fault>,
    pub delivery: Delivery,
}

/// What became of a request at the real server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Withheld,
    Pending,
    Answered(u16),
    Unreachable,
}

impl Call {
    pub fn is_watch(&self) -> bool {
        self.query.contains("watch=true")
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    pub fn took_effect(&self) -> bool {
        self.is_write()
            && matches!(self.delivery, Delivery::Answered(200..300))
            && !self.query.contains("dryRun")
    }
}

type Rule = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;
type Chunks = BoxStream<'static, io::Result<Bytes>>;
type Reply = Response<Chunks>;

struct Shared {
    server: kube::Client,
    rule: Mutex<Option<Rule>>,
    journal: Mutex<Vec<Call>>,
    cleared: Notify,
    endings: broadcast::Sender<Ending>,
    /// The watches whose path contains this text get no events for now.
    stalled: watch::Sender<Option<&'static str>>,
}

pub struct Proxy {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

impl Proxy {
    /// Starts a proxy for `server`. It adds no credentials, and passes on those of each request.
    pub fn start(runtime: &Runtime, mut server: kube::Config) -> Self {
        let _entered = runtime.enter();
        (server.auth_info, server.default_retry) = (Default::default(), false);
        let shared = Arc::new(Shared {
            server: server.try_into().unwrap(),
            rule: Mutex::default(),
            journal: Mutex::default(),
            cleared: Notify::new(),
            endings: broadcast::Sender::new(16),
            stalled: watch::Sender::new(None),
        });
        let listener = runtime
            .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(shared.clone().listen(listener));
        Self { address, shared }
    }

    pub fn inject(&self, rule: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock() = Some(Box::new(rule));
    }

    /// Removes the rule, and releases the requests that are held.
    pub fn clear_faults(&self) {
        self.shared.rule.lock().take();
        self.shared.cleared.notify_waiters();
    }

    pub fn stall_watches(&self, of: Option<&'static str>) {
        self.shared.stalled.send_replace(of);
    }

    /// Ends all watches, and returns their number. The events that a stalled watch has held back
    /// are lost.
    pub fn end_watches(&self, ending: Ending) -> usize {
        self.shared.endings.send(ending).unwrap_or(0)
    }

    /// Returns the current position in the journal.
    pub fn position(&self) -> usize {
        self.shared.journal.lock().len()
    }

    pub fn calls(&self, since: usize, chosen: impl Fn(&Call) -> bool) -> Vec<Call> {
        let journal = self.shared.journal.lock();
        journal[since..]
            .iter()
            .filter(|call| chosen(call))
            .cloned()
            .collect()
    }

    pub fn faulted(&self, since: usize) -> Vec<Call> {
        self.calls(since, |call| call.fault.is_some())
    }

    /// Waits until the server has answered every request, and no new one has come for 200 ms.
    pub fn wait_until_idle(&self) {
        until("the controller falls silent", || {
            let position = self.position();
            std::thread::sleep(Duration::from_millis(200));
            position == self.position()
                && self
                    .calls(0, |call| call.delivery == Delivery::Pending)
                    .is_empty()
        });
    }
}

impl Shared {
    async fn listen(self: Arc<Self>, listener: TcpListener) {
        loop {
            let (socket, _) = listener.accept().await.unwrap();
            socket.set_nodelay(true).ok();
            let this = self.clone();
            let serve = service_fn(move |request| {
                let answering = this.clone().answer(request);
                async {
                    let frames = |chunks: Chunks| StreamBody::new(chunks.map_ok(Frame::data));
                    answering.await.map(|reply| reply.map(frames))
                }
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), serve));
        }
    }

    /// Answers one request. An error closes the connection.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Reply> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let request = Request::from_parts(head, body);
        let cleared = self.cleared.notified();
        let (index, call) = self.enter(&request);
        match call.fault {
            Some(Fault::HoldRequest) => {
                cleared.await;
                return Err(broken());
            }
            Some(Fault::Refuse(code)) => return Ok(refusal(code)),
            Some(Fault::EndWatches(ending)) => drop(self.endings.send(ending)),
            _ => {}
        }
        // A separate tokio task forwards the request, so that the journal is complete even if the
        // client dies.
        let reply = tokio::spawn(self.clone().forward(index, request)).await??;
        if call.is_watch() {
            return Ok(reply.map(|events| self.relay(call.path, events)));
        }
        let (head, chunks) = reply.into_parts();
        let mut body = chunks.try_collect::<Vec<_>>().await?.concat();
        let length = body.len();
        match call.fault {
            Some(Fault::HoldReply) => cleared.await,
            Some(Fault::LoseReply) => return Err(broken()),
            Some(Fault::CutReply | Fault::ShortenReply) => body.truncate(length / 2),
            Some(Fault::CorruptReply(place)) => body[place % length] ^= 1,
            _ => {}
        }
        let mut reply = Response::from_parts(head, whole(body));
        if call.fault == Some(Fault::CutReply) {
            reply
                .headers_mut()
                .insert(header::CONTENT_LENGTH, length.into());
        }
        Ok(reply)
    }

    fn enter(&self, request: &Request<Bytes>) -> (usize, Call) {
        let mut call = Call {
            method: request.method().clone(),
            path: request.uri().path().into(),
            query: request.uri().query().unwrap_or_default().into(),
            body: String::from_utf8_lossy(request.body()).into(),
            at: Instant::now(),
            fault: None,
            delivery: Delivery::Pending,
        };
        let mut journal = self.journal.lock();
        call.fault = self.rule.lock().as_mut().and_then(|rule| rule(&call));
        if matches!(call.fault, Some(Fault::HoldRequest | Fault::Refuse(_))) {
            call.delivery = Delivery::Withheld;
        }
        journal.push(call.clone());
        (journal.len() - 1, call)
    }

    async fn forward(
        self: Arc<Self>,
        index: usize,
        mut request: Request<Bytes>,
    ) -> io::Result<Reply> {
        request.headers_mut().remove(header::HOST);
        let reply = self.server.send(request.map(Into::into)).await;
        self.journal.lock()[index].delivery = match &reply {
            Ok(reply) => Delivery::Answered(reply.status().as_u16()),
            Err(_) => Delivery::Unreachable,
        };
        let mut reply = reply.map_err(io::Error::other)?;
        for framing in [header::CONTENT_LENGTH, header::TRANSFER_ENCODING] {
            reply.headers_mut().remove(framing);
        }
        Ok(reply.map(|body| body.into_data_stream().map_err(io::Error::other).boxed()))
    }

    /// Relays a watch's events until the watch is ended.
    fn relay(&self, path: String, events: Chunks) -> Chunks {
        let state = (
            events,
            self.endings.subscribe(),
            self.stalled.subscribe(),
            path,
        );
        let chunks = stream::unfold(Some(state), |state| async move {
            let (mut events, mut endings, mut stalled, path) = state?;
            let next = async {
                let chunk = events.next().await;
                let flows = |of: &Option<&str>| of.is_none_or(|text| !path.contains(text));
                stalled.wait_for(flows).await.map(drop).ok();
                chunk
            };
            let chunk = tokio::select! {
                biased;
                ending = endings.recv() => return Some((last_chunk(ending.ok()?), None)),
                chunk = next => chunk?,
            };
            Some((chunk, Some((events, endings, stalled, path))))
        });
        chunks.boxed()
    }
}

fn last_chunk(ending: Ending) -> io::Result<Bytes> {
    match ending {
        Ending::Dropped => Err(broken()),
        Ending::Expired => {
            let event = json!({"type": "ERROR", "object": status(410)});
            Ok(format!("\n{event}\n").into())
        }
    }
}

fn status(code: u16) -> serde_json::Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "injected fault"})
}

fn refusal(code: u16) -> Reply {
    let reply = Response::builder().status(code);
    let reply = match code {
        // The API server's flow control sends a body that is no Status, and the delay only in a
        // header.
        429 => (reply.header(header::RETRY_AFTER, RETRY_AFTER.as_secs()))
            .body(whole("Too many requests, please try again later.")),
        // A gateway sends JSON that is no Status.
        502 => reply.body(whole(r#"{"error": "no healthy upstream"}"#)),
        _ => reply.body(whole(status(code).to_string())),
    };
    reply.unwrap()
}

fn whole(body: impl Into<Bytes>) -> Chunks {
    stream::iter([Ok(body.into())]).boxed()
}

fn broken() -> io::Error {
    io::Error::other("injected fault")
}
