//! Random strings and numbers, all from the host's secure generator.

use std::convert::Infallible;

use base64::Engine;
use kitbag_gotmpl::Param::{Int, String};
use kitbag_gotmpl::{Context, Error, Function, Result, Value};
use kitbag_sdk::Host;
use rsa::rand_core::{Rng, TryCryptoRng, TryRng};

use crate::encoding::BASE64;
use crate::limits::{MAX_BYTES, bounded};

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("randAlphaNum", &[Int], |cx, a| text(cx, &a[0], u8::is_ascii_alphanumeric)),
    Function::new("randAlpha", &[Int], |cx, a| text(cx, &a[0], u8::is_ascii_alphabetic)),
    Function::new("randNumeric", &[Int], |cx, a| text(cx, &a[0], u8::is_ascii_digit)),
    Function::new("randAscii", &[Int], |cx, a| text(cx, &a[0], |byte| matches!(byte, b' '..=b'~'))),
    Function::new("randBytes", &[Int], bytes),
    Function::new("randInt", &[Int, Int], int),
    Function::new("shuffle", &[String], shuffle),
    Function::new("uuidv4", &[], uuid),
];

/// The host's generator, read a block at a time.
pub(crate) struct Random<'a> {
    host: &'a dyn Host,
    block: Vec<u8>,
}

impl<'a> Random<'a> {
    pub fn new(context: &Context<'a>) -> Self {
        let (host, block) = (context.host(), Vec::new());
        Self { host, block }
    }

    fn byte(&mut self) -> u8 {
        loop {
            match self.block.pop() {
                Some(byte) => return byte,
                None => self.block = self.host.random(256),
            }
        }
    }

    pub fn array<const N: usize>(&mut self) -> [u8; N] {
        std::array::from_fn(|_| self.byte())
    }

    /// Uniform in `0..limit`: draws that would favour the low numbers are thrown away.
    fn below(&mut self, limit: u64) -> u64 {
        let unbiased = u64::MAX - u64::MAX % limit;
        loop {
            let draw = self.next_u64();
            if draw < unbiased {
                return draw % limit;
            }
        }
    }
}

impl TryRng for Random<'_> {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(u32::from_le_bytes(self.array()))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(u64::from_le_bytes(self.array()))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.fill_with(|| self.byte());
        Ok(())
    }
}

impl TryCryptoRng for Random<'_> {}

fn text(context: &Context, count: &Value, allowed: fn(&u8) -> bool) -> Result<Value> {
    let count = bounded(count.as_int()?.max(0).into(), MAX_BYTES)?;
    let mut random = Random::new(context);
    let ascii = std::iter::repeat_with(|| random.byte() & 0x7f);
    Ok(ascii.filter(allowed).take(count).collect::<Vec<_>>().into())
}

fn bytes(context: &Context, args: &[Value]) -> Result<Value> {
    let mut bytes = vec![0; bounded(args[0].as_int()?.into(), MAX_BYTES)?];
    Random::new(context).fill_bytes(&mut bytes);
    Ok(BASE64.encode(bytes).into())
}

fn int(context: &Context, args: &[Value]) -> Result<Value> {
    let (min, max) = (args[0].as_int()?, args[1].as_int()?);
    if max <= min {
        return Err(Error::new("the maximum must be above the minimum"));
    }
    let offset = Random::new(context).below(max.abs_diff(min));
    Ok(Value::Int(min.wrapping_add_unsigned(offset)))
}

fn shuffle(context: &Context, args: &[Value]) -> Result<Value> {
    let mut runes: Vec<char> = args[0].as_text()?.chars().collect();
    let mut random = Random::new(context);
    for last in (1..runes.len()).rev() {
        runes.swap(last, random.below(last as u64 + 1) as usize);
    }
    Ok(std::string::String::from_iter(runes).into())
}

fn uuid(context: &Context, _: &[Value]) -> Result<Value> {
    let mut bytes: [u8; 16] = Random::new(context).array();
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group]));
    Ok(groups.join("-").into())
}
