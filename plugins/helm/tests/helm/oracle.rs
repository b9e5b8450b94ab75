//! A chart in memory, and the comparison of its render with `helm template`.

use std::fs;
use std::process::Output;

use flate2::Compression;
use flate2::write::GzEncoder;
use kitbag_harness::tools;
use kitbag_sdk::serde_json::{self, Value, json};
use kitbag_sdk::testing::TestHost;
use kitbag_sdk::{Failure, Provisioner, Rendered, yaml};
use kitbag_shipped::Helm;

pub struct Case {
    pub host: TestHost,
    flags: Vec<String>,
}

/// A chart named `shop` with nothing in it.
pub fn chart() -> Case {
    let host = TestHost::new([("Chart.yaml", manifest("shop", ""))]);
    let flags = Vec::new();
    Case { host, flags }
}

/// A `Chart.yaml` with further lines.
pub fn manifest(name: &str, more: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}\n")
}

/// A template whose one object holds what `body` prints.
pub fn probe(body: &str) -> String {
    let name = "(print .Template.Name `#`)";
    format!(
        "{{{{ define `probe` }}}}{body}{{{{ end }}}}kind: Probe\nname: {{{{ {name} | quote }}}}\n\
         text: {{{{ include `probe` . | toJson }}}}"
    )
}

/// Seeds for a generated test. `KITBAG_SEEDS=1000` asks for a longer run.
pub fn seeds(default: u64) -> impl Iterator<Item = fastrand::Rng> {
    let count = std::env::var("KITBAG_SEEDS").map_or(default, |count| count.parse().unwrap());
    (0..count).map(fastrand::Rng::with_seed)
}

pub fn archive<'a>(files: impl IntoIterator<Item = (String, &'a [u8])>) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, contents) in files {
        let mut header = tar::Header::new_gnu();
        // The builder's own way to set a path refuses the bad ones that tests need.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(contents.len() as u64);
        header.set_cksum();
        builder.append(&header, contents).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

impl Case {
    pub fn file(mut self, path: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.host.files.insert(path.into(), contents.into());
        self
    }

    /// Adds lines to `Chart.yaml`.
    pub fn stating(self, lines: &str) -> Self {
        self.file("Chart.yaml", manifest("shop", lines))
    }

    /// Adds a chart in the directory `path`, named after it.
    pub fn subchart(self, path: &str, stating: &str, values: &str) -> Self {
        let name = path.rsplit('/').next().unwrap();
        self.file(&format!("{path}/Chart.yaml"), manifest(name, stating))
            .file(&format!("{path}/values.yaml"), values)
    }

    pub fn config(mut self, config: Value) -> Self {
        self.host.config = config;
        self
    }

    pub fn api_version(mut self, version: &str) -> Self {
        self.host.api_versions.push(version.into());
        self.flags.push(format!("--api-versions={version}"));
        self
    }

    pub fn kube_version(mut self, version: &str) -> Self {
        self.host.kube_version = version.into();
        self
    }

    /// Makes it a `.tgz` instead of a directory.
    pub fn packaged(mut self) -> Self {
        self.host.wrapper = Some("shop".into());
        self
    }

    /// Renders without asking Helm.
    pub fn render(&self) -> Result<Rendered, Failure> {
        Helm::render(&self.host)
    }

    pub fn helm(&self) -> Output {
        let directory = tempfile::tempdir().unwrap();
        let (chart, values) = (
            directory.path().join("chart"),
            directory.path().join("given.json"),
        );
        let files = self.host.files.iter();
        if let Some(wrapper) = &self.host.wrapper {
            let files = files.map(|(path, data)| (format!("{wrapper}/{path}"), &data[..]));
            fs::write(&chart, archive(files)).unwrap();
        } else {
            for (path, contents) in files {
                fs::create_dir_all(chart.join(path).parent().unwrap()).unwrap();
                fs::write(chart.join(path), contents).unwrap();
            }
        }
        fs::write(&values, self.host.config.to_string()).unwrap();
        let mut helm = tools::command("helm").unwrap();
        helm.args([
            "template",
            "demo",
            "--include-crds",
            "--skip-tests",
            "--namespace=default",
        ]);
        helm.args(["--kube-version", &self.host.kube_version])
            .args(&self.flags);
        helm.arg(chart).arg("--values").arg(values).env("TZ", "UTC");
        helm.output().unwrap()
    }

    /// The objects in order, or the failure, once Helm has been seen to agree.
    #[track_caller]
    pub fn compared(&self) -> Result<Vec<Value>, Failure> {
        let (helm, ours) = (self.helm(), self.render());
        let complaint = String::from_utf8_lossy(&helm.stderr);
        let ours = match ours {
            Ok(ours) if helm.status.success() => ours,
            Err(failure) if !helm.status.success() => return Err(failure),
            Ok(_) => panic!("only Helm fails: {complaint}{}", self.describe()),
            Err(failure) => panic!("only Helm succeeds: {failure}{}", self.describe()),
        };
        let printed = String::from_utf8(helm.stdout).unwrap();
        let theirs = yaml::documents(&printed).map(|document| document.unwrap().root().to_value());
        let theirs: Vec<_> = theirs.filter(|object| !object.is_null()).collect();
        let ours = ours
            .objects
            .iter()
            .map(|o| serde_json::from_str(&o.json).unwrap());
        let ours: Vec<Value> = ours.collect();
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert!(
                ours == theirs,
                "\nours: {ours}\nHelm: {theirs}{}",
                self.describe()
            );
        }
        assert_eq!(ours.len(), theirs.len(), "{}", self.describe());
        Ok(ours)
    }

    /// What both Helm and kitbag print for a piece of template.
    #[track_caller]
    pub fn prints(self, body: &str) -> String {
        let objects = self
            .file("templates/probe.yaml", probe(body))
            .compared()
            .unwrap();
        let ours = |object: &&Value| object["name"] == json!("shop/templates/probe.yaml#");
        objects.iter().find(ours).unwrap()["text"]
            .as_str()
            .unwrap()
            .into()
    }

    /// kitbag's message for a chart that Helm refuses too.
    #[track_caller]
    pub fn refusal(&self) -> String {
        self.compared().unwrap_err().to_string()
    }

    fn describe(&self) -> String {
        let files = self.host.files.iter();
        let files =
            files.map(|(path, data)| format!("\n# {path}\n{:.600}", String::from_utf8_lossy(data)));
        format!(
            "{}\n# config\n{}",
            String::from_iter(files),
            self.host.config
        )
    }
}
