//! Compiles a component once for each digest and engine, and maps it from the cache after that.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Engine};

use super::bindings::{Provisioner, ProvisionerPre};
use super::builtin::{BUILTINS, Builtin};
use super::call::{Fallback, GUEST_STACK};
use super::sandbox::Sandbox;
use super::{Error, Limits, Plugin, wasi};
use kitbag_bundle::Cache;
use kitbag_bundle::Files;
use kitbag_types::Digest;

type Loaded = Result<Arc<Plugin>, Error>;
/// A built-in class, its plugin, and whether that finds the bundle sound.
type Claim = (&'static str, Arc<Plugin>, Result<(), Error>);

/// Makes plugins ready to run.
#[derive(Clone)]
pub struct Runtime {
    engine: Engine,
    cache: Cache,
    limits: Limits,
    /// One for each of `BUILTINS`, loaded when first asked for.
    builtins: Arc<[OnceLock<Loaded>]>,
}

impl Runtime {
    pub fn new(cache_dir: Option<&Path>, limits: Limits) -> Result<Self, Error> {
        let mut config = Config::default();
        config
            .epoch_interruption(true)
            .max_wasm_stack(GUEST_STACK)
            // Unused, as no call is async, but the engine insists that it is the larger.
            .async_stack_size(2 * GUEST_STACK)
            // Tables for native debuggers, which would be registered at every start.
            .native_unwind_info(false)
            .generate_address_map(false);
        Ok(Self {
            engine: Engine::new(&config).map_err(|error| Error::Engine(format!("{error:#}")))?,
            cache: Cache::open(cache_dir, "plugins"),
            limits,
            builtins: BUILTINS.iter().map(|_| OnceLock::new()).collect(),
        })
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The built-in plugin of a provisioner class, or `None` if the class is not built in.
    pub fn builtin(&self, class: &str) -> Option<Loaded> {
        let name = Builtin::find(class)?.name;
        let index = BUILTINS.iter().position(|builtin| builtin.name == name)?;
        Some(self.builtin_at(index))
    }

    /// The names of the built-in provisioner classes.
    pub fn builtin_names() -> Vec<&'static str> {
        BUILTINS.iter().map(|builtin| builtin.name).collect()
    }

    /// The first built-in plugin that accepts the files.
    ///
    /// A refusal that names a file means "my format, but broken", and ends the search.
    pub fn detect(&self, files: &Arc<Files>) -> Loaded {
        Ok(self.detect_class(files)?.1)
    }

    /// As [`Self::detect`], with the name of the class.
    pub fn detect_class(&self, files: &Arc<Files>) -> Result<(&'static str, Arc<Plugin>), Error> {
        let (name, plugin, verdict) = self.first_to_claim(files)?;
        verdict.map(|()| (name, plugin))
    }

    /// The built-in plugin whose format the files have, even if they are broken.
    pub fn recognise(&self, files: &Arc<Files>) -> Result<Option<Arc<Plugin>>, Error> {
        match self.first_to_claim(files) {
            Ok((_, plugin, _)) => Ok(Some(plugin)),
            Err(Error::UnknownFormat(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn first_to_claim(&self, files: &Arc<Files>) -> Result<Claim, Error> {
        let mut refusals = Vec::new();
        for (index, builtin) in BUILTINS.iter().enumerate() {
            let plugin = self.builtin_at(index)?;
            match plugin.inspect(Arc::clone(files)) {
                Err(Error::Refused(failure)) if failure.path.is_none() => {
                    refusals.push((builtin.name, failure));
                }
                verdict @ (Ok(_) | Err(Error::Refused(_))) => {
                    return Ok((builtin.name, plugin, verdict.map(drop)));
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::UnknownFormat(refusals))
    }

    /// The plugin in a component's file.
    pub fn load(&self, wasm: &[u8]) -> Loaded {
        if wasm.len() as u64 > self.limits.component.0 {
            return Err(Error::TooLarge(self.limits.component));
        }
        let component = self.component("the plugin", &Digest::of(wasm).hex(), wasm)?;
        let runtime = self.clone();
        self.link(
            &component,
            Some(Arc::new(move |files| runtime.check_unavailable(files))),
        )
    }

    /// Lets the built-in plugin that recognises the bundle decide about its unavailable paths.
    ///
    /// A plugin that was built before `bundle.unavailable` existed would skip a submodule and
    /// render too little. Refusing every submodule would break bundles that keep one elsewhere.
    fn check_unavailable(&self, files: &Arc<Files>) -> Result<(), Error> {
        for index in 0..BUILTINS.len() {
            if let Some(verdict) = self.builtin_at(index)?.check_unavailable(files) {
                return verdict;
            }
        }
        let first = files.unavailable.clone().pop_first();
        first.map_or(Ok(()), |(path, cause)| Err(Error::Read { path, cause }))
    }

    fn builtin_at(&self, index: usize) -> Loaded {
        let builtin = &BUILTINS[index];
        let load = || {
            let title = format!("the {} plugin", builtin.name);
            self.link(&self.component(&title, builtin.hash(), builtin.wasm)?, None)
        };
        self.builtins[index].get_or_init(load).clone()
    }

    fn component(&self, title: &str, hash: &str, wasm: &[u8]) -> Result<Component, Error> {
        let mut engine = DefaultHasher::new();
        (self.engine.precompile_compatibility_hash()).hash(&mut engine);
        let key = format!("{hash}-{:016x}.cwasm", engine.finish());
        if let Some(component) = self.cached(&key) {
            return Ok(component);
        }

        tracing::info!("compiling {title} for this machine; later runs take it from the cache");
        let _lock = self.cache.lock(&key);
        if let Some(component) = self.cached(&key) {
            return Ok(component);
        }
        let invalid = |error| Error::Compile(one_line(&error));
        // An engine keeps its compiler's buffers for as long as it lives.
        let compiler = Engine::new(self.engine.config()).map_err(invalid)?;
        let compiled = compiler.precompile_component(wasm).map_err(invalid)?;
        self.cache.store_checked(&key, &compiled);
        // Of a mapped file, only the pages in use take memory.
        self.cached(&key).map_or_else(
            // SAFETY: these bytes are wasmtime's own output.
            #[allow(unsafe_code)]
            || unsafe { Component::deserialize(&self.engine, &compiled) }.map_err(invalid),
            Ok,
        )
    }

    /// A damaged entry counts as absent, and is replaced. wasmtime would run damaged code.
    fn cached(&self, key: &str) -> Option<Component> {
        let path = self.cache.find_checked(key)?;
        // SAFETY: the file must be wasmtime's own output, and must not change while it is mapped.
        // Only this user can write to the cache, and entries are replaced by rename, never in place.
        #[allow(unsafe_code)]
        unsafe { Component::deserialize_file(&self.engine, path) }.ok()
    }

    fn link(&self, component: &Component, fallback: Option<Fallback>) -> Loaded {
        let link = || {
            let mut linker = Linker::<Sandbox>::new(&self.engine);
            Provisioner::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
            // Defining WASI's hundred functions would slow the start of plugins that use none.
            let signature = component.component_type();
            if (signature.imports(&self.engine)).any(|(name, _)| name.starts_with("wasi:")) {
                wasi::add_to_linker(&mut linker)?;
            }
            ProvisionerPre::new(linker.instantiate_pre(component)?)
        };
        let linked = link().map_err(|error| Error::Link(one_line(&error)))?;
        Ok(Arc::new(Plugin::new(linked, self.limits, fallback)))
    }
}

fn one_line(error: &wasmtime::Error) -> String {
    let text = format!("{error:#}");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
