//! Why values were refused. Messages name keys and lines, but never values, which may be secret.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the file is not UTF-8")]
    Encoding,
    #[error("{0}")]
    Yaml(kitbag_yaml::Error),
    #[error("line {0}: values must be a mapping of keys to values")]
    NotAMapping(u32),
    #[error("key {key:?} {fault}")]
    Key {
        key: String,
        fault: crate::set_syntax::KeyError,
    },
    #[error("not valid JSON: {0}")]
    Json(serde_json::Error),
}
