//! Evaluates pipelines: fields, calls, and the fitting of arguments to parameters.

use std::fmt::Arguments;

use super::{Dot, Executor, undefined_variable};
use crate::syntax::{Expr, ExprId, NO_EXPR, Pipeline, Targets, Term};
use crate::{Element, Error, Function, List, Map, MissingKey, Param, Result, Value, types};

/// What a command is applied to.
struct Args {
    first: ExprId,
    /// The arguments written after the command.
    written: usize,
    /// The result of the command before, if there is one. It is the last argument.
    piped: Option<Option<Value>>,
}

impl Args {
    const NONE: Self = Self {
        first: NO_EXPR,
        written: 0,
        piped: None,
    };

    fn len(&self) -> usize {
        self.written + usize::from(self.piped.is_some())
    }
}

impl<'a> Executor<'a> {
    /// The expressions that are linked from `first` on.
    fn chain(&self, first: ExprId) -> impl Iterator<Item = &'a Expr> + use<'a> {
        let exprs = &self.tree.exprs;
        std::iter::successors(exprs.get(first as usize), |e| exprs.get(e.next as usize))
    }

    pub(super) fn pipeline(&mut self, pipeline: Pipeline, dot: Dot<'_>) -> Result<Option<Value>> {
        let mut piped = None;
        for command in self.chain(pipeline.first) {
            let args = Args {
                first: command.first_arg,
                written: command.arg_count as usize,
                piped,
            };
            piped = Some(self.eval(command, args, dot)?.filter(|v| !v.is_nil()));
        }
        let value = piped.flatten();
        let assigned = match pipeline.targets {
            Targets::None => return Ok(value),
            Targets::One(slot) => self.assign(slot, value.clone()),
            Targets::Two(key, element) => {
                let key = self.assign(key, value.clone());
                key.and(self.assign(element, value.clone()))
            }
        };
        assigned.map_err(|error| self.locate_pipeline(error, pipeline))?;
        Ok(value)
    }

    /// An error that arises in `expr` itself, and not in one of its arguments.
    #[cold]
    fn fail(&self, expr: &Expr, message: Arguments<'_>) -> Error {
        self.locate(Error::new(message), expr.span)
    }

    fn eval(&mut self, expr: &Expr, args: Args, dot: Dot<'_>) -> Result<Option<Value>> {
        if !expr.fields.is_empty() {
            return self.fields(expr, args, dot);
        }
        match expr.term {
            Term::Function(function) => self.call(expr, function, None, args, dot).map(Some),
            Term::And => self.first_that_is(false, expr, args, dot),
            Term::Or => self.first_that_is(true, expr, args, dot),
            _ if args.len() == 0 => self.term(expr, dot),
            _ => Err(self.fail(expr, format_args!("can't give argument to non-function"))),
        }
    }

    /// The value of an expression's term, given no arguments.
    #[inline]
    fn term(&mut self, expr: &Expr, dot: Dot<'_>) -> Result<Option<Value>> {
        Ok(Some(match &expr.term {
            Term::Dot => return Ok(dot.cloned()),
            Term::Variable(slot) => {
                let value = self.stacks.variables.get(*slot as usize).cloned();
                return value.ok_or_else(|| self.locate(undefined_variable(), expr.span));
            }
            Term::Group(pipeline) => return self.nested(|this| this.pipeline(*pipeline, dot)),
            Term::Function(function) => self.call(expr, function, None, Args::NONE, dot)?,
            Term::String(cell) => {
                let quoted = || expr.span.of(&self.tree.source);
                let string = cell.get_or_init(|| quoted()[1..quoted().len() - 1].into());
                Value::String(string.clone())
            }
            Term::Bool(value) => Value::Bool(*value),
            Term::Int(number) => Value::Int(*number),
            Term::Float(number) => Value::Float(*number),
            Term::Uint(number) => {
                return Err(self.fail(expr, format_args!("{number} overflows int")));
            }
            Term::Nil | Term::And | Term::Or => {
                return Err(self.fail(expr, format_args!("nil is not a command")));
            }
        }))
    }

    /// `and` and `or`, which evaluate no more than they need.
    fn first_that_is(
        &mut self,
        wanted: bool,
        expr: &Expr,
        args: Args,
        dot: Dot<'_>,
    ) -> Result<Option<Value>> {
        if args.len() == 0 {
            let message = format_args!("wrong number of args: want at least 1 got 0");
            return Err(self.fail(expr, message));
        }
        let mut last = Value::Nil;
        for arg in self.chain(args.first) {
            last = self.argument(arg, Param::Any, dot)?;
            if last.is_true() == wanted {
                return Ok(Some(last));
            }
        }
        Ok(args.piped.unwrap_or(Some(last)))
    }

    /// A term and its fields. The last of them gets the arguments.
    fn fields(&mut self, expr: &Expr, args: Args, dot: Dot<'_>) -> Result<Option<Value>> {
        let mut names = &expr.fields.of(&self.tree.source)[1..];
        let mut receiver = self.term(expr, dot)?;
        while let Some(end) = names.iter().position(|&byte| byte == b'.') {
            receiver = self.field(expr, receiver, &names[..end], Args::NONE, dot)?;
            names = &names[end + 1..];
        }
        self.field(expr, receiver, names, args, dot)
    }

    #[inline]
    fn field(
        &mut self,
        expr: &Expr,
        receiver: Option<Value>,
        name: &[u8],
        args: Args,
        dot: Dot<'_>,
    ) -> Result<Option<Value>> {
        let missing_key = self.context.missing_key;
        let Some(receiver) = receiver else {
            if missing_key == MissingKey::Error {
                return Err(self.no_field(expr, &Value::Nil, name));
            }
            return Ok(None);
        };
        let of = receiver.type_of();
        if let Some(method) = of.methods.iter().find(|m| m.name.as_bytes() == name) {
            return self.call(expr, method, Some(receiver), args, dot).map(Some);
        }
        let found = match &receiver {
            Value::Map(map) => map.get(name),
            Value::Object(object) => object.field(name),
            _ => None,
        };
        let value = match (found, &receiver, missing_key) {
            (Some(value), ..) => Some(value),
            (None, Value::Map(_), MissingKey::Zero) => Some(of.element.zero()),
            (None, Value::Map(_), MissingKey::Invalid) => None,
            _ => return Err(self.no_field(expr, &receiver, name)),
        };
        if args.len() > 0 {
            let name = String::from_utf8_lossy(name);
            let message = format_args!("{name} is not a method but has arguments");
            return Err(self.fail(expr, message));
        }
        Ok(value)
    }

    #[cold]
    fn no_field(&self, expr: &Expr, receiver: &Value, name: &[u8]) -> Error {
        let (name, of) = (String::from_utf8_lossy(name), receiver.type_of().name);
        let message = match receiver {
            Value::Nil => format!("nil pointer evaluating interface {{}}.{name}"),
            Value::Map(_) => format!("map has no entry for key {name:?}"),
            _ => format!("can't evaluate field {name} in type {of}"),
        };
        self.locate(Error::new(message), expr.span)
    }

    fn call(
        &mut self,
        expr: &Expr,
        function: &'static Function,
        receiver: Option<Value>,
        args: Args,
        dot: Dot<'_>,
    ) -> Result<Value> {
        let (got, want) = (args.len(), function.params.len());
        if got < want || got > want && function.rest.is_none() {
            return Err(self.wrong_count(expr, function, got));
        }
        let rest = function.rest.unwrap_or(Param::Any);
        let param = |index: usize| function.params.get(index).copied().unwrap_or(rest);

        let base = self.stacks.args.len();
        self.stacks.args.extend(receiver);
        for (index, arg) in self.chain(args.first).enumerate() {
            let value = self.argument(arg, param(index), dot)?;
            self.stacks.args.push(value);
        }
        if let Some(piped) = args.piped {
            let value = fit(piped, param(args.written));
            let value = value.map_err(|error| self.locate(error, expr.span))?;
            self.stacks.args.push(value);
        }
        let result = (function.call)(self.context, &self.stacks.args[base..]);
        self.stacks.args.truncate(base);
        result.map_err(|error| self.locate(error.in_function(function.name), expr.span))
    }

    #[cold]
    fn wrong_count(&self, expr: &Expr, function: &Function, got: usize) -> Error {
        let (name, want) = (function.name, function.params.len());
        let least = function.rest.map_or("", |_| "at least ");
        let message = format_args!("wrong number of args for {name}: want {least}{want} got {got}");
        self.fail(expr, message)
    }

    fn argument(&mut self, arg: &Expr, param: Param, dot: Dot<'_>) -> Result<Value> {
        let value = match arg.term {
            Term::Nil => None,
            Term::Int(_) | Term::Uint(_) | Term::Float(_) => match constant(&arg.term, param) {
                Some(value) => return Ok(value),
                None => self.term(arg, dot)?,
            },
            _ => self.eval(arg, Args::NONE, dot)?,
        };
        fit(value, param).map_err(|error| self.locate(error, arg.span))
    }
}

/// A number constant has no type of its own: it takes the parameter's, if it can do so exactly.
fn constant(term: &Term, param: Param) -> Option<Value> {
    let (integer, float) = match *term {
        Term::Int(number) => (Some(number), number as f64),
        Term::Uint(number) => (None, number as f64),
        Term::Float(number) => (Some(number as i64).filter(|&i| i as f64 == number), number),
        _ => return None,
    };
    match param {
        Param::Int => integer.map(Value::Int),
        Param::Int64 => integer.map(Value::Int64),
        Param::Uint32 => Some(Value::Uint64(u32::try_from(integer?).ok()?.into())),
        Param::Float => Some(Value::Float(float)),
        _ => None,
    }
}

/// Checks that Go could assign the value to the parameter.
#[inline]
fn fit(value: Option<Value>, param: Param) -> Result<Value> {
    match (param, value) {
        (Param::Any, value) => Ok(value.unwrap_or_default()),
        (Param::String, Some(value @ Value::String(_)))
        | (Param::Bool, Some(value @ Value::Bool(_)))
        | (Param::Int, Some(value @ Value::Int(_)))
        | (Param::Int64, Some(value @ Value::Int64(_)))
        | (Param::Float, Some(value @ Value::Float(_))) => Ok(value),
        (param, value) => fit_reference(value, param),
    }
}

fn fit_reference(value: Option<Value>, param: Param) -> Result<Value> {
    let expected = match (param, &value) {
        (Param::Map, None) => return Ok(Map::nil(&types::MAP).into()),
        (Param::List, None) => return Ok(List::nil(&types::LIST).into()),
        (Param::Map, Some(Value::Map(map))) if map.type_of().element == Element::Any => {
            return Ok(map.convert(&types::MAP).into());
        }
        (Param::Map, _) => types::MAP.name,
        (Param::List, _) => types::LIST.name,
        (Param::Of(of), _) => of.name,
        (Param::Any, _) => "interface {}",
        (Param::Bool, _) => "bool",
        (Param::Int, _) => "int",
        (Param::Int64, _) => "int64",
        (Param::Uint32, _) => "uint32",
        (Param::Float, _) => "float64",
        (Param::String, _) => "string",
    };
    match value {
        Some(value) if value.type_of().name == expected => Ok(value),
        Some(value) => Err(value.is_not(expected)),
        None => Err(Error::new(format_args!(
            "invalid value; expected {expected}"
        ))),
    }
}
