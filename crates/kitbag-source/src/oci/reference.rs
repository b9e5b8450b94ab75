//! Parses image references.

use oci_client::Reference;

use crate::error::Cause;

/// The `oci://` is optional. A tag cannot hold the `+` of a version, so tools store it as `_`.
pub fn parse(reference: &str) -> Result<Reference, Cause> {
    let bare = reference.strip_prefix("oci://").unwrap_or(reference);
    (bare.replace('+', "_").parse()).map_err(|error| Cause::Reference(format!("{error}")))
}
