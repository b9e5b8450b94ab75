//! Texts that are generated from a fixed seed.

use fastrand::Rng;

/// 5,000 documents of every style, most of them damaged. `SEED` in the environment picks others.
pub fn documents() -> Vec<String> {
    let seed = std::env::var("SEED").map_or(3, |seed| seed.parse().unwrap());
    let mut random = Rng::with_seed(seed);
    (0..5000).map(|_| document(&mut random)).collect()
}

/// 20,000 short runs of YAML's punctuation, in no order.
pub fn noise() -> Vec<String> {
    let pieces = [
        "a", "é", "0", "0x", "_", ".", ": ", ":", "- ", "? ", "\n", "\r\n", "\n  ", " ", "\t", "[",
        "]", "{", "}", ", ", "&a ", "*a", "<<", "!!str ", "! ", "|", ">-", "'", "\"", "\\", " #",
        "---", "...", "%", "\u{feff}",
    ];
    let mut random = Rng::with_seed(1);
    let text = |_| -> String {
        let length = random.usize(1..12);
        (0..length)
            .map(|_| random.choice(pieces).unwrap())
            .collect()
    };
    (0..20_000).map(text).collect()
}

fn words(random: &mut Rng, line_break: &str) -> String {
    let words = ["a", "b", "é", "1", "off", "c:d", "e#f", "-g"];
    let gaps = [
        " ",
        " ",
        "  ",
        line_break,
        &format!("\n{line_break}"),
        &format!("{line_break} "),
    ];
    let mut text = random.choice(words).unwrap().to_owned();
    for _ in 0..random.usize(..5).saturating_sub(2) {
        text.extend([random.choice(gaps).unwrap(), random.choice(words).unwrap()]);
    }
    text
}

/// A node that is valid after `key:` or `-`, with its further lines indented by `indent`.
fn node(random: &mut Rng, indent: usize, in_brackets: bool) -> String {
    let line = format!("\n{}", " ".repeat(indent));
    let children = |random: &mut Rng, in_brackets, before: &dyn Fn(&mut Rng) -> String| {
        let child = |_| before(random) + &node(random, indent + 2, in_brackets);
        (0..2).map(child).collect::<Vec<_>>()
    };
    let key = |random: &mut Rng| {
        random
            .choice(["a:", "b:", "'c':", "\"d\" :", "&y e:"])
            .unwrap()
            .to_owned()
    };
    let property = random
        .choice([" &x", " !!str", "", "", "", "", "", ""])
        .unwrap();
    let kinds = match (indent, in_brackets) {
        (7.., _) => 4,
        (_, true) => 6,
        _ => 12,
    };
    let body = match random.usize(..kinds) {
        0 => format!(" {}", words(random, &line)),
        1 => format!(" '{}''{}'", words(random, &line), words(random, &line)),
        2 => format!(
            " \"{}\\n\\{line}{}\"",
            words(random, &line),
            words(random, &line)
        ),
        3 => {
            return random
                .choice([" *z", " ~", " []", " {}"])
                .unwrap()
                .to_owned();
        }
        4 => format!(
            " [{}]",
            children(random, true, &|_| String::new()).join(",")
        ),
        5 => format!(
            " {{{}}}",
            children(random, true, &key).join(&format!(",{line}"))
        ),
        6 | 7 => {
            let header = random
                .choice(["|", ">", "|-", ">+", "|+", ">-", "|1", ">2-"])
                .unwrap();
            format!(
                " {header}{line}{}{line}{}",
                words(random, &line),
                words(random, &line)
            )
        }
        8 => children(random, false, &|_| format!("{line}-")).concat(),
        9 => format!(
            "{line}- a: 1{line}  ? b{line}  :{}",
            node(random, indent + 4, false)
        ),
        _ => children(random, false, &|random| line.clone() + &key(random)).concat(),
    };
    format!("{property}{body}")
}

/// A valid document, damaged in up to three places as a template might damage it.
fn document(random: &mut Rng) -> String {
    let text = format!(
        "z: &z {{k: 1}}\nv:{}\nw:{}",
        node(random, 2, false),
        node(random, 1, false)
    );
    let mut text: Vec<String> = text.chars().map(String::from).collect();
    let damage = [
        "", "", "", " ", "  ", "\n", "\n ", "\n\n", "\r\n", "#", " # c", ":", ": ", "-", "- ",
        "? ", ",", "[", "]", "{", "}", "'", "\"", "|", "\n---\n", "\n...\n", "<<: ", "*z", "&x ",
        "\\",
    ];
    for _ in 0..random.usize(..4) {
        let at = random.usize(13..text.len());
        let kept = if random.bool() { &text[at] } else { "" };
        text[at] = format!("{}{kept}", random.choice(damage).unwrap());
    }
    text.concat()
}
