//! These tests inject crashes, failed requests and damaged state. Each must end as a run without
//! faults does, or in a status that says what to do.
//!
//! Start reading at `scenario.rs`. It takes instances through an install, an upgrade, a rollback, a
//! failing upgrade and a deletion, each with a fault at another request. `KITBAG_SEED` picks other
//! combinations and other bytes.

mod cache;
mod cluster;
mod crashes;
mod deployment;
mod handover;
mod injection;
mod outcome;
mod proxy;
mod pulls;
mod requests;
mod revisions;
mod scenario;
mod storage;
mod watches;
