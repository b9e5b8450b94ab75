//! Pieces of OpenAPI schema that several kinds share.

use schemars::{Schema, SchemaGenerator, json_schema};

/// The pattern of an object's name.
pub const NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
/// The pattern of a duration such as `1h30m`. Everything that matches it also parses.
pub const DURATION: &str = r"^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+$";

pub fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub fn parse_duration(text: &str) -> Option<std::time::Duration> {
    text.parse::<kube::core::Duration>().ok().map(Into::into)
}
