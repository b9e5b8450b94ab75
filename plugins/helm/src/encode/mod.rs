//! Writes values as the Go libraries behind Helm's converters do, byte for byte: charts hash the
//! text, so another spelling of the same data would restart pods.

pub mod toml;
pub mod yaml;
