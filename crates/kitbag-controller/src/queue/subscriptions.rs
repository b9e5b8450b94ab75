//! Wakes an instance or a deployment when something that it has read changes.
//!
//! An object subscribes before it reads, so it misses no change. A subscription ends with its first
//! notification, so as long as it lasts, what was read is still true.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use super::workers::Queue;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Bundle(String),
    Class(String),
    Instance(String),
    /// A Secret or a ConfigMap.
    Config {
        kind: String,
        namespace: String,
        name: String,
    },
    /// The kinds that the cluster serves.
    Kinds,
}

pub struct Subscriptions {
    queue: Queue,
    subscribers: Mutex<HashMap<Topic, HashSet<String>>>,
}

impl Subscriptions {
    pub fn new(queue: Queue) -> Self {
        let subscribers = Mutex::default();
        Self { queue, subscribers }
    }

    /// Returns whether the subscription already existed, in which case the topic has not changed.
    pub fn subscribe(&self, topic: Topic, name: &str) -> bool {
        let mut subscribers = self.subscribers.lock();
        !subscribers.entry(topic).or_default().insert(name.into())
    }

    pub fn notify(&self, topic: &Topic) {
        let names = self.subscribers.lock().remove(topic);
        (names.iter().flatten()).for_each(|name| self.queue.push(name));
    }

    pub fn notify_all(&self, chosen: impl Fn(&Topic) -> bool) {
        for (_, names) in self.subscribers.lock().extract_if(|topic, _| chosen(topic)) {
            names.iter().for_each(|name| self.queue.push(name));
        }
    }

    pub fn unsubscribe(&self, name: &str) {
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|_, names| !(names.remove(name) && names.is_empty()));
    }
}
