//! The reader and the writer, through their public interface.
//!
//! A compiler has miscompiled the reader before, and only when it optimised, so CI also runs these
//! tests with `--release`. They depend on nothing large for that reason. Put a new text for the
//! reader in `tests/yaml-samples`, so that the SDK's tests give it to the shipped components too.

mod helm;
mod kubectl;
mod reader;
mod writer;
