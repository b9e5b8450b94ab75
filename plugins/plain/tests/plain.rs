//! Which files of a bundle are read.

use kitbag_sdk::Provisioner;
use kitbag_sdk::serde_json::json;
use kitbag_sdk::testing::TestHost;
use kitbag_shipped::Plain;

const OBJECT: &str = r#"{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}"#;

fn bundle(paths: &[&str]) -> TestHost {
    TestHost::new(paths.iter().map(|path| (*path, OBJECT)))
}

fn origins(paths: &[&str]) -> Vec<String> {
    let objects = Plain::render(&bundle(paths)).unwrap().objects;
    objects.into_iter().map(|object| object.origin).collect()
}

#[test]
fn manifests_directory_is_read_with_its_subdirectories_and_nothing_else() {
    let wanted = ["manifests/A.YML", "manifests/b.json", "manifests/c/d.yaml"];
    let others = ["values.yaml", "manifests.yaml", "other/manifests/e.yaml"];
    assert_eq!(origins(&[wanted, others].concat()), wanted);
}

#[test]
fn without_a_manifests_directory_the_root_is_read() {
    let paths = ["a.yaml", "rbac/b.yaml"];
    assert_eq!(origins(&paths), paths);
}

#[test]
fn hidden_files_and_other_extensions_are_ignored() {
    let litter = [
        "._a.yaml",
        ".DS_Store",
        ".github/workflows/ci.yml",
        "README.md",
        "__MACOSX/._a.yaml",
        "a.yaml.orig",
        "yaml",
    ];
    assert_eq!(origins(&[&litter[..], &["a.yaml"]].concat()), ["a.yaml"]);
}

#[test]
fn objects_in_a_file_of_another_name_draw_a_warning() {
    let host = TestHost::new([
        ("manifests/.b", OBJECT),
        ("manifests/README.md", "# Shop\n\nSee: this"),
        ("manifests/a.yaml", OBJECT),
        ("manifests/empty", ""),
        ("manifests/rbac", OBJECT),
        ("other/c", OBJECT),
    ]);
    assert_eq!(Plain::render(&host).unwrap().objects.len(), 1);
    let [warning] = &host.warnings.borrow()[..] else {
        panic!("{:?}", host.warnings);
    };
    assert!(warning.contains("manifests/rbac are left out"), "{warning}");
}

#[test]
fn bundle_without_manifests_is_not_this_format() {
    for paths in [&[][..], &["notes"], &["manifests/.gitignore", "a.yaml"]] {
        let failure = Plain::inspect(&bundle(paths)).unwrap_err();
        assert!(failure.message.starts_with("no manifests"), "{failure}");
        assert_eq!(failure.path, None);
        assert_eq!(Plain::render(&bundle(paths)), Err(failure));
    }
}

#[test]
fn one_broken_file_fails_the_render() {
    let host = TestHost::new([("a.yaml", OBJECT), ("b.yaml", "a: 1\nb: c: d\n")]);
    let failure = Plain::render(&host).unwrap_err().to_string();
    assert!(failure.starts_with("b.yaml:2: "), "{failure}");
}

#[test]
fn config_draws_a_warning() {
    for (config, warnings) in [(json!({}), 0), (json!({"replicas": 2}), 1)] {
        let host = bundle(&["a.yaml"]).with_config(config);
        Plain::render(&host).unwrap();
        assert_eq!(host.warnings.borrow().len(), warnings);
    }
}
