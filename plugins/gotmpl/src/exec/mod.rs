//! Walks a tree: text, blocks and calls of templates here, pipelines in `eval`.
//!
//! Go tells "no value" (an invalid `reflect.Value`) from a nil `interface{}`: a field of the first
//! has no value, while a field of the second is an error. Here the first is `None` and the second
//! is `Some(Value::Nil)`. Each command of a pipeline turns the second into the first.

mod eval;

use crate::syntax::{BlockKind, Body, Node, Pipeline, Slot, Span, Targets, Tree};
use crate::template::Stacks;
use crate::{Context, Error, Frame, Kind, Result, Template, Value, fmt};

/// How deep templates, blocks and parentheses may nest in all, while executing.
const MAX_DEPTH: u32 = 4000;

struct Executor<'a> {
    context: &'a Context<'a>,
    file: &'a str,
    tree: &'a Tree,
    stacks: Stacks,
}

/// How a run of nodes ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Done,
    Break,
    Continue,
}

/// The cursor: what `.` stands for.
type Dot<'a> = Option<&'a Value>;

impl Context<'_> {
    /// Appends the output of the named template to `out`. Nesting is bounded.
    pub fn execute(&self, name: impl AsRef<[u8]>, data: &Value, out: &mut Vec<u8>) -> Result<()> {
        self.execute_named(name.as_ref(), data.concrete(), out)
    }

    /// Executes a text that is not in the set. Its `define`s hide the set's until it ends, also
    /// from the templates that it calls. `file` names it in errors.
    pub fn execute_inline(
        &self,
        file: &str,
        template: &Template,
        data: &Value,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let tree = &template.0;
        if tree.defines.is_empty() {
            return run(self, file, tree, tree.main, data.concrete(), out);
        }
        self.with_defines(file, template, |inner| {
            run(inner, file, tree, tree.main, data.concrete(), out)
        })
    }

    fn execute_named(&self, name: &[u8], data: Option<&Value>, out: &mut Vec<u8>) -> Result<()> {
        let Some(named) = self.find(name) else {
            let name = String::from_utf8_lossy(name);
            return Err(Error::new(format_args!("no template {name:?} is defined")));
        };
        run(self, &named.file, &named.tree, named.body, data, out)
    }
}

fn run(
    context: &Context<'_>,
    file: &str,
    tree: &Tree,
    body: Body,
    data: Dot<'_>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let spare_stacks = &context.shared.spare_stacks;
    let mut stacks = spare_stacks.borrow_mut().pop().unwrap_or_default();
    stacks.variables.push(data.cloned());
    stacks.variables.resize_with(body.slots as usize, || None);
    let mut executor = Executor {
        context,
        file,
        tree,
        stacks,
    };
    executor.walk(body.nodes, data, out)?;
    executor.stacks.variables.clear();
    spare_stacks.borrow_mut().push(executor.stacks);
    Ok(())
}

impl Executor<'_> {
    #[inline]
    fn nested<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = &self.context.shared.depth;
        let outer = depth.get();
        if outer == MAX_DEPTH {
            return Err(too_deep());
        }
        depth.set(outer + 1);
        let result = step(self);
        depth.set(outer);
        result
    }

    #[cold]
    fn locate(&self, error: Error, span: Span) -> Error {
        let source = &self.tree.source;
        let offset = span.start as usize;
        error.at(Frame::new(self.file, source, offset, span.of(source)))
    }

    #[cold]
    fn locate_pipeline(&self, error: Error, pipeline: Pipeline) -> Error {
        self.locate(error, self.tree.exprs[pipeline.first as usize].span)
    }

    fn walk(&mut self, nodes: Span, dot: Dot<'_>, out: &mut Vec<u8>) -> Result<Flow> {
        self.nested(|executor| executor.walk_nodes(nodes, dot, out))
    }

    #[inline]
    fn walk_nodes(&mut self, nodes: Span, dot: Dot<'_>, out: &mut Vec<u8>) -> Result<Flow> {
        let tree = self.tree;
        let mut next = nodes.start;
        while next < nodes.end {
            let node = &tree.nodes[next as usize];
            next += 1;
            match *node {
                Node::Text(span) => out.extend_from_slice(span.of(&tree.source)),
                Node::Action(pipeline) => self.action(pipeline, dot, out)?,
                Node::Block {
                    kind,
                    pipeline,
                    otherwise,
                    end,
                } => {
                    let branches = [(next, otherwise), (otherwise, end)];
                    let branches = branches.map(|(start, end)| Span { start, end });
                    match self.block(kind, pipeline, branches, dot, out)? {
                        Flow::Done => next = end,
                        jump => return Ok(jump),
                    }
                }
                Node::Template {
                    ref name,
                    name_span,
                    pipeline,
                } => {
                    let data = pipeline.map_or(Ok(None), |p| self.pipeline(p, dot))?;
                    let result = self.context.execute_named(name, data.as_ref(), out);
                    result.map_err(|error| self.locate(error, name_span))?;
                }
                Node::Define { end } => next = end,
                Node::Break => return Ok(Flow::Break),
                Node::Continue => return Ok(Flow::Continue),
            }
        }
        Ok(Flow::Done)
    }

    fn action(&mut self, pipeline: Pipeline, dot: Dot<'_>, out: &mut Vec<u8>) -> Result<()> {
        let value = self.pipeline(pipeline, dot)?;
        match (pipeline.targets, value) {
            (Targets::None, None) => out.extend_from_slice(b"<no value>"),
            (Targets::None, Some(value)) => {
                let printed = fmt::display_pointee(out, &value);
                printed.map_err(|error| self.locate_pipeline(error, pipeline))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn block(
        &mut self,
        kind: BlockKind,
        pipeline: Pipeline,
        [body, otherwise]: [Span; 2],
        dot: Dot<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Flow> {
        match (kind, self.pipeline(pipeline, dot)?) {
            (BlockKind::If, Some(value)) if value.is_true() => self.walk(body, dot, out),
            (BlockKind::With, Some(value)) if value.is_true() => self.walk(body, Some(&value), out),
            (BlockKind::Range, Some(value)) if self.range(pipeline, &value, body, out)? => {
                Ok(Flow::Done)
            }
            _ if otherwise.is_empty() => Ok(Flow::Done),
            _ => Ok(match self.walk(otherwise, dot, out)? {
                // In Go a `break` in the `else` of a range ends that range, not the one around it.
                Flow::Break if kind == BlockKind::Range => Flow::Done,
                flow => flow,
            }),
        }
    }

    /// Runs `body` for each element, and says whether there was any.
    fn range(
        &mut self,
        pipeline: Pipeline,
        value: &Value,
        body: Span,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let elements = elements(value, pipeline.targets);
        let mut any = false;
        for (key, element) in elements.map_err(|error| self.locate_pipeline(error, pipeline))? {
            any = true;
            match pipeline.targets {
                Targets::None => {}
                Targets::One(slot) => self.assign(slot, Some(element.clone()))?,
                Targets::Two(key_slot, slot) => {
                    self.assign(key_slot, Some(key))?;
                    self.assign(slot, Some(element.clone()))?;
                }
            }
            if self.walk(body, Some(&element), out)? == Flow::Break {
                break;
            }
        }
        Ok(any)
    }

    fn assign(&mut self, slot: Slot, value: Option<Value>) -> Result<()> {
        let variable = self.stacks.variables.get_mut(slot as usize);
        *variable.ok_or_else(undefined_variable)? = value;
        Ok(())
    }
}

type Elements<'a> = Box<dyn Iterator<Item = (Value, Value)> + 'a>;

/// The keys and elements over which `range` goes.
fn elements(value: &Value, targets: Targets) -> Result<Elements<'_>> {
    let indexes = (0..).map(Value::Int);
    let cannot = |what: &str| {
        let name = value.type_of().name;
        Error::new(format_args!("range can't iterate over {name}{what}"))
    };
    Ok(match value {
        Value::List(list) => Box::new(indexes.zip(list.iter().cloned())),
        Value::Bytes(bytes) => Box::new(indexes.zip(bytes.iter().copied().map(Value::Uint8))),
        Value::Map(map) => Box::new(map.snapshot().into_iter().map(|(k, v)| (k.into(), v))),
        _ => {
            let count = value.integer().ok_or_else(|| cannot(""))?;
            if matches!(targets, Targets::Two(..)) {
                return Err(cannot(" with more than one variable"));
            }
            let kind = value.type_of().kind;
            Box::new(indexes.zip((0..count).map(move |index| match kind {
                Kind::Int64 => Value::Int64(index as i64),
                Kind::Uint8 => Value::Uint8(index as u8),
                Kind::Uint64 => Value::Uint64(index as u64),
                _ => Value::Int(index as i64),
            })))
        }
    })
}

#[cold]
fn undefined_variable() -> Error {
    Error::new("undefined variable")
}

#[cold]
fn too_deep() -> Error {
    Error::new(format_args!(
        "templates and blocks are nested more than {MAX_DEPTH} deep; does a template include itself?"
    ))
}
