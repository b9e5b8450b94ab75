//! Runs the migration steps for Helm on releases that Helm itself has installed.

use kitbag_test_support::assert_has;
use kitbag_test_support::instance::Instance;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::json;

use super::follow;
use crate::deployment::run;

#[test]
fn two_releases_of_one_name_move_as_upgrades_and_helm_can_no_longer_delete_them() {
    let t = Test::start("bd-helm");
    let password = r#"{{ lookup "v1" "Secret" .Release.Namespace "login" | dig "data" "key" (randAlphaNum 9 | b64enc) }}"#;
    let random = "{{ randAlphaNum 16 | b64enc }}";
    let login = format!(
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\ndata:\n  key: {password}\n  random: {random}"
    );
    let (web, data) = (deployment("web", 1), claim("data"));
    let named = config_map("{{ .Release.Name }}", "{{ .Values.colour }}");
    let seeding = hook(config_map("seeding", ""), "pre-install,post-install");
    let revision = "{{ .Release.IsUpgrade }} {{ .Release.Revision }}";
    let upgrading = hook(config_map("upgrading", revision), "pre-upgrade");
    let templates = [&web, &data, &named, &seeding, &upgrading].map(|it| format!("\n---\n{it:#}"));
    let directory = t.chart_directory(&(login + &templates.concat()));
    let chart = t.reference("1.0.0");
    t.push(&directory, &chart);
    let chart = format!("oci://{chart}");

    let places = [t.unique(), t.unique()];
    for place in &places {
        run(&format!(
            "helm install shop {directory:?} -n {place} --create-namespace --set colour={place}"
        ))
        .unwrap();
        t.delete(&placed(seeding.clone(), place));
    }
    let state = || {
        let objects = [&web, &data, &config_map("shop", ""), &secret("login", "")];
        places.each_ref().map(|place| {
            objects.map(|object| {
                let live = t.get(&placed(object.clone(), place));
                json!([live["metadata"]["uid"], live["spec"], live["data"]])
            })
        })
    };
    let before = state();
    assert_eq!(before[1][2][2]["key"], places[1]);

    let move_over = |name: &str, place: &str| {
        let variables = [("RELEASE", "shop"), ("NAMESPACE", place), ("CHART", &chart)];
        follow("From Helm", name, &variables)
    };
    let [first, second] = &places;
    assert_has(&move_over(first, first).unwrap(), &["Deployment"]);
    let refusal = move_over(first, second).unwrap_err().to_string();
    assert_has(&refusal, &["--replace"]);
    let listed = |place| run(&format!("helm list -n {place} --short")).unwrap();
    assert_eq!(listed(second), "shop\n");
    move_over(second, second).unwrap();

    for place in &places {
        let app = Instance {
            name: place.clone(),
        };
        app.ready();
        assert!(app.get()["spec"]["config"].is_null());
        assert!(!t.has(&placed(seeding.clone(), place)));
        let hook = t.get(&placed(upgrading.clone(), place));
        assert_eq!(hook["data"]["key"], "true 2");
        assert_eq!(listed(place), "");
        let refusal = run(&format!("helm uninstall shop -n {place}")).unwrap_err();
        assert_has(&refusal.to_string(), &["not found"]);
    }
    assert_eq!(state(), before);
    for place in &places {
        Instance {
            name: place.clone(),
        }
        .uninstall();
        assert!(t.has(&placed(data.clone(), place)) && !t.has(&placed(web.clone(), place)));
    }
}
