//! Which keys can be named exactly.
//!
//! `object_store`, the URL of a request or the service itself would turn any other into the key of
//! another object. So no request is ever made for one.

use icepress::{Cloud, Error, ErrorKind, ObjectLocation, Result};
use object_store::path::Path;

/// Splits a location whose bucket and host can go into a URL as they are.
pub(crate) fn split(location: &str) -> Result<ObjectLocation<'_>> {
    let is_name = |name: &str| {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.$".contains(it);
        !name.is_empty() && !name.starts_with('.') && name.chars().all(is_plain)
    };
    match ObjectLocation::parse(location) {
        Some(parts) if is_name(parts.bucket) && parts.host.is_none_or(is_name) => Ok(parts),
        _ => Err(unnameable(location, "its bucket or host is not a name")),
    }
}

/// The path of the object at a location, which is its key byte for byte.
pub(crate) fn path_of(location: &str) -> Result<Path> {
    let parts = split(location)?;
    if let Some(fault) = fault_of(&parts) {
        return Err(unnameable(location, fault));
    }
    match Path::parse(parts.key) {
        Ok(path) if path.as_ref() == parts.key => Ok(path),
        _ => Err(unnameable(location, "its key would be changed")),
    }
}

fn fault_of(location: &ObjectLocation<'_>) -> Option<&'static str> {
    let is_on_azure = location.cloud == Cloud::Azure;
    for part in location.key.split('/') {
        if part.is_empty() {
            return Some("its key is empty, starts or ends with a slash, or has two together");
        }
        if part == "." || part == ".." {
            return Some("a part of its key is `.` or `..`");
        }
        if part.contains(|it: char| it.is_ascii_control()) {
            return Some("its key has a control character");
        }
        if is_on_azure && part.contains('\\') {
            return Some("its key has a backslash, which Azure takes for a slash");
        }
        if is_on_azure && part.ends_with('.') {
            return Some("a part of its key ends with a dot, which Azure may drop");
        }
    }
    None
}

fn unnameable(location: &str, fault: &str) -> Error {
    let message = format!("{location} cannot be named exactly in a request: {fault}");
    Error::new(ErrorKind::Unsupported, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_its_path_byte_for_byte() {
        for key in ["a%2Fb/c d+e?f#g", "é/..a/b.c", "a\\b."] {
            assert_eq!(path_of(&format!("gs://lake/{key}")).unwrap().as_ref(), key);
        }
    }

    #[test]
    fn a_key_that_would_become_another_is_refused() {
        for location in [
            "gs://lake",
            "gs://lake/a/",
            "gs://lake//a",
            "gs://lake/a//b",
            "gs://lake/a/../b",
            "gs://lake/a/./b",
            "gs://lake/a\nb",
            "gs://../lake/a",
            "gs://lake?x/a",
            "abfs://c/a\\b",
            "abfs://c/a./b",
            "abfs://c@example.com#.dfs.core.windows.net/a",
        ] {
            let error = path_of(location).unwrap_err();

            assert_eq!(error.kind(), ErrorKind::Unsupported, "{location}");
        }
    }
}
