//! A folder of icepress's own JSON files, each stamped with the version of its format.
//!
//! These are stored formats: a change that an older file does not fit needs a new [`VERSION`].

use std::sync::Arc;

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
        let unknown = || {
            format!("has version {version}, and this icepress knows version {VERSION}: upgrade it")
        };
        (version == VERSION).then_some(Self).ok_or_else(unknown)
    }
}

impl StateFolder {
    pub(crate) async fn read<T: DeserializeOwned>(&self, location: &str) -> Result<T> {
        decode(location, &self.store.get(location).await?)
    }

    /// Changes a file that others may be changing too, and gives what then stands. A missing one counts as
    /// the default. `change` may be called again, even on its own result.
    pub(crate) async fn update<T: Default + Serialize + DeserializeOwned>(
        &self,
        location: &str,
        change: impl Fn(&mut T),
    ) -> Result<T> {
        for _ in 0..UPDATE_ATTEMPTS {
            let (mut content, tag) = match self.store.get_tagged(location).await {
                Err(error) if error.kind() == ErrorKind::NotFound => (T::default(), None),
                read => read.and_then(|(bytes, tag)| Ok((decode(location, &bytes)?, Some(tag))))?,
            };
            let before = encode(&content)?;
            change(&mut content);
            let stands = match (encode(&content)?, tag) {
                (after, _) if after == before => true,
                (after, Some(tag)) => self.store.put_if(location, after, &tag).await?,
                (after, None) => self.store.put_new(location, after).await?,
            };
            if stands {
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
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub(crate) async fn write(
        &self,
        location: &str,
        content: &(impl Serialize + Sync),
    ) -> Result<()> {
        self.store.put(location, encode(content)?).await
    }

    pub(crate) async fn write_new(
        &self,
        location: &str,
        content: &(impl Serialize + Sync),
    ) -> Result<bool> {
        self.store.put_new(location, encode(content)?).await
    }
}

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
    let version = serde_json::from_slice::<Stamp>(content)
        .map_err(damaged)?
        .version;
    Version::try_from(version)
        .map_err(|fault| Error::unsupported(format!("{location} {fault}")))?;
    serde_json::from_slice(content).map_err(damaged)
}

/// Reads a value whose text goes into the locations of state files. None of it may lead out of their folder.
pub(crate) fn inner_names<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Serialize,
{
    let value = T::deserialize(deserializer)?;
    match serde_json::to_string(&value) {
        Ok(text) if !text.contains("..") && !text.contains('\\') => Ok(value),
        _ => Err(serde::de::Error::custom(
            "a name in it leads out of its folder",
        )),
    }
}

fn encode(content: &impl Serialize) -> Result<bytes::Bytes> {
    serde_json::to_vec(&Versioned {
        version: VERSION,
        content,
    })
    .map(Into::into)
    .map_err(Error::other)
}
