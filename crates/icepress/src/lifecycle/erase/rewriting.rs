//! Replaces every file of the head that holds a row or a key of one batch of deletions.
//!
//! Equality deletes go first, and leave position deletes. The files that have position deletes at
//! that moment are the batch's *holders*. Files that writers delete from later belong to the next
//! batch, so the work ends however busy the table is.

use std::collections::HashSet;
use std::sync::Arc;

use super::ledger::Rewriting;
use crate::cleanup::{Ended, Work};
use crate::compaction::model::Purpose;
use crate::compaction::plan::Target;
use crate::data::deletes::DeleteIndex;
use crate::data::deletes::position::{PositionCache, PositionReader};
use crate::lifecycle::rewrite::{self, Round};
use crate::report::SkipReason;
use crate::runtime::error::Result;
use crate::spec::manifest::{
    Content, Manifest, ManifestEntry, ManifestFile, ManifestList, MetricsProjection, Scanner,
};
use crate::spec::metadata::Snapshot;

/// The name of the step, under which its plan is stored.
const STEP: &str = "erase";

/// Beside a busy writer there is always something to commit. After this many rounds that brought
/// the batch no nearer its end, it is taken to be stuck.
const MAX_FRUITLESS_ROUNDS: u32 = 5;

/// The deletes of one snapshot.
struct Deletes {
    list: ManifestList,
    index: DeleteIndex,
}

/// The holders of a batch, as they were when its equality deletes had gone.
struct Holders {
    sequence_number: i64,
    paths: HashSet<String>,
}

/// Rewrites until the head has no holder and no delete file of the batch. Gives an ending if the
/// step must stop short of that.
pub(super) async fn rewrite_holders(
    work: &mut Work<'_>,
    batch: &mut Rewriting,
) -> Result<Option<Ended>> {
    let mut holders = None;
    let mut least_left = usize::MAX;
    let mut fruitless_rounds = 0;
    while let Some(head) = work.head()? {
        let deletes = Deletes::of(work, &head).await?;
        let Some(target) = next_target(work, &head, &deletes, batch, &mut holders).await? else {
            break;
        };

        let left = deletes.through(batch.through).count() + target.paths.len();
        if left < least_left {
            least_left = left;
        } else if fruitless_rounds >= MAX_FRUITLESS_ROUNDS {
            note_stuck_deletes(work, &deletes, batch.through);
            return Ok(Some(Ended::Finished));
        } else {
            fruitless_rounds += 1;
        }

        match rewrite::round(work, STEP, target).await? {
            Round::Committed(_) if work.context.is_past_deadline() => {
                return Ok(Some(Ended::Interrupted));
            }
            Round::Committed(round) => {
                let is_limited = round.skipped.iter().any(|it| it.is(SkipReason::OverLimit));
                if is_limited {
                    fruitless_rounds = 0;
                }
            }
            // Another engine may have done the work meanwhile, which the next look shows.
            Round::Stuck(skipped) if skipped.is_empty() && has_moved(work, &head)? => {}
            Round::Stuck(skipped) => {
                if skipped.is_empty() {
                    note_stuck_deletes(work, &deletes, batch.through);
                }
                return Ok(Some(Ended::Finished));
            }
            Round::Stopped(ended) => return Ok(Some(ended)),
        }
    }
    Ok(None)
}

/// What the next round is to do, unless the head is free of the batch.
async fn next_target(
    work: &Work<'_>,
    head: &Snapshot,
    deletes: &Deletes,
    batch: &mut Rewriting,
    holders: &mut Option<Holders>,
) -> Result<Option<Target>> {
    let through = batch.through;
    let is_equality = |entry: &ManifestEntry| entry.file.content == Content::EqualityDeletes;
    if deletes.through(through).any(is_equality) {
        // A dry run takes only one round, so it is to count the files with position deletes too.
        let mut paths = HashSet::new();
        if work.is_dry_run() {
            paths = deletes.files_with_positions(work, |_| true).await?;
        }
        let purpose = Purpose::RetireEqualityDeletes;
        return Ok(Some(Target { purpose, paths }));
    }

    let holders = match holders {
        Some(holders) => holders,
        None => holders.insert(Holders::of(work, head, batch).await?),
    };
    // A rewrite that was planned before a deletion carries its positions over to a new file.
    let is_holder = |entry: &ManifestEntry| {
        let is_new = entry.file_sequence_number > Some(holders.sequence_number);
        holders.paths.contains(&entry.file.path) || (is_new && entry.sequence() < through)
    };
    let paths = deletes.files_with_positions(work, is_holder).await?;

    // A round with no file to rewrite still removes the delete files that nothing needs.
    let has_work = !paths.is_empty() || deletes.through(through).next().is_some();
    let purpose = Purpose::Erase;
    Ok(has_work.then_some(Target { purpose, paths }))
}

impl Holders {
    async fn of(work: &Work<'_>, head: &Snapshot, batch: &mut Rewriting) -> Result<Self> {
        // Any later snapshot serves too, and only has more holders.
        let earlier = batch.converted_id.and_then(|id| work.table.snapshot(id));
        let snapshot = earlier.unwrap_or(head);
        batch.converted_id = Some(snapshot.snapshot_id);

        let deletes = Deletes::of(work, snapshot).await?;
        let is_old_enough = |entry: &ManifestEntry| entry.sequence() <= batch.through;
        Ok(Self {
            sequence_number: snapshot.sequence_number,
            paths: deletes.files_with_positions(work, is_old_enough).await?,
        })
    }
}

impl Deletes {
    async fn of(work: &Work<'_>, snapshot: &Snapshot) -> Result<Self> {
        let config = &work.table.config;
        let list = ManifestList::of_snapshot(work.context, snapshot).await?;
        let mut scanner = Scanner::new(work.context, config, 0);
        let index = DeleteIndex::load(&mut scanner, config, &list).await?;
        Ok(Self { list, index })
    }

    /// The delete files up to a sequence number.
    fn through(&self, sequence_number: i64) -> impl Iterator<Item = &ManifestEntry> {
        let entries = self.index.entries.iter();
        entries.filter(move |entry| entry.sequence() <= sequence_number)
    }

    /// The paths of the data files that `is_wanted` accepts and that have position deletes.
    async fn files_with_positions(
        &self,
        work: &Work<'_>,
        is_wanted: impl Fn(&ManifestEntry) -> bool + Sync,
    ) -> Result<HashSet<String>> {
        let named = self.named_files(work).await?;
        let mut paths = HashSet::new();
        if named.is_empty() {
            return Ok(paths);
        }

        let visit = |_: &ManifestFile, manifest: &Manifest| {
            for entry in &manifest.entries {
                if named.contains(&entry.file.path) && is_wanted(entry) {
                    paths.insert(entry.file.path.clone());
                }
            }
            Ok(())
        };
        let no_metrics = MetricsProjection::Columns([].into());
        let mut scanner = Scanner::new(work.context, &work.table.config, 0);
        scanner
            .scan(&self.list.of_data(), &no_metrics, visit)
            .await?;
        Ok(paths)
    }

    /// The paths that any position delete names. Only its rows tell those of a shared file.
    async fn named_files(&self, work: &Work<'_>) -> Result<HashSet<String>> {
        let mut named = HashSet::new();
        let mut shared = Vec::new();
        for delete in &self.index.entries {
            if let Some(path) = delete.file.referenced_data_file() {
                named.insert(path.to_owned());
            } else if delete.file.is_shared_position_file() {
                shared.push(delete);
            }
        }

        let table = Arc::new(work.table.config.clone());
        let reader = PositionReader::new(work.context, table, HashSet::new())?;
        let mut contents = PositionCache::new(reader);
        contents.load(&shared).await?;
        for positions_by_file in shared.iter().filter_map(|delete| contents.get(delete)) {
            named.extend(positions_by_file.keys().cloned());
        }
        Ok(named)
    }
}

fn has_moved(work: &Work<'_>, earlier_head: &Snapshot) -> Result<bool> {
    let Some(head) = work.head()? else {
        return Ok(false);
    };
    let ancestors = work.table.ancestry()(head.snapshot_id);
    let mut since = ancestors
        .iter()
        .take_while(|it| it.snapshot_id != earlier_head.snapshot_id);
    Ok(since.any(|snapshot| snapshot.changes_no_row()))
}

/// Lists as skipped the batch's delete files that a round left, for no reason that it gave.
fn note_stuck_deletes(work: &mut Work<'_>, deletes: &Deletes, through: i64) {
    for ManifestEntry { file, .. } in deletes.through(through) {
        let detail = || "the delete file could not be retired".to_owned();
        let reason = SkipReason::DeletesHeldElsewhere;
        work.report.skip(reason, detail, &file.path, file.bytes());
    }
}
