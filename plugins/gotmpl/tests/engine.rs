//! What the engine offers to its callers. The language itself is held against `helm` by the tests
//! of kitbag-sprig.

use kitbag_gotmpl::{
    Context, Element, Function, Functions, Kind, List, Map, MissingKey, Object, Param, Result,
    Template, Templates, Type, Value, types,
};
use kitbag_sdk::testing::TestHost;

static REENTRANT: &[Function] = &[
    Function::new("include", &[Param::String, Param::Any], |context, args| {
        let mut out = Vec::new();
        context.execute(args[0].as_str()?, &args[1], &mut out)?;
        Ok(out.into())
    }),
    Function::new("tpl", &[Param::String, Param::Any], |context, args| {
        let template = Template::parse("inline", args[0].as_str()?.clone(), context.state()?)?;
        let mut out = Vec::new();
        context.execute_inline("inline", &template, &args[1], &mut out)?;
        Ok(out.into())
    }),
];

/// Adds the files in order, and executes the last.
fn render_files(files: &[(&str, &str)], data: &Value, missing_key: MissingKey) -> Result<String> {
    let functions = Functions::new().with(REENTRANT);
    let mut templates = Templates::new();
    for (name, source) in files {
        templates.add(name, &Template::parse(name, (*source).into(), &functions)?);
    }
    let host = TestHost::new([("", ""); 0]);
    let context = Context::new(&templates, &host, &functions).with_missing_key(missing_key);
    let mut out = Vec::new();
    context.execute(files[files.len() - 1].0, data, &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

fn render(source: &str, data: impl Into<Value>) -> Result<String> {
    render_files(&[("main", source)], &data.into(), MissingKey::Zero)
}

/// With the stack that a plugin has, and more, since this build is not optimised.
fn on_a_large_stack(test: fn()) {
    let thread = std::thread::Builder::new().stack_size(64 << 20).spawn(test);
    thread.unwrap().join().unwrap();
}

#[test]
fn an_error_names_its_place_and_its_callers() {
    let helpers = "{{ define `name` }}\n  {{ len .a.b }}\n{{ end }}";
    let files = [
        ("_helpers.tpl", helpers),
        ("svc.yaml", "\r\n\r\nname: {{ include `name` . }}"),
    ];
    let error = render_files(&files, &Map::new().into(), MissingKey::Zero).unwrap_err();
    assert_eq!(
        error.to_string(),
        "_helpers.tpl:2:9 at <.a.b>: nil pointer evaluating interface {}.b\n  \
         called from svc.yaml:3:9 at <include `name` .>"
    );
}

#[test]
fn errors_say_what_is_wrong() {
    let cases = [
        ("\n{{ nope }}", "main:2:7: function \"nope\" not defined"),
        ("{{ $a }}", "main:1:5: undefined variable \"$a\""),
        (
            "\n{{ if 1 }}\n\n",
            "main:2:5: unexpected EOF: this if has no end",
        ),
        ("{{ .a-b }}", "main:1:5: bad character U+002D '-'"),
        ("{{ (1 }}", "main:1:6: unclosed left paren"),
        (
            "{{ not }}",
            "main:1:3 at <not>: wrong number of args for not: want 1 got 0",
        ),
        (
            "{{ len 1 }}",
            "main:1:3 at <len 1>: error calling len: len of type int",
        ),
        (
            "{{ printf . }}",
            "main:1:10 at <.>: wrong type for value; expected string; got bool",
        ),
        (
            "{{ template `a` }}",
            "main:1:12 at <`a`>: no template \"a\" is defined",
        ),
    ];
    for (source, message) in cases {
        assert_eq!(render(source, true).unwrap_err().to_string(), message);
    }
}

#[test]
fn missing_keys_follow_the_option() {
    let outcome = |source, option| render_files(&[("t", source)], &Map::new().into(), option).ok();
    assert_eq!(
        outcome("{{ .a.b }}", MissingKey::Invalid).unwrap(),
        "<no value>"
    );
    assert_eq!(outcome("{{ .a }}", MissingKey::Zero).unwrap(), "<no value>");
    assert_eq!(outcome("{{ .a.b }}", MissingKey::Zero), None);
    assert_eq!(outcome("{{ .a }}", MissingKey::Error), None);
}

#[test]
fn a_later_define_wins_unless_it_is_blank() {
    let files = [
        ("1", "{{ define `a` }}1{{ end }}{{ define `b` }}1{{ end }}"),
        (
            "2",
            "{{ define `a` }}2{{ end }}{{ define `b` }} {{/* */}} {{ end }}",
        ),
        ("3", "{{ template `a` }}{{ template `b` }}"),
    ];
    assert_eq!(
        render_files(&files, &Value::Nil, MissingKey::Zero).unwrap(),
        "21"
    );
}

#[test]
fn defines_of_an_inline_text_last_only_as_long_as_it() {
    let source = "{{ define `a` }}outer{{ end }}{{ define `b` }}{{ include `a` . }}{{ end }}\
                  {{ tpl . 0 }} {{ include `b` 0 }}";
    let inline = "{{ define `a` }}inner{{ end }}{{ tpl `{{ template \"b\" }}` 0 }}";
    assert_eq!(render(source, inline).unwrap(), "inner outer");
}

#[derive(Debug)]
struct Release;

static RELEASE: Type = Type::new("*main.Release", Kind::Pointer).with_methods(&[Function::new(
    "Named",
    &[Param::String],
    |_, args| Ok(format!("demo-{}", args[1].as_str()?).into()),
)]);

impl Object for Release {
    fn type_of(&self) -> &'static Type {
        &RELEASE
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("Name", "demo".into()),
            ("Tags", List::strings(["a"]).into()),
        ]
    }
}

#[test]
fn objects_have_fields_and_methods() {
    let source = "{{ .Name }} {{ `db` | .Named }} {{ . }} {{ printf `%+v` . }}";
    let output = render(source, Value::object(Release)).unwrap();
    assert_eq!(output, "demo demo-db {demo [a]} &{Name:demo Tags:[a]}");
    let error = render("{{ .Nope }}", Value::object(Release)).unwrap_err();
    assert_eq!(
        error.message(),
        "can't evaluate field Nope in type *main.Release"
    );
}

#[test]
fn a_converted_map_shares_its_entries() {
    static VALUES: Type = Type::new("main.Values", Kind::Map).of(Element::Any);
    let plain = Map::new();
    let named = plain.convert(&VALUES);
    plain.insert("a", true);
    assert!(named.convert(&types::MAP).is_same(&plain));
    assert_eq!(
        render("{{ printf `%T %v` . . }}", named).unwrap(),
        "main.Values map[a:true]"
    );
}

#[test]
fn slice_cuts_strings_and_lists() {
    let list = List::strings(["a", "b", "c"]);
    let output = render("{{ slice . 1 }} {{ slice `abc` 1 2 }}", list.clone());
    assert_eq!(output.unwrap(), "[b c] b");
    assert!(render("{{ slice . 2 1 }}", list).is_err());
}

#[test]
fn endless_recursion_is_a_short_error() {
    on_a_large_stack(|| {
        let sources = [
            "{{ define `a` }}{{ template `a` }}{{ end }}{{ template `a` }}",
            "{{ define `a` }}{{ if 1 }}{{ print (include `a` .) }}{{ end }}{{ end }}{{ include `a` . }}",
            "{{ tpl . . }}",
        ];
        for source in sources {
            let error = render(source, source).unwrap_err();
            assert!(
                error.message().contains("nested more than 4000 deep"),
                "{error}"
            );
            assert!(error.to_string().lines().count() < 15, "{error}");
        }
    });
}

#[test]
fn nesting_is_parsed_up_to_its_limit() {
    on_a_large_stack(|| {
        let parens = |depth| format!("{{{{ {}1{} }}}}", "(".repeat(depth), ")".repeat(depth));
        let blocks = |depth| "{{ if 1 }}".repeat(depth) + "1" + &"{{ end }}".repeat(depth);
        for nest in [parens, blocks] {
            assert_eq!(render(&nest(1000), true).unwrap(), "1");
            let error = render(&nest(1001), true).unwrap_err();
            assert_eq!(error.message(), "nested more than 1000 deep");
        }
    });
}
