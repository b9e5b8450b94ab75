//! Helm's own functions and built-in objects.

use kitbag_sdk::serde_json::{self, Value, json};

use crate::oracle::{Case, chart, probe};

/// For what `helm template` cannot show.
fn prints_alone(case: Case, body: &str) -> String {
    let rendered = case.file("templates/a.yaml", probe(body)).render().unwrap();
    let object: Value = serde_json::from_str(&rendered.objects[0].json).unwrap();
    object["text"].as_str().unwrap().into()
}

#[test]
fn tpl_sees_the_charts_templates_and_keeps_its_own_to_itself() {
    let case = chart().file(
        "templates/_a.tpl",
        "{{ define `a` }}old{{ end }}{{ define `b` }}{{ include `a` . }}{{ end }}",
    );
    let body = r#"{{ tpl "{{ define `a` }}new{{ end }}{{ include `b` . }}" . }} {{ include `b` . }} {{ tpl "{{ . }}" 7 }} {{ tpl "{{ .nope }}" . | len }} {{ tpl "<no value>" . | len }} {{ tpl "{{ .Template.Name }}" . }}"#;
    assert_eq!(case.prints(body), "new old 7 0 0 shop/templates/probe.yaml");
}

#[test]
fn include_reads_other_files_and_keeps_no_value() {
    let case = chart().file("templates/sub/_a.yaml", "{{ .nope }}");
    assert_eq!(
        case.prints("{{ include (print .Template.BasePath `/sub/_a.yaml`) . | len }}"),
        "10"
    );
}

#[test]
fn templates_run_in_helms_order_and_share_their_values() {
    let mark = |name| format!("{{{{ $_ := set .Values `seen` (print .Values.seen `{name}`) }}}}");
    let case = (chart().file("values.yaml", "seen: ''"))
        .file("templates/a.yaml", mark("a"))
        .file("templates/z.yaml", mark("z"))
        .file("templates/q.yaml", mark("q"))
        .file("templates/a/deep.yaml", mark("d"));
    assert_eq!(case.prints("{{ .Values.seen }}"), "dzq");
}

#[test]
fn failures_name_the_file_and_line() {
    let helpers = "\n{{ define `need` }}\n{{ required `a name is needed` .Values.name }}{{ end }}";
    for (body, expected) in [
        ("\n{{ fail `no` }}", "templates/a.yaml:2: no"),
        ("{{ required `empty` `` }}", "templates/a.yaml:1: empty"),
        (
            "{{ include `need` . }}",
            "templates/_h.tpl:3: a name is needed\n  called from templates/a.yaml:1",
        ),
        (
            "\n\n{{ .Values.a.b }}",
            "templates/a.yaml:3: at <.Values.a.b>: nil pointer",
        ),
        (
            "\n{{ tpl `{{ fail \"in\" }}` . }}",
            "templates/a.yaml:2: in (line 1 of tpl's text)",
        ),
        (
            "\n{{ env `HOME` }}",
            "templates/a.yaml:2: function \"env\" not defined",
        ),
        ("a: 1\n---\nb: [\n", "templates/a.yaml: line "),
    ] {
        let case = chart()
            .file("templates/_h.tpl", helpers)
            .file("templates/a.yaml", body);
        let message = case.refusal();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn runaway_recursion_is_a_short_error() {
    let run = || {
        let body = "{{ define `a` }}{{ include `b` . }}{{ end }}\n\
            {{ define `b` }}{{ include `a` . }}{{ end }}{{ include `a` . }}";
        chart().file("templates/a.yaml", body).refusal()
    };
    let thread = std::thread::Builder::new().stack_size(256 << 20).spawn(run);
    assert!(thread.unwrap().join().unwrap().lines().count() <= 10);
}

#[test]
fn required_lets_other_empty_values_through() {
    assert_eq!(
        chart().prints("{{ required `x` false }} {{ required `x` list }}"),
        "false []"
    );
}

#[test]
fn files_has_helms_methods() {
    let case = || {
        chart()
            .file("d/a.txt", "\u{feff}one\ntwo\n")
            .file("d/e/b.conf", "x")
            .file("d/none", "")
    };
    for (body, expected) in [
        (
            "{{ .Files.Get `d/a.txt` }}|{{ .Files.Get `nope` }}",
            "one\ntwo\n|",
        ),
        (
            "{{ .Files.GetBytes `d/e/b.conf` }} {{ .Files.GetBytes `nope` | toJson }}",
            "[120] \"\"",
        ),
        (
            "{{ .Files.Lines `d/a.txt` }} {{ .Files.Lines `nope` | toJson }}",
            "[one two] []",
        ),
        (
            "{{ (.Files.Glob `d/*`).AsConfig }}",
            "a.txt: |\n  one\n  two\nnone: \"\"",
        ),
        (
            "{{ (.Files.Glob `**.conf`).AsSecrets }} {{ (.Files.Glob `x`).AsConfig }}",
            "b.conf: eA== {}",
        ),
        (
            "{{ range .Files.Glob `d/e/*` }}{{ toString . }}{{ end }}",
            "x",
        ),
    ] {
        assert_eq!(case().prints(body), expected);
    }
}

#[test]
fn globs_match_as_in_helm() {
    let files = "a.yaml b.yml d/a.yaml d/b.json d/e/a.yaml d/e/f/c.yaml dd/a.yaml";
    let case = files
        .split(' ')
        .fold(chart(), |case, path| case.file(path, ""));
    let patterns = "* ** *.yaml **.yaml **/*.yaml d/* d/** d/**.yaml d/**/* d/**/*.yaml d/*/*.yaml \
        d/**/a.yaml d*/a.yaml ?.y*l *.{yaml,yml} d/**.{json,yaml} {d,dd}/*.yaml [a-b].yaml \
        [!a].* d/[ab].* [ a\\.yaml ./a.yaml **/a.yaml d/e**";
    let line = |pattern| {
        format!(
            "{pattern}:{{{{ range $p, $_ := .Files.Glob `{pattern}` }}}} {{{{ $p }}}}{{{{ end }}}}\n"
        )
    };
    let printed = case.prints(&patterns.split(' ').map(line).collect::<String>());
    assert!(printed.starts_with("*: a.yaml b.yml\n"), "{printed}");
}

#[test]
fn built_in_objects_have_helms_types() {
    let body = "{{ typeOf . }} {{ range $k, $v := . }}{{ $k }}={{ typeOf $v }} {{ end }}\
        {{ toJson .Release }} {{ .Values.YAML }} {{ (.Values.Table `a`).AsMap }} {{ .Values.PathValue `a.b` }}";
    let printed = chart().file("values.yaml", "a: {b: 1}").prints(body);
    assert!(printed.contains(r#""IsInstall":true,"IsUpgrade":false,"Name":"demo""#));
}

#[test]
fn a_local_render_assumes_helms_api_versions_and_no_objects() {
    let body = "{{ with .Capabilities }}{{ .APIVersions }} {{ .APIVersions.Has `x.io/v1/A` }} \
        {{ .APIVersions.Has `apps/v1/Deployment` }} {{ semverCompare `~4.2` .HelmVersion.Version }} \
        {{ regexMatch `{(v[0-9])*[^}]*}}$` (toString .) }}{{ end }} {{ lookup `v1` `Secret` `` `` }}";
    let printed = chart().api_version("x.io/v1/A").prints(body);
    assert!(
        printed.ends_with("x.io/v1/A] true false true true map[]"),
        "{printed}"
    );
}

#[test]
fn a_cluster_answers_for_itself() {
    let mut case = chart().api_version("v1");
    (case.host.connected, case.host.installed, case.host.revision) = (true, true, 3);
    case.host.cluster.push(json!({
        "apiVersion": "v1", "kind": "Service", "port": 12345678,
        "metadata": {"name": "web", "namespace": "shop"},
    }));
    let body = "{{ .Capabilities.APIVersions }} {{ (lookup `v1` `Service` `shop` `web`).port }} \
        {{ lookup `v1` `Service` `shop` `no` }} {{ len (lookup `v1` `Service` `` ``).items }} \
        {{ .Release.IsUpgrade }} {{ .Release.IsInstall }} {{ .Release.Revision }}";
    assert_eq!(
        prints_alone(case, body),
        "[v1] 12345678 map[] 1 true false 3"
    );
}

#[test]
fn a_cluster_has_the_charts_own_crds_and_a_local_render_has_not() {
    let crd = |group: &str, kind: &str| {
        format!(
            "kind: CustomResourceDefinition\nmetadata: {{name: {kind}.{group}}}\n\
             spec: {{group: {group}, names: {{kind: {kind}}}, \
             versions: [{{name: v1, served: true}}, {{name: v2, served: false}}]}}\n"
        )
    };
    let entries =
        "dependencies: [{name: db, version: '*'}, {name: idle, version: '*', condition: wanted}]";
    let case = || {
        (chart().stating(entries).config(json!({"wanted": false})))
            .file(
                "crds/a.yaml",
                crd("a.io", "A") + "---\n" + &crd("a.io", "B"),
            )
            .subchart("charts/db", "", "")
            .file("charts/db/crds/a.yaml", crd("db.io", "D"))
            .subchart("charts/idle", "", "")
            .file("charts/idle/crds/a.yaml", crd("idle.io", "I"))
    };
    assert_eq!(
        case().prints("{{ .Capabilities.APIVersions.Has `a.io/v1` }}"),
        "false"
    );

    let probe = probe("{{ .Capabilities.APIVersions }}");
    let mut case = case()
        .api_version("a.io/v1")
        .file("templates/a.yaml", probe);
    case.host.connected = true;
    let last = case.render().unwrap().objects.pop().unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&last.json).unwrap()["text"],
        "[a.io/v1 a.io/v1/A a.io/v1/B db.io/v1 db.io/v1/D]"
    );
}

#[test]
fn a_retried_install_is_no_upgrade() {
    let mut case = chart();
    case.host.revision = 2;
    assert_eq!(prints_alone(case, "{{ .Release.IsUpgrade }}"), "false");
}
