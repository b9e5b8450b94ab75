//! Limits on the size of a result that a template asks for by a number.

use kitbag_gotmpl::{Error, Result};

/// The most bytes that a function makes from a mere count, as `repeat` does.
pub const MAX_BYTES: usize = 64 << 20;
/// The most elements that a function makes from a mere count, as `until` does.
pub const MAX_ITEMS: usize = 4 << 20;

/// A size that a template asks for, refused before any memory is spent on it.
pub fn bounded(size: i128, limit: usize) -> Result<usize> {
    match usize::try_from(size) {
        Ok(size) if size <= limit => Ok(size),
        _ if size < 0 => Err(Error::new("negative count")),
        _ => Err(Error::new(format_args!(
            "a result of size {size} is over the limit of {limit}"
        ))),
    }
}
