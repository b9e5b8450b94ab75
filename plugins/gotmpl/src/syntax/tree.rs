//! The syntax tree.
//!
//! A chart parses far more text than it executes, so a tree is two flat vectors that point into
//! the source, and a string constant is copied out only when it is first evaluated.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use crate::{Function, Str};

/// One parsed text.
#[derive(Debug)]
pub(crate) struct Tree {
    pub source: Str,
    /// In source order: a block's contents follow the node that opens it.
    pub nodes: Vec<Node>,
    pub exprs: Vec<Expr>,
    pub main: Body,
    pub defines: FxHashMap<Str, Body>,
}

/// A half-open range of the source's bytes, or of a tree's nodes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// Sources are shorter than 4 GiB, and have more bytes than nodes.
    pub(super) fn new(start: usize, end: usize) -> Self {
        let (start, end) = (start as u32, end as u32);
        Self { start, end }
    }

    #[inline]
    pub fn of(self, source: &[u8]) -> &[u8] {
        &source[self.start as usize..self.end as usize]
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// The nodes of one template.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Body {
    pub nodes: Span,
    /// How many variables it needs at once. `$` is the first.
    pub slots: u32,
    /// Whether it holds nothing but white space and comments.
    pub blank: bool,
}

#[derive(Debug)]
pub(crate) enum Node {
    Text(Span),
    Action(Pipeline),
    /// Its body runs from the next node to `otherwise`, and its `else` from there to `end`.
    Block {
        kind: BlockKind,
        pipeline: Pipeline,
        otherwise: u32,
        end: u32,
    },
    Template {
        name: Str,
        name_span: Span,
        pipeline: Option<Pipeline>,
    },
    /// The nodes up to `end` belong to another template.
    Define {
        end: u32,
    },
    Break,
    Continue,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlockKind {
    If,
    With,
    Range,
}

/// An index into a tree's expressions.
pub(crate) type ExprId = u32;
/// The end of a chain of expressions: an index that finds none.
pub(crate) const NO_EXPR: ExprId = ExprId::MAX;

/// An index into a template's variables.
pub(crate) type Slot = u32;
/// A variable that Go's parser accepts, but that does not exist when it is reached.
pub(crate) const UNDEFINED: Slot = Slot::MAX;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Pipeline {
    /// The first command; the others follow through [`Expr::next`].
    pub first: ExprId,
    pub targets: Targets,
}

/// The variables that a pipeline declares or assigns.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Targets {
    None,
    One(Slot),
    /// A range's key and element.
    Two(Slot, Slot),
}

/// A command of a pipeline, or an argument of a command.
#[derive(Debug)]
pub(crate) struct Expr {
    pub term: Term,
    /// The `.a.b` after the term, as source text.
    pub fields: Span,
    pub first_arg: ExprId,
    pub arg_count: u32,
    /// The next command, or the next argument.
    pub next: ExprId,
    pub span: Span,
}

#[derive(Debug)]
pub(crate) enum Term {
    Dot,
    Variable(Slot),
    Nil,
    Bool(bool),
    Int(i64),
    /// An integer too large for `int`.
    Uint(u64),
    Float(f64),
    /// Filled by the parser if it has escapes, and otherwise from the source on first use.
    String(OnceCell<Str>),
    Function(&'static Function),
    And,
    Or,
    Group(Pipeline),
}
