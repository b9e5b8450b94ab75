//! The short hash by which stored state recognises manifests, uids and sets of fields.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The first 64 bits of the SHA-256 of a value's JSON. That is enough to notice a change, and small
/// enough to store for each object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hash(pub(crate) u64);

impl Hash {
    pub fn of(value: &impl Serialize) -> Self {
        let digest = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
        Self(u64::from_be_bytes(std::array::from_fn(|at| digest[at])))
    }
}
