//! Unpacking of archives and image layers.
//!
//! A mutated tar header fails its checksum, so the input is a script from which layers are built:
//!
//! | Line | Meaning |
//! | --- | --- |
//! | `TPATH REST` | An entry of tar's type `T`. `REST` is a link's target, or else the content, with `;` for a line break. |
//! | `@OFFSET BYTES` | Overwrites part of the last header. |
//! | `=` | Starts another layer. |

#![no_main]

use std::collections::BTreeMap;
use std::io::Read;

use flate2::Compression;
use flate2::bufread::GzEncoder;
use tar::{Builder, EntryType, Header};

use kitbag_bundle::path::is_ignored;
use kitbag_bundle::{Limits, archive};
use kitbag_types::Size;

/// Small enough for a short script to exceed them.
const LIMITS: Limits = Limits {
    size: Size(2048),
    files: 24,
};

type Bundle = BTreeMap<String, Vec<u8>>;

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    unpack(&[script.to_vec()]);
    let mut layers = build(script);
    let Some(bundle) = unpack(&layers) else {
        return;
    };
    // The result has no links or whiteouts, so packing the result must lose nothing.
    assert_eq!(
        unpack(&[pack(&bundle)]).as_ref(),
        Some(&bundle),
        "packed again"
    );
    layers[0] = gzip(&layers[0]);
    layers.push(vec![0; 1024]);
    assert_eq!(
        unpack(&layers),
        Some(bundle),
        "with gzip and an empty layer"
    );
});

/// The files, if they are accepted, checked against what the host promises of any bundle.
fn unpack(layers: &[Vec<u8>]) -> Option<Bundle> {
    let files = archive::unpack(LIMITS, |unpacker| {
        (layers.iter()).try_for_each(|layer| unpacker.add_archive(&layer[..]))
    });
    let bundle: Bundle = (files.ok()?.iter())
        .map(|(path, content)| (path.to_owned(), content.read().unwrap().into_owned()))
        .collect();
    assert!(bundle.len() as u64 <= LIMITS.files);
    assert!(bundle.values().map(Vec::len).sum::<usize>() as u64 <= LIMITS.size.0);
    for path in bundle.keys() {
        let is_plain = |part| !matches!(part, "" | "." | "..") && !is_ignored(part);
        assert!(path.split('/').all(is_plain), "{path:?}");
    }
    Some(bundle)
}

fn build(script: &[u8]) -> Vec<Vec<u8>> {
    let mut layers: Vec<Vec<(Header, Vec<u8>)>> = vec![Vec::new()];
    for line in script.split(|byte| *byte == b'\n') {
        let Some((&kind, line)) = line.split_first() else {
            continue;
        };
        let mut words = line.splitn(2, |byte| *byte == b' ');
        let [first, rest] = [(); 2].map(|()| words.next().unwrap_or_default());
        let entries = layers.last_mut().unwrap();
        match (kind, entries.last_mut()) {
            (b'=', _) => layers.push(Vec::new()),
            (b'@', Some((header, _))) => {
                let offset = String::from_utf8_lossy(first).parse().unwrap_or(0);
                overwrite(&mut header.as_mut_bytes()[offset % 512..], rest);
            }
            _ => entries.push(entry(EntryType::new(kind), first, rest)),
        }
    }
    layers.into_iter().map(tar).collect()
}

/// Names go in as they are: the tar crate would refuse to write the ones that matter here.
fn entry(kind: EntryType, path: &[u8], rest: &[u8]) -> (Header, Vec<u8>) {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    overwrite(&mut header.as_old_mut().name, path);
    let mut content = Vec::new();
    if kind.is_symlink() || kind.is_hard_link() {
        overwrite(&mut header.as_old_mut().linkname, rest);
    } else {
        content.extend(
            rest.iter()
                .map(|&byte| if byte == b';' { b'\n' } else { byte }),
        );
    }
    header.set_size(content.len() as u64);
    (header, content)
}

fn overwrite(field: &mut [u8], bytes: &[u8]) {
    field
        .iter_mut()
        .zip(bytes)
        .for_each(|(old, new)| *old = *new);
}

fn tar(entries: Vec<(Header, Vec<u8>)>) -> Vec<u8> {
    let mut archive = Builder::new(Vec::new());
    for (mut header, content) in entries {
        header.set_cksum();
        archive.append(&header, &content[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Each path is a GNU long name, and the entry `./` keeps a lone directory from being unwrapped.
fn pack(bundle: &Bundle) -> Vec<u8> {
    let holding = |kind, content: &[u8]| {
        let (mut header, _) = entry(kind, b"-", b"");
        header.set_size(content.len() as u64);
        (header, content.to_vec())
    };
    let mut entries = vec![entry(EntryType::Directory, b"./", b"")];
    for (path, content) in bundle {
        entries.push(holding(
            EntryType::GNULongName,
            format!("{path}\0").as_bytes(),
        ));
        entries.push(holding(EntryType::Regular, content));
    }
    tar(entries)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    (GzEncoder::new(bytes, Compression::none()).read_to_end(&mut packed)).unwrap();
    packed
}
