//! The faults of a schema itself, as opposed to those of the values.

use kitbag_gotmpl::Str;

/// How deep schemas may apply within each other, which a `$ref` to itself does without end.
pub const MAX_DEPTH: u32 = 300;

#[derive(Debug, thiserror::Error)]
pub enum Broken {
    #[error("the reference {0:?} leads nowhere")]
    Reference(String),
    #[error("the pattern {0:?} is not a regular expression of Go's")]
    Pattern(Str),
    #[error("{0:?} is not a type")]
    Type(Str),
    #[error("schemas refer to each other in a cycle, or nest more than {MAX_DEPTH} deep")]
    Cycle,
}
