//! The `plain` format: Kubernetes manifests, installed as they are written.
//!
//! This crate only chooses the files; [`kitbag_sdk::manifests`] reads them.

use kitbag_sdk::serde_json::{self, Map, Value};
use kitbag_sdk::{Failure, Host, Metadata, Provisioner, Rendered, manifests};

/// The provisioner.
pub struct Plain;

kitbag_sdk::export!(Plain);

impl Provisioner for Plain {
    fn inspect(host: &dyn Host) -> Result<Metadata, Failure> {
        manifest_paths(host).map(|_| Metadata::default())
    }

    fn render(host: &dyn Host) -> Result<Rendered, Failure> {
        let config = serde_json::from_str::<Map<String, Value>>(&host.config());
        if config.is_ok_and(|config| !config.is_empty()) {
            host.warn("the config has no effect: a plain bundle takes none");
        }
        let mut rendered = Rendered::default();
        let read = |path: &str| manifests::read(path, &host.read(path).unwrap_or_default());
        for path in manifest_paths(host)? {
            rendered.objects.extend(read(&path)?);
        }
        // rukpak read these too.
        let mut skipped = host.paths();
        skipped.retain(|path| in_manifests_folder(path) && !is_hidden(path) && !is_manifest(path));
        for path in skipped {
            if read(&path).is_ok_and(|objects| !objects.is_empty()) {
                host.warn(&format!(
                    "the objects in {path} are left out: its name does not end in .yaml, .yml or .json"
                ));
            }
        }
        Ok(rendered)
    }
}

/// The files to read, in order; at least one.
fn manifest_paths(host: &dyn Host) -> Result<Vec<String>, Failure> {
    let mut paths = host.paths();
    let place = if paths.iter().any(|path| in_manifests_folder(path)) {
        paths.retain(|path| in_manifests_folder(path));
        "manifests/"
    } else {
        "the bundle"
    };
    paths.retain(|path| is_manifest(path));
    if paths.is_empty() {
        return Err(Failure::new(format!(
            "no manifests: {place} holds no .yaml, .yml or .json file"
        )));
    }
    Ok(paths)
}

fn in_manifests_folder(path: &str) -> bool {
    path.split_once('/')
        .is_some_and(|(folder, _)| folder.eq_ignore_ascii_case("manifests"))
}

/// Hidden files are other tools': `.github/`, `.gitlab-ci.yml`, and the `._NAME` files of macOS.
fn is_hidden(path: &str) -> bool {
    path.split('/').any(|part| part.starts_with('.'))
}

fn is_manifest(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, end)| end);
    let known = |name: &&str| extension.eq_ignore_ascii_case(name);
    !is_hidden(path) && ["yaml", "yml", "json"].iter().any(known)
}

#[cfg(test)]
mod tests {
    use kitbag_sdk::serde_json::json;
    use kitbag_sdk::testing::TestHost;

    use super::*;

    const OBJECT: &str = r#"{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}"#;

    fn bundle(paths: &[&str]) -> TestHost {
        TestHost::new(paths.iter().map(|path| (*path, OBJECT)))
    }

    fn origins(paths: &[&str]) -> Vec<String> {
        let objects = Plain::render(&bundle(paths)).unwrap().objects;
        objects.into_iter().map(|object| object.origin).collect()
    }

    #[test]
    fn manifests_folder_is_read_with_its_subfolders_and_nothing_else() {
        let wanted = ["manifests/A.YML", "manifests/b.json", "manifests/c/d.yaml"];
        let others = ["values.yaml", "manifests.yaml", "other/manifests/e.yaml"];
        assert_eq!(origins(&[wanted, others].concat()), wanted);
    }

    #[test]
    fn without_a_manifests_folder_the_root_is_read() {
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
}
