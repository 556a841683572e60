//! A catalog's settings, under the names that PyIceberg and Iceberg Java give them.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use crate::runtime::error::{Error, ErrorKind, Result};

/// Settings such as `uri`, `credential` and `s3.endpoint`. Those that icepress does not know are ignored. Their
/// values may be secret, so they are never shown.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Option<BTreeMap<String, serde_json::Value>>")]
pub struct Properties(BTreeMap<String, String>);

/// A kind of server-side encryption, as the property `s3.sse.type` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SseType {
    /// No encryption is asked for, so the bucket's default applies.
    None,
    /// Encryption with keys that S3 manages.
    S3,
    /// Encryption with a KMS key.
    Kms,
    /// Two layers of encryption with a KMS key.
    DsseKms,
}

impl Properties {
    /// The same, with one more.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.0.insert(key.to_owned(), value.to_owned());
        self
    }

    /// These, with those of `fallback` that they lack. A key for S3 takes no part of another.
    #[doc(hidden)]
    pub fn over(&self, fallback: &Self) -> Self {
        let has_key = self.get("s3.access-key-id").is_some();
        let inherited = fallback
            .0
            .iter()
            .filter(|(key, _)| !(has_key && key.starts_with("s3.session-token")));
        Self(
            inherited
                .chain(&self.0)
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        )
    }

    #[doc(hidden)]
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0
            .get(key)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// Refuses an encryption that icepress would silently leave out.
    #[doc(hidden)]
    pub fn checked(self) -> Result<Self> {
        self.sse_type()?;
        Ok(self)
    }

    /// The encryption that `s3.sse.type` names. One that icepress cannot ask for is an error.
    #[doc(hidden)]
    pub fn sse_type(&self) -> Result<Option<SseType>> {
        let Some(name) = self.get("s3.sse.type") else {
            return Ok(None);
        };
        let sse_type = match name.to_lowercase().as_str() {
            "none" => SseType::None,
            "s3" => SseType::S3,
            "kms" => SseType::Kms,
            "dsse-kms" => SseType::DsseKms,
            _ => {
                return Err(Error::unsupported(
                    "s3.sse.type must be none, s3, kms or dsse-kms",
                ));
            }
        };
        Ok(Some(sse_type))
    }

    #[doc(hidden)]
    pub fn is(&self, key: &str, word: &str) -> bool {
        self.get(key)
            .is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    #[doc(hidden)]
    pub fn number(&self, key: &str) -> Result<Option<u64>> {
        let wrong = |_| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("the catalog property {key} must be a whole number"),
            )
        };
        self.get(key)
            .map(|text| text.parse().map_err(wrong))
            .transpose()
    }

    /// Those whose keys start with `prefix`, without it.
    #[doc(hidden)]
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0
            .iter()
            .filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(
            pairs
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}

impl From<Option<BTreeMap<String, serde_json::Value>>> for Properties {
    fn from(map: Option<BTreeMap<String, serde_json::Value>>) -> Self {
        let given = map
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        given
            .map(|(key, value)| {
                (
                    key,
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned),
                )
            })
            .collect()
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.0.keys()).finish()
    }
}
