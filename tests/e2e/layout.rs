//! Rules of the checkout itself.

use std::fs;
use std::path::Path;
use std::process::Command;

use kitbag_harness::tools;

use crate::support::world::KITBAG;

const HOST: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_crds_folder_is_fresh() {
    let generated = tools::output(Command::new(KITBAG).args(["manifests", "--crds-only"])).unwrap();
    let checked_in = fs::read_to_string(Path::new(HOST).join("../../crds/kitbag.yaml")).unwrap();
    assert!(generated == checked_in, "run `cargo xtask crds`");
}

#[test]
fn modules_import_in_one_direction() {
    let (kubernetes, wasm, oci) = (
        ["kube", "k8s_openapi"],
        ["wasmtime", "wasmtime_wasi"],
        ["oci_client"],
    );
    let rules = [
        (
            "source",
            [
                &kubernetes[..],
                &wasm,
                &["plugin", "apply", "api", "controller", "cli"],
            ]
            .concat(),
        ),
        (
            "plugin",
            [
                &kubernetes[..],
                &oci,
                &["source", "apply", "api", "controller", "cli"],
            ]
            .concat(),
        ),
        (
            "apply",
            [
                &wasm[..],
                &oci,
                &["source", "plugin", "api", "controller", "cli"],
            ]
            .concat(),
        ),
        (
            "api",
            [
                &wasm[..],
                &oci,
                &["source", "plugin", "apply", "controller", "cli"],
            ]
            .concat(),
        ),
        ("controller", [&wasm[..], &oci, &["cli"]].concat()),
    ];
    for (module, forbidden) in rules {
        let files = walkdir::WalkDir::new(Path::new(HOST).join("src").join(module));
        for file in files
            .into_iter()
            .map(Result::unwrap)
            .filter(|entry| entry.file_type().is_file())
        {
            let code = fs::read_to_string(file.path()).unwrap();
            let found: Vec<_> = roots(&code)
                .filter(|root| forbidden.contains(root))
                .collect();
            assert!(found.is_empty(), "{} uses {found:?}", file.path().display());
        }
    }
}

/// The crates and the top-level modules that paths in the code start from.
fn roots(code: &str) -> impl Iterator<Item = &str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let modules = code.split("crate::").skip(1).flat_map(move |rest| {
        let names = rest
            .strip_prefix('{')
            .map_or(rest.split(|c| !is_word(c)).next(), |group| {
                group.split(';').next()
            });
        names.unwrap_or_default().split(move |c| !is_word(c))
    });
    let crates = code
        .split(move |c| !is_word(c) && c != ':')
        .filter_map(|path| Some(path.split_once("::")?.0));
    modules.chain(crates.filter(|name| name.contains('_') || matches!(*name, "kube" | "wasmtime")))
}

#[test]
fn the_import_check_sees_each_spelling() {
    let code = "use crate::{api, cli::X};\nuse kube::api::Api;\nfn a() { crate::plugin::b(); }";
    assert_eq!(
        roots(code)
            .filter(|root| root.len() > 1)
            .collect::<Vec<_>>(),
        ["api", "cli", "plugin", "kube"]
    );
}
