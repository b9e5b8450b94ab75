//! What one pass changes, and how it ends.

use kitbag_plan::{Desired, Event, Inventory, Obstacle};

/// The inventory that a pass updates, and the list of what it did.
pub struct Pass<'a> {
    pub inventory: &'a mut Inventory,
    pub events: &'a mut Vec<Event>,
}

impl Pass<'_> {
    /// Adds objects to the inventory. Returns whether it grew, and so must be stored before a
    /// write.
    pub(crate) fn record<'p>(&mut self, objects: impl Iterator<Item = &'p Desired>) -> bool {
        let objects = objects.filter(|it| self.inventory.record(it)).count();
        if objects > 0 {
            self.events.push(Event::InventoryAdded { objects });
        }
        objects > 0
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The caller must store the progress and the inventory, and then call again.
    Checkpoint,
    Blocked(Vec<Obstacle>),
    Done,
}

impl From<Vec<Obstacle>> for Outcome {
    fn from(obstacles: Vec<Obstacle>) -> Self {
        if obstacles.is_empty() {
            Self::Done
        } else {
            Self::Blocked(obstacles)
        }
    }
}

impl From<Obstacle> for Outcome {
    fn from(obstacle: Obstacle) -> Self {
        Self::Blocked(vec![obstacle])
    }
}
