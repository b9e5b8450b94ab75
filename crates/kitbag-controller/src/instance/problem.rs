//! Why an instance is not Ready, and the one place where the engine's obstacles get their reasons.

use std::cmp::Reverse;

use kitbag_api::Reason;
use kitbag_plan::{Cause, Obstacle};

/// More than this many would not fit a condition's message.
const LISTED: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
    pub needs_person: bool,
}

/// What was going on when obstacles were met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Circumstances {
    /// The reason for a request that failed.
    pub failure: Reason,
    /// Whether there is still time to wait.
    pub patient: bool,
}

impl Problem {
    pub fn failure(reason: Reason, message: impl ToString) -> Self {
        Self {
            reason,
            message: message.to_string(),
            needs_person: true,
        }
    }

    pub fn waiting(reason: Reason, message: impl ToString) -> Self {
        Self {
            reason,
            message: message.to_string(),
            needs_person: false,
        }
    }

    /// The gravest obstacle gives the reason, and is listed first. `None` if there are none.
    pub fn of(
        obstacles: &[Obstacle],
        Circumstances { failure, patient }: Circumstances,
    ) -> Option<Self> {
        let mut obstacles: Vec<_> = obstacles.iter().collect();
        obstacles.sort_by_key(|obstacle| Reverse(obstacle.cause));
        let cause = obstacles.first()?.cause;
        let needs_person = cause.is_failure() || !patient;
        let reason = match cause {
            Cause::Conflict => Reason::OwnershipConflict,
            Cause::UnsafeCrd => Reason::UnsafeCRDUpgrade,
            Cause::WebhookDown if !needs_person => Reason::WebhookNotReady,
            _ if !needs_person => Reason::Progressing,
            Cause::HookFailed | Cause::HookRunning => Reason::HookFailed,
            Cause::Unhealthy | Cause::NotHealthy => Reason::Unhealthy,
            Cause::Refused | Cause::Transient | Cause::WebhookDown | Cause::Terminating => failure,
        };
        let mut parts: Vec<_> = obstacles
            .iter()
            .take(LISTED)
            .map(|obstacle| obstacle.message.clone())
            .collect();
        parts.extend(
            (obstacles.len() > LISTED).then(|| format!("and {} more", obstacles.len() - LISTED)),
        );
        Some(Self {
            reason,
            message: parts.join("; "),
            needs_person,
        })
    }

    #[must_use]
    pub fn explained(self, lead: impl std::fmt::Display) -> Self {
        Self {
            message: format!("{lead}: {}", self.message),
            ..self
        }
    }
}
