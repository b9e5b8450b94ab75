//! The table in which the parser finds a function by its name.

use rustc_hash::FxHashMap;

use crate::{Function, builtins};

/// The functions that a template may name.
#[derive(Debug, Clone)]
pub struct Functions(FxHashMap<&'static [u8], &'static Function>);

impl Functions {
    /// Go's built-in functions.
    pub fn new() -> Self {
        let table = FxHashMap::with_capacity_and_hasher(256, Default::default());
        Self(table).with(builtins::FUNCTIONS)
    }

    /// Adds functions, which replace earlier ones of the same names. `and` and `or` are part of
    /// the language and stay.
    #[must_use]
    pub fn with(mut self, functions: impl IntoIterator<Item = &'static Function>) -> Self {
        let named = functions.into_iter().map(|f| (f.name.as_bytes(), f));
        self.0.extend(named);
        self
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<&'static Function> {
        self.0.get(name).copied()
    }
}

impl Default for Functions {
    fn default() -> Self {
        Self::new()
    }
}
