//! Fuzzes the reading of stored records and revisions.
//!
//! The input is JSON. It is tried as a record, as a revision, and as one rendered object for each
//! line, from which a revision is made.

#![no_main]

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use kitbag_lifecycle::encoding::{RenderedRevision, compress, open, parse, wrap};
use kitbag_lifecycle::record::Record;
use kitbag_plan::{Address, Draft, Input, Kinds, Lifecycle, Plan, Resource};

libfuzzer_sys::fuzz_target!(|json: &str| {
    if let Ok(record) = parse::<Record>(json.as_bytes()) {
        reopen(&record);
        check_record(record);
    }
    if let Ok(content) = parse::<RenderedRevision>(json.as_bytes()) {
        check_revision(&content);
    }
    if let Some(plan) = plan(json) {
        check_revision(&RenderedRevision { plan, notes: None });
    }
});

// Most changes to bytes only break the JSON, so every other mutation replaces one of its values.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let lines = serde_json::Deserializer::from_slice(&data[..size]).into_iter();
    if let Ok(mut lines) = lines.collect::<Result<Vec<Value>, _>>()
        && random.bool()
        && let Some(line) = random.choice(&mut lines)
    {
        replace_part(line, &mut random);
        let text = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
        if text.len() <= max_size {
            data[..text.len()].copy_from_slice(text.as_bytes());
            return text.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(data, size, max_size)
});

fn replace_part(value: &mut Value, random: &mut fastrand::Rng) {
    const EDGES: &str = r#"null true 0 1 -1 4294967295 1e300 "" ".." "a/b" "1234567é" [] [1] {}"#;
    let child = match value {
        _ if random.u8(..8) == 0 => None,
        Value::Object(fields) => random.choice(fields.values_mut()),
        Value::Array(items) => random.choice(items),
        _ => None,
    };
    match child {
        Some(child) => replace_part(child, random),
        None => {
            let edge = random.choice(Vec::from_iter(EDGES.split(' '))).unwrap();
            *value = serde_json::from_str(edge).unwrap();
        }
    }
}

/// Checks that stored content reads back unchanged, and that a flipped bit never alters it unnoticed.
fn reopen<T: Serialize + DeserializeOwned>(content: &T) -> T {
    let json = wrap(content).unwrap();
    let mut stored = compress(&json).unwrap();
    let opened: T = open(&stored).unwrap();
    assert_eq!(wrap(&opened).unwrap(), json);

    let bit = json.iter().map(|byte| usize::from(*byte)).sum::<usize>() % (8 * stored.len());
    stored[bit / 8] ^= 1 << (bit % 8);
    if let Ok(damaged) = open::<T>(&stored) {
        assert_eq!(wrap(&damaged).unwrap(), json);
    }
    opened
}

fn check_record(mut record: Record) {
    let next = record.next_number();
    assert!(
        next == u32::MAX || record.revision(Some(next)).is_none(),
        "revision {next} would be overwritten"
    );
    let served = record.active_revision().map(|revision| revision.number);
    for number in record.surplus() {
        assert!(![served, record.installed, record.healthy].contains(&Some(number)));
    }
    assert_ne!(record.next_run(), record.next_run());
    for entry in record.inventory.entries() {
        check_address(&entry.address);
    }
}

fn check_revision(content: &RenderedRevision) {
    assert_eq!(reopen(content).plan, content.plan);
    for object in content.plan.objects.iter().chain(&content.plan.hooks) {
        check_address(&object.address);
        // The engine adds its labels and annotations like this, which panics unless each level is a
        // map or null.
        let mut body = object.body();
        body["metadata"]["labels"]["a"] = "b".into();
        body["metadata"]["annotations"]["a"] = "b".into();
    }
}

/// Checks that a path leads to one object. A DELETE without a name would delete the whole collection.
fn check_address(address: &Address) {
    let path = address.path();
    assert!(!path.contains(['?', '#']), "{path}");
    assert!(
        !matches!(path.rsplit('/').next(), Some("" | "." | "..")),
        "{path}"
    );
}

fn plan(objects: &str) -> Option<Plan> {
    let inputs = objects.lines().map(|json| Input {
        json: json.into(),
        origin: String::new(),
        lifecycle: Lifecycle::Managed,
    });
    let resource = |(group, kind, namespaced): (&str, &str, bool)| Resource {
        group: group.into(),
        version: "v1".into(),
        kind: kind.into(),
        plural: format!("{}s", kind.to_lowercase()),
        namespaced,
    };
    let served = [
        ("", "Pod", true),
        ("", "Secret", true),
        ("apiextensions.k8s.io", "CustomResourceDefinition", false),
    ];
    let kinds = Kinds {
        resources: served.map(resource).into(),
        ..Kinds::default()
    };
    Draft::new(inputs, "shop").ok()?.plan(&kinds).ok()
}
