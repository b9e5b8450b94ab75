//! The installation that a render is for.

use serde_json::{Value, json};

use crate::config::Config;

pub struct Target<'c> {
    pub name: String,
    pub namespace: String,
    pub connected: bool,
    pub config: &'c Config,
}

impl Target<'_> {
    /// The metadata of an object in the install namespace.
    pub fn metadata(&self, name: &str) -> Value {
        json!({"name": name, "namespace": self.namespace})
    }
}
