//! Packs files as an OCI image whose digest depends on their paths and content alone.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE, IMAGE_LAYER_GZIP_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use serde_json::{Value, json};
use tar::{EntryType, Header};

use super::error::Cause;
use kitbag_bundle::Files;
use kitbag_types::Digest;

pub struct Image {
    pub blobs: [Bytes; 2],
    pub manifest: Bytes,
}

pub fn pack(files: &Files) -> Result<Image, Cause> {
    if files.paths().next().is_none() {
        return Err(Cause::Empty);
    }
    let tar = tar(files)?;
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

fn tar(files: &Files) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    // The entry `./` keeps a bundle's only folder from being taken for a wrapper when it is pulled.
    let root = format!("{}/", files.wrapper.as_deref().unwrap_or("."));
    archive.append_data(
        &mut header(EntryType::Directory, 0o755, 0),
        &root,
        io::empty(),
    )?;
    for (path, content) in files.iter() {
        let content = (content.read()).map_err(|e| io::Error::other(format!("{path}: {e}")))?;
        let mut header = header(EntryType::Regular, 0o644, content.len());
        archive.append_data(&mut header, format!("{root}{path}"), &content[..])?;
    }
    archive.into_inner()
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

pub fn describe(media_type: &str, blob: &[u8]) -> Value {
    json!({"digest": Digest::of(blob).to_string(), "mediaType": media_type, "size": blob.len()})
}
