//! Pipelines, commands and operands.

use std::cell::OnceCell;

use super::{Expr, ExprId, NO_EXPR, Parser, Pipeline, Span, Targets, Term};
use crate::Result;

/// The left side of `:=` or `=`.
#[derive(Default)]
struct Declaration<'a> {
    names: [Option<&'a [u8]>; 2],
    assigns: bool,
}

impl<'a> Parser<'a> {
    /// A pipeline and the `}}` after it.
    pub(super) fn action_pipeline(&mut self, context: &str) -> Result<Pipeline> {
        let pipeline = self.pipeline(context)?;
        self.close(context)?;
        Ok(pipeline)
    }

    fn pipeline(&mut self, context: &str) -> Result<Pipeline> {
        self.skip_space();
        if self.peek() != b'$' {
            let (first, targets) = (self.commands(context)?, Targets::None);
            return Ok(Pipeline { first, targets });
        }
        let Declaration { names, assigns } = self.declaration(context)?;
        let first = self.commands(context)?;
        // Only now, so that the commands still see an outer variable of the same name.
        let slots = names.map(|name| match name? {
            name if assigns => Some(self.scope.mention(name)),
            name => Some(self.scope.declare(name)),
        });
        let targets = match slots {
            [Some(key), Some(element)] => Targets::Two(key, element),
            [Some(only), None] => Targets::One(only),
            _ => Targets::None,
        };
        Ok(Pipeline { first, targets })
    }

    fn declaration(&mut self, context: &str) -> Result<Declaration<'a>> {
        let mut declaration = Declaration::default();
        for index in 0..2 {
            let start = self.at;
            let name = self.variable_name()?;
            self.skip_space();
            let operator = match self.rest() {
                [b':', b'=', ..] => ":=",
                [b'=', ..] => "=",
                [b',', ..] if index == 0 && context == "range" => ",",
                [b',', ..] => {
                    return Err(self.error(format_args!("too many declarations in {context}")));
                }
                _ => {
                    self.at = start;
                    break;
                }
            };
            self.at += operator.len();
            self.skip_space();
            self.scope.mention(name);
            declaration.names[index] = Some(name);
            declaration.assigns = operator == "=";
            if operator != "," {
                break;
            }
            if self.peek() != b'$' {
                return Err(self.error("range can only initialize variables"));
            }
        }
        Ok(declaration)
    }

    fn at_pipeline_end(&self) -> bool {
        self.peek() == b')' || self.at_close()
    }

    fn commands(&mut self, context: &str) -> Result<ExprId> {
        if self.at_pipeline_end() {
            return Err(self.error(format_args!("missing value for {context}")));
        }
        let first = self.command()?;
        let mut last = first;
        while self.peek() == b'|' {
            self.at += 1;
            self.skip_space();
            // Go allows a pipe with nothing after it.
            if self.at_pipeline_end() {
                break;
            }
            let next = self.command()?;
            if !is_executable(&self.exprs[next as usize]) {
                return Err(self.error("non executable command in pipeline"));
            }
            self.exprs[last as usize].next = next;
            last = next;
        }
        Ok(first)
    }

    fn command(&mut self) -> Result<ExprId> {
        let head = self.operand()?;
        let mut last = head;
        loop {
            let spaced = self.skip_space();
            if self.peek() == b'|' || self.at_pipeline_end() {
                return Ok(head);
            }
            if !spaced {
                return Err(self.unexpected("operand"));
            }
            let arg = self.operand()?;
            let command = &mut self.exprs[head as usize];
            command.arg_count += 1;
            command.span.end = self.at as u32;
            if last == head {
                command.first_arg = arg;
            } else {
                self.exprs[last as usize].next = arg;
            }
            last = arg;
        }
    }

    fn operand(&mut self) -> Result<ExprId> {
        let start = self.at;
        let term = self.term()?;
        let fields_start = self.at;
        let takes_fields = match term {
            Term::Dot => fields_start == start,
            Term::Variable(_) | Term::Function(_) | Term::Group(_) => true,
            _ => false,
        };
        while takes_fields && self.peek() == b'.' && !self.peek_at(1).is_ascii_digit() {
            self.at += 1;
            if self.name()?.is_empty() {
                return Err(self.error("unexpected <.> in operand"));
            }
        }
        self.exprs.push(Expr {
            term,
            fields: Span::new(fields_start, self.at),
            first_arg: NO_EXPR,
            arg_count: 0,
            next: NO_EXPR,
            span: Span::new(start, self.at),
        });
        Ok(self.exprs.len() as ExprId - 1)
    }

    /// Reads up to the fields, if any: for `.a` that is nothing.
    fn term(&mut self) -> Result<Term> {
        match (self.peek(), self.peek_at(1)) {
            (b'.', b'0'..=b'9') | (b'0'..=b'9' | b'+' | b'-', _) => self.number(),
            (b'.', b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80..) => Ok(Term::Dot),
            (b'.', _) => {
                self.at += 1;
                self.name().map(|_| Term::Dot)
            }
            (b'$', _) => self.variable(),
            (b'"' | b'`', _) => {
                let unescaped = self.string()?;
                Ok(Term::String(
                    unescaped.map_or_else(OnceCell::new, Into::into),
                ))
            }
            (b'\'', _) => self.character(),
            (b'(', _) => self.nested(Self::group),
            (b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., _) => self.word(),
            _ => Err(self.unexpected("command")),
        }
    }

    fn variable(&mut self) -> Result<Term> {
        let name = self.variable_name()?;
        self.scope.find(name).map(Term::Variable).ok_or_else(|| {
            let name = String::from_utf8_lossy(name);
            self.error(format_args!("undefined variable {name:?}"))
        })
    }

    fn group(&mut self) -> Result<Term> {
        self.at += 1;
        let pipeline = self.pipeline("parenthesized pipeline")?;
        if self.peek() != b')' {
            return Err(self.error("unclosed left paren"));
        }
        self.at += 1;
        Ok(Term::Group(pipeline))
    }

    fn word(&mut self) -> Result<Term> {
        match self.name()? {
            b"true" => Ok(Term::Bool(true)),
            b"false" => Ok(Term::Bool(false)),
            b"nil" => Ok(Term::Nil),
            b"and" => Ok(Term::And),
            b"or" => Ok(Term::Or),
            name => self.functions.get(name).map(Term::Function).ok_or_else(|| {
                let name = String::from_utf8_lossy(name);
                self.error(format_args!("function {name:?} not defined"))
            }),
        }
    }
}

/// Whether a command could take a piped value: a constant cannot.
fn is_executable(command: &Expr) -> bool {
    match command.term {
        Term::Dot => !command.fields.is_empty(),
        Term::Variable(_) | Term::Function(_) | Term::And | Term::Or | Term::Group(_) => true,
        _ => false,
    }
}
