//! Has the built-in plugins read the YAML reader's samples, which holds the components to the source.
//!
//! `kitbag_shipped` compares each call's results. The tests of `kitbag-yaml` check what they mean.

use kitbag_sdk::testing::TestHost;
use kitbag_sdk::{Failure, Object, Provisioner, yaml};
use kitbag_shipped::{Helm, Plain};
use kitbag_yaml_samples::{documents, generated, manifests};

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
fn parse_all(texts: &[impl AsRef<str>]) {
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

#[test]
fn helm_reads_documents_as_its_source_does() {
    let with_results = documents::VALID.iter().chain(documents::INVALID);
    parse_all(&with_results.map(|(text, _)| text).collect::<Vec<_>>());
    parse_all(documents::HALF_CHARACTERS);
    parse_all(&[257, 100_000].map(documents::nested).concat());
}

#[test]
fn helm_reads_generated_texts_as_its_source_does() {
    parse_all(&generated::documents());
    parse_all(&generated::noise());
}

#[test]
fn plain_reads_manifests_as_the_yaml_reader_does() {
    let (scalars, numbers) = (manifests::scalars(), manifests::numbers());
    let listed = [manifests::KEYS_TAGS_AND_MERGES, manifests::LOOSE_SYNTAX].concat();
    for case in scalars
        .iter()
        .chain(&numbers)
        .map(String::as_str)
        .chain(listed)
    {
        let file = manifests::object(case);
        let expected = yaml::parse(&file).unwrap().root().to_json();
        assert_eq!(read_manifests(&file).unwrap()[0].json, expected, "{case:?}");
    }
    for case in manifests::REFUSED {
        assert!(read_manifests(manifests::object(case)).is_err(), "{case:?}");
    }
}
