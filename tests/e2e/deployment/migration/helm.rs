//! The steps for Helm, on releases that Helm itself has installed.

use serde_json::json;

use super::follow;
use crate::deployment::run;
use crate::support::assert_has;
use crate::support::instance::Instance;
use crate::support::objects::*;
use crate::support::test::Test;

#[test]
fn moving_from_helm_keeps_objects_values_and_passwords() {
    let t = Test::start("bd-helm");
    let password = r#"{{ lookup "v1" "Secret" .Release.Namespace "login" | dig "data" "key" (randAlphaNum 9 | b64enc) }}"#;
    let login =
        format!("apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\ndata:\n  key: {password}");
    let (web, data, shop) = (
        deployment("web", 1),
        claim("data"),
        config_map("shop", "{{ .Values.colour }}"),
    );
    let folder = t.chart_folder(&format!(
        "{login}\n---\n{web:#}\n---\n{data:#}\n---\n{shop:#}"
    ));
    let (name, chart) = (&t.name, t.reference("1.0.0"));
    t.push(&folder, &chart);
    run(&format!(
        "helm install {name} {folder:?} -n {name} --set colour=red"
    ))
    .unwrap();
    let state = || {
        [&web, &data, &shop, &secret("login", "")].map(|object| {
            let live = t.get(object);
            json!([live["metadata"]["uid"], live["spec"], live["data"]])
        })
    };
    let before = state();
    assert_eq!(before[2][2]["key"], "red");

    let chart = format!("oci://{chart}");
    let variables = [("RELEASE", &**name), ("NAMESPACE", name), ("CHART", &chart)];
    assert_has(
        &follow("From Helm", name, &variables).unwrap(),
        &["Deployment"],
    );
    let app = Instance { name: name.clone() };
    app.ready();
    assert_eq!(state(), before);
    assert_eq!(run(&format!("helm list -n {name} --short")).unwrap(), "");
    app.uninstall();
    assert!(t.has(&data) && !t.has(&web));
}
