//! Keeps a table's statistics where query planners look for them.
//!
//! Spark takes distinct counts only from an entry for the very snapshot that it scans. Trino takes those of the
//! nearest ancestor that has any, and stops at one that has expired. So an entry is carried to each snapshot of ours,
//! which changes no row, and to a kept snapshot before its own expires.
//!
//! A carried entry shares its file with the first, and its blobs still name the snapshot that was measured.
//! Partition statistics count files, so they are not carried.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::{MAIN, TableMetadata};
use crate::runtime::error::Result;

impl TableMetadata {
    /// The entry for a new snapshot that has the rows of `parent_id`, if that has statistics.
    pub(crate) fn statistics_inherited(
        &self,
        parent_id: i64,
        snapshot_id: i64,
    ) -> Result<Option<Json>> {
        Ok(entry_of(&self.table_statistics()?, parent_id).map(|entry| moved(entry, snapshot_id)))
    }

    /// The entries to add, so that no branch loses its newest statistics when these snapshots and refs go.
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
            entry["snapshot-id"]
                .as_i64()
                .is_some_and(|id| expiring.contains(&id))
        };
        let last_of_all = entries.last().filter(|_| entries.iter().all(is_expiring));
        let ancestry = self.ancestry();
        let mut rescued = Vec::new();
        for (name, branch) in self
            .refs
            .iter()
            .filter(|(name, it)| it.is_branch() && !removed_refs.contains(name))
        {
            let line: Vec<i64> = ancestry(branch.snapshot_id)
                .iter()
                .map(|snapshot| snapshot.snapshot_id)
                .collect();
            let (kept, cut_off) =
                line.split_at(line.iter().take_while(|id| !expiring.contains(id)).count());
            if kept
                .iter()
                .any(|&id| entry_of(&entries, id).or(entry_of(&rescued, id)).is_some())
            {
                continue;
            }
            let nearest = cut_off.iter().find_map(|&id| entry_of(&entries, id));
            let source = nearest.or(last_of_all.filter(|_| name == MAIN));
            if let (Some(entry), Some(&oldest_kept)) = (source, kept.last()) {
                rescued.push(moved(entry, oldest_kept));
            }
        }
        Ok(rescued)
    }

    fn table_statistics(&self) -> Result<Vec<Json>> {
        Ok(self.document.get("statistics")?.unwrap_or_default())
    }
}

fn entry_of(entries: &[Json], snapshot_id: i64) -> Option<&Json> {
    entries
        .iter()
        .rfind(|entry| entry["snapshot-id"] == snapshot_id)
}

fn moved(entry: &Json, snapshot_id: i64) -> Json {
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
