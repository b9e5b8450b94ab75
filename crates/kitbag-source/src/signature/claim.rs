//! Checks that a payload in either of cosign's formats is signed and names an image's digest.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keys::Keys;
use crate::error::Refusal;
use kitbag_types::Digest;

const IN_TOTO: &str = "application/vnd.in-toto+json";
/// An attestation, such as a scan's report, has another predicate and does not approve the image.
const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const SIMPLE_SIGNING: &str = "cosign container image signature";
/// cosign writes one signature into an envelope. Each costs a hash of the payload for each key.
const MAX_ENVELOPE_SIGNATURES: usize = 8;

/// A payload that names an image, and a signature. Both are in base64, and neither is trusted.
#[derive(Serialize, Deserialize)]
pub struct Claim {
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
    pub fn simple(payload: &[u8], signature: &str) -> Self {
        Self {
            format: Format::SimpleSigning,
            payload: BASE64_STANDARD.encode(payload),
            signature: signature.to_owned(),
        }
    }

    /// The claims in a Sigstore bundle. One that is malformed has none.
    pub fn in_bundle(json: &[u8]) -> Vec<Self> {
        let bundle: Value = serde_json::from_slice(json).unwrap_or_default();
        let envelope = &bundle["dsseEnvelope"];
        let claim = |signature: &Value| {
            Some(Self {
                format: Format::Statement,
                payload: envelope["payload"].as_str()?.to_owned(),
                signature: signature["sig"].as_str()?.to_owned(),
            })
        };
        (envelope["signatures"].as_array().into_iter().flatten())
            .take(MAX_ENVELOPE_SIGNATURES)
            .filter_map(claim)
            .collect()
    }

    /// The payload is read only once its signature has passed.
    pub fn check(&self, digest: &Digest, keys: &Keys) -> Result<(), Refusal> {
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
