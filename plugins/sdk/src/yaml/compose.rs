//! Builds a tree from the parser's events. Aliases, merges and repeated keys end here, and so do
//! documents that would be too deep or too large once their aliases are written out.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem;

use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::tree::{Data, Document, Entry, Id};
use super::{Error, scalar};

const MAX_DEPTH: usize = 256;
/// What the aliases of one stream may add to it.
const MAX_ALIASED_MIB: u64 = 32;
/// Roughly what a value costs, apart from its text, in a tree that shares nothing.
const NODE_BYTES: u64 = 64;

/// A finished node, with its size once every alias in it is written out.
#[derive(Clone, Copy)]
struct Built {
    id: Id,
    size: Size,
}

#[derive(Clone, Copy)]
struct Size {
    bytes: u64,
    depth: usize,
}

impl Size {
    const COLLECTION: Self = Self {
        bytes: NODE_BYTES,
        depth: 1,
    };

    fn hold(&mut self, child: Self) {
        self.bytes += child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

pub(super) struct Composer<'t> {
    parser: Parser<'t, StrInput<'t>>,
    /// Where the last event began.
    line: u32,
    aliased_bytes: u64,
    document: Document<'t>,
    anchors: BTreeMap<usize, Built>,
    /// The children of the collections that are still open, innermost last.
    open_items: Vec<Id>,
    open_entries: Vec<Entry<'t>>,
}

impl<'t> Composer<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        let options = granit_parser::options! {
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
            flow_nesting_limit: MAX_DEPTH + 1,
            block_nesting_limit: MAX_DEPTH + 1,
        };
        Self {
            parser: Parser::new_from_str_with_options(text, options),
            line: 1,
            aliased_bytes: 0,
            document: Document::null(),
            anchors: BTreeMap::new(),
            open_items: Vec::new(),
            open_entries: Vec::new(),
        }
    }

    /// The next document, or none at the end of the stream.
    pub(super) fn document(&mut self) -> Result<Option<Document<'t>>, Error> {
        loop {
            match self.event()? {
                Event::StreamEnd { .. } => return Ok(None),
                Event::DocumentStart { .. } => break,
                _ => {}
            }
        }
        let first = self.event()?;
        self.document.line = self.line;
        self.document.root = self.value(first, 0)?.id;
        // Text left over after the value is reported in place of the document's end.
        self.event()?;
        self.anchors.clear();
        Ok(Some(mem::replace(&mut self.document, Document::null())))
    }

    fn event(&mut self) -> Result<Event<'t>, Error> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line() as u32;
                Ok(event)
            }
            Some(Err(error)) => Err(Error {
                line: error.marker().line() as u32,
                message: error.info(),
            }),
            None => Err(self.error("the text has ended")),
        }
    }

    fn error(&self, message: impl Into<String>) -> Error {
        Error {
            line: self.line,
            message: message.into(),
        }
    }

    /// The node that starts with `event`, inside `depth` collections.
    fn node(&mut self, event: Event<'t>, depth: usize) -> Result<Built, Error> {
        let anchor = event.anchor_id();
        let (data, size) = match event {
            Event::Scalar {
                value, style, tag, ..
            } => {
                let bytes = NODE_BYTES + value.len() as u64;
                let data = self.scalar(value, style, tag.as_deref())?;
                (data, Size { bytes, depth: 0 })
            }
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, depth),
            _ if depth == MAX_DEPTH => return Err(self.too_deep()),
            Event::SequenceStart { .. } => self.sequence(depth + 1)?,
            Event::MappingStart { .. } => self.mapping(depth + 1)?,
            _ => return Err(self.error("expected a value")),
        };
        let id = self.document.nodes.len();
        self.document.nodes.push(data);
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, Built { id, size });
        }
        Ok(Built { id, size })
    }

    /// A node that is not a key, and so must have a JSON form.
    fn value(&mut self, event: Event<'t>, depth: usize) -> Result<Built, Error> {
        let built = self.node(event, depth)?;
        match self.document.nodes[built.id] {
            Data::Float(value) if !value.is_finite() => {
                Err(self.error("JSON has no .inf or .nan; quote it if it is meant as text"))
            }
            _ => Ok(built),
        }
    }

    fn scalar(
        &self,
        text: Cow<'t, str>,
        style: ScalarStyle,
        tag: Option<&Tag>,
    ) -> Result<Data<'t>, Error> {
        match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
            None if matches!(style, ScalarStyle::Plain { .. }) => Ok(scalar::plain(text)),
            Some(Some(name)) => scalar::tagged(&name, text).map_err(|why| self.error(why)),
            _ => Ok(Data::Str(text)),
        }
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Built, Error> {
        let Some(&built) = self.anchors.get(&anchor) else {
            return Err(self.error("an alias stands inside the value that it names"));
        };
        self.aliased_bytes += built.size.bytes;
        if self.aliased_bytes > MAX_ALIASED_MIB << 20 {
            return Err(self.error(format!("aliases expand to more than {MAX_ALIASED_MIB} MiB")));
        }
        if depth + built.size.depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        Ok(built)
    }

    fn too_deep(&self) -> Error {
        self.error(format!("nested more than {MAX_DEPTH} levels deep"))
    }

    fn sequence(&mut self, depth: usize) -> Result<(Data<'t>, Size), Error> {
        let first = self.open_items.len();
        let mut size = Size::COLLECTION;
        loop {
            let item = match self.event()? {
                Event::SequenceEnd { .. } => break,
                event => self.value(event, depth)?,
            };
            size.hold(item.size);
            self.open_items.push(item.id);
        }
        let items = &mut self.document.items;
        let start = items.len();
        items.extend(self.open_items.drain(first..));
        Ok((Data::Seq(start..items.len()), size))
    }

    fn mapping(&mut self, depth: usize) -> Result<(Data<'t>, Size), Error> {
        let first = self.open_entries.len();
        let mut size = Size::COLLECTION;
        loop {
            let key = match self.event()? {
                Event::MappingEnd { .. } => break,
                event => self.key(event, depth)?,
            };
            let event = self.event()?;
            let value = self.value(event, depth)?;
            size.hold(value.size);
            match key {
                Some(key) => {
                    size.bytes += NODE_BYTES + key.len() as u64;
                    let value = value.id;
                    self.open_entries.push(Entry { key, value });
                }
                None => self.merge(value.id)?,
            }
        }
        Ok((self.close_mapping(first), size))
    }

    /// A key's text, or none for the merge key.
    fn key(&mut self, event: Event<'t>, depth: usize) -> Result<Option<Cow<'t, str>>, Error> {
        let data = match event {
            Event::Scalar {
                ref value,
                style,
                ref tag,
                ..
            } if value == "<<" && is_merge(style, tag.as_deref()) => return Ok(None),
            Event::Scalar {
                value,
                style,
                tag,
                anchor_id: 0,
                ..
            } => self.scalar(value, style, tag.as_deref())?,
            event => {
                let id = self.node(event, depth)?.id;
                self.document.nodes[id].clone()
            }
        };
        scalar::key(data).map(Some).map_err(|why| self.error(why))
    }

    /// Adds the entries of a `<<` value to the open mapping. As in go-yaml, they override the keys
    /// above them, and of several mappings the first wins.
    fn merge(&mut self, value: Id) -> Result<(), Error> {
        let document = &self.document;
        let sources = match &document.nodes[value] {
            Data::Seq(run) => &document.items[run.clone()],
            _ => &[value],
        };
        for source in sources.iter().rev() {
            let Data::Map(run) = &document.nodes[*source] else {
                return Err(self.error("`<<` needs a mapping or a list of mappings"));
            };
            self.open_entries
                .extend_from_slice(&document.entries[run.clone()]);
        }
        Ok(())
    }

    fn close_mapping(&mut self, first: usize) -> Data<'t> {
        // The sort is stable, so the last of a run of equal keys is the last that was written.
        self.open_entries[first..].sort_by(|a, b| a.key.cmp(&b.key));
        let entries = &mut self.document.entries;
        let start = entries.len();
        for entry in self.open_entries.drain(first..) {
            match entries[start..].last_mut() {
                Some(last) if last.key == entry.key => *last = entry,
                _ => entries.push(entry),
            }
        }
        Data::Map(start..entries.len())
    }
}

fn is_merge(style: ScalarStyle, tag: Option<&Tag>) -> bool {
    match tag {
        Some(tag) => tag.suffix() == "merge",
        None => matches!(style, ScalarStyle::Plain { .. }),
    }
}
