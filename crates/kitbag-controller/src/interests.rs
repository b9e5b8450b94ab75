//! Which instances to wake when something that they have read changes.
//!
//! An instance states its interest before it reads, so no change is missed. An interest fires
//! once; while it has not, what was read is still true.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use super::objects::Queue;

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

pub struct Interests {
    queue: Queue,
    waiting: Mutex<HashMap<Topic, HashSet<String>>>,
}

impl Interests {
    pub fn new(queue: Queue) -> Self {
        Self {
            queue,
            waiting: Mutex::default(),
        }
    }

    /// Returns whether the interest stood already, so that nothing has changed since it was stated.
    pub fn state(&self, topic: Topic, instance: &str) -> bool {
        !self
            .waiting
            .lock()
            .entry(topic)
            .or_default()
            .insert(instance.into())
    }

    pub fn fire(&self, topic: &Topic) {
        let instances = self.waiting.lock().remove(topic);
        instances
            .iter()
            .flatten()
            .for_each(|instance| self.queue.push(instance));
    }

    pub fn fire_all(&self, chosen: impl Fn(&Topic) -> bool) {
        for (_, instances) in self.waiting.lock().extract_if(|topic, _| chosen(topic)) {
            instances
                .iter()
                .for_each(|instance| self.queue.push(instance));
        }
    }

    pub fn forget(&self, instance: &str) {
        self.waiting
            .lock()
            .retain(|_, instances| !(instances.remove(instance) && instances.is_empty()));
    }
}
