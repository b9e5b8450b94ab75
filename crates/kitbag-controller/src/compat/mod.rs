//! Support for the manifests and installations of other tools.

pub mod rukpak;
