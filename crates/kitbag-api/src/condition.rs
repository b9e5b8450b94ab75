//! Reads and sets the conditions of a status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use crate::{ConditionKind, Reason};

/// This many bytes can name every unknown kind or missing permission of a real bundle.
const MAX_MESSAGE: usize = 4096;

impl Reason {
    pub fn is_of(self, condition: &Condition) -> bool {
        condition.reason == self.as_str()
    }
}

impl ConditionKind {
    pub fn find(self, conditions: &[Condition]) -> Option<&Condition> {
        let name = self.as_str();
        conditions.iter().find(|condition| condition.type_ == name)
    }

    /// Returns the condition if its status is True.
    pub fn holding(self, conditions: &[Condition]) -> Option<&Condition> {
        self.find(conditions)
            .filter(|condition| condition.status == "True")
    }
}

/// Builds the conditions of a new status. A condition whose status has not changed keeps its
/// `lastTransitionTime`, so that an unchanged state gives an equal status.
pub struct Conditions {
    generation: Option<i64>,
    now: Time,
    all: Vec<Condition>,
}

impl Conditions {
    pub fn after(previous: &[Condition], generation: Option<i64>) -> Self {
        Self::at(previous, generation, Timestamp::now())
    }

    /// Uses `now` as the time of any transition. The API server keeps only whole seconds.
    pub fn at(previous: &[Condition], generation: Option<i64>, now: Timestamp) -> Self {
        Self {
            generation,
            now: Time(Timestamp::from_second(now.as_second()).unwrap_or_default()),
            all: previous.to_vec(),
        }
    }

    pub fn set(&mut self, kind: ConditionKind, holds: bool, reason: Reason, message: &str) {
        self.say(kind, holds, reason.as_str(), message);
    }

    /// Sets a condition whose reason is copied from a condition of another object.
    pub fn say(&mut self, kind: ConditionKind, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" };
        let same = kind.find(&self.all).filter(|it| it.status == status);
        let since = same.map_or(&self.now, |it| &it.last_transition_time);
        let condition = Condition {
            type_: kind.as_str().into(),
            status: status.into(),
            reason: reason.into(),
            message: shorten(message, MAX_MESSAGE),
            observed_generation: self.generation,
            last_transition_time: since.clone(),
        };
        match (self.all.iter_mut()).find(|previous| previous.type_ == kind.as_str()) {
            Some(previous) => *previous = condition,
            None => self.all.push(condition),
        }
    }

    pub fn remove(&mut self, kind: ConditionKind) {
        let name = kind.as_str();
        self.all.retain(|condition| condition.type_ != name);
    }

    pub fn finish(self) -> Vec<Condition> {
        self.all
    }
}

/// Makes one printable line of at most `limit` bytes. The middle of a longer text is cut out,
/// because the API server names the field first and the fault last.
pub fn shorten(text: &str, limit: usize) -> String {
    const GAP: &str = " ... ";
    let words = text.split(|c: char| c.is_control() || c == ' ');
    let line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    if line.len() <= limit {
        return line;
    }
    let tail = limit / 4;
    let head = &line[..line.floor_char_boundary(limit - tail - GAP.len())];
    let tail = &line[line.ceil_char_boundary(line.len() - tail)..];
    format!("{head}{GAP}{tail}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_printable_line_within_its_limit() {
        assert_eq!(shorten("a\n  b\u{1b}[0m", 40), "a b [0m");
        let cut = shorten(&format!("start {} end", "é".repeat(100)), 41);
        assert!(
            cut.len() <= 41 && cut.starts_with("start") && cut.ends_with("end"),
            "{cut}"
        );
    }

    #[test]
    fn the_transition_time_changes_only_with_the_status() {
        let set = |previous: &[Condition], holds| {
            let mut conditions = Conditions::after(previous, Some(2));
            conditions.set(ConditionKind::Ready, holds, Reason::Healthy, "");
            conditions.finish()
        };
        let mut old = set(&[], true);
        old[0].last_transition_time = Time(Timestamp::UNIX_EPOCH);
        assert_eq!(set(&old, true), old);
        assert_ne!(
            set(&old, false)[0].last_transition_time,
            old[0].last_transition_time
        );
    }
}
