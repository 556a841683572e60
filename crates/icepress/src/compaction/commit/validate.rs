//! Validates a group against the head of its branch.
//!
//! Live files are compared, not the operations that snapshots claim to be. A *late* delete is one
//! that a writer committed after the plan was made. Late position deletes are moved to the places
//! that their rows have in the new files, or joined with a conversion's new vector.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use roaring::RoaringTreemap;

use super::position_changes::{DeleteComparison, PositionDeleteChanges};
use super::results::Group;
use crate::compaction::model::{Kept, Output, PlanHeader};
use crate::compaction::sort::row_map::RowMapReader;
use crate::data::deletes::position::{self, PositionCache};
use crate::data::deletes::{DeleteIndex, DeleteUnion};
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, DataFile, FileId, ManifestEntry};
use crate::spec::partition::Partition;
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
    /// The inputs that stay, and of which what the rewrite found out holds, in ascending order.
    pub sound: Vec<usize>,
    /// For each converted input to which a writer has given a new vector, the positions of both.
    pub joined_vectors: HashMap<usize, RoaringTreemap>,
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

/// Checks each equality delete file once for all the inputs that a group replaces.
struct EqualityCheck<'a> {
    head: &'a Head<'a>,
    deletes: &'a DeleteComparison<'a>,
    new_partitions: BTreeSet<&'a Partition>,
    current: DeleteUnion<'a>,
    planned: DeleteUnion<'a>,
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
        let deletes = DeleteComparison::new(&self.plan.config, group, self.deletes)?;
        let mut equality = EqualityCheck {
            head: self,
            deletes: &deletes,
            new_partitions: group.new_partitions(),
            current: DeleteUnion::new(self.deletes),
            planned: DeleteUnion::new(&deletes.applied),
        };

        // Whoever has removed an equality delete may have meant to bring its rows back.
        let has_lost_equality_deletes = group.deletes.iter().any(|delete| {
            delete.file.content == Content::EqualityDeletes
                && !self.live_deletes.contains(&delete.file.id())
        });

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
            let changes = deletes.position_changes(input, live);

            if let Some(kept) = kept {
                if has_lost_equality_deletes && matches!(kept, Kept::Converted { .. }) {
                    accepted.was_overtaken = true;
                    continue;
                }
                self.validate_kept(number, live, kept, &changes, positions, &mut accepted)
                    .await?;
                continue;
            }

            let conflict = self.conflict_with_replacing(input, live);
            if let Some(cause) = conflict.or_else(|| equality.conflict(input, live)) {
                return Ok(Validation::Conflict(ConflictCause::Other(cause)));
            }
            #[cfg(test)]
            if Bug::NoCheckForNewDeletes.is_planted() {
                continue;
            }
            if changes.is_empty() {
                continue;
            }

            let Some(late) = changes.read_late_positions(path, positions).await? else {
                let cause = format!("a writer took back deletes of rows in {path}");
                return Ok(Validation::Conflict(ConflictCause::Other(cause)));
            };
            let added = changes.added.iter().map(|delete| delete.sequence());
            let late = LateDeletes {
                positions: late,
                sequence_number: added.fold(self.plan.sequence_number, i64::max),
            };
            late_by_input.insert(number, late);
        }
        if let Some(cause) = equality.conflict_in_new_partitions() {
            return Ok(Validation::Conflict(ConflictCause::Other(cause)));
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

    /// Notes in `accepted` whether what the rewrite found out about an input that stays holds.
    async fn validate_kept(
        &self,
        number: usize,
        live: &ManifestEntry,
        kept: &Kept,
        changes: &PositionDeleteChanges<'_>,
        cache: &mut PositionCache,
        accepted: &mut Accepted<'_>,
    ) -> Result<()> {
        let uses_vectors = position::uses_vectors(&self.plan.config);
        let Kept::Converted { file, .. } = kept else {
            // A new vector takes the place of the files that were merged. A new position delete
            // file only adds to them.
            let has_new_vector = uses_vectors && !changes.added.is_empty();
            if has_new_vector || !changes.removed.is_empty() {
                accepted.was_overtaken = true;
            } else if matches!(kept, Kept::Sound { .. }) {
                accepted.sound.push(number);
            }
            return Ok(());
        };

        if self.deletes.fault(live).is_some() {
            accepted.was_overtaken = true;
            return Ok(());
        }
        let only_adds_files = !uses_vectors && changes.removed.is_empty();
        if changes.is_empty() || only_adds_files {
            accepted.sound.push(number);
            return Ok(());
        }

        let path = &live.file.path;
        let Some(late) = changes.read_late_positions(path, cache).await? else {
            accepted.was_overtaken = true;
            return Ok(());
        };
        if uses_vectors && let Some(file) = file {
            let vector = ManifestEntry {
                file: DataFile::clone(file),
                ..ManifestEntry::default()
            };
            let converted = cache.positions(&[&vector], path).await?;
            accepted.joined_vectors.insert(number, converted | late);
        }
        accepted.sound.push(number);
        Ok(())
    }

    /// What a writer did, other than deleting rows, that rules out replacing an input.
    fn conflict_with_replacing(
        &self,
        input: &ManifestEntry,
        live: &ManifestEntry,
    ) -> Option<String> {
        let path = &input.file.path;
        if live.file.first_row_id != input.file.first_row_id {
            return Some(format!("a writer gave row ids to {path}"));
        }
        let fault = self.deletes.fault(live)?;
        Some(format!("{path}: {fault}"))
    }

    fn is_late(&self, delete: &ManifestEntry) -> bool {
        delete.sequence() > self.plan.sequence_number
    }
}

impl EqualityCheck<'_> {
    /// Why an equality delete would treat the new files differently from an input, if one would.
    ///
    /// New files carry the planned sequence number, so as a rule, later equality deletes find them
    /// as they would have found the inputs.
    fn conflict(&mut self, input: &ManifestEntry, live: &ManifestEntry) -> Option<String> {
        let head = self.head;
        for number in self.current.more_equality(live) {
            if let Some(problem) = self.problem_with(number) {
                let delete = &head.deletes.entries[number].file.path;
                let path = &input.file.path;
                return Some(format!(
                    "{path}: the equality delete file {delete} {problem}"
                ));
            }
        }

        for number in self.planned.more_equality(input) {
            let delete = &self.deletes.applied.entries[number].file;
            if !head.live_deletes.contains(&delete.id()) {
                return Some(format!(
                    "a writer removed the equality delete file {}",
                    delete.path
                ));
            }
        }
        None
    }

    /// What is wrong with an equality delete file of the head that applies to an input, if anything.
    fn problem_with(&self, number: usize) -> Option<&'static str> {
        let head = self.head;
        let delete = &head.deletes.entries[number];
        if !head.is_late(delete) {
            if self.deletes.was_applied(delete) {
                return None;
            }
            return Some("was added with an old sequence number");
        }

        if uses_dropped_column(&head.plan.config, &delete.file) {
            return Some("uses a dropped column, which the new files lack");
        }
        if !head.deletes.is_global(number) && !self.new_partitions.is_empty() {
            return Some("is for a partition that the rows are leaving");
        }
        None
    }

    /// Why a late equality delete would find rows that the group moves into its partition.
    fn conflict_in_new_partitions(&self) -> Option<String> {
        let index = self.head.deletes;
        for partition in &self.new_partitions {
            for &number in index.equality_of(partition) {
                let delete = &index.entries[number];
                if self.head.is_late(delete) {
                    return Some(format!(
                        "the equality delete file {} is for a partition that the rows are moving to",
                        delete.file.path
                    ));
                }
            }
        }
        None
    }
}

/// Whether a key column of an equality delete file had been dropped from the table as it was
/// planned.
pub(super) fn uses_dropped_column(planned: &TableConfig, delete: &DataFile) -> bool {
    let was_dropped = |id: i32| !planned.has_field(id) && planned.schema_with(&[id]).is_some();
    delete.key_ids().into_iter().any(was_dropped)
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
