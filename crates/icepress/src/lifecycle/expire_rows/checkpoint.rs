//! What row retention remembers, and the cutoff that follows from it. This is a stored format.

use serde::{Deserialize, Serialize};

use super::rule::Rule;
use crate::cleanup::Work;
use crate::data::deletes::RowCutoff;
use crate::lifecycle::DAY_MS;
use crate::options::RowTtlFrom;
use crate::runtime::error::Result;
use crate::spec::metadata::Snapshot;

const FILE: &str = "rows.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Checkpoint {
    /// The last commit that was seen to add rows. Its snapshot may have expired since.
    last_write: Option<LastWrite>,
    /// The pass that a deadline interrupted, if one did.
    pub pass: Option<Pass>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct LastWrite {
    branch: String,
    time_ms: i64,
}

/// The removal of all that is before one cutoff.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Pass {
    pub cutoff: RowCutoff,
    pub counted: Counted,
}

/// How far the counting of the straddlers' old rows has come. It goes by their paths.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Counted {
    pub files: usize,
    /// The hashes of those files' paths, joined by exclusive or.
    pub fingerprint: u64,
    pub old_rows: u64,
}

impl Checkpoint {
    pub(super) async fn load(work: &Work<'_>) -> Result<Self> {
        let mut checkpoint: Self = work.recall(FILE).await?.unwrap_or_default();
        // A dry run tells of all that is left to do.
        if work.is_dry_run() {
            checkpoint.pass = None;
        }
        Ok(checkpoint)
    }

    pub(super) async fn save(&self, work: &Work<'_>) -> Result<()> {
        work.save(FILE, self).await
    }

    /// The pass to go on with, or a new one. There is none if the time of the last write is needed
    /// and is not known.
    pub(super) fn start_pass(
        &mut self,
        work: &Work<'_>,
        rule: &Rule,
        head: &Snapshot,
    ) -> Option<&mut Pass> {
        let now_ms = work.context.now_ms();
        let from_ms = match rule.counts_from {
            RowTtlFrom::Clock => now_ms,
            RowTtlFrom::LastWrite => self.last_write_ms(work, head)?.min(now_ms),
        };
        let cutoff = rule.column.at(from_ms.saturating_sub(rule.ttl_ms));

        // An earlier cutoff of the same column removes nothing that this one would keep.
        let can_go_on = |pass: &Pass| {
            let lag_ms = cutoff.time_ms.saturating_sub(pass.cutoff.time_ms);
            pass.cutoff.at(cutoff.time_ms) == cutoff && (0..DAY_MS).contains(&lag_ms)
        };
        self.pass = self.pass.take().filter(can_go_on);
        Some(self.pass.get_or_insert(Pass {
            cutoff,
            counted: Counted::default(),
        }))
    }

    /// When a writer last added rows to the branch, by its history or else by memory.
    pub(super) fn last_write_ms(&mut self, work: &Work<'_>, head: &Snapshot) -> Option<i64> {
        let ancestors = work.table.ancestry()(head.snapshot_id);
        if let Some(write) = ancestors.iter().find(|it| adds_rows(it)) {
            self.last_write = Some(LastWrite {
                branch: work.branch().to_owned(),
                time_ms: write.timestamp_ms,
            });
            return Some(write.timestamp_ms);
        }

        let last_write = self.last_write.as_ref()?;
        // A write that is not before all of the branch's history has been rolled back.
        let is_ancestor = last_write.time_ms <= ancestors.last()?.timestamp_ms;
        (is_ancestor && last_write.branch == work.branch()).then_some(last_write.time_ms)
    }
}

/// Whether a snapshot is a writer's that brings new rows.
///
/// A stalled streaming job goes on making empty commits, and a copy-on-write `DELETE` adds files
/// that hold fewer rows than those that it removes. Neither counts.
fn adds_rows(snapshot: &Snapshot) -> bool {
    let added = snapshot.figure("added-records").unwrap_or(0);
    let removed = snapshot.figure("deleted-records").unwrap_or(0);
    // Iceberg leaves out a figure that is zero, but a summary may also have none at all.
    let is_uncounted_append = snapshot.figure("total-records").is_none()
        && snapshot.figure("added-records").is_none()
        && snapshot.summary_entry("operation").as_deref() == Some("append");
    is_uncounted_append || (added > removed && !snapshot.is_maintenance())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_writers_commit_that_brings_rows_is_a_write() {
        let is_write = |operation: &str, added: &str, removed: &str| {
            let summary =
                json!({"operation": operation, "added-records": added, "deleted-records": removed});
            let snapshot = json!({"snapshot-id": 1, "timestamp-ms": 1, "summary": summary});
            adds_rows(&serde_json::from_str(&snapshot.to_string()).unwrap())
        };

        assert!(is_write("append", "5", "0"));
        assert!(is_write("overwrite", "5", "4"));
        assert!(!is_write("append", "0", "0"));
        assert!(!is_write("overwrite", "4", "5"));
        assert!(!is_write("replace", "5", "0"));
    }
}
