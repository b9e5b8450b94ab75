//! Identifies a request so that it can be found again in another instance's run, and injects a
//! fault there.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::cluster::CASE;
use super::proxy::{Call, Fault};

/// A point is the `nth` request with one signature, counted from 1. Concurrent requests have no
/// order, so their position among all requests would not identify them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub request: String,
    pub nth: usize,
}

#[derive(Clone, Debug)]
pub struct Injection {
    pub point: Point,
    pub fault: Fault,
    /// The fault hits this many consecutive requests with the point's signature.
    pub times: usize,
}

impl Call {
    /// Returns the name of the instance that the request is made for.
    pub fn case(&self) -> Option<&str> {
        [&self.path, &self.query, &self.body]
            .into_iter()
            .find_map(|text| text.get(text.find(CASE)?..)?.get(..CASE.len() + 4))
    }

    pub fn is_event(&self) -> bool {
        self.is_write() && self.path.ends_with("/events")
    }

    /// Returns the method and target without the instance's name, such as `POST
    /// /api/v1/namespaces/NAME/secrets/login`.
    pub fn signature(&self) -> String {
        let mut signature = format!("{} {}", self.method, self.path);
        if self.method == "POST" {
            let body: Value = serde_json::from_str(&self.body).unwrap();
            signature += &format!("/{}", body["metadata"]["name"].as_str().unwrap_or_default());
        }
        if self.query.contains("dryRun") {
            signature += " (dry run)";
        }
        self.case()
            .map_or(signature.clone(), |case| signature.replace(case, "NAME"))
    }
}

impl Point {
    pub fn is_write(&self) -> bool {
        !self.request.starts_with("GET ")
    }

    /// Tells whether every run makes this request. How often the controller reads, or stores its
    /// progress, can depend on timing.
    pub fn is_certain(&self) -> bool {
        let stores_progress = [".record", "/status"].map(|end| self.request.ends_with(end));
        self.is_write() && (self.nth == 1 || stores_progress == [false; 2])
    }

    pub fn inject(&self, fault: Fault) -> Injection {
        Injection {
            point: self.clone(),
            fault,
            times: 1,
        }
    }
}

/// Returns an instance's requests. Events are left out, because the controller does not wait for
/// them.
pub fn points(calls: &[Call], case: &str) -> Vec<Point> {
    let mut counts = HashMap::new();
    let own = calls
        .iter()
        .filter(|call| call.case() == Some(case) && !call.is_event());
    own.map(|call| {
        let nth = counts.entry(call.signature()).or_insert(0);
        *nth += 1;
        Point {
            request: call.signature(),
            nth: *nth,
        }
    })
    .collect()
}

/// Returns a proxy rule that injects one fault for each of these instances. Once a write is held,
/// all later writes for that instance are held too, as if its controller had died there.
pub fn rule(injections: BTreeMap<String, Injection>) -> impl FnMut(&Call) -> Option<Fault> + Send {
    let mut counts = HashMap::<String, usize>::new();
    move |call| {
        let case = call.case().filter(|_| !call.is_event())?;
        let (injection, count) = (
            injections.get(case)?,
            counts.entry(case.into()).or_default(),
        );
        if injection.fault.holds() && *count >= injection.point.nth {
            return call.is_write().then_some(Fault::HoldRequest);
        }
        if call.signature() != injection.point.request {
            return None;
        }
        *count += 1;
        (injection.point.nth..injection.point.nth + injection.times)
            .contains(count)
            .then_some(injection.fault)
    }
}
