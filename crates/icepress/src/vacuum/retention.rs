//! Decides which snapshots and refs expire. The rules are Iceberg Java's, and Flink's needs.

use std::collections::HashSet;
use std::time::Duration;

use crate::error::Result;
use crate::options::Options;
use crate::sabotage::Bug;
use crate::table::{MAIN, Reference, Snapshot, Table};

const DEFAULT_AGE_MS: i64 = 5 * 86_400_000;
const DEFAULT_FLINK_AGE: Duration = Duration::from_hours(35 * 24);

pub(super) struct Retention {
    now_ms: i64,
    max_snapshot_age_ms: i64,
    min_snapshots: u64,
    max_ref_age_ms: i64,
    flink_age_ms: i64,
}

#[derive(Default)]
pub(super) struct Selection {
    pub snapshot_ids: HashSet<i64>,
    pub ref_names: Vec<String>,
    /// Each Flink job for whose sake snapshots stay, and how many.
    pub held_back: Vec<(String, usize)>,
}

pub(super) fn flink_age_ms(options: &Options) -> i64 {
    options.flink_checkpoint_age.unwrap_or(DEFAULT_FLINK_AGE).as_millis() as i64
}

pub(crate) fn expirable_snapshots(table: &Table, options: &Options, now_ms: i64) -> Result<usize> {
    Ok(Retention::new(table, options, now_ms)?.select(table).snapshot_ids.len())
}

impl Retention {
    pub(super) fn new(table: &Table, options: &Options, now_ms: i64) -> Result<Self> {
        let (declared_age_ms, declared_count) = table.definition.declared_retention()?;
        Ok(Self {
            now_ms,
            max_snapshot_age_ms: options
                .expire_older_than
                .map(|age| age.as_millis() as i64)
                .or(declared_age_ms)
                .unwrap_or(DEFAULT_AGE_MS),
            min_snapshots: options.retain_last.or(declared_count).unwrap_or(1),
            max_ref_age_ms: table.definition.number("history.expire.max-ref-age-ms")?.unwrap_or(i64::MAX),
            flink_age_ms: flink_age_ms(options),
        })
    }

    pub(super) fn select(&self, table: &Table) -> Selection {
        let (ancestry, mut selection) = (table.ancestry(), Selection::default());
        let (mut kept, mut reached, mut branches) = (HashSet::new(), HashSet::new(), Vec::new());
        for (name, reference) in &table.refs {
            let mut line = ancestry(reference.snapshot_id);
            if name != MAIN
                && line
                    .first()
                    .is_some_and(|head| self.is_older(head, reference.max_ref_age_ms.unwrap_or(self.max_ref_age_ms)))
            {
                selection.ref_names.push(name.clone());
                continue;
            }
            if !reference.is_branch() {
                line.truncate(usize::from(!Bug::ExpiryIgnoresTags.is_planted()));
            }
            kept.extend(ids(&line[..self.kept_length(reference, &line)]));
            reached.extend(ids(&line));
            branches.extend(reference.is_branch().then_some(line));
        }
        // Staged snapshots, and those that a rollback left behind, get the default age to be picked up.
        let young = table.snapshots.iter().filter(|snapshot| !self.is_older(snapshot, self.max_snapshot_age_ms));
        kept.extend(young.map(|snapshot| snapshot.snapshot_id).filter(|id| !reached.contains(id)));

        let mut for_flink = HashSet::new();
        for line in &branches {
            for (job, length) in self.flink_chains(line) {
                let extra: Vec<i64> = ids(&line[..length]).filter(|id| !kept.contains(id)).collect();
                selection.held_back.extend((!extra.is_empty()).then_some((job, extra.len())));
                for_flink.extend(extra);
            }
        }
        let all = table.snapshots.iter().map(|snapshot| snapshot.snapshot_id);
        selection.snapshot_ids = all.filter(|id| !kept.contains(id) && !for_flink.contains(id)).collect();
        selection
    }

    fn is_older(&self, snapshot: &Snapshot, age_ms: i64) -> bool {
        self.now_ms.saturating_sub(snapshot.timestamp_ms) > age_ms
    }

    /// A ref's own snapshot stays, and its ancestors until one is both too old and past the minimum count.
    fn kept_length(&self, reference: &Reference, line: &[&Snapshot]) -> usize {
        let minimum = reference.min_snapshots_to_keep.unwrap_or(self.min_snapshots).max(1) as usize;
        let age_ms = reference.max_snapshot_age_ms.unwrap_or(self.max_snapshot_age_ms);
        (minimum..line.len()).find(|&at| self.is_older(line[at], age_ms)).unwrap_or(line.len())
    }

    /// A restarting Flink job walks back from the head to its last checkpoint. If it does not find
    /// it, it commits that checkpoint's files again. Gives each job, and the length of that walk.
    fn flink_chains(&self, line: &[&Snapshot]) -> Vec<(String, usize)> {
        let (mut seen, mut chains) = (HashSet::new(), Vec::new());
        for (at, snapshot) in
            line.iter().enumerate().filter(|(_, snapshot)| !self.is_older(snapshot, self.flink_age_ms))
        {
            let mut summary = snapshot.summary();
            let Some(job) =
                summary.remove("flink.job-id").filter(|_| summary.contains_key("flink.max-committed-checkpoint-id"))
            else {
                continue;
            };
            if seen.insert((job.clone(), summary.remove("flink.operator-id"))) {
                chains.push((job, at + 1));
            }
        }
        chains
    }
}

fn ids<'a>(snapshots: &'a [&Snapshot]) -> impl Iterator<Item = i64> + 'a {
    snapshots.iter().map(|snapshot| snapshot.snapshot_id)
}
