//! Crashes, failed requests and damaged state. Each must end as a clean run does, or in a status
//! that says what to do.
//!
//! `life.rs` takes instances through an install, an upgrade, a rollback, an upgrade that fails and a
//! deletion, each with a fault at another request. Start there. `KITBAG_SEED` picks other
//! combinations and other bytes.

mod cache;
mod crashes;
mod deployment;
mod handover;
mod life;
mod outcome;
mod proxy;
mod pulls;
mod requests;
mod revisions;
mod rig;
mod storage;
mod trap;
mod watches;
