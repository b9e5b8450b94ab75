//! Go templates with the Sprig functions. The input is a template, which is parsed and executed.

#![no_main]

use kitbag_gotmpl::{Context, Error, Functions, MissingKey, Template, Templates};
use kitbag_sdk::testing::TestHost;

const DATA: &str = r#"{"s": "a-b Ç", "n": 3, "f": -1.5, "b": true, "z": null, "e": "",
    "l": [1, "x", [], {}], "m": {"k": "v", "m": {"l": ["a", "b"]}}}"#;

/// These take long by design.
const SLOW: [&str; 4] = ["bcrypt", "htpasswd", "derivePassword", "genPrivateKey"];
/// With these, a template cannot be compared with itself inside a block.
const UNREPEATABLE: [&str; 7] = [
    "rand", "uuid", "shuffle", "encrypt", "gen", "define", "template",
];

/// Arguments at the edges of their types.
#[rustfmt::skip]
const EDGES: &[&str] = &[
    "0", "1", "-1", "2", "7", "-9223372036854775808", "9223372036854775807", "2147483648", "1.5", "1e308",
    "(float64 `NaN`)", "``", "`é`", r#""\xff""#, "`a\nb`", "`-`", "`1`", ".s", ".l", ".m", ".z", ".", "nil",
    "true", "(list)", "(dict)", "(until 3)", "(keys .m)", "now", "(toDate `2006` `0000`)", "(semver `1.2.3`)",
];

thread_local! {
    static FUNCTIONS: Functions = Functions::new().with(kitbag_sprig::functions());
}

libfuzzer_sys::fuzz_target!(|source: &[u8]| {
    let text = String::from_utf8_lossy(source);
    let mentions = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let template = match parse(source) {
        Ok(template) => template,
        Err(error) => return check_place(&error, source),
    };
    if mentions(&SLOW) || (mentions(&["range"]) && has_large_number(source)) {
        return;
    }
    let host = TestHost::new([("", "")]);
    let output = match execute(&template, &host) {
        Ok(output) => output,
        Err(error) => return check_place(&error, source),
    };
    if !mentions(&["{{"]) {
        assert_eq!(output, source);
    }
    if !mentions(&UNREPEATABLE) {
        let inside = [b"{{$unused := 0}}{{with .}}", source, b".{{end}}"].concat();
        match parse(&inside).and_then(|template| execute(&template, &host)) {
            Ok(again) => assert_eq!(again, [&output[..], b"."].concat(), "inside a block"),
            Err(error) => assert!(
                error.message().contains("nested"),
                "inside a block: {error}"
            ),
        }
    }
});

// Changes to bytes seldom spell a function's name, so one mutation in three is about calls: it writes
// a new one, or puts an edge in place of a word.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let edge = |random: &mut fastrand::Rng| EDGES[random.usize(..EDGES.len())];
    let text = match random.u8(..6) {
        0 => {
            let function = random.choice(Vec::from_iter(kitbag_sprig::functions()));
            let arguments: Vec<_> = (0..random.u8(1..5)).map(|_| edge(&mut random)).collect();
            let name = function.unwrap().name();
            format!("{{{{ {name} {} }}}}", arguments.join(" ")).into_bytes()
        }
        1 => {
            let mut words: Vec<_> = data[..size].split(|byte| *byte == b' ').collect();
            let index = random.usize(..words.len());
            words[index] = edge(&mut random).as_bytes();
            words.join(&b' ')
        }
        _ => return libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    };
    let size = text.len().min(max_size);
    data[..size].copy_from_slice(&text[..size]);
    size
});

fn parse(source: &[u8]) -> Result<Template, Error> {
    FUNCTIONS.with(|functions| Template::parse("main", source.into(), functions))
}

fn execute(template: &Template, host: &TestHost) -> Result<Vec<u8>, Error> {
    let mut templates = Templates::new();
    templates.add("main", template);
    let data = kitbag_sprig::json::decode(DATA.as_bytes()).unwrap();
    let mut output = Vec::new();
    let context = Context::new(&templates, host, &()).with_missing_key(MissingKey::Zero);
    context.execute("main", &data, &mut output)?;
    Ok(output)
}

/// Only the sandbox's time limit ends a long loop, and there is no sandbox here.
fn has_large_number(source: &[u8]) -> bool {
    (source.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_'))
        .any(|word| word.len() > 2 && word[0].is_ascii_digit())
}

/// Every error points into the text.
fn check_place(error: &Error, source: &[u8]) {
    assert!(!error.frames().is_empty(), "no place: {error}");
    let lines: Vec<_> = source.split(|byte| *byte == b'\n').collect();
    for frame in error.frames() {
        assert!(frame.column <= lines[frame.line - 1].len(), "{error}");
    }
}
