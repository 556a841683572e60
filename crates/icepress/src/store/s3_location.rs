//! The parts of a location in S3.

use super::object_location::{Cloud, ObjectLocation};

/// A location in S3. The key is taken literally, with any `//`, `%2F`, `+`, `?` or `#`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct S3Location<'a> {
    /// The bucket's name, which may be empty.
    pub bucket: &'a str,
    /// All that follows the first slash after the bucket.
    pub key: &'a str,
}

impl<'a> S3Location<'a> {
    /// Splits a location, unless it is not in S3.
    pub fn parse(location: &'a str) -> Option<Self> {
        let parts = ObjectLocation::parse(location).filter(|it| it.cloud == Cloud::Aws);
        let ObjectLocation { bucket, key, .. } = parts?;
        Some(Self { bucket, key })
    }

    /// Whether a location is in the storage of S3 Tables. Objects there can be read and written,
    /// but not listed or deleted: the service itself removes those that no metadata names.
    pub fn is_in_s3_tables(location: &str) -> bool {
        S3Location::parse(location).is_some_and(|it| it.bucket.ends_with("--table-s3"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(location: &str) -> Option<(&str, &str)> {
        S3Location::parse(location).map(|parsed| (parsed.bucket, parsed.key))
    }

    #[test]
    fn keys_are_taken_literally_under_every_scheme() {
        assert_eq!(
            parts("s3a://lake/t//a%2Fb+c?d#e"),
            Some(("lake", "t//a%2Fb+c?d#e"))
        );
        assert_eq!(parts("s3n://lake"), Some(("lake", "")));
        assert_eq!(parts("file:///lake/s3://x"), None);
    }
}
