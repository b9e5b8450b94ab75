//! Pulls and pushes plugins in the CNCF's Wasm OCI layout: a config and one `application/wasm` layer.
//!
//! The oci-wasm crate would bring a second OCI client, and the layout is two small documents.

use bytes::Bytes;
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use serde_json::json;

use super::error::Cause;
use super::images::Pull;
use super::manifest::Descriptor;
use super::pack::{Image, describe};
use super::{Credentials, Error, Fetcher};
use kitbag_types::Digest;
use kitbag_types::Size;

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";

/// A plugin's file, as a registry holds it.
pub struct Component {
    /// Of the manifest or index that the reference names, which is what a signature covers.
    pub digest: Digest,
    pub wasm: Bytes,
}

/// The names that a component imports and exports, which registries show and search by.
#[derive(serde::Serialize)]
pub struct World {
    pub exports: Vec<String>,
    pub imports: Vec<String>,
}

impl Fetcher {
    /// Pulls a plugin as [`Fetcher::pull`] does a bundle. One above `limit` is not downloaded.
    pub async fn pull_component(
        &self,
        reference: &str,
        pinned: Option<&Digest>,
        credentials: &Credentials,
        limit: Size,
    ) -> Result<Component, Error> {
        let pull = async {
            let pull = Pull::new(self, reference, credentials)?;
            let (digest, manifest, _) = pull.resolve(pinned).await?;
            let layer = wasm_layer(manifest.layers.unwrap_or_default())?;
            if layer.size > limit.0 {
                return Err(Cause::PluginTooLarge(limit));
            }
            let (_, wasm) = pull.layer(layer).await?;
            Ok(Component { digest, wasm })
        };
        (self.in_time(pull).await).map_err(|cause| cause.during("pull", reference))
    }

    /// The digest that a plugin's reference names now. No layer is downloaded.
    pub async fn resolve_component(
        &self,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<Digest, Error> {
        let resolve = async {
            let (digest, manifest, _) = Pull::new(self, reference, credentials)?
                .resolve(None)
                .await?;
            wasm_layer(manifest.layers.unwrap_or_default()).map(|_| digest)
        };
        (self.in_time(resolve).await).map_err(|cause| cause.during("resolve", reference))
    }

    /// Pushes a plugin, and returns its reference with the digest added. Equal files give equal digests.
    pub async fn push_component(
        &self,
        wasm: Bytes,
        world: World,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<String, Error> {
        (self.push_packed(move || Ok(pack(wasm, &world)), reference, credentials)).await
    }
}

fn wasm_layer(mut layers: Vec<Descriptor>) -> Result<Descriptor, Cause> {
    layers.retain(|layer| layer.media_type == LAYER_TYPE);
    let [layer] = layers.try_into().map_err(|layers: Vec<_>| {
        Cause::Image(format!(
            "a plugin has one layer of type {LAYER_TYPE}, and this has {}; push it with `kitbag plugin push`",
            layers.len()
        ))
    })?;
    Ok(layer)
}

fn pack(wasm: Bytes, world: &World) -> Image {
    let mut layer = describe(LAYER_TYPE, &wasm);
    // oras writes a layer to disk only if it has a title.
    layer["annotations"] = json!({"org.opencontainers.image.title": "plugin.wasm"});
    let config = json!({
        "architecture": "wasm",
        "component": world,
        // Readers insist on a time, and the real one would change the digest at every push.
        "created": "1970-01-01T00:00:00Z",
        "layerDigests": [layer["digest"]],
        "os": "wasip2",
    })
    .to_string();
    let manifest = json!({
        "config": describe(CONFIG_TYPE, config.as_bytes()),
        "layers": [layer],
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "schemaVersion": 2,
    });
    Image {
        blobs: [wasm, config.into()],
        manifest: manifest.to_string().into(),
    }
}
