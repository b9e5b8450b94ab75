//! Loads plugins, and detects which built-in plugin a bundle is for.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::builtin::{self, BUILTINS};
use crate::error::Error;
use crate::request::Limits;
use crate::wasm::compiler::{Compiler, Loaded};
use crate::wasm::plugin::Plugin;
use kitbag_bundle::Files;
use kitbag_types::Digest;

/// A built-in class that recognises a bundle, its plugin, and the result of `inspect`.
type Match = (&'static str, Arc<Plugin>, Result<(), Error>);

/// Makes plugins ready to run. Clones share the built-in plugins.
#[derive(Clone)]
pub struct Runtime {
    compiler: Compiler,
    /// One entry for each of `BUILTINS`, loaded on first use.
    builtins: Arc<[OnceLock<Loaded>]>,
}

impl Runtime {
    pub fn new(cache_dir: Option<&Path>, limits: Limits) -> Result<Self, Error> {
        Ok(Self {
            compiler: Compiler::new(cache_dir, limits)?,
            builtins: BUILTINS.iter().map(|_| OnceLock::new()).collect(),
        })
    }

    pub fn limits(&self) -> Limits {
        self.compiler.limits
    }

    /// The built-in plugin of a provisioner class, or `None` if the class is not built in.
    pub fn builtin(&self, class: &str) -> Option<Loaded> {
        Some(self.builtin_at(builtin::index(class)?))
    }

    /// The first built-in plugin that accepts the files.
    ///
    /// A refusal that names a file means "my format, but broken", and ends the search.
    pub fn detect(&self, files: &Arc<Files>) -> Loaded {
        Ok(self.detect_class(files)?.1)
    }

    /// As [`Self::detect`], with the name of the class.
    pub fn detect_class(&self, files: &Arc<Files>) -> Result<(&'static str, Arc<Plugin>), Error> {
        let (name, plugin, verdict) = self.first_match(files)?;
        verdict.map(|()| (name, plugin))
    }

    /// The built-in plugin whose format the files have, even if they are broken.
    pub fn recognise(&self, files: &Arc<Files>) -> Result<Option<Arc<Plugin>>, Error> {
        match self.first_match(files) {
            Ok((_, plugin, _)) => Ok(Some(plugin)),
            Err(Error::UnknownFormat(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn first_match(&self, files: &Arc<Files>) -> Result<Match, Error> {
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
        if wasm.len() as u64 > self.compiler.limits.component.0 {
            return Err(Error::TooLarge(self.compiler.limits.component));
        }
        let component = self
            .compiler
            .compile("the plugin", &Digest::of(wasm).hex(), wasm)?;
        let runtime = self.clone();
        self.compiler.link(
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
            let component = self
                .compiler
                .compile(&title, builtin.hash(), builtin.wasm)?;
            self.compiler.link(&component, None)
        };
        self.builtins[index].get_or_init(load).clone()
    }
}
