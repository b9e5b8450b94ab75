//! Keys, certificates and hashes differ on each run, so each side uses what the other made.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::EncodePrivateKey;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::{empty_host, oracle, render, render_on, render_text};

fn helm(source: &str) -> String {
    let output = oracle::ask(&[source.to_owned()]).remove(0);
    String::from_utf8(output.unwrap_or_else(|| panic!("helm refuses {source}"))).unwrap()
}

fn ders(text: &str) -> Vec<Vec<u8>> {
    let blocks = pem::parse_many(text).unwrap();
    blocks.into_iter().map(pem::Pem::into_contents).collect()
}

fn parse(der: &[u8]) -> X509Certificate<'_> {
    X509Certificate::from_der(der).unwrap().1
}

/// All that does not depend on the clock or on chance.
fn summary(der: &[u8]) -> String {
    let certificate = parse(der);
    let validity = certificate.validity();
    let seconds = validity.not_after.timestamp() - validity.not_before.timestamp();
    format!(
        "{:?} {:?} {:?} {:?} {} days {:?}",
        certificate.subject().as_raw(),
        certificate.issuer().as_raw(),
        certificate.public_key().raw,
        certificate.signature_algorithm,
        seconds / 86_400,
        certificate.extensions(),
    )
}

fn rsa_key() -> String {
    helm("{{ (genCA `ca` 1).Key }}")
}

#[test]
fn certificates_say_what_helms_say_and_verify() {
    let generated = ["ecdsa", "ed25519"].map(|kind| format!("{{{{ genPrivateKey `{kind}` }}}}"));
    let ours = generated.iter().map(|source| render_text(source));
    let helms = generated.iter().map(|source| helm(source));
    let p384 = p384::SecretKey::from_slice(&[7; 48]).unwrap();
    let p384 = p384.to_pkcs8_pem(Default::default()).unwrap().to_string();
    for key in ours.chain(helms).chain([rsa_key(), p384]) {
        let source = format!(
            "{{{{ $key := `{key}` }}}}{{{{ $ca := genCAWithKey `my_ca` 36500 $key }}}}{{{{ $ca.Cert }}}}\
             {{{{ (genSignedCertWithKey `web` (list `10.0.0.1` `::1`) (list `*.a.test` `b`) 30 $ca $key).Cert }}}}\
             {{{{ (genSelfSignedCertWithKey `` nil (list `a.test`) 1 $key).Cert }}}}{{{{ $ca.Key }}}}"
        );
        let (ours, helms) = (ders(&render_text(&source)), ders(&helm(&source)));
        let authority = parse(&ours[0]);
        for (ours, helms) in ours.iter().zip(&helms).take(3) {
            assert_eq!(summary(ours), summary(helms));
            parse(ours)
                .verify_signature(Some(authority.public_key()))
                .unwrap();
        }
        assert_eq!(ours[3], helms[3], "the key is written as Helm writes it");
    }
}

#[test]
fn new_certificates_take_their_keys_from_the_host() {
    let keys = [rsa_key(), rsa_key(), rsa_key(), rsa_key()];
    let host = empty_host();
    host.rsa_keys
        .borrow_mut()
        .extend(keys.iter().rev().map(|key| {
            let key = rsa::PrivateKey::from_pkcs1_der(&ders(key)[0]).unwrap();
            key.to_pkcs8_der().unwrap().as_bytes().to_vec()
        }));
    let source = "{{ $ca := genCA `ca` 1 }}{{ $leaf := genSignedCert `web` nil nil 1 $ca }}\
        {{ $ca.Key }}{{ $leaf.Key }}{{ (genSelfSignedCert `a` nil nil 1).Key }}{{ genPrivateKey `rsa` }}\
        {{ $ca.Cert }}{{ $leaf.Cert }}";
    let output = String::from_utf8(render_on(&host, source).unwrap()).unwrap();
    let certificates = ders(output.strip_prefix(&keys.concat()).unwrap());
    let (authority, leaf) = (parse(&certificates[0]), parse(&certificates[1]));
    leaf.verify_signature(Some(authority.public_key())).unwrap();
    assert_ne!(leaf.public_key(), authority.public_key());
}

#[test]
fn an_authority_made_by_helm_signs_but_only_with_its_own_key() {
    let made = helm("{{ $ca := genCA `ca` 1 }}{{ b64enc $ca.Cert }} {{ b64enc $ca.Key }}");
    let (cert, key) = made.split_once(' ').unwrap();
    let sign = |key: &str| {
        let ca = format!("(buildCustomCert `{cert}` `{key}`)");
        format!("{{{{ (genSignedCertWithKey `a` nil nil 1 {ca} (genPrivateKey `ecdsa`)).Cert }}}}")
    };
    let authority = ders(str::from_utf8(&BASE64.decode(cert.as_bytes()).unwrap()).unwrap());
    let leaf = ders(&render_text(&sign(key)));
    parse(&leaf[0])
        .verify_signature(Some(parse(&authority[0]).public_key()))
        .unwrap();

    let error = render(&sign(&BASE64.encode(rsa_key().as_bytes()))).unwrap_err();
    assert!(error.message().contains("does not match"), "{error}");
}

#[test]
fn dsa_keys_are_fresh_and_helm_reads_them() {
    let keys = [(); 2].map(|()| render_text("{{ genPrivateKey `dsa` }}"));
    assert_ne!(keys[0], keys[1]);
    let cert = "(genCAWithKey `ca` 1 (genPrivateKey `ed25519`)).Cert";
    let source = format!(
        "{{{{ (buildCustomCert (b64enc {cert}) (b64enc `{}`)).Key }}}}",
        keys[0]
    );
    assert_eq!(helm(&source), keys[0]);
}

#[test]
fn each_side_decrypts_what_the_other_encrypted() {
    let encrypt = "{{ encryptAES `secret` `sixteen byte text` }}";
    let decrypt = |text: String| format!("{{{{ decryptAES `secret` `{text}` }}}}");
    assert_eq!(helm(&decrypt(render_text(encrypt))), "sixteen byte text");
    assert_eq!(render_text(&decrypt(helm(encrypt))), "sixteen byte text");
}

#[test]
fn bcrypt_hashes_verify_as_helms_do() {
    let source = "{{ htpasswd `user` `pass` }}";
    for entry in [helm(source), render_text(source)] {
        let (salt, hash) = entry.strip_prefix("user:$2a$10$").unwrap().split_at(22);
        let decode = |text| bcrypt::BASE_64.decode(text).unwrap();
        let again = bcrypt::bcrypt(10, decode(salt).try_into().unwrap(), b"pass\0");
        assert_eq!(decode(hash), again[..23]);
    }
}

#[test]
fn random_values_differ_and_use_their_whole_alphabet() {
    for call in [
        "randAlphaNum 20",
        "randBytes 16",
        "uuidv4",
        "randInt 0 1000000000000",
        "shuffle (seq 30)",
    ] {
        let source = format!("{{{{ {call} }}}}");
        assert_ne!(render_text(&source), render_text(&source), "{call}");
    }
    for (function, size) in [
        ("randNumeric", 10),
        ("randAlpha", 52),
        ("randAlphaNum", 62),
        ("randAscii", 95),
    ] {
        let source = format!("{{{{ {function} 5000 | splitList `` | uniq | len }}}}");
        assert_eq!(render_text(&source), size.to_string(), "{function}");
    }
}
