//! The SOURCE of `render`, `install` and `diff` when it lies on a server, and the flags for it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};

use kitbag_api::{
    Authorization, GitRef, GitSource, HelmSource, HttpSource, ImageSource, Source, SourceKind,
};
use kitbag_controller::remote_of;
use kitbag_source::{Access, Credentials, Fetcher, Login, Pulled};
use kitbag_types::Digest;

/// The keys that ssh tries by default.
const SSH_KEYS: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];
const SSH_URL: &str = "a git repository over SSH: ssh://USER@HOST/PATH or USER@HOST:PATH";

#[derive(clap::Args)]
#[command(next_help_heading = "Sources")]
pub struct Place {
    /// The Helm repository in which SOURCE is the name of a chart
    #[arg(long, value_name = "URL")]
    repo: Option<String>,

    /// The chart's version or a range, with --repo; or the tag of oci://REF [default: the newest release]
    #[arg(long, value_name = "VERSION")]
    version: Option<String>,

    /// What the archive at a URL must hash to
    #[arg(long, value_name = "sha256:HEX")]
    digest: Option<Digest>,

    /// The branch of a git repository [default: its default branch]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["tag", "commit"])]
    branch: Option<String>,

    /// The tag of a git repository
    #[arg(long, value_name = "NAME", conflicts_with = "commit")]
    tag: Option<String>,

    /// The commit of a git repository
    #[arg(long, value_name = "HASH")]
    commit: Option<String>,

    /// The bundle's root within a git repository
    #[arg(long, value_name = "PATH")]
    directory: Option<String>,

    /// The user for a web server, a Helm repository or git over HTTP
    #[arg(long, value_name = "NAME")]
    username: Option<String>,

    /// That user's password, a token, or an SSH key's passphrase [default: $KITBAG_PASSWORD, with --username or SSH]
    #[arg(long, value_name = "TEXT")]
    password: Option<String>,

    /// A private key for git over SSH [default: id_ed25519, id_ecdsa and id_rsa in ~/.ssh]
    #[arg(long, value_name = "FILE")]
    ssh_key: Option<PathBuf>,

    /// The host keys for git over SSH [default: ~/.ssh/known_hosts]
    #[arg(long, value_name = "FILE")]
    known_hosts: Option<PathBuf>,

    /// Accept any TLS certificate or SSH host key
    #[arg(long)]
    insecure_skip_tls_verify: bool,
}

impl Place {
    /// What `text` and the flags name. `None` is a path on this machine.
    pub fn source(&self, text: &str) -> Result<Option<Source>> {
        let kind = self.kind(text)?;
        self.refuse_stray_flags(kind)?;
        let Some(kind) = kind else { return Ok(None) };
        let insecure = self.insecure_skip_tls_verify.then_some(true);
        let auth = insecure.map(|_| Authorization {
            secret: None,
            insecure_skip_verify: insecure,
        });
        let mut source = Source {
            kind,
            ..Source::default()
        };
        match kind {
            SourceKind::Helm => {
                source.helm = Some(HelmSource {
                    repository: self.repo.clone().unwrap_or_default(),
                    chart: text.to_owned(),
                    version: self.version.clone(),
                    auth,
                });
            }
            SourceKind::Http => {
                source.http = Some(HttpSource {
                    url: text.to_owned(),
                    digest: self.digest.as_ref().map(Digest::to_string),
                    auth,
                });
            }
            SourceKind::Git => source.git = Some(self.git(text, auth)),
            _ => {
                source.image = Some(ImageSource {
                    reference: self.reference(text)?,
                    insecure_skip_tls_verify: insecure,
                    ..ImageSource::default()
                });
            }
        }
        self.refuse_stray_login(is_ssh(&source))?;
        Ok(Some(source))
    }

    pub fn has_login(&self) -> bool {
        self.username.is_some() || self.password.is_some()
    }

    /// Fetches with this user's own logins.
    pub async fn fetch(&self, source: &Source, images: &Fetcher) -> Result<Pulled> {
        let remote = remote_of(source, Credentials::Docker).context("the source has no server")?;
        let is_ssh = is_ssh(source);
        let mut access = Access {
            login: self.login(is_ssh),
            insecure: source.is_insecure(),
            ..Access::default()
        };
        if is_ssh {
            access.ssh_keys = ssh_files(self.ssh_key.as_deref(), &SSH_KEYS)?;
            access.known_hosts = ssh_files(self.known_hosts.as_deref(), &["known_hosts"])?.pop();
        }
        Ok(remote.fetch(images, &access, None).await?)
    }

    /// The environment's password must not go to a server that nobody meant to log in to.
    fn login(&self, is_ssh: bool) -> Option<Login> {
        let is_meant = self.username.is_some() || is_ssh;
        let inherited = env::var("KITBAG_PASSWORD").ok().filter(|_| is_meant);
        match (self.username.clone(), self.password.clone().or(inherited)) {
            (None, None) => None,
            (username, password) => Some(Login {
                username: username.unwrap_or_default(),
                password: password.unwrap_or_default(),
            }),
        }
    }

    fn kind(&self, text: &str) -> Result<Option<SourceKind>> {
        if let Some(repo) = &self.repo {
            ensure!(
                is_web(repo),
                "--repo takes an https:// or http:// URL; a chart in a registry is oci://HOST/PATH/CHART"
            );
            ensure!(
                !text.contains(':'),
                "with --repo, SOURCE is a chart's name, not a URL"
            );
            return Ok(Some(SourceKind::Helm));
        }
        let path = text.split(['?', '#']).next().unwrap_or(text);
        let says_git = path.trim_end_matches('/').ends_with(".git") || self.git_flag().is_some();
        let is_scp = |(login, _): (&str, &str)| login.contains('@') && !login.contains('/');
        // The error for a missing file would show the password in a mistyped URL.
        let is_mistyped = text.starts_with("http:") || text.starts_with("https:");
        Ok(Some(match text.split_once("://") {
            _ if is_web(text) && !says_git => SourceKind::Http,
            _ if is_web(text) => SourceKind::Git,
            Some(("oci", _)) => SourceKind::Image,
            Some(("ssh" | "git+ssh" | "git+https" | "git+http", _)) => SourceKind::Git,
            _ if Path::new(text).exists() => return Ok(None),
            Some(_) => bail!(
                "a source's URL starts with oci://, https://, http://, git+https:// or ssh://"
            ),
            None if is_mistyped => bail!("a URL has two slashes after its scheme"),
            None if text.split_once(':').is_some_and(is_scp) => SourceKind::Git,
            None => return Ok(None),
        }))
    }

    fn git_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--branch", &self.branch),
            ("--tag", &self.tag),
            ("--commit", &self.commit),
            ("--directory", &self.directory),
        ];
        (flags.into_iter()).find_map(|(flag, value)| value.as_ref().map(|_| flag))
    }

    /// A flag that had no effect would only seem to choose or to protect.
    fn refuse_stray_flags(&self, kind: Option<SourceKind>) -> Result<()> {
        use SourceKind::{Git, Helm, Http, Image};
        let set = |flag, is_set: bool| is_set.then_some(flag);
        let rules: [(_, &[_], _); 6] = [
            (self.git_flag(), &[Git], "a git repository's URL"),
            (set("--ssh-key", self.ssh_key.is_some()), &[Git], SSH_URL),
            (
                set("--known-hosts", self.known_hosts.is_some()),
                &[Git],
                SSH_URL,
            ),
            (
                set("--digest", self.digest.is_some()),
                &[Http],
                "an archive's URL",
            ),
            (
                set("--version", self.version.is_some()),
                &[Helm, Image],
                "--repo URL or oci://REF",
            ),
            (
                set("--username", self.username.is_some())
                    .or(set("--password", self.password.is_some())),
                &[Git, Helm, Http],
                "an https:// or http:// URL; a registry takes `docker login`",
            ),
        ];
        for (flag, kinds, wanted) in rules {
            if let Some(flag) = flag.filter(|_| !kind.is_some_and(|kind| kinds.contains(&kind))) {
                bail!("{flag} needs {wanted}");
            }
        }
        Ok(())
    }

    fn refuse_stray_login(&self, is_ssh: bool) -> Result<()> {
        ensure!(
            !is_ssh || self.username.is_none(),
            "--username needs an https:// or http:// URL; over SSH the user is the URL's, as in ssh://USER@HOST/PATH"
        );
        for (flag, file) in [
            ("--ssh-key", &self.ssh_key),
            ("--known-hosts", &self.known_hosts),
        ] {
            ensure!(is_ssh || file.is_none(), "{flag} needs {SSH_URL}");
        }
        Ok(())
    }

    fn reference(&self, text: &str) -> Result<String> {
        let reference = text.trim_start_matches("oci://");
        let Some(version) = &self.version else {
            return Ok(reference.to_owned());
        };
        let name = reference.rsplit('/').next().unwrap_or(reference);
        ensure!(
            !name.contains([':', '@']),
            "give a tag or a digest in oci://REF, or --version, but not both"
        );
        Ok(format!("{reference}:{version}"))
    }

    fn git(&self, text: &str, auth: Option<Authorization>) -> GitSource {
        GitSource {
            repository: text.strip_prefix("git+").unwrap_or(text).to_owned(),
            directory: self.directory.clone(),
            reference: GitRef {
                branch: self.branch.clone(),
                tag: self.tag.clone(),
                commit: self.commit.clone(),
            },
            auth,
        }
    }
}

pub fn is_ssh(source: &Source) -> bool {
    (source.git.as_ref()).is_some_and(|git| !is_web(&git.repository))
}

pub fn is_web(url: &str) -> bool {
    let scheme = url.split_once("://").map_or("", |(scheme, _)| scheme);
    scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http")
}

/// The file that is named, or else those of the usual ones that exist.
fn ssh_files(named: Option<&Path>, usual: &[&str]) -> Result<Vec<Vec<u8>>> {
    let failed = |path: &Path| format!("read {}", path.display());
    if let Some(path) = named {
        return Ok(vec![fs::read(path).with_context(|| failed(path))?]);
    }
    let folder = dirs::home_dir().map(|home| home.join(".ssh"));
    let paths = folder
        .iter()
        .flat_map(|folder| usual.iter().map(|name| folder.join(name)));
    let read = |path: PathBuf| match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        content => Some(content.with_context(|| failed(&path))),
    };
    paths.filter_map(read).collect()
}
