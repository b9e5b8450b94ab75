//! Installs, upgrades, uninstalls and reinstalls a chart with a database, a web server and hooks.

use anyhow::Result;

use crate::cluster::{Run, becomes};
use crate::installation::Installation;

/// Returns the `shop` chart's page, as a pod gets it through the cluster's DNS and the Service.
pub fn page(shop: &Installation) -> Result<String> {
    (shop.kubectl("exec db-0 -- timeout 5 wget -qO- http://web")).attempt()
}

/// Adds any entry to the database's journal, and returns the journal. A web pod asks, through the
/// Service and with the password from the Secret.
pub fn query(shop: &Installation, entry: &str) -> Vec<String> {
    let mut exec = shop.kubectl("exec deployment/web -- sh -c");
    let journal = exec.args([r#"eval "$QUERY""#, "query", entry]).run();
    journal.lines().map(Into::into).collect()
}

fn password(shop: &Installation) -> String {
    shop.field("secret/db", ".data.PASSWORD").unwrap()
}

#[test]
fn data_and_its_password_outlive_an_upgrade_and_an_uninstall() {
    let shop = Installation::of("shop", "shop");
    let names = |kinds| shop.kubectl(&format!("get {kinds} -oname")).attempt();

    // The web pod is not ready until the post-install Job has written the schema.
    shop.install("");
    let ready = shop.field("deployment/web", ".status.readyReplicas");
    assert_eq!(ready.unwrap(), "1");
    becomes("first edition\n", || page(&shop));
    assert_eq!(query(&shop, "order"), ["schema first", "order"]);
    let generated = password(&shop);

    shop.install("--set edition=second");
    becomes("second edition\n", || page(&shop));
    let journal = ["schema first", "order", "migrate second"];
    assert_eq!(query(&shop, ""), journal);
    assert_eq!(password(&shop), generated);

    // Kubernetes would collect the claim once the StatefulSet and its pod are gone.
    shop.uninstall("");
    becomes("", || names("statefulsets,deployments,jobs,pods,services"));
    for path in [".metadata.ownerReferences", ".metadata.deletionTimestamp"] {
        assert_eq!(shop.field("pvc/data-db-0", path).unwrap(), "", "{path}");
    }

    shop.install("--set edition=third");
    becomes("third edition\n", || page(&shop));
    let journal = [&journal[..], &["backup second", "schema third"]].concat();
    assert_eq!(query(&shop, ""), journal);
    assert_eq!(password(&shop), generated);

    shop.uninstall("--deletion-policy DeleteAll");
    becomes("", || names("pods,persistentvolumeclaims,secrets"));
}
