//! A catalog's settings, under the names that PyIceberg and Iceberg Java give them.

use std::collections::BTreeMap;
use std::fmt;

use aws_sdk_s3::config::Credentials;
use icepress::{Error, ErrorKind, Result};
use serde::Deserialize;

use crate::s3::Encryption;

/// Settings such as `uri`, `credential` and `s3.endpoint`. Those that icepress does not know are ignored. Their
/// values may be secret, so they are never shown.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Option<BTreeMap<String, serde_json::Value>>")]
pub struct Properties(BTreeMap<String, String>);

impl Properties {
    /// The same, with one more.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.0.insert(key.to_owned(), value.to_owned());
        self
    }

    /// These, with those of `fallback` that they lack. A key for S3 takes no part of another.
    pub(crate) fn over(&self, fallback: &Self) -> Self {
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
        Encryption::of(&self)?;
        Ok(self)
    }

    pub(crate) fn is(&self, key: &str, word: &str) -> bool {
        self.get(key)
            .is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    pub(crate) fn number(&self, key: &str) -> Result<Option<u64>> {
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
    pub(crate) fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0
            .iter()
            .filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }

    /// A setting of one AWS service, such as `s3`, or else the one that all share.
    pub(crate) fn of_service(&self, service: &str, key: &str) -> Option<&str> {
        self.get(&format!("{service}.{key}"))
            .or_else(|| self.get(&format!("client.{key}")))
    }

    /// The three parts of a key are never mixed from two sources.
    pub(crate) fn credentials(&self, service: &str) -> Option<Credentials> {
        [service, "client"].into_iter().find_map(|source| {
            let part = |name| self.get(&format!("{source}.{name}"));
            let token = part("session-token").map(str::to_owned);
            Some(Credentials::new(
                part("access-key-id")?,
                part("secret-access-key")?,
                token,
                None,
                "catalog properties",
            ))
        })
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
