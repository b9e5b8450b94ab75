//! The names of generated objects. Each is a promise: a change would replace the object at the
//! next upgrade.

use sha2::{Digest, Sha256};

const MAX_LABEL: usize = 63;

fn cut(text: &str, length: usize) -> &str {
    &text[..text.floor_char_boundary(length)]
}

/// OLM's way to add a suffix, kept exactly so that an installation can move between the two.
pub fn join(base: &str, suffix: &str) -> String {
    if base.len() + suffix.len() > MAX_LABEL {
        return format!("{}-{suffix}", cut(base, MAX_LABEL - 1 - suffix.len()));
    }
    format!("{base}-{suffix}")
}

pub fn service(deployment: &str) -> String {
    join(&deployment.replace('.', "-"), "service")
}

/// A role or binding. It depends on nothing that an upgrade changes, and the digest sets it apart
/// from any other instance's, even where the readable part is cut or ambiguous.
pub fn grant(instance: &str, namespace: &str, account: &str, purpose: &str) -> String {
    let digest = Sha256::digest([instance, namespace, account, purpose].join("\n"));
    let readable = format!("{instance}-{account}");
    let readable = cut(&readable, MAX_LABEL - 17).trim_end_matches(['-', '.']);
    format!("{readable}-{}", hex::encode(&digest[..8]))
}

/// The label that makes an object a component of the Operator `<package>.<namespace>`.
pub fn component_label(package: &str, namespace: &str) -> String {
    let name = format!("{package}.{namespace}");
    let name = cut(&name, MAX_LABEL).trim_end_matches(['-', '.', '_']);
    format!("operators.coreos.com/{name}")
}

pub fn is_dns_label(name: &str) -> bool {
    name.len() <= MAX_LABEL && !name.contains('.') && is_dns_subdomain(name)
}

pub fn is_dns_subdomain(name: &str) -> bool {
    let legal = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let part =
        |part: &str| !part.is_empty() && part.bytes().all(legal) && part.trim_matches('-') == part;
    name.len() <= 253 && name.split('.').all(part)
}
