//! Slices and maps. Both are references: a clone shares the contents.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;
use std::{fmt, mem};

use super::{Str, Type, Value, types};

/// An immutable Go slice. It derefs to `[Value]`.
#[derive(Clone)]
pub struct List(Rc<Items>);

struct Items {
    of: &'static Type,
    nil: bool,
    items: Vec<Value>,
}

impl List {
    /// A `[]interface{}`.
    pub fn new(items: Vec<Value>) -> Self {
        Self::typed(&types::LIST, items)
    }

    /// A slice of another type, whose elements the caller keeps to.
    pub fn typed(of: &'static Type, items: Vec<Value>) -> Self {
        let nil = false;
        Self(Rc::new(Items { of, nil, items }))
    }

    /// A `[]string`.
    pub fn strings(items: impl IntoIterator<Item = impl Into<Str>>) -> Self {
        let items = items.into_iter().map(|item| Value::String(item.into()));
        Self::typed(&types::STRINGS, items.collect())
    }

    /// The nil slice of a type: empty, and `null` in JSON.
    pub fn nil(of: &'static Type) -> Self {
        let (nil, items) = (true, Vec::new());
        Self(Rc::new(Items { of, nil, items }))
    }

    pub fn is_nil(&self) -> bool {
        self.0.nil
    }

    pub fn type_of(&self) -> &'static Type {
        self.0.of
    }
}

impl Deref for List {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.0.items
    }
}

impl<V: Into<Value>> FromIterator<V> for List {
    fn from_iter<I: IntoIterator<Item = V>>(items: I) -> Self {
        Self::new(items.into_iter().map(Into::into).collect())
    }
}

/// The contents of a [`Map`], in the order in which Go prints and ranges over them.
pub type Entries = BTreeMap<Str, Value>;

/// A mutable Go map with string keys.
#[derive(Clone)]
pub struct Map(Rc<Table>);

struct Table {
    of: &'static Type,
    nil: bool,
    entries: Shared,
}

/// The entries of a map, or the map from which this one was converted.
enum Shared {
    Own(RefCell<Entries>),
    Converted(Map),
}

impl Map {
    /// An empty `map[string]interface{}`.
    pub fn new() -> Self {
        Entries::new().into()
    }

    /// A map of another type, whose elements the caller keeps to.
    pub fn typed(of: &'static Type, entries: Entries) -> Self {
        let (nil, entries) = (false, Shared::Own(RefCell::new(entries)));
        Self(Rc::new(Table { of, nil, entries }))
    }

    /// The nil map of a type: empty, and `null` in JSON. The caller does not write to it.
    pub fn nil(of: &'static Type) -> Self {
        let (nil, entries) = (true, Shared::Own(RefCell::default()));
        Self(Rc::new(Table { of, nil, entries }))
    }

    /// The same map under another type, as Go's `T(m)` gives: a write to one shows in both.
    #[must_use]
    pub fn convert(&self, of: &'static Type) -> Self {
        let origin = match &self.0.entries {
            Shared::Own(_) => self,
            Shared::Converted(origin) => origin,
        };
        if origin.0.of == of {
            return origin.clone();
        }
        let (nil, entries) = (self.0.nil, Shared::Converted(origin.clone()));
        Self(Rc::new(Table { of, nil, entries }))
    }

    #[inline]
    fn cell(&self) -> &RefCell<Entries> {
        match &self.0.entries {
            Shared::Own(cell) => cell,
            Shared::Converted(origin) => origin.cell(),
        }
    }

    /// The entries. Do not execute a template or write to any map while holding them.
    #[inline]
    pub fn entries(&self) -> Ref<'_, Entries> {
        self.cell().borrow()
    }

    /// The entries, to change. Do not look into any map while holding them: it may be this one.
    pub fn entries_mut(&self) -> RefMut<'_, Entries> {
        self.cell().borrow_mut()
    }

    /// A copy of the entries, for a walk that may change the map.
    pub fn snapshot(&self) -> Vec<(Str, Value)> {
        let entries = self.entries();
        let pairs = entries.iter();
        pairs.map(|(k, v)| (k.clone(), v.clone())).collect()
    }

    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.entries().get(key.as_ref()).cloned()
    }

    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> bool {
        self.entries().contains_key(key.as_ref())
    }

    pub fn insert(&self, key: impl Into<Str>, value: impl Into<Value>) {
        self.entries_mut().insert(key.into(), value.into());
    }

    pub fn remove(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.entries_mut().remove(key.as_ref())
    }

    pub fn len(&self) -> usize {
        self.entries().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_nil(&self) -> bool {
        self.0.nil
    }

    pub fn type_of(&self) -> &'static Type {
        self.0.of
    }

    /// Whether both are references to one map.
    pub fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq(self.cell(), other.cell())
    }
}

impl Default for Map {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Entries> for Map {
    fn from(entries: Entries) -> Self {
        Self::typed(&types::MAP, entries)
    }
}

impl<K: Into<Str>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut entries = Entries::new();
        entries.extend(pairs.into_iter().map(|(k, v)| (k.into(), v.into())));
        entries.into()
    }
}

// Contents are left out: they may be secret, or cyclic.
impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.0.of.name, self.len())
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.0.of.name, self.len())
    }
}

impl Drop for Items {
    fn drop(&mut self) {
        release(mem::take(&mut self.items));
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if let Shared::Own(entries) = &mut self.entries {
            release(mem::take(entries.get_mut()));
        }
    }
}

/// Drops a collection's contents without unbounded recursion, since a loop in a template can nest
/// values to any depth. What lies too deep waits until the outermost drop comes to it.
fn release<T: 'static>(contents: T) {
    const MAX_DEPTH: u32 = 100;
    thread_local! {
        static DEPTH: Cell<u32> = const { Cell::new(0) };
        static WAITING: RefCell<Vec<Box<dyn std::any::Any>>> = const { RefCell::new(Vec::new()) };
    }

    let depth = DEPTH.get();
    if depth == MAX_DEPTH {
        WAITING.with_borrow_mut(|waiting| waiting.push(Box::new(contents)));
        return;
    }
    DEPTH.set(depth + 1);
    drop(contents);
    if depth == 0 {
        while let Ok(Some(next)) = WAITING.try_with(|waiting| waiting.borrow_mut().pop()) {
            drop(next);
        }
    }
    DEPTH.set(depth);
}
