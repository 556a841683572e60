//! Compares locations that are spelt in different ways.

use std::borrow::Cow;
use std::path::PathBuf;

use super::local::path_of;

/// A location, split so that its spellings compare equal: `s3`, `s3a` and `s3n` are one scheme, and
/// a `file:` URI is its path. The path is left as it is.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Address<'a> {
    /// The scheme and the bucket or host. Local disk has none.
    pub origin: String,
    pub path: Cow<'a, str>,
}

impl<'a> Address<'a> {
    pub(crate) fn of(location: &'a str) -> Self {
        let has_host = |path: &PathBuf| {
            path.is_relative()
                && location
                    .get(..7)
                    .is_some_and(|start| start.eq_ignore_ascii_case("file://"))
                && path.to_str().and_then(|path| path.get(1..2)) != Some(":")
        };
        if let Some(path) = path_of(location).ok().filter(|path| !has_host(path)) {
            return Self {
                origin: String::new(),
                path: path
                    .to_string_lossy()
                    .replace(std::path::MAIN_SEPARATOR, "/")
                    .into(),
            };
        }
        let (scheme, rest) = location.split_once(':').unwrap_or_default();
        let (host, path) = rest.strip_prefix("//").map_or(("", rest), |rest| {
            rest.split_at(rest.find('/').unwrap_or(rest.len()))
        });
        let scheme = scheme.to_ascii_lowercase();
        Self {
            origin: format!(
                "{}://{host}",
                if matches!(scheme.as_str(), "s3a" | "s3n") {
                    "s3"
                } else {
                    &scheme
                }
            ),
            path: path.into(),
        }
    }

    pub(crate) fn is_root(&self) -> bool {
        matches!(self.path.trim_matches('/').as_bytes(), [] | [_, b':'])
    }

    /// The rest of the path, if this is `folder` or lies in it.
    pub(crate) fn within(&self, folder: &Address<'_>) -> Option<&str> {
        let rest = self
            .path
            .strip_prefix(folder.path.trim_end_matches('/'))
            .filter(|_| self.origin == folder.origin)?;
        if rest.is_empty() {
            Some(rest)
        } else {
            rest.strip_prefix('/')
        }
    }

    /// The path with every difference removed that some tool takes for none: doubled slashes,
    /// escapes, `+` for a space, and dots. It is for finding doubts, and never names a file.
    pub(crate) fn loose_path(&self) -> Vec<u8> {
        let mut bytes = self.path.as_bytes().to_vec();
        let mut at = 0;
        while at < bytes.len() {
            let mut decoded = [0];
            match bytes[at..] {
                // What comes out may itself be an escape, so the place stays.
                [b'%', high, low, ..]
                    if hex::decode_to_slice([high, low], &mut decoded).is_ok() =>
                {
                    drop(bytes.splice(at..at + 3, decoded))
                }
                [b'+', ..] => bytes[at] = b' ',
                _ => at += 1,
            }
        }
        let mut parts = Vec::new();
        for part in bytes.split(|&byte| byte == b'/') {
            match part {
                b"" | b"." => {}
                b".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        parts.join(&b'/')
    }
}

impl std::fmt::Display for Address<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}{}", self.origin, self.path)
    }
}
