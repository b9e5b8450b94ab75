//! A cache folder that is damaged, deleted or full.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::rig::{Rig, object_path};
use crate::support::assert_has;
use crate::support::objects::config_map;
use crate::support::world::KITBAG;

/// Stops the controller, gives it an empty cache folder, and makes a Bundle with this much ballast.
fn prepare(rig: &mut Rig, ballast: usize) -> String {
    rig.kill();
    rig.cache = rig.new_path();
    let (bundle, manifest) = (rig.new_name(), config_map("a", "whole").to_string());
    let ballast: String = (0..ballast).map(|_| rig.random.alphanumeric()).collect();
    rig.bundle(
        &bundle,
        "plain",
        &[("manifests/a.json", &manifest), ("README", &ballast)],
    );
    bundle
}

fn assert_installs(rig: &mut Rig, bundle: &str) {
    let name = rig.new_name();
    rig.install(&name, bundle, json!({}));
    rig.ready(&[&name]);
    assert_eq!(
        rig.api.get(&object_path(&name, "configmaps/a"))["data"]["key"],
        "whole"
    );
    rig.uninstall(&[&name]);
}

/// The blobs and the compiled components, and whatever a failed write has left of one.
fn entries(rig: &Rig) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(&rig.cache)
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let is_entry = |path: &PathBuf| {
        path.is_file()
            && path
                .extension()
                .is_none_or(|end| end != "lock" && end != "crc")
    };
    files
        .filter(is_entry)
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

#[test]
fn damaged_blobs_and_compiled_components_in_the_cache_are_made_again() {
    let mut rig = Rig::take();
    let bundle = prepare(&mut rig, 100);
    rig.revive();
    assert_installs(&mut rig, &bundle);
    let whole = entries(&rig);
    assert_eq!(whole.len(), 3, "a manifest, a layer and a component");

    let damages: [fn(&mut Vec<u8>, usize); 3] = [
        |bytes, place| bytes[place] ^= 0xff,
        |bytes, place| bytes.truncate(place),
        |bytes, _| bytes.clear(),
    ];
    for damage in damages {
        rig.kill();
        for (path, mut bytes) in whole.clone() {
            // There a component has its machine code.
            let place = rig.random.usize(bytes.len() / 4..bytes.len() / 2);
            damage(&mut bytes, place);
            fs::write(path, bytes).unwrap();
        }
        rig.revive();
        assert_installs(&mut rig, &bundle);
        assert!(entries(&rig) == whole, "the cache is not mended");
    }

    // From under the running controller, which keeps its component.
    fs::remove_dir_all(&rig.cache).unwrap();
    assert_installs(&mut rig, &bundle);
    assert_eq!(entries(&rig).len(), 2);
    println!(
        "damaged cache entries and a deleted folder: {} faults",
        damages.len() * whole.len() + 1
    );
}

#[test]
fn a_full_cache_folder_costs_a_warning_and_keeps_no_half_written_entry() {
    let mut rig = Rig::take();
    let bundle = prepare(&mut rig, 800_000);
    // Past this size a write fails part-way, as on a full disk, which only root could arrange.
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        r#"trap '' XFSZ; ulimit -f 512; exec "$@""#,
        "sh",
        KITBAG,
    ]);
    rig.revive_as(limited);
    assert_installs(&mut rig, &bundle);
    let warning = |folder| {
        format!(
            "cannot write to the cache {}",
            rig.cache.join(folder).display()
        )
    };
    assert_has(&rig.log(), &[&warning("blobs"), &warning("plugins")]);
    assert_eq!(entries(&rig).len(), 1, "only the manifest fits");
    println!("no room for a blob or a component: 2 faults");
}
