//! The plugins that are ready to run, and calls of them within each class's share.
//!
//! A call of a built-in plugin waits for its turn. One of a third-party plugin never waits: it
//! would hold a reconcile worker, and a plugin that spins could then take all of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::reflector::Store;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::origin::{self, Origin, Registries};
use super::{heap, objects};
use kitbag_api::{Bundle, ConditionKind, ProvisionerClass, Reason, Verify};
use kitbag_render::{Plugin, Runtime};
use kitbag_source::{Component, Pulled};
use kitbag_types::Digest;

/// Calls at once, of one third-party class and of all of them.
const CALLS_OF_CLASS: usize = 4;
const THIRD_PARTY_CALLS: usize = 8;
/// Ample for plugins that are in the cache.
const START_UP: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no provisioner class {0:?}: no ProvisionerClass has that name, and the built-in ones are plain, helm and registry"
    )]
    UnknownClass(String),
    #[error("ProvisionerClass {0:?} is not ready: {1}")]
    BrokenClass(String, String),
    #[error("ProvisionerClass {0:?} is being loaded")]
    Loading(String),
    #[error("ProvisionerClass {0:?} has no turn free for another call")]
    Busy(String),
    #[error("under spec.limits of ProvisionerClass {0:?}, {1}")]
    ClassLimit(String, kitbag_render::Error),
    #[error(transparent)]
    Origin(#[from] origin::Error),
    #[error(transparent)]
    Pull(#[from] kitbag_source::Error),
    #[error(transparent)]
    Plugin(#[from] kitbag_render::Error),
    #[error("the plugin's thread ended: {0}")]
    Thread(#[from] tokio::task::JoinError),
}

/// A provisioner class that has a plugin.
#[derive(Clone)]
pub enum Class {
    Builtin(&'static str),
    Custom(Arc<ProvisionerClass>),
}

impl Class {
    /// One name for all spellings.
    pub fn name(&self) -> String {
        match self {
            Self::Builtin(name) => (*name).into(),
            Self::Custom(class) => class.name_any(),
        }
    }

    pub fn may_look_up(&self) -> bool {
        match self {
            Self::Builtin(_) => true,
            Self::Custom(class) => class.spec.permissions.lookup,
        }
    }

    /// Changes whenever a call may come out differently.
    pub fn version(&self) -> Option<String> {
        match self {
            Self::Builtin(_) => None,
            Self::Custom(class) => class.resource_version(),
        }
    }
}

#[derive(Clone)]
struct Loaded {
    digest: Digest,
    /// What it has passed.
    verify: Option<Verify>,
    plugin: Arc<Plugin>,
    turns: Arc<Semaphore>,
}

pub struct Provisioners {
    pub classes: Store<ProvisionerClass>,
    pub registries: Registries,
    runtime: Arc<Runtime>,
    /// By the uid of the class.
    loaded: watch::Sender<HashMap<Option<String>, Loaded>>,
    /// Why a shard lacks the plugin that the status of a class names, by the uid of the class.
    failures: Mutex<HashMap<Option<String>, String>>,
    /// Each call may take a core and the whole memory limit.
    builtin_turns: Semaphore,
    third_party_turns: Semaphore,
    builtins_used: Mutex<HashSet<&'static str>>,
}

impl Provisioners {
    pub fn new(classes: Store<ProvisionerClass>, registries: Registries, runtime: Runtime) -> Self {
        heap::keep_little();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            classes,
            registries,
            runtime: Arc::new(runtime),
            loaded: watch::Sender::default(),
            failures: Mutex::default(),
            builtin_turns: Semaphore::new(cores.clamp(2, 8)),
            third_party_turns: Semaphore::new(THIRD_PARTY_CALLS),
            builtins_used: Mutex::default(),
        }
    }

    /// Waits for the list of classes and, briefly, for their plugins. Without that, a restart would
    /// tell Bundles and instances that their class is missing.
    pub async fn started(&self) {
        // It fails only as the controller stops.
        self.classes.wait_until_ready().await.ok();
        let mut changes = self.loaded.subscribe();
        let all_loaded = changes.wait_for(|loaded| {
            (self.classes.state().iter())
                .all(|class| digest_of(class).is_none() || loaded.contains_key(&class.uid()))
        });
        tokio::time::timeout(START_UP, all_loaded).await.ok();
    }

    /// Calls `tell` whenever a class or its plugin has changed. Never returns.
    pub async fn on_change(&self, mut tell: impl FnMut()) {
        let mut changes = self.loaded.subscribe();
        while changes.changed().await.is_ok() {
            tell();
        }
    }

    /// Lets go of the plugins of deleted classes.
    pub fn classes_changed(&self) {
        self.loaded
            .send_modify(|loaded| loaded.retain(|uid, _| self.exists(uid)));
    }

    /// A shard writes no status of a class, so its instances have to say why it cannot load one.
    pub fn set_failure(&self, class: &ProvisionerClass, error: Option<&Error>) {
        let mut failures = self.failures.lock();
        match error {
            Some(error) => {
                failures.insert(class.uid(), format!("this shard cannot load it: {error}"))
            }
            None => failures.remove(&class.uid()),
        };
    }

    /// A built-in class comes first, so none can be shadowed.
    pub fn find(&self, name: &str) -> Result<Class, Error> {
        if let Some(name) = kitbag_render::builtin_name(name) {
            return Ok(Class::Builtin(name));
        }
        match objects::get(&self.classes, name) {
            None => Err(Error::UnknownClass(name.into())),
            Some(class) if digest_of(&class).is_none() => Err(self.unavailable(&class)),
            Some(class) => Ok(Class::Custom(class)),
        }
    }

    pub async fn pull(&self, bundle: &Bundle) -> Result<Pulled, Error> {
        Ok(self.registries.pull(bundle).await?)
    }

    /// Makes the component at `origin` the class's plugin. A failure leaves the present one, unless
    /// that is the very one that has failed to verify.
    pub async fn load(
        &self,
        class: &ProvisionerClass,
        origin: &Origin<'_>,
    ) -> Result<Digest, Error> {
        let present = self.loaded.borrow().get(&class.uid()).cloned();
        let same = (present.clone()).filter(|it| Some(&it.digest) == origin.digest.as_ref());
        let (digest, plugin) = match same {
            Some(same) if origin.verify.is_none() => (same.digest, same.plugin),
            Some(same) => {
                let unload = |_: &Error| self.put(class, None);
                self.pull_component(origin).await.inspect_err(unload)?;
                (same.digest, same.plugin)
            }
            None => {
                let Component { digest, wasm } = self.pull_component(origin).await?;
                let runtime = self.runtime.clone();
                let compile = move || heap::trimming(move || runtime.load(&wasm));
                (digest, tokio::task::spawn_blocking(compile).await??)
            }
        };
        let new_turns = || Arc::new(Semaphore::new(CALLS_OF_CLASS));
        let loaded = Loaded {
            digest: digest.clone(),
            verify: origin.verify.cloned(),
            plugin,
            turns: present.map_or_else(new_turns, |present| present.turns),
        };
        self.put(class, Some(loaded));
        Ok(digest)
    }

    async fn pull_component(&self, origin: &Origin<'_>) -> Result<Component, Error> {
        let (images, credentials) = self.registries.access(origin).await?;
        let (pinned, limit) = (origin.digest.as_ref(), self.runtime.limits().component);
        Ok((images.pull_component(origin.reference, pinned, &credentials, limit)).await?)
    }

    fn put(&self, class: &ProvisionerClass, loaded: Option<Loaded>) {
        self.loaded.send_if_modified(|all| {
            let before = match loaded {
                // The class may have gone during the compile.
                Some(loaded) if self.exists(&class.uid()) => all.insert(class.uid(), loaded),
                _ => all.remove(&class.uid()),
            };
            let identity = |loaded: &Loaded| (loaded.digest.clone(), loaded.verify.clone());
            before.as_ref().map(identity) != all.get(&class.uid()).map(identity)
        });
    }

    fn exists(&self, uid: &Option<String>) -> bool {
        (self.classes.find(|class| class.metadata.uid == *uid)).is_some()
    }

    /// Runs `work` with the plugin of a class, where it may block.
    pub async fn call<T: Send + 'static>(
        &self,
        class: &Class,
        work: impl FnOnce(&Plugin) -> Result<T, kitbag_render::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let class = match class {
            Class::Custom(class) => class,
            &Class::Builtin(name) => {
                let _turn = self.builtin_turns.acquire().await;
                let runtime = self.runtime.clone();
                let may_compile = self.builtins_used.lock().insert(name);
                let call = move || {
                    let load = || runtime.builtin(name);
                    let plugin = if may_compile {
                        heap::trimming(load)
                    } else {
                        load()
                    };
                    let plugin = plugin.ok_or_else(|| Error::UnknownClass(name.into()))??;
                    Ok(work(&plugin)?)
                };
                return tokio::task::spawn_blocking(call).await?;
            }
        };
        let loaded = (self.loaded.borrow().get(&class.uid()).cloned())
            .filter(|loaded| loaded.verify == class.spec.verify)
            // A shard learns of a new plugin from the status, before it has loaded that.
            .filter(|loaded| digest_of(class) == Some(&loaded.digest.to_string()))
            .ok_or_else(|| self.unavailable(class))?;
        let busy = |_| Error::Busy(class.name_any());
        let _own_turn = loaded.turns.try_acquire().map_err(busy)?;
        let _turn = self.third_party_turns.try_acquire().map_err(busy)?;
        let limits = &class.spec.limits;
        let plugin = loaded.plugin.within(limits.timeout(), limits.memory());
        let call = move || heap::trimming(|| work(&plugin));
        let outcome = tokio::task::spawn_blocking(call).await?;
        outcome.map_err(|error| {
            let is_own_limit = match *error.cause() {
                kitbag_render::Error::Timeout(time) => limits.timeout() == Some(time),
                kitbag_render::Error::Memory(size) => limits.memory() == Some(size),
                _ => false,
            };
            if is_own_limit {
                Error::ClassLimit(class.name_any(), error)
            } else {
                error.into()
            }
        })
    }

    /// Why a class has no plugin to run.
    fn unavailable(&self, class: &ProvisionerClass) -> Error {
        let ready = (class.status.as_ref()).and_then(|s| ConditionKind::Ready.find(&s.conditions));
        let reported = ready.filter(|ready| Reason::LoadFailed.is_of(ready));
        let own = self.failures.lock().get(&class.uid()).cloned();
        match own.or(reported.map(|ready| ready.message.clone())) {
            Some(why) => Error::BrokenClass(class.name_any(), why),
            None => Error::Loading(class.name_any()),
        }
    }
}

pub fn digest_of(class: &ProvisionerClass) -> Option<&String> {
    class.status.as_ref()?.digest.as_ref()
}
