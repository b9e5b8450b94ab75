//! Compares the values flags with what the helm binary makes of the same arguments.

use std::fs::File;

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::fixtures::{Run, Scratch};
use crate::guest::{ECHO, RENDER, install};

fn scratch() -> Scratch {
    let scratch = install(ECHO, "");
    scratch.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: chart, version: 1.0.0}",
    );
    scratch.write(
        "chart/templates/a.yaml",
        "values: {{ toJson .Values | b64enc }}",
    );
    scratch.write(
        "base.yaml",
        "list: [1, 2, [3]]\nmap: {x: 1, z: 2}\ntext: t\nnothing: null\n",
    );
    scratch.write(
        "more.yaml",
        "list: [9]\nmap: {x: ~}\n---\n# none\n---\ntext: {mode: 0644, tls: off}\nlast: |\n  no line break",
    );
    scratch.write(
        "windows.json",
        "\u{feff}{\r\n  \"map\": {\"w\": 1.5}\r\n}\r\n",
    );
    scratch.write("empty.yaml", "");
    scratch.write("note", "two\nlines\n");
    scratch
}

/// Returns the values that helm arrives at, or `None` if it refuses the arguments.
fn helm(scratch: &Scratch, arguments: &[&str]) -> Option<Value> {
    let run = Run::of(scratch.tool_command("helm template chart").args(arguments));
    let (_, values) = run.stdout.split_once("values: ")?;
    Some(serde_json::from_slice(&BASE64_STANDARD.decode(values.trim()).unwrap()).unwrap())
}

fn assert_same_as_helm(scratch: &Scratch, arguments: &[&str]) -> bool {
    let run = Run::of(scratch.command(RENDER).args(["-o", "json"]).args(arguments));
    let expected = helm(scratch, arguments);
    match &expected {
        Some(values) => assert_eq!(&run.items()[0], values, "{arguments:?}"),
        None => drop(run.fails("error: ")),
    }
    expected.is_some()
}

#[test]
fn flags_give_the_values_that_helm_does() {
    let scratch = scratch();
    for line in [
        "--set a=1,b=-007,c=007,d=+5,e=1.5,f=1e3,g=0,h=99999999999999999999,i=0x10,j=-0",
        "--set a=TRUE,b=False,c=NULL,d=yes,e=~,f=,g=a=b,h=é,",
        r"--set a\.b.c=x\,y,d\[0]=\{z},e=\\,f=x\",
        "--set a={},b={1,true,null,x}c={p\\,q},d=x{y}",
        "--set a[2]=1,b[1].c=1,b[1].d=2,b[0][1]=x,e[0]={1,2},f.g[0].h[1]=",
        "-f base.yaml --set list[1]=x,list[0].a=1,list[2][1]=4,map.x=null,text={a}",
        "-f base.yaml -f more.yaml,windows.json --values empty.yaml",
        "--set-string a=1,b=null,c={true},d.e=",
        r#"--set-json a=,b=[1,{"c":null}],d="x"e[1].f=1.5,g=true,h="#,
        r#"-f base.yaml --set-json {"map":{"y":2}} --set-json map2={"y":2}"#,
        "--set-file a=note,b={note,note},c[0].d=note,e=",
        r"--set-literal a.b[0]=x,y=\z{}",
        "--set-literal a=5 --set-file a=note,b=note --set-string a=3,b=3,c=3 \
         --set a=2,b=2,c=2,text=2 --set-json text=1,list=1 -f base.yaml",
    ] {
        let arguments: Vec<_> = line.split_whitespace().collect();
        assert!(
            assert_same_as_helm(&scratch, &arguments),
            "helm refuses {line}"
        );
    }
    assert!(assert_same_as_helm(
        &scratch,
        &["--set", "a= 1, b=x y", "--set-json", "c= 1 ,d= "]
    ));
}

#[test]
fn flags_that_helm_refuses_are_refused() {
    let scratch = scratch();
    let too_deep = format!("--set {}a=1", "a.".repeat(31));
    for line in [
        "--set a",
        "--set a.b",
        "--set a=1,b,c=2",
        "--set a=1,,b=2",
        "--set a.=1",
        "--set a={x",
        "--set a[x]=1",
        "--set a[-1]=1",
        "--set a[65537]=1",
        "--set a[0]b=1",
        &too_deep,
        "-f base.yaml --set text.a=1",
        "-f base.yaml --set nothing.a=1",
        "-f base.yaml --set map[0]=1",
        "-f base.yaml --set list[0][0]=1",
        "--set-json a=word",
        "--set-json {",
        "--set-file a=absent",
        "-f absent",
        "-f note",
    ] {
        let arguments: Vec<_> = line.split_whitespace().collect();
        assert!(
            !assert_same_as_helm(&scratch, &arguments),
            "helm accepts {line}"
        );
    }
    assert!(assert_same_as_helm(
        &scratch,
        &["--set", &too_deep["--set a.".len()..]]
    ));
}

#[test]
fn errors_name_the_key_or_line_and_never_the_value() {
    let scratch = scratch();
    scratch.write("bad.yaml", "a: 1\nb: hunter2: c\n");
    for (flags, place) in [
        ("-f bad.yaml", "bad.yaml: line 2"),
        (
            "--set a=1,db.password={hunter2",
            "--set: key \"db.password\"",
        ),
        (
            "--set-json password=hunter2",
            "--set-json: key \"password\"",
        ),
    ] {
        let run = scratch.kitbag(&format!("{RENDER} {flags}"));
        assert!(!run.fails(place).stderr.contains("hunter2"));
    }
}

#[test]
fn values_may_come_from_stdin_unless_the_bundle_does() {
    let scratch = scratch();
    let mut piped = scratch.command(&format!("{RENDER} -o json -f -"));
    piped.stdin(File::open(scratch.path("windows.json")).unwrap());
    assert_eq!(Run::of(&mut piped).items(), [json!({"map": {"w": 1.5}})]);
    scratch.render("- -f -").fails("not both");
}

#[test]
fn only_integers_from_set_are_marked() {
    let flags = "-o json -f base.yaml --set list[1]=7,map.z=8,new={9,x}";
    let run = scratch().kitbag(&format!("{RENDER} {flags}"));
    let marked = r#"{"list":[1, 7,[3]],"map":{"x":1,"z": 8},"new":[ 9,"x"],"#;
    assert!(run.ok().contains(marked), "{}", run.stdout);
}

#[test]
fn helm_reads_the_yaml_output_back_unchanged() {
    let scratch = scratch();
    let texts = [
        "",
        "y",
        "No",
        "~",
        "0644",
        "1e3",
        "1_000",
        "0x1f",
        "12:30",
        "2024-01-02",
        ".inf",
        "=",
        "<<",
        "- a",
        "--a=b",
        "a: b",
        "a #b",
        "a:",
        " a",
        "*a",
        "5Gi",
        "é\u{85}\u{2028}\u{7f}\u{1b}😀",
        "a\nb",
        "a\n",
        "a\n\n",
        "\na",
        " a\nb",
        "a\n  \n\tb\n ",
        "a\r\nb",
        "a\n---\nb",
        "\"\\",
    ];
    let long = "\u{1}".repeat(200);
    let by_key: Value = texts
        .iter()
        .chain([&&*long])
        .filter(|t| **t != "<<")
        .map(|t| (*t, *t))
        .collect();
    let values = json!({"list": texts[..], "map": by_key, "nested": [[[], {}], [{"a": [1e30, -0.5, null]}]]});
    let mut render = scratch.command(RENDER);
    scratch.write(
        "out.yaml",
        Run::of(render.args(["--set-json", &values.to_string()])).ok(),
    );
    assert_eq!(helm(&scratch, &["-f", "out.yaml"]), Some(values));
}

proptest! {
    #![proptest_config(Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    })]

    #[test]
    fn generated_assignments_agree_with_helm(
        assignments in prop::collection::vec((
            prop::sample::select(&["a", "b", "list", "map"][..]),
            prop::collection::vec(prop::sample::select(&[".a", ".x", r"\.", "[0]", "[2]"][..]), 0..4),
            prop::sample::select(&["1", "01", "x", "null", "true", "{1,x}", r"p\,q"][..]),
        ), 1..4),
    ) {
        let texts: Vec<_> = (assignments.iter())
            .map(|(first, steps, value)| format!("{first}{}={value}", steps.concat()))
            .collect();
        assert_same_as_helm(&scratch(), &["-f", "base.yaml", "--set", &texts.join(",")]);
    }
}
