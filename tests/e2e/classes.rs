//! Tests how third-party plugins are loaded as ProvisionerClasses, and what they may see.

use std::fs;

use kitbag_harness::registry::Registry;
use kitbag_harness::tools;
use kitbag_test_support::cluster::{cluster, is_write};
use kitbag_test_support::instance::Instance;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, until};
use serde_json::{Value, json};

pub const FIRST_WIT_PLUGIN: &[u8] = include_bytes!("fixtures/wit-1.0.0-plugin.wasm");

/// Builds a plugin whose `render` runs `body`, in which `$text` is the address and length of
/// `text`.
pub fn guest(body: &str, text: &str) -> Vec<u8> {
    let place = format!("(i32.const 1024) (i32.const {})", text.len());
    let escaped: String = text.bytes().map(|byte| format!("\\{byte:02x}")).collect();
    let wat = include_str!("../../crates/kitbag/tests/cli/guest.wat")
        .replace("BODY", &body.replace("$text", &place))
        .replace("TEXT", &escaped);
    wat::parse_str(wat).unwrap()
}

/// Builds a plugin that renders this object, whatever the bundle.
pub fn rendering(object: &Value) -> Vec<u8> {
    guest("(call $objects $text (i32.const 1))", &object.to_string())
}

/// Pushes a file with oras, which also accepts one that is no plugin. Returns the digest.
pub fn push_plugin(t: &Test, wasm: &[u8], reference: &str) -> String {
    let directory = t.directory(&[("config.json", "{}")]);
    fs::write(directory.join("plugin.wasm"), wasm).unwrap();
    let mut oras = tools::command("oras").unwrap();
    oras.current_dir(&directory)
        .env("DOCKER_CONFIG", &directory);
    oras.args(["push", "--plain-http", "--format=json", reference]);
    let pushed = tools::output(oras.arg("plugin.wasm:application/wasm")).unwrap();
    let pushed: Value = serde_json::from_str(&pushed).unwrap();
    pushed["digest"].as_str().unwrap().into()
}

/// A ProvisionerClass that is deleted when dropped, because its retries would disturb later tests.
pub struct Class<'t> {
    t: &'t Test,
    pub name: String,
}

impl<'t> Class<'t> {
    pub fn at(t: &'t Test, name: &str, spec: Value) -> Self {
        t.create(&ours("ProvisionerClass", name, spec));
        Self {
            t,
            name: name.into(),
        }
    }

    pub fn of(t: &'t Test, wasm: &[u8], spec: Value) -> Self {
        let image = t.reference("1");
        push_plugin(t, wasm, &image);
        Self::at(t, &t.unique(), with(spec, json!({"image": image})))
    }

    fn object(&self) -> Value {
        ours("ProvisionerClass", &self.name, json!({}))
    }

    pub fn set(&self, spec: Value) {
        self.t
            .edit(&self.object(), "kubectl", json!({"spec": spec}));
    }

    /// Waits for a Ready condition of the present spec with this reason and text.
    #[track_caller]
    pub fn is(&self, reason: &str, text: &str) -> Value {
        let mut class = self.t.wait(&self.object(), |live| {
            let ready = &live["status"]["conditions"][0];
            ready["observedGeneration"] == live["metadata"]["generation"]
                && ready["reason"] == reason
                && ready["message"].as_str().unwrap().contains(text)
        });
        let is_ready = class["status"]["conditions"][0]["status"] == "True";
        assert_eq!(is_ready, reason == "Loaded");
        class["status"].take()
    }

    pub fn install(&self, spec: Value) -> Instance {
        self.t.install(&greeting(self.t, &self.name), spec)
    }
}

impl Drop for Class<'_> {
    fn drop(&mut self) {
        self.t.delete(&self.object());
    }
}

fn greeting(t: &Test, class: &str) -> String {
    t.bundle_of(class, &t.directory(&[("greeting", "hello")]), "1")
}

fn answers(t: &Test, app: &Instance) -> Value {
    app.ready();
    t.get(&config_map(&app.name, ""))["data"].take()
}

#[test]
fn a_plugin_built_for_the_first_wit_installs_a_bundle_that_came_before_it() {
    let t = Test::start("witness");
    let bundle = greeting(&t, "witness");
    let app = t.install(&bundle, json!({"config": {"a": 1}}));
    assert_has(
        &app.has("HasValidBundle", false, "ProvisionerNotFound"),
        &["\"witness\""],
    );

    let image = t.reference("1");
    let class = Class::at(&t, "witness", json!({"image": image}));
    class.is("LoadFailed", "not found");
    app.says("ProvisionerClass \"witness\" is not ready: pull");
    let digest = push_plugin(&t, FIRST_WIT_PLUGIN, &image);
    assert_eq!(class.is("Loaded", "")["digest"], digest);

    let seen = answers(&t, &app);
    let expected = json!({
        "paths": "greeting", "read": "hello", "wrapper": "", "revision": "1", "installed": "false",
        "config": r#"{"a":1}"#, "connected": "true", "apiVersions": "true", "random": "7",
    });
    assert_eq!(with(seen.clone(), expected), seen);
    for (key, part) in [
        ("version", "v1."),
        ("rsaKey", "2048"),
        ("lookup", "not granted"),
    ] {
        assert_has(seen[key].as_str().unwrap(), &[part]);
    }
    assert!(seen["unixNanos"].as_str().unwrap().len() >= 19);
    assert_eq!(
        t.get(&ours("Bundle", &bundle, json!({})))["status"]["info"],
        json!({"package": "witness", "name": "hello", "version": "1.0.0"})
    );
    app.event("RenderWarning: the witness was here");
    let left = || {
        ["", "-keep", "-once", "-hook"]
            .map(|end| t.has(&config_map(&format!("{}{end}", app.name), "")))
    };
    assert_eq!(left(), [true; 4]);
    app.uninstall();
    assert_eq!(left(), [false, true, false, false]);

    let foreign = t.bundle_of("witness", &t.directory(&[("other", "")]), "1");
    t.install(&foreign, json!({}))
        .says("greeting:1: it is missing");
    t.delete(&ours("Bundle", &foreign, json!({})));
}

#[test]
fn the_plugin_for_the_first_wit_has_not_been_rebuilt() {
    use sha2::{Digest, Sha256};
    assert_eq!(
        hex::encode(Sha256::digest(FIRST_WIT_PLUGIN)),
        "b3cd79a9821c00554bd0c962c7b355f2f98189bf4e0671f6a72debdff90a56f5"
    );
}

#[test]
fn lookup_needs_the_grant_and_has_only_the_accounts_rights() {
    let t = Test::start("granted");
    let rights = role("Role", "deployer", &["configmaps"], &["*"]);
    let bound = binding(&rights, &t.name, "deployer");
    for object in [
        &service_account("deployer"),
        &rights,
        &bound,
        &secret("private", "pin"),
    ] {
        t.create(object);
    }
    let class = Class::of(
        &t,
        FIRST_WIT_PLUGIN,
        json!({"permissions": {"lookup": true}}),
    );
    let lookup = |spec| answers(&t, &class.install(spec))["lookup"].to_string();
    assert_has(&lookup(json!({})), &["cGlu"]);
    assert_has(
        &lookup(json!({"serviceAccountName": "deployer"})),
        &["forbidden"],
    );
    class.set(json!({"permissions": {"lookup": false}}));
    class.is("Loaded", "");
    assert_has(&lookup(json!({})), &["spec.permissions.lookup"]);
}

#[test]
fn a_class_cannot_take_a_built_in_name_or_a_limit_that_is_none() {
    let t = Test::start("shadow");
    let refusal = |name, limits| {
        let spec = json!({"image": t.reference("1"), "limits": limits});
        t.try_create(&ours("ProvisionerClass", name, spec))
            .unwrap_err()
            .1
    };
    for name in ["plain", "helm", "registry", "core-rukpak-io-helm"] {
        assert_has(&refusal(name, json!({})), &["built-in"]);
    }
    assert_has(
        &refusal("shadow", json!({"memory": "lots"})),
        &["limits.memory"],
    );
    assert_has(
        &refusal("shadow", json!({"timeout": "-1s"})),
        &["limits.timeout"],
    );
}

#[test]
fn with_its_class_deleted_an_instance_is_repaired_rolled_back_and_uninstalled() {
    let t = Test::start("classless");
    let class = Class::of(&t, FIRST_WIT_PLUGIN, json!({}));
    let app = class.install(json!({"config": {"a": 1}}));
    app.ready();
    app.set(json!({"config": {"a": 2}}));
    let (map, second) = (config_map(&app.name, ""), answers(&t, &app));

    drop(class);
    app.has("HasValidBundle", false, "ProvisionerNotFound");
    app.reaches("Deployed", "TFF");
    t.delete(&map);
    assert_eq!(t.appears(&map)["data"], second);
    app.set(json!({"config": {"a": 3}}));
    app.unready("ProvisionerNotFound");
    app.set(json!({"pinnedRevision": 1}));
    assert_eq!(answers(&t, &app)["config"], r#"{"a":1}"#);
    app.uninstall();
    assert!(!t.has(&map));
}

#[test]
fn the_last_good_image_serves_over_a_broken_one_and_over_a_restart() {
    let t = Test::alone("lastgood");
    let plugin = |name| rendering(&config_map(name, ""));
    let registry = Registry::start().unwrap();
    let first = format!("{}/plugin:1", registry.address());
    let good = push_plugin(&t, &plugin("first"), &first);
    let class = Class::at(&t, "lastgood", json!({"image": first}));
    let steady = Class::of(&t, FIRST_WIT_PLUGIN, json!({}));
    let (app, bystander) = (class.install(json!({})), steady.install(json!({})));
    app.ready();
    bystander.ready();
    push_plugin(&t, &plugin("moved"), &first);
    class.set(json!({"limits": {"timeout": "20s"}}));
    assert_eq!(class.is("Loaded", "")["digest"], good);

    let second = t.reference("2");
    for (wat, fault) in [
        ("(module)", "not a valid WASM component"),
        ("(component)", "does not fit"),
    ] {
        push_plugin(&t, &wat::parse_str(wat).unwrap(), &second);
        class.set(json!({"image": second}));
        class.is("LoadFailed", fault);
    }
    assert_eq!(
        class.is("LoadFailed", &format!("{good} keeps serving"))["digest"],
        good
    );

    let serves_after_a_restart = |revision: u32| {
        let before = t.wait_until_idle();
        cluster().start_controller(&[]);
        until("it has started", || cluster().requests().len() > before);
        t.wait_until_idle();
        assert_eq!(cluster().requests()[before..].iter().find(is_write), None);
        app.set(json!({"config": {"revision": revision}}));
        assert_eq!(app.ready()["revision"], revision);
        assert!(t.has(&config_map("first", "")));
    };
    fs::remove_file(
        cluster()
            .plane
            .path("cache/blobs")
            .join(&good["sha256:".len()..]),
    )
    .unwrap();
    serves_after_a_restart(2);
    drop(registry);
    serves_after_a_restart(3);

    let mended = push_plugin(&t, &plugin("second"), &second);
    assert_eq!(class.is("Loaded", "")["digest"], mended);
    t.wait_for_probe_install();
    assert_eq!(app.ready()["revision"], 3);
    app.annotate("core.rukpak.io/render-requested-at", "now");
    t.appears(&config_map("second", ""));
}
