//! Tests credentials, redirects, SSH keys and known hosts.

use kitbag_harness::git::{CREDENTIALS, keygen};

use super::*;

#[test]
fn a_login_follows_a_redirect_on_its_own_server_only() {
    let (user, repository) = (User::new(), Repository::new().unwrap());
    release(&repository, "a");
    let (home, other) = (serve(&repository), serve(&repository));
    let moved = |to: &HttpServer, behaviour: &str| {
        let url = home.url(&format!("{}-{behaviour}", to.port()));
        url.replace("//", &format!("//{}:{}@", CREDENTIALS.0, CREDENTIALS.1))
    };
    user.gets(&moved(&home, "private"), "", &["a"]);
    user.gets(&moved(&other, "public"), "", &["a"]);
    let error = user.fails(&moved(&other, "private"), "", &["another host"]);
    assert!(!error.contains(CREDENTIALS.1), "{error}");
    assert_eq!(other.requests_with_credentials(), 0);
    user.fails(&home.url("page"), "", &["not git's smart HTTP"]);
}

#[test]
fn each_type_of_host_key_serves_alone_and_hashed() {
    let repository = Repository::new().unwrap();
    release(&repository, "a");
    let server = SshServer::start(Protocol::V2).unwrap();
    let (user, url) = (User::of(&server), server.url(&repository));
    for kind in ["ed25519", "ecdsa", "rsa"] {
        let file = user.0.path().join(kind);
        fs::write(&file, server.known_host(kind).unwrap()).unwrap();
        keygen(&file, "-H").unwrap();
        let hashed = fs::read_to_string(file).unwrap();
        assert!(hashed.starts_with("|1|"), "{hashed}");
        user.keep(
            "known_hosts",
            &format!("# ours\n{hashed}").replace('\n', "\r\n"),
        );
        user.gets(&url, "", &["a"]);
    }
}

#[test]
fn private_keys_serve_in_each_usual_format() {
    let repository = Repository::new().unwrap();
    release(&repository, "a");
    let server = SshServer::start(Protocol::V2).unwrap();
    let (user, url) = (User::of(&server), server.url(&repository));
    for options in [
        "-t rsa -b 2048",
        "-t rsa -b 2048 -m PEM",
        "-t rsa -b 2048 -m PKCS8",
        "-t ecdsa -b 384",
        "-t ecdsa -m PEM",
        "-t ecdsa -m PKCS8",
    ] {
        user.keep("id_ed25519", &server.authorize_key(options).unwrap());
        assert_eq!(user.render(&url, ""), Ok(vec!["a".into()]), "{options}");
    }
    let key = server.authorize_key("-t ed25519").unwrap();
    user.keep(
        "id_ed25519",
        &format!("\u{feff}{}", key.trim().replace('\n', " \r\n")),
    );
    user.gets(&url, "", &["a"]);
    user.keep(
        "id_ed25519",
        &server.authorize_key("-t ed25519 -a 1 -N sesame").unwrap(),
    );
    user.fails(&url, "", &["the SSH key is encrypted"]);
    user.keep("id_ed25519", &key[..200]);
    user.fails(&url, "", &["not a private key"]);
}

#[test]
fn a_path_reaches_the_servers_shell_as_one_word() {
    let repository = Repository::with("it's; $(exit) `exit` !", &[]).unwrap();
    release(&repository, "a");
    let server = SshServer::start(Protocol::V2).unwrap();
    let (user, url) = (
        User::of(&server),
        server.url(&repository).replace(' ', "%20"),
    );
    user.gets(&url, "", &["a"]);
    let absent = format!("{url}x");
    user.fails(&absent, "", &["does not appear to be a git repository"]);
}
