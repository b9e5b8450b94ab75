//! Fetches a tar archive from a URL.

use bytes::Bytes;
use kitbag_bundle::Limits;
use kitbag_bundle::archive::{BLOCK, is_archive};
use kitbag_types::Digest;
use reqwest::Url;

use crate::auth::Access;
use crate::error::Cause;
use crate::fetcher::{Fetcher, Format, Pulled};
use crate::http::HttpClient;

/// `stated` is the digest that the user expects, and `pinned` that of an earlier fetch.
pub async fn fetch(
    fetcher: &Fetcher,
    access: &Access,
    url: &str,
    stated: Option<Digest>,
    pinned: Option<&Digest>,
) -> Result<Pulled, Cause> {
    if let Some(digest) = pinned
        && let Some(pulled) = fetcher.cached(digest, Format::Archive).await?
    {
        return Ok(pulled);
    }
    let http = HttpClient::open(&fetcher.network, url, access).await?;
    let archive = download(&http, &http.base, fetcher.limits).await?;
    let stated = stated.map(|digest| (digest, "the one asked for"));
    fetcher
        .accept(archive, pinned, stated, Format::Archive)
        .await
}

/// Stops as soon as the first block shows that the download is not an archive.
pub async fn download(http: &HttpClient, url: &Url, limits: Limits) -> Result<Bytes, Cause> {
    let download = http.download(url, limits.packed(), Vec::new, |content, chunk| {
        content.extend_from_slice(chunk);
        let may_be_archive = (content.len() as u64) < BLOCK || is_archive(content);
        may_be_archive.then_some(()).ok_or(Cause::NotArchive)
    });
    let too_large = kitbag_bundle::Error::TooLarge(limits.size);
    require_archive(download.await?.ok_or(too_large)?.into())
}

pub fn require_archive(content: Bytes) -> Result<Bytes, Cause> {
    (Some(content).filter(|content| is_archive(content))).ok_or(Cause::NotArchive)
}
