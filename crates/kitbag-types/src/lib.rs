//! Small value types that all parts of kitbag share. Nothing here does I/O.

mod digest;
mod redact;
mod size;

pub use digest::*;
pub use redact::without_secrets;
pub use size::*;
