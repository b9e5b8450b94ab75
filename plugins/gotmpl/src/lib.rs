//! Go's `text/template`, with Go's types and shared mutable maps.
//!
//! [`Template::parse`] resolves variables and [`Functions`] once. Parsed files go into a
//! [`Templates`] set, and a [`Context`] executes them. Functions receive that context, so they can
//! execute templates in turn.
//!
//! ```
//! use kitbag_gotmpl::{Context, Functions, Map, Template, Templates, Value};
//! # let host = kitbag_sdk::testing::TestHost::new([("", "")]);
//!
//! let mut templates = Templates::new();
//! let template = Template::parse("hello", "Hello, {{ .name }}!".into(), &Functions::new())?;
//! templates.add("hello", &template);
//!
//! let data = Value::Map(Map::from_iter([("name", "world")]));
//! let mut out = Vec::new();
//! Context::new(&templates, &host, &()).execute("hello", &data, &mut out)?;
//! assert_eq!(out, b"Hello, world!");
//! # Ok::<(), kitbag_gotmpl::Error>(())
//! ```

mod builtins;
mod error;
mod exec;
pub mod fmt;
mod function;
pub mod strconv;
mod syntax;
mod template;
pub mod utf8;
mod value;

pub use error::{Error, Frame, Result};
pub use function::{Function, Functions, Param};
pub use template::{Context, MissingKey, Template, Templates};
pub use value::{Depth, Element, Entries, Kind, List, Map, Object, Str, Type, Value, types};
