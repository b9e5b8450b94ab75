//! The texts on which the YAML reader is tested.
//!
//! The tests of `kitbag-yaml` check what each text means. The SDK's tests give the same texts to
//! the shipped components, which takes wasmtime and so cannot be done in the reader's own tests.

pub mod documents;
pub mod generated;
pub mod manifests;
