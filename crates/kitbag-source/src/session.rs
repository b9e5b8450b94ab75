//! A conversation with one registry about one repository: scheme, login, retries and errors.

use std::error::Error as StdError;
use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use futures::{TryFutureExt, TryStreamExt};
use http::HeaderValue;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as ClientError, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use super::credentials::{Credentials, Login};
use super::error::Cause;
use super::progress::Progress;
use super::web::{self, Access, Web};
use kitbag_types::Digest;

const MANIFEST_TYPES: [&str; 4] = [
    OCI_IMAGE_MEDIA_TYPE,
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
];
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a download may stand still.
pub const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// How rustls refuses what `openssl req -x509` makes by default. No added authority changes that.
pub const CA_AS_SERVER: &str = "CaUsedAsEndEntity";
/// The pause before each further attempt at a request.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

/// How servers are reached.
#[derive(Clone)]
pub struct Network {
    /// Hosts, with or without a port, that are spoken to without TLS.
    pub plain_http: Vec<String>,
    /// CA certificates in DER, trusted besides the system's.
    pub authorities: Vec<Vec<u8>>,
    /// Accept any certificate.
    pub insecure: bool,
    /// For a whole pull or push, retries included.
    pub timeout: Duration,
    pub progress: Progress,
}

/// Logins are never shared between sessions, so one Bundle's secret cannot serve another.
pub struct Session {
    client: Client,
    image: Reference,
    login: Login,
    scheme: &'static str,
    /// What the registry gave for the login, if it works with tokens.
    token: Option<String>,
    progress: Progress,
}

impl Session {
    pub async fn open(
        network: &Network,
        image: &Reference,
        credentials: &Credentials,
        operation: RegistryOperation,
    ) -> Result<Self, Cause> {
        let registry = image.resolve_registry();
        let open = async |protocol| {
            let scheme = if protocol == ClientProtocol::Http {
                "http"
            } else {
                "https"
            };
            let config = network.client_config(registry, protocol, operation);
            let (image, credentials) = (image.clone(), credentials.clone());
            let progress = network.progress.clone();
            // Both read files: the system's certificates and Docker's configuration.
            let session = super::blocking(move || {
                Ok(Self {
                    client: new_client(config)?,
                    login: credentials.login(&image)?,
                    image,
                    scheme,
                    token: None,
                    progress,
                })
            })
            .await?;
            let Self {
                client,
                image,
                login,
                ..
            } = &session;
            let token = (session.request(|| client.auth(image, &login.auth, operation))).await?;
            Ok(Self { token, ..session })
        };
        let named = |host: &String| host == registry || host == host_of(registry);
        if network.plain_http.iter().any(named) {
            return open(ClientProtocol::Http).await;
        }
        match open(ClientProtocol::Https).await {
            Err(Cause::NoTls(_)) if is_loopback(registry) => open(ClientProtocol::Http).await,
            opened => opened,
        }
    }

    /// For a request that the client cannot make, to a path under the repository.
    pub async fn web(&self, network: &Network, path: &str) -> Result<Web, Cause> {
        let (registry, repository) = (self.image.resolve_registry(), self.image.repository());
        let url = format!("{}://{registry}/v2/{repository}/{path}", self.scheme);
        let mut access = Access::default();
        if let RegistryAuth::Basic(username, password) = self.login.auth.clone() {
            access.login = Some(web::Login { username, password });
        }
        let web = Web::open(network, &url, &access).await?;
        Ok(web.bearing(self.token.clone()))
    }

    /// The manifest with this digest, or else the one that the reference's tag names.
    pub async fn manifest(&self, digest: Option<&Digest>) -> Result<Bytes, Cause> {
        let image = match digest {
            Some(digest) => self.image.clone_with_digest(digest.to_string()),
            None => self.image.clone(),
        };
        self.manifest_at(&image).await
    }

    /// The digest of the reference's manifest, by a HEAD request, which registries do not count as
    /// a pull.
    pub async fn digest(&self) -> Result<Digest, Cause> {
        let head = || (self.client).fetch_manifest_digest(&self.image, &self.login.auth);
        let digest = self.request(head).await?.parse::<Digest>();
        digest.map_err(|error| Cause::Client(error.to_string()))
    }

    /// The manifest at another tag of the repository.
    pub async fn tagged(&self, tag: &str) -> Result<Bytes, Cause> {
        let (registry, repository) = (self.image.registry(), self.image.repository());
        let image = Reference::with_tag(registry.into(), repository.into(), tag.into());
        self.manifest_at(&image).await
    }

    /// The digests and artifact types of the manifests that refer to this one. Where a registry has
    /// no API for that, the client reads the index at the tag `sha256-HEX`.
    pub async fn referrers(&self, digest: &Digest) -> Result<Vec<(Digest, Option<String>)>, Cause> {
        let image = self.image.clone_with_digest(digest.to_string());
        let index = self
            .request(|| self.client.pull_referrers(&image, None))
            .await?;
        let entries = index.manifests.into_iter();
        Ok(entries
            .filter_map(|entry| Some((entry.digest.parse().ok()?, entry.artifact_type)))
            .collect())
    }

    async fn manifest_at(&self, image: &Reference) -> Result<Bytes, Cause> {
        // The client checks the content against the digest asked for and the one announced.
        let get = || (self.client).pull_manifest_raw(image, &self.login.auth, &MANIFEST_TYPES);
        Ok(self.request(get).await?.0)
    }

    /// Reads no more than the size that the manifest gave. Only the registry is asked: the `urls`
    /// of a descriptor would let an image aim requests at any host.
    pub async fn blob(&self, digest: &Digest, size: u64) -> Result<Bytes, Cause> {
        let name = digest.to_string();
        let get = || async {
            let transfer = self.progress.start(size);
            let mut stream = (self.client.pull_blob_stream(&self.image, name.as_str())).await?;
            let mut content = Vec::new();
            while (content.len() as u64) < size
                && let Some(chunk) = stream.try_next().await?
            {
                transfer.advance(chunk.len());
                content.extend_from_slice(&chunk);
            }
            Ok(content)
        };
        let content = self.request(get).await?;
        if Digest::of(&content) != *digest {
            return Err(Cause::Mismatch(digest.clone()));
        }
        Ok(content.into())
    }

    pub async fn put_blob(&self, blob: &Bytes) -> Result<(), Cause> {
        let digest = Digest::of(blob).to_string();
        let put = || async {
            match self
                .client
                .push_blob(&self.image, blob.clone(), &digest)
                .await
            {
                // crane's registry stores a blob without saying where, and the client objects.
                Err(ClientError::RegistryNoLocationError)
                    if self.client.blob_exists(&self.image, &digest).await? =>
                {
                    Ok(())
                }
                outcome => outcome.map(drop),
            }
        };
        self.request(put).await
    }

    pub async fn put_manifest(&self, manifest: &Bytes) -> Result<(), Cause> {
        let put = || {
            let media_type = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
            (self.client).push_manifest_raw(&self.image, manifest.clone(), media_type)
        };
        self.request(put).await.map(drop)
    }

    async fn request<T, F>(&self, send: impl Fn() -> F) -> Result<T, Cause>
    where
        F: Future<Output = Result<T, ClientError>>,
    {
        retrying(|| send().map_err(|error| self.explain(error))).await
    }

    fn explain(&self, error: ClientError) -> Cause {
        let status = match &error {
            ClientError::UnauthorizedError { .. } | ClientError::AuthenticationFailure(_) => 401,
            ClientError::ServerError { code, .. } => *code,
            ClientError::RegistryError { envelope, .. } => {
                envelope.errors.first().map_or(400, |e| status_of(&e.code))
            }
            ClientError::RequestError(error) if is_stall(error) => {
                return Cause::Stalled(READ_TIMEOUT);
            }
            ClientError::RequestError(_) | ClientError::IoError(_) => {
                return connection_failure(&error);
            }
            _ => return Cause::Client(brief(&root_cause(&error))),
        };
        let message = brief(&match error {
            ClientError::ServerError { message, .. } => message,
            ClientError::AuthenticationFailure(message) => message,
            ClientError::RegistryError { envelope, .. } => {
                let messages = envelope.errors.into_iter().map(|error| error.message);
                messages.collect::<Vec<_>>().join("; ")
            }
            _ => "authentication required".to_owned(),
        });
        match status {
            401 | 403 => Cause::Unauthorized(format!("{}: {message}", self.login.if_refused)),
            404 => Cause::NotFound(message),
            _ => Cause::Status { status, message },
        }
    }
}

impl Network {
    fn client_config(
        &self,
        registry: &str,
        protocol: ClientProtocol,
        operation: RegistryOperation,
    ) -> ClientConfig {
        let certificate = |der: &Vec<u8>| Certificate {
            encoding: CertificateEncoding::Der,
            data: der.clone(),
        };
        let mut config = ClientConfig {
            protocol,
            extra_root_certificates: self.authorities.iter().map(certificate).collect(),
            accept_invalid_certificates: self.insecure,
            connect_timeout: Some(CONNECT_TIMEOUT),
            // The answer to an upload comes only when the upload is done.
            read_timeout: matches!(operation, RegistryOperation::Pull).then_some(READ_TIMEOUT),
            use_monolithic_push: true,
            user_agent: concat!("kitbag/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        if is_loopback(registry) {
            // A proxy's loopback is not ours. The client ignores the environment's proxies only
            // when it is given one, so it gets one that applies to no host.
            config.http_proxy = Some(format!("http://{registry}"));
            config.no_proxy = Some("*,0.0.0.0/0,::/0".to_owned());
        }
        config
    }
}

/// Makes an attempt, and again while it fails for a reason that may pass.
pub async fn retrying<T, F>(attempt: impl Fn() -> F) -> Result<T, Cause>
where
    F: Future<Output = Result<T, Cause>>,
{
    let mut pauses = RETRY_PAUSES.into_iter();
    loop {
        let cause = match attempt().await {
            Ok(answer) => return Ok(answer),
            Err(cause) => cause,
        };
        match pauses.next() {
            Some(pause) if cause.is_transient() => tokio::time::sleep(pause).await,
            _ => return Err(cause),
        }
    }
}

/// Whether a server has taken the connection, and then sent nothing for [`READ_TIMEOUT`].
pub fn is_stall(error: &reqwest::Error) -> bool {
    error.is_timeout() && !error.is_connect()
}

fn new_client(config: ClientConfig) -> Result<Client, Cause> {
    let build = |config| Client::try_from(config).map_err(|error| Cause::Tls(root_cause(&error)));
    // On a system with no CA certificates, a client that has its own panics; any other says why.
    if !config.extra_root_certificates.is_empty() {
        build(ClientConfig::default())?;
    }
    build(config)
}

/// The client keeps the registry's error code, but not the HTTP status that came with it.
fn status_of(code: &OciErrorCode) -> u16 {
    use OciErrorCode::*;
    match code {
        Unauthorized => 401,
        Denied => 403,
        BlobUnknown | ManifestUnknown | NameUnknown | NotFound => 404,
        Toomanyrequests => 429,
        _ => 400,
    }
}

/// rustls's error lies inside `io::Error`s, which hide it from `source`; only its text gets out.
fn connection_failure(error: &ClientError) -> Cause {
    let text = brief(&root_cause(error));
    if text.contains(CA_AS_SERVER) {
        Cause::CaAsServer
    } else if text.contains("invalid peer certificate") {
        Cause::Untrusted(text)
    } else if text.contains("received corrupt message") || text.contains("tls handshake eof") {
        Cause::NoTls(text)
    } else {
        Cause::Unreachable(text)
    }
}

/// The innermost cause. The outer ones add only the URL, which after a redirect is a signed one.
pub fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.last().unwrap_or(error).to_string()
}

/// A server's text as one short line.
pub fn brief(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().take(100).collect();
    words.join(" ").chars().take(400).collect()
}

fn host_of(registry: &str) -> &str {
    match registry.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => registry,
    }
}

pub fn is_loopback(registry: &str) -> bool {
    let host = host_of(registry).trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_hosts_may_fall_back_to_plain_http() {
        for registry in ["localhost", "localhost:5000", "127.0.0.2:80", "[::1]:5000"] {
            assert!(is_loopback(registry), "{registry}");
        }
        for registry in ["localhost.test", "127.0.0.1.test:5000", "192.0.2.1"] {
            assert!(!is_loopback(registry), "{registry}");
        }
    }
}
