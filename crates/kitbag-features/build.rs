//! Cargo ignores the build dependencies of a crate that has no build script.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
