//! Finds work that waits to be published on the head of `main`.
//!
//! In write-audit-publish, a job writes to a branch or stages a snapshot, checks the rows, and then moves `main` on
//! to them. `fast_forward` fails if `main` has moved meanwhile, and so can `publish_changes`. Unattended runs
//! therefore leave `main` where it is for a while.

use super::{MAIN, Snapshot, TableMetadata};

/// Work that has waited for longer is taken to be abandoned.
pub(crate) const MAX_WAIT_MS: i64 = 86_400_000;

impl TableMetadata {
    /// Why an unattended run must not add a snapshot to `branch` yet, as a clause, if it must not.
    pub(crate) fn unpublished_work(&self, branch: &str, now_ms: i64) -> Option<String> {
        let head_id = self.refs.get(MAIN).filter(|_| branch == MAIN)?.snapshot_id;
        let is_recent =
            |snapshot: &Snapshot| now_ms.saturating_sub(snapshot.timestamp_ms) < MAX_WAIT_MS;
        let follows_head = |snapshot: &Snapshot| snapshot.parent_snapshot_id == Some(head_id);
        for staged in self
            .snapshots
            .iter()
            .filter(|snapshot| follows_head(snapshot) && is_recent(snapshot))
        {
            if let Some(wap_id) = staged.summary().get("wap.id") {
                return Some(format!(
                    "the staged snapshot with wap.id {wap_id} waits to be published on main"
                ));
            }
        }
        let ancestry = self.ancestry();
        for (name, reference) in self
            .refs
            .iter()
            .filter(|(_, reference)| reference.is_branch())
        {
            let line = ancestry(reference.snapshot_id);
            let Some(fork) = line.iter().position(|snapshot| follows_head(snapshot)) else {
                continue;
            };
            let first_write = line[..=fork]
                .iter()
                .rfind(|snapshot| !snapshot.only_replaces());
            if first_write.is_some_and(|snapshot| is_recent(snapshot)) {
                return Some(format!("the branch {name} waits to be published on main"));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::samples::{NOW_MS, Sample, append, history, replace};

    /// `main` is at the first snapshot, and the ref `audit` at the second.
    fn waits(second: Sample, kind_of_ref: &str) -> bool {
        let refs = json!({"audit": {"type": kind_of_ref, "snapshot-id": 2}});
        let table = history(
            [append(9), second],
            json!({"current-snapshot-id": 1, "refs": refs}),
        );
        table.unpublished_work(MAIN, NOW_MS).is_some()
    }

    #[test]
    fn a_branch_that_is_ahead_waits_for_a_day() {
        assert!(waits(append(0), "branch"));
        assert!(!waits(append(1), "branch"));
    }

    #[test]
    fn a_staged_snapshot_waits_for_a_day() {
        let staged = |days_ago| (days_ago, json!({"operation": "overwrite", "wap.id": "7"}));
        assert!(waits(staged(0), "tag"));
        assert!(!waits(staged(1), "tag"));
    }

    #[test]
    fn neither_a_tag_nor_a_compacted_branch_has_anything_to_publish() {
        assert!(!waits(append(0), "tag"));
        assert!(!waits(replace(0), "branch"));
    }
}
