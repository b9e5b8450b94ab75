//! `bcrypt`, `htpasswd`, and `derivePassword`, which is the Master Password algorithm.

use base64::Engine;
use hmac::{Hmac, KeyInit, Mac};
use kitbag_gotmpl::{Context, Error, Result, Value};

use crate::random::Random;

const BCRYPT_COST: u32 = 10;
const BCRYPT_MAX_BYTES: usize = 72;

/// The hash or, as in Sprig, a message in its place.
pub(super) fn bcrypt(context: &Context, password: &[u8]) -> String {
    if password.len() > BCRYPT_MAX_BYTES {
        return "failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes"
            .into();
    }
    // The crate's own formatting comes only with a feature that needs the system's generator.
    let mut key = [password, b"\0"].concat();
    key.truncate(BCRYPT_MAX_BYTES);
    let salt = Random::new(context).array();
    let hash = bcrypt::bcrypt(BCRYPT_COST, salt, &key);
    let [salt, hash] = [&salt[..], &hash[..23]].map(|bytes| bcrypt::BASE_64.encode(bytes));
    format!("$2a${BCRYPT_COST}${salt}{hash}")
}

pub(super) fn htpasswd(context: &Context, args: &[Value]) -> Result<Value> {
    let user = args[0].as_text()?;
    if user.contains(':') {
        return Ok(format!("invalid username: {user}").into());
    }
    Ok(format!("{user}:{}", bcrypt(context, args[1].as_str()?)).into())
}

pub(super) fn derive(_: &Context, args: &[Value]) -> Result<Value> {
    let kind = args[1].as_text()?;
    let Some(patterns) = patterns(&kind) else {
        return Ok(format!("cannot find password template {kind}").into());
    };
    let scoped = |name: &[u8]| {
        let len = (name.len() as u32).to_be_bytes();
        [b"com.lyndir.masterpassword", &len[..], name].concat()
    };
    let (password, user, site) = (args[2].as_str()?, args[3].as_str()?, args[4].as_str()?);
    let mut key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2).map_err(Error::new)?;
    scrypt::scrypt(password, &scoped(user), &cost, &mut key).map_err(Error::new)?;

    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(&key).map_err(Error::new)?;
    mac.update(&scoped(site));
    mac.update(&(crate::cast::int(&args[0]) as u32).to_be_bytes());
    let seed = mac.finalize().into_bytes();
    let patterns: Vec<_> = patterns.split(' ').collect();
    let pattern = patterns[usize::from(seed[0]) % patterns.len()];
    let letters = pattern.bytes().zip(&seed[1..]).map(|(class, &choice)| {
        let alphabet = alphabet(class);
        alphabet[usize::from(choice) % alphabet.len()]
    });
    Ok(letters.collect::<Vec<u8>>().into())
}

fn patterns(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        "long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv \
             CvccCvcvCvcvno CvcvnoCvccCvcv CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc \
             CvcvCvcvnoCvcc CvcvCvcvCvccno CvccnoCvccCvcv CvccCvccnoCvcv CvccCvccCvcvno \
             CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno CvccnoCvcvCvcc CvccCvcvnoCvcc \
             CvccCvcvCvccno"
        }
        "medium" => "CvcnoCvc CvcCvcno",
        "short" => "Cvcn",
        "basic" => "aaanaaan aannaaan aaannaaa",
        "pin" => "nnnn",
        _ => return None,
    })
}

fn alphabet(class: u8) -> &'static [u8] {
    match class {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'v' => b"aeiou",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}
