//! Has the built-in plugins read a test's input, so that their components are held to the source.

use kitbag_sdk::testing::TestHost;
use kitbag_sdk::{Failure, Object, Provisioner};
use kitbag_shipped::{Helm, Plain};

/// Shows each file as a mapping and as a list. What is neither shows as an error's text.
const TEMPLATE: &str = r#"
{{- range $_, $bytes := .Files }}
{{- $text := toString $bytes }}
---
read: {{ printf "%v %v" (fromYaml $text) (fromYamlArray $text) | b64enc }}
{{- end }}
"#;

/// What `manifests::read` gives for a file, by way of the plain plugin.
pub fn read_manifests(bytes: impl AsRef<[u8]>) -> Result<Vec<Object>, Failure> {
    let host = TestHost::new([("f.yaml", bytes.as_ref())]);
    Plain::render(&host).map(|rendered| rendered.objects)
}

/// Has the Helm plugin read each text with `yaml::parse`.
pub fn parse_all(texts: &[impl AsRef<str>]) {
    let chart = [
        (
            "Chart.yaml",
            "{apiVersion: v2, name: cases, version: 1.0.0}",
        ),
        ("templates/all.yaml", TEMPLATE),
    ];
    let mut host = TestHost::new(chart);
    let file = |(index, text): (usize, &str)| (index.to_string(), text.into());
    let texts = texts.iter().map(AsRef::as_ref);
    host.files.extend(texts.clone().enumerate().map(file));
    assert_eq!(Helm::render(&host).unwrap().objects.len(), texts.count());
}
