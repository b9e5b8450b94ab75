//! Names a request so that it can be found again in another instance's run, and spoils it there.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::proxy::{Call, Fault};
use super::rig::CASE;

/// The `nth` request of its sort, from 1. Concurrent requests have no order, so a count of all
/// would not do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub request: String,
    pub nth: usize,
}

#[derive(Clone, Debug)]
pub struct Trap {
    pub point: Point,
    pub fault: Fault,
    /// How many requests of the sort in a row.
    pub times: usize,
}

impl Call {
    /// The instance that it is made for.
    pub fn case(&self) -> Option<&str> {
        [&self.path, &self.query, &self.body]
            .into_iter()
            .find_map(|text| text.get(text.find(CASE)?..)?.get(..CASE.len() + 4))
    }

    pub fn is_event(&self) -> bool {
        self.is_write() && self.path.ends_with("/events")
    }

    /// Such as `POST /api/v1/namespaces/NAME/secrets/login`.
    pub fn sort(&self) -> String {
        let mut sort = format!("{} {}", self.method, self.path);
        if self.method == "POST" {
            let body: Value = serde_json::from_str(&self.body).unwrap();
            sort += &format!("/{}", body["metadata"]["name"].as_str().unwrap_or_default());
        }
        if self.query.contains("dryRun") {
            sort += " (dry run)";
        }
        self.case()
            .map_or(sort.clone(), |case| sort.replace(case, "NAME"))
    }
}

impl Point {
    pub fn is_write(&self) -> bool {
        !self.request.starts_with("GET ")
    }

    /// How often an instance reads, or stores its progress, can depend on timing.
    pub fn is_certain(&self) -> bool {
        let stores_progress = [".record", "/status"].map(|end| self.request.ends_with(end));
        self.is_write() && (self.nth == 1 || stores_progress == [false; 2])
    }

    pub fn trap(&self, fault: Fault) -> Trap {
        Trap {
            point: self.clone(),
            fault,
            times: 1,
        }
    }
}

/// An instance's requests, but for its Events, which nothing waits for.
pub fn points(calls: &[Call], case: &str) -> Vec<Point> {
    let mut counts = HashMap::new();
    let own = calls
        .iter()
        .filter(|call| call.case() == Some(case) && !call.is_event());
    own.map(|call| {
        let nth = counts.entry(call.sort()).or_insert(0);
        *nth += 1;
        Point {
            request: call.sort(),
            nth: *nth,
        }
    })
    .collect()
}

/// A proxy's rule for a trap in each of some instances. Once one has had a write held, all its
/// later writes are held too, as if its controller had died there.
pub fn rule(traps: BTreeMap<String, Trap>) -> impl FnMut(&Call) -> Option<Fault> + Send {
    let mut counts = HashMap::<String, usize>::new();
    move |call| {
        let case = call.case().filter(|_| !call.is_event())?;
        let (trap, count) = (traps.get(case)?, counts.entry(case.into()).or_default());
        if trap.fault.holds() && *count >= trap.point.nth {
            return call.is_write().then_some(Fault::HoldRequest);
        }
        if call.sort() != trap.point.request {
            return None;
        }
        *count += 1;
        (trap.point.nth..trap.point.nth + trap.times)
            .contains(count)
            .then_some(trap.fault)
    }
}
