//! go-yaml's order of keys, in which `a2` comes before `a10` and `a_` before `aB`.

use kitbag_gotmpl::{Str, Value};

use super::dialect::Dialect;

/// Sorts pairs that are in byte order, which is nearly the same.
///
/// A merge sort, because the order is not a total one and the standard library's sorts may answer
/// that with a panic.
pub fn sort(pairs: &mut [(&Str, &Value)], dialect: Dialect) {
    let precedes = |a: &Str, b: &Str| precedes(&a.text(), &b.text(), dialect);
    let middle = pairs.len() / 2;
    if middle == 0 {
        return;
    }
    sort(&mut pairs[..middle], dialect);
    sort(&mut pairs[middle..], dialect);
    if !precedes(pairs[middle].0, pairs[middle - 1].0) {
        return;
    }
    let (mut next, mut right) = (0, middle);
    for pair in Vec::from(&pairs[..middle]) {
        while right < pairs.len() && precedes(pairs[right].0, pair.0) {
            pairs[next] = pairs[right];
            (next, right) = (next + 1, right + 1);
        }
        pairs[next] = pair;
        next += 1;
    }
}

fn precedes(a: &str, b: &str, dialect: Dialect) -> bool {
    let mut both = a.char_indices().zip(b.chars());
    let Some(((at, x), y)) = both.find(|((_, x), y)| x != y) else {
        return a.len() < b.len();
    };
    let common = &a[..at];
    let digits_before = &common[common.trim_end_matches(is_digit).len()..];
    match (x.is_alphabetic(), y.is_alphabetic()) {
        (true, true) => x < y,
        (false, false) => {
            // A zero counts as a leading one only if no other digit has come before it.
            let inside = (x == '0' || y == '0') && digits_before.contains(|c| c != '0');
            (number(&a[at..], inside), x) < (number(&b[at..], inside), y)
        }
        (letter, _) if dialect == Dialect::Pretty && !digits_before.is_empty() => letter,
        (_, letter) => letter,
    }
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

/// The value of the leading digits, which overflows as in Go, and their count.
fn number(text: &str, inside: bool) -> (i64, usize) {
    let digits = text.bytes().take_while(u8::is_ascii_digit);
    digits.fold((inside.into(), 0), |(value, count): (i64, _), digit| {
        let value = value.wrapping_mul(10).wrapping_add((digit - b'0').into());
        (value, count + 1)
    })
}
