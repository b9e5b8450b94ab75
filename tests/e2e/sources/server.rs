//! Runs a web server on loopback for one directory. It can also misbehave.
//!
//! The first part of a path chooses how the rest is served: `private` requires the credentials
//! `ann:right`, `to/HOST:PORT` redirects, `loop` redirects for ever, and `hang`, `trickle` and the
//! faster `endless` never finish.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

const CREDENTIALS: &str = "Basic YW5uOnJpZ2h0";

type Answer = Response<BoxBody<Bytes, Infallible>>;

/// A server that stops when it is dropped.
pub struct WebServer {
    pub port: u16,
    seen: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
    directory: TempDir,
}

impl WebServer {
    pub fn start() -> Self {
        let (runtime, directory) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let seen = Arc::default();
        runtime.spawn(accept(listener, directory.path().into(), Arc::clone(&seen)));
        Self {
            port,
            seen,
            _runtime: runtime,
            directory,
        }
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    /// Returns each request so far as its host, path and query, followed by ` with a login` if it
    /// carried credentials.
    pub fn requests(&self) -> Vec<String> {
        self.seen.lock().clone()
    }
}

async fn accept(listener: TcpListener, root: PathBuf, seen: Arc<Mutex<Vec<String>>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (root, seen) = (root.clone(), seen.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let text = |name| request.headers().get(name).map(|it| it.to_str().unwrap());
            let (host, login) = (text(header::HOST).unwrap(), text(header::AUTHORIZATION));
            let mark = login.map_or("", |_| " with a login");
            seen.lock().push(format!("{host}{}{mark}", request.uri()));
            let path = request.uri().path()[1..].to_owned();
            answer(root.clone(), path, login == Some(CREDENTIALS))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(root: PathBuf, path: String, logged_in: bool) -> http::Result<Answer> {
    let whole = |status, body: Vec<u8>| {
        Response::builder()
            .status(status)
            .body(Full::from(body).boxed())
    };
    let redirect = |to: String| {
        let response = Response::builder().status(302).header(header::LOCATION, to);
        response.body(BoxBody::default())
    };
    let file = match path.split_once('/') {
        Some(("private", _)) if !logged_in => return whole(401, Vec::new()),
        Some(("private", rest)) => rest,
        Some(("to", rest)) => return redirect(format!("http://{rest}")),
        Some(("loop", _)) => return redirect(format!("/{path}")),
        Some(("hang", _)) => std::future::pending().await,
        Some((behaviour @ ("trickle" | "endless"), _)) => {
            let size = if behaviour == "trickle" { 1 } else { 100 };
            let drops = futures::stream::unfold(size, async |size| {
                tokio::time::sleep(Duration::from_millis(100)).await;
                Some((Ok(Frame::data(Bytes::from(vec![b'#'; size]))), size))
            });
            return Response::builder().body(StreamBody::new(drops).boxed());
        }
        _ => &path,
    };
    match fs::read(root.join(file)) {
        Ok(content) => whole(200, content),
        Err(_) => whole(404, Vec::new()),
    }
}
