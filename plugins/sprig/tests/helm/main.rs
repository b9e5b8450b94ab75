//! The engine and the Sprig functions together, held against the real `helm`.

mod differential;
mod generate;
mod golden;
mod limits;
mod oracle;
mod secrets;

use kitbag_gotmpl::{Context, Functions, MissingKey, Result, Template, Templates};
use kitbag_sdk::testing::TestHost;

/// What `.` is in every case: a fresh copy of this.
const DATA: &str = r#"{
  "name": "shop", "blank": "", "port": 8080, "big": 12345678, "half": 0.5, "zero": 0,
  "on": true, "off": false, "none": null, "empty": {}, "nothing": [],
  "tags": ["b", "a", "c"], "mixed": [1, "x", null, true, [2], {"k": "v"}],
  "image": {"repo": "nginx", "tag": "1.25", "pull": {"policy": "Always", "secret": null}}
}"#;

fn empty_host() -> TestHost {
    TestHost::new([("", ""); 0])
}

/// Renders a template with Helm's settings.
fn render(source: &str) -> Result<Vec<u8>> {
    render_on(&empty_host(), source)
}

fn render_on(host: &TestHost, source: &str) -> Result<Vec<u8>> {
    thread_local! {
        static FUNCTIONS: Functions = Functions::new().with(kitbag_sprig::functions());
    }
    let template = FUNCTIONS.with(|functions| Template::parse("case", source.into(), functions))?;
    let mut templates = Templates::new();
    templates.add("case", &template);
    let context = Context::new(&templates, host, &()).with_missing_key(MissingKey::Zero);
    let mut out = Vec::new();
    context.execute(
        "case",
        &kitbag_sprig::json::decode(DATA.as_bytes())?,
        &mut out,
    )?;
    while let Some(at) = memchr::memmem::find(&out, b"<no value>") {
        out.drain(at..at + "<no value>".len());
    }
    Ok(out)
}

fn render_text(source: &str) -> String {
    let out = render(source).unwrap_or_else(|error| panic!("{source}: {error}"));
    String::from_utf8(out).unwrap()
}

/// An outcome on one line: the quoted output, or `error`.
fn show(outcome: Option<&[u8]>) -> String {
    let Some(output) = outcome else {
        return "error".into();
    };
    let mut quoted = Vec::new();
    kitbag_gotmpl::fmt::quote(&mut quoted, output);
    String::from_utf8(quoted).unwrap()
}
