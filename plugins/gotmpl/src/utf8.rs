//! Go's view of a string as runes: each byte that is not UTF-8 counts as one U+FFFD.

/// The first rune and its length in bytes.
#[inline]
pub fn first(bytes: &[u8]) -> Option<(char, usize)> {
    let &lead = bytes.first()?;
    if lead.is_ascii() {
        return Some((lead.into(), 1));
    }
    let encoded = bytes.get(..lead.leading_ones() as usize);
    let rune = encoded.and_then(|encoded| str::from_utf8(encoded).ok()?.chars().next());
    Some(rune.map_or((char::REPLACEMENT_CHARACTER, 1), |c| (c, c.len_utf8())))
}

/// Each rune, with the bytes that it came from.
pub fn runes(mut bytes: &[u8]) -> impl Iterator<Item = (char, &[u8])> {
    std::iter::from_fn(move || {
        let (rune, len) = first(bytes)?;
        Some((rune, bytes.split_off(..len)?))
    })
}

/// Appends a rune.
#[inline]
pub fn push(out: &mut Vec<u8>, rune: char) {
    if rune.is_ascii() {
        out.push(rune as u8);
    } else {
        out.extend_from_slice(rune.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

/// Go's `unicode.IsPrint`.
pub(crate) fn is_print(rune: char) -> bool {
    if rune.is_ascii() {
        return matches!(rune, ' '..='~');
    }
    // Rust's tables of printable characters are reachable only through this escaping, which
    // leaves a combining mark alone if it is not the first character.
    String::from_iter(['a', rune]).escape_debug().nth(1) != Some('\\')
}
