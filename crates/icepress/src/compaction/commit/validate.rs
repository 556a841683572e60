//! Validates a group against the head of its branch. This happens afresh on every attempt.
//!
//! Live files are compared, not the operations that snapshots claim to be. A *late* delete is one
//! that a writer committed after the plan was made. Late position deletes are moved to the places
//! that their rows have in the new files.

use std::collections::{HashMap, HashSet};
use std::fmt;

use roaring::RoaringTreemap;

use super::results::Group;
use crate::compaction::model::{Kept, Output, PlanHeader};
use crate::compaction::sort::row_map::RowMapReader;
use crate::data::deletes::DeleteIndex;
use crate::data::deletes::position::PositionCache;
use crate::runtime::error::Result;
use crate::spec::manifest::{Content, DataFile, FileId, ManifestEntry};
#[cfg(test)]
use crate::testing::planted_bugs::Bug;

/// What the newest snapshot holds that matters to a plan.
pub(super) struct Head<'a> {
    pub plan: &'a PlanHeader,
    pub deletes: &'a DeleteIndex,
    pub live_deletes: HashSet<FileId<'a>>,
    /// By the path of an input, every live entry with that path, after the path of its manifest.
    pub inputs: HashMap<String, Vec<(String, ManifestEntry)>>,
}

/// Whether a group can be committed on top of the head.
pub(super) enum Validation<'a> {
    Accepted(Accepted<'a>),
    /// The group must be dropped.
    Conflict(ConflictCause),
}

/// What a writer did that a group cannot follow.
#[derive(PartialEq, Eq)]
pub(super) enum ConflictCause {
    /// Rows were deleted by position during a sort that kept no row map. This is the one conflict
    /// that planning again at once is sure to mend: the table then has delete files, so a map is
    /// kept.
    NoRowMap,
    /// Any other conflict, as a clause for the report.
    Other(String),
}

/// How a group can be committed.
#[derive(Default)]
pub(super) struct Accepted<'a> {
    /// The late position deletes on the inputs, at their new positions.
    pub carried: Vec<CarriedDeletes<'a>>,
    /// The inputs that stay and are as they were planned, so that what is known of them holds.
    pub sound: Vec<usize>,
    /// Whether a writer has changed an input that stays, or its deletes, so that what is known of
    /// it does not hold.
    pub was_overtaken: bool,
}

/// The late position deletes that apply to one new data file.
pub(super) struct CarriedDeletes<'a> {
    pub data_file: &'a DataFile,
    /// The positions of the deleted rows in the new file.
    pub positions: RoaringTreemap,
    /// The sequence number to give the delete file.
    pub sequence_number: i64,
}

/// The delete files that a group's rewrite applied.
struct AppliedDeletes<'a> {
    index: DeleteIndex,
    ids: HashSet<FileId<'a>>,
}

/// How the position delete files and vectors of one input have changed since it was planned.
struct PositionDeleteChanges<'a> {
    /// All that apply to the input in the head.
    current: Vec<&'a ManifestEntry>,
    /// The current ones that the rewrite did not apply.
    added: Vec<&'a ManifestEntry>,
    /// The planned ones that are not current.
    removed: Vec<&'a ManifestEntry>,
}

/// Rows that are deleted by position, and the sequence number to give those deletes.
#[derive(Debug, Default, PartialEq)]
struct LateDeletes {
    positions: RoaringTreemap,
    sequence_number: i64,
}

impl fmt::Display for ConflictCause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NoRowMap => "a writer deleted rows by position while they were being sorted",
            Self::Other(clause) => clause,
        })
    }
}

impl Head<'_> {
    /// Accepts a group, or says what a writer did that it cannot follow.
    pub(super) async fn validate_group<'g>(
        &self,
        group: &'g Group,
        positions: &mut PositionCache,
        maps: &mut RowMapReader,
    ) -> Result<Validation<'g>> {
        let applied = AppliedDeletes {
            index: DeleteIndex::new(&self.plan.config, group.deletes.clone())?,
            ids: group
                .deletes
                .iter()
                .map(|delete| delete.file.id())
                .collect(),
        };

        let mut accepted = Accepted::default();
        let mut late_by_input = HashMap::new();
        for (number, (input, kept)) in group.inputs.iter().enumerate() {
            let path = &input.file.path;
            let Some(live) = self.live_entry(input) else {
                if kept.is_none() {
                    let cause = format!("a writer removed or replaced {path}");
                    return Ok(Validation::Conflict(ConflictCause::Other(cause)));
                }
                accepted.was_overtaken = true;
                continue;
            };
            let changes = self.position_delete_changes(input, live, &applied);

            if let Some(kept) = kept {
                if self.overtakes_kept_input(&changes) {
                    accepted.was_overtaken = true;
                } else if matches!(kept, Kept::Sound { .. }) {
                    accepted.sound.push(number);
                }
                continue;
            }

            if let Some(cause) = self.conflict_with_replacing(group, input, live, &applied) {
                return Ok(Validation::Conflict(ConflictCause::Other(cause)));
            }
            #[cfg(test)]
            if Bug::NoCheckForNewDeletes.is_planted() {
                continue;
            }
            if changes.added.is_empty() && changes.removed.is_empty() {
                continue;
            }

            let Some(late) = self.read_late_deletes(path, &changes, positions).await? else {
                let cause = format!("a writer took back deletes of rows in {path}");
                return Ok(Validation::Conflict(ConflictCause::Other(cause)));
            };
            late_by_input.insert(number, late);
        }

        if late_by_input.is_empty() {
            return Ok(Validation::Accepted(accepted));
        }
        for output in &group.outputs {
            let mut late = translate(output, &late_by_input);
            if let Some(row_map) = &output.row_map
                && !late.positions.is_empty()
            {
                match maps.follow(row_map, output.rows(), &late.positions).await? {
                    Some(sorted_positions) => late.positions = sorted_positions,
                    None => return Ok(Validation::Conflict(ConflictCause::NoRowMap)),
                }
            }
            accepted.carry(late, &output.files);
        }
        Ok(Validation::Accepted(accepted))
    }

    /// The head's entry of a planned input, if it is live once and is the same file.
    fn live_entry(&self, input: &ManifestEntry) -> Option<&ManifestEntry> {
        let [(_, live)] = self.inputs.get(&input.file.path)?.as_slice() else {
            return None;
        };

        // Promoting a partition's source column changes how its values are spelt, which is a
        // conflict too.
        let is_same = input.sequence() == live.sequence()
            && input.file.size == live.file.size
            && input.file.record_count == live.file.record_count
            && input.file.partition == live.file.partition;
        if is_same { Some(live) } else { None }
    }

    /// Compares the position deletes of a planned `input` with those of its `live` entry.
    fn position_delete_changes<'s>(
        &'s self,
        input: &ManifestEntry,
        live: &ManifestEntry,
        applied: &'s AppliedDeletes<'_>,
    ) -> PositionDeleteChanges<'s> {
        let mut current = Vec::new();
        let mut current_ids = HashSet::new();
        let mut added = Vec::new();
        for number in self.deletes.positional(live) {
            let delete = &self.deletes.entries[number];
            current.push(delete);
            current_ids.insert(delete.file.id());
            if !applied.ids.contains(&delete.file.id()) {
                added.push(delete);
            }
        }

        let mut removed = Vec::new();
        for number in applied.index.positional(input) {
            let delete = &applied.index.entries[number];
            if !current_ids.contains(&delete.file.id()) {
                removed.push(delete);
            }
        }

        PositionDeleteChanges {
            current,
            added,
            removed,
        }
    }

    /// Whether these changes void what the rewrite found out about an input that stays.
    fn overtakes_kept_input(&self, changes: &PositionDeleteChanges<'_>) -> bool {
        // A new vector takes the place of the files that were merged. A new position delete file
        // only adds to them.
        let has_new_vector = !changes.added.is_empty() && self.plan.config.format_version >= 3;
        has_new_vector || !changes.removed.is_empty()
    }

    /// What a writer did, other than deleting by position, that rules out replacing an input.
    fn conflict_with_replacing(
        &self,
        group: &Group,
        input: &ManifestEntry,
        live: &ManifestEntry,
        applied: &AppliedDeletes<'_>,
    ) -> Option<String> {
        let path = &input.file.path;
        if live.file.first_row_id != input.file.first_row_id {
            return Some(format!("a writer gave row ids to {path}"));
        }
        if let Some(fault) = self.deletes.fault(live) {
            return Some(format!("{path}: {fault}"));
        }
        if let Some(cause) = self.equality_conflict(group, live, applied) {
            return Some(format!("{path}: {cause}"));
        }

        for number in applied.index.equality(input) {
            let delete = &applied.index.entries[number].file;
            if !self.live_deletes.contains(&delete.id()) {
                return Some(format!(
                    "a writer removed the equality delete file {}",
                    delete.path
                ));
            }
        }
        None
    }

    /// Why an equality delete would treat the new files differently from an input, if one would.
    ///
    /// New files carry the planned sequence number, so as a rule, later equality deletes find them
    /// as they would have found the inputs.
    fn equality_conflict(
        &self,
        group: &Group,
        input: &ManifestEntry,
        applied: &AppliedDeletes<'_>,
    ) -> Option<String> {
        let conflict = |delete: &ManifestEntry, problem: &str| {
            let path = &delete.file.path;
            Some(format!("the equality delete file {path} {problem}"))
        };
        let is_late = |delete: &ManifestEntry| delete.sequence() > self.plan.sequence_number;
        let new_partitions = group
            .new_files()
            .map(|file| &file.partition)
            .filter(|partition| **partition != input.file.partition);

        for number in self.deletes.equality(input) {
            let delete = &self.deletes.entries[number];
            if !is_late(delete) {
                if !applied.ids.contains(&delete.file.id()) {
                    return conflict(delete, "was added with an old sequence number");
                }
                continue;
            }

            if self.uses_dropped_column(&delete.file) {
                return conflict(delete, "uses a dropped column, which the new files lack");
            }
            if !self.deletes.is_global(number) && new_partitions.clone().next().is_some() {
                return conflict(delete, "is for a partition that the rows are leaving");
            }
        }

        for partition in new_partitions {
            for number in self.deletes.equality_in(partition) {
                let delete = &self.deletes.entries[number];
                if !self.deletes.is_global(number)
                    && is_late(delete)
                    && delete.file.content == Content::EqualityDeletes
                {
                    return conflict(delete, "is for a partition that the rows are moving to");
                }
            }
        }
        None
    }

    /// Whether a key column of an equality delete file had been dropped when the plan was made.
    fn uses_dropped_column(&self, delete: &DataFile) -> bool {
        let table = &self.plan.config;
        let was_dropped = |id: i32| !table.has_field(id) && table.schema_with(&[id]).is_some();
        delete.key_ids().into_iter().any(was_dropped)
    }

    /// Reads the positions in an input that may have to be deleted in the new files. Returns `None`
    /// if a row that the rewrite took for deleted is live in the head.
    async fn read_late_deletes(
        &self,
        path: &str,
        changes: &PositionDeleteChanges<'_>,
        cache: &mut PositionCache,
    ) -> Result<Option<LateDeletes>> {
        // Any of the current files may have taken over the deletes of one that was removed.
        let to_read = if changes.removed.is_empty() {
            &changes.added
        } else {
            &changes.current
        };
        let positions = cache.positions(to_read, path).await?;
        let removed_positions = cache.positions(&changes.removed, path).await?;
        if !removed_positions.is_subset(&positions) {
            return Ok(None);
        }

        let mut sequence_number = self.plan.sequence_number;
        for delete in &changes.added {
            sequence_number = sequence_number.max(delete.sequence());
        }
        Ok(Some(LateDeletes {
            positions,
            sequence_number,
        }))
    }
}

impl<'a> Accepted<'a> {
    /// Shares out deletes among the `files` of one output. The positions count through the rows of
    /// all of those files, in order.
    fn carry(&mut self, late: LateDeletes, files: &'a [DataFile]) {
        let mut positions = late.positions.into_iter().peekable();
        let mut start = 0;
        for file in files {
            let end = start + file.rows();
            let mut in_file = RoaringTreemap::new();
            while let Some(position) = positions.next_if(|&position| position < end) {
                in_file.insert(position - start);
            }

            if !in_file.is_empty() {
                self.carried.push(CarriedDeletes {
                    data_file: file,
                    positions: in_file,
                    sequence_number: late.sequence_number,
                });
            }
            start = end;
        }
    }
}

/// Translates the late deletes of a group's inputs to positions among the rows that went into one
/// output, before any sorting. The result has the newest sequence number of the deletes in it.
fn translate(output: &Output, late_by_input: &HashMap<usize, LateDeletes>) -> LateDeletes {
    let mut translated = LateDeletes::default();
    let mut rows_before = 0;
    for origin in &output.origins {
        if let Some(late) = late_by_input.get(&origin.input) {
            let mut rows = late.positions.iter();
            rows.advance_to(origin.rows.start);
            for row in rows.take_while(|&row| row < origin.rows.end) {
                if origin.dropped.contains(row) {
                    continue;
                }
                let dropped_before = origin.dropped.rank(row);
                let position = rows_before + row - origin.rows.start - dropped_before;
                translated.positions.insert(position);
                translated.sequence_number = translated.sequence_number.max(late.sequence_number);
            }
        }
        rows_before += origin.written_rows();
    }
    translated
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compaction::model::Origin;

    fn late(positions: &[u64], sequence_number: i64) -> LateDeletes {
        LateDeletes {
            positions: positions.iter().collect(),
            sequence_number,
        }
    }

    #[test]
    fn a_late_delete_follows_its_row_past_dropped_ones_and_earlier_inputs() {
        let origin = |input, rows, dropped: &[u64]| Origin {
            input,
            rows,
            dropped: dropped.iter().collect(),
        };
        // The output holds rows 5, 7, 8 and 9 of input 0, then rows 2 and 3 of input 1.
        let output = Output {
            files: Vec::new(),
            row_map: None,
            origins: vec![origin(0, 5..10, &[6]), origin(1, 0..4, &[0, 1])],
        };
        let deleted = [(0, late(&[4, 6, 8, 10], 7)), (1, late(&[1, 3], 9))].into();
        assert_eq!(translate(&output, &deleted), late(&[2, 5], 9));
    }
}
