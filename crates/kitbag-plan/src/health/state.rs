//! The health of one object.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Current,
    InProgress,
    Failed,
    Terminating,
    NotFound,
}

impl State {
    /// The name in `status.objects[].health`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Current => "Current",
            Self::InProgress => "InProgress",
            Self::Failed => "Failed",
            Self::Terminating => "Terminating",
            Self::NotFound => "NotFound",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub state: State,
    pub message: String,
    /// Whether the object has yet to finish, as has a running Job or Pod, or a
    /// PersistentVolumeClaim that waits for its first consumer.
    pub unfinished: bool,
}

impl Health {
    pub fn new(state: State, message: impl Into<String>) -> Self {
        Self {
            state,
            message: message.into(),
            unfinished: false,
        }
    }

    pub fn current() -> Self {
        Self::new(State::Current, "")
    }

    pub fn unfinished(message: &str) -> Self {
        Self {
            unfinished: true,
            ..Self::new(State::Current, message)
        }
    }

    /// Whether a Job or Pod succeeded, or `None` if it has not ended.
    pub fn succeeded(&self) -> Option<bool> {
        match self.state {
            State::Current if !self.unfinished => Some(true),
            State::Failed if !self.unfinished => Some(false),
            _ => None,
        }
    }
}
