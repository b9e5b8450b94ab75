//! Tests where `install` keeps values, and which ones the next `install` has.

use kitbag_test_support::until;

use super::*;

/// The size shows whether it is an integer, which Go prints in full, or a float.
const TEMPLATE: &str = r#"
{{ if .Values.broken }}{{ fail "broken" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  key: '{{ .Values.word | default "-" }} {{ .Values.size | default "-" }}'
  random: "{{ randAlphaNum 12 }}"
{{ if .Values.stuck }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: stuck}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "main:1"}]}}}
{{ end }}
"#;

/// An installation of the test's name, in its namespace.
struct Shop<'t> {
    t: &'t Test,
    chart: String,
}

impl<'t> Shop<'t> {
    fn new(t: &'t Test) -> Self {
        let chart = chart(t, "shop", "1.0.0", TEMPLATE);
        Self { t, chart }
    }

    #[track_caller]
    fn run(&self, code: i32, command: &str, flags: &str) -> Printed {
        let line = format!("{command} {0} {1} -n {0} {flags}", self.t.name, self.chart);
        kitbag(code, line.trim_end())
    }

    /// Installs or upgrades, and returns the values that the chart saw.
    #[track_caller]
    fn install(&self, flags: &str) -> String {
        self.run(0, "install", flags);
        self.seen()["key"].as_str().unwrap().into()
    }

    fn seen(&self) -> Value {
        self.t.get(&config_map("seen", ""))["data"].take()
    }

    fn file(&self, text: &str) -> String {
        let directory = self.t.directory(&[("values.yaml", text)]);
        directory.join("values.yaml").display().to_string()
    }

    /// Makes the instance with its values in the spec, and a copy of them in kubectl's annotation.
    fn create(&self, spec: Value) -> Instance {
        let mut list = self.run(0, "install", "--dry-run -o json").json();
        list["items"][1] = with(list["items"][1].take(), json!({"spec": spec}));
        self.t.kubectl(&[
            "create",
            "--save-config",
            "-f",
            &self.file(&list.to_string()),
        ]);
        let instance = instance(&self.t.name);
        instance.ready();
        instance
    }

    fn uninstall(&self) {
        kitbag(0, &format!("uninstall {}", self.t.name));
        assert_eq!(instance(&self.t.name).storage(), [""; 0]);
    }
}

#[track_caller]
fn assert_lacks(object: &Value, parts: &[&str]) {
    for part in parts {
        assert!(
            !object.to_string().contains(part),
            "{part} is in {object:#}"
        );
    }
}

#[test]
fn values_are_kept_replaced_merged_or_reset() {
    let t = Test::start("lasting");
    let mut shop = Shop::new(&t);
    assert_eq!(shop.install("--set word=a,size=12345678"), "a 12345678");
    shop.run(0, "diff", "");
    shop.chart = chart(&t, "shop", "1.0.1", TEMPLATE);
    assert_eq!(shop.install(""), "a 12345678");
    assert_eq!(
        shop.install(&format!("-f {}", shop.file("# none"))),
        "a 12345678"
    );

    let merging = "--reuse-values --set word=b";
    assert_has(&shop.run(1, "diff", merging).out, &["+  key: b 12345678\n"]);
    assert_eq!(shop.install(merging), "b 12345678");
    let float = format!("--reuse-values -f {}", shop.file("size: 12345678"));
    assert_eq!(shop.install(&float), "b 1.2345678e+07");
    assert_eq!(shop.install("--set word=c"), "c -");
    shop.run(2, "install", "--reuse-values --reset-values");
    assert_eq!(shop.install("--reset-values"), "- -");
    assert_eq!(shop.install(""), "- -");
    shop.uninstall();
}

#[test]
fn after_a_rollback_or_a_refusal_the_last_values_are_the_served_revisions() {
    let t = Test::start("reverted");
    let shop = Shop::new(&t);
    shop.install("");
    shop.install("--set word=a");
    kitbag(0, "rollback reverted");
    assert_eq!(shop.install(""), "- -");

    shop.install("--set word=b");
    shop.install("--set word=c");
    kitbag(0, "rollback reverted");
    let served = shop.seen();
    shop.run(0, "diff", "");
    assert_has(
        &shop.run(0, "install", "").err,
        &["the last values are those of revision"],
    );
    assert_eq!(shop.seen(), served);

    shop.run(1, "install", "--set word=d,broken=true");
    assert_eq!(shop.install(""), "b -");

    shop.run(
        1,
        "install",
        "--set word=e,stuck=true --rollback-on-failure --timeout 2s",
    );
    instance("reverted").reaches("Error", "TFT");
    assert_eq!(shop.install("--timeout 5m"), "b -");

    // Values that have yet to be rolled out are the last ones.
    kitbag(0, "suspend reverted");
    shop.run(1, "install", "--set word=f");
    shop.run(1, "install", "");
    kitbag(0, "resume reverted");
    assert_eq!(shop.seen()["key"], "f -");
    shop.uninstall();
}

#[test]
fn values_are_in_a_secret_that_goes_once_nothing_names_it() {
    let t = Test::start("secreted");
    let (shop, instance) = (Shop::new(&t), instance("secreted"));
    let given = "--set word=hunter2";
    shop.run(
        1,
        "install",
        &format!("{given} --service-account Not_A_Name"),
    );
    shop.run(1, "diff", given);
    assert_eq!(instance.storage(), [""; 0]);

    assert_eq!(shop.install(given), "hunter2 -");
    assert_lacks(&instance.get(), &["hunter2", "word"]);
    let (first, generation) = (
        values_secrets("secreted"),
        instance.get()["metadata"]["generation"].take(),
    );
    assert_eq!(
        json!(first),
        json!([instance.get()["spec"]["valuesSecretName"]])
    );
    shop.install(given);
    assert_eq!(instance.get()["metadata"]["generation"], generation);

    let source = json!({"data": {"values.yaml": "{word: below, size: 7}"}});
    t.create(&object("v1", "ConfigMap", "more", source));
    instance.set(json!({"configFrom": [{"configMapRef": {"name": "more"}}]}));
    instance.ready();
    assert_eq!(shop.seen()["key"], "hunter2 7");

    shop.run(1, "install", "--set broken=true");
    assert_eq!(values_secrets("secreted").len(), 2);
    shop.install("--reset-values");
    assert_eq!(
        values_secrets("secreted"),
        first,
        "only a revision names it"
    );

    // The name tells nothing of the values.
    shop.uninstall();
    shop.install(given);
    assert_ne!(values_secrets("secreted"), first);

    t.delete(&placed(
        secret(&values_secrets("secreted")[0], ""),
        "kitbag-system",
    ));
    assert_has(
        &shop.run(1, "install", "").err,
        &["it is missing", "--reset-values"],
    );
    assert_eq!(shop.install(given), "hunter2 -");
    shop.uninstall();
}

#[test]
fn values_leave_the_spec_with_no_new_render() {
    let numbers = "[1.0, 2e3, -0.0, 0.1, 1e-7, 1e18, 1e19, 1e20, 1e30, 9007199254740993, \
        9223372036854775808, 18446744073709551615, 0.30000000000000004]";
    let file = format!(r#"{{"word": "hunter2", "gone": null, "numbers": {numbers}}}"#);
    for (name, repeats) in [("moved-bare", false), ("moved-again", true)] {
        let t = Test::start(name);
        let shop = Shop::new(&t);
        let config = with(
            serde_json::from_str(&file).unwrap(),
            json!({"size": 12_345_678, "more": [1.0, -0.0, 1.5e18]}),
        );
        let instance = shop.create(json!({"config": config, "configIntegers": ["/size"]}));
        assert_has(
            &instance.get()["metadata"].to_string(),
            &["hunter2", "f:word"],
        );
        let rendered = shop.seen();
        assert_eq!(rendered["key"], "hunter2 12345678");

        let flags = format!(
            "-f {} --set size=12345678 --set-json more=[1.0,-0.0,1.5e18]",
            shop.file(&file)
        );
        let flags = if repeats { &flags } else { "" };
        shop.run(0, "diff", flags);
        shop.install(flags);
        assert_lacks(&instance.get(), &["hunter2", "word", "/size", "f:config"]);
        assert_eq!(instance.status()["revision"], 1);
        assert_eq!(shop.seen(), rendered);

        // The revision's values are still known once the spec has others.
        shop.install("--set word=b");
        kitbag(0, &format!("rollback {name}"));
        shop.install("");
        assert_eq!(shop.seen(), rendered);
        shop.uninstall();
    }
}

#[test]
fn values_that_are_no_longer_stored_are_not_guessed() {
    let t = Test::start("forgotten");
    let shop = Shop::new(&t);
    let instance = shop.create(json!({"config": {"word": "a"}}));
    instance.set(json!({"config": {"word": "b"}}));
    instance.ready();
    kitbag(0, "rollback forgotten");
    assert_has(
        &shop.run(1, "install", "").err,
        &["revision 1 is served", "--reset-values"],
    );
    assert_eq!(shop.install("--set word=c"), "c -");
    shop.uninstall();
}

#[test]
fn a_dry_run_prints_the_values_as_a_secret_that_can_be_applied() {
    let t = Test::start("printed");
    let shop = Shop::new(&t);
    let flags = "--dry-run --set word=hunter2,size=12345678";
    let list = shop.run(0, "install", &format!("{flags} -o json")).json();
    let (secrets, others): (Vec<_>, Vec<_>) =
        (list["items"].as_array().unwrap().iter()).partition(|it| it["kind"] == "Secret");
    assert_eq!((secrets.len(), others.len()), (1, 2));
    assert_lacks(&json!(others), &["hunter2", "word", "/size"]);

    for (flags, expected) in [
        (flags, "hunter2 12345678"),
        ("--dry-run --set word=b", "b -"),
    ] {
        let file = shop.file(&shop.run(0, "install", flags).out);
        cluster()
            .plane
            .kubectl(&["apply", "--server-side", "-f", &file])
            .unwrap();
        t.wait(&config_map("seen", ""), |live| {
            live["data"]["key"] == expected
        });
    }
    shop.uninstall();
}

#[test]
fn a_cluster_whose_crd_would_drop_the_values_is_left_alone() {
    let t = Test::alone("outdated");
    let shop = Shop::new(&t);
    let instance = shop.create(json!({"config": {"word": "a"}}));
    let crd = "crd/bundleinstances.core.rukpak.io";
    let field =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/valuesSecretName";
    let whole: Value = serde_json::from_str(&t.kubectl(&["get", crd, "-ojson"])).unwrap();
    let change = |operation: &str, is_kept: bool| {
        let patch = json!([{"op": operation, "path": field, "value": whole.pointer(field)}]);
        t.kubectl(&["patch", crd, "--type=json", "-p", &patch.to_string()]);
        let (path, probe) = (
            instance.path() + "?dryRun=All",
            json!({"spec": {"valuesSecretName": "a"}}),
        );
        until("the server has the schema", || {
            let reply = cluster().api.send("PATCH", &path, api::MERGE, &probe);
            reply.is_ok_and(|it| it["spec"]["valuesSecretName"].is_string() == is_kept)
        });
    };
    change("remove", false);
    let output = cluster()
        .kitbag(&format!("install outdated {}", shop.chart))
        .output();
    change("add", true);
    assert_has(
        &String::from_utf8_lossy(&output.unwrap().stderr),
        &["upgrade kitbag's CRDs"],
    );
    assert_eq!(instance.get()["spec"]["config"], json!({"word": "a"}));
    assert_eq!(values_secrets("outdated"), [""; 0]);
    shop.uninstall();
}
