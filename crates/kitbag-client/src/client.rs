//! Requests to the API server, each with a deadline, as the controller or as someone else.
//!
//! Replies come back as text, because kube logs the whole body of one that it cannot decode, and
//! that body may be a Secret.

use http::{Method, Request, header};
use kube::api::ObjectMeta;
use kube::core::{Status, metadata::ListMeta};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::gate::WritePermit;
use crate::transport;
use crate::turns::Turns;
use kitbag_plan::fields::MANAGER;
use kitbag_plan::id::{Address, escape};
use kitbag_plan::mask::Mask;
use kitbag_plan::order::is_built_in;
use kitbag_yaml::printable_json;

/// The field manager of all writes but those of a bundle's objects. A bundle may hold instances, and
/// what their own controller or `kitbag suspend` writes to them must not count as the bundle's.
const API_MANAGER: &str = "kitbag-api";
const JSON: &str = "application/json";
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server's answer, and its message as it may be shown.
    #[error("{1}")]
    Refused(Box<Status>, String),
    #[error("the API server does not serve this kind in this version")]
    NotServed,
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    /// Has no detail, which could quote the reply.
    #[error("the API server's reply has an unexpected form")]
    Malformed,
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status, _) => Some(status.code),
            _ => None,
        }
    }

    /// Whether a precondition failed or the name is taken, so that a fresh look is called for.
    pub fn is_race(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn is_missing_namespace(&self) -> bool {
        matches!(self, Self::Refused(status, _) if status.code == 404
            && status.details.as_ref().is_some_and(|details| details.kind == "namespaces"))
    }

    /// Whether a create lacks only a port, an address or quota, which its predecessor may hold.
    pub fn is_taken_by_original(&self) -> bool {
        matches!(self, Self::Refused(status, _) if status.message.contains("already allocated")
            || status.message.contains("exceeded quota"))
    }

    pub fn is_immutable(&self) -> bool {
        let phrases = [
            "immutable",
            "may not be changed",
            "may not change",
            "cannot change",
            "are forbidden",
        ];
        self.code() == Some(422) && phrases.iter().any(|phrase| self.says(phrase))
    }

    pub fn is_repeated_key(&self) -> bool {
        self.says("duplicate entries for key")
    }

    /// Whether the server's message, before any masking, has this phrase.
    pub fn says(&self, phrase: &str) -> bool {
        matches!(self, Self::Refused(status, _) if status.message.contains(phrase))
    }

    pub fn is_webhook_down(&self) -> bool {
        matches!(self, Self::Refused(status, _) if status.message.contains("failed calling webhook")
            || status.message.contains("conversion webhook for"))
    }

    /// Whether a request for a kind of this group failed through the API server or the way to it,
    /// and not through something that serves this kind alone.
    pub fn is_outage(&self, group: &str) -> bool {
        match self.code() {
            Some(503) => is_built_in(group),
            Some(401 | 408 | 429 | 500..) => !self.is_webhook_down(),
            Some(_) => false,
            None => !matches!(self, Self::NotServed),
        }
    }

    /// Whether the same request may succeed later with nobody's help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(status, _) => {
                (matches!(status.code, 401 | 404 | 405 | 408..=410 | 429 | 500..)
                    && !self.is_missing_namespace())
                    || status.message.contains("because it is being terminated")
                    || status.message.contains("error looking up service account")
            }
            _ => true,
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            // The 404 for an object names it; the one for a path does not.
            kube::Error::Api(status)
                if status.code == 404
                    && status
                        .details
                        .as_ref()
                        .is_none_or(|details| details.name.is_empty()) =>
            {
                Self::NotServed
            }
            kube::Error::Api(status) => {
                let shown = status.message.clone();
                Self::Refused(status, shown)
            }
            error => Self::Unreachable(format!("{:#}", anyhow::Error::new(error))),
        }
    }
}

/// A reply's JSON.
pub struct Reply {
    text: String,
    /// What the server warned of, as it may be shown.
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_str(&self.text).map_err(|_| Error::Malformed)
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

/// One page of a list.
#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
pub struct Page<T> {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

impl<T> Page<T> {
    /// The items, and the token of the next page if there is one.
    pub fn into_parts(self) -> (Vec<T>, Option<String>) {
        let next = self.metadata.continue_.filter(|token| !token.is_empty());
        (self.items.unwrap_or_default(), next)
    }
}

/// Any object, read for its metadata.
#[derive(Deserialize)]
pub struct MetadataOnly {
    #[serde(default)]
    pub metadata: ObjectMeta,
}

#[derive(Clone)]
pub struct Client {
    inner: kube::Client,
    /// For the requests that kube makes itself.
    persistent: kube::Client,
    user: Option<String>,
    manager: &'static str,
    mask: Mask,
    dry_run: bool,
    gate: WritePermit,
    turns: Turns,
}

impl Client {
    pub fn new(inner: kube::Client) -> Self {
        Self {
            persistent: transport::persistent(inner.clone()),
            inner,
            user: None,
            manager: API_MANAGER,
            mask: Mask::default(),
            dry_run: false,
            gate: WritePermit::default(),
            turns: Turns::default(),
        }
    }

    /// A client whose writes wait while the gate is closed.
    pub fn behind(self, gate: WritePermit) -> Self {
        Self { gate, ..self }
    }

    pub fn as_service_account(&self, namespace: &str, name: &str) -> Self {
        Self {
            user: Some(format!("system:serviceaccount:{namespace}:{name}")),
            ..self.clone()
        }
    }

    /// A client whose writes count as a bundle's, so that a later apply drops what it leaves out.
    pub fn for_bundle(&self) -> Self {
        Self {
            manager: MANAGER,
            ..self.clone()
        }
    }

    /// A client that masks the server's refusals and warnings.
    pub fn masking(&self, mask: Mask) -> Self {
        Self {
            mask,
            ..self.clone()
        }
    }

    /// A client whose creates, updates and patches the server answers, but does not store.
    pub fn dry_run(&self) -> Self {
        Self {
            dry_run: true,
            ..self.clone()
        }
    }

    /// Whom this client impersonates.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// For watches and discovery. A write through it would not wait at the gate.
    pub fn kube(&self) -> &kube::Client {
        &self.persistent
    }

    /// `None` if there is no such object.
    pub async fn get(&self, path: &str) -> Result<Option<Reply>, Error> {
        absent_is_none(
            self.send(Method::GET, path, (header::ACCEPT, JSON), None)
                .await,
        )
    }

    /// `None` if there is no such object.
    pub async fn get_metadata(&self, path: &str) -> Result<Option<ObjectMeta>, Error> {
        let reply = self.send(Method::GET, path, (header::ACCEPT, METADATA), None);
        let head = absent_is_none(reply.await)?.map(|reply| reply.parse::<MetadataOnly>());
        Ok(head.transpose()?.map(|head| head.metadata))
    }

    /// The metadata of all objects of a collection that the label selector, if not empty, takes.
    pub async fn select_metadata(
        &self,
        collection: &str,
        selector: &str,
    ) -> Result<Vec<ObjectMeta>, Error> {
        let query = format!("{collection}?labelSelector={}", escape(selector));
        let (mut all, mut token) = (Vec::new(), None);
        loop {
            let page = self.list_metadata(&query, 500, token.as_deref()).await?;
            let heads;
            (heads, token) = page.into_parts();
            all.extend(heads.into_iter().map(|head| head.metadata));
            if token.is_none() {
                return Ok(all);
            }
        }
    }

    pub async fn list(
        &self,
        collection: &str,
        limit: usize,
        token: Option<&str>,
    ) -> Result<Page<Value>, Error> {
        self.page(collection, JSON, limit, token).await
    }

    pub async fn list_metadata(
        &self,
        collection: &str,
        limit: usize,
        token: Option<&str>,
    ) -> Result<Page<MetadataOnly>, Error> {
        self.page(collection, METADATA_LIST, limit, token).await
    }

    async fn page<T: DeserializeOwned>(
        &self,
        collection: &str,
        accept: &str,
        limit: usize,
        token: Option<&str>,
    ) -> Result<Page<T>, Error> {
        let token = escape(token.unwrap_or_default());
        let path = with_query(collection, &format!("limit={limit}&continue={token}"));
        self.send(Method::GET, &path, (header::ACCEPT, accept), None)
            .await?
            .parse()
    }

    /// Fails if the object exists. Unknown fields are refused, as a later apply would refuse them.
    pub async fn create(&self, collection: &str, object: &Value) -> Result<Reply, Error> {
        let path = format!(
            "{collection}?fieldValidation=Strict&fieldManager={}",
            self.manager
        );
        self.write(Method::POST, &path, JSON, object).await
    }

    pub async fn try_create(&self, collection: &str, object: &Value) -> Result<(), Error> {
        let path = format!("{collection}?fieldValidation=Strict&dryRun=All");
        self.write(Method::POST, &path, JSON, object)
            .await
            .map(drop)
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<Reply, Error> {
        self.write(
            Method::PUT,
            &format!("{path}?fieldManager={}", self.manager),
            JSON,
            object,
        )
        .await
    }

    pub async fn apply(&self, address: &Address, object: &Value) -> Result<Reply, Error> {
        let path = format!("{}?force=true&fieldManager={MANAGER}", address.path());
        self.write(Method::PATCH, &path, "application/apply-patch+yaml", object)
            .await
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Reply, Error> {
        let path = format!("{path}?fieldManager={}", self.manager);
        self.write(Method::PATCH, &path, "application/merge-patch+json", patch)
            .await
    }

    pub async fn json_patch(&self, path: &str, patch: &Value) -> Result<Reply, Error> {
        let path = format!("{path}?fieldManager={}", self.manager);
        self.write(Method::PATCH, &path, "application/json-patch+json", patch)
            .await
    }

    /// `None` if there was no such object.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<Option<Reply>, Error> {
        absent_is_none(self.write(Method::DELETE, path, JSON, options).await)
    }

    pub async fn delete_labelled(&self, collection: &str, selector: &str) -> Result<(), Error> {
        let path = format!("{collection}?labelSelector={}", escape(selector));
        self.write(Method::DELETE, &path, JSON, &json!({}))
            .await
            .map(drop)
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Reply, Error> {
        let dry = self.dry_run.then(|| with_query(path, "dryRun=All"));
        self.send(
            method,
            dry.as_deref().unwrap_or(path),
            (header::CONTENT_TYPE, content_type),
            Some(body),
        )
        .await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        (name, value): (header::HeaderName, &str),
        body: Option<&Value>,
    ) -> Result<Reply, Error> {
        let mut request = Request::builder()
            .method(method)
            .uri(path)
            .header(name, value);
        if let Some(user) = &self.user {
            request = request.header("Impersonate-User", user);
        }
        // The server reads an apply as YAML, which takes some characters only as escapes.
        let body = body.map(|body| printable_json(&body.to_string()).into_bytes());
        let request = request
            .body(body.unwrap_or_default().into())
            .map_err(kube::Error::HttpError)?;
        // Boxed, or every future that makes a request would carry kube's large one inline.
        let sending = Box::pin(transport::text(&self.inner, &self.gate, request));
        match self.turns.take(sending).await.map_err(Error::from) {
            Ok((text, warnings)) => {
                let warnings = warnings.iter().map(|it| self.mask.apply(it)).collect();
                Ok(Reply { text, warnings })
            }
            Err(Error::Refused(status, said)) => {
                Err(Error::Refused(status, self.mask.apply(&said)))
            }
            Err(error) => Err(error),
        }
    }
}

fn with_query(path: &str, query: &str) -> String {
    let separator = if path.contains('?') { '&' } else { '?' };
    format!("{path}{separator}{query}")
}

fn absent_is_none(result: Result<Reply, Error>) -> Result<Option<Reply>, Error> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        result => result.map(Some),
    }
}
