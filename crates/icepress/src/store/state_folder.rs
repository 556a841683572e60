//! A folder of icepress's own JSON files, each stamped with the version of its format.
//!
//! These are stored formats: a change that an older file does not fit needs a new [`VERSION`].

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::runtime::error::{Error, ErrorKind, Result};

const VERSION: u64 = 1;

const UPDATE_ATTEMPTS: usize = 16;

/// A folder of state files: that of one plan, or of one table's clean-up.
#[derive(Clone)]
pub(crate) struct StateFolder {
    pub store: Arc<dyn Store>,
    pub location: String,
}

/// The version of these formats, for a value that carries it as a field. No other can be read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(into = "u64", try_from = "u64")]
pub(crate) struct Version;

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u64,
    #[serde(flatten)]
    content: &'a T,
}

impl From<Version> for u64 {
    fn from(_: Version) -> Self {
        VERSION
    }
}

impl TryFrom<u64> for Version {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        if version == VERSION {
            return Ok(Self);
        }
        Err(format!(
            "has version {version}, and this icepress knows version {VERSION}: upgrade it"
        ))
    }
}

impl StateFolder {
    pub(crate) async fn read<T: DeserializeOwned>(&self, location: &str) -> Result<T> {
        decode(location, &self.store.get(location).await?)
    }

    /// Changes a file that others may be changing too, and gives what it then holds. A missing file
    /// counts as the default. `change` may be called again, even on its own result.
    pub(crate) async fn update<T: Default + Serialize + DeserializeOwned>(
        &self,
        location: &str,
        change: impl Fn(&mut T),
    ) -> Result<T> {
        for _ in 0..UPDATE_ATTEMPTS {
            let (mut content, tag) = match self.store.get_tagged(location).await {
                Ok((bytes, tag)) => (decode(location, &bytes)?, Some(tag)),
                Err(error) if error.kind() == ErrorKind::NotFound => (T::default(), None),
                Err(error) => return Err(error),
            };

            let before = encode(&content)?;
            change(&mut content);
            let after = encode(&content)?;
            if after == before {
                return Ok(content);
            }

            let is_written = match tag {
                Some(tag) => self.store.put_if(location, after, &tag).await?,
                None => self.store.put_new(location, after).await?,
            };
            if is_written {
                return Ok(content);
            }
        }
        Err(Error::new(
            ErrorKind::Transient,
            format!("{location} keeps changing"),
        ))
    }

    pub(crate) async fn read_if_present<T: DeserializeOwned>(
        &self,
        location: &str,
    ) -> Result<Option<T>> {
        match self.read(location).await {
            Ok(content) => Ok(Some(content)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn write(
        &self,
        location: &str,
        content: &(impl Serialize + Sync),
    ) -> Result<()> {
        self.store.put(location, encode(content)?).await
    }

    /// Writes a file unless it exists, and tells whether it did.
    pub(crate) async fn write_new(
        &self,
        location: &str,
        content: &(impl Serialize + Sync),
    ) -> Result<bool> {
        self.store.put_new(location, encode(content)?).await
    }
}

/// Parses the content of a state file. The location is for errors.
pub(crate) fn decode<T: DeserializeOwned>(location: &str, content: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Stamp {
        version: u64,
    }

    let damaged = |error| {
        Error::corrupt(format!(
            "{location} is not a state file that icepress wrote: {error}"
        ))
    };
    // The version comes first, since a file of another version need not fit `T`.
    let stamp: Stamp = serde_json::from_slice(content).map_err(damaged)?;
    if let Err(fault) = Version::try_from(stamp.version) {
        return Err(Error::unsupported(format!("{location} {fault}")));
    }
    serde_json::from_slice(content).map_err(damaged)
}

/// Reads a value whose text goes into the locations of state files. None of it may lead out of
/// their folder.
pub(crate) fn inner_names<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Serialize,
{
    let value = T::deserialize(deserializer)?;
    let stays_inside = serde_json::to_string(&value)
        .is_ok_and(|text| !text.contains("..") && !text.contains('\\'));
    if !stays_inside {
        return Err(serde::de::Error::custom(
            "a name in it leads out of its folder",
        ));
    }
    Ok(value)
}

fn encode(content: &impl Serialize) -> Result<Bytes> {
    let versioned = Versioned {
        version: VERSION,
        content,
    };
    let json = serde_json::to_vec(&versioned).map_err(Error::other)?;
    Ok(json.into())
}
