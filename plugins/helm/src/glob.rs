//! The two kinds of wildcard pattern in a chart: `.helmignore`'s and `.Files.Glob`'s.
//!
//! Matching follows every way through the pattern at once, so no pattern takes exponential time.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

/// How deep `{a,{b,c}}` may nest.
const MAX_NESTING: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// Go's `filepath.Match`: `*`, `?` and `[^a-z]`.
    Path,
    /// gobwas/glob: `*`, `**`, `?`, `[!a-z]` and `{a,b}`.
    Extended,
}

#[derive(Debug)]
pub struct Glob(Vec<Token>);

#[derive(Debug)]
enum Token {
    Literal(String),
    /// One character other than `/`.
    One,
    /// Any run of characters other than `/`.
    Name,
    Anything,
    Class {
        negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
    Either(Vec<Glob>),
}

type Input<'a> = Peekable<Chars<'a>>;

impl Glob {
    /// `None` if the pattern is malformed.
    pub fn parse(pattern: &str, syntax: Syntax) -> Option<Self> {
        sequence(&mut pattern.chars().peekable(), syntax, 0)
    }

    pub fn matches(&self, text: &str) -> bool {
        // gobwas/glob lets these two overlap, so that `a/**/b` matches `a/b`.
        if let [Token::Literal(start), Token::Anything, Token::Literal(end)] = &self.0[..] {
            return text.starts_with(start) && text.ends_with(end);
        }
        // Most patterns begin or end with a literal, which rules out most names at once.
        let ruled_out = matches!(self.0.first(), Some(Token::Literal(s)) if !text.starts_with(s))
            || matches!(self.0.last(), Some(Token::Literal(s)) if !text.ends_with(s));
        !ruled_out && self.ends(text, vec![0]).last() == Some(&text.len())
    }

    /// The offsets at which a match from one of `starts` can end. Both lists ascend.
    fn ends(&self, text: &str, starts: Vec<usize>) -> Vec<usize> {
        let step = |starts, token: &Token| token.ends(text, starts);
        self.0.iter().fold(starts, step)
    }
}

impl Token {
    fn ends(&self, text: &str, starts: Vec<usize>) -> Vec<usize> {
        let one = |accept: &dyn Fn(char) -> bool| {
            let step = |&at: &usize| {
                let next = text[at..].chars().next().filter(|&c| accept(c))?;
                Some(at + next.len_utf8())
            };
            starts.iter().filter_map(step).collect()
        };
        match self {
            Self::Literal(literal) => {
                let found = starts.iter().filter(|&&at| text[at..].starts_with(literal));
                found.map(|at| at + literal.len()).collect()
            }
            Self::One => one(&|c| c != '/'),
            Self::Class { negated, ranges } => {
                one(&|c| ranges.iter().any(|range| range.contains(&c)) != *negated)
            }
            Self::Name => runs(text, &starts, |at| {
                text[at..].find('/').map_or(text.len(), |slash| at + slash)
            }),
            Self::Anything => runs(text, &starts, |_| text.len()),
            Self::Either(choices) => {
                let each = choices.iter().map(|glob| glob.ends(text, starts.clone()));
                let mut ends: Vec<_> = each.flatten().collect();
                ends.sort_unstable();
                ends.dedup();
                ends
            }
        }
    }
}

/// Every offset from each start up to its `limit`.
fn runs(text: &str, starts: &[usize], limit: impl Fn(usize) -> usize) -> Vec<usize> {
    let mut ends: Vec<usize> = Vec::new();
    for &start in starts {
        if ends.last().is_none_or(|&last| last < start) {
            ends.extend((start..=limit(start)).filter(|&at| text.is_char_boundary(at)));
        }
    }
    ends
}

fn sequence(input: &mut Input<'_>, syntax: Syntax, nesting: usize) -> Option<Glob> {
    let extended = syntax == Syntax::Extended;
    let mut tokens = Vec::new();
    while let Some(c) = input.next_if(|c| nesting == 0 || !matches!(c, ',' | '}')) {
        match c {
            '*' if extended && input.next_if_eq(&'*').is_some() => tokens.push(Token::Anything),
            '*' => tokens.push(Token::Name),
            '?' => tokens.push(Token::One),
            '[' => tokens.push(class(input, if extended { '!' } else { '^' })?),
            '{' if extended => tokens.push(either(input, nesting + 1)?),
            _ => {
                let c = if c == '\\' { input.next()? } else { c };
                match tokens.last_mut() {
                    Some(Token::Literal(literal)) => literal.push(c),
                    _ => tokens.push(Token::Literal(c.into())),
                }
            }
        }
    }
    Some(Glob(tokens))
}

fn either(input: &mut Input<'_>, nesting: usize) -> Option<Token> {
    if nesting > MAX_NESTING {
        return None;
    }
    let mut choices = Vec::new();
    loop {
        choices.push(sequence(input, Syntax::Extended, nesting)?);
        // The end of the pattern closes the braces, too.
        if input.next() != Some(',') {
            return Some(Token::Either(choices));
        }
    }
}

fn class(input: &mut Input<'_>, negation: char) -> Option<Token> {
    let member = |input: &mut Input<'_>| match input.next()? {
        '\\' => input.next(),
        ']' => None,
        c => Some(c),
    };
    let negated = input.next_if_eq(&negation).is_some();
    let mut ranges = Vec::new();
    while ranges.is_empty() || input.next_if_eq(&']').is_none() {
        let low = member(input)?;
        let high = match input.next_if_eq(&'-') {
            Some(_) => member(input)?,
            None => low,
        };
        ranges.push(low..=high);
    }
    Some(Token::Class { negated, ranges })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_stars_do_not_backtrack() {
        let glob = Glob::parse(&("*a".repeat(50) + "?b*"), Syntax::Extended).unwrap();
        assert!(!glob.matches(&"a".repeat(500)));
        assert!(glob.matches(&("a".repeat(500) + "b")));
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for pattern in ["[", "[]", "[a-", "a\\", &"{".repeat(100)] {
            assert!(
                Glob::parse(pattern, Syntax::Extended).is_none(),
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_name_matches_itself_with_any_part_starred() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let name: Vec<char> = (0..8).filter_map(|_| rng.choice(['a', 'é', '/'])).collect();
            let from = rng.usize(..=8);
            let to = rng.usize(from..=8);
            let [before, after, whole] = [&name[..from], &name[to..], &name].map(String::from_iter);
            let matches = |star| {
                let glob = Glob::parse(&format!("{before}{star}{after}"), Syntax::Extended);
                glob.unwrap().matches(&whole)
            };
            assert!(matches("**"));
            assert_eq!(matches("*"), !name[from..to].contains(&'/'), "{whole}");
        }
    }
}
