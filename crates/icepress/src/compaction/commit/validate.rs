//! Judges a group against the head of its branch. This happens afresh on every attempt.
//!
//! Live files are compared, not the operations that snapshots claim to be.

use std::collections::{HashMap, HashSet};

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
    /// Every live entry with the path of an input, and the manifest that holds it.
    pub inputs: HashMap<String, Vec<(String, ManifestEntry)>>,
}

/// How a group can be committed.
#[derive(Default)]
pub(super) struct Accepted<'a> {
    /// Deletes that landed on the inputs, at their new positions: the new file, the positions, and
    /// the sequence number to give them.
    pub carried: Vec<(&'a DataFile, RoaringTreemap, i64)>,
    /// The inputs that stay and are as they were planned, so that what was learnt of them holds.
    pub sound: Vec<usize>,
    /// Whether that is not so for some other.
    pub was_overtaken: bool,
}

/// The one loss that planning again at once is sure to mend: the table then has delete files, so a map is kept.
pub(super) const UNMAPPED: &str = "a writer deleted rows by position while they were being sorted";

impl Head<'_> {
    /// Accepts a group, or says what a writer did that it cannot follow.
    pub(super) async fn validate_group<'g>(
        &self,
        group: &'g Group,
        positions: &mut PositionCache,
        maps: &mut RowMapReader,
    ) -> Result<Result<Accepted<'g>, String>> {
        let planned = DeleteIndex::new(&self.plan.definition, group.deletes.clone())?;
        let applied: HashSet<FileId<'_>> = group
            .deletes
            .iter()
            .map(|delete| delete.file.id())
            .collect();
        let is_live = |delete: &&ManifestEntry| self.live_deletes.contains(&delete.file.id());
        let mut accepted = Accepted::default();
        let mut late = HashMap::new();
        for (number, (input, kept)) in group.inputs.iter().enumerate() {
            let path = &input.file.path;
            let entry = match (self.live_entry(input), kept) {
                (Some(entry), _) => entry,
                (None, Some(_)) => {
                    accepted.was_overtaken = true;
                    continue;
                }
                (None, None) => return Ok(Err(format!("a writer removed or replaced {path}"))),
            };
            let then: Vec<&ManifestEntry> = planned
                .positional(input)
                .into_iter()
                .map(|at| &planned.entries[at])
                .collect();
            let now: Vec<&ManifestEntry> = self
                .deletes
                .positional(entry)
                .into_iter()
                .map(|at| &self.deletes.entries[at])
                .collect();
            let current: HashSet<FileId<'_>> = now.iter().map(|delete| delete.file.id()).collect();
            let gone: Vec<&ManifestEntry> = then
                .iter()
                .copied()
                .filter(|delete| !current.contains(&delete.file.id()))
                .collect();
            let new: Vec<&ManifestEntry> = now
                .iter()
                .copied()
                .filter(|delete| !applied.contains(&delete.file.id()))
                .collect();

            if let Some(kept) = kept {
                // A new vector takes the place of the files that were merged; a new file only adds to them.
                let is_overtaken =
                    !gone.is_empty() || !new.is_empty() && self.plan.definition.format_version >= 3;
                accepted.was_overtaken |= is_overtaken;
                accepted.sound.extend(
                    (matches!(kept, Kept::Sound { .. }) && !is_overtaken).then_some(number),
                );
                continue;
            }
            if entry.file.first_row_id != input.file.first_row_id {
                return Ok(Err(format!("a writer gave row ids to {path}")));
            }
            if let Some(cause) = self
                .deletes
                .fault(entry)
                .map(str::to_owned)
                .or_else(|| self.equality_conflict(group, entry, &applied))
            {
                return Ok(Err(format!("{path}: {cause}")));
            }
            if let Some(delete) = planned
                .equality(input)
                .map(|at| &planned.entries[at])
                .find(|delete| !is_live(delete))
            {
                return Ok(Err(format!(
                    "a writer removed the equality delete file {}",
                    delete.file.path
                )));
            }
            #[cfg(test)]
            if Bug::NoCheckForNewDeletes.is_planted() {
                continue;
            }
            if new.is_empty() && gone.is_empty() {
                continue;
            }
            let deleted = positions
                .positions(if gone.is_empty() { &new } else { &now }, path)
                .await?;
            if !positions.positions(&gone, path).await?.is_subset(&deleted) {
                return Ok(Err(format!("a writer took back deletes of rows in {path}")));
            }
            late.insert(
                number,
                (
                    deleted,
                    new.iter()
                        .map(|delete| delete.sequence())
                        .fold(self.plan.sequence_number, i64::max),
                ),
            );
        }
        for output in group.outputs.iter().filter(|_| !late.is_empty()) {
            let (mut moved, sequence) = translate(output, &late);
            if let Some(shuffle) = output.shuffle.as_ref().filter(|_| !moved.is_empty()) {
                let Some(followed) = maps.follow(shuffle, output.rows(), &moved).await? else {
                    return Ok(Err(UNMAPPED.to_owned()));
                };
                moved = followed;
            }
            let (mut moved, mut start) = (moved.into_iter().peekable(), 0);
            for file in &output.files {
                let within = std::iter::from_fn(|| {
                    moved.next_if(|&position| position < start + file.rows())
                });
                let within: RoaringTreemap = within.map(|position| position - start).collect();
                accepted
                    .carried
                    .extend((!within.is_empty()).then_some((file, within, sequence)));
                start += file.rows();
            }
        }
        Ok(Ok(accepted))
    }

    /// The head's entry of a planned input, if it is live once and is the same file.
    fn live_entry(&self, input: &ManifestEntry) -> Option<&ManifestEntry> {
        let [(_, entry)] = self.inputs.get(&input.file.path)?.as_slice() else {
            return None;
        };
        let (then, now) = (&input.file, &entry.file);
        let is_same = input.sequence() == entry.sequence()
            && (then.size, then.record_count) == (now.size, now.record_count);
        // Promoting a partition's source column changes how its values are spelt, which is a conflict too.
        (is_same && then.partition == now.partition).then_some(entry)
    }

    /// Outputs carry the planned sequence number, so later equality deletes find them as they would
    /// have found the inputs. These are the cases in which they would not.
    fn equality_conflict(
        &self,
        group: &Group,
        input: &ManifestEntry,
        applied: &HashSet<FileId<'_>>,
    ) -> Option<String> {
        let is_later = |delete: &ManifestEntry| delete.sequence() > self.plan.sequence_number;
        let moved_to = || {
            group
                .new_files()
                .map(|file| &file.partition)
                .filter(|partition| **partition != input.file.partition)
        };
        for number in self.deletes.equality(input) {
            let delete = &self.deletes.entries[number];
            let was_dropped = |id: &i32| {
                !self.plan.definition.has_field(*id)
                    && self.plan.definition.schema_with(&[*id]).is_some()
            };
            let cause = match is_later(delete) {
                false if !applied.contains(&delete.file.id()) => {
                    "was added with an old sequence number"
                }
                true if delete.file.key_ids().iter().any(was_dropped) => {
                    "uses a dropped column, which the new files lack"
                }
                true if !self.deletes.is_global(number) && moved_to().next().is_some() => {
                    "is for a partition that the rows are leaving"
                }
                _ => continue,
            };
            return Some(format!(
                "the equality delete file {} {cause}",
                delete.file.path
            ));
        }
        let in_new_partitions =
            moved_to().flat_map(|partition| self.deletes.equality_in(partition));
        let mut scoped = in_new_partitions
            .filter(|&number| !self.deletes.is_global(number))
            .map(|number| &self.deletes.entries[number]);
        let delete = scoped
            .find(|delete| is_later(delete) && delete.file.content == Content::EqualityDeletes)?;
        Some(format!(
            "the equality delete file {} is for a partition that the rows are moving to",
            delete.file.path
        ))
    }
}

/// The places among an output's origins of the rows that are deleted in its inputs, and their newest sequence number.
fn translate(
    output: &Output,
    deleted: &HashMap<usize, (RoaringTreemap, i64)>,
) -> (RoaringTreemap, i64) {
    let (mut moved, mut newest, mut offset) = (RoaringTreemap::new(), 0, 0);
    for origin in &output.origins {
        if let Some((rows, sequence)) = deleted.get(&origin.input) {
            let mut rows = rows.iter();
            rows.advance_to(origin.rows.start);
            for row in rows
                .take_while(|&row| row < origin.rows.end)
                .filter(|&row| !origin.dropped.contains(row))
            {
                moved.insert(offset + row - origin.rows.start - origin.dropped.rank(row));
                newest = newest.max(*sequence);
            }
        }
        offset += origin.written_rows();
    }
    (moved, newest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compaction::model::Origin;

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
            shuffle: None,
            origins: vec![origin(0, 5..10, &[6]), origin(1, 0..4, &[0, 1])],
        };
        let deleted = [(0, ([4, 6, 8, 10].into(), 7)), (1, ([1, 3].into(), 9))].into();
        assert_eq!(translate(&output, &deleted), ([2, 5].into(), 9));
    }
}
