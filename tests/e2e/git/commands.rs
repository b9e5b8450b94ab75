//! Tests `kitbag install` from a git repository.

use kitbag_harness::git::CREDENTIALS;
use kitbag_test_support::test::Test;
use serde_json::json;

use super::*;
use crate::sources::commands::{installed_bundle, kitbag};
use crate::sources::fixtures::value;

#[test]
fn install_takes_a_tag_as_the_version_and_sees_it_move() {
    let (t, repository) = (Test::start("git-tagged"), Repository::new().unwrap());
    let url = serve(&repository).url("public");
    let tag = |name: &str, value: &str| {
        release(&repository, value);
        repository.git(&format!("tag --force {name}")).unwrap();
    };
    let install = |code, name: &str| {
        let line = format!("install git-tagged {url} -n git-tagged --tag {name}");
        (kitbag(code, &line), installed_bundle(&t, "git-tagged"))
    };
    tag("v1.0.0", "old");
    tag("v2.0.0", "new");
    let (_, first) = install(0, "v2.0.0");
    assert_eq!(
        first["spec"]["source"]["git"]["ref"],
        json!({"tag": "v2.0.0"})
    );
    assert_eq!(install(0, "v2.0.0").1["metadata"], first["metadata"]);

    tag("v2.0.0", "moved");
    install(0, "v2.0.0");
    assert_eq!(value(&t, "a"), "moved");
    repository.git("tag v3.0.0").unwrap();
    assert_eq!(
        install(0, "v3.0.0").1["status"]["info"]["version"],
        "v3.0.0"
    );
    assert_has(&install(1, "v1.0.0").0, &["is a downgrade from v3.0.0"]);
    assert_eq!(value(&t, "a"), "moved");
    kitbag(0, "uninstall git-tagged");
}

#[test]
fn a_login_that_would_have_no_effect_is_refused() {
    let (user, repository) = (User::new(), Repository::new().unwrap());
    release(&repository, "a");
    let server = SshServer::start(Protocol::V2).unwrap();
    let (web, ssh) = (serve(&repository).url("public"), server.url(&repository));
    for flag in ["--ssh-key", "--known-hosts"] {
        let expected = format!("{flag} needs a git repository over SSH");
        user.fails(&web, &format!("{flag}=file"), &[&expected]);
    }
    let username = format!("--username={}", CREDENTIALS.0);
    user.fails(&ssh, &username, &["--username needs an https://"]);

    let owner = User::of(&server);
    let install = |flags: &[&str]| {
        let mut command = Command::new(kitbag_binary());
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        (command.env("HOME", owner.0.path())).env("KITBAG_CACHE_DIR", cache);
        command.args(["install", "shop", &ssh, "--dry-run", "--provisioner=plain"]);
        let output = command.args(flags).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat());
        (output.status.success(), text.unwrap())
    };
    for (flags, succeeds, expected) in [
        (&[][..], false, "needs its own key for SSH"),
        (&["--pull-secret=shop-git"], true, "name: shop-git"),
    ] {
        let (succeeded, text) = install(flags);
        assert_eq!(succeeded, succeeds, "{text}");
        assert_has(&text, &[expected]);
    }
}
