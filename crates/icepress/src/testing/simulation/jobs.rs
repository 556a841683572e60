//! The jobs that use the table beside its writer: queries that are under way, and streaming writers
//! that may restart.

use std::collections::HashMap;

use super::world::{DAY_MS, HOUR_MS};
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};

/// How long a query runs. This is most of the day of history that maintainers keep. The rest is
/// left for their clocks, and for their stalls.
const QUERY_MS: i64 = 20 * HOUR_MS;

/// The table's `icepress.flink-checkpoint-age`.
pub(super) const CHECKPOINT_AGE_MS: i64 = 3 * DAY_MS;

/// A streaming writer may restart while its checkpoint is younger than this. The hour is left for
/// the maintainers' clocks.
const RESTART_AGE_MS: i64 = CHECKPOINT_AGE_MS - HOUR_MS;

/// What each kind of streaming writer puts in its snapshots' summaries. The first key is the one
/// that it looks for when it restarts.
pub(super) const STREAMING_WRITERS: [&[(&str, &str)]; 3] = [
    &[
        ("spark.sql.streaming.queryId", "query"),
        ("spark.sql.streaming.epochId", "1"),
    ],
    &[("kafka.connect.offsets.control.sink", "{}")],
    &[
        ("flink.job-id", "job"),
        ("flink.max-committed-checkpoint-id", "1"),
    ],
];

/// The queries that are under way. One starts just before each commit of a maintainer's, which is
/// the worst moment.
#[derive(Default)]
pub(crate) struct Queries {
    /// For each file, when the last query that reads it ends.
    ends_ms: HashMap<String, i64>,
}

impl Queries {
    pub(super) fn start(&mut self, files: &[String], now_ms: i64) {
        for file in files {
            self.ends_ms.insert(file.clone(), now_ms + QUERY_MS);
        }
    }

    pub(super) fn are_reading(&self, location: &str, now_ms: i64) -> bool {
        self.ends_ms
            .get(location)
            .is_some_and(|&end_ms| now_ms < end_ms)
    }
}

/// Checks that a streaming writer that restarts after a maintainer's commit finds the checkpoint
/// that it would have found before the commit.
pub(super) fn check_restarts(
    before: &TableMetadata,
    after: &TableMetadata,
    now_ms: i64,
) -> Result<(), String> {
    for summary in STREAMING_WRITERS {
        let (key, _) = summary[0];
        let Some(checkpoint) = last_checkpoint(before, key) else {
            continue;
        };

        let may_restart = now_ms - checkpoint.timestamp_ms < RESTART_AGE_MS;
        let is_found = last_checkpoint(after, key)
            .is_some_and(|found| found.snapshot_id == checkpoint.snapshot_id);
        if may_restart && !is_found {
            return Err(format!(
                "the writer that sets {key} would not find its checkpoint, \
                 and would commit it again"
            ));
        }
    }
    Ok(())
}

/// Walks back from the head to the first snapshot that has `key` in its summary, as a restarting
/// writer does.
fn last_checkpoint<'a>(table: &'a TableMetadata, key: &str) -> Option<&'a Snapshot> {
    let mut snapshot = table.snapshot(table.refs.get(MAIN)?.snapshot_id)?;
    while !snapshot.summary().contains_key(key) {
        snapshot = table.snapshot(snapshot.parent_snapshot_id?)?;
    }
    Some(snapshot)
}
