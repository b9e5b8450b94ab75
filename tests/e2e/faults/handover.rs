//! A controller whose watch of the instances lags, while the cluster has moved on.

use serde_json::json;

use super::life::{BUNDLES, Step, clean};
use super::outcome::Case;
use super::proxy::Call;
use super::rig::{Rig, instance_path, object_path};
use crate::support::until;

/// Waits until the controller has asked about the instance and fallen silent. Returns its writes.
fn writes_once_it_has_looked(rig: &Rig, name: &str, mark: usize) -> Vec<String> {
    let is_look = |call: &Call| call.path == instance_path(name) || call.is_write();
    until("the controller has stirred", || {
        !rig.proxy.calls(mark, is_look).is_empty()
    });
    rig.proxy.quiet();
    let writes = rig.proxy.calls(mark, Call::is_write);
    writes.iter().map(Call::sort).collect()
}

#[test]
fn a_shard_that_has_not_seen_a_move_undoes_neither_an_upgrade_nor_an_uninstall() {
    let mut rig = Rig::take();
    clean(&mut rig);
    let mut cases = [Case::new(&mut rig)];
    Step::Install.take(&rig, &mut cases);
    let (name, mark) = (cases[0].name.clone(), rig.proxy.mark());
    let _next = rig.start_shard("next");
    rig.proxy.stall_watches(Some("bundleinstances"));

    let metadata = json!({"labels": {"core.rukpak.io/shard": "next"}});
    let moved = json!({"metadata": metadata, "spec": {"bundleName": BUNDLES[1]}});
    rig.patch(&instance_path(&name), moved);
    rig.ready(&[&name]);
    assert_eq!(writes_once_it_has_looked(&rig, &name, mark), [""; 0]);
    let settings = object_path(&name, "configmaps/settings");
    assert_eq!(rig.api.get(&settings)["data"]["key"], "2");

    rig.uninstall(&[&name]);
    let later = rig.proxy.mark();
    writes_once_it_has_looked(&rig, &name, later);
    assert_eq!(writes_once_it_has_looked(&rig, &name, mark), [""; 0]);
    assert!(rig.api.get(&settings).is_null());
    println!("a move that the old shard does not see: 1 fault");
}

#[test]
fn objects_that_are_cut_loose_before_the_deletion_is_seen_are_not_tied_again() {
    let mut rig = Rig::take();
    clean(&mut rig);
    let mut cases = [Case::new(&mut rig)];
    let installed = Step::Install.take(&rig, &mut cases).remove(0);
    let (name, mark) = (cases[0].name.clone(), rig.proxy.mark());
    rig.proxy.stall_watches(Some("bundleinstances"));
    let path = instance_path(&name);
    rig.delete(&format!("{path}?propagationPolicy=Orphan"));

    // The controller learns of the deletion by asking.
    let outcome = Step::Deletion.finish(&rig, &mut cases, mark).remove(0);
    let objects = outcome["objects"].as_object().unwrap();
    assert_eq!(
        objects.len(),
        installed["objects"].as_object().unwrap().len()
    );
    assert!(!outcome["objects"].to_string().contains("ownerReferences"));
    assert_eq!(outcome["effects"], json!([]));
    // Even for a moment, a reference would let the garbage collector take its object.
    let ties = |call: &Call| call.is_write() && call.body.contains(r#""controller":true"#);
    let tying = rig.proxy.calls(mark, ties);
    assert_eq!(Vec::from_iter(tying.iter().map(Call::sort)), [""; 0]);
    println!("an orphaning deletion that the watch does not show: 1 fault");
}
