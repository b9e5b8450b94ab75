//! Each kind of ref gives its commit, in each protocol, with no more downloaded than is needed.

use super::*;

const NO_COMMIT: &str = "0123456789012345678901234567890123456789";

fn each_ref_gives_its_commit(user: &User, repository: &Repository, url: &str) {
    user.fails(url, "--branch=main", &["has no branch \"main\""]);
    user.fails(url, &format!("--commit={NO_COMMIT}"), &["has no commit"]);

    let buried = release(repository, "buried");
    release(repository, "light");
    repository.git("tag v1").unwrap();
    let tagged = release(repository, "annotated");
    repository.git("tag --message=m inner").unwrap();
    repository.git("tag --message=m v1.1 inner").unwrap();
    repository.git("tag tree HEAD^{tree}").unwrap();
    release(repository, "branch");
    repository.git("branch v1").unwrap();
    release(repository, "head");

    user.gets(url, "--directory=deploy", &["head"]);
    user.gets(url, "--branch=v1 --directory=./deploy/", &["branch"]);
    user.gets(url, "--tag=v1", &["light"]);
    user.gets(url, "--tag=v1.1", &["annotated"]);
    user.gets(url, &format!("--commit={tagged}"), &["annotated"]);
    user.gets(url, &format!("--commit={buried}"), &["buried"]);

    user.fails(url, "--tag=v", &["has no tag \"v\""]);
    user.fails(url, "--tag=tree", &["is a tree, not a commit"]);
    user.fails(url, &format!("--commit={NO_COMMIT}"), &["has no commit"]);
}

#[test]
fn each_ref_over_http() {
    for protocol in [Protocol::V2, Protocol::V0] {
        let repository = Repository::new().unwrap();
        let server = HttpServer::start(&repository, protocol).unwrap();
        each_ref_gives_its_commit(&User::new(), &repository, &server.url("public"));
    }
}

#[test]
fn each_ref_over_ssh() {
    for protocol in [Protocol::V2, Protocol::V0] {
        let repository = Repository::new().unwrap();
        repository
            .git("config uploadpack.allowFilter true")
            .unwrap();
        let server = SshServer::start(protocol).unwrap();
        each_ref_gives_its_commit(&User::of(&server), &repository, &server.url(&repository));
    }
}

#[test]
fn history_is_fetched_only_for_a_commit_that_the_server_will_not_send_alone() {
    let (user, repository) = (User::new(), Repository::new().unwrap());
    repository.write("old.bin", noise(3 << 20)).unwrap();
    repository.commit().unwrap();
    repository.git("rm old.bin").unwrap();
    let buried = release(&repository, "buried");
    let tip = release(&repository, "tip");
    let small = |flag: &str| format!("--max-bundle-size=1Mi --max-bundle-files=9 {flag}");
    let [buried, tip] = [buried, tip].map(|id| small(&format!("--commit={id}")));

    let new = serve(&repository).url("public");
    user.gets(&new, &small(""), &["tip"]);
    user.gets(&new, &buried, &["buried"]);

    let old = HttpServer::start(&repository, Protocol::V0)
        .unwrap()
        .url("public");
    user.gets(&old, &small(""), &["tip"]);
    user.gets(&old, &tip, &["tip"]);
    user.fails(&old, &buried, &["whole history", "tag the commit"]);
    (repository.git("config uploadpack.allowReachableSHA1InWant true")).unwrap();
    user.gets(&old, &buried, &["buried"]);
}

#[test]
fn files_outside_the_directory_stay_on_a_server_that_filters() {
    let (user, repository) = (User::new(), Repository::new().unwrap());
    repository.write("video.bin", noise(1 << 20)).unwrap();
    release(&repository, "a");
    let server = serve(&repository);
    let downloaded = |setting: &str| {
        repository.git(&format!("config {setting}")).unwrap();
        user.gets(&server.url("public"), "--directory=deploy", &["a"]);
        server.take_bytes_sent()
    };
    assert!(downloaded("uploadpack.allowFilter false") > 1 << 20);
    assert!(downloaded("uploadpack.allowFilter true") < 4 << 10);
    assert!(downloaded("uploadpackfilter.blob:none.allow false") > 1 << 20);
}

#[test]
fn a_sha256_repository_is_refused_by_name() {
    let repository = Repository::with("shop", &["--object-format=sha256"]).unwrap();
    release(&repository, "a");
    for protocol in [Protocol::V2, Protocol::V0] {
        let server = HttpServer::start(&repository, protocol).unwrap();
        User::new().fails(&server.url("public"), "", &["object format is sha256"]);
    }
}
