//! Issues and reads the certificates that serve without cert-manager.
//!
//! Each comes from a CA of its own whose key is thrown away, so a CA vouches for that one
//! certificate. [`crate::renewal`] decides when one is issued and when it is used.

use std::error::Error;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kitbag_sdk::Host;
use p256::ecdsa::{DerSignature, SigningKey};
use p256::pkcs8::{EncodePrivateKey, LineEnding};
use x509_cert::builder::profile::BuilderProfile;
use x509_cert::builder::{self, Builder, CertificateBuilder};
use x509_cert::der::asn1::Ia5String;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::{self, DateTime, DecodePem, EncodePem};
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

pub const DAY: u64 = 24 * 60 * 60;
/// Long, because each renewal restarts the operator.
const LIFETIME: Duration = Duration::from_secs(3650 * DAY);
/// The API server's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::from_secs(60 * 60);
const PEM_BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const PEM_END: &str = "-----END CERTIFICATE-----";

/// A list of certificates: a server's chain, or the CAs of a `caBundle`.
///
/// It keeps the text that it was read from until it is changed, so that reading a Secret and
/// writing it back changes nothing. All times are since the Unix epoch.
#[derive(Clone, Default)]
pub struct Pem {
    /// In base64, the form that a Secret and a `caBundle` hold.
    encoded: String,
    /// Each certificate that can be read, with its text.
    blocks: Vec<(Certificate, String)>,
}

impl Pem {
    pub fn read(encoded: &str) -> Self {
        let bytes = STANDARD.decode(encoded).unwrap_or_default();
        let block = |part: &str| {
            let text = format!("{}\n", &part[part.rfind(PEM_BEGIN)?..]);
            Some((Certificate::from_pem(&text).ok()?, text))
        };
        let text = String::from_utf8_lossy(&bytes);
        Self {
            encoded: encoded.to_owned(),
            blocks: text.split_inclusive(PEM_END).filter_map(block).collect(),
        }
    }

    pub fn encoded(&self) -> &str {
        &self.encoded
    }

    /// Adds the certificates of `other` that are not here yet.
    pub fn merge(&mut self, other: &Self) {
        for block in &other.blocks {
            if !self.blocks.iter().any(|present| present.0 == block.0) {
                self.blocks.push(block.clone());
                self.encode();
            }
        }
    }

    pub fn drop_expired(&mut self, now: Duration) {
        self.blocks
            .retain(|block| now < end(block.0.tbs_certificate()));
        self.encode();
    }

    fn encode(&mut self) {
        let text: String = self.blocks.iter().map(|block| block.1.as_str()).collect();
        self.encoded = STANDARD.encode(text);
    }

    fn certificates(&self) -> impl Iterator<Item = &TbsCertificate> {
        self.blocks.iter().map(|block| block.0.tbs_certificate())
    }
}

/// A server's certificate and its key.
pub struct KeyPair {
    pub chain: Pem,
    /// PEM in base64.
    pub key: String,
}

impl KeyPair {
    /// A new certificate, and the CA that has signed it.
    pub fn issue(
        host: &dyn Host,
        dns_names: &[String],
        now: Duration,
    ) -> Result<(Self, Pem), Box<dyn Error>> {
        let time = |since_epoch| DateTime::from_unix_duration(since_epoch).map(Time::from);
        let validity = Validity::new(time(now.saturating_sub(CLOCK_SKEW))?, time(now + LIFETIME)?);
        // Thirty-two random bytes fail to be a P-256 key once in four billion times.
        let new_key = || SigningKey::from_slice(&host.random(32));
        let (ca_key, key) = (new_key()?, new_key()?);
        let issuer: Name = format!("CN=kitbag CA {}", hex::encode(host.random(8))).parse()?;
        let sign = |role, key: &SigningKey| -> Result<Pem, Box<dyn Error>> {
            let serial = SerialNumber::new(&host.random(16))?;
            let public = SubjectPublicKeyInfo::from_key(key.verifying_key())?;
            let profile = Profile {
                issuer: issuer.clone(),
                role,
            };
            let certificate = CertificateBuilder::new(profile, serial, validity, public)?;
            let certificate = certificate.build::<_, DerSignature>(&ca_key)?;
            Ok(Pem::read(
                &STANDARD.encode(certificate.to_pem(LineEnding::LF)?),
            ))
        };
        let server = Role::Server("CN=kitbag server".parse()?, alternative_names(dns_names)?);
        let pair = Self {
            chain: sign(server, &key)?,
            key: STANDARD.encode(key.to_pkcs8_pem(LineEnding::LF)?.as_bytes()),
        };
        Ok((pair, sign(Role::Ca, &ca_key)?))
    }

    /// When [`Self::issue`] made it.
    pub fn issued_at(&self) -> Duration {
        self.leaf().map(start).unwrap_or_default() + CLOCK_SKEW
    }

    /// Whether the certificate is for every one of these names.
    pub fn covers(&self, dns_names: &[String]) -> bool {
        let present = (self.leaf()).and_then(|leaf| leaf.get_extension::<SubjectAltName>().ok()?);
        let (Some((_, present)), Ok(wanted)) = (present, alternative_names(dns_names)) else {
            return false;
        };
        wanted.0.iter().all(|name| present.0.contains(name))
    }

    /// Until when a client with these CAs accepts the certificate, if it does now. CAs are matched
    /// by name, and those made here each have a name of their own.
    pub fn trusted_until(&self, authorities: &Pem, now: Duration) -> Option<Duration> {
        let is_valid =
            |certificate: &&TbsCertificate| (start(certificate)..end(certificate)).contains(&now);
        let is_issuer = |ca: &&TbsCertificate| {
            (self.chain.certificates()).any(|link| link.issuer() == ca.subject())
        };
        let leaf = self.leaf().filter(is_valid)?;
        let issuers = (authorities.certificates())
            .filter(is_valid)
            .filter(is_issuer);
        Some(issuers.map(end).max()?.min(end(leaf)))
    }

    fn leaf(&self) -> Option<&TbsCertificate> {
        self.chain.certificates().next()
    }
}

fn start(certificate: &TbsCertificate) -> Duration {
    certificate.validity().not_before.to_unix_duration()
}

fn end(certificate: &TbsCertificate) -> Duration {
    certificate.validity().not_after.to_unix_duration()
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
