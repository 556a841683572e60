//! Finds work that waits to be published on the head of `main`.
//!
//! In write-audit-publish, a job writes to a branch or stages a snapshot, checks the rows, and then
//! moves `main` on to them. `fast_forward` fails if `main` has moved meanwhile, and so can
//! `publish_changes`. Unattended runs therefore leave `main` where it is for a while.

use super::{MAIN, Snapshot, TableMetadata};

/// Work that has waited for longer is taken to be abandoned.
pub(crate) const MAX_WAIT_MS: i64 = 86_400_000;

impl TableMetadata {
    /// Why an unattended run must not add a snapshot to `branch` yet, as a clause, if it must not.
    pub(crate) fn unpublished_work(&self, branch: &str, now_ms: i64) -> Option<String> {
        if branch != MAIN {
            return None;
        }
        let head_id = self.refs.get(MAIN)?.snapshot_id;

        if let Some(wap_id) = self.waiting_wap_id(head_id, now_ms) {
            return Some(format!(
                "the staged snapshot with wap.id {wap_id} waits to be published on main"
            ));
        }
        if let Some(name) = self.waiting_branch(head_id, now_ms) {
            return Some(format!("the branch {name} waits to be published on main"));
        }
        None
    }

    /// The `wap.id` of a recent snapshot that was staged on the head of `main`, if there is one.
    fn waiting_wap_id(&self, head_id: i64, now_ms: i64) -> Option<String> {
        for snapshot in &self.snapshots {
            if snapshot.parent_snapshot_id == Some(head_id)
                && is_recent(snapshot, now_ms)
                && let Some(wap_id) = snapshot.summary().remove("wap.id")
            {
                return Some(wap_id);
            }
        }
        None
    }

    /// The name of a branch that is ahead of `main` and whose first change to rows since then is
    /// recent, if there is one.
    fn waiting_branch(&self, head_id: i64, now_ms: i64) -> Option<&str> {
        let ancestry = self.ancestry();
        for (name, branch) in self.branches() {
            let ancestors = ancestry(branch.snapshot_id);
            let follows_head = |snapshot: &&Snapshot| snapshot.parent_snapshot_id == Some(head_id);
            let Some(fork) = ancestors.iter().position(follows_head) else {
                continue;
            };

            let ahead_of_main = &ancestors[..=fork];
            let first_write = ahead_of_main
                .iter()
                .rfind(|snapshot| !snapshot.is_maintenance());
            if first_write.is_some_and(|snapshot| is_recent(snapshot, now_ms)) {
                return Some(name);
            }
        }
        None
    }
}

fn is_recent(snapshot: &Snapshot, now_ms: i64) -> bool {
    now_ms.saturating_sub(snapshot.timestamp_ms) < MAX_WAIT_MS
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::samples::{NOW_MS, Sample, append, history, replace};

    /// Whether work waits in a table whose `main` is at the first snapshot, and whose ref `audit`
    /// is at the second.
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
