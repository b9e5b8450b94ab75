//! Makes RSA keys for one call of a plugin.
//!
//! The search for a prime takes a random time, so searches race on several cores and the first two
//! primes make a key. A plugin that wants one key mostly wants more (a CA's, then a certificate's),
//! so the losers' primes go into its next. Each prime is used once, and never for another call.
//!
//! aws-lc is not used, because it can only generate whole keys, and its first use spends as long
//! on gathering entropy as the search for a prime takes.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use crypto_primes::hazmat::{SetBits, SmallFactorsSieveFactory};
use crypto_primes::{Flavor, is_prime, sieve_and_find};
use getrandom::SysRng;
use getrandom::rand_core::UnwrapErr;
use rsa::pkcs8::EncodePrivateKey;
use rsa::{BoxedUint, PrivateKey};

const MAX_SEARCHES: usize = 4;
const PUBLIC_EXPONENT: u32 = 65537;

type Prime = Result<BoxedUint, String>;

#[derive(Default)]
pub struct Keys(BTreeMap<u32, Race>);

/// The searches for primes of one size.
struct Race {
    bits: u32,
    sender: Sender<Prime>,
    found: Receiver<Prime>,
    /// Searches whose prime has not been taken, finished or not.
    started: usize,
}

impl Keys {
    /// Returns a key as PKCS #8 DER. The error is text because the WIT passes it to the plugin.
    pub fn generate(&mut self, bits: u32) -> Result<Vec<u8>, String> {
        if !matches!(bits, 2048 | 3072 | 4096) {
            let fault = format!("an RSA key has 2048, 3072 or 4096 bits, not {bits}");
            return Err(fault);
        }
        let race = self.0.entry(bits).or_insert_with(|| Race::new(bits / 2));
        loop {
            // This fails for the rare prime to which the exponent has no inverse.
            let key = PrivateKey::from_p_q(race.next()?, race.next()?, PUBLIC_EXPONENT.into());
            if let Ok(key) = key {
                let der = key.to_pkcs8_der().map_err(|error| error.to_string())?;
                return Ok(der.as_bytes().to_vec());
            }
        }
    }
}

impl Race {
    fn new(bits: u32) -> Self {
        let (sender, found) = mpsc::channel();
        Self {
            bits,
            sender,
            found,
            started: 0,
        }
    }

    fn next(&mut self) -> Prime {
        if let Ok(prime) = self.found.try_recv() {
            self.started -= 1;
            return prime;
        }
        let cores = thread::available_parallelism().map_or(1, usize::from);
        while self.started < cores.min(MAX_SEARCHES) {
            let (sender, bits) = (self.sender.clone(), self.bits);
            thread::Builder::new()
                .spawn(move || sender.send(search(bits)))
                .map_err(|error| format!("start the search for an RSA key: {error}"))?;
            self.started += 1;
        }
        self.started -= 1;
        self.found.recv().map_err(|error| error.to_string())?
    }
}

fn search(bits: u32) -> Prime {
    // With both top bits set, the product of two has twice their length.
    let sieves = SmallFactorsSieveFactory::new(Flavor::Any, bits, SetBits::TwoMsb);
    let test = |_: &mut _, candidate: &BoxedUint| is_prime(Flavor::Any, candidate);
    let found = sieves.and_then(|sieves| sieve_and_find(&mut UnwrapErr(SysRng), sieves, test));
    (found.ok().flatten()).ok_or_else(|| "the generation of an RSA key failed".to_owned())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use aws_lc_rs::rsa::PrivateDecryptingKey;

    use super::*;

    #[test]
    fn every_key_is_new_and_of_the_size_asked_for() {
        let mut keys = Keys::default();
        let mut seen = BTreeSet::new();
        for bits in [2048, 2048, 3072, 2048] {
            let der = keys.generate(bits).unwrap();
            let key = PrivateDecryptingKey::from_pkcs8(&der).unwrap();
            assert_eq!(key.key_size_bits(), bits as usize);
            assert!(seen.insert(der));
        }
        assert!(keys.generate(1024).unwrap_err().contains("not 1024"));
    }
}
