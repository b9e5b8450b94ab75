//! Go's `text/template`, with Go's types and shared mutable maps.
//!
//! [`Template::parse`] resolves variables and [`Functions`] once. Parsed files go into a
//! [`Templates`] set, and a [`Context`] executes them. Functions receive that context, so they can
//! execute templates in turn.
//!
//! The core types refer to each other, as they do in Go: a [`Value`] has a [`Type`], whose methods
//! are [`Function`]s, which get the [`Context`], whose templates name functions. The parser, the
//! executor, `fmt` and the built-in functions use these types, and the types use none of them.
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
mod function_table;
pub mod strconv;
mod syntax;
mod template;
pub mod utf8;
mod value;

pub use error::{Error, Frame, Result};
pub use function::{Function, Param};
pub use function_table::Functions;
pub use template::{Context, MissingKey, Template, Templates};
pub use value::{Depth, Element, Entries, Kind, List, Map, Object, Str, Type, Value, types};
