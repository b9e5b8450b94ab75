//! `/metrics`, `/healthz` and `/readyz`, one request to a connection.
//!
//! They are served by the runtime that reconciles, so a stuck runtime fails its liveness probe.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::{metrics, retry};

/// Clients must not use up the file descriptors that reconciles need.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD: u64 = 16 * 1024;
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

pub async fn serve(listener: TcpListener, readiness: Readiness) {
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, "serving metrics and probes");
    }
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let answering = tokio::time::timeout(DEADLINE, answer(stream, readiness.clone()));
                tokio::spawn(async move { drop((answering.await, place)) });
            }
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection");
                tokio::time::sleep(retry::SHORTEST).await;
            }
        }
    }
}

async fn answer(mut stream: TcpStream, readiness: Readiness) -> io::Result<()> {
    let request = read_request(&mut stream).await;
    let (method, path) = request.as_ref().map_or(("", ""), |(a, b)| (a, b));
    let plain = |status: StatusCode| (status, format!("{status}\n"));
    let (status, body) = match (method, path) {
        ("GET" | "HEAD", "/metrics") => (StatusCode::OK, metrics::text()),
        ("GET" | "HEAD", "/readyz") if !readiness.0.load(Ordering::Relaxed) => {
            plain(StatusCode::SERVICE_UNAVAILABLE)
        }
        ("GET" | "HEAD", "/readyz" | "/healthz") => plain(StatusCode::OK),
        ("GET" | "HEAD", _) => plain(StatusCode::NOT_FOUND),
        ("", _) => plain(StatusCode::BAD_REQUEST),
        _ => plain(StatusCode::NOT_IMPLEMENTED),
    };
    let reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {}; charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
        metrics::MEDIA_TYPE,
        body.len(),
        if method == "HEAD" { "" } else { &body },
    );
    stream.write_all(reply.as_bytes()).await
}

/// The method and the path. `None` for a request that is malformed, cut short or too long.
async fn read_request(stream: impl AsyncRead + Unpin) -> Option<(String, String)> {
    let (mut stream, mut head) = (stream.take(MAX_HEAD), Vec::with_capacity(1024));
    while stream.read_buf(&mut head).await.ok()? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head).ok()?.is_complete() {
            let target: http::Uri = request.path?.parse().ok()?;
            return Some((request.method?.into(), target.path().into()));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_is_read_across_packets() {
        let stream = b"GET /rea".chain(&b"dyz?verbose HTTP/1.1\r\nHost: a\r\n\r\n"[..]);
        let expected = ("GET".into(), "/readyz".into());
        assert_eq!(read_request(stream).await, Some(expected));
    }

    #[tokio::test]
    async fn a_malformed_cut_or_endless_request_is_refused() {
        assert_eq!(read_request(&b"\x16\x03\x01"[..]).await, None);
        assert_eq!(read_request(&b"GET / HTTP/1.1\r\n"[..]).await, None);
        let endless = b"GET /".chain(tokio::io::repeat(b'a'));
        assert_eq!(read_request(endless).await, None);
    }
}
