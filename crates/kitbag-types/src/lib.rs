//! Small value types that all parts of kitbag share. Nothing here does I/O.

mod digest;
mod redact;
mod size;

pub use digest::{Digest, InvalidDigest};
pub use redact::without_secrets;
pub use size::Size;
