//! Configures TLS for the servers that tests run themselves.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Returns a configuration that uses the first certificate and the first key in this PEM text.
pub fn server_config(pem: &str) -> Arc<ServerConfig> {
    let certificate = CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).unwrap();
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config = (config.with_safe_default_protocol_versions().unwrap()).with_no_client_auth();
    Arc::new(config.with_single_cert(vec![certificate], key).unwrap())
}
