//! Lets instances that render one Bundle at the same time share one pull and one copy of its files.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use kitbag_api::Bundle;
use kitbag_bundle::Files;
use kitbag_lifecycle::Blocker;

/// A failure is shared too, or each instance would wait out a registry that hangs in its turn.
pub type Pull = OnceCell<Result<Arc<Files>, Blocker>>;

/// By the Bundle's uid.
#[derive(Default)]
pub struct Pulls(Mutex<HashMap<Option<String>, Weak<Pull>>>);

impl Pulls {
    /// Others get the same pull for as long as anyone holds it.
    pub fn of(&self, bundle: &Bundle) -> Arc<Pull> {
        let mut pulls = self.0.lock();
        pulls.retain(|_, pull| pull.strong_count() > 0);
        let shared = pulls.entry(bundle.uid()).or_default();
        let pull = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&pull);
        pull
    }
}
