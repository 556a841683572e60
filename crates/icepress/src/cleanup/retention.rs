//! Decides which snapshots and refs expire.
//!
//! The rules are Iceberg Java's, with two that keep more. A snapshot that a compaction displaced ages from that
//! moment, so that queries in flight and an undo keep their files. And the chain that a [`Dependant`] needs stays
//! for the checkpoint age.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::dependants::Dependant;
use crate::options::Options;
use crate::runtime::error::Result;
use crate::spec::metadata::{MAIN, Snapshot, SnapshotRef, TableMetadata};
#[cfg(test)]
use crate::testing::planted_bugs::Bug;

const DEFAULT_AGE_MS: i64 = 5 * 86_400_000;
const DEFAULT_CHECKPOINT_AGE: Duration = Duration::from_hours(35 * 24);

pub(crate) struct Retention {
    now_ms: i64,
    /// The age that an option, the policy or the table sets, if one does.
    set_age_ms: Option<i64>,
    min_snapshots: u64,
    max_ref_age_ms: i64,
    checkpoint_age_ms: i64,
    /// For each snapshot that a `replace` followed, when the last such did.
    displaced_ms: HashMap<i64, i64>,
}

#[derive(Default)]
pub(super) struct Selection {
    pub snapshot_ids: HashSet<i64>,
    pub ref_names: Vec<String>,
    /// Each job for whose sake snapshots stay, and how many.
    pub held_back: Vec<(Dependant, usize)>,
}

pub(super) fn checkpoint_age_ms(options: &Options) -> i64 {
    options
        .flink_checkpoint_age
        .unwrap_or(DEFAULT_CHECKPOINT_AGE)
        .as_millis() as i64
}

pub(crate) fn expirable_snapshots(
    table: &TableMetadata,
    options: &Options,
    now_ms: i64,
) -> Result<usize> {
    Ok(Retention::new(table, options, now_ms)?
        .select(table)
        .snapshot_ids
        .len())
}

/// What Athena's `VACUUM` would take from a running query or a job, if anything. It knows only Java's rules.
pub(crate) fn harm_of_athenas_vacuum(
    table: &TableMetadata,
    options: &Options,
    now_ms: i64,
) -> Result<Option<String>> {
    let mut athenas = Retention::new(table, options, now_ms)?;
    let age_seconds = table.definition.number("vacuum_max_snapshot_age_seconds")?;
    let age_ms = age_seconds.map_or(DEFAULT_AGE_MS, |seconds| seconds.saturating_mul(1000));
    athenas.set_age_ms = athenas.set_age_ms.map(|_| age_ms);
    athenas.min_snapshots = table
        .definition
        .number("vacuum_min_snapshots_to_keep")?
        .map_or(1, i64::unsigned_abs);
    let displaced_ms = std::mem::take(&mut athenas.displaced_ms);
    let selection = athenas.select(table);

    // On a busy table some snapshot is always just short of a whole age since it was displaced. To wait for that
    // would be to wait for ever.
    let grace_ms = age_ms / 2;
    let is_in_grace = |id: &&i64| {
        displaced_ms
            .get(id)
            .is_some_and(|&at_ms| grace_ms > 0 && now_ms - at_ms < grace_ms)
    };
    if let Some(id) = selection.snapshot_ids.iter().filter(is_in_grace).min() {
        return Ok(Some(format!(
            "a compaction has only lately displaced snapshot {id}, which queries may still read"
        )));
    }
    Ok(selection
        .held_back
        .first()
        .map(|(dependant, snapshots)| dependant.explain(*snapshots)))
}

impl Retention {
    pub(crate) fn new(table: &TableMetadata, options: &Options, now_ms: i64) -> Result<Self> {
        let (declared_age_ms, declared_count) = table.definition.declared_retention()?;
        let mut displaced_ms = HashMap::new();
        for snapshot in table
            .snapshots
            .iter()
            .filter(|snapshot| snapshot.only_replaces())
        {
            if let Some(parent) = snapshot.parent_snapshot_id {
                let latest_ms = displaced_ms.entry(parent).or_insert(snapshot.timestamp_ms);
                *latest_ms = snapshot.timestamp_ms.max(*latest_ms);
            }
        }
        Ok(Self {
            now_ms,
            set_age_ms: options
                .expire_older_than
                .map(|age| age.as_millis() as i64)
                .or(declared_age_ms),
            min_snapshots: options.retain_last.or(declared_count).unwrap_or(1),
            max_ref_age_ms: table
                .definition
                .number("history.expire.max-ref-age-ms")?
                .unwrap_or(i64::MAX),
            checkpoint_age_ms: checkpoint_age_ms(options),
            displaced_ms,
        })
    }

    /// How long snapshots are kept on a branch that has no age of its own.
    pub(crate) fn age_ms(&self) -> i64 {
        self.set_age_ms.unwrap_or(DEFAULT_AGE_MS)
    }

    /// How many snapshots are kept on a branch that has no count of its own.
    pub(crate) fn min_snapshots(&self) -> u64 {
        self.min_snapshots
    }

    pub(super) fn select(&self, table: &TableMetadata) -> Selection {
        let ancestry = table.ancestry();
        let mut selection = Selection::default();
        let mut kept = HashSet::new();
        let mut reached = HashSet::new();
        let mut branches = Vec::new();
        for (name, reference) in &table.refs {
            let mut line = ancestry(reference.snapshot_id);
            let max_age_ms = reference.max_ref_age_ms.unwrap_or(self.max_ref_age_ms);
            if name != MAIN
                && line
                    .first()
                    .is_some_and(|head| self.is_older(head.timestamp_ms, max_age_ms))
            {
                selection.ref_names.push(name.clone());
                continue;
            }
            if !reference.is_branch() {
                line.truncate(1);
                #[cfg(test)]
                if Bug::ExpiryIgnoresTags.is_planted() {
                    line.clear();
                }
            }
            kept.extend(ids(&line[..self.kept_length(reference, &line)]));
            reached.extend(ids(&line));
            if reference.is_branch() {
                branches.push((reference, line));
            }
        }
        // Staged snapshots, and those that a rollback left behind, get the default age to be picked up.
        let young = table
            .snapshots
            .iter()
            .filter(|snapshot| !self.has_aged(snapshot, self.age_ms()));
        kept.extend(
            young
                .map(|snapshot| snapshot.snapshot_id)
                .filter(|id| !reached.contains(id)),
        );

        let mut for_dependants = HashSet::new();
        for (reference, line) in &branches {
            for (dependant, at) in Dependant::of_branch(line) {
                if !self.waits_for(&dependant, reference, line[at]) {
                    continue;
                }
                let extra: Vec<i64> = ids(&line[..=at]).filter(|id| !kept.contains(id)).collect();
                // A reader is only assumed, so it is not named where a known job holds the same snapshots.
                let is_implied = dependant == Dependant::StreamingReader
                    && extra.iter().all(|id| for_dependants.contains(id));
                if !extra.is_empty() && !is_implied {
                    selection.held_back.push((dependant, extra.len()));
                }
                for_dependants.extend(extra);
            }
        }
        let all = table.snapshots.iter().map(|snapshot| snapshot.snapshot_id);
        selection.snapshot_ids = all
            .filter(|id| !kept.contains(id) && !for_dependants.contains(id))
            .collect();
        selection
    }

    fn is_older(&self, time_ms: i64, age_ms: i64) -> bool {
        self.now_ms.saturating_sub(time_ms) > age_ms
    }

    /// Whether a snapshot is past an age. An age of zero asks for everything to be freed, so it gives no grace.
    fn has_aged(&self, snapshot: &Snapshot, age_ms: i64) -> bool {
        let mut since_ms = snapshot.timestamp_ms;
        if age_ms > 0
            && let Some(&displaced_ms) = self.displaced_ms.get(&snapshot.snapshot_id)
        {
            since_ms = since_ms.max(displaced_ms);
        }
        #[cfg(test)]
        if Bug::NoGracePeriod.is_planted() {
            since_ms = snapshot.timestamp_ms;
        }
        self.is_older(since_ms, age_ms)
    }

    /// A ref's own snapshot stays, and its ancestors until one is both too old and past the minimum count.
    fn kept_length(&self, reference: &SnapshotRef, line: &[&Snapshot]) -> usize {
        let minimum = reference
            .min_snapshots_to_keep
            .unwrap_or(self.min_snapshots)
            .max(1) as usize;
        let age_ms = reference.max_snapshot_age_ms.unwrap_or(self.age_ms());
        let first_aged = (minimum..line.len())
            .find(|&at| self.has_aged(line[at], age_ms))
            .unwrap_or(line.len());
        // After rollbacks, one that is still in its grace period can lie behind one that has aged.
        let is_in_grace = |snapshot: &&Snapshot| {
            self.displaced_ms.contains_key(&snapshot.snapshot_id)
                && !self.has_aged(snapshot, age_ms)
        };
        first_aged.max(line.iter().rposition(is_in_grace).map_or(0, |at| at + 1))
    }

    /// Whether a branch still keeps the chain back to the snapshot that a job needs.
    fn waits_for(&self, dependant: &Dependant, branch: &SnapshotRef, needed: &Snapshot) -> bool {
        #[cfg(test)]
        if Bug::ExpiryIgnoresCheckpoints.is_planted() {
            return false;
        }
        // Whoever sets an age has decided how far behind a reader may be.
        let has_set_age = self.set_age_ms.is_some() || branch.max_snapshot_age_ms.is_some();
        if *dependant == Dependant::StreamingReader && has_set_age {
            return false;
        }
        !self.is_older(needed.timestamp_ms, self.checkpoint_age_ms)
    }
}

fn ids<'a>(snapshots: &'a [&Snapshot]) -> impl Iterator<Item = i64> + 'a {
    snapshots.iter().map(|snapshot| snapshot.snapshot_id)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::samples::{NOW_MS, append, history, options, replace};

    fn expired(table: &TableMetadata, pairs: &[(&str, &str)]) -> Vec<i64> {
        let selection = Retention::new(table, &options(pairs), NOW_MS)
            .unwrap()
            .select(table);
        let mut ids = Vec::from_iter(selection.snapshot_ids);
        ids.sort_unstable();
        ids
    }

    #[test]
    fn a_displaced_snapshot_ages_from_the_compaction() {
        let lately = history([append(90), append(80), replace(1)], json!({}));
        assert_eq!(expired(&lately, &[]), [1]);
        assert_eq!(expired(&lately, &[("expire-older-than", "12h")]), [1, 2]);
        let long_ago = history([append(90), append(80), replace(6)], json!({}));
        assert_eq!(expired(&long_ago, &[]), [1, 2]);
    }

    #[test]
    fn an_age_of_zero_gives_no_grace_even_if_the_compactors_clock_was_ahead() {
        let table = history([append(9), replace(-1)], json!({}));
        assert_eq!(expired(&table, &[("expire-older-than", "0s")]), [1]);
    }

    #[test]
    fn each_streaming_writer_keeps_the_chain_to_its_newest_snapshot() {
        for key in [
            "spark.sql.streaming.queryId",
            "kafka.connect.offsets.control.sink",
        ] {
            let checkpoint = |days| (days, json!({"operation": "append", key: "job"}));
            let table = history(
                [checkpoint(20), checkpoint(19), append(18), append(17)],
                json!({}),
            );
            assert_eq!(
                expired(&table, &[("expire-older-than", "0s")]),
                [1],
                "{key}"
            );
            assert_eq!(
                expired(&table, &[("flink-checkpoint-age", "18d")]),
                [1, 2, 3],
                "{key}"
            );
        }
    }

    #[test]
    fn the_last_write_stays_for_readers_unless_an_age_is_set() {
        let snapshots = || [append(30), append(20), replace(19), replace(18)];
        assert_eq!(expired(&history(snapshots(), json!({})), &[]), [1]);
        assert_eq!(
            expired(
                &history(snapshots(), json!({})),
                &[("expire-older-than", "5d")]
            ),
            [1, 2, 3]
        );
        let declared = json!({"properties": {"history.expire.max-snapshot-age-ms": "432000000"}});
        assert_eq!(expired(&history(snapshots(), declared), &[]), [1, 2, 3]);
        assert_eq!(
            expired(&history([append(36), replace(19)], json!({})), &[]),
            [1]
        );
    }

    #[test]
    fn athenas_vacuum_waits_for_half_an_age_after_a_compaction() {
        let harm = |days| {
            let table = history([append(90), replace(days)], json!({}));
            harm_of_athenas_vacuum(&table, &Options::default(), NOW_MS).unwrap()
        };
        assert!(harm(2).unwrap().contains("displaced snapshot 1"));
        assert_eq!(harm(3), None);
    }
}
