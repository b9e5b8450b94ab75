//! `kitbag render`: prints a bundle's objects, using the controller's own code and no cluster.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::args::render::RenderOptions;
use crate::args::source::Place;
use crate::args::values::Values;
use crate::cli::block_on;
use crate::commands::plugin::Choice;
use crate::output::log as terminal;
use kitbag_api::Source;
use kitbag_bundle::Files;
use kitbag_render::{Object, Offline, Plugin, Request};
use kitbag_yaml::printable_json;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag render ./chart --name shop -n prod -f prod.yaml --set replicas=3
  kitbag render oci://registry.example/shop:1.2.0 -o json
  kitbag render shop --repo https://charts.example --version 1.2.0
  kitbag render https://git.example/shop.git --tag v1.2.0 --directory deploy")]
pub struct Args {
    /// A folder, a .tgz or .tar, one YAML file, - for standard input, oci://REF, the URL of a .tgz or a git repository, or a chart's name with --repo
    source: PathBuf,

    #[command(flatten)]
    choice: Choice,

    /// The name of the installation
    #[arg(long, default_value = "release-name")]
    name: String,

    /// The namespace of the installation
    #[arg(short, long, default_value = "default")]
    namespace: String,

    /// The Kubernetes version that the plugin is told
    #[arg(long, value_name = "VERSION", default_value = "v1.36.0", value_parser = kube_version)]
    kube_version: String,

    /// A group/version or group/version/Kind that the plugin is told exists; may be repeated
    #[arg(short, long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,

    /// One YAML document for each object, or one v1 List in JSON
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    options: RenderOptions,

    #[command(flatten)]
    values: Values,

    #[command(flatten)]
    place: Place,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub fn run(args: Args) -> Result<()> {
    terminal::init_logging();
    ensure!(
        args.source != Path::new("-") || !args.values.reads_stdin(),
        "standard input can hold the bundle or values, but not both"
    );
    let remote = args.place.source(&args.source.to_string_lossy())?;
    if remote.is_none() && !args.choice.is_pulled() {
        args.options.sources.refuse_keys()?;
    }
    let config = args.values.config()?;
    let files = args.files(remote.as_ref())?;
    let rendered = args.plugin(&files)?.render(Request {
        files,
        name: args.name,
        namespace: args.namespace,
        revision: 1,
        installed: false,
        config,
        cluster: Arc::new(Offline {
            version: args.kube_version,
            api_versions: args.api_versions,
        }),
    })?;
    for warning in &rendered.warnings {
        terminal::say("warning", warning);
    }

    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match args.output {
        Format::Yaml => print_yaml(&rendered.objects, &mut out),
        Format::Json => print_json(&rendered.objects, &mut out),
    }
    .and_then(|()| out.flush())
    .context("print the objects")
}

impl Args {
    fn files(&self, remote: Option<&Source>) -> Result<Arc<Files>> {
        match remote {
            Some(remote) => {
                let images = self.options.images()?;
                Ok(block_on(self.place.fetch(remote, &images))??.files)
            }
            None => {
                Ok(kitbag_source::read_path(&self.source, self.options.sources.limits())?.into())
            }
        }
    }

    fn plugin(&self, files: &Arc<Files>) -> Result<Arc<Plugin>> {
        let runtime = self.options.runtime()?;
        match self.choice.load(&runtime, &self.options)? {
            Some(plugin) => Ok(plugin),
            None => Ok(runtime.detect(files)?),
        }
    }
}

fn print_yaml(objects: &[Object], out: &mut impl Write) -> io::Result<()> {
    for object in objects {
        writeln!(
            out,
            "---\n# Source: {}",
            terminal::printable(&object.origin)
        )?;
        kitbag_yaml::write(&object.json, out)?;
    }
    Ok(())
}

fn print_json(objects: &[Object], out: &mut impl Write) -> io::Result<()> {
    write!(out, r#"{{"apiVersion":"v1","kind":"List","items":["#)?;
    for (position, object) in objects.iter().enumerate() {
        let comma = if position == 0 { "" } else { "," };
        write!(out, "{comma}\n{}", printable_json(&object.json))?;
    }
    writeln!(out, "\n]}}")
}

/// Spells a version with its `v`, as an API server does.
fn kube_version(text: &str) -> Result<String, &'static str> {
    let version = text.strip_prefix('v').unwrap_or(text);
    let mut numbers = version.split(['.', '-', '+']).map(str::parse::<u32>);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(_)), Some(Ok(_))) => Ok(format!("v{version}")),
        _ => Err("expected a version such as 1.34 or v1.34.3"),
    }
}
