//! Text, comments, and the actions that start with a keyword.

use std::mem;

use super::scan::is_space;
use super::{BlockKind, Body, Node, Parser, Scope, Span};
use crate::{Result, Str};

/// What ended a run of nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Input,
    End,
    /// The keyword alone has been read, since `if` or `with` may follow it.
    Else,
}

impl<'a> Parser<'a> {
    pub(super) fn main(&mut self) -> Result<Body> {
        match self.nodes_until_stop()? {
            Stop::Input => Ok(self.body_since(0)),
            Stop::End => Err(self.error("unexpected {{end}}")),
            Stop::Else => Err(self.error("unexpected {{else}}")),
        }
    }

    fn nodes_until_stop(&mut self) -> Result<Stop> {
        while self.text() {
            if self.rest().starts_with(b"/*") {
                self.comment()?;
            } else if let Some(stop) = self.action()? {
                return Ok(stop);
            }
        }
        Ok(Stop::Input)
    }

    /// Reads text and the `{{` after it. False if the input ended first.
    fn text(&mut self) -> bool {
        let start = self.at;
        let open = find_open(self.rest());
        let mut end = open.map_or(self.source.len(), |open| start + open);
        self.at = self.source.len().min(end + 2);
        if self.peek() == b'-' && is_space(self.peek_at(1)) {
            self.at += 2;
            while end > start && is_space(self.source[end - 1]) {
                end -= 1;
            }
        }
        if end > start {
            self.nodes.push(Node::Text(Span::new(start, end)));
        }
        open.is_some()
    }

    fn comment(&mut self) -> Result<()> {
        let inside = &self.rest()[2..];
        let mut stars = memchr::memchr_iter(b'*', inside);
        let Some(len) = stars.find(|star| inside.get(star + 1) == Some(&b'/')) else {
            return Err(self.error("unclosed comment"));
        };
        self.at += len + 4;
        match self.rest() {
            [b'}', b'}', ..] => self.close("comment"),
            [space, b'-', b'}', b'}', ..] if is_space(*space) => self.close("comment"),
            _ => Err(self.error("comment ends before closing delimiter")),
        }
    }

    fn action(&mut self) -> Result<Option<Stop>> {
        self.skip_space();
        let start = self.at;
        match self.keyword()? {
            b"end" => return self.close("end").map(|()| Some(Stop::End)),
            b"else" => return Ok(Some(Stop::Else)),
            b"if" => self.block(BlockKind::If)?,
            b"with" => self.block(BlockKind::With)?,
            b"range" => self.block(BlockKind::Range)?,
            b"define" if self.nesting == 0 => self.define()?,
            b"define" => return Err(self.error("unexpected <define> in command")),
            b"template" => self.template_call()?,
            b"block" => self.define_and_call()?,
            b"break" => self.jump(Node::Break, "{{break}}")?,
            b"continue" => self.jump(Node::Continue, "{{continue}}")?,
            _ => {
                self.at = start;
                let pipeline = self.action_pipeline("command")?;
                self.nodes.push(Node::Action(pipeline));
            }
        }
        Ok(None)
    }

    fn keyword(&mut self) -> Result<&'a [u8]> {
        if self.peek().is_ascii_lowercase() {
            return self.name();
        }
        Ok(b"")
    }

    fn block(&mut self, kind: BlockKind) -> Result<()> {
        let keyword = match kind {
            BlockKind::If => "if",
            BlockKind::With => "with",
            BlockKind::Range => "range",
        };
        let (opened, outer) = (self.at, self.scope.mark());
        let pipeline = self.action_pipeline(keyword)?;
        let (index, inner) = (self.nodes.len(), self.scope.mark());
        // A stand-in, until the extent of the block is known.
        self.nodes.push(Node::Define { end: 0 });

        let loops = u32::from(kind == BlockKind::Range);
        self.scope.loops += loops;
        let mut stop = self.nested(Self::nodes_until_stop)?;
        self.scope.loops -= loops;
        let otherwise = self.nodes.len() as u32;
        if stop == Stop::Else {
            self.scope.enter_else(inner);
            stop = self.nested(|parser| parser.otherwise(kind))?;
        }
        self.expect_end(stop, opened, keyword)?;
        self.scope.leave(outer);
        self.nodes[index] = Node::Block {
            kind,
            pipeline,
            otherwise,
            end: self.nodes.len() as u32,
        };
        Ok(())
    }

    /// What follows `else`. A chained block shares its `end` with the outer one.
    fn otherwise(&mut self, kind: BlockKind) -> Result<Stop> {
        self.skip_space();
        let start = self.at;
        if let (BlockKind::If, b"if") | (BlockKind::With, b"with") = (kind, self.keyword()?) {
            return self.block(kind).map(|()| Stop::End);
        }
        self.at = start;
        self.close("else")?;
        self.nodes_until_stop()
    }

    fn expect_end(&self, stop: Stop, opened: usize, keyword: &str) -> Result<()> {
        match stop {
            Stop::End => Ok(()),
            Stop::Else => Err(self.error("expected end; found {{else}}")),
            Stop::Input => Err(self.error_at(
                opened,
                format_args!("unexpected EOF: this {keyword} has no end"),
            )),
        }
    }

    fn jump(&mut self, node: Node, action: &str) -> Result<()> {
        if self.scope.loops == 0 {
            return Err(self.error(format_args!("{action} outside {{{{range}}}}")));
        }
        self.nodes.push(node);
        self.close(action)
    }

    fn template_name(&mut self, context: &str) -> Result<(Str, Span)> {
        self.skip_space();
        let start = self.at;
        if !matches!(self.peek(), b'"' | b'`') {
            return Err(self.unexpected(context));
        }
        let unescaped = self.string()?;
        let name = unescaped.unwrap_or_else(|| self.source[start + 1..self.at - 1].into());
        Ok((name, Span::new(start, self.at)))
    }

    fn template_call(&mut self) -> Result<()> {
        let context = "template clause";
        let (name, name_span) = self.template_name(context)?;
        self.skip_space();
        let pipeline = if self.at_close() {
            self.close(context).map(|()| None)?
        } else {
            Some(self.action_pipeline(context)?)
        };
        self.nodes.push(Node::Template {
            name,
            name_span,
            pipeline,
        });
        Ok(())
    }

    fn define(&mut self) -> Result<()> {
        let (name, name_span) = self.template_name("define clause")?;
        self.close("define clause")?;
        self.definition(name, name_span)
    }

    fn define_and_call(&mut self) -> Result<()> {
        let (name, name_span) = self.template_name("block clause")?;
        let pipeline = Some(self.action_pipeline("block clause")?);
        self.nodes.push(Node::Template {
            name: name.clone(),
            name_span,
            pipeline,
        });
        self.definition(name, name_span)
    }

    fn definition(&mut self, name: Str, name_span: Span) -> Result<()> {
        let (opened, index) = (name_span.start as usize, self.nodes.len());
        self.nodes.push(Node::Define { end: 0 });
        let outer = mem::replace(&mut self.scope, Scope::new());
        let stop = self.nested(Self::nodes_until_stop)?;
        self.expect_end(stop, opened, "define")?;
        let body = self.body_since(index + 1);
        self.scope = outer;
        let end = body.nodes.end;
        self.nodes[index] = Node::Define { end };

        if self.defines.get(&name).is_none_or(|earlier| earlier.blank) {
            self.defines.insert(name, body);
        } else if !body.blank {
            let message = format_args!("multiple definition of template {name:?}");
            return Err(self.error_at(opened, message));
        }
        Ok(())
    }

    fn body_since(&self, start: usize) -> Body {
        Body {
            nodes: Span::new(start, self.nodes.len()),
            slots: self.scope.size,
            blank: self.is_blank_since(start),
        }
    }

    fn is_blank_since(&self, mut index: usize) -> bool {
        let is_blank = |text| crate::utf8::runes(text).all(|(rune, _)| rune.is_whitespace());
        loop {
            index = match self.nodes.get(index) {
                None => return true,
                Some(Node::Define { end }) => *end as usize,
                Some(Node::Text(span)) if is_blank(span.of(self.source)) => index + 1,
                Some(_) => return false,
            };
        }
    }
}

/// The offset of the first `{{`.
fn find_open(text: &[u8]) -> Option<usize> {
    // After a trim marker the next action mostly follows at once.
    if text.starts_with(b"{{") {
        return Some(0);
    }
    memchr::memchr_iter(b'{', text).find(|brace| text.get(brace + 1) == Some(&b'{'))
}
