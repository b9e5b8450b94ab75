//! A registry that wants a token, lists tags over three pages, and can fail. Content comes from the
//! real one, by redirect.

use std::sync::Arc;

use kitbag_harness::web;
use parking_lot::Mutex;
use serde_json::json;

use crate::support::until;
use crate::support::world::WORLD;

#[derive(Clone, Copy, Default)]
pub enum Listing {
    /// These tags are on the last page.
    Paged(&'static [&'static str]),
    /// The list is at another path of the [`Front`] on this port.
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
    looks: usize,
}

pub struct Front {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl Front {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let served = state.clone();
        let address = web::serve(move |address, head| {
            let (status, header, body) = answer(head, address, &mut served.lock());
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

    /// Returns once a whole look has begun and ended.
    pub fn await_look(&self) {
        let looks = || self.state.lock().looks;
        let before = looks();
        until("the tags are listed", || looks() >= before + 2);
    }
}

/// A status, a header line and a body.
fn answer(head: &str, address: &str, state: &mut State) -> (u16, String, String) {
    let bare = |status| (status, String::new(), String::new());
    let Some(target) = head.split(' ').nth(1) else {
        return bare(400);
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let page = |header: &str, tags| (200, header.into(), json!({"tags": tags}).to_string());
    state.looks += usize::from(path.ends_with("/tags/list") && query == "n=1000");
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
            let location = format!("Location: http://{}{target}\r\n", WORLD.plane.registry());
            (307, location, String::new())
        }
        Listing::Moved(port) => {
            let location = format!("Location: http://127.0.0.1:{port}/mirror{target}\r\n");
            (307, location, String::new())
        }
        Listing::Empty => page("", json!(null)),
        Listing::Paged(tags) if query.ends_with("last=build-999") => page("", json!(tags)),
        Listing::Broken if query == "cursor=opaque" => bare(500),
        // A full page with no link, as the specification allows.
        _ if query == "cursor=opaque" => {
            page("", (0..1000).map(|n| format!("build-{n}")).collect())
        }
        _ => {
            let link = format!("Link: <{path}?cursor=opaque>; rel=\"next\"\r\n");
            page(&link, json!(["1.0.0", "latest"]))
        }
    }
}
