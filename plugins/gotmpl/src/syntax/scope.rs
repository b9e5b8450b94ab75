//! Gives each variable of a template a slot.

use rustc_hash::FxHashMap;

use super::{Slot, UNDEFINED};

/// The variables in sight at one point of a template.
pub(super) struct Scope<'a> {
    /// Each name's slot. Go's parser accepts some names that its executor will not find: those of
    /// an `if` in its `else`, or one that is assigned but never declared. They are [`UNDEFINED`].
    slots: FxHashMap<&'a [u8], Slot>,
    /// The names in the order of their declaration, each with the slot that it hides.
    declared: Vec<(&'a [u8], Option<Slot>)>,
    /// The most slots that were in use at once.
    pub size: u32,
    /// The number of `range` bodies around this point.
    pub loops: u32,
}

impl<'a> Scope<'a> {
    pub fn new() -> Self {
        Self {
            slots: FxHashMap::default(),
            declared: Vec::new(),
            size: 1,
            loops: 0,
        }
    }

    pub fn find(&self, name: &[u8]) -> Option<Slot> {
        let slot = self.slots.get(name).copied();
        slot.or((name == b"$").then_some(0))
    }

    /// Makes a name legal without giving it a value, and returns the slot that it has.
    pub fn mention(&mut self, name: &'a [u8]) -> Slot {
        self.find(name).unwrap_or_else(|| {
            self.bind(name, UNDEFINED);
            UNDEFINED
        })
    }

    pub fn declare(&mut self, name: &'a [u8]) -> Slot {
        let slot = self.declared.len() as Slot + 1;
        self.size = self.size.max(slot + 1);
        self.bind(name, slot);
        slot
    }

    fn bind(&mut self, name: &'a [u8], slot: Slot) {
        let hidden = self.slots.insert(name, slot);
        self.declared.push((name, hidden));
    }

    pub fn mark(&self) -> usize {
        self.declared.len()
    }

    /// Forgets what was declared since the mark.
    pub fn leave(&mut self, mark: usize) {
        for (name, hidden) in self.declared.drain(mark..).rev() {
            match hidden {
                Some(slot) => self.slots.insert(name, slot),
                None => self.slots.remove(name),
            };
        }
    }

    /// Passes from a block's body to its `else`, where the body's names are legal but unset.
    pub fn enter_else(&mut self, mark: usize) {
        let names: Vec<_> = self.declared[mark..].iter().map(|entry| entry.0).collect();
        self.leave(mark);
        for name in names {
            self.mention(name);
        }
    }
}
