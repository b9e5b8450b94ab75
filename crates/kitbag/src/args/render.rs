//! The flags that several subcommands share: the cache, registries and limits.

use std::path::PathBuf;
use std::time::Duration;

use kitbag_render::Runtime;
use kitbag_source::{Fetcher, Keys, Network, Progress};
use kitbag_types::Size;

/// All that it takes to get from a reference to objects.
#[derive(clap::Args)]
pub struct RenderOptions {
    #[command(flatten)]
    pub sources: Sources,

    /// The largest plugin file
    #[arg(
        long,
        value_name = "SIZE",
        default_value = "64Mi",
        help_heading = "Limits"
    )]
    pub max_plugin_size: Size,

    /// The longest that a render may take, host calls included
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration, help_heading = "Limits")]
    render_timeout: Duration,

    /// The most memory that a plugin may use in a render
    #[arg(
        long,
        value_name = "SIZE",
        default_value = "512Mi",
        help_heading = "Limits"
    )]
    max_render_memory: Size,

    /// The largest output of a render
    #[arg(
        long,
        value_name = "SIZE",
        default_value = "64Mi",
        help_heading = "Limits"
    )]
    max_output_size: Size,

    /// The most objects that a render may give
    #[arg(
        long,
        value_name = "N",
        default_value_t = 10_000,
        help_heading = "Limits"
    )]
    max_output_objects: usize,
}

/// How bundles are read, pulled and pushed.
#[derive(clap::Args)]
pub struct Sources {
    /// Where compiled plugins and fetched bundles are kept [default: kitbag in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "KITBAG_CACHE_DIR")]
    cache_dir: Option<PathBuf>,

    /// Speak to this registry without TLS; may be repeated
    #[arg(
        long,
        value_name = "HOST",
        value_delimiter = ',',
        help_heading = "Registries"
    )]
    plain_http: Vec<String>,

    /// Also trust the CA certificates in this PEM file; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Registries")]
    ca_file: Vec<PathBuf>,

    /// Pull only images that cosign has signed with this public key; may be repeated, and any one suffices
    #[arg(long, value_name = "FILE", help_heading = "Registries")]
    verify_key: Vec<PathBuf>,

    /// The longest that a fetch from any source, or a push, may take, retries included
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration, help_heading = "Registries")]
    registry_timeout: Duration,

    /// The largest bundle, unpacked
    #[arg(
        long,
        value_name = "SIZE",
        default_value = "256Mi",
        help_heading = "Limits"
    )]
    max_bundle_size: Size,

    /// The most files that a bundle may have
    #[arg(
        long,
        value_name = "N",
        default_value_t = 50_000,
        help_heading = "Limits"
    )]
    max_bundle_files: u64,
}

impl RenderOptions {
    pub fn runtime(&self) -> Result<Runtime, kitbag_render::Error> {
        let limits = kitbag_render::Limits {
            component: self.max_plugin_size,
            time: self.render_timeout,
            memory: self.max_render_memory,
            output: self.max_output_size,
            objects: self.max_output_objects,
        };
        Runtime::new(self.sources.cache_dir().as_deref(), limits)
    }

    pub fn images(&self) -> Result<Fetcher, kitbag_source::Error> {
        self.sources.images()
    }
}

impl Sources {
    /// A fetcher that draws a progress bar if stderr is a terminal.
    pub fn images(&self) -> Result<Fetcher, kitbag_source::Error> {
        self.images_with(if crate::output::style::is_screen(&std::io::stderr()) {
            Progress::new(crate::output::style::draw_transfer)
        } else {
            Progress::default()
        })
    }

    pub fn images_with(&self, progress: Progress) -> Result<Fetcher, kitbag_source::Error> {
        let mut authorities = Vec::new();
        for file in &self.ca_file {
            authorities.extend(kitbag_source::read_authorities(file)?);
        }
        let network = Network {
            plain_http: self.plain_http.clone(),
            authorities,
            insecure: false,
            timeout: self.registry_timeout,
            progress,
        };
        let images = Fetcher::new(self.cache_dir().as_deref(), network, self.limits());
        if self.verify_key.is_empty() {
            return Ok(images);
        }
        let mut keys = Keys::default();
        for file in &self.verify_key {
            keys.add_file(file)?;
        }
        Ok(images.requiring(keys))
    }

    /// For a run that pulls nothing, where a key would only seem to protect.
    pub fn refuse_keys(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.verify_key.is_empty(),
            "--verify-key checks only what is pulled from oci://, and this command pulls nothing"
        );
        Ok(())
    }

    pub fn limits(&self) -> kitbag_source::Limits {
        kitbag_source::Limits {
            size: self.max_bundle_size,
            files: self.max_bundle_files,
        }
    }

    fn cache_dir(&self) -> Option<PathBuf> {
        (self.cache_dir.clone()).or_else(|| Some(dirs::cache_dir()?.join("kitbag")))
    }
}

/// Reads a time as Kubernetes writes it.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    (text.parse::<kube::core::Duration>().ok())
        .filter(|time| !time.is_negative())
        .map(Duration::from)
        .filter(|time| !time.is_zero())
        .ok_or("expected a time above zero, such as 500ms, 30s or 1m30s")
}

pub fn dns_label(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let fits = (1..=63).contains(&text.len())
        && text.chars().all(is_allowed)
        && text.trim_matches('-') == text;
    fits.then(|| text.into())
        .ok_or("expected 1 to 63 lower-case letters, digits and inner hyphens")
}
