//! The parser, which makes a `tree` in one pass with no token stream.
//!
//! `blocks` parses text and control actions, `pipeline` what stands in an action, `literal` the
//! constants, and `scan` moves through the bytes.

mod blocks;
mod literal;
mod pipeline;
mod scan;
mod scope;
mod tree;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::{Error, Frame, Functions, Result, Str, Template};
use scope::Scope;
pub(crate) use tree::{
    BlockKind, Body, Expr, ExprId, NO_EXPR, Node, Pipeline, Slot, Span, Targets, Term, Tree,
    UNDEFINED,
};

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

impl Template {
    /// Parses `source`. `file` only names it in a syntax error.
    pub fn parse(file: &str, source: Str, functions: &Functions) -> Result<Self> {
        parse(file, source, functions).map(|tree| Self(Rc::new(tree)))
    }
}

fn parse(file: &str, source: Str, functions: &Functions) -> Result<Tree> {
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
