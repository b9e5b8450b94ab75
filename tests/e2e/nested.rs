//! Tests a bundle that holds kitbag's own kinds, as the root of a GitOps repository does.

use kitbag_test_support::cluster::cluster;
use kitbag_test_support::instance::Instance;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::json;

#[test]
fn a_root_waits_for_its_child_and_leaves_its_finalizer_and_its_controls_alone() {
    let t = Test::start("root");
    let web = deployment("web", 1);
    let bundles = ["1", "2"].map(|value| t.bundle(&[&web, &config_map("a", value)]));
    let child = Instance { name: t.unique() };
    let holding = |bundle: &str| {
        let spec = json!({"bundleName": bundle, "installNamespace": t.name, "suspend": false});
        t.bundle(&[&ours("BundleInstance", &child.name, spec)])
    };
    let root = t.install(&holding(&bundles[0]), json!({}));
    root.says("Deployment root/web");
    assert!(!root.events().concat().contains("InstallSucceeded"));
    child.wait_ready_with_kubelet();
    root.ready();
    root.upgrade(&holding(&bundles[1]));
    assert_eq!(root.ready()["revision"], 2);
    assert_eq!(t.get(&config_map("a", ""))["data"]["key"], "2");

    for command in ["rollback", "suspend"] {
        let mut command = cluster().kitbag(&format!("{command} {}", child.name));
        kitbag_harness::tools::output(&mut command).unwrap();
    }
    // This edit is undone, which shows that the root has been reconciled.
    t.kubectl(&["label", "bundleinstance", &child.name, "stray=1"]);
    let shape = ours("BundleInstance", &child.name, json!({}));
    let live = t.wait(&shape, |live| live["metadata"]["labels"]["stray"].is_null());
    assert_eq!(
        json!([
            live["metadata"]["finalizers"],
            live["spec"]["pinnedRevision"],
            live["spec"]["suspend"]
        ]),
        json!([["core.rukpak.io/uninstall"], 1, true])
    );
    root.uninstall();
    assert!(child.get().is_null() && !t.has(&web));
}
