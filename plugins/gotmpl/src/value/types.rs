//! Go's types, as far as a template can tell them apart.

use crate::{Function, Str, Value};

/// Go's `reflect.Kind`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    Bool,
    Int,
    Int64,
    Uint8,
    Uint64,
    Float64,
    String,
    Slice,
    Map,
    Struct,
    Pointer,
}

impl Kind {
    /// The name that Go prints.
    pub fn name(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Int64 => "int64",
            Self::Uint8 => "uint8",
            Self::Uint64 => "uint64",
            Self::Float64 => "float64",
            Self::String => "string",
            Self::Slice => "slice",
            Self::Map => "map",
            Self::Struct => "struct",
            Self::Pointer => "ptr",
        }
    }
}

/// The element type of a slice or map.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    /// `interface{}`.
    Any,
    String,
    /// `[]byte`.
    Bytes,
    /// Any other concrete type.
    Other,
}

impl Element {
    /// What a map gives for a key that it lacks.
    pub(crate) fn zero(self) -> Value {
        match self {
            Self::Any | Self::Other => Value::Nil,
            Self::String => Value::String(Str::default()),
            Self::Bytes => Value::Bytes(Str::default()),
        }
    }
}

/// A Go type. Declare each as a `static`; two are the same if their names are.
#[derive(Debug)]
pub struct Type {
    /// What `%T` prints, such as `[]string` or `*semver.Version`.
    pub name: &'static str,
    pub kind: Kind,
    /// Meaningful for slices and maps.
    pub element: Element,
    /// Found before fields and keys, as in Go.
    pub methods: &'static [Function],
}

impl Type {
    /// A type with no elements and no methods.
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            element: Element::Other,
            methods: &[],
        }
    }

    /// Sets the element type.
    #[must_use]
    pub const fn of(mut self, element: Element) -> Self {
        self.element = element;
        self
    }

    /// Sets the methods.
    #[must_use]
    pub const fn with_methods(mut self, methods: &'static [Function]) -> Self {
        self.methods = methods;
        self
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.name == other.name
    }
}

pub static NIL: Type = Type::new("<nil>", Kind::Invalid);
pub static BOOL: Type = Type::new("bool", Kind::Bool);
pub static INT: Type = Type::new("int", Kind::Int);
pub static INT64: Type = Type::new("int64", Kind::Int64);
pub static UINT8: Type = Type::new("uint8", Kind::Uint8);
pub static UINT64: Type = Type::new("uint64", Kind::Uint64);
pub static FLOAT64: Type = Type::new("float64", Kind::Float64);
pub static STRING: Type = Type::new("string", Kind::String);
pub static BYTES: Type = Type::new("[]uint8", Kind::Slice);
pub static LIST: Type = Type::new("[]interface {}", Kind::Slice).of(Element::Any);
pub static STRINGS: Type = Type::new("[]string", Kind::Slice).of(Element::String);
pub static INTS: Type = Type::new("[]int", Kind::Slice);
pub static MAP: Type = Type::new("map[string]interface {}", Kind::Map).of(Element::Any);
pub static STRING_MAP: Type = Type::new("map[string]string", Kind::Map).of(Element::String);
