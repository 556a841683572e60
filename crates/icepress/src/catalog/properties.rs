//! A catalog's settings, under the names that PyIceberg and Iceberg Java give them.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::runtime::error::{Error, Result};

/// Settings such as `uri`, `credential` and `s3.endpoint`. Those that icepress does not know are
/// ignored. Their values may be secret, so they are never shown.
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
    /// Adds a property, in place of any that has its key.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.0.insert(key.to_owned(), value.to_owned());
        self
    }

    /// The value of a property, without the spaces around it. An empty value counts as none.
    pub fn get(&self, key: &str) -> Option<&str> {
        let value = self.0.get(key)?.trim();
        if value.is_empty() { None } else { Some(value) }
    }

    /// These properties, with those of `fallback` that they lack. If these have a key for S3, it
    /// does not take the session token of another. Nor does a token for Google take another's end,
    /// and credentials for Azure replace all of the fallback's, under whichever keys.
    #[doc(hidden)]
    pub fn over(&self, fallback: &Self) -> Self {
        let mut merged = fallback.0.clone();
        if self.get("s3.access-key-id").is_some() {
            merged.retain(|key, _| !key.starts_with("s3.session-token"));
        }
        if self.get("gcs.oauth2.token").is_some() {
            merged.remove("gcs.oauth2.token-expires-at");
        }
        if self.0.keys().any(|key| is_azure_credential(key)) {
            merged.retain(|key, _| !is_azure_credential(key));
            for (key, url) in &mut merged {
                // The query of an account's URL is a token too.
                if key.starts_with("adls.connection-string.") {
                    url.truncate(url.find('?').unwrap_or(url.len()));
                }
            }
        }
        merged.extend(self.0.clone());
        Self(merged)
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

    /// Whether the value of a property is `word`, whatever the case of its letters.
    #[doc(hidden)]
    pub fn is(&self, key: &str, word: &str) -> bool {
        self.get(key)
            .is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    /// The value of a property that must be a whole number if it is given.
    #[doc(hidden)]
    pub fn number(&self, key: &str) -> Result<Option<u64>> {
        let Some(text) = self.get(key) else {
            return Ok(None);
        };
        match text.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => Err(Error::invalid(format!(
                "the catalog property {key} must be a whole number"
            ))),
        }
    }

    /// The rest of each key that starts with `prefix`, and its value just as it was given.
    #[doc(hidden)]
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(key, value)| {
            let rest = key.strip_prefix(prefix)?;
            Some((rest, value.as_str()))
        })
    }
}

fn is_azure_credential(key: &str) -> bool {
    key.starts_with("adls.sas-token")
        || matches!(
            key,
            "adls.account-key" | "adls.auth.shared-key.account.key" | "adls.token"
        )
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        Self(pairs.collect())
    }
}

/// A null is left out, and any other value that is not a string becomes its JSON text.
impl From<Option<BTreeMap<String, Json>>> for Properties {
    fn from(map: Option<BTreeMap<String, Json>>) -> Self {
        let mut properties = BTreeMap::new();
        for (key, value) in map.unwrap_or_default() {
            let text = match value {
                Json::Null => continue,
                Json::String(text) => text,
                other => other.to_string(),
            };
            properties.insert(key, text);
        }
        Self(properties)
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_for_s3_takes_no_session_token_from_the_fallback() {
        let fallback = Properties::from_iter([
            ("s3.access-key-id", "old"),
            ("s3.session-token", "old"),
            ("s3.session-token-expires-at-ms", "1"),
            ("s3.region", "eu-west-1"),
        ]);
        let own = Properties::default().with("s3.access-key-id", "new");

        assert_eq!(own.over(&fallback), own.with("s3.region", "eu-west-1"));
        assert_eq!(Properties::default().over(&fallback), fallback);
    }

    #[test]
    fn credentials_for_azure_replace_all_of_the_fallbacks() {
        let fallback = Properties::from_iter([
            ("adls.sas-token.lake", "old"),
            ("adls.sas-token-expires-at-ms.lake", "1"),
            ("adls.connection-string.lake", "https://lake?sig=old"),
        ]);
        let own = Properties::default().with("adls.account-key", "new");

        let merged = own.over(&fallback);

        assert_eq!(
            merged,
            own.with("adls.connection-string.lake", "https://lake")
        );
    }

    #[test]
    fn values_are_never_shown() {
        let properties = Properties::default().with("token", "secret");

        assert_eq!(format!("{properties:?}"), r#"{"token"}"#);
    }
}
