//! Searches an image's own registry for a cosign signature of its digest by a trusted key.
//!
//! cosign 2 stores signatures as the layers of the tag `sha256-HEX.sig`. cosign 3 stores each in a
//! Sigstore bundle that refers to the image. Keyless signatures are not supported. The sigstore
//! crate is not used, because it describes itself as experimental and key signatures need little of it.

use std::fs;
use std::path::Path;

use aws_lc_rs::signature::{self, ParsedPublicKey, VerificationAlgorithm};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use kitbag_types::Digest;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Cause, Error, Refusal};
use crate::oci::client::RegistryClient;
use crate::oci::manifest::Manifest;

const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
/// The artifact types under which a signature may be listed. Where cosign keeps the list of
/// referrers itself, it gives the type of the signature's empty config.
const LISTED_AS: [&str; 3] = [
    BUNDLE_TYPE,
    "application/vnd.oci.empty",
    "application/vnd.dev.cosign.artifact.sig",
];
/// The most referrers that are fetched, and the most layers of all of them together.
const MAX_FETCHED: usize = 100;
/// A signature has a few kilobytes. Anything larger is an attestation.
const MAX_SIZE: u64 = 256 << 10;

/// Finds a signature of `digest` by one of the keys, and returns it in a form that can be cached.
pub async fn find(
    registry: &RegistryClient,
    digest: &Digest,
    keys: &Keys,
) -> Result<Vec<u8>, Cause> {
    let search = Search {
        registry,
        digest,
        keys,
        layers_left: MAX_FETCHED,
        nearest: Refusal::Unsigned,
        failure: None,
    };
    Ok(serde_json::to_vec(&search.run().await?).map_err(std::io::Error::from)?)
}

/// Checks a signature that [`find`] returned earlier.
pub fn still_passes(json: &[u8], digest: &Digest, keys: &Keys) -> bool {
    serde_json::from_slice::<Claim>(json).is_ok_and(|claim| claim.check(digest, keys).is_ok())
}

/// One valid signature is enough, even if others are invalid or cannot be fetched.
struct Search<'a> {
    registry: &'a RegistryClient,
    digest: &'a Digest,
    keys: &'a Keys,
    layers_left: usize,
    nearest: Refusal,
    failure: Option<Cause>,
}

impl Search<'_> {
    async fn run(mut self) -> Result<Claim, Cause> {
        let tag = format!("sha256-{}.sig", self.digest.hex());
        let tagged = self.registry.tagged(&tag).await;
        if let Some(claim) = self.look_in(tagged).await {
            return Ok(claim);
        }
        let referrers = self.registry.referrers(self.digest).await;
        let may_be_signature = |kind: &String| LISTED_AS.iter().any(|t| kind.starts_with(t));
        let referrers = (self.fetched(referrers).into_iter().flatten())
            .filter(|(_, kind)| kind.as_ref().is_none_or(may_be_signature))
            .map(|(digest, _)| digest);
        // Lists grow at the end, so the newest come first.
        for referrer in referrers.rev().take(MAX_FETCHED).collect::<Vec<_>>() {
            let manifest = self.registry.manifest(Some(&referrer)).await;
            if let Some(claim) = self.look_in(manifest).await {
                return Ok(claim);
            }
        }
        Err(Cause::Signature {
            digest: self.digest.clone(),
            refusal: self.nearest,
            failure: self.failure.map(Box::new),
        })
    }

    async fn look_in(&mut self, manifest: Result<bytes::Bytes, Cause>) -> Option<Claim> {
        let manifest = self.fetched(manifest.and_then(|json| Manifest::parse(&json)))?;
        for layer in manifest.layers().into_iter().rev() {
            let signature = layer.annotation(SIGNATURE_ANNOTATION);
            let is_signature = signature.is_some() || layer.media_type.starts_with(BUNDLE_TYPE);
            let digest = (layer.digest().ok()).filter(|_| is_signature && layer.size <= MAX_SIZE);
            let Some(digest) = digest else { continue };
            self.layers_left = self.layers_left.checked_sub(1)?;
            let blob = self.registry.blob(&digest, layer.size).await;
            let claims = match (self.fetched(blob), signature) {
                (None, _) => continue,
                (Some(payload), Some(signature)) => vec![Claim::simple(&payload, signature)],
                (Some(bundle), None) => Claim::in_bundle(&bundle),
            };
            for claim in claims {
                match claim.check(self.digest, self.keys) {
                    Ok(()) => return Some(claim),
                    Err(refusal) => self.nearest = self.nearest.max(refusal),
                }
            }
        }
        None
    }

    /// Keeps the first failure for the message. A missing manifest or blob is not a failure.
    fn fetched<T>(&mut self, outcome: Result<T, Cause>) -> Option<T> {
        match outcome {
            Ok(found) => return Some(found),
            Err(Cause::NotFound(_)) => {}
            Err(cause) => drop(self.failure.get_or_insert(cause)),
        }
        None
    }
}

/// A key does not say which hash goes with it. cosign takes SHA-256, or the curve's own size.
/// Ed25519 is left out: cosign signs with its prehashed variant, which aws-lc-rs does not offer.
const ALGORITHMS: [&dyn VerificationAlgorithm; 6] = [
    &signature::ECDSA_P256_SHA256_ASN1,
    &signature::ECDSA_P384_SHA256_ASN1,
    &signature::ECDSA_P384_SHA384_ASN1,
    &signature::ECDSA_P521_SHA256_ASN1,
    &signature::ECDSA_P521_SHA512_ASN1,
    &signature::RSA_PKCS1_2048_8192_SHA256,
];

/// A set of trusted keys. A signature by any one passes, so an empty set accepts nothing.
#[derive(Default)]
pub struct Keys(Vec<ParsedPublicKey>);

impl Keys {
    /// Trusts every key in a PEM file.
    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        let name = path.display().to_string();
        let pem = fs::read(path).map_err(|error| Cause::from(error).during("read the key", &name));
        self.add(&name, &pem?)
    }

    /// Trusts every key in PEM text. `name` is for messages.
    pub fn add(&mut self, name: &str, pem: &[u8]) -> Result<(), Error> {
        let keys = parse(pem).map_err(|fault| Cause::Key(fault).during("read the key", name))?;
        self.0.extend(keys);
        Ok(())
    }

    fn have_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        (self.0.iter()).any(|key| key.verify_sig(message, signature).is_ok())
    }
}

fn parse(pem: &[u8]) -> Result<Vec<ParsedPublicKey>, &'static str> {
    const NO_KEY: &str = "it is not PEM text with a PUBLIC KEY, as cosign.pub is";
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    let mut keys = Vec::new();
    for der in SubjectPublicKeyInfoDer::pem_slice_iter(pem) {
        let (der, before) = (der.map_err(|_| NO_KEY)?, keys.len());
        let readings = ALGORITHMS.map(|algorithm| ParsedPublicKey::new(algorithm, &der));
        keys.extend(readings.into_iter().flatten());
        if keys.len() == before {
            return Err("it is not an ECDSA (P-256, P-384, P-521) or RSA key");
        }
    }
    (!keys.is_empty()).then_some(keys).ok_or(NO_KEY)
}

const IN_TOTO: &str = "application/vnd.in-toto+json";
/// An attestation, such as a scan's report, has another predicate and does not approve the image.
const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const SIMPLE_SIGNING: &str = "cosign container image signature";
/// cosign writes one signature into an envelope. Each costs a hash of the payload for each key.
const MAX_ENVELOPE_SIGNATURES: usize = 8;

/// A payload that names an image, and a signature. Both are in base64, and neither is trusted.
#[derive(Serialize, Deserialize)]
struct Claim {
    format: Format,
    payload: String,
    signature: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Format {
    /// cosign 2: the payload itself is signed.
    SimpleSigning,
    /// cosign 3: an in-toto statement in a DSSE envelope.
    Statement,
}

impl Claim {
    fn simple(payload: &[u8], signature: &str) -> Self {
        Self {
            format: Format::SimpleSigning,
            payload: BASE64_STANDARD.encode(payload),
            signature: signature.to_owned(),
        }
    }

    /// The claims in a Sigstore bundle. One that is malformed has none.
    fn in_bundle(json: &[u8]) -> Vec<Self> {
        let bundle: Value = serde_json::from_slice(json).unwrap_or_default();
        let envelope = &bundle["dsseEnvelope"];
        let claim = |signature: &Value| {
            Some(Self {
                format: Format::Statement,
                payload: envelope["payload"].as_str()?.to_owned(),
                signature: signature["sig"].as_str()?.to_owned(),
            })
        };
        let signatures = envelope["signatures"].as_array().into_iter().flatten();
        Vec::from_iter(signatures.take(MAX_ENVELOPE_SIGNATURES).filter_map(claim))
    }

    /// The payload is read only once its signature has passed.
    fn check(&self, digest: &Digest, keys: &Keys) -> Result<(), Refusal> {
        let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| Refusal::OtherKey);
        let (payload, signature) = (decode(&self.payload)?, decode(&self.signature)?);
        if !keys.have_signed(&self.format.message(&payload), &signature) {
            return Err(Refusal::OtherKey);
        }
        let payload: Value = serde_json::from_slice(&payload).unwrap_or_default();
        let (is_signature, names_it) = match self.format {
            Format::SimpleSigning => (
                payload["critical"]["type"] == SIMPLE_SIGNING,
                payload["critical"]["image"]["docker-manifest-digest"] == digest.to_string(),
            ),
            Format::Statement => (
                payload["predicateType"] == SIGN_PREDICATE,
                (payload["subject"].as_array().into_iter().flatten())
                    .any(|subject| subject["digest"]["sha256"] == digest.hex()),
            ),
        };
        match (is_signature, names_it) {
            (true, true) => Ok(()),
            (true, false) => Err(Refusal::OtherImage),
            (false, _) => Err(Refusal::Attestation),
        }
    }
}

impl Format {
    /// DSSE signs the payload's type too, so an envelope of another type cannot pass.
    fn message(self, payload: &[u8]) -> Vec<u8> {
        let prefix = match self {
            Self::SimpleSigning => String::new(),
            Self::Statement => format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len()),
        };
        [prefix.as_bytes(), payload].concat()
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::encoding::AsDer;
    use aws_lc_rs::rand::SystemRandom;
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// A bundle of a statement about the image "a", and the key that signed it.
    fn signed(predicate: &str) -> (Vec<u8>, Keys) {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
        let der = BASE64_STANDARD.encode(pair.public_key().as_der().unwrap().as_ref());
        let pem = format!("-----BEGIN PUBLIC KEY-----\n{der}\n-----END PUBLIC KEY-----\n");
        let mut keys = Keys::default();
        keys.add("test", pem.as_bytes()).unwrap();
        let subject = json!([{"digest": {"sha256": Digest::of(b"a").hex()}}]);
        let payload = json!({"predicateType": predicate, "subject": subject}).to_string();
        let message = Format::Statement.message(payload.as_bytes());
        let signature = pair.sign(&SystemRandom::new(), &message).unwrap();
        let bundle = json!({"dsseEnvelope": {
            "payload": BASE64_STANDARD.encode(payload),
            "signatures": [{"sig": BASE64_STANDARD.encode(signature)}],
        }});
        (bundle.to_string().into_bytes(), keys)
    }

    #[test]
    fn only_a_signature_of_this_image_by_this_key_passes() {
        let check = |bundle: &[u8], image: &[u8], keys: &Keys| {
            Claim::in_bundle(bundle)[0].check(&Digest::of(image), keys)
        };
        let (bundle, keys) = signed(SIGN_PREDICATE);
        let (report, scanner) = signed("https://cosign.sigstore.dev/attestation/vuln/v1");
        assert_eq!(check(&bundle, b"a", &keys), Ok(()));
        assert_eq!(check(&bundle, b"b", &keys), Err(Refusal::OtherImage));
        assert_eq!(check(&bundle, b"a", &scanner), Err(Refusal::OtherKey));
        assert_eq!(check(&report, b"a", &scanner), Err(Refusal::Attestation));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_bundle_with_any_bit_flipped_does_not_pass(place: prop::sample::Index, bit in 0..8u8) {
            let (mut bundle, keys) = signed(SIGN_PREDICATE);
            *place.get_mut(&mut bundle) ^= 1 << bit;
            for claim in Claim::in_bundle(&bundle) {
                prop_assert!(claim.check(&Digest::of(b"a"), &keys).is_err());
            }
        }
    }
}
