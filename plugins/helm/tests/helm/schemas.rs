//! `values.schema.json`.

use kitbag_sdk::serde_json::{Value, json};
use kitbag_sdk::yaml;

use crate::oracle::chart;

/// Each line: a draft, a schema for the key `v`, the values that fit, and values that do not.
const RULES: &str = r##"
[2020, {type: [integer, "null"]}, [1, 2.0], [1.5, "1"]]
[2020, {enum: [1, {a: [b]}]}, [1.0, {a: [b]}], ["1", {a: []}]]
[2020, {const: a}, [a], [b]]
[4, {const: a}, [b], []]
[2020, {minimum: 1, exclusiveMaximum: 3, multipleOf: 0.1}, [1, 2.3, a], [0.9, 3, 1.05]]
[4, {minimum: 1, exclusiveMinimum: true}, [2], [1]]
[2020, {minLength: 2, maxLength: 3, pattern: '^\pL+\d?$'}, [éé, abc, 1], [é, abcd, "11"]]
[2020, {required: [a], maxProperties: 2}, [{a: 1}, 1], [{}, {a: 1, b: 1, c: 1}]]
[2020, {properties: {a: true, b: false}, patternProperties: {^x: {type: string}}, additionalProperties: false}, [{a: 1, x1: s}], [{b: 1}, {x1: 1}, {c: 1}]]
[2020, {propertyNames: {maxLength: 1}}, [{a: 1}], [{ab: 1}]]
[7, {dependencies: {a: [b], c: {required: [d]}}}, [{a: 1, b: 1}, {d: 1}], [{a: 1}, {c: 1}]]
[2020, {dependentRequired: {a: [b]}, dependentSchemas: {c: false}}, [{b: 1}], [{a: 1}, {c: 1}]]
[7, {items: [{type: string}], additionalItems: false}, [[a], []], [[1], [a, b]]]
[2020, {prefixItems: [{type: string}], items: {type: number}, uniqueItems: true, minItems: 1}, [[a, 1]], [[a, b], [a, 1, 1], []]]
[2020, {contains: {type: string}, maxContains: 1}, [[1, a]], [[1], [a, b]]]
[2020, {oneOf: [{type: number}, {minimum: 2}]}, [1, a], [2]]
[2020, {anyOf: [{type: number}, {type: string}], not: {const: 1}, allOf: [{maximum: 5}]}, [2, a], [1, true, 6]]
[7, {if: {type: number}, then: {minimum: 2}, else: {type: string}}, [2, a], [1, true]]
[2020, {allOf: [{properties: {a: true}}], anyOf: [{properties: {b: {const: 1}}}, true], unevaluatedProperties: false}, [{a: 1, b: 1}], [{b: 2}, {c: 1}]]
[2020, {prefixItems: [true], unevaluatedItems: false}, [[1]], [[1, 2]]]
[7, {$ref: '#/definitions/a~1b%20c', maximum: 1}, [2], [a]]
[2020, {$ref: '#/definitions/a~1b%20c', maximum: 1}, [1], [2, a]]
[2020, {type: array, items: {$ref: '#/properties/v'}}, [[[], [[]]]], [[[1]]]]
[2020, {$ref: '#it', $defs: {a: {$anchor: it, type: string}}}, [a], [1]]
[7, {allOf: [{$ref: '#it'}], definitions: {a: {$id: '#it', type: string}}}, [a], [1]]
[2020, {$ref: 'urn:x:a#/$defs/b', $defs: {a: {$id: 'urn:x:a', $defs: {b: {$ref: '#/$defs/c'}, c: {type: string}}}}}, [a], [1]]
[2020, {$id: 'p/a.json', $ref: '../q/b.json', $defs: {b: {$id: '/q/b.json', type: string}}}, [a], [1]]
[2020, {$ref: 'urn:x:elsewhere'}, [1], []]
[2020, {format: email}, [a], []]
[7, {format: email}, [a@b.example], [a, "", a@-]]
[7, {format: uri}, ["s3://a/b c"], [a/b, "", "s3://a b"]]
[7, {format: hostname}, [a-b.c], [a_b, ""]]
[7, {format: ipv4}, [10.0.0.1], [10.0.0.01, 10.0.0.0/8]]
[7, {format: date-time}, ["2024-02-29T10:00:00.5+01:00"], ["2023-02-29T10:00:00Z", "2024-02-29"]]
[7, {format: duration}, [P1DT2H, P2W], [5m, P, PT]]
[7, {format: int-or-string}, [a], []]
"##;

fn schema(draft: &Value, rule: &Value) -> String {
    let draft = match draft.as_u64() {
        Some(2020) => "https://json-schema.org/draft/2020-12/schema".into(),
        _ => format!("http://json-schema.org/draft-0{draft}/schema#"),
    };
    let definitions = json!({"a/b c": {"type": "number"}});
    json!({"$schema": draft, "properties": {"v": rule}, "definitions": definitions}).to_string()
}

/// Helm gets all the samples at once, as subcharts, and names those that fail.
#[test]
fn keywords_accept_and_refuse_what_they_do_in_helm() {
    let (mut together, mut samples) = (chart(), Vec::new());
    for line in RULES.trim().lines() {
        let rule = yaml::parse(line).unwrap().root().to_value();
        let schema = schema(&rule[0], &rule[1]);
        for (values, fits) in [(&rule[2], true), (&rule[3], false)] {
            for value in values.as_array().unwrap() {
                let (name, values) = (format!("s{}", samples.len()), json!({"v": value}));
                together = (together.subchart(&format!("charts/{name}"), "", &values.to_string()))
                    .file(&format!("charts/{name}/values.schema.json"), &*schema);
                let ours = chart()
                    .file("values.schema.json", &*schema)
                    .config(values)
                    .render();
                let refused = ours
                    .as_ref()
                    .is_err_and(|f| f.message.contains("do not meet"));
                assert!(
                    if fits { ours.is_ok() } else { refused },
                    "{value} in {line}: {ours:?}"
                );
                samples.push((name, fits, format!("{value} in {line}")));
            }
        }
    }
    let complaint = String::from_utf8(together.helm().stderr).unwrap();
    for (name, fits, sample) in samples {
        let refused = complaint.contains(&format!("\n{name}:\n"));
        assert_eq!(refused, !fits, "Helm disagrees on {sample}");
    }
}

#[test]
fn a_violation_names_the_key_and_not_the_value() {
    let schema = r#"{"required": ["port"], "properties": {"users": {"items": {"pattern": "^u"}}}}"#;
    let case = (chart()
        .subchart("charts/db", "", "")
        .file("charts/db/values.schema.json", schema))
    .config(json!({"db": {"users": ["u1", "hunter2"]}}));
    assert_eq!(
        case.refusal(),
        "charts/db/values.schema.json: the values do not meet the schema:\n\
         - db.users[1]: must match the pattern '^u'\n- db.port: is required"
    );
}

#[test]
fn a_broken_schema_is_named() {
    for (schema, cause) in [
        ("{\n\"a\": 1,\n}", ":3: not JSON"),
        ("[]", "must be a JSON object"),
        (r##"{"$ref": "#/nope"}"##, "leads nowhere"),
        (r#"{"$ref": "no-such-schema.json"}"#, "leads nowhere"),
        (r##"{"$ref": "#"}"##, "cycle"),
        (r#"{"type": "map"}"#, "is not a type"),
        (
            r#"{"patternProperties": {"(?=a)": true}}"#,
            "regular expression",
        ),
    ] {
        let message = chart()
            .file("values.schema.json", schema)
            .config(json!({"a": 1}))
            .refusal();
        assert!(
            message.starts_with("values.schema.json:") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn a_remote_schema_accepts_everything_with_a_warning() {
    let schema = r#"{"$ref": "https://schemas.example/a.json", "unevaluatedProperties": false}"#;
    let case = chart()
        .file("values.schema.json", schema)
        .config(json!({"a": 1}));
    assert!(case.render().is_ok());
    assert!(case.host.warnings.borrow()[0].contains("https://schemas.example/a.json"));
}
