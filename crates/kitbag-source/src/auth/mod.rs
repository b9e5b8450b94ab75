//! Credentials for servers, and the certificates and host keys that servers are checked against.

mod access;
mod docker;

pub use access::{Access, BasicAuth, parse_authorities, read_authorities};
pub use docker::{Credentials, RegistryLogin};
