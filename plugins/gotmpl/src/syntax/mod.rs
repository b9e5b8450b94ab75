//! The syntax tree, and the parser that makes it in one pass with no token stream.
//!
//! A chart parses far more text than it executes, so a tree is two flat vectors that point into
//! the source, and a string constant is copied out only when it is first evaluated. `blocks`
//! parses text and control actions, `pipeline` what stands in an action, `literal` the constants,
//! and `scan` moves through the bytes.

mod blocks;
mod literal;
mod pipeline;
mod scan;
mod scope;

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use crate::{Error, Frame, Function, Functions, Result, Str};
use scope::Scope;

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
    fn new(start: usize, end: usize) -> Self {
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

/// How deep blocks and parentheses may nest; each `else if` is a level.
const MAX_NESTING: u32 = 1000;

struct Parser<'a> {
    file: &'a str,
    source: &'a [u8],
    functions: &'a Functions,
    at: usize,
    nodes: Vec<Node>,
    exprs: Vec<Expr>,
    defines: FxHashMap<Str, Body>,
    scope: Scope<'a>,
    nesting: u32,
}

pub(crate) fn parse(file: &str, source: Str, functions: &Functions) -> Result<Tree> {
    if u32::try_from(source.len()).is_err() {
        return Err(Error::new(format_args!("{file} is larger than 4 GiB")));
    }
    let mut parser = Parser {
        file,
        source: &source,
        functions,
        at: 0,
        nodes: Vec::new(),
        exprs: Vec::new(),
        defines: FxHashMap::default(),
        scope: Scope::new(),
        nesting: 0,
    };
    let main = parser.main()?;
    // The next file can use the slack; fresh pages are a large part of a render's time.
    parser.nodes.shrink_to_fit();
    parser.exprs.shrink_to_fit();
    Ok(Tree {
        nodes: parser.nodes,
        exprs: parser.exprs,
        defines: parser.defines,
        main,
        source,
    })
}

impl Parser<'_> {
    #[cold]
    fn error_at(&self, offset: usize, message: impl std::fmt::Display) -> Error {
        Error::new(message).at(Frame::new(self.file, self.source, offset, b""))
    }

    #[cold]
    fn error(&self, message: impl std::fmt::Display) -> Error {
        self.error_at(self.at, message)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.error(format_args!("nested more than {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }
}
