//! Whether a table is due for a run. This reads its metadata file, and never a manifest.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{LoadedTable, TableRunState};
use crate::cleanup::{DEFAULT_ORPHAN_AGE, expirable_snapshots};
use crate::options::Options;
use crate::runtime::error::Result;
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};

const DEFAULT_COMMITS: u64 = 20;
const DEFAULT_AFTER: Duration = Duration::from_hours(6);
const DEFAULT_MIN_INTERVAL: Duration = Duration::from_mins(10);
/// Snapshots of a table that nobody writes to grow old one by one. Once a day is enough for them.
const CLEANUP_INTERVAL_MS: i64 = 23 * 3_600_000;

/// Why a table is being looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// Commits have been announced since this time. Only the thresholds make it due.
    Notice(i64),
    /// The schedule. Anything to do makes it due.
    Sweep,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Due {
    /// A fixed word, which becomes the run's trigger.
    pub reason: String,
    /// The files, and the bytes, that writers have added since the last run.
    pub files: u64,
    pub bytes: u64,
}

pub enum Assessment {
    Due(Due),
    /// It is due, but no run may start before this time.
    HeldUntil(i64),
    /// It will be due at this time.
    DueAt(i64),
    NotDue,
}

impl LoadedTable {
    /// A table that cannot be judged is due at a sweep, so that its run fails and says why.
    pub fn assess(
        &self,
        options: &Options,
        standing: &TableRunState,
        occasion: Trigger,
        now_ms: i64,
    ) -> Assessment {
        // Who owns a table seldom changes, so one that has another owner is looked at again only once a day.
        if standing
            .other_owner_seen_ms
            .is_some_and(|seen_ms| now_ms - seen_ms < CLEANUP_INTERVAL_MS)
        {
            return Assessment::NotDue;
        }
        match self.try_assess(options, standing, occasion, now_ms) {
            Ok(assessment) => assessment,
            Err(_) if occasion != Trigger::Sweep || self.is_gone => Assessment::NotDue,
            Err(_) => Assessment::Due(Due {
                reason: "unreadable".to_owned(),
                files: 0,
                bytes: 0,
            }),
        }
    }

    fn try_assess(
        &self,
        asked: &Options,
        standing: &TableRunState,
        occasion: Trigger,
        now_ms: i64,
    ) -> Result<Assessment> {
        let (table, options) = (self.table()?, self.resolve(asked)?);
        let head = table.head(options.branch.as_deref().unwrap_or(MAIN))?;
        let line = head
            .map(|head| table.ancestry()(head.snapshot_id))
            .unwrap_or_default();
        let is_new =
            |snapshot: &&&Snapshot| Some(snapshot.snapshot_id.to_string()) != standing.head;
        let written = line
            .iter()
            .take_while(is_new)
            .filter(|snapshot| !snapshot.only_replaces());
        let commits: Vec<_> = written.map(|snapshot| snapshot.summary()).collect();
        let after = |start_ms: i64, age: Duration| start_ms.saturating_add(age.as_millis() as i64);

        let mut not_before_ms = options.blackout_end_ms(now_ms);
        let reason = match occasion {
            Trigger::Notice(_) if commits.is_empty() => return Ok(Assessment::NotDue),
            Trigger::Notice(noticed_ms) => {
                let ended_ms = standing
                    .last_run
                    .as_ref()
                    .map(|run| run.started_ms + run.duration_ms);
                let rested_ms = ended_ms.map(|ended_ms| {
                    after(
                        ended_ms,
                        options.min_interval.unwrap_or(DEFAULT_MIN_INTERVAL),
                    )
                });
                not_before_ms =
                    not_before_ms.max(rested_ms.filter(|&rested_ms| rested_ms > now_ms));
                match after(
                    standing.last_success_ms.unwrap_or(noticed_ms),
                    options.due_after.unwrap_or(DEFAULT_AFTER),
                ) {
                    _ if commits.len() as u64
                        >= options.due_after_commits.unwrap_or(DEFAULT_COMMITS) =>
                    {
                        "commits"
                    }
                    due_ms if due_ms <= now_ms => "time",
                    due_ms => return Ok(Assessment::DueAt(due_ms)),
                }
            }
            Trigger::Sweep => match standing.last_success_ms {
                None => "new",
                _ if !commits.is_empty() => "changed",
                _ if standing.work_remains || standing.failures_in_a_row > 0 => "work_left",
                _ if standing.settings != self.head_and_settings(asked).1 => "settings",
                Some(last_ms) if needs_cleanup(table, &options, last_ms, now_ms)? => "cleanup",
                _ => return Ok(Assessment::NotDue),
            },
        };

        // Before a first run, all that the table holds may need work.
        let totals = head
            .map(Snapshot::summary)
            .filter(|_| standing.head.is_none() || standing.work_remains);
        let figure = |name: &str| {
            let read = |summary: &std::collections::BTreeMap<String, String>, kind: &str| {
                summary.get(&format!("{kind}-{name}"))?.parse::<u64>().ok()
            };
            let added = commits
                .iter()
                .filter_map(|summary| read(summary, "added"))
                .fold(0, u64::saturating_add);
            totals
                .as_ref()
                .and_then(|summary| read(summary, "total"))
                .unwrap_or(added)
        };
        let files = figure("data-files")
            .saturating_add(figure("delete-files"))
            .max(commits.len() as u64);
        let due = Due {
            reason: reason.to_owned(),
            files,
            bytes: figure("files-size"),
        };
        Ok(not_before_ms.map_or(Assessment::Due(due), Assessment::HeldUntil))
    }
}

fn needs_cleanup(
    table: &TableMetadata,
    options: &Options,
    last_run_ms: i64,
    now_ms: i64,
) -> Result<bool> {
    if now_ms - last_run_ms < CLEANUP_INTERVAL_MS || table.deletion_ban().is_some() {
        return Ok(false);
    }
    // What the last writes left behind was too young for the last run to take.
    let newest_ms = table
        .snapshots
        .iter()
        .map(|snapshot| snapshot.timestamp_ms)
        .max()
        .unwrap_or(0);
    let ripe_ms = newest_ms.saturating_add(
        options
            .orphans_older_than
            .unwrap_or(DEFAULT_ORPHAN_AGE)
            .as_millis() as i64,
    );
    Ok(
        options.orphan_removal != Some(false) && (last_run_ms..now_ms).contains(&ripe_ms)
            || options.expiry != Some(false) && expirable_snapshots(table, options, now_ms)? > 0,
    )
}
