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
        skipped
            .retain(|path| in_manifests_directory(path) && !is_hidden(path) && !is_manifest(path));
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
    let has_manifests = paths.iter().any(|path| in_manifests_directory(path));
    host.require_available(&|path| {
        !is_hidden(path) && (!has_manifests || in_manifests_directory(&format!("{path}/")))
    })?;
    let place = if has_manifests {
        paths.retain(|path| in_manifests_directory(path));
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

fn in_manifests_directory(path: &str) -> bool {
    path.split_once('/')
        .is_some_and(|(directory, _)| directory.eq_ignore_ascii_case("manifests"))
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
