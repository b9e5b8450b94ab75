//! A chart and its subcharts, as Helm's loader sees them.
//!
//! Loading reads only metadata and values. Other files are read when something asks for them, so
//! a disabled subchart costs little.

mod archive;
mod ignore;
mod metadata;
mod source;

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use kitbag_gotmpl::Map;
use kitbag_sdk::{Failure, Host};

pub use self::metadata::{ChartType, Dependency, Metadata};
pub use self::source::File;
use self::source::{Directory, MANIFEST};
use crate::values;

/// How deep subcharts may nest. An archive can contain itself.
const MAX_DEPTH: usize = 32;

/// Cloning is cheap: an alias is a clone under another name.
#[derive(Debug, Clone)]
pub struct Chart {
    pub metadata: Metadata,
    /// The defaults. Clones share them, so they are replaced and never changed.
    pub values: Map,
    pub contents: Rc<Contents>,
    pub subcharts: Vec<Chart>,
}

/// A chart's own files, by role.
#[derive(Debug, Default)]
pub struct Contents {
    /// Where the chart lies in the bundle: empty, or ending in `/`.
    directory: String,
    pub schema: Option<File>,
    pub templates: Vec<File>,
    /// What `.Files` holds, `crds/` included.
    pub files: Vec<File>,
}

/// Reads no more than the metadata of the bundle's chart.
pub fn inspect(host: &dyn Host) -> Result<Metadata, Failure> {
    Metadata::read(&source::manifest(&host.paths(), host)?, host)
}

/// The paths of the files that Helm would load, without reading the chart.
pub fn paths(host: &dyn Host) -> Result<Vec<String>, Failure> {
    let Directory { path, files } = source::root(host)?;
    // What is left would be taken for another format.
    if !files.iter().any(|file| file.name() == MANIFEST) {
        let failure = Failure::new(format_args!("the rules leave out {MANIFEST}"));
        return Err(failure.in_file(format!("{path}.helmignore")));
    }
    Ok(files.iter().map(|file| file.path().to_owned()).collect())
}

impl Chart {
    /// Loads the bundle's chart.
    pub fn load(host: &dyn Host) -> Result<Self, Failure> {
        let mut loader = Loader {
            host,
            archives: archive::Budget::default(),
        };
        let chart = loader.chart(source::root(host)?, 0)?;
        if !matches!(&*chart.metadata.api_version, "v1" | "v2") {
            let version = &chart.metadata.api_version;
            return Err(chart.fault(format_args!("apiVersion {version:?} is not v1 or v2")));
        }
        Ok(chart)
    }

    /// The chart's name, or its alias.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// A failure that lies in this chart's `Chart.yaml`.
    pub fn fault(&self, message: impl fmt::Display) -> Failure {
        Failure::new(message).in_file(format!("{}{MANIFEST}", self.contents.directory))
    }
}

struct Loader<'a> {
    host: &'a dyn Host,
    archives: archive::Budget,
}

impl Loader<'_> {
    fn chart(&mut self, directory: Directory, depth: usize) -> Result<Chart, Failure> {
        let fault =
            |message| Failure::new(message).in_file(format!("{}{MANIFEST}", directory.path));
        if depth > MAX_DEPTH {
            return Err(fault(format!("subcharts nest more than {MAX_DEPTH} deep")));
        }
        let Some(manifest) = directory.files.iter().find(|file| file.name() == MANIFEST) else {
            return Err(fault("the file is missing".into()));
        };
        let mut metadata = Metadata::read(manifest, self.host)?;
        let mut values = Map::new();
        let mut contents = Contents::default();
        let mut nested = BTreeMap::<String, Vec<File>>::new();
        for file in directory.files {
            match file.name() {
                MANIFEST | "Chart.lock" => {}
                "values.yaml" => values = values::defaults(&file, self.host)?,
                "values.schema.json" => contents.schema = Some(file),
                name @ ("requirements.yaml" | "requirements.lock") => {
                    if name == "requirements.yaml" {
                        metadata.read_requirements(&file, self.host)?;
                    }
                    if metadata.api_version == "v1" {
                        contents.files.push(file);
                    }
                }
                name if name.starts_with("templates/") => contents.templates.push(file),
                name => match subchart_entry(name) {
                    Some(entry) if entry.starts_with(['_', '.']) => {}
                    Some(entry) => nested.entry(entry.into()).or_default().push(file),
                    None => contents.files.push(file),
                },
            }
        }

        let mut subcharts = Vec::new();
        for (entry, files) in nested {
            let subdirectory = self.subdirectory(&directory.path, &entry, files)?;
            subcharts.push(self.chart(subdirectory, depth + 1)?);
        }
        contents.directory = directory.path;
        Ok(Chart {
            metadata,
            values,
            contents: Rc::new(contents),
            subcharts,
        })
    }

    /// The files of `charts/ENTRY`, which is a directory or an archive.
    fn subdirectory(
        &mut self,
        parent: &str,
        entry: &str,
        files: Vec<File>,
    ) -> Result<Directory, Failure> {
        let prefix = format!("charts/{entry}/");
        match files.iter().find(|file| !file.name().starts_with(&prefix)) {
            Some(file) if entry.ends_with(".tgz") => self.archives.unpack(file, self.host),
            Some(file) => Err(file.fault(
                "charts/ may hold only chart directories and .tgz archives; \
                 a name that starts with `_` or `.` is ignored",
            )),
            None => Ok(Directory {
                path: format!("{parent}{prefix}"),
                files: (files.into_iter().map(|file| file.below(&prefix))).collect(),
            }),
        }
    }
}

/// The name of the entry of `charts/` to which a file belongs.
fn subchart_entry(name: &str) -> Option<&str> {
    let inside = name.strip_prefix("charts/")?;
    inside
        .split('/')
        .next()
        .filter(|_| !name.ends_with(".prov"))
}
