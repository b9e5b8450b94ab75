//! Serving certificates without cert-manager.
//!
//! Each comes from a CA of its own whose key is thrown away, so the `caBundle` vouches for that one
//! certificate. The Secret is the only state: a render that finds a usable one there keeps it.

use std::error::Error;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kitbag_sdk::{Failure, Host};
use p256::ecdsa::{DerSignature, SigningKey};
use p256::pkcs8::{EncodePrivateKey, LineEnding};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use x509_cert::builder::profile::BuilderProfile;
use x509_cert::builder::{self, Builder, CertificateBuilder};
use x509_cert::der::asn1::Ia5String;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::{self, DateTime, EncodePem};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages, SubjectAltName,
};
use x509_cert::ext::{Extension, ToExtension};
use x509_cert::name::Name;
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::SubjectPublicKeyInfoRef;
use x509_cert::time::{Time, Validity};
use x509_cert::{Certificate, SubjectPublicKeyInfo, TbsCertificate};

const DAY: u64 = 24 * 60 * 60;
/// Long, because only a render renews a certificate, and an instance may go years without one.
const LIFETIME: Duration = Duration::from_secs(3650 * DAY);
const RENEW_BEFORE: Duration = Duration::from_secs(30 * DAY);
/// The API server's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::from_secs(60 * 60);

/// A certificate, its key and its CA, each as PEM in base64, the form that a Secret holds.
pub struct Issued {
    certificate: String,
    key: String,
    ca: String,
}

impl Issued {
    /// The certificate in the Secret while it is good for `dns_names`, or else a new one.
    pub fn obtain(
        host: &dyn Host,
        namespace: &str,
        secret: &str,
        dns_names: &[String],
    ) -> Result<Self, Failure> {
        let now = Duration::from_nanos(host.unix_nanos());
        if host.connected() {
            // Issuing after a failed lookup would replace a certificate that is in use.
            let found = host.lookup("v1", "Secret", Some(namespace), Some(secret));
            let found = found
                .map_err(|why| Failure::new(format!("read Secret {namespace}/{secret}: {why}")))?;
            let kept = found.as_deref().and_then(Self::from_secret);
            if let Some(kept) = kept.filter(|kept| kept.is_good(dns_names, now)) {
                return Ok(kept);
            }
        }
        Self::issue(host, dns_names, now)
            .map_err(|why| Failure::new(format!("issue the certificate {secret}: {why}")))
    }

    pub fn ca_bundle(&self) -> &str {
        &self.ca
    }

    pub fn digest(&self) -> String {
        hex::encode(Sha256::digest(&self.certificate))
    }

    pub fn secret(&self, metadata: Value) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata,
            "type": "kubernetes.io/tls",
            "data": {"tls.crt": self.certificate, "tls.key": self.key, "ca.crt": self.ca},
        })
    }

    fn from_secret(json: &str) -> Option<Self> {
        let secret: Value = serde_json::from_str(json).ok()?;
        let entry = |key: &str| secret["data"][key].as_str().filter(|text| !text.is_empty());
        Some(Self {
            certificate: entry("tls.crt")?.to_owned(),
            key: entry("tls.key")?.to_owned(),
            ca: entry("ca.crt")?.to_owned(),
        })
    }

    fn is_good(&self, dns_names: &[String], now: Duration) -> bool {
        let (Some(leaf), Some(ca)) = (
            first_certificate(&self.certificate),
            first_certificate(&self.ca),
        ) else {
            return false;
        };
        let (leaf, ca) = (leaf.tbs_certificate(), ca.tbs_certificate());
        let current = |certificate: &TbsCertificate| {
            let validity = certificate.validity();
            validity.not_before.to_unix_duration() <= now
                && now + RENEW_BEFORE < validity.not_after.to_unix_duration()
        };
        let covers = |present: SubjectAltName| {
            alternative_names(dns_names)
                .is_ok_and(|wanted| wanted.0.iter().all(|name| present.0.contains(name)))
        };
        let present = leaf.get_extension::<SubjectAltName>().ok().flatten();
        current(leaf)
            && current(ca)
            && leaf.issuer() == ca.subject()
            && present.is_some_and(|(_, names)| covers(names))
    }

    fn issue(host: &dyn Host, dns_names: &[String], now: Duration) -> Result<Self, Box<dyn Error>> {
        let time = |since_epoch| DateTime::from_unix_duration(since_epoch).map(Time::from);
        let validity = Validity::new(time(now.saturating_sub(CLOCK_SKEW))?, time(now + LIFETIME)?);
        // Thirty-two random bytes fail to be a P-256 key once in four billion times.
        let new_key = || SigningKey::from_slice(&host.random(32));
        let (ca_key, key) = (new_key()?, new_key()?);
        let issuer: Name = format!("CN=kitbag CA {}", hex::encode(host.random(8))).parse()?;
        let sign = |role, key: &SigningKey| -> Result<String, Box<dyn Error>> {
            let serial = SerialNumber::new(&host.random(16))?;
            let public = SubjectPublicKeyInfo::from_key(key.verifying_key())?;
            let profile = Profile {
                issuer: issuer.clone(),
                role,
            };
            let certificate = CertificateBuilder::new(profile, serial, validity, public)?;
            let certificate = certificate.build::<_, DerSignature>(&ca_key)?;
            Ok(STANDARD.encode(certificate.to_pem(LineEnding::LF)?))
        };
        let server = Role::Server("CN=kitbag server".parse()?, alternative_names(dns_names)?);
        Ok(Self {
            certificate: sign(server, &key)?,
            key: STANDARD.encode(key.to_pkcs8_pem(LineEnding::LF)?.as_bytes()),
            ca: sign(Role::Ca, &ca_key)?,
        })
    }
}

fn first_certificate(encoded: &str) -> Option<Certificate> {
    let pem = STANDARD.decode(encoded).ok()?;
    let begins = pem.starts_with(b"-----BEGIN CERTIFICATE-----");
    begins
        .then(|| Certificate::load_pem_chain(&pem).ok())??
        .into_iter()
        .next()
}

fn alternative_names(dns_names: &[String]) -> der::Result<SubjectAltName> {
    let names = dns_names
        .iter()
        .map(|name| Ia5String::new(name).map(GeneralName::DnsName));
    names.collect::<Result<_, _>>().map(SubjectAltName)
}

enum Role {
    Ca,
    Server(Name, SubjectAltName),
}

struct Profile {
    issuer: Name,
    role: Role,
}

impl BuilderProfile for Profile {
    fn get_issuer(&self, _subject: &Name) -> Name {
        self.issuer.clone()
    }

    fn get_subject(&self) -> Name {
        match &self.role {
            Role::Ca => self.issuer.clone(),
            Role::Server(subject, _) => subject.clone(),
        }
    }

    fn build_extensions(
        &self,
        _key: SubjectPublicKeyInfoRef<'_>,
        _issuer_key: SubjectPublicKeyInfoRef<'_>,
        certificate: &TbsCertificate,
    ) -> builder::Result<Vec<Extension>> {
        let subject = certificate.subject();
        Ok(match &self.role {
            Role::Ca => vec![
                BasicConstraints {
                    ca: true,
                    path_len_constraint: Some(0),
                }
                .to_extension(subject, &[])?,
                KeyUsage(KeyUsages::KeyCertSign.into()).to_extension(subject, &[])?,
            ],
            Role::Server(_, names) => vec![
                KeyUsage(KeyUsages::DigitalSignature.into()).to_extension(subject, &[])?,
                ExtendedKeyUsage(vec![ID_KP_SERVER_AUTH]).to_extension(subject, &[])?,
                names.to_extension(subject, &[])?,
            ],
        })
    }
}
