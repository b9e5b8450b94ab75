//! Makes templates from a seed and from grammar.txt, which explains its own notation.

use std::collections::HashMap;

const GRAMMAR: &str = include_str!("grammar.txt");
/// Past this depth, only the first choices of a section are used, which lead to an end.
const MAX_DEPTH: usize = 7;
const SIMPLE_CHOICES: usize = 3;

pub struct Generator {
    random: fastrand::Rng,
    sections: HashMap<&'static str, Vec<&'static str>>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let sections = GRAMMAR.split("\n== ").skip(1).map(|section| {
            let (name, body) = section.split_once('\n').unwrap();
            let lines = body.lines().filter(|line| !line.is_empty());
            (name, lines.flat_map(|line| line.split(" ¦ ")).collect())
        });
        Self {
            random: fastrand::Rng::with_seed(seed),
            sections: sections.collect(),
        }
    }

    /// One template from the named section.
    pub fn generate(&mut self, section: &str) -> String {
        let text = self.choose(section, 0);
        text.replace('␤', "\n")
            .replace('␍', "\r")
            .replace('␣', " ")
            .replace('∅', "")
    }

    fn choose(&mut self, section: &str, depth: usize) -> String {
        let choices = &self.sections[section];
        let count = if depth < MAX_DEPTH {
            choices.len()
        } else {
            choices.len().min(SIMPLE_CHOICES)
        };
        let mut rest = choices[self.random.usize(..count)];
        let mut out = String::new();
        while let Some((before, after)) = rest.split_once('‹') {
            let inner;
            (inner, rest) = after.split_once('›').unwrap();
            out += before;
            let (name, most) = inner.split_once('*').unwrap_or((inner, "1"));
            for _ in 0..self.random.usize(1..=most.parse().unwrap()) {
                out += &self.choose(name, depth + 1);
            }
        }
        out + rest
    }
}
