//! The credentials and trust settings of one source.

use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::error::{Cause, Error};

/// How to authenticate to a server, and how to verify the server's identity.
#[derive(Clone, Default)]
pub struct Access {
    /// The credentials for HTTP, which override those in the URL.
    pub login: Option<BasicAuth>,
    /// Private keys for SSH, in the order in which to try them.
    pub ssh_keys: Vec<Vec<u8>>,
    /// The content of a `known_hosts` file.
    pub known_hosts: Option<Vec<u8>>,
    /// CA certificates in DER, which are trusted in addition to the network's.
    pub authorities: Vec<Vec<u8>>,
    /// Whether any TLS certificate or SSH host key is accepted.
    pub insecure: bool,
}

#[derive(Clone)]
pub struct BasicAuth {
    pub username: String,
    pub password: String,
}

/// Reads the certificates in a PEM file, for [`Access::authorities`].
pub fn read_authorities(path: &Path) -> Result<Vec<Vec<u8>>, Error> {
    let name = format!("the CA file {}", path.display());
    let pem = std::fs::read(path).map_err(|error| Cause::Io(error).during("read", &name))?;
    parse_authorities(&pem, &name)
}

/// The certificates in PEM text. `name` is for messages.
pub fn parse_authorities(pem: &[u8], name: &str) -> Result<Vec<Vec<u8>>, Error> {
    let certificates = CertificateDer::pem_slice_iter(pem).map(|der| Ok(der?.to_vec()));
    match certificates.collect::<Result<Vec<_>, rustls::pki_types::pem::Error>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Cause::NoCertificate.during("read", name)),
    }
}
