//! Runs a server that the `migration` chart's hook reports to.
//!
//! The server learns of every run of the hook, even of one whose Job was deleted since. It keeps a
//! hook running by not answering its report.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use kitbag_harness::node::ADDRESS;
use parking_lot::Mutex;

use crate::cluster::becomes;

pub struct Recorder {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    reports: Vec<String>,
    /// This report gets no answer.
    hold: Option<String>,
    held: Vec<TcpStream>,
}

impl Recorder {
    pub fn start() -> Self {
        let listener = TcpListener::bind((ADDRESS, 0)).unwrap();
        let recorder = Self {
            address: listener.local_addr().unwrap(),
            state: Arc::default(),
        };
        let state = recorder.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(Ok(report)) = BufReader::new(&stream).lines().next() else {
                    continue;
                };
                let mut state = state.lock();
                if state.hold.as_ref() == Some(&report) {
                    state.held.push(stream);
                }
                state.reports.push(report);
            }
        });
        recorder
    }

    /// Returns the flags that make the chart's hook report `begin STEP` and `end STEP` here.
    pub fn values(&self, step: &str) -> String {
        format!("--set recorder={},step={step}", self.address)
    }

    /// The hook of this step will not end until `release` is called.
    pub fn hold(&self, step: &str) {
        self.state.lock().hold = Some(format!("begin {step}"));
    }

    #[track_caller]
    pub fn await_held(&self) {
        becomes(1, || Ok(self.state.lock().held.len()));
    }

    pub fn release(&self) {
        let mut state = self.state.lock();
        state.hold = None;
        state.held.clear();
    }

    pub fn reports(&self) -> Vec<String> {
        self.state.lock().reports.clone()
    }
}
