//! Why a bundle could not be had. Each message is complete without its source.

use std::io;
use std::time::Duration;

use super::signature::Refusal;
use crate::digest::Digest;
use crate::size::Size;

/// A step, the thing that it was done to, and what went wrong.
#[derive(Debug, thiserror::Error)]
#[error("{step} {subject}: {cause}")]
pub struct Error {
    step: &'static str,
    subject: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("the archive is damaged: {0}")]
    Archive(io::Error),
    #[error("the bundle is larger than the limit of {0} (--max-bundle-size)")]
    TooLarge(Size),
    #[error("the plugin is larger than the limit of {0} (--max-plugin-size)")]
    PluginTooLarge(Size),
    #[error("the bundle has more files than the limit of {0} (--max-bundle-files)")]
    TooManyFiles(u64),
    #[error(
        "the archive's headers and ignored entries are larger than the limit (--max-bundle-files)"
    )]
    Headers,
    #[error("the path {0:?} leaves the bundle")]
    PathEscapes(String),
    #[error("the link {path:?} to {target:?} {fault}")]
    Link {
        path: String,
        target: String,
        fault: LinkFault,
    },
    #[error("the file name {0:?} is not UTF-8, or is longer than 4096 bytes")]
    FileName(String),
    #[error("it holds no files")]
    Empty,
    #[error("not a valid image reference: {0}")]
    Reference(String),
    #[error("{0}")]
    Credentials(String),
    #[error("it holds no PEM certificate")]
    NoCertificate,
    #[error("set up TLS, which needs the system's CA certificates or SSL_CERT_FILE: {0}")]
    Tls(String),
    #[error("not found in the registry: {0}")]
    NotFound(String),
    #[error("unauthorized: {0}")]
    Unauthorized(String),
    #[error("the registry is unreachable: {0}")]
    Unreachable(String),
    #[error("the registry's TLS certificate is not trusted (--ca-file adds a CA): {0}")]
    Untrusted(String),
    #[error("the registry does not speak TLS (--plain-http allows that): {0}")]
    NoTls(String),
    #[error("the registry answered {status}: {message}")]
    Status { status: u16, message: String },
    #[error("timed out after {0:?} (--registry-timeout)")]
    Timeout(Duration),
    #[error("the content that the registry sent does not match the digest {0}")]
    Mismatch(Digest),
    #[error("{0}")]
    Key(&'static str),
    #[error("signature verification failed for {digest}: {}", unverified(*refusal, failure.as_deref()))]
    Signature {
        digest: Digest,
        refusal: Refusal,
        failure: Option<Box<Cause>>,
    },
    #[error("the image is not usable: {0}")]
    Image(String),
    #[error("{0}")]
    Client(String),
}

fn unverified(refusal: Refusal, failure: Option<&Cause>) -> String {
    match failure {
        Some(cause) => format!("its signatures could not all be fetched: {cause}"),
        None => refusal.to_string(),
    }
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum LinkFault {
    #[error("leaves the bundle")]
    Escapes,
    #[error("leads to nothing in the bundle")]
    Dangles,
    #[error("is part of a loop")]
    Loops,
}

impl Cause {
    pub fn during(self, step: &'static str, subject: impl ToString) -> Error {
        Error {
            step,
            subject: subject.to_string(),
            cause: self,
        }
    }

    /// Whether the same request may succeed in a moment, with nobody's help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::Timeout(_) => true,
            Self::Status { status, .. } => matches!(status, 408 | 429 | 500..),
            _ => false,
        }
    }
}
