//! Keys, certificates, password hashes and AES.

mod certificates;
mod keys;
mod passwords;
mod x509;

use aes::Aes256;
use aes::cipher::block_padding::{NoPadding, Pkcs7};
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use base64::Engine;
use kitbag_gotmpl::Param::{self, Int, List, String, Uint32};
use kitbag_gotmpl::{Context, Error, Function, Result, Value};

use crate::encoding::{BASE64, decode_base64};
use crate::random::Random;
use certificates::{authority, self_signed, signed};

const CERTIFICATE: Param = Param::Of(&certificates::TYPE);

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("genPrivateKey", &[String], |cx, a| Ok(keys::generate_pem(cx, &a[0].as_text()?)?.into())),
    Function::new("genCA", &[String, Int], authority),
    Function::new("genCAWithKey", &[String, Int, String], authority),
    Function::new("genSelfSignedCert", &[String, List, List, Int], self_signed),
    Function::new("genSelfSignedCertWithKey", &[String, List, List, Int, String], self_signed),
    Function::new("genSignedCert", &[String, List, List, Int, CERTIFICATE], signed),
    Function::new("genSignedCertWithKey", &[String, List, List, Int, CERTIFICATE, String], signed),
    Function::new("buildCustomCert", &[String, String], certificates::custom),
    Function::new("bcrypt", &[String], |cx, a| Ok(passwords::bcrypt(cx, a[0].as_str()?).into())),
    Function::new("htpasswd", &[String, String], passwords::htpasswd),
    Function::new("derivePassword", &[Uint32, String, String, String, String], passwords::derive),
    Function::new("encryptAES", &[String, String], encrypt),
    Function::new("decryptAES", &[String, String], decrypt),
];

/// Sprig uses the password itself as the key, cut or filled with zeros.
fn aes_key(password: &[u8]) -> [u8; 32] {
    std::array::from_fn(|index| password.get(index).copied().unwrap_or(0))
}

fn encrypt(context: &Context, args: &[Value]) -> Result<Value> {
    let (key, plain) = (aes_key(args[0].as_str()?), args[1].as_str()?);
    if plain.is_empty() {
        return Ok("".into());
    }
    let iv: [u8; 16] = Random::new(context).array();
    let cipher = cbc::Encryptor::<Aes256>::new(&key.into(), &iv.into());
    let encrypted = cipher.encrypt_padded_vec::<Pkcs7>(plain);
    Ok(BASE64.encode([&iv[..], &encrypted].concat()).into())
}

fn decrypt(_: &Context, args: &[Value]) -> Result<Value> {
    let (key, encoded) = (aes_key(args[0].as_str()?), args[1].as_str()?);
    if encoded.is_empty() {
        return Ok("".into());
    }
    let invalid = || Error::new("the password is wrong, or the text is not from encryptAES");
    let data = decode_base64(encoded)?;
    let (iv, encrypted) = data.split_first_chunk::<16>().ok_or_else(invalid)?;
    let cipher = cbc::Decryptor::<Aes256>::new(&key.into(), &(*iv).into());
    // Sprig trusts the last byte, and does not check the rest of the padding.
    let padded = cipher
        .decrypt_padded_vec::<NoPadding>(encrypted)
        .map_err(|_| invalid())?;
    let len = padded
        .last()
        .and_then(|&padding| padded.len().checked_sub(padding.into()));
    Ok(padded[..len.ok_or_else(invalid)?].into())
}
