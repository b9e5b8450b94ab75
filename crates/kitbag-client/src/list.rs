//! Lists the objects of a collection, at once or page by page.

use std::marker::PhantomData;

use kitbag_plan::object::escape;
use kube::api::ObjectMeta;
use kube::core::metadata::ListMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Result;
use crate::request::{Client, JSON, MetadataOnly, with_query};

const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Deserialize)]
struct Page<T> {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

/// A list that requests each page only when it is asked for.
pub struct Pages<'a, T> {
    client: &'a Client,
    path: String,
    accept: &'static str,
    /// The token of the next page, which is empty for the first and `None` after the last.
    token: Option<String>,
    item: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Pages<'_, T> {
    pub fn is_done(&self) -> bool {
        self.token.is_none()
    }

    pub async fn next(&mut self) -> Result<Option<Vec<T>>> {
        let Some(token) = &self.token else {
            return Ok(None);
        };
        let path = format!("{}&continue={}", self.path, escape(token));
        let page: Page<T> = self.client.read(&path, self.accept).await?.parse()?;
        self.token = page.metadata.continue_.filter(|token| !token.is_empty());
        Ok(Some(page.items.unwrap_or_default()))
    }
}

impl Client {
    pub fn list(&self, collection: &str, limit: usize) -> Pages<'_, Value> {
        self.pages(collection, JSON, limit)
    }

    pub fn list_metadata(&self, collection: &str, limit: usize) -> Pages<'_, MetadataOnly> {
        self.pages(collection, METADATA_LIST, limit)
    }

    fn pages<T>(&self, collection: &str, accept: &'static str, limit: usize) -> Pages<'_, T> {
        Pages {
            client: self,
            path: with_query(collection, &format!("limit={limit}")),
            accept,
            token: Some(String::new()),
            item: PhantomData,
        }
    }

    /// The metadata of every object that matches a label selector. An empty one matches all.
    pub async fn select_metadata(
        &self,
        collection: &str,
        selector: &str,
    ) -> Result<Vec<ObjectMeta>> {
        let query = format!("{collection}?labelSelector={}", escape(selector));
        let (mut pages, mut all) = (self.list_metadata(&query, 500), Vec::new());
        while let Some(page) = pages.next().await? {
            all.extend(page.into_iter().map(|item| item.metadata));
        }
        Ok(all)
    }

    /// Lists in one request the objects that match a selector. `by` is `label` or `field`.
    pub async fn select<T: DeserializeOwned>(
        &self,
        collection: &str,
        by: &str,
        selector: &str,
    ) -> Result<Vec<T>> {
        let path = format!("{collection}?{by}Selector={}", escape(selector));
        let page = self.get_as::<Page<T>>(&path).await?;
        Ok(page.and_then(|page| page.items).unwrap_or_default())
    }
}
