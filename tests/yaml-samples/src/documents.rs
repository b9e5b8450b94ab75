//! Whole documents, with what the reader must make of each.

/// A text, and its first document as JSON.
pub const VALID: &[(&str, &str)] = &[
    // Values are those of YAML 1.1.
    (
        "a: &a {x: 0644}\nb: {<<: *a, z: off}\nc: [2024-01-02, =, 1.0, 1e-3]\n7: ~\n",
        r#"{"7":null,"a":{"x":420},"b":{"x":420,"z":false},"c":["2024-01-02","=",1,0.001]}"#,
    ),
    // Two escapes make one character beyond the basic plane.
    (r#"a: "\ud83d\ude80!""#, r#"{"a":"🚀!"}"#),
    // What follows the first document is not read.
    ("a: 1\n---\n[", r#"{"a":1}"#),
    // A block scalar at the end gains no line feed.
    ("a: |\n  x", r#"{"a":"x"}"#),
    // A text without a value is null.
    ("", "null"),
    ("\n", "null"),
    ("# note", "null"),
    ("---", "null"),
    ("---\n# note\n...\n", "null"),
    ("\u{feff}", "null"),
];

/// Strings with half of a surrogate pair.
pub const HALF_CHARACTERS: &[&str] = &[
    r#"a: "\ud83d""#,
    r#"a: "\ud83du""#,
    r#"a: "\ud83d\n""#,
    r#"a: "\ud83d\u0041""#,
    r#"a: "\ude80""#,
];

/// A text with a fault on line 2, and words of its error. The secret in it is `hunter2`.
pub const INVALID: &[(&str, &str)] = &[
    ("a: 1\nb: hunter2: x", "mapping values"),
    ("a: 1\nb: !!int hunter2", "!!int"),
    ("a: 1\nb: .inf", "quote it"),
    ("a: 1\n~: hunter2", "key is null"),
    ("a: 1\nb: {{ hunter2 }}", "template"),
    ("a: 1\n<<: hunter2", "`<<`"),
    ("a: 1\nb: &b [*b]", "inside"),
    ("a:\u{a0}hunter2\nb: 1", "line 1 holds a no-break space"),
    ("a: 1\nb: *hunter2", "unknown anchor"),
    ("a:\n\tb: hunter2", "tab"),
    ("a: 1\nb: hunter2\u{1b}", "control"),
    ("a: 1\nb: \"hunter2\nc: 1\n", "never closed"),
    ("a: 1\nb: [hunter2,\nc\n", "never closed"),
    ("a: 1\nhunter2\n\nc: 1", "expected `:`"),
];

/// Lists that are nested `depth` deep, which is over 200: in brackets, by dashes, and by an alias.
pub fn nested(depth: usize) -> [String; 3] {
    let flow = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let aliased = format!("- &a {}\n- {}*a", flow(200), "- ".repeat(depth - 201));
    [flow(depth), "- ".repeat(depth) + "x", aliased]
}
