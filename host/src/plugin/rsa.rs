//! Makes RSA keys for one call of a plugin.
//!
//! The search for primes takes a random time, so searches race on several cores and the first key
//! wins. A plugin that wants one key mostly wants more (a CA's, then a certificate's), so the
//! losers' keys answer its next requests. Each key is handed out once, and never to another call.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rsa::{KeySize, PrivateDecryptingKey};

const MAX_SEARCHES: usize = 4;

/// PKCS #8 DER, or why there is none.
type Key = Result<Vec<u8>, String>;

#[derive(Default)]
pub struct Keys(BTreeMap<u32, Race>);

/// The searches for keys of one size.
struct Race {
    sender: Sender<Key>,
    found: Receiver<Key>,
    /// Searches whose key has not been taken, finished or not.
    started: usize,
}

impl Keys {
    pub fn generate(&mut self, bits: u32) -> Key {
        let size = match bits {
            2048 => KeySize::Rsa2048,
            3072 => KeySize::Rsa3072,
            4096 => KeySize::Rsa4096,
            _ => {
                return Err(format!(
                    "an RSA key has 2048, 3072 or 4096 bits, not {bits}"
                ));
            }
        };
        self.0.entry(bits).or_insert_with(Race::new).next(size)
    }
}

impl Race {
    fn new() -> Self {
        let (sender, found) = mpsc::channel();
        Self {
            sender,
            found,
            started: 0,
        }
    }

    fn next(&mut self, size: KeySize) -> Key {
        if let Ok(key) = self.found.try_recv() {
            self.started -= 1;
            return key;
        }
        let cores = thread::available_parallelism().map_or(1, usize::from);
        while self.started < cores.min(MAX_SEARCHES) {
            let sender = self.sender.clone();
            thread::Builder::new()
                .spawn(move || sender.send(search(size)))
                .map_err(|error| format!("start the search for an RSA key: {error}"))?;
            self.started += 1;
        }
        self.started -= 1;
        self.found.recv().map_err(|error| error.to_string())?
    }
}

fn search(size: KeySize) -> Key {
    PrivateDecryptingKey::generate(size)
        .and_then(|key| AsDer::<Pkcs8V1Der>::as_der(&key))
        .map(|der| der.as_ref().to_vec())
        .map_err(|_| "the generation of an RSA key failed".to_owned())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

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
