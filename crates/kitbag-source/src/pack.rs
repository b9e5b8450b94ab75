//! Packs files as an OCI image whose digest depends on their paths and content alone.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE, IMAGE_LAYER_GZIP_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use serde_json::{Value, json};

use super::error::Cause;
use kitbag_bundle::Files;
use kitbag_types::Digest;

pub struct Image {
    pub blobs: [Bytes; 2],
    pub manifest: Bytes,
}

pub fn pack(files: &Files) -> Result<Image, Cause> {
    let tar = kitbag_bundle::archive::pack(files)?;
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&tar)?;
    let layer = gzip.finish()?;
    // Container tools insist on a platform, though a bundle has none.
    let config = json!({
        "architecture": "amd64",
        "config": {},
        "os": "linux",
        "rootfs": {"diff_ids": [Digest::of(&tar).to_string()], "type": "layers"},
    })
    .to_string();
    let manifest = json!({
        "config": describe(IMAGE_CONFIG_MEDIA_TYPE, config.as_bytes()),
        "layers": [describe(IMAGE_LAYER_GZIP_MEDIA_TYPE, &layer)],
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "schemaVersion": 2,
    });
    Ok(Image {
        blobs: [layer.into(), config.into()],
        manifest: manifest.to_string().into(),
    })
}

pub fn describe(media_type: &str, blob: &[u8]) -> Value {
    json!({"digest": Digest::of(blob).to_string(), "mediaType": media_type, "size": blob.len()})
}
