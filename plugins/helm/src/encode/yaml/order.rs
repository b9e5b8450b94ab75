//! go-yaml's order of keys, in which `a2` comes before `a10` and `a_` before `aB`.

use kitbag_gotmpl::{Str, Value};

use super::Dialect;

/// Sorts pairs that are in byte order, which is nearly the same.
///
/// The order is not a total one, which the standard library's sorts may answer with a panic.
pub fn sort(pairs: &mut [(&Str, &Value)], dialect: Dialect) {
    let precedes = |a: &Str, b: &Str| precedes(&a.text(), &b.text(), dialect);
    for next in 1..pairs.len() {
        let key = pairs[next].0;
        if precedes(key, pairs[next - 1].0) {
            let place = pairs[..next].partition_point(|(other, _)| !precedes(key, other));
            pairs[place..=next].rotate_right(1);
        }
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
