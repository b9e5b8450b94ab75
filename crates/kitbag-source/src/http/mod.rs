//! Plain HTTP: the client that archives, Helm repositories and git share, and archives at a URL.

pub mod archive;
mod client;

pub use client::{HttpClient, http_url, next_chunk};
