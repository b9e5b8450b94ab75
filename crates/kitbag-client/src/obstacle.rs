//! Turns a failed request into what stops a rollout.

use std::fmt::Display;

use kitbag_plan::{Cause, Obstacle};

use crate::Error;

impl Error {
    /// The obstacle that this failed request is. `what` is a verb and its object, such as `apply Deployment shop/web`.
    pub fn obstacle(&self, what: impl Display) -> Obstacle {
        if self.is_webhook_down() {
            return Obstacle::new(
                Cause::WebhookDown,
                format!("{what}: a webhook is not serving yet: {self}"),
            );
        }
        let cause = if self.is_transient() {
            Cause::Transient
        } else {
            Cause::Refused
        };
        Obstacle::new(cause, format!("{what}: {self}"))
    }
}
