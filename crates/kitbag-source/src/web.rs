//! Requests to web servers, for archives, Helm repositories and git.
//!
//! A login belongs to the scheme, host and port of the URL that the user wrote, and goes nowhere
//! else, whether a redirect or an index points there. No error holds a URL's login or query.

use std::io::Write;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, header};
use percent_encoding::percent_decode_str;
use reqwest::{Certificate, Client, Response, Url};

use super::error::Cause;
use super::progress::Progress;
use super::session::{
    CA_AS_SERVER, CONNECT_TIMEOUT, READ_TIMEOUT, brief, is_loopback, is_stall, retrying, root_cause,
};
use super::{Network, blocking};

const MAX_REDIRECTS: usize = 10;

/// How to log in to a server, and how to know it.
#[derive(Clone, Default)]
pub struct Access {
    /// For HTTP. It takes the place of a login in the URL.
    pub login: Option<Login>,
    /// Private keys for SSH, in the order in which to try them.
    pub ssh_keys: Vec<Vec<u8>>,
    /// The content of a `known_hosts` file.
    pub known_hosts: Option<Vec<u8>>,
    /// CA certificates in DER, trusted besides those of the [`Network`].
    pub authorities: Vec<Vec<u8>>,
    /// Accept any TLS certificate or SSH host key.
    pub insecure: bool,
}

#[derive(Clone)]
pub struct Login {
    pub username: String,
    pub password: String,
}

/// A conversation that starts at one URL.
#[derive(Clone)]
pub struct Web {
    client: Client,
    home: Url,
    login: Option<Login>,
    /// Sent in place of the login, and to no other place.
    token: Option<String>,
    progress: Progress,
}

impl Web {
    pub async fn open(network: &Network, url: &str, access: &Access) -> Result<Self, Cause> {
        let mut home = web_url(Url::parse(url))?;
        let in_url = take_login(&mut home);
        let mut builder = Client::builder()
            .user_agent(concat!("kitbag/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            .tls_danger_accept_invalid_certs(access.insecure || network.insecure);
        if home.host_str().is_some_and(is_loopback) {
            // A proxy's loopback is not ours.
            builder = builder.no_proxy();
        }
        let unusable = |error: reqwest::Error| Cause::Tls(root_cause(&error));
        let authorities = (network.authorities.iter().chain(&access.authorities))
            .map(|der| Certificate::from_der(der).map_err(unusable))
            .collect::<Result<Vec<_>, _>>()?;
        // This reads the system's certificates.
        let build = move || (builder.tls_certs_merge(authorities).build()).map_err(unusable);
        Ok(Self {
            client: blocking(build).await?,
            home,
            login: access.login.clone().or(in_url),
            token: None,
            progress: network.progress.clone(),
        })
    }

    #[must_use]
    pub fn bearing(self, token: Option<String>) -> Self {
        Self { token, ..self }
    }

    /// The URL that it was opened with, without its login.
    pub fn home(&self) -> &Url {
        &self.home
    }

    /// Whether a URL is on the server that the user named.
    pub fn is_home(&self, url: &Url) -> bool {
        shares_login(&self.home, url)
    }

    /// The login, if it may be sent to this URL.
    pub fn login_for(&self, url: &Url) -> Option<&Login> {
        (self.login.as_ref()).filter(|_| self.is_home(url))
    }

    /// Downloads a file into a sink, unless it is larger than `limit`. Each attempt has a new sink.
    pub async fn download<W: Write>(
        &self,
        url: &Url,
        limit: u64,
        new_sink: impl Fn() -> W,
    ) -> Result<Option<W>, Cause> {
        retrying(|| async {
            let mut response = (self.follow(Method::GET, url, &HeaderMap::new(), None)).await?;
            let announced = response.content_length().unwrap_or(0);
            if announced > limit {
                return Ok(None);
            }
            let transfer = self.progress.start(announced);
            let (mut sink, mut size) = (new_sink(), 0);
            while let Some(chunk) = next_chunk(&mut response).await? {
                size += chunk.len() as u64;
                if size > limit {
                    return Ok(None);
                }
                transfer.advance(chunk.len());
                sink.write_all(&chunk)?;
            }
            Ok(Some(sink))
        })
        .await
    }

    /// Sends a request, and again while it fails for a reason that may pass. The answer is a
    /// success, and its `url` is where the redirects ended. Read it with [`next_chunk`].
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: &HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Cause> {
        retrying(|| self.follow(method.clone(), url, headers, body.clone())).await
    }

    async fn follow(
        &self,
        method: Method,
        url: &Url,
        headers: &HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Cause> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.client.request(method.clone(), url.clone());
            request = request.headers(headers.clone());
            if let Some(token) = self.token.as_ref().filter(|_| self.is_home(&url)) {
                request = request.bearer_auth(token);
            } else if let Some(Login { username, password }) = self.login_for(&url) {
                request = request.basic_auth(username, Some(password));
            }
            if let Some(body) = &body {
                request = request.body(body.clone());
            }
            let response = request.send().await.map_err(connection_failure)?;
            let (status, location) = (response.status(), response.headers().get(header::LOCATION));
            match location.filter(|_| status.is_redirection()) {
                Some(to) => url = web_url(url.join(&String::from_utf8_lossy(to.as_bytes())))?,
                None if status.is_success() => return Ok(response),
                None => return Err(self.refusal(status, &url)),
            }
        }
        Err(Cause::Redirects(MAX_REDIRECTS))
    }

    /// The answer's body is left out, because servers quote the request in it.
    fn refusal(&self, status: StatusCode, url: &Url) -> Cause {
        let server = url.origin().ascii_serialization();
        if !matches!(status.as_u16(), 401 | 403) {
            return Cause::Answer { server, status };
        }
        let why = match (&self.login, self.login_for(url)) {
            (_, Some(_)) => "refused the credentials",
            (Some(_), None) => "wants credentials, and those given are for another host",
            (None, None) => "wants credentials, and none are given",
        };
        Cause::Unauthorized(format!("{server} {why} ({status})"))
    }
}

/// The next part of an answer's body. It fails if the server stands still.
pub async fn next_chunk(response: &mut Response) -> Result<Option<Bytes>, Cause> {
    response.chunk().await.map_err(connection_failure)
}

pub fn web_url(parsed: Result<Url, impl ToString>) -> Result<Url, Cause> {
    let url = parsed.map_err(|error| Cause::Url(error.to_string()))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err(Cause::Url("its scheme is not https or http".to_owned())),
    }
}

fn take_login(url: &mut Url) -> Option<Login> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = Login {
        username: decode(url.username()),
        password: decode(url.password().unwrap_or_default()),
    };
    url.set_username("").and(url.set_password(None)).ok()?;
    (!login.username.is_empty() || !login.password.is_empty()).then_some(login)
}

/// The same origin, or the step from HTTP up to HTTPS on their usual ports.
fn shares_login(home: &Url, url: &Url) -> bool {
    let upgraded = url.scheme() == "https" && home.port().is_none() && url.port().is_none();
    home.origin() == url.origin() || (upgraded && home.host() == url.host())
}

fn connection_failure(error: reqwest::Error) -> Cause {
    if is_stall(&error) {
        return Cause::Stalled(READ_TIMEOUT);
    }
    let text = brief(&root_cause(&error.without_url()));
    if text.contains(CA_AS_SERVER) {
        Cause::CaAsServer
    } else if text.contains("invalid peer certificate") {
        Cause::UntrustedServer(text)
    } else {
        Cause::Connection(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn login_stays_with_its_scheme_host_and_port() {
        for (home, url, expected) in [
            ("https://a.test/x", "https://A.test:443/y?z", true),
            ("http://a.test", "https://a.test", true),
            ("https://a.test", "http://a.test", false),
            ("https://a.test:8443", "http://a.test:8443", false),
            ("https://a.test", "https://a.test:8443", false),
            ("http://a.test:8080", "https://a.test", false),
            ("https://a.test", "https://cdn.a.test", false),
            ("https://a.test", "https://a.test@b.test", false),
        ] {
            let shared = shares_login(&home.parse().unwrap(), &url.parse().unwrap());
            assert_eq!(shared, expected, "{home} to {url}");
        }
    }
}
