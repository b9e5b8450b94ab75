//! Keeps the values of Secrets out of messages, and generated passwords from being overwritten.

mod generated;
mod mask;
mod values;

pub use self::generated::{ExistingSecret, ExistingSecrets};
pub use self::mask::Mask;
pub use self::values::SecretValues;
