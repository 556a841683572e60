//! Keeps a table's statistics where query planners look for them.
//!
//! Spark takes distinct counts only from an entry for the very snapshot that it scans. Trino takes
//! those of the nearest ancestor that has any, and stops at one that has expired. So an entry is
//! carried to each snapshot that icepress commits, and to a kept snapshot before its own expires.
//!
//! A carried entry shares its file with the first, and its blobs still name the snapshot that was
//! measured. Partition statistics count files, so they are not carried. Nothing is carried past the
//! end of an erasure.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::{MAIN, TableMetadata};
use crate::runtime::error::Result;
use crate::spec::summary_keys::OWN_SKETCH_KEY;

impl TableMetadata {
    /// The entry for a new snapshot that has the rows of `parent_id`, if that has statistics.
    pub(crate) fn statistics_inherited(
        &self,
        parent_id: i64,
        snapshot_id: i64,
    ) -> Result<Option<Json>> {
        let entries = self.table_statistics()?;
        let parent_entry = entry_of(&entries, parent_id);
        Ok(parent_entry.map(|entry| carried_to(entry, snapshot_id)))
    }

    /// The entries to add, so that no branch loses its newest statistics when these snapshots and
    /// refs go.
    pub(crate) fn statistics_rescued(
        &self,
        expiring: &HashSet<i64>,
        removed_refs: &[String],
    ) -> Result<Vec<Json>> {
        let entries = self.table_statistics()?;
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let is_expiring = |entry: &Json| {
            let snapshot_id = entry["snapshot-id"].as_i64();
            snapshot_id.is_some_and(|id| expiring.contains(&id))
        };
        let are_all_expiring = entries.iter().all(is_expiring);

        let ancestry = self.ancestry();
        let mut rescued = Vec::new();
        for (name, branch) in self.branches() {
            if removed_refs.contains(name) {
                continue;
            }

            // A reader that walks back from the head stops at the first snapshot that has expired.
            let ancestors = ancestry(branch.snapshot_id);
            let ids: Vec<i64> = ancestors
                .iter()
                .map(|snapshot| snapshot.snapshot_id)
                .collect();
            let kept_count = ids.iter().take_while(|id| !expiring.contains(id)).count();
            let kept = &ids[..kept_count];

            let has_entry =
                |&id: &i64| entry_of(&entries, id).is_some() || entry_of(&rescued, id).is_some();
            if kept.iter().any(has_entry) {
                continue;
            }

            let erasure = ancestors.iter().position(|it| it.ends_erasure());
            let since_erasure = erasure.map_or(ids.len(), |depth| depth + 1);
            let cut_off = ids.get(kept_count..since_erasure).unwrap_or_default();
            let mut source = cut_off
                .iter()
                .find_map(|&id| entry_of(&entries, id))
                .cloned();
            // If the table would be left with no statistics at all, `main` takes the last entry.
            if source.is_none() && name == MAIN && are_all_expiring && erasure.is_none() {
                source = entries.last().map(of_another_line);
            }
            if let Some(entry) = source
                && let Some(&oldest_kept) = kept.last()
            {
                rescued.push(carried_to(&entry, oldest_kept));
            }
        }
        Ok(rescued)
    }

    /// The entries of the metadata's `statistics`, as they are stored.
    pub(crate) fn table_statistics(&self) -> Result<Vec<Json>> {
        Ok(self.document.get("statistics")?.unwrap_or_default())
    }
}

/// The last of the entries that are for a snapshot.
fn entry_of(entries: &[Json], snapshot_id: i64) -> Option<&Json> {
    entries
        .iter()
        .rfind(|entry| entry["snapshot-id"] == snapshot_id)
}

/// A copy of an entry that may not describe a branch's rows, so that no pass extends its sketches.
fn of_another_line(entry: &Json) -> Json {
    let mut entry = entry.clone();
    let blobs = entry.get_mut("blob-metadata").and_then(Json::as_array_mut);
    for blob in blobs.into_iter().flatten() {
        if let Some(properties) = blob.get_mut("properties").and_then(Json::as_object_mut) {
            properties.shift_remove(OWN_SKETCH_KEY);
        }
    }
    entry
}

/// A copy of an entry, for another snapshot.
fn carried_to(entry: &Json, snapshot_id: i64) -> Json {
    let mut entry = entry.clone();
    entry["snapshot-id"] = snapshot_id.into();
    entry
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::samples::{append, history};

    fn entry(snapshot_id: i64, path: &str) -> Json {
        json!({"snapshot-id": snapshot_id, "statistics-path": path})
    }

    fn rescued(entries: &[Json], expiring: &[i64]) -> Vec<Json> {
        let table = history([9, 8, 7, 6].map(append), json!({"statistics": entries}));
        table
            .statistics_rescued(&expiring.iter().copied().collect(), &[])
            .unwrap()
    }

    #[test]
    fn the_newest_statistics_move_to_the_oldest_kept_snapshot() {
        assert_eq!(
            rescued(&[entry(1, "old"), entry(2, "new")], &[1, 2]),
            [entry(3, "new")]
        );
    }

    #[test]
    fn nothing_moves_while_a_kept_ancestor_has_statistics() {
        assert!(rescued(&[entry(1, "old"), entry(3, "new")], &[1, 2]).is_empty());
    }

    #[test]
    fn statistics_move_if_the_chain_to_their_snapshot_is_cut() {
        assert_eq!(rescued(&[entry(1, "tagged")], &[2]), [entry(3, "tagged")]);
    }
}
