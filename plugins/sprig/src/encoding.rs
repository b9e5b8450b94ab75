//! Base64, base32 and checksums.
//!
//! Sprig's decoders give Go's error message as their result, and charts render on with it, so the
//! offset in that message is Go's too.

use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use kitbag_gotmpl::Param::String;
use kitbag_gotmpl::{Error, Function, Result, Value};
use sha2::Digest;

/// Go's `StdEncoding`, which ignores stray bits in the last character.
pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

const BASE32: base32::Alphabet = base32::Alphabet::Rfc4648 { padding: true };

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("b64enc", &[String], |_, a| Ok(BASE64.encode(a[0].as_str()?).into())),
    Function::new("b64dec", &[String], |_, a| Ok(or_message(decode_base64(a[0].as_str()?)))),
    Function::new("b32enc", &[String], |_, a| Ok(base32::encode(BASE32, a[0].as_str()?).into())),
    Function::new("b32dec", &[String], |_, a| Ok(or_message(decode_base32(a[0].as_str()?)))),
    Function::new("sha1sum", &[String], |_, a| checksum::<sha1::Sha1>(&a[0])),
    Function::new("sha256sum", &[String], |_, a| checksum::<sha2::Sha256>(&a[0])),
    Function::new("sha512sum", &[String], |_, a| checksum::<sha2::Sha512>(&a[0])),
    Function::new("adler32sum", &[String], |_, a| Ok(adler2::adler32_slice(a[0].as_str()?).to_string().into())),
];

fn checksum<D: Digest>(value: &Value) -> Result<Value> {
    Ok(hex::encode(D::digest(value.as_str()?)).into())
}

fn or_message(decoded: Result<Vec<u8>>) -> Value {
    decoded.map_or_else(|error| error.message().into(), Value::from)
}

fn is_data(byte: &u8) -> bool {
    !matches!(byte, b'\r' | b'\n')
}

fn illegal(base: u32, offset: usize) -> Error {
    Error::new(format_args!(
        "illegal base{base} data at input byte {offset}"
    ))
}

pub(crate) fn decode_base64(text: &[u8]) -> Result<Vec<u8>> {
    let data: Vec<u8> = text.iter().copied().filter(is_data).collect();
    BASE64
        .decode(data)
        .map_err(|_| illegal(64, base64_fault(text)))
}

/// Where Go says that bad base64 goes wrong.
fn base64_fault(text: &[u8]) -> usize {
    let mut bytes = text.iter().enumerate().filter(|(_, byte)| is_data(byte));
    let mut in_group = 0;
    loop {
        match bytes.next() {
            None => return text.len() - in_group,
            Some((_, byte)) if byte.is_ascii_alphanumeric() || b"+/".contains(byte) => {
                in_group = (in_group + 1) % 4;
            }
            Some((_, b'=')) if in_group >= 2 => break,
            Some((offset, _)) => return offset,
        }
    }
    if in_group == 2 {
        match bytes.next() {
            Some((offset, &byte)) if byte != b'=' => return offset - 1,
            _ => {}
        }
    }
    bytes.next().map_or(text.len(), |(offset, _)| offset)
}

fn decode_base32(text: &[u8]) -> Result<Vec<u8>> {
    let text: Vec<u8> = text.iter().copied().filter(is_data).collect();
    let is_digit = |byte: &&u8| matches!(byte, b'A'..=b'Z' | b'2'..=b'7');
    let (digits, padding) = text.split_at(text.iter().take_while(is_digit).count());
    let in_group = digits.len() % 8;
    let needed = 8 - in_group;
    let fault = match padding {
        [] => (in_group > 0).then_some(digits.len() - in_group),
        [first, ..] if *first != b'=' || in_group < 2 || padding.len() > 8 => Some(digits.len()),
        _ if padding.len() < needed => Some(text.len()),
        _ => match padding[..needed].iter().position(|&byte| byte != b'=') {
            Some(stray) => Some(digits.len() + stray - 1),
            None => matches!(in_group, 3 | 6).then_some(digits.len()),
        },
    };
    if let Some(offset) = fault {
        return Err(illegal(32, offset));
    }
    let decoded = base32::decode(BASE32, &std::string::String::from_utf8_lossy(digits));
    decoded.ok_or_else(|| illegal(32, 0))
}
