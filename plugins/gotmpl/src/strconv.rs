//! Reads numbers as Go's `strconv` does.

/// `ParseInt` with base 0: a sign, a prefix of `0x`, `0b`, `0o` or `0`, and underscores.
pub fn parse_prefixed_int(text: &str) -> Option<i128> {
    let (negative, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', _, ..] => (16, &unsigned[2..]),
        [b'0', b'b' | b'B', _, ..] => (2, &unsigned[2..]),
        [b'0', b'o' | b'O', _, ..] => (8, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        [b'1'..=b'9', ..] => (10, unsigned),
        _ => return None,
    };
    if digits.ends_with('_') || digits.as_bytes().windows(2).any(|pair| pair == b"__") {
        return None;
    }
    let mut digits = digits.chars().filter(|&c| c != '_');
    let magnitude = digits.try_fold(0u64, |number, digit| {
        let shifted = number.checked_mul(radix.into())?;
        shifted.checked_add(digit.to_digit(radix)?.into())
    })?;
    Some(i128::from(magnitude) * if negative { -1 } else { 1 })
}

/// `ParseFloat`. A number too large for a `float64` is an error, while `inf` is not.
pub fn parse_float(text: &str) -> Option<f64> {
    let (negative, unsigned) = split_sign(text);
    let hex = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"));
    if text.contains('_') {
        let is_digit = |b: &u8| b.is_ascii_digit() || hex.is_some() && b.is_ascii_hexdigit();
        let bytes = text.as_bytes();
        let between_digits = |(at, _): (usize, _)| {
            let before = bytes[..at].last();
            before.is_some_and(|b| is_digit(b) || b.eq_ignore_ascii_case(&b'x'))
                && bytes.get(at + 1).is_some_and(is_digit)
        };
        let valid = text.match_indices('_').all(between_digits);
        return valid.then(|| parse_float(&text.replace('_', "")))?;
    }
    let number = match hex {
        Some(hex) => parse_hex_float(hex)? * if negative { -1.0 } else { 1.0 },
        None => text.parse().ok()?,
    };
    let is_word = unsigned.starts_with(['i', 'I']) || text.starts_with(['n', 'N']);
    (number.is_finite() || is_word).then_some(number)
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let number = u128::from_str_radix(&digits, 16)
        .ok()
        .filter(|_| !digits.starts_with('+'))? as f64;
    let fraction_bits = i32::try_from(fraction.len()).ok()?.checked_mul(4)?;
    Some(number * 2f64.powi(exponent.parse::<i32>().ok()?.checked_sub(fraction_bits)?))
}

fn split_sign(text: &str) -> (bool, &str) {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    (text.starts_with('-'), unsigned)
}
