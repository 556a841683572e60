//! Turns a policy file, as editors save it, into text that a TOML parser accepts.
//!
//! A file may be in UTF-16 or have a byte order mark, and may spell a boolean as `True` or `FALSE`.
//! Stored policies can rely on that, so it stays. Add no further leniency here.

use crate::runtime::error::{Error, Result};

const UTF_8_MARK: &[u8] = &[0xef, 0xbb, 0xbf];
const UTF_16_LITTLE_ENDIAN_MARK: &[u8] = &[0xff, 0xfe];
const UTF_16_BIG_ENDIAN_MARK: &[u8] = &[0xfe, 0xff];

/// Returns the text of a file, with booleans in lower case and `\n` at the end of every line.
pub(super) fn decode(content: &[u8]) -> Result<String> {
    let Some(text) = decode_by_byte_order_mark(content) else {
        return Err(Error::invalid(
            "line 1: the file is not in UTF-8 or UTF-16; save it as UTF-8",
        ));
    };

    let mut toml = String::new();
    for line in text.replace("\r\n", "\n").split_terminator(['\n', '\r']) {
        toml.push_str(&with_lowercase_boolean(line));
        toml.push('\n');
    }
    Ok(toml)
}

fn decode_by_byte_order_mark(content: &[u8]) -> Option<String> {
    if let Some(rest) = content.strip_prefix(UTF_16_LITTLE_ENDIAN_MARK) {
        return decode_utf_16(rest, u16::from_le_bytes);
    }
    if let Some(rest) = content.strip_prefix(UTF_16_BIG_ENDIAN_MARK) {
        return decode_utf_16(rest, u16::from_be_bytes);
    }
    let rest = content.strip_prefix(UTF_8_MARK).unwrap_or(content);
    String::from_utf8(rest.to_vec()).ok()
}

fn decode_utf_16(bytes: &[u8], to_unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, _odd_byte) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(to_unit).collect();
    String::from_utf16(&units).ok()
}

/// Rewrites a line such as `expiry = False # why` with its value in lower case. Any other line is
/// returned as it is.
fn with_lowercase_boolean(line: &str) -> String {
    let Some((key, rest)) = line.split_once('=') else {
        return line.to_owned();
    };
    let comment_start = rest.find('#').unwrap_or(rest.len());
    let (value, comment) = rest.split_at(comment_start);

    let value = value.to_lowercase();
    if matches!(value.trim(), "true" | "false") {
        format!("{key}={value}{comment}")
    } else {
        line.to_owned()
    }
}
