//! One call of a plugin: a fresh store on a thread of its own, watched by the caller.
//!
//! The thread gives the guest a stack of known size, whoever calls. The caller sleeps until the
//! result or the deadline comes, so no timer runs between calls.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use wasmtime::{Store, UpdateDeadline};

use super::bindings::{Provisioner, ProvisionerPre, types};
use super::sandbox::Sandbox;
use super::{Error, Limits, Metadata, Offline, Rendered, Request};
use crate::files::Files;

/// As deep as a native program's main thread may go. Only the pages in use cost memory.
pub const GUEST_STACK: usize = 8 << 20;
/// For the host functions that a guest calls at its deepest.
const HOST_STACK: usize = 2 << 20;

/// Past the deadline, the guest is interrupted this often and this far apart.
const INTERRUPTS: usize = 50;
const INTERRUPT_INTERVAL: Duration = Duration::from_millis(10);

type Export<T> =
    fn(&Provisioner, &mut Store<Sandbox>) -> wasmtime::Result<Result<T, types::Failure>>;

/// A compiled and linked plugin. It keeps nothing from one call to the next.
pub struct Plugin {
    linked: ProvisionerPre<Sandbox>,
    limits: Limits,
}

impl Plugin {
    pub(super) fn new(linked: ProvisionerPre<Sandbox>, limits: Limits) -> Self {
        Self { linked, limits }
    }

    /// Checks that the files are a bundle of the plugin's format.
    pub fn inspect(&self, files: Arc<Files>) -> Result<Metadata, Error> {
        let no_instance = Request {
            files,
            name: String::new(),
            namespace: String::new(),
            revision: 1,
            installed: false,
            config: "{}".to_owned(),
            cluster: Arc::new(Offline::default()),
        };
        let (metadata, _) = self.call(no_instance, |guest, store| guest.call_inspect(store))?;
        Ok(metadata.into())
    }

    /// Turns the bundle into the objects of one installation.
    pub fn render(&self, request: Request) -> Result<Rendered, Error> {
        let (rendered, warnings) = self.call(request, |guest, store| guest.call_render(store))?;
        Rendered::check(rendered, warnings, &self.limits)
    }

    /// Returns the export's value, and the warnings given on the way.
    fn call<T: Send + 'static>(
        &self,
        request: Request,
        export: Export<T>,
    ) -> Result<(T, Vec<String>), Error> {
        let deadline = Instant::now() + self.limits.time;
        let mut store = self.store(Sandbox::new(request, self.limits, deadline));
        let linked = self.linked.clone();
        let (sender, receiver) = mpsc::channel();
        let run = move || {
            let answer = (linked.instantiate(&mut store))
                .and_then(|guest| export(&guest, &mut store))
                .map_err(|trap| store.data().explain(&trap))
                .and_then(|answer| {
                    // A guest whose sleep the deadline cut short can return before it is stopped.
                    store.data().check_deadline()?;
                    Ok((answer?, store.data_mut().take_warnings()))
                });
            // Nobody listens after a timeout. The store is torn down once the caller has moved on.
            sender.send(answer).ok();
        };
        thread::Builder::new()
            .name("plugin".to_owned())
            .stack_size(GUEST_STACK + HOST_STACK)
            .spawn(run)
            .map_err(|error| Error::Engine(error.to_string()))?;

        match receiver.recv_timeout(self.limits.time) {
            Ok(answer) => answer,
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::Trap("a host function panicked".to_owned()))
            }
            Err(RecvTimeoutError::Timeout) => {
                self.interrupt(&receiver);
                Err(Error::Timeout(self.limits.time))
            }
        }
    }

    fn store(&self, sandbox: Sandbox) -> Store<Sandbox> {
        let mut store = Store::new(self.linked.engine(), sandbox);
        store.limiter(|sandbox| sandbox);
        store.set_hostcall_fuel(copy_allowance(&self.limits));
        // The epoch is the engine's, so a tick may be meant for another call.
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            store.data().check_deadline()?;
            Ok(UpdateDeadline::Continue(1))
        });
        store
    }

    /// One tick can be lost to a guest that is just then answering another call's tick, so this
    /// goes on until the guest stops. One that is still inside a host function stops on its return.
    fn interrupt<T>(&self, answer: &Receiver<T>) {
        for _ in 0..INTERRUPTS {
            self.linked.engine().increment_epoch();
            if !matches!(
                answer.recv_timeout(INTERRUPT_INTERVAL),
                Err(RecvTimeoutError::Timeout)
            ) {
                return;
            }
        }
    }
}

/// How much wasmtime may copy out of the guest at once. Many strings can share one stretch of guest
/// memory, so the memory limit does not bound this. The exact limits are checked after the copy.
fn copy_allowance(limits: &Limits) -> usize {
    let records = limits.objects.saturating_mul(size_of::<types::Object>());
    let text = usize::try_from(limits.output.0).unwrap_or(usize::MAX);
    text.saturating_add(records).saturating_add(1 << 20)
}
