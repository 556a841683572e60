//! Removes snapshots and refs from a table's metadata, and with them all that names the snapshots.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json, json};

use super::next_metadata::NextMetadata;
use crate::context::Context;
use crate::runtime::error::Result;
use crate::spec::metadata::{Document, STATISTICS, TableMetadata};

/// An item of one of a metadata file's arrays, which is about one snapshot.
struct SnapshotItem {
    snapshot_id: i64,
    /// The item as it was read.
    text: Box<RawValue>,
}

impl TableMetadata {
    /// Makes the metadata that lacks some snapshots and refs.
    pub(crate) fn without_snapshots(
        &self,
        context: &Context,
        snapshot_ids: &HashSet<i64>,
        ref_names: &[String],
    ) -> Result<NextMetadata> {
        let now_ms = self.next_timestamp_ms(context)?;
        let mut document = self.next_document(now_ms)?;
        let mut updates = Vec::new();

        for entry in self.statistics_rescued(snapshot_ids, ref_names)? {
            updates.push(document.add_statistics(entry)?);
        }

        let mut kept_ids = HashSet::new();
        let mut expired_ids = Vec::new();
        for snapshot in &self.snapshots {
            if snapshot_ids.contains(&snapshot.snapshot_id) {
                expired_ids.push(snapshot.snapshot_id);
            } else {
                kept_ids.insert(snapshot.snapshot_id);
            }
        }

        remove_items(&mut document, "snapshots", snapshot_ids)?;
        trim_snapshot_log(&mut document, &kept_ids)?;
        for key in STATISTICS {
            for id in remove_items(&mut document, key, snapshot_ids)? {
                updates.push(json!({"action": format!("remove-{key}"), "snapshot-id": id}));
            }
        }

        if let Some(mut refs) = document.get::<Map<String, Json>>("refs")? {
            refs.retain(|name, _| !ref_names.contains(name));
            document.set("refs", &refs)?;
        }
        for name in ref_names {
            updates.push(json!({"action": "remove-snapshot-ref", "ref-name": name}));
        }

        // Older servers take one snapshot in each update.
        for id in expired_ids {
            updates.push(json!({"action": "remove-snapshots", "snapshot-ids": [id]}));
        }

        let every_ref = |_: &str| true;
        let request = self.rest_request(every_ref, updates);
        self.next_metadata(context, &document, request)
    }
}

/// Removes from an array the items that are about these snapshots. Returns the snapshot id of each
/// item that it removed, in the array's order.
pub(super) fn remove_items(
    document: &mut Document,
    key: &str,
    snapshot_ids: &HashSet<i64>,
) -> Result<Vec<i64>> {
    let Some(items) = read_items(document, key)? else {
        return Ok(Vec::new());
    };

    let mut kept = Vec::new();
    let mut removed_ids = Vec::new();
    for item in items {
        if snapshot_ids.contains(&item.snapshot_id) {
            removed_ids.push(item.snapshot_id);
        } else {
            kept.push(item.text);
        }
    }
    document.set(key, &kept)?;
    Ok(removed_ids)
}

/// Keeps only the newest entries of the snapshot log that all name a kept snapshot.
fn trim_snapshot_log(document: &mut Document, kept_ids: &HashSet<i64>) -> Result<()> {
    let Some(entries) = read_items(document, "snapshot-log")? else {
        return Ok(());
    };

    let mut kept = Vec::new();
    for entry in entries {
        if kept_ids.contains(&entry.snapshot_id) {
            kept.push(entry.text);
        } else {
            // A gap would send time travel to the wrong snapshot, so all before it goes too.
            kept.clear();
        }
    }
    document.set("snapshot-log", &kept)
}

/// Reads an array whose items each have a `snapshot-id`, unless it is absent or null.
fn read_items(document: &Document, key: &str) -> Result<Option<Vec<SnapshotItem>>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Item {
        snapshot_id: i64,
    }

    let Some(texts) = document.get::<Vec<Box<RawValue>>>(key)? else {
        return Ok(None);
    };
    let parsed: Vec<Item> = document.require(key)?;

    let mut items = Vec::new();
    for (text, Item { snapshot_id }) in texts.into_iter().zip(parsed) {
        items.push(SnapshotItem { snapshot_id, text });
    }
    Ok(Some(items))
}
