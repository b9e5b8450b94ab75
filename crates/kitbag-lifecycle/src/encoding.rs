//! The stored form of records and revisions: JSON that names its format, gzipped.

use std::io::Read;

use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use kitbag_plan::Plan;

const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// This gives no detail, because that could quote the content.
    #[error("it is damaged")]
    Damaged,
    #[error("it has format {0}, and this kitbag reads up to {FORMAT}; run a newer kitbag")]
    Newer(u32),
}

/// A stored revision: the result of one render.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RenderedRevision {
    pub plan: Plan,
    pub notes: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    content: T,
}

pub fn wrap(content: &impl Serialize) -> Result<Vec<u8>, Fault> {
    let format = FORMAT;
    serde_json::to_vec(&Envelope { format, content }).map_err(|_| Fault::Damaged)
}

pub fn compress(json: &[u8]) -> Result<Vec<u8>, Fault> {
    read_all(GzEncoder::new(json, Compression::new(3)))
}

pub fn open<T: DeserializeOwned>(compressed: &[u8]) -> Result<T, Fault> {
    parse(&read_all(GzDecoder::new(compressed))?)
}

fn read_all(mut reader: impl Read) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map_err(|_| Fault::Damaged)?;
    Ok(bytes)
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Fault> {
    let envelope: Envelope<&serde_json::value::RawValue> =
        serde_json::from_slice(json).map_err(|_| Fault::Damaged)?;
    if envelope.format > FORMAT {
        return Err(Fault::Newer(envelope.format));
    }
    serde_json::from_str(envelope.content.get()).map_err(|_| Fault::Damaged)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::super::record::Record;
    use super::*;

    /// Whether `written` has all of `sample`. Later releases may add fields.
    fn keeps(written: &Value, sample: &Value) -> bool {
        match (written, sample) {
            (_, Value::Object(map)) => map.iter().all(|(key, value)| keeps(&written[key], value)),
            (Value::Array(written), Value::Array(sample)) => {
                written.len() == sample.len()
                    && written.iter().zip(sample).all(|(a, b)| keeps(a, b))
            }
            _ => written == sample,
        }
    }

    fn opens_whole<T: Serialize + DeserializeOwned>(sample: &[u8]) -> bool {
        let opened: T = open(&compress(sample).unwrap()).unwrap();
        let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap()["content"].take();
        keeps(&json(&wrap(&opened).unwrap()), &json(sample))
    }

    #[test]
    fn format_1_opens_whole() {
        assert!(opens_whole::<Record>(include_bytes!(
            "formats/record-1.json"
        )));
        let later = include_bytes!("formats/record-1-optional-fields.json");
        assert!(opens_whole::<Record>(later));
        assert!(opens_whole::<RenderedRevision>(include_bytes!(
            "formats/revision-1.json"
        )));
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        let newer = compress(br#"{"format": 2, "content": "other"}"#).unwrap();
        assert!(matches!(open::<Record>(&newer), Err(Fault::Newer(2))));
        assert!(matches!(
            open::<Record>(&newer[..newer.len() - 1]),
            Err(Fault::Damaged)
        ));
    }
}
