//! Subcharts, and how values travel between charts.

use fastrand::Rng;
use kitbag_sdk::serde_json::{Value, json};

use crate::oracle::{Case, chart, seeds};

const VALUES: &str = "{{ toJson .Values }}";
const ENABLED: &str = "{{ keys .Subcharts | sortAlpha | join ` ` }}";

fn with_db(entries: &str) -> Case {
    let case = chart().stating(&format!("dependencies: [{entries}]"));
    case.subchart("charts/db", "", "port: 1\nexports: {e: {x: 1}}")
}

#[test]
fn null_deletes_a_default() {
    let case = with_db("{name: db, version: '*'}").file("values.yaml", "a: {b: 1, c: 2}\nd: 3\ne:");
    let given = json!({"a": {"b": null}, "d": null, "db": {"port": null, "exports": null}});
    assert_eq!(
        case.config(given).prints(VALUES),
        r#"{"a":{"c":2},"db":{"global":{}}}"#
    );
}

#[test]
fn a_condition_outranks_tags() {
    let entry = "{name: db, version: 1.x, condition: 'a.on,db.wanted', tags: [t, u]}";
    for (given, enabled) in [
        (json!({}), "db"),
        (json!({"tags": {"t": false}}), ""),
        (json!({"tags": {"t": false, "u": true}}), "db"),
        (json!({"tags": {"t": false}, "db": {"wanted": true}}), "db"),
        (json!({"a": {"on": false}, "db": {"wanted": true}}), ""),
        (json!({"a": {"on": "yes"}, "db": {"wanted": false}}), ""),
    ] {
        assert_eq!(with_db(entry).config(given).prints(ENABLED), enabled);
    }
}

#[test]
fn aliases_are_separate_charts() {
    let case = with_db("{name: db, version: '*', alias: a}, {name: db, version: '*', alias: b}");
    let body =
        "{{ range .Subcharts }}{{ .Chart.Name }}:{{ .Values.port }}:{{ .Chart.IsRoot }} {{ end }}";
    assert_eq!(
        case.config(json!({"b": {"port": 2}})).prints(body),
        "a:1:false b:2:false "
    );
}

#[test]
fn a_subchart_of_another_version_gets_no_alias_but_still_renders() {
    assert_eq!(
        with_db("{name: db, version: 2.x, alias: a}").prints(ENABLED),
        "db"
    );
}

#[test]
fn imported_values_yield_to_the_parents_own() {
    let entry = "{name: db, version: '*', import-values: [e, {child: exports.e, parent: p.q}]}";
    let case = with_db(entry).file("values.yaml", "x: 5");
    let body = "{{ .Values.x }} {{ .Values.p }} {{ (first .Chart.Dependencies).ImportValues }}";
    assert_eq!(
        case.prints(body),
        "5 map[q:map[x:1]] [map[child:exports.e parent:.] map[child:exports.e parent:p.q]]"
    );
}

#[test]
fn requirements_yaml_lists_a_v1_charts_dependencies() {
    let case = (with_db("").file("Chart.yaml", "name: shop\nversion: 1.0.0")).file(
        "requirements.yaml",
        "dependencies: [{name: db, version: '*', alias: a}]",
    );
    let body = format!("{ENABLED} {{{{ len .Files }}}}");
    assert_eq!(case.prints(&body), "a 1");
}

#[test]
fn a_library_lends_its_partials_and_the_parent_overrides_them() {
    let case = (chart().subchart("charts/lib", "type: library", ""))
        .file(
            "charts/lib/templates/_a.tpl",
            "{{ define `a` }}1{{ end }}{{ define `b` }}1{{ end }}",
        )
        .file("charts/lib/templates/never.yaml", "{{ unparsed")
        .file("templates/_z.tpl", "{{ define `b` }}3{{ end }}")
        .file("templates/_a.tpl", "{{ define `b` }}2{{ end }}");
    assert_eq!(case.prints("{{ include `a` . }}{{ include `b` . }}"), "12");
}

#[test]
fn a_disabled_subchart_is_not_parsed() {
    let case = with_db("{name: db, version: '*', condition: db.wanted}")
        .file("charts/db/templates/a.yaml", "{{ unparsed")
        .file("charts/db/crds/a.yaml", "kind: A");
    assert!(
        case.config(json!({"db": {"wanted": false}}))
            .compared()
            .unwrap()
            .is_empty()
    );
}

#[test]
fn a_subcharts_section_must_be_a_mapping() {
    let message = with_db("").config(json!({"db": "secret"})).refusal();
    assert!(message.contains("`db` must be a mapping") && !message.contains("secret"));
}

/// Few keys, so that they collide at every level.
fn table(rng: &mut Rng, depth: u32, subcharts: &[(&str, &[&str])]) -> Value {
    let mut map = json!({});
    for key in ["a", "b", "c"] {
        map[key] = match rng.u8(..9) {
            0 | 1 => Value::Null,
            2 => rng.bool().into(),
            3 => rng.u8(..).into(),
            4..=6 if depth > 0 => table(rng, depth - 1, &[]),
            _ => continue,
        };
    }
    if depth == 3 && rng.bool() {
        map["global"] = table(rng, 2, &[]);
    }
    for (name, inner) in subcharts {
        if rng.u8(..3) > 0 {
            let inner: Vec<_> = inner.iter().map(|name| (*name, &[][..])).collect();
            map[name] = table(rng, 3, &inner);
        }
    }
    map
}

fn entry(rng: &mut Rng, name: &str, alias: &str) -> Value {
    let mut entry = json!({"name": name, "version": "*", "alias": alias});
    let mut path = || rng.choice(["a", "b", "a.b", "c.a", "global.a"]).unwrap();
    entry["condition"] = format!("{name}.{},{}", path(), path()).into();
    let import = json!([{"child": path(), "parent": path()}]);
    if rng.u8(..3) == 0 {
        entry["import-values"] = import;
    }
    entry
}

#[test]
fn generated_values_coalesce_as_in_helm() {
    let layout: &[(&str, &[&str])] = &[("mid", &["leaf"]), ("twin", &["leaf"])];
    for mut rng in seeds(40) {
        let rng = &mut rng;
        let listing = |entries: Value, rng: &mut Rng| match rng.u8(..5) {
            0 => String::new(),
            _ => format!("dependencies: {entries}"),
        };
        let top = listing(
            json!([entry(rng, "mid", ""), entry(rng, "mid", "twin")]),
            rng,
        );
        let mid = listing(json!([entry(rng, "leaf", "")]), rng);
        let case = (chart().stating(&top))
            .file("values.yaml", table(rng, 3, layout).to_string())
            .subchart(
                "charts/mid",
                &mid,
                &table(rng, 3, &[("leaf", &[])]).to_string(),
            )
            .subchart(
                "charts/mid/charts/leaf",
                "",
                &table(rng, 3, &[]).to_string(),
            )
            .config(table(rng, 3, layout));
        assert!(case.prints(VALUES).starts_with('{'));
    }
}
