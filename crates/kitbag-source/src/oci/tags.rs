//! Lists the tags of a repository in a registry, over all its pages.
//!
//! oci-client hides the `Link` header, which at some registries is the only way to the next page.

use std::collections::{BTreeSet, HashSet};

use http::{HeaderMap, Method, header};
use kitbag_types::Size;
use reqwest::{Response, Url};

use super::client::RegistryClient;
use crate::error::Cause;
use crate::http::next_chunk;

/// The largest page size that Amazon ECR accepts.
const PAGE: usize = 1000;
/// The size of all pages together, which is enough for several hundred thousand tags.
const MAX_LIST: Size = Size(32 << 20);

#[derive(serde::Deserialize)]
struct Page {
    tags: Option<Vec<String>>,
}

/// All tags of the repository. Fails if the list cannot be read to its end.
pub async fn list(registry: &RegistryClient) -> Result<Vec<String>, Cause> {
    let http = registry.http("tags/list").await?;
    let (mut tags, mut seen, mut room) = (BTreeSet::new(), HashSet::new(), MAX_LIST.0);
    let mut next = Some(page_after(&http.base, None));
    while let Some(url) = next {
        if !seen.insert(url.clone()) {
            return Err(unusable("its pages form a loop"));
        }
        let mut response = (http.send(Method::GET, &url, &HeaderMap::new(), None)).await?;
        let page = read_page(&mut response, &mut room).await?;
        // The specification lets a registry leave the link out, so a full page also means that more may follow.
        let last = (page.last()).filter(|last| page.len() == PAGE && !tags.contains(*last));
        // A link is relative to where the redirects ended.
        next = linked_page(response.url(), response.headers())
            .or_else(|| Some(page_after(&http.base, Some(last?))));
        tags.extend(page);
    }
    Ok(tags.into_iter().collect())
}

async fn read_page(response: &mut Response, room: &mut u64) -> Result<Vec<String>, Cause> {
    let mut json = Vec::new();
    while let Some(chunk) = next_chunk(response).await? {
        let too_long = || unusable(format_args!("it is longer than {MAX_LIST}"));
        *room = room.checked_sub(chunk.len() as u64).ok_or_else(too_long)?;
        json.extend_from_slice(&chunk);
    }
    let page: Page = serde_json::from_slice(&json).map_err(unusable)?;
    Ok(page.tags.unwrap_or_default())
}

fn unusable(why: impl std::fmt::Display) -> Cause {
    Cause::Client(format!("the registry's list is not usable: {why}"))
}

fn page_after(list: &Url, last: Option<&str>) -> Url {
    let mut url = list.clone();
    (url.query_pairs_mut().append_pair("n", &PAGE.to_string()))
        .extend_pairs(last.map(|last| ("last", last)));
    url
}

/// The link's host is ignored: a registry behind a proxy names one that only the proxy can reach.
fn linked_page(present: &Url, headers: &HeaderMap) -> Option<Url> {
    let values = headers.get_all(header::LINK).iter();
    let links = values.flat_map(|value| value.to_str().unwrap_or_default().split('<'));
    let is_next = |parameters: &str| parameters.replace(['"', ' '], "").contains("rel=next");
    let (target, _) = (links.filter_map(|link| link.split_once('>')))
        .find(|(_, parameters)| is_next(parameters))?;
    let (target, mut next) = (present.join(target).ok()?, present.clone());
    next.set_path(target.path());
    next.set_query(target.query());
    Some(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_on_the_same_host_however_the_link_spells_it() {
        let present = Url::parse("https://r.test/v2/a/tags/list?n=2").unwrap();
        let second = Some("https://r.test/v2/a/tags/list?last=b,c");
        for (link, expected) in [
            (r#"</v2/a/tags/list?last=b,c>; rel="next""#, second),
            ("<?last=b,c>;rel=next", second),
            (
                "<http://inner.test:81/v2/a/tags/list?last=b,c>; rel=next",
                second,
            ),
            (r#"<?x>; rel="prev", <?last=b,c>; rel="next""#, second),
            (r#"<?x>; rel="prev""#, None),
        ] {
            let headers = HeaderMap::from_iter([(header::LINK, link.parse().unwrap())]);
            let next = linked_page(&present, &headers);
            assert_eq!(next.as_ref().map(Url::as_str), expected, "{link}");
        }
    }
}
