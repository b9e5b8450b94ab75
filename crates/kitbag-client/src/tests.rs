//! Pins the method, URL and media type of each kind of request.

use std::sync::Arc;

use http::{Request, Response};
use kitbag_plan::Address;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Client, Error};

#[tokio::test]
async fn each_request_has_its_url_and_media_type() -> Result<(), Error> {
    let sent = Arc::new(Mutex::new(Vec::new()));
    let log = sent.clone();
    let server = tower::service_fn(move |request: Request<Body>| {
        let (method, uri, headers) = (
            request.method(),
            request.uri().to_string(),
            request.headers(),
        );
        let media_type = headers
            .get("accept")
            .or(headers.get("content-type"))
            .unwrap();
        let media_type = media_type.to_str().unwrap().replace("application/", "");
        log.lock().push(format!("{method} {uri} {media_type}"));
        let token = if uri.ends_with("continue=") { "a=" } else { "" };
        let reply = json!({"metadata": {"continue": token}, "items": [{}]});
        async move { Ok::<_, kube::Error>(Response::new(Body::from(reply.to_string().into_bytes()))) }
    });
    let (client, body) = (Client::new(kube::Client::new(server, "default")), json!({}));
    client.get("/o").await?;
    client.get_metadata("/o").await?;
    assert_eq!(client.select_metadata("/c", "a=b").await?.len(), 2);
    client.select::<Value>("/c", "field", "a=b,c").await?;
    client.list("/c", 3).next().await?;
    client.create("/c", &body).await?;
    client.try_create("/c", &body).await?;
    client.replace("/o", &body).await?;
    client
        .dry_run()
        .apply(&Address::core("Node", "", "a"), &body)
        .await?;
    client.for_bundle().merge("/o", &body).await?;
    client.json_patch("/o", &body).await?;
    client.dry_run().delete("/o", &body).await?;
    client.delete_labelled("/c", "a=b").await?;
    let expected = "\
GET /o json
GET /o json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,json
GET /c?labelSelector=a%3Db&limit=500&continue= json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,json
GET /c?labelSelector=a%3Db&limit=500&continue=a%3D json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,json
GET /c?fieldSelector=a%3Db%2Cc json
GET /c?limit=3&continue= json
POST /c?fieldValidation=Strict&fieldManager=kitbag-api json
POST /c?fieldValidation=Strict&dryRun=All json
PUT /o?fieldManager=kitbag-api json
PATCH /api/v1/nodes/a?force=true&fieldManager=kitbag&dryRun=All apply-patch+yaml
PATCH /o?fieldManager=kitbag merge-patch+json
PATCH /o?fieldManager=kitbag-api json-patch+json
DELETE /o?dryRun=All json
DELETE /c?labelSelector=a%3Db json";
    assert_eq!(sent.lock().join("\n"), expected);
    Ok(())
}
