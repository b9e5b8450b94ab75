//! The controller's cache directory is damaged, deleted or full.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use kitbag_test_support::assert_has;
use kitbag_test_support::kitbag_binary;
use kitbag_test_support::objects::config_map;
use serde_json::json;

use super::cluster::{FaultCluster, object_path};

/// Stops the controller, gives it an empty cache directory, and makes a Bundle with this many bytes
/// of padding.
fn prepare(cluster: &mut FaultCluster, padding: usize) -> String {
    cluster.kill_controller();
    cluster.cache = cluster.new_path();
    let (bundle, manifest) = (cluster.new_name(), config_map("a", "whole").to_string());
    let padding: String = (0..padding)
        .map(|_| cluster.random.alphanumeric())
        .collect();
    cluster.bundle(
        &bundle,
        "plain",
        &[("manifests/a.json", &manifest), ("README", &padding)],
    );
    bundle
}

fn assert_installs(cluster: &mut FaultCluster, bundle: &str) {
    let name = cluster.new_name();
    cluster.install(&name, bundle, json!({}));
    cluster.ready(&[&name]);
    assert_eq!(
        cluster.api.get(&object_path(&name, "configmaps/a"))["data"]["key"],
        "whole"
    );
    cluster.uninstall(&[&name]);
}

/// Returns the blobs and the compiled components, and anything that a failed write has left behind.
fn entries(cluster: &FaultCluster) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(&cluster.cache)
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
    let mut cluster = FaultCluster::take();
    let bundle = prepare(&mut cluster, 100);
    cluster.start_controller();
    assert_installs(&mut cluster, &bundle);
    let whole = entries(&cluster);
    assert_eq!(whole.len(), 3, "a manifest, a layer and a component");

    let damages: [fn(&mut Vec<u8>, usize); 3] = [
        |bytes, place| bytes[place] ^= 0xff,
        |bytes, place| bytes.truncate(place),
        |bytes, _| bytes.clear(),
    ];
    for damage in damages {
        cluster.kill_controller();
        for (path, mut bytes) in whole.clone() {
            // A component has its machine code in this range.
            let place = cluster.random.usize(bytes.len() / 4..bytes.len() / 2);
            damage(&mut bytes, place);
            fs::write(path, bytes).unwrap();
        }
        cluster.start_controller();
        assert_installs(&mut cluster, &bundle);
        assert!(entries(&cluster) == whole, "the cache is not mended");
    }

    // The controller keeps running, and still has its component in memory.
    fs::remove_dir_all(&cluster.cache).unwrap();
    assert_installs(&mut cluster, &bundle);
    assert_eq!(entries(&cluster).len(), 2);
    println!(
        "damaged cache entries and a deleted folder: {} faults",
        damages.len() * whole.len() + 1
    );
}

#[test]
fn a_full_cache_directory_costs_a_warning_and_keeps_no_half_written_entry() {
    let mut cluster = FaultCluster::take();
    let bundle = prepare(&mut cluster, 800_000);
    // Past this size a write fails part-way, as on a full disk, which only root could arrange.
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        r#"trap '' XFSZ; ulimit -f 512; exec "$@""#,
        "sh",
        kitbag_binary().to_str().unwrap(),
    ]);
    cluster.start_controller_with(limited);
    assert_installs(&mut cluster, &bundle);
    let warning = |directory| {
        format!(
            "cannot write to the cache {}",
            cluster.cache.join(directory).display()
        )
    };
    assert_has(&cluster.log(), &[&warning("blobs"), &warning("plugins")]);
    assert_eq!(entries(&cluster).len(), 1, "only the manifest fits");
    println!("no room for a blob or a component: 2 faults");
}
