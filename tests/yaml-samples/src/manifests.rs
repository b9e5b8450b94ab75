//! Values in a manifest, of which kubectl says what they mean. [`object`] makes each a manifest.

/// An object that holds the text under the key `v`.
pub fn object(text: &str) -> String {
    format!("---\napiVersion: v1\nkind: Case\nmetadata: {{name: case}}\nv:{text}\n")
}

/// Unquoted scalars of every type, and some that only look like one.
pub fn scalars() -> Vec<String> {
    let scalars = "0644 0o17 0O17 08 0x1F 0X1f -0x1 0b11 -0b11 0b-1 1_000 1__0 +1 -0 0x 1e3 1E+3 1.0 1. .5 -.5 \
        ._5 .5_5 1e999 1e21 1e-7 1:30 1.2.3 9223372036854775807 9223372036854775808 \
        -9223372036854775808 -9223372036854775809 +9223372036854775808 99999999999999999999 \
        y Y n yes YES yEs no on off Off oFF true True tRue null Null NULL nULL ~ = << inf +inf -nan \
        2024-01-02 2024-01-02T03:04:05Z '1' \"off\" 0é";
    scalars
        .split(' ')
        .map(|scalar| format!(" {scalar}"))
        .collect()
}

/// Generated scalars that may be numbers, as values and as keys.
pub fn numbers() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(2);
    let mut cases = Vec::new();
    for _ in 0..1500 {
        let length = random.usize(2..9);
        let letters = (0..length).map(|_| random.choice(*b"000011789..__+-eExob").unwrap());
        let scalar: String = letters.map(char::from).collect();
        cases.extend([format!(" {scalar}"), format!("\n  {scalar}: x")]);
    }
    cases
}

/// Keys of every type, tags, anchors and merges.
pub const KEYS_TAGS_AND_MERGES: &[&str] = &[
    " {1: a, 1.5: b, on: c, 0x10: d, 1e3: e, 1e6: f, 1e-5: g, 3.14159265358: h, .inf: i, .nan: j}",
    " {a: 1, b: {c: 1}, a: 2, b: {d: 2}}",
    " {a: 1, <<: {a: 2, b: 3}, b: 4}",
    " {<<: [{a: 1}, {a: 2, b: 2}], <<: {c: 3}}",
    " {'<<': {a: 1}, !!merge <<: {b: 1}}",
    "\n- &a {b: &c [1]}\n- *c\n- <<: *a\n- &c 2\n- *c\n- &k key: *k\n- *k : 1",
    " [!!str 1, !!int '1', !!float 1, !!bool yes, !!null '', !own 1, ! 1, !!timestamp 2001-01-01]",
    " !!binary |\n  aGVs\n  bG8=",
    " !!set {a, b}",
    " !!str",
    " &a",
];

/// Much of this breaks YAML 1.2's rules, and all of it comes out of real templates.
pub const LOOSE_SYNTAX: &[&str] = &[
    "\n  a: [\n  1,\n  2\n  ]",
    "\n  a: {\n\"b\": 1,\n}",
    "\n  a: [b\nc]",
    "\n  a: \"b\nc\"",
    "\n  a: 'b\n\n  c'",
    "\n  a: \"b\"# c",
    "\n  a: [b]# c",
    "\n  a: |# c\n    b",
    "\n  a: |\n    b\n# c\n    \n  d: e",
    "\n  a: |2\n     b\n    c\n",
    "\n  a: |+\n    b\n\n\n  c: >-\n    d\n    e\n\n     f\n",
    "\n  a: |\n  b: >\n\n  c: |-\n    \n",
    "\n  a: |\n    b\n    \tc\n",
    "\n  a:\tb\t\n  c: d\te",
    "\n  a: b\n    c\n\n    d",
    "\n  a:\n  - b\n  -\n  - - c",
    " [a:b, 'c':d, http://e/f, g: h, -i, -]",
    " {a:1, b, \"c\":2}",
    " \"\\' \\x41 \\u00e9 \\U0001F600 \\e \\0 \\_ \\\n  a\"",
    " a#b",
    "\n  a:\n  |-\n    b\n  c: &k d\n  *k: e",
    " 'a\u{a0}b\u{feff}c'",
    "\r\n  a: |\r\n    b\r\n    c\r\n  d: \"e\r\n    f\"\r",
];

/// What kubectl refuses.
pub const REFUSED: &[&str] = &[
    " .nan",
    " {~: a}",
    " {[a]: b}",
    " {<<: ~}",
    " {<<: [a]}",
    " &a [*a]",
    " *unknown",
    " !!int a",
    " !!binary '*'",
    " a: b",
    " - a",
    " [a",
    " \"a",
    " \"\\q\"",
    " @a",
    "\n\ta: b",
    "\n    a: b\n  c: d",
];
