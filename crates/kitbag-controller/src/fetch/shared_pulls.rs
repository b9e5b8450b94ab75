//! Lets instances that render one Bundle at the same time share one pull and one copy of its files.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use kitbag_api::Bundle;
use kitbag_bundle::Files;
use kitbag_lifecycle::Blocker;

/// A failure is shared too. Otherwise one instance after another would wait for a registry that hangs.
pub type Pull = OnceCell<Result<Arc<Files>, Blocker>>;

/// The pulls that are in use, by the uid of their Bundle.
#[derive(Default)]
pub struct SharedPulls(Mutex<HashMap<Option<String>, Weak<Pull>>>);

impl SharedPulls {
    /// All callers get the same pull, for as long as any of them holds it.
    pub fn of(&self, bundle: &Bundle) -> Arc<Pull> {
        let mut pulls = self.0.lock();
        pulls.retain(|_, pull| pull.strong_count() > 0);
        let shared = pulls.entry(bundle.uid()).or_default();
        let pull = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&pull);
        pull
    }
}
