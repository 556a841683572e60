//! Changes single members of a metadata file. The text of every other member stays as it was.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value as Json, json};

use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::metadata::Document;

impl Document {
    /// Sets a member. An existing one keeps its place, and a new one goes last.
    pub(super) fn set(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        let text = to_raw_value(value).or_corrupt()?;
        self.0.insert(key.to_owned(), text.into());
        Ok(())
    }

    /// Appends an item to an array, which is made if it is absent.
    pub(super) fn push(&mut self, key: &str, item: &Json) -> Result<()> {
        self.push_and_trim(key, item, usize::MAX)
    }

    /// Appends an item to an array, of which only the last `max_length` items are kept.
    pub(super) fn push_and_trim(
        &mut self,
        key: &str,
        item: &Json,
        max_length: usize,
    ) -> Result<()> {
        let array = self.0.get(key).cloned();
        let item = to_raw_value(item).or_corrupt()?;
        let items: Option<Vec<&RawValue>> = match &array {
            Some(array) => serde_json::from_str(array.get())
                .map_err(|error| Error::corrupt(format!("`{key}` cannot be read: {error}")))?,
            None => None,
        };
        let mut items = items.unwrap_or_default();
        items.push(&item);

        let excess = items.len().saturating_sub(max_length);
        let kept = &items[excess..];
        self.set(key, &kept)
    }

    /// Adds an entry to the table's statistics, and returns the REST update that does the same.
    pub(super) fn add_statistics(&mut self, entry: Json) -> Result<Json> {
        self.push("statistics", &entry)?;
        Ok(json!({
            "action": "set-statistics",
            "snapshot-id": entry["snapshot-id"],
            "statistics": entry,
        }))
    }
}
