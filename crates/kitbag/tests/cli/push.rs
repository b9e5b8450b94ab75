//! Tests which files `push` uploads.

use kitbag_harness::registry::Registry;

use crate::fixtures::{Scratch, manifest};
use crate::guest::install;

const CHART: &str = "{apiVersion: v2, name: shop, version: 1.0.0}";
const ALL: &str = ".env .helmignore Chart.yaml keys/a notes.txt templates/a.yaml templates/b.yaml";
const KEPT: &str = ".helmignore Chart.yaml notes.txt templates/a.yaml";

/// Writes a chart into `shop` whose one object lists the files that it sees.
fn write_chart(scratch: &Scratch) {
    let listing = "data: {files: '{{ range $name, $_ := .Files }}{{ $name }} {{ end }}'}";
    scratch.write("shop/Chart.yaml", CHART);
    scratch.write("shop/.helmignore", ".env\nkeys/\nb.yaml\n");
    scratch.write("shop/templates/a.yaml", manifest("a") + listing);
    scratch.manifests(&[
        "shop/templates/b.yaml",
        "shop/.env",
        "shop/keys/a",
        "shop/notes.txt",
    ]);
}

/// Returns the files of an image, as another tool finds them.
fn files_of(scratch: &Scratch, image: &str) -> String {
    scratch.tool(&format!("crane export {image} image.tar"));
    let file = std::fs::File::open(scratch.path("image.tar")).unwrap();
    let mut paths = Vec::new();
    for entry in tar::Archive::new(file)
        .entries()
        .unwrap()
        .map(Result::unwrap)
    {
        if entry.header().entry_type().is_file() {
            let path = entry.path().unwrap().display().to_string();
            paths.push(path.trim_start_matches("./").replace("shop/", ""));
        }
    }
    paths.sort();
    paths.join(" ")
}

#[test]
fn chart_is_pushed_without_what_it_ignores_and_renders_the_same() {
    let (registry, scratch) = (Registry::start().unwrap(), Scratch::new());
    let image = format!("{}/shop:1", registry.address());
    write_chart(&scratch);
    for (archive, top) in [("flat.tar", "."), ("wrapped.tar", "shop")] {
        let mut builder = tar::Builder::new(Vec::new());
        builder.append_dir_all(top, scratch.path("shop")).unwrap();
        scratch.write(archive, builder.into_inner().unwrap());
    }
    // A packaged chart keeps every file, since its templates see them all.
    for (source, expected) in [("shop", KEPT), ("flat.tar", KEPT), ("wrapped.tar", ALL)] {
        scratch.kitbag(&format!("push {source} oci://{image}")).ok();
        assert_eq!(files_of(&scratch, &image), expected, "{source}");
        let render = |source| scratch.kitbag(&format!("render {source}")).ok().to_owned();
        assert_eq!(render(format!("oci://{image}")), render(source.to_owned()));
    }
}

#[test]
fn broken_chart_gives_away_no_ignored_file() {
    let (registry, scratch) = (Registry::start().unwrap(), Scratch::new());
    let image = format!("{}/shop:1", registry.address());
    let push = || scratch.kitbag(&format!("push shop oci://{image}"));
    write_chart(&scratch);
    scratch.write("shop/Chart.yaml", "name: [");
    push().ok();
    assert_eq!(files_of(&scratch, &image), KEPT);

    for (rules, cause) in [
        ("**/.env", ".helmignore:1: "),
        ("*.yaml", "leave out Chart.yaml"),
    ] {
        scratch.write("shop/.helmignore", rules);
        push().fails(cause);
    }
}

#[test]
fn other_formats_keep_every_file() {
    let (registry, scratch) = (Registry::start().unwrap(), install("", ""));
    let image = format!("{}/shop:1", registry.address());
    write_chart(&scratch);
    // This plugin does not export `packing`.
    for flags in ["--plugin guest.wasm", "--provisioner plain"] {
        scratch
            .kitbag(&format!("push shop oci://{image} {flags}"))
            .ok();
        assert_eq!(files_of(&scratch, &image), ALL, "{flags}");
    }
    scratch.manifests(&["unknown/.env", "unknown/main.cue"]);
    scratch.kitbag(&format!("push unknown oci://{image}")).ok();
    assert_eq!(files_of(&scratch, &image), ".env main.cue");
}
