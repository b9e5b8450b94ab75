//! The values that templates handle. Each knows its Go type, and cloning one is cheap.

mod collections;
mod string;
pub mod types;

use std::any::Any;
use std::borrow::Cow;
use std::rc::Rc;

pub use collections::{Entries, List, Map};
pub use string::Str;
pub use types::{Element, Kind, Type};

use crate::{Error, Result};

/// A Go `interface{}`.
#[derive(Debug, Clone, Default)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    /// `int`: constants, `len`, `int`.
    Int(i64),
    /// `int64`: Sprig's arithmetic, `--set`.
    Int64(i64),
    /// `uint8`: an element of a string or of bytes.
    Uint8(u8),
    Uint64(u64),
    /// `float64`: every number of a YAML or JSON document.
    Float(f64),
    String(Str),
    /// `[]byte`.
    Bytes(Str),
    List(List),
    Map(Map),
    Object(Rc<dyn Object>),
}

/// A struct, a pointer to one, or a named integer such as `time.Duration`.
pub trait Object: Any + std::fmt::Debug {
    /// Its name, kind and methods.
    fn type_of(&self) -> &'static Type;

    /// The exported fields, in the order of their declaration.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// One exported field. Override it where making all of them is costly.
    fn field(&self, name: &[u8]) -> Option<Value> {
        let mut fields = self.fields().into_iter();
        fields.find_map(|(field, value)| (field.as_bytes() == name).then_some(value))
    }

    /// What `%v` and `%s` print, if the Go type has a `String` method.
    fn string(&self) -> Option<String> {
        None
    }

    /// What an action prints, if only a pointer to the type has a `String` method. An action finds
    /// that on a field, while a function gets a copy of the struct and does not.
    fn printed(&self) -> Option<String> {
        None
    }

    /// The number, if the kind is an integer's.
    fn integer(&self) -> Option<i64> {
        None
    }

    /// What stands for it in JSON, if that is not an object of its [`Object::fields`].
    fn json(&self) -> Option<Value> {
        None
    }

    /// The members of its JSON object, in order. Override it for `json:"..."` tags.
    fn json_fields(&self) -> Vec<(&'static str, Value)> {
        self.fields()
    }
}

impl Value {
    /// Wraps an [`Object`].
    pub fn object(object: impl Object) -> Self {
        Self::Object(Rc::new(object))
    }

    pub fn type_of(&self) -> &'static Type {
        match self {
            Self::Nil => &types::NIL,
            Self::Bool(_) => &types::BOOL,
            Self::Int(_) => &types::INT,
            Self::Int64(_) => &types::INT64,
            Self::Uint8(_) => &types::UINT8,
            Self::Uint64(_) => &types::UINT64,
            Self::Float(_) => &types::FLOAT64,
            Self::String(_) => &types::STRING,
            Self::Bytes(_) => &types::BYTES,
            Self::List(list) => list.type_of(),
            Self::Map(map) => map.type_of(),
            Self::Object(object) => object.type_of(),
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    /// Whether `if` takes it for true.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(value) => *value,
            Self::Int(number) | Self::Int64(number) => *number != 0,
            Self::Uint8(number) => *number != 0,
            Self::Uint64(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::String(bytes) | Self::Bytes(bytes) => !bytes.is_empty(),
            Self::List(list) => !list.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Object(object) => object.integer() != Some(0),
        }
    }

    /// The number, if the kind is an integer's, whether signed or not.
    pub fn integer(&self) -> Option<i128> {
        match self {
            Self::Int(number) | Self::Int64(number) => Some((*number).into()),
            Self::Uint8(number) => Some((*number).into()),
            Self::Uint64(number) => Some((*number).into()),
            Self::Object(object) => object.integer().map(Into::into),
            _ => None,
        }
    }

    /// The elements, if the kind is a slice's.
    pub fn items(&self) -> Option<Cow<'_, [Value]>> {
        match self {
            Self::List(list) => Some(Cow::Borrowed(list)),
            Self::Bytes(bytes) => Some(bytes.iter().copied().map(Self::Uint8).collect()),
            _ => None,
        }
    }

    /// The string. Like the accessors below, it suits an argument declared with that
    /// [`Param`](crate::Param), for which it cannot fail.
    #[inline]
    pub fn as_str(&self) -> Result<&Str> {
        match self {
            Self::String(string) => Ok(string),
            _ => Err(self.is_not("string")),
        }
    }

    /// The string as text, with U+FFFD for what is not UTF-8.
    pub fn as_text(&self) -> Result<Cow<'_, str>> {
        self.as_str().map(Str::text)
    }

    pub fn as_bool(&self) -> Result<bool> {
        match self {
            Self::Bool(value) => Ok(*value),
            _ => Err(self.is_not("bool")),
        }
    }

    /// An `int` or an `int64`.
    pub fn as_int(&self) -> Result<i64> {
        match self {
            Self::Int(number) | Self::Int64(number) => Ok(*number),
            _ => Err(self.is_not("int")),
        }
    }

    pub fn as_list(&self) -> Result<&List> {
        match self {
            Self::List(list) => Ok(list),
            _ => Err(self.is_not(types::LIST.name)),
        }
    }

    pub fn as_map(&self) -> Result<&Map> {
        match self {
            Self::Map(map) => Ok(map),
            _ => Err(self.is_not(types::MAP.name)),
        }
    }

    /// The [`Object`], if it is a `T`.
    pub fn as_object<T: Object>(&self) -> Result<&T> {
        let object = match self {
            Self::Object(object) => (&**object as &dyn Any).downcast_ref(),
            _ => None,
        };
        object.ok_or_else(|| self.is_not(std::any::type_name::<T>()))
    }

    #[cold]
    pub(crate) fn is_not(&self, expected: &str) -> Error {
        let got = self.concrete().map_or("nil", |value| value.type_of().name);
        Error::new(format_args!(
            "wrong type for value; expected {expected}; got {got}"
        ))
    }

    /// Go's `reflect.ValueOf`: a nil interface holds no value.
    pub(crate) fn concrete(&self) -> Option<&Self> {
        (!self.is_nil()).then_some(self)
    }

    /// Go's `reflect.DeepEqual`: the types must be the same, too.
    pub fn deep_equal(&self, other: &Self) -> Result<bool> {
        self.equal_within(other, Depth::default())
    }

    fn equal_within(&self, other: &Self, depth: Depth) -> Result<bool> {
        if self.type_of() != other.type_of() {
            return Ok(false);
        }
        Ok(match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::String(a), Self::String(b)) | (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::List(a), Self::List(b)) => {
                (a.is_nil(), a.len()) == (b.is_nil(), b.len())
                    && all_equal(a.iter().zip(b.iter()), depth)?
            }
            (Self::Map(a), Self::Map(b)) if a.is_same(b) => true,
            (Self::Map(a), Self::Map(b)) => {
                let (left, right) = (a.entries(), b.entries());
                a.is_nil() == b.is_nil()
                    && left.keys().eq(right.keys())
                    && all_equal(left.values().zip(right.values()), depth)?
            }
            (Self::Object(a), Self::Object(b)) => {
                let (left, right) = (a.fields(), b.fields());
                let pairs = left.iter().zip(&right).map(|(a, b)| (&a.1, &b.1));
                a.string() == b.string() && all_equal(pairs, depth)?
            }
            _ => self.integer() == other.integer(),
        })
    }

    /// A copy that shares no map with the original. Objects are immutable and stay shared.
    pub fn deep_copy(&self) -> Result<Self> {
        self.copy_within(Depth::default())
    }

    fn copy_within(&self, depth: Depth) -> Result<Self> {
        let detach = |value: &mut Self| -> Result<()> {
            if matches!(value, Self::List(_) | Self::Map(_)) {
                *value = value.copy_within(depth.deeper()?)?;
            }
            Ok(())
        };
        Ok(match self {
            Self::List(list) if !list.is_empty() => {
                let mut items = list.to_vec();
                items.iter_mut().try_for_each(detach)?;
                Self::List(List::typed(list.type_of(), items))
            }
            Self::Map(map) if !map.is_nil() => {
                let mut entries = map.entries().clone();
                entries.values_mut().try_for_each(detach)?;
                Self::Map(Map::typed(map.type_of(), entries))
            }
            _ => self.clone(),
        })
    }
}

fn all_equal<'a>(
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
    depth: Depth,
) -> Result<bool> {
    let depth = depth.deeper()?;
    for (a, b) in pairs {
        if !a.equal_within(b, depth)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// How far a walk has gone into a value. Every recursive walk carries one, because `set` can make
/// a map that contains itself.
#[derive(Debug, Clone, Copy, Default)]
pub struct Depth(u32);

impl Depth {
    const MAX: u32 = 500;

    /// One level further in, or an error at the limit.
    #[inline]
    pub fn deeper(self) -> Result<Self> {
        if self.0 == Self::MAX {
            return Err(Error::new(format_args!(
                "a value contains itself, or is nested more than {} deep",
                Self::MAX
            )));
        }
        Ok(Self(self.0 + 1))
    }

    /// The number of levels entered.
    pub fn level(self) -> usize {
        self.0 as usize
    }
}

macro_rules! convert {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

// Integers are left out on purpose: the caller must choose between `int` and `int64`.
convert! {
    bool => Bool,
    f64 => Float,
    Str => String,
    &str => String,
    String => String,
    &[u8] => String,
    Vec<u8> => String,
    List => List,
    Map => Map,
}
