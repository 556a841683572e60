//! Makes short bounds for long strings and binary values.

/// Returns a prefix of `value` of at most `length` units: code points of text, or else bytes.
///
/// Text that is not UTF-8 has no bound.
pub fn lower_bound(value: &[u8], length: usize, is_text: bool) -> Option<&[u8]> {
    if !is_text {
        return Some(&value[..value.len().min(length)]);
    }
    let text = str::from_utf8(value).ok()?;
    match text.char_indices().nth(length) {
        Some((end, _)) => Some(&value[..end]),
        None => Some(value),
    }
}

/// Returns a value of at most `length` units that is not below `value`, if there is one. A unit is
/// a code point of text, or else a byte.
pub fn upper_bound(value: &[u8], length: usize, is_text: bool) -> Option<Vec<u8>> {
    let prefix = lower_bound(value, length, is_text)?;
    if prefix.len() == value.len() {
        Some(value.to_vec())
    } else if is_text {
        increment_text(str::from_utf8(prefix).ok()?)
    } else {
        increment_bytes(prefix)
    }
}

/// Raises the last byte that can be raised, and drops those after it.
fn increment_bytes(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
    let mut bound = prefix[..=last].to_vec();
    bound[last] += 1;
    Some(bound)
}

/// Raises the last code point that can be raised, and drops those after it.
fn increment_text(prefix: &str) -> Option<Vec<u8>> {
    for (start, last) in prefix.char_indices().rev() {
        // A range of `char` steps over the surrogates.
        if let Some(next) = (last..=char::MAX).nth(1) {
            return Some(format!("{}{next}", &prefix[..start]).into_bytes());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upper(text: &str, length: usize) -> Option<String> {
        upper_bound(text.as_bytes(), length, true).map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn text_is_cut_by_code_point() {
        assert_eq!(
            lower_bound("żółw".as_bytes(), 2, true),
            Some("żó".as_bytes())
        );
        assert_eq!(upper("żółw", 2).unwrap(), "żô");
        assert_eq!(upper("żó", 2).unwrap(), "żó");
    }

    #[test]
    fn an_upper_bound_skips_surrogates_and_moves_left_on_overflow() {
        assert_eq!(upper("a\u{d7ff}z", 2).unwrap(), "a\u{e000}");
        assert_eq!(upper("a\u{10ffff}z", 2).unwrap(), "b");
        assert_eq!(upper("\u{10ffff}\u{10ffff}z", 2), None);
        assert_eq!(upper_bound(&[1, 255, 7], 2, false), Some(vec![2]));
        assert_eq!(upper_bound(&[255, 255, 7], 2, false), None);
    }

    #[test]
    fn text_that_is_not_utf8_has_no_bounds() {
        assert_eq!(lower_bound(&[0xff, 0xfe], 16, true), None);
        assert_eq!(upper_bound(&[0xff, 0xfe], 16, true), None);
    }
}
