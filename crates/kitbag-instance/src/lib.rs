//! Observes an installation and acts on it.
