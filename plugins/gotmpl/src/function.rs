//! Functions and methods, with their Go signatures.

use crate::{Context, Result, Type, Value};

/// The Go type of a parameter. The engine refuses other arguments, as Go does.
#[derive(Debug, Clone, Copy)]
pub enum Param {
    /// `interface{}`: anything, [`Value::Nil`] included.
    Any,
    /// `bool`: arrives as [`Value::Bool`].
    Bool,
    /// `int`: arrives as [`Value::Int`].
    Int,
    /// `int64`: arrives as [`Value::Int64`].
    Int64,
    /// `uint32`: only a constant fits, and arrives as [`Value::Uint64`].
    Uint32,
    /// `float64`: arrives as [`Value::Float`].
    Float,
    /// `string`: arrives as [`Value::String`].
    String,
    /// `map[string]interface{}`: arrives as [`Value::Map`], which may be the nil map.
    Map,
    /// `[]interface{}`: arrives as [`Value::List`], which may be the nil slice.
    List,
    /// Exactly this type.
    Of(&'static Type),
}

/// The body of a [`Function`]. Arguments have been checked, so it may index them.
type Call = fn(&Context<'_>, &[Value]) -> Result<Value>;

/// A function, or a method of a [`Type`].
///
/// A method gets its receiver as `args[0]`, which its parameters do not list.
#[derive(Debug)]
pub struct Function {
    pub(crate) name: &'static str,
    pub(crate) params: &'static [Param],
    pub(crate) rest: Option<Param>,
    pub(crate) call: Call,
}

impl Function {
    /// A function that takes exactly these parameters.
    pub const fn new(name: &'static str, params: &'static [Param], call: Call) -> Self {
        Self {
            name,
            params,
            rest: None,
            call,
        }
    }

    /// A function that takes these parameters and then any number of `rest`.
    pub const fn variadic(
        name: &'static str,
        params: &'static [Param],
        rest: Param,
        call: Call,
    ) -> Self {
        Self {
            name,
            params,
            rest: Some(rest),
            call,
        }
    }

    /// The name by which templates call it.
    pub fn name(&self) -> &'static str {
        self.name
    }
}
