pub mod cluster;
pub mod render;
pub mod source;
pub mod values;
