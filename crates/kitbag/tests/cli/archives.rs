//! Tests which files of a directory or an archive belong to a bundle, what is refused, and the
//! limits.

use std::fs::File;
use std::os::unix::fs::symlink;

use tar::EntryType;

use crate::fixtures::{Run, Scratch, gzip, header, manifest, tar};

fn render_bytes(archive: &[u8], flags: &str) -> Run {
    let scratch = Scratch::new();
    scratch.write("bundle.tgz", archive);
    scratch.render(&format!("bundle.tgz {flags}"))
}

fn render(entries: &[&str]) -> Run {
    render_bytes(&gzip(&tar(entries)), "")
}

#[test]
fn every_kind_of_source_gives_the_same_objects() {
    let scratch = Scratch::new();
    let paths = ["manifests/a.yaml", "manifests/deep/b.yaml"];
    scratch.manifests(&["shop/manifests/a.yaml", "shop/manifests/deep/b.yaml"]);
    scratch.write("shop.tar", tar(&paths));
    scratch.write(
        "shop.tgz",
        gzip(&tar(&[
            "./",
            "./manifests/a.yaml",
            "./manifests/deep/b.yaml",
        ])),
    );
    scratch.write(
        "wrapped",
        gzip(&tar(&[
            "shop/manifests/deep/b.yaml",
            "shop/manifests/a.yaml",
        ])),
    );
    scratch.write("both.yaml", paths.map(manifest).join("---\n"));

    assert_eq!(scratch.render("shop").origins(), paths);
    let expected = scratch.render("shop -o json").items();
    for source in ["shop.tar", "shop.tgz", "wrapped", "both.yaml"] {
        assert_eq!(
            scratch.render(&format!("{source} -o json")).items(),
            expected
        );
        let mut piped = scratch.command("render - --provisioner plain -o json");
        piped.stdin(File::open(scratch.path(source)).unwrap());
        assert_eq!(Run::of(&mut piped).items(), expected);
    }
}

#[test]
fn residue_of_macos_and_git_is_ignored() {
    let entries = [
        "._shop",
        "shop/a.yaml",
        "shop/._a.yaml",
        "shop/.DS_Store",
        "shop/.git/b.yaml",
    ];
    assert_eq!(
        render_bytes(&tar(&entries), "--max-bundle-files 1").origins(),
        ["a.yaml"]
    );
    let scratch = Scratch::new();
    scratch.manifests(&entries);
    assert_eq!(
        scratch.render("shop --max-bundle-files 1").origins(),
        ["a.yaml"]
    );
}

#[test]
fn links_within_an_archive_are_followed() {
    let run = render(&[
        "common/x.yaml",
        "manifests/file.yaml -> ../common/x.yaml",
        "manifests/folder -> /common",
        "manifests/hard.yaml => common/x.yaml",
        "manifests/twice.yaml -> folder/../manifests/file.yaml",
    ]);
    let expected = ["file.yaml", "folder/x.yaml", "hard.yaml", "twice.yaml"];
    assert_eq!(
        run.origins(),
        expected.map(|name| format!("manifests/{name}"))
    );
}

#[test]
fn archive_entry_that_leaves_the_bundle_is_refused_by_name() {
    for (entry, fault) in [
        ("../b.yaml", "leaves the bundle"),
        ("manifests/../../b.yaml", "leaves the bundle"),
        ("manifests/b.yaml -> ../../b.yaml", "leaves the bundle"),
        ("manifests/b.yaml -> /outside/b.yaml", "leaves the bundle"),
        ("manifests/b.yaml => ../b.yaml", "leaves the bundle"),
        ("lib/b.yaml -> ../../b.yaml", "leaves the bundle"),
        ("manifests/b.yaml -> c.yaml", "leads to nothing"),
        ("manifests/b.yaml -> b.yaml", "loop"),
        ("manifests/b -> .", "loop"),
        ("manifests/b -> ..", "loop"),
    ] {
        let name = entry.split(' ').next().unwrap();
        render(&["manifests/a.yaml", entry])
            .fails(name)
            .fails(fault);
    }
}

#[test]
fn link_in_a_directory_is_followed_only_within_it() {
    let scratch = Scratch::new();
    scratch.manifests(&["shop/manifests/a.yaml", "shop/b.yaml", "outside.yaml"]);
    symlink("../b.yaml", scratch.path("shop/manifests/b.yaml")).unwrap();
    symlink("shop", scratch.path("alias")).unwrap();
    assert_eq!(
        scratch.render("alias").origins(),
        ["manifests/a.yaml", "manifests/b.yaml"]
    );

    let link = scratch.path("shop/manifests/c.yaml");
    for (target, fault) in [
        ("../../outside.yaml", "leaves the bundle"),
        ("absent", "leads to nothing"),
        ("..", "loop"),
    ] {
        symlink(target, &link).unwrap();
        scratch
            .render("shop")
            .fails("manifests/c.yaml")
            .fails(fault);
        std::fs::remove_file(&link).unwrap();
    }
}

#[test]
fn bundle_may_reach_its_limits_and_no_further() {
    let scratch = Scratch::new();
    let paths = ["shop/a.yaml", "shop/b.yaml"];
    scratch.manifests(&paths);
    scratch.write("shop.tgz", gzip(&tar(&paths)));
    scratch.write("one.yaml", format!("{:1000}", manifest("a")));
    let two = 2 * manifest("a").len();
    for (source, size, files) in [
        ("shop", two, 2),
        ("shop.tgz", two, 2),
        ("one.yaml", 1000, 1),
    ] {
        let render = |size, files| {
            scratch.render(&format!(
                "{source} --max-bundle-size {size} --max-bundle-files {files}"
            ))
        };
        render(size, files).ok();
        render(size - 1, files).fails("--max-bundle-size");
        render(size, files - 1).fails("--max-bundle-files");
    }
}

#[test]
fn oversized_entry_is_refused_from_its_header_alone() {
    let claim = header(EntryType::Regular, "a.yaml", "", (256 << 20) + 1);
    render_bytes(&gzip(claim.as_bytes()), "").fails("limit of 256 MiB");

    let long_name = header(EntryType::GNULongName, "././@LongLink", "", 1 << 40);
    let archive = [long_name.as_bytes(), &vec![b'a'; 2 << 20][..]].concat();
    render_bytes(&gzip(&archive), "").fails("headers");
}

#[test]
fn links_that_multiply_are_refused() {
    let level = |n: usize| ["a", "b"].map(|name| format!("d{n}/{name} -> ../d{}", n + 1));
    let mut entries: Vec<_> = (0..30).flat_map(level).collect();
    entries.push("d30/a.yaml".to_owned());
    let entries: Vec<_> = entries.iter().map(String::as_str).collect();
    render(&entries).fails("limit of 50000 (--max-bundle-files)");
}

#[test]
fn damaged_archive_is_never_rendered_in_part() {
    let whole = tar(&["a.yaml", "b.yaml"]);
    let packed = gzip(&whole);
    let mut wrong_checksum = packed.clone();
    wrong_checksum[packed.len() - 6] ^= 1;
    for damaged in [
        &whole[..1024 + 100],
        &whole[..1536 + 10],
        &packed[..packed.len() / 2],
        &wrong_checksum,
    ] {
        render_bytes(damaged, "").fails("the archive is damaged");
    }
    let padded = [&packed[..], &[0; 4096]].concat();
    assert_eq!(render_bytes(&padded, "").origins(), ["a.yaml", "b.yaml"]);
}

#[test]
fn bundle_that_is_measured_first_arrives_whole() {
    let size = 40 << 20;
    let ballast = header(EntryType::Regular, "ballast", "", size as u64);
    let archive = [ballast.as_bytes(), &vec![0; size][..], &tar(&["a.yaml"])].concat();
    assert_eq!(render_bytes(&archive, "").origins(), ["a.yaml"]);
    render_bytes(&archive, "--max-bundle-size 40Mi").fails("--max-bundle-size");
}

#[test]
fn a_sparse_file_in_the_pax_format_is_refused_by_name() {
    let with_record = |record: &str| {
        let mut archive = tar::Builder::new(Vec::new());
        (archive.append_pax_extensions([(record, &b"1"[..])])).unwrap();
        let mut archive = archive.into_inner().unwrap();
        archive.truncate(1024);
        render_bytes(&[archive, tar(&["a.yaml"])].concat(), "")
    };
    assert_eq!(with_record("mtime").origins(), ["a.yaml"]);
    with_record("GNU.sparse.major").fails("\"a.yaml\" is stored as a sparse file");
}
