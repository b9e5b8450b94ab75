//! Private keys: making them, their PEM forms, and signing.

use kitbag_gotmpl::{Context, Error, Result};
use rsa::Generate;
use rsa::pkcs1::{DecodeRsaPrivateKey, EncodeRsaPrivateKey};
use rsa::pkcs8::der::Decode;
use rsa::pkcs8::{DecodePrivateKey, EncodePrivateKey, EncodePublicKey};
use rsa::signature::Signer;
use yasna::models::ObjectIdentifier;

use crate::random::Random;

/// A key that can sign certificates.
#[derive(Debug)]
pub(super) enum Key {
    Rsa(rsa::PrivateKey),
    P256(p256::SecretKey),
    P384(p384::SecretKey),
    Ed25519(ed25519_dalek::SigningKey),
}

pub(super) fn to_pem(label: &str, der: &[u8]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), config)
}

/// `genPrivateKey`. As in Sprig, an unknown kind gives a message in place of the key.
pub(super) fn generate_pem(context: &Context, kind: &str) -> Result<String> {
    let mut random = Random::new(context);
    let key = match kind {
        "" | "rsa" => Key::generate_rsa(context, 4096)?,
        "ecdsa" => Key::P256(p256::SecretKey::generate_from_rng(&mut random)),
        "ed25519" => Key::Ed25519(random.array::<32>().into()),
        "dsa" => return generate_dsa_pem(&mut random),
        _ => return Ok(format!("Unknown type {kind}")),
    };
    key.to_pem()
}

/// The search for a group takes longer than a render may, so all keys share one that OpenSSL
/// made. A group is public; only the key within it is secret.
fn generate_dsa_pem(random: &mut Random) -> Result<String> {
    let group = pem::parse(include_str!("dsa-group.pem")).map_err(Error::new)?;
    let group = dsa::Components::from_der(group.contents()).map_err(Error::new)?;
    let Ok(key) = dsa::SigningKey::try_generate_from_rng_with_components(random, group.clone());
    let numbers: [&dsa::BoxedUint; 5] = [
        group.p(),
        group.q(),
        group.g(),
        key.verifying_key().y(),
        key.x(),
    ];
    let der = yasna::construct_der(|writer| {
        writer.write_sequence(|fields| {
            fields.next().write_u8(0);
            for number in numbers {
                fields
                    .next()
                    .write_bigint_bytes(&number.to_be_bytes(), true);
            }
        });
    });
    Ok(to_pem("DSA PRIVATE KEY", &der))
}

impl Key {
    /// The search for primes is left to the host, where it is many times faster.
    pub fn generate_rsa(context: &Context, bits: u32) -> Result<Self> {
        let der = context.host().generate_rsa_key(bits).map_err(Error::new)?;
        rsa::PrivateKey::from_pkcs8_der(&der)
            .map(Self::Rsa)
            .map_err(Error::new)
    }

    pub fn from_pem(text: &[u8]) -> Result<Self> {
        let block =
            pem::parse(text).map_err(|_| Error::new("error parsing private key: no PEM data"))?;
        let der = block.contents();
        let key = match block.tag() {
            "RSA PRIVATE KEY" => rsa::PrivateKey::from_pkcs1_der(der).map(Self::Rsa).ok(),
            "EC PRIVATE KEY" => p256::SecretKey::from_sec1_der(der)
                .map(Self::P256)
                .or_else(|_| p384::SecretKey::from_sec1_der(der).map(Self::P384))
                .ok(),
            "PRIVATE KEY" => rsa::PrivateKey::from_pkcs8_der(der)
                .map(Self::Rsa)
                .or_else(|_| p256::SecretKey::from_pkcs8_der(der).map(Self::P256))
                .or_else(|_| p384::SecretKey::from_pkcs8_der(der).map(Self::P384))
                .or_else(|_| ed25519_dalek::SigningKey::from_pkcs8_der(der).map(Self::Ed25519))
                .ok(),
            _ => None,
        };
        key.ok_or_else(|| {
            Error::new("error parsing private key: not an RSA, P-256, P-384 or Ed25519 key")
        })
    }

    pub fn to_pem(&self) -> Result<String> {
        Ok(match self {
            Self::Rsa(key) => to_pem(
                "RSA PRIVATE KEY",
                key.to_pkcs1_der().map_err(Error::new)?.as_bytes(),
            ),
            Self::P256(key) => to_pem("EC PRIVATE KEY", &key.to_sec1_der().map_err(Error::new)?),
            Self::P384(key) => to_pem("EC PRIVATE KEY", &key.to_sec1_der().map_err(Error::new)?),
            Self::Ed25519(key) => {
                // Without the public key, which OpenSSL does not accept here.
                let bare = ed25519_dalek::pkcs8::KeypairBytes {
                    secret_key: key.to_bytes(),
                    public_key: None,
                };
                to_pem(
                    "PRIVATE KEY",
                    bare.to_pkcs8_der().map_err(Error::new)?.as_bytes(),
                )
            }
        })
    }

    /// The DER of its `SubjectPublicKeyInfo`.
    pub fn public(&self) -> Result<Vec<u8>> {
        let document = match self {
            Self::Rsa(key) => key.as_public_key().to_public_key_der(),
            Self::P256(key) => key.public_key().to_public_key_der(),
            Self::P384(key) => key.public_key().to_public_key_der(),
            Self::Ed25519(key) => key.verifying_key().to_public_key_der(),
        };
        Ok(document.map_err(Error::new)?.into_vec())
    }

    /// The DER of the `AlgorithmIdentifier` of its signatures.
    pub fn algorithm(&self) -> Vec<u8> {
        let oid = ObjectIdentifier::from_slice(match self {
            Self::Rsa(_) => &[1, 2, 840, 113_549, 1, 1, 11],
            Self::P256(_) => &[1, 2, 840, 10045, 4, 3, 2],
            Self::P384(_) => &[1, 2, 840, 10045, 4, 3, 3],
            Self::Ed25519(_) => &[1, 3, 101, 112],
        });
        yasna::construct_der(|writer| {
            writer.write_sequence(|fields| {
                fields.next().write_oid(&oid);
                if matches!(self, Self::Rsa(_)) {
                    fields.next().write_null();
                }
            });
        })
    }

    pub fn sign(&self, random: &mut Random, message: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Rsa(key) => {
                let signature = key.pkcs1v15_sign_with_rng::<sha2::Sha256, _>(random, message);
                signature.map_err(Error::new)?
            }
            Self::P256(key) => {
                let signature: p256::ecdsa::DerSignature =
                    p256::ecdsa::SigningKey::from(key).sign(message);
                signature.as_bytes().to_vec()
            }
            Self::P384(key) => {
                let signature: p384::ecdsa::DerSignature =
                    p384::ecdsa::SigningKey::from(key).sign(message);
                signature.as_bytes().to_vec()
            }
            Self::Ed25519(key) => key.sign(message).to_vec(),
        })
    }
}
