//! Remembers a branch's deletions until their bytes are gone. This is a stored format.
//!
//! A deletion's snapshot expires long before its deadline, and delete files are merged into newer
//! ones, so the table does not remember when a row was deleted. Deletions that are erased together
//! are one *batch*, of which only the oldest counts. If the ledger is lost, the table's history is
//! taken to hide a deletion, so nothing is ever reported as erased that is not.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::cleanup::Work;
use crate::report::steps::Evidence;
use crate::runtime::error::Result;
use crate::spec::manifest::ManifestList;
use crate::spec::metadata::{MAIN, Snapshot};

const FILE: &str = "erasure.json";

/// Behind a tag that never expires, batches pile up. Past this many, the newest are joined.
const MAX_BATCHES: usize = 64;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ledger {
    branch: String,
    /// The last look at the branch.
    seen: Option<Look>,
    /// Every deletion before this time has been erased.
    pub erased_before_ms: Option<i64>,
    /// The batches whose bytes may be stored, oldest first. At most the last one waits.
    pub batches: Vec<Batch>,
    /// The [bases](Ledger::bases) of the refs' snapshots, whose ancestors may since have expired.
    ref_bases: BTreeMap<i64, Place>,
    /// Why the store's old versions could not be listed, if the last attempt was refused.
    pub versions_refusal: Option<String>,
    /// The batches that are erased but for old versions that could not be listed, joined as one.
    pub unlisted: Option<Batch>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Look {
    head_id: i64,
    time_ms: i64,
}

/// An entry of the table's log of current snapshots.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LogEntry {
    snapshot_id: i64,
    timestamp_ms: i64,
}

/// Deletions that are erased together.
#[derive(Serialize, Deserialize)]
pub(super) struct Batch {
    pub deleted_ms: i64,
    pub snapshot_id: Option<i64>,
    pub evidence: Evidence,
    pub stage: Stage,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    Waiting,
    Rewriting(Rewriting),
    Rewritten(Rewritten),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Rewriting {
    /// The batch is all deletions up to this sequence number.
    pub through: i64,
    started_ms: i64,
    /// The first head that was seen to have none of the batch's equality deletes left.
    pub converted_id: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Rewritten {
    /// The batch is all deletions before this time.
    pub started_ms: i64,
    pub finished_ms: i64,
    /// The first snapshot that has no trace of the batch.
    pub clean: Place,
    /// The manifest lists of the oldest and the newest snapshot before that, and of those that refs
    /// are at. Expiry deletes lists after all else, so these show whether it has.
    pub manifest_lists: BTreeSet<String>,
    /// When the snapshots and their files were first seen to be gone.
    pub expired_ms: Option<i64>,
    /// The last listing of the store's old versions.
    pub versions: Option<Versions>,
}

/// The old versions that may hold a batch.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Versions {
    pub listed_ms: i64,
    pub count: u64,
    /// The locations of some or all of them.
    pub names: Vec<String>,
}

/// A snapshot's place in its branch: its sequence number, and its time, which decides in version 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place(i64, i64);

/// Whether a snapshot may have removed or changed rows.
pub(crate) fn is_deletion(snapshot: &Snapshot) -> bool {
    let operation = snapshot.summary_entry("operation");
    operation.as_deref() != Some("append") && !snapshot.changes_no_row()
}

impl Place {
    const BEFORE_ALL: Self = Self(i64::MIN, i64::MIN);

    pub(super) fn of(snapshot: &Snapshot) -> Self {
        Self(snapshot.sequence_number, snapshot.timestamp_ms)
    }
}

impl Ledger {
    pub(super) async fn load(work: &Work<'_>) -> Result<Self> {
        let file = file_of(work);
        let stored: Option<Self> = work.recall(&file).await?;
        let of_this_branch = stored.filter(|ledger| ledger.branch == work.branch());
        Ok(of_this_branch.unwrap_or_else(|| Self {
            branch: work.branch().to_owned(),
            ..Self::default()
        }))
    }

    pub(super) async fn save(&self, work: &Work<'_>) -> Result<()> {
        work.save(&file_of(work), self).await
    }

    /// Takes in the commits since the last look.
    pub(super) async fn note_deletions(&mut self, work: &Work<'_>) -> Result<()> {
        let Some(head) = work.head()? else {
            return self.note_no_head(work);
        };
        let list = ManifestList::of_snapshot(work.context, &head).await?;
        let now_ms = work.context.now_ms();
        let ancestors = work.table.ancestry()(head.snapshot_id);
        let oldest = ancestors.last().copied().unwrap_or(&head);

        let seen_id = self.seen.map(|look| look.head_id);
        let is_unseen = |snapshot: &&&Snapshot| Some(snapshot.snapshot_id) != seen_id;
        let unseen = ancestors.iter().take_while(is_unseen);
        if let Some(first) = unseen.filter(|it| is_deletion(it)).last() {
            let snapshot_id = Some(first.snapshot_id);
            self.add(first.timestamp_ms, snapshot_id, Evidence::Snapshot);
        }

        match self.seen {
            Some(look) if work.table.descends_from(&head, look.head_id) => {}
            Some(look) => {
                // A rollback, or a replaced table, leaves the old head beside the new line.
                if work.table.snapshot(look.head_id).is_some() {
                    self.undo_rewrites();
                }
                self.add(look.time_ms, None, Evidence::MissingHistory);
            }
            None if has_whole_history(work, oldest) => {
                self.erased_before_ms = Some(oldest.timestamp_ms);
            }
            None => self.add(oldest.timestamp_ms, None, Evidence::MissingHistory),
        }

        if let Some(time_ms) = self.first_rolled_back_ms(work, &ancestors)? {
            self.add(time_ms, None, Evidence::MissingHistory);
        }

        let delete_manifests = list.of_deletes();
        let oldest_delete = delete_manifests.iter().map(|it| it.min_sequence_number);
        if let Some(sequence_number) = oldest_delete.min() {
            let is_unexplained = self.batches.iter().all(Batch::is_rewritten);
            let is_before_history = self.seen.is_none() && sequence_number < oldest.sequence_number;
            if is_before_history {
                self.add(oldest.timestamp_ms, None, Evidence::DeleteFiles);
            } else if is_unexplained {
                self.add(head.timestamp_ms, None, Evidence::DeleteFiles);
            }
        }

        let bases = self.bases(work)?;
        let ref_ids = work.table.refs.values().map(|it| it.snapshot_id);
        self.ref_bases = ref_ids
            .filter_map(|id| Some((id, *bases.get(&id)?)))
            .collect();
        self.seen = Some(Look {
            head_id: head.snapshot_id,
            time_ms: now_ms,
        });
        Ok(())
    }

    /// When the first snapshot was made that has come and been rolled back since the last look.
    fn first_rolled_back_ms(
        &self,
        work: &Work<'_>,
        ancestors: &[&Snapshot],
    ) -> Result<Option<i64>> {
        let on_branch: HashSet<i64> = ancestors.iter().map(|it| it.snapshot_id).collect();
        let seen_ms = self.seen.map_or(i64::MIN, |look| look.time_ms);
        let log: Option<Vec<LogEntry>> = work.table.document.get("snapshot-log")?;
        let mut log = log.filter(|_| work.branch() == MAIN).into_iter().flatten();
        let first =
            log.find(|it| it.timestamp_ms > seen_ms && !on_branch.contains(&it.snapshot_id));
        Ok(first.map(|entry| entry.timestamp_ms))
    }

    /// Takes in a table that has no head. If it was replaced by an empty one, all its rows have
    /// been deleted, and there is nothing to rewrite.
    fn note_no_head(&mut self, work: &Work<'_>) -> Result<()> {
        let snapshots = &work.table.snapshots;
        let is_news =
            self.seen.take().is_some() || (self.batches.is_empty() && !snapshots.is_empty());
        if !is_news {
            return Ok(());
        }

        self.undo_rewrites();
        self.add(
            work.table.last_updated_ms()?,
            None,
            Evidence::MissingHistory,
        );
        let newest = snapshots.iter().map(Place::of).max();
        let Place(sequence_number, time_ms) = newest.unwrap_or(Place::BEFORE_ALL);
        let clean = Place(sequence_number, time_ms.saturating_add(1));
        for batch in &mut self.batches {
            batch.stage = Stage::rewritten(work, work.context.now_ms(), clean);
        }
        Ok(())
    }

    /// Notes that no batch is left, so that all that has been seen is erased.
    pub(super) fn note_all_erased(&mut self, now_ms: i64) {
        self.erased_before_ms = Some(self.seen.map_or(now_ms, |look| look.time_ms));
    }

    /// For each snapshot of the table, its *base*: the place of the newest snapshot of the branch
    /// that it is known to descend from. It holds a batch's rows if that is before the clean one.
    pub(super) fn bases(&self, work: &Work<'_>) -> Result<HashMap<i64, Place>> {
        let mut bases: HashMap<i64, Place> = self.ref_bases.clone().into_iter().collect();
        if let Some(head) = work.head()? {
            for ancestor in work.table.ancestry()(head.snapshot_id) {
                bases.insert(ancestor.snapshot_id, Place::of(ancestor));
            }
        }

        let mut parents_first: Vec<&Snapshot> = work.table.snapshots.iter().collect();
        parents_first.sort_by_key(|snapshot| Place::of(snapshot));
        for snapshot in parents_first {
            let of_parent = snapshot.parent_snapshot_id.and_then(|id| bases.get(&id));
            let base = of_parent.copied().unwrap_or(Place::BEFORE_ALL);
            bases.entry(snapshot.snapshot_id).or_insert(base);
        }
        Ok(bases)
    }

    /// When the oldest deletion was made whose erasure has not begun, if there is one.
    pub(super) fn oldest_waiting_ms(&self) -> Option<i64> {
        let last = self.batches.last()?;
        matches!(last.stage, Stage::Waiting).then_some(last.deleted_ms)
    }

    /// Closes the waiting batch at the head, whose deletions must have been noted.
    pub(super) fn start_rewriting(&mut self, work: &Work<'_>) -> Result<()> {
        if let Some(head) = work.head()?
            && let Some(look) = self.seen
            && let Some(batch) = self.batches.last_mut()
        {
            batch.stage = Stage::Rewriting(Rewriting {
                through: head.sequence_number,
                started_ms: look.time_ms,
                converted_id: None,
            });
        }
        Ok(())
    }

    /// The batch that is being rewritten, if one is.
    pub(super) fn being_rewritten(&mut self) -> Option<&mut Rewriting> {
        let mut stages = self.batches.iter_mut().map(|batch| &mut batch.stage);
        stages.find_map(|stage| match stage {
            Stage::Rewriting(rewriting) => Some(rewriting),
            _ => None,
        })
    }

    /// Notes the clean snapshot of the batch that was being rewritten.
    pub(super) fn finish_rewriting(&mut self, work: &Work<'_>, clean: &Snapshot) {
        for batch in &mut self.batches {
            if let Stage::Rewriting(rewriting) = &batch.stage {
                batch.stage = Stage::rewritten(work, rewriting.started_ms, Place::of(clean));
            }
        }

        if self.batches.len() > MAX_BATCHES {
            let newer = self.batches.remove(MAX_BATCHES - 1);
            self.batches[MAX_BATCHES - 2].join(newer);
        }
    }

    /// Adds a deletion to the batch that waits.
    fn add(&mut self, deleted_ms: i64, snapshot_id: Option<i64>, evidence: Evidence) {
        let mut batch = Batch {
            deleted_ms,
            snapshot_id,
            evidence,
            stage: Stage::Waiting,
        };
        let is_waiting = |batch: &mut Batch| matches!(batch.stage, Stage::Waiting);
        if let Some(waiting) = self.batches.pop_if(is_waiting)
            && waiting.deleted_ms <= deleted_ms
        {
            batch = waiting;
        }
        self.batches.push(batch);
    }

    /// Makes all batches one that waits, since the head may have their rows again.
    fn undo_rewrites(&mut self) {
        self.ref_bases.clear();
        let batches = std::mem::take(&mut self.batches);
        if let Some(mut oldest) = batches.into_iter().next() {
            oldest.stage = Stage::Waiting;
            self.batches.push(oldest);
        }
    }
}

impl Stage {
    fn rewritten(work: &Work<'_>, started_ms: i64, clean: Place) -> Self {
        let table = &work.table;
        let earlier = || table.snapshots.iter().filter(|it| Place::of(it) < clean);
        let has_ref = |it: &&Snapshot| table.refs.values().any(|r| r.snapshot_id == it.snapshot_id);
        let watched = earlier()
            .filter(has_ref)
            .chain(earlier().min_by_key(|it| Place::of(it)))
            .chain(earlier().max_by_key(|it| Place::of(it)));
        let lists: BTreeSet<String> = watched.filter_map(|it| it.manifest_list.clone()).collect();

        Self::Rewritten(Rewritten {
            started_ms,
            finished_ms: work.context.now_ms(),
            clean,
            manifest_lists: lists,
            expired_ms: None,
            versions: None,
        })
    }
}

impl Batch {
    /// Takes in a later batch, so that this one is erased only once both are.
    pub(super) fn join(&mut self, newer: Self) {
        self.stage = newer.stage;
    }

    fn is_rewritten(&self) -> bool {
        matches!(self.stage, Stage::Rewritten(_))
    }
}

/// Whether nothing came before a branch's `oldest` snapshot. A table that was replaced starts a new
/// line of snapshots, and keeps its old ones beside it. PyIceberg's expiry leaves no parent id.
fn has_whole_history(work: &Work<'_>, oldest: &Snapshot) -> bool {
    let is_earlier = |snapshot: &Snapshot| Place::of(snapshot) < Place::of(oldest);
    let has_only_own_rows =
        oldest.figure("total-records").unwrap_or(0) <= oldest.figure("added-records").unwrap_or(0);
    oldest.parent_snapshot_id.is_none()
        && oldest.sequence_number <= 1
        && has_only_own_rows
        && !work.table.snapshots.iter().any(is_earlier)
}

/// Each branch has a ledger of its own, so that a run on one does not lose another's.
fn file_of(work: &Work<'_>) -> String {
    match work.branch() {
        MAIN => FILE.to_owned(),
        other => format!("{:x}-{FILE}", crc32fast::hash(other.as_bytes())),
    }
}
