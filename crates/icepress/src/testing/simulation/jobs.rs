//! The jobs that use the table beside its writer: queries that are under way, and streaming writers that may restart.

use std::collections::HashMap;

use super::world::{DAY_MS, MINUTE_MS};
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};

/// Most of the day of history that maintainers keep. The rest is for their clocks, and for their stalls.
const QUERY_MS: i64 = 20 * 60 * MINUTE_MS;
pub(super) const CHECKPOINT_AGE_MS: i64 = 3 * DAY_MS;

/// What each kind of streaming writer puts in its snapshots' summaries. The first key is the one that it looks for.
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

/// A query starts just before each commit of a maintainer's, which is the worst moment.
#[derive(Default)]
pub(super) struct Queries {
    /// When the last query that reads each file ends.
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

/// A streaming writer that restarted after a maintainer's commit must find the checkpoint that it would have before.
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
        let may_restart = now_ms - checkpoint.timestamp_ms < CHECKPOINT_AGE_MS - 60 * MINUTE_MS;
        if may_restart
            && last_checkpoint(after, key).map(|found| found.snapshot_id)
                != Some(checkpoint.snapshot_id)
        {
            return Err(format!(
                "the writer that sets {key} would not find its checkpoint, and would commit it again"
            ));
        }
    }
    Ok(())
}

/// Walks back from the head, as a restarting writer does.
fn last_checkpoint<'a>(table: &'a TableMetadata, key: &str) -> Option<&'a Snapshot> {
    let mut snapshot = table.snapshot(table.refs.get(MAIN)?.snapshot_id)?;
    while !snapshot.summary().contains_key(key) {
        snapshot = table.snapshot(snapshot.parent_snapshot_id?)?;
    }
    Some(snapshot)
}
