//! Charts in a Helm repository: a web server with an `index.yaml` that says where each one is.
//!
//! A chart's digest is that of its archive, also where the index points into an OCI registry.

mod index;
mod sieve;

use bytes::Bytes;
use reqwest::Url;
use serde_json::json;

pub use self::index::Fault;
use self::index::Release;
use self::sieve::Sieve;
use super::error::Cause;
use super::images::Pull;
use super::web::{Access, Login, Web, web_url};
use super::{Credentials, Fetcher, Pin, Pulled, blocking, layers};
use kitbag_types::Digest;
use kitbag_types::Size;
use kitbag_types::without_secrets;

const MAX_INDEX: Size = Size(128 << 20);

pub struct Chart {
    pub repository: String,
    pub name: String,
    /// A version or a range. The default is the newest release.
    pub version: Option<String>,
}

impl Chart {
    pub(super) async fn fetch(
        &self,
        images: &Fetcher,
        access: &Access,
        pin: Option<&Pin>,
    ) -> Result<Pulled, Cause> {
        let pinned = pin.map(|pin| &pin.digest);
        let resolved = pin.and_then(|pin| pin.revision.as_deref());
        if let Some((version, pulled)) = resolved.zip(images.cached_archive(pinned).await?) {
            return Ok(versioned(pulled, version));
        }
        let (web, releases) = self.releases(images, access).await?;
        let release = index::choose(&releases, resolved.or(self.version.as_deref()))?;
        let (url, mut stated) = (release.url()?, release.digest());
        let archive = if url.starts_with("oci://") {
            let pull = from_registry(images, access, &web, url, &release.version);
            let (manifest, archive) = pull.await.map_err(|cause| cause.at(url))?;
            // Publishers differ in which of the two digests they put in the index.
            stated.take_if(|stated| *stated == manifest);
            archive
        } else {
            let url = locate(web.home(), url)?;
            let download = images.download_archive(&web, &url);
            download.await.map_err(|cause| cause.at(url.as_str()))?
        };
        let stated = stated
            .as_ref()
            .map(|digest| (digest, "the one in the index"));
        let pulled = images.accept_archive(archive, stated, pinned).await?;
        Ok(versioned(pulled, &release.version))
    }

    pub(super) async fn resolve(&self, images: &Fetcher, access: &Access) -> Result<String, Cause> {
        let (_, releases) = self.releases(images, access).await?;
        Ok(index::choose(&releases, self.version.as_deref())?
            .version
            .clone())
    }

    pub(super) async fn versions(
        &self,
        images: &Fetcher,
        access: &Access,
    ) -> Result<Vec<String>, Cause> {
        let (_, releases) = self.releases(images, access).await?;
        Ok(releases.into_iter().map(|it| it.version).collect())
    }

    async fn releases(
        &self,
        images: &Fetcher,
        access: &Access,
    ) -> Result<(Web, Vec<Release>), Cause> {
        let web = Web::open(&images.network, &self.repository, access).await?;
        let url = locate(web.home(), "index.yaml")?;
        let download = web.download(&url, MAX_INDEX.0, || Sieve::new(&self.name));
        let sieve = download.await.map_err(|cause| cause.at("index.yaml"))?;
        let (text, name) = (sieve.ok_or(Fault::TooLarge(MAX_INDEX))?, self.name.clone());
        let read = move || Ok(index::releases(&text.finish(), &name)?);
        Ok((web, blocking(read).await?))
    }
}

impl Cause {
    fn at(self, url: &str) -> Self {
        Self::At(without_secrets(url), Box::new(self))
    }
}

fn versioned(pulled: Pulled, version: &str) -> Pulled {
    Pulled {
        revision: version.to_owned(),
        version: Some(version.to_owned()),
        ..pulled
    }
}

/// As in Helm, a relative URL starts inside the repository's folder, and inherits its query, which
/// may be a token.
fn locate(repository: &Url, link: &str) -> Result<Url, Cause> {
    let mut folder = repository.clone();
    folder.set_path(&format!("{}/", repository.path().trim_end_matches('/')));
    let mut url = web_url(folder.join(link))?;
    let is_relative = Url::parse(link).is_err() && url.origin() == repository.origin();
    if is_relative && url.query().is_none() {
        url.set_query(repository.query());
    }
    Ok(url)
}

/// The digest of a chart's manifest, and its archive.
async fn from_registry(
    images: &Fetcher,
    access: &Access,
    web: &Web,
    url: &str,
    version: &str,
) -> Result<(Digest, Bytes), Cause> {
    let place = url.trim_start_matches("oci://");
    let (registry, path) = place.split_once('/').unwrap_or((place, ""));
    let reference = if path.contains([':', '@']) {
        place.to_owned()
    } else {
        format!("{place}:{version}")
    };
    let origin = Url::parse(&format!("{}://{registry}", web.home().scheme()));
    let own = origin.ok().filter(|origin| web.is_home(origin));
    let credentials = match own.as_ref().and_then(|origin| web.login_for(origin)) {
        Some(Login { username, password }) => {
            let config = json!({registry: {"username": username, "password": password}});
            Credentials::DockerConfig(config.to_string().into_bytes())
        }
        None => Credentials::Docker,
    };
    // Another registry gets Docker's login, so an index must not switch off its certificate's check.
    let images = images.trusting(&Access {
        insecure: access.insecure && own.is_some(),
        ..access.clone()
    });
    let pull = Pull::new(&images, &reference, &credentials)?;
    let (digest, manifest, _) = pull.resolve(None).await?;
    let layers = layers::select(manifest.layers.unwrap_or_default(), images.limits)?;
    let Ok([layer]) = <[_; 1]>::try_from(layers) else {
        return Err(Cause::Image("a chart has one layer of files".to_owned()));
    };
    Ok((digest, pull.layer(layer).await?.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_start_in_the_repository_and_only_relative_ones_get_its_query() {
        for (repository, link, expected) in [
            ("https://a.test", "x.tgz", "https://a.test/x.tgz"),
            (
                "https://a.test/r",
                "c/x+1.tgz",
                "https://a.test/r/c/x+1.tgz",
            ),
            (
                "https://a.test/r%2Fs//",
                "x.tgz",
                "https://a.test/r%2Fs/x.tgz",
            ),
            (
                "https://a.test/r/?t=1",
                "../x.tgz",
                "https://a.test/x.tgz?t=1",
            ),
            (
                "https://a.test/r?t=1",
                "/x.tgz?u=2",
                "https://a.test/x.tgz?u=2",
            ),
            (
                "https://a.test/r?t=1",
                "//b.test/x.tgz",
                "https://b.test/x.tgz",
            ),
            (
                "https://a.test/r?t=1",
                "http://a.test/x.tgz",
                "http://a.test/x.tgz",
            ),
        ] {
            let url = locate(&repository.parse().unwrap(), link).unwrap();
            assert_eq!(url.as_str(), expected);
        }
        assert!(locate(&"https://a.test".parse().unwrap(), "file:///x.tgz").is_err());
    }
}
