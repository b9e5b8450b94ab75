//! Parsed text, sets of named templates, and the context that executes them.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use kitbag_sdk::Host;
use rustc_hash::FxHashMap;

use crate::syntax::{Body, Tree};
use crate::{Error, Result, Str, Value};

/// One parsed text with the templates that it defines. Cloning is cheap, and it bears no name, so
/// equal texts need parsing only once.
#[derive(Debug, Clone)]
pub struct Template(pub(crate) Rc<Tree>);

/// A template that can be executed, with the file that errors name.
#[derive(Debug)]
pub(crate) struct Named {
    pub file: Rc<str>,
    pub tree: Rc<Tree>,
    pub body: Body,
}

/// Templates by name.
#[derive(Debug, Default)]
pub struct Templates(FxHashMap<Str, Named>);

impl Templates {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a text under the name `file`, and its `define`s under theirs. As in Go, each replaces
    /// an earlier template of its name unless it holds only white space and comments.
    pub fn add(&mut self, file: &str, template: &Template) {
        self.add_over(None, file, template);
    }

    fn add_over(&mut self, outer: Option<&Scope<'_>>, file: &str, template: &Template) {
        let tree = &template.0;
        let shared: Rc<str> = file.into();
        let main = Str::from(file);
        for (name, body) in [(&main, &tree.main)].into_iter().chain(&tree.defines) {
            let exists = || self.0.contains_key(name) || outer.and_then(|s| s.find(name)).is_some();
            if !(body.blank && exists()) {
                let named = Named {
                    file: shared.clone(),
                    tree: tree.clone(),
                    body: *body,
                };
                self.0.insert(name.clone(), named);
            }
        }
    }
}

/// A set of templates, laid over those of an outer scope.
#[derive(Clone, Copy)]
struct Scope<'a> {
    templates: &'a Templates,
    outer: Option<&'a Scope<'a>>,
}

impl<'a> Scope<'a> {
    fn find(&self, name: &[u8]) -> Option<&'a Named> {
        let own = self.templates.0.get(name);
        own.or_else(|| self.outer?.find(name))
    }
}

/// What `.key` gives for a map without that key: Go's `missingkey` option.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum MissingKey {
    /// No value, whose fields have no value either.
    #[default]
    Invalid,
    /// The zero value of the map's elements, which is mostly nil. Helm uses this.
    Zero,
    /// An error.
    Error,
}

/// Executes templates, and gives functions their surroundings.
pub struct Context<'a> {
    scope: Scope<'a>,
    host: &'a dyn Host,
    state: &'a dyn Any,
    pub(crate) missing_key: MissingKey,
    pub(crate) shared: Rc<Shared>,
}

/// What nested executions have in common.
#[derive(Default)]
pub(crate) struct Shared {
    pub depth: Cell<u32>,
    /// Stacks of finished executions, kept to save their allocation.
    pub spare_stacks: RefCell<Vec<Stacks>>,
}

/// The working memory of one execution.
#[derive(Default)]
pub(crate) struct Stacks {
    pub variables: Vec<Option<Value>>,
    pub args: Vec<Value>,
}

impl<'a> Context<'a> {
    /// A context whose functions can reach `host`, and `state` through [`Context::state`].
    pub fn new(templates: &'a Templates, host: &'a dyn Host, state: &'a dyn Any) -> Self {
        Self {
            scope: Scope {
                templates,
                outer: None,
            },
            host,
            state,
            missing_key: MissingKey::default(),
            shared: Rc::default(),
        }
    }

    /// Sets Go's `missingkey` option.
    #[must_use]
    pub fn with_missing_key(mut self, missing_key: MissingKey) -> Self {
        self.missing_key = missing_key;
        self
    }

    /// The source of time, randomness and keys.
    pub fn host(&self) -> &'a dyn Host {
        self.host
    }

    /// The state given to [`Context::new`]; an error if it is not a `T`.
    pub fn state<T: Any>(&self) -> Result<&'a T> {
        let state = self.state.downcast_ref();
        state.ok_or_else(|| Error::new("the function is not available here"))
    }

    pub(crate) fn find(&self, name: &[u8]) -> Option<&'a Named> {
        self.scope.find(name)
    }

    /// Calls `step` with a context in which the `define`s of `template` hide the set's.
    pub(crate) fn with_defines<T>(
        &self,
        file: &str,
        template: &Template,
        step: impl FnOnce(&Context<'_>) -> T,
    ) -> T {
        let mut templates = Templates::new();
        templates.add_over(Some(&self.scope), file, template);
        let inner = Context {
            scope: Scope {
                templates: &templates,
                outer: Some(&self.scope),
            },
            shared: self.shared.clone(),
            ..*self
        };
        step(&inner)
    }
}
