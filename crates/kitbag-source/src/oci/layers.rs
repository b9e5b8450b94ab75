//! Turns an image's layers into files, whichever tool pushed them.

use bytes::Bytes;

use super::manifest::Descriptor;
use crate::error::Cause;
use kitbag_bundle::archive::{self, Unpacker, is_archive};
use kitbag_bundle::{Files, Limits};

/// oras gives each file a layer with this annotation, and calls it a tar whatever it holds.
const TITLE: &str = "org.opencontainers.image.title";
/// oras sets this annotation on a layer that holds a directory.
const UNPACK: &str = "io.deis.oras.content.unpack";
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// The layers that hold files, which excludes provenance records and other attachments.
pub fn select(mut layers: Vec<Descriptor>, limits: Limits) -> Result<Vec<Descriptor>, Cause> {
    layers.retain(|layer| {
        let mut words = layer.media_type.split(['.', '+', '/', '-']);
        let is_tar = words.any(|word| word == "tar");
        is_tar || (layer.annotation(TITLE).is_some() && !layer.media_type.ends_with(".prov"))
    });
    let size = (layers.iter()).fold(0, |sum: u64, layer| sum.saturating_add(layer.size));
    if layers.is_empty() {
        Err(Cause::Image("it has no layer that holds files".to_owned()))
    } else if size > limits.packed() {
        Err(kitbag_bundle::Error::TooLarge(limits.size).into())
    } else {
        Ok(layers)
    }
}

pub fn unpack(layers: Vec<(Descriptor, Bytes)>, limits: Limits) -> Result<Files, Cause> {
    archive::unpack(limits, |unpacker| add_layers(&layers, unpacker))
}

fn add_layers(layers: &[(Descriptor, Bytes)], unpacker: &mut Unpacker) -> Result<(), Cause> {
    let alone = layers.len() == 1;
    for (layer, content) in layers {
        // An archive among other files is one of the bundle's files; alone, it is the bundle.
        let packed = layer.annotation(UNPACK) == Some("true")
            || (is_archive(content) && (alone || layer.media_type.ends_with("gzip")));
        match layer.annotation(TITLE) {
            Some(name) if !packed => unpacker.add_file(name, content.clone())?,
            _ if content.starts_with(ZSTD_MAGIC) => {
                let advice = "a layer is compressed with zstd; push it with gzip";
                return Err(Cause::Image(advice.to_owned()));
            }
            _ => unpacker.add_archive(&content[..])?,
        }
    }
    Ok(())
}
