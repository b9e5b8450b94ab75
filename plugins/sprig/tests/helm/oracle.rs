//! Asks the real `helm` what many templates give, in one or two runs.
//!
//! `helm template` stops at its first error, but `helm lint` takes many charts and reports the
//! error of each. So every chart here ends by including a template that does not exist, whose name
//! is the output: an error of that shape carries the results, and any other is a real failure.

use std::collections::HashMap;
use std::fs;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use kitbag_sdk::Provisioner;
use kitbag_sdk::testing::TestHost;

use crate::{DATA, render};

const CHART: &str = "{apiVersion: v2, name: c, version: 1.0.0}";
const MARKER: &str = "no template \"OUTPUT:";
const CASES_PER_CHART: usize = 50;

/// Each template's output, or `None` if Helm refuses it.
pub fn ask(sources: &[String]) -> Vec<Option<Vec<u8>>> {
    // Our own verdict only sorts the cases into charts, to save Helm's time.
    let (likely, unlikely): (Vec<_>, Vec<_>) =
        (0..sources.len()).partition(|&case| render(&sources[case]).is_ok());
    let mut outcomes = vec![None; sources.len()];
    likely
        .chunks(CASES_PER_CHART)
        .for_each(|group| render_shipped(sources, group));
    let groups: Vec<_> = likely.chunks(CASES_PER_CHART).collect();
    let failed = lint(sources, &groups, &mut outcomes);
    let alone = [failed, unlikely].concat();
    lint(sources, &alone.chunks(1).collect::<Vec<_>>(), &mut outcomes);
    outcomes
}

/// Has the Helm plugin run the cases too, so that its component is held to the source.
fn render_shipped(sources: &[String], group: &[usize]) {
    let template = template(group.iter().map(|&case| sources[case].as_str()));
    let host = TestHost::new([("Chart.yaml", CHART), ("templates/t.yaml", &template)]);
    // The failure carries the output, so it is what the two are compared by.
    let failure = kitbag_shipped::Helm::render(&host).unwrap_err();
    assert!(failure.message.contains("OUTPUT:"), "{failure}");
}

/// Lints a chart for each group, and returns the cases of those that failed.
fn lint(sources: &[String], groups: &[&[usize]], outcomes: &mut [Option<Vec<u8>>]) -> Vec<usize> {
    if groups.is_empty() {
        return Vec::new();
    }
    let directory = tempfile::tempdir().unwrap();
    let mut helm = kitbag_harness::tools::command("helm").unwrap();
    helm.current_dir(&directory).env("TZ", "UTC").arg("lint");
    for (index, group) in groups.iter().enumerate() {
        let chart = directory.path().join(index.to_string());
        fs::create_dir_all(chart.join("templates")).unwrap();
        fs::write(chart.join("Chart.yaml"), CHART).unwrap();
        let cases = group.iter().map(|&case| sources[case].as_str());
        fs::write(chart.join("templates/t.yaml"), template(cases)).unwrap();
        helm.arg(index.to_string());
    }
    let output = helm.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    let sections = report
        .split("==> Linting ")
        .filter_map(|section| section.split_once('\n'));
    let sections: HashMap<_, _> = sections.collect();
    assert_eq!(
        sections.len(),
        groups.len(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    let mut failed = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let Some((_, results)) = sections[index.to_string().as_str()].split_once(MARKER) else {
            failed.extend_from_slice(group);
            continue;
        };
        for (&case, result) in group.iter().zip(results.split(',')) {
            outcomes[case] = Some(BASE64.decode(result.as_bytes()).unwrap());
        }
    }
    failed
}

fn template<'a>(cases: impl Iterator<Item = &'a str>) -> String {
    let mut text = format!("{{{{ $data := `{DATA}` }}}}{{{{ $out := `OUTPUT:` }}}}\n");
    for case in cases {
        let case = BASE64.encode(case.as_bytes());
        let result = format!("tpl (b64dec `{case}`) (mustFromJson $data) | b64enc");
        text += &format!("{{{{ $out = print $out ({result}) `,` }}}}\n");
    }
    text + "{{ include $out . }}"
}
