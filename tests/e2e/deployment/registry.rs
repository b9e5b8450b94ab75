//! Runs a registry that requires a token, lists tags over three pages, and can fail. It redirects
//! requests for content to the real registry.

use std::sync::Arc;

use kitbag_harness::web;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::until;
use parking_lot::Mutex;
use serde_json::json;

#[derive(Clone, Copy, Default)]
pub enum Listing {
    /// These tags are on the last page.
    Paged(&'static [&'static str]),
    /// The list is at another path of the [`TagRegistry`] on this port.
    Moved(u16),
    /// The second page fails.
    Broken,
    #[default]
    Empty,
    Down,
}

#[derive(Default)]
struct State {
    listing: Listing,
    polls: usize,
}

pub struct TagRegistry {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl TagRegistry {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let (served, upstream) = (state.clone(), cluster().plane.registry());
        let address = web::serve(move |address, head| {
            let (status, header, body) = answer(head, address, upstream, &mut served.lock());
            (status, header, body.into())
        });
        Self {
            address: address.unwrap(),
            state,
        }
    }

    pub fn list(&self, listing: Listing) {
        self.state.lock().listing = listing;
    }

    /// Returns once a whole poll has begun and ended.
    pub fn await_poll(&self) {
        let polls = || self.state.lock().polls;
        let before = polls();
        until("the tags are listed", || polls() >= before + 2);
    }
}

/// Returns a status, a header line and a body.
fn answer(head: &str, address: &str, upstream: &str, state: &mut State) -> (u16, String, String) {
    let bare = |status| (status, String::new(), String::new());
    let Some(target) = head.split(' ').nth(1) else {
        return bare(400);
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let page = |header: &str, tags| (200, header.into(), json!({"tags": tags}).to_string());
    state.polls += usize::from(path.ends_with("/tags/list") && query == "n=1000");
    match state.listing {
        Listing::Down => bare(503),
        _ if path == "/token" => (200, String::new(), json!({"token": "pass"}).to_string()),
        Listing::Moved(_) if path.starts_with("/mirror/") => bare(404),
        _ if !head.contains("Bearer pass") && !path.starts_with("/mirror/") => {
            let challenge =
                format!("WWW-Authenticate: Bearer realm=\"http://{address}/token\"\r\n");
            (401, challenge, String::new())
        }
        _ if !path.ends_with("/tags/list") => {
            let location = format!("Location: http://{upstream}{target}\r\n");
            (307, location, String::new())
        }
        Listing::Moved(port) => {
            let location = format!("Location: http://127.0.0.1:{port}/mirror{target}\r\n");
            (307, location, String::new())
        }
        Listing::Empty => page("", json!(null)),
        Listing::Paged(tags) if query.ends_with("last=build-999") => page("", json!(tags)),
        Listing::Broken if query == "cursor=opaque" => bare(500),
        // This page is full and has no link, as the specification allows.
        _ if query == "cursor=opaque" => {
            page("", (0..1000).map(|n| format!("build-{n}")).collect())
        }
        _ => {
            let link = format!("Link: <{path}?cursor=opaque>; rel=\"next\"\r\n");
            page(&link, json!(["1.0.0", "latest"]))
        }
    }
}
