pub mod instance;
pub mod log;
pub mod style;
