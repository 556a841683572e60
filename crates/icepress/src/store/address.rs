//! Compares locations that are spelt in different ways.

use std::borrow::Cow;
use std::fmt;
use std::path::{MAIN_SEPARATOR, Path};

use super::local::path_of;
use super::object_location::{Cloud, ObjectLocation};

/// The length of an escape such as `%2F`.
const ESCAPE_LEN: usize = 3;

/// A location, split so that its spellings compare equal: the schemes of one cloud are one, and
/// a `file:` URI is its path. The path is left as it is.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Address<'a> {
    /// The scheme and the bucket or host. Local disk has none.
    pub origin: String,
    pub path: Cow<'a, str>,
}

impl<'a> Address<'a> {
    pub(crate) fn of(location: &'a str) -> Self {
        if let Ok(path) = path_of(location)
            && !is_file_uri_with_host(location, &path)
        {
            let path = path.to_string_lossy().replace(MAIN_SEPARATOR, "/");
            return Self {
                origin: String::new(),
                path: path.into(),
            };
        }

        let (scheme, rest) = location.split_once(':').unwrap_or_default();
        let (host, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        let origin = match ObjectLocation::parse(&format!("{scheme}://{host}")) {
            Some(bucket) => bucket.origin(),
            None => format!("{}://{host}", scheme.to_ascii_lowercase()),
        };
        Self {
            origin,
            path: path.into(),
        }
    }

    /// Whether this is a whole bucket, file system or drive.
    pub(crate) fn is_root(&self) -> bool {
        matches!(self.path.trim_matches('/').as_bytes(), [] | [_, b':'])
    }

    /// The rest of the path, if this is `folder` or lies in it.
    pub(crate) fn within(&self, folder: &Address<'_>) -> Option<&str> {
        if self.origin != folder.origin {
            return None;
        }
        let rest = self.path.strip_prefix(folder.path.trim_end_matches('/'))?;
        if rest.is_empty() {
            Some(rest)
        } else {
            rest.strip_prefix('/')
        }
    }

    /// This address in the bucket of `other`, if the two buckets could be one. It is for finding
    /// doubts, and never names a file.
    pub(crate) fn moved_beside(mut self, other: &Address<'_>) -> Self {
        if let Some(ours) = ObjectLocation::parse(&self.origin)
            && let Some(theirs) = ObjectLocation::parse(&other.origin)
            && ours.may_share_bucket_with(&theirs)
        {
            self.origin.clone_from(&other.origin);
        }
        self
    }

    /// The path with every difference removed that some tool takes for none: doubled slashes,
    /// escapes, `+` for a space, and dots. Azure itself takes a backslash for a slash, and drops
    /// the dots at the end of a part. It is for finding doubts, and never names a file.
    pub(crate) fn loose_path(&self) -> Vec<u8> {
        let is_on_azure = Cloud::of(&self.origin) == Some(Cloud::Azure);
        let path = unescape_fully(&self.path);
        let mut parts = Vec::new();
        for mut part in path.split(|&byte| byte == b'/' || (is_on_azure && byte == b'\\')) {
            while is_on_azure
                && part.iter().any(|&byte| byte != b'.')
                && let Some(shorter) = part.strip_suffix(b".")
            {
                part = shorter;
            }
            match part {
                b"" | b"." => {}
                b".." => {
                    parts.pop();
                }
                _ => parts.push(part),
            }
        }
        parts.join(&b'/')
    }
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.origin, self.path)
    }
}

/// Whether a location is like `file://host/lake`. `path` is what [`path_of`] makes of it.
fn is_file_uri_with_host(location: &str, path: &Path) -> bool {
    const START: &str = "file://";
    let start = location.get(..START.len());
    let is_file_uri = start.is_some_and(|start| start.eq_ignore_ascii_case(START));
    let has_drive = path.to_str().and_then(|path| path.get(1..2)) == Some(":");
    is_file_uri && path.is_relative() && !has_drive
}

/// Decodes each escape, and again if what comes out starts another. A `+` becomes a space.
fn unescape_fully(path: &str) -> Vec<u8> {
    let mut bytes = path.as_bytes().to_vec();
    let mut at = 0;
    while at < bytes.len() {
        if let Some(decoded) = leading_escape(&bytes[at..]) {
            // The place stays, so that the decoded byte is looked at too.
            bytes[at] = decoded;
            bytes.drain(at + 1..at + ESCAPE_LEN);
            continue;
        }
        if bytes[at] == b'+' {
            bytes[at] = b' ';
        }
        at += 1;
    }
    bytes
}

/// The byte for which an escape at the start of `bytes` stands, if there is one.
fn leading_escape(bytes: &[u8]) -> Option<u8> {
    let [b'%', high, low, ..] = *bytes else {
        return None;
    };
    let mut decoded = [0];
    hex::decode_to_slice([high, low], &mut decoded).ok()?;
    Some(decoded[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spellings_of_one_location_are_equal() {
        assert_eq!(Address::of("S3A://lake/t/f"), Address::of("s3://lake/t/f"));
        assert_eq!(Address::of("file:///lake/f"), Address::of("/lake/f"));
        assert_ne!(Address::of("s3://lake/t//f"), Address::of("s3://lake/t/f"));
        assert_eq!(Address::of("file://host/lake/f").origin, "file://host");
    }

    #[test]
    fn azures_schemes_and_hosts_are_spellings_and_a_missing_account_is_a_doubt() {
        let file = Address::of("abfss://c@lake.dfs.core.windows.net/f");
        let in_other_account = || Address::of("abfss://c@pond.dfs.core.windows.net/f");

        assert_eq!(Address::of("wasb://c@Lake.blob.core.windows.net/f"), file);
        assert_ne!(Address::of("abfs://c/f"), file);
        assert_eq!(Address::of("abfs://c/f").moved_beside(&file), file);
        assert_eq!(in_other_account().moved_beside(&file), in_other_account());
    }

    #[test]
    fn only_on_azure_a_loose_path_has_no_backslashes_and_no_dots_at_the_ends() {
        assert_eq!(Address::of("abfs://c/a.\\b/../c..").loose_path(), b"a/c");
        assert_eq!(Address::of("s3://c/a.\\b/c..").loose_path(), b"a.\\b/c..");
    }

    #[test]
    fn a_loose_path_has_no_escapes_dots_or_doubled_slashes() {
        let address = Address::of("s3://lake/t//x/.././a%252Fb+c%2Bd%zz");

        assert_eq!(address.loose_path(), b"t/a/b c d%zz");
    }
}
