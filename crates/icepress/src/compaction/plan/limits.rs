//! Takes as much work into one round as the limits on a commit and on the run allow.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::chunks::{add_deletes, cut_into_chunks};
use super::pack::{FileGroup, Work};
use crate::compaction::model::{
    ChunkSummary, ChunkTask, Conversion, FollowUp, Input, Place, Rewrite, Settings,
};
use crate::data::deletes::DeleteIndex;
use crate::options::JobOrder;
use crate::report::{Report, SkipReason};
use crate::spec::manifest::{Content, ManifestEntry};
use crate::spec::metadata::TableMetadata;
use crate::spec::partition::Partition;
use crate::spec::summary_keys::{BYTES_EXAMINED_KEY, BYTES_REWRITTEN_KEY, RUN_ID_KEY};

/// The chunks that one commit takes on. The rest wait for the next round.
const MAX_PLAN_CHUNKS: usize = 10_000;
/// The data files that one commit takes on.
const MAX_PLAN_FILES: usize = 200_000;
/// The delete files that one commit takes on. A global one counts once for each chunk that it
/// applies to.
const MAX_PLAN_DELETES: usize = 300_000;

/// The bytes that one commit takes on, of a rewrite that is no compaction. One process does all of
/// that, and must be done long before its first results are too old to commit.
const MAX_TARGETED_BYTES: u64 = 16 << 30;

const OVER_LIMIT: &str = "left for later by max-files-to-rewrite, max-bytes-per-run or -day, or \
                          the size of one commit";

/// The work of one round.
pub(super) struct Round {
    pub chunks: Vec<ChunkTask>,
    /// A summary of each of the chunks, for the plan's header.
    pub summaries: Vec<ChunkSummary>,
    pub follow_up: FollowUp,
    pub conversion: Conversion,
    /// The files that were to be examined for equality deletes, and for which there was no room.
    pub unexamined: Vec<ManifestEntry>,
}

/// A round that is being filled, and the room that is left in it.
pub(super) struct RoundBuilder<'a> {
    settings: &'a Settings,
    deletes: &'a DeleteIndex,
    round: Round,
    /// The partitions that already have a chunk to rewrite.
    rewritten_partitions: HashSet<Partition>,
    bytes_left: u64,
    files_left: usize,
    /// What is left of `max-files-to-rewrite`.
    rewrites_left: usize,
    deletes_left: usize,
}

/// What the earlier rounds of a run have done. Each figure is held to `max-bytes-per-run` by
/// itself, so that neither kind of work can keep the other waiting.
#[derive(Clone, Copy, Default)]
pub(super) struct RunSoFar {
    bytes_rewritten: u64,
    pub bytes_examined: u64,
}

impl RunSoFar {
    pub(super) fn of(table: &TableMetadata, run_id: &str) -> Self {
        let mut so_far = Self::default();
        for earlier_round in table.snapshots_with(RUN_ID_KEY, run_id) {
            let summary = earlier_round.summary();
            let figure = |key| summary.get(key).and_then(|text| text.parse().ok());
            so_far.bytes_rewritten += figure(BYTES_REWRITTEN_KEY).unwrap_or(0);
            so_far.bytes_examined += figure(BYTES_EXAMINED_KEY).unwrap_or(0);
        }
        so_far
    }

    pub(super) fn bytes_left_to_rewrite(self, settings: &Settings) -> u64 {
        // That limit is for the whole run, and a round that follows a conversion counts afresh.
        if settings.max_files_to_rewrite.is_some() && self.bytes_rewritten > 0 {
            return 0;
        }
        let limit = settings.max_bytes_per_run.unwrap_or(u64::MAX);
        let left = limit.saturating_sub(self.bytes_rewritten);
        match settings.purpose {
            Some(_) => left.min(MAX_TARGETED_BYTES.max(settings.max_chunk_size)),
            None => left,
        }
    }
}

impl Round {
    pub(super) fn paths_sure_to_be_replaced(&self) -> impl Iterator<Item = &str> {
        let inputs = self.chunks.iter().flat_map(|chunk| &chunk.inputs);
        let replaced = inputs.filter(|input| input.rewrite == Rewrite::Always);
        replaced.map(|input| input.entry.file.path.as_str())
    }

    /// Where the round's bookmark goes, if it is to leave one.
    pub(super) fn first_unexamined(&self) -> Option<Place> {
        let mut inputs = self.chunks.iter().flat_map(|chunk| &chunk.inputs);
        if !inputs.any(Input::is_examined) {
            return None;
        }
        let places = self.unexamined.iter().map(|entry| Place::of(&entry.file));
        places.min()
    }
}

/// Cuts file groups into chunks, in `rewrite-job-order`, until a limit is reached. `report` is told
/// of the files that are left out.
pub(super) fn fill_round(
    mut groups: Vec<FileGroup>,
    settings: &Settings,
    deletes: &DeleteIndex,
    bytes_left: u64,
    report: &mut Report,
) -> Round {
    sort_groups(&mut groups, settings.job_order);

    let mut builder = RoundBuilder::new(settings, deletes, bytes_left);
    for group in groups {
        builder.add_group(group, report);
    }

    let mut round = builder.finish();
    // The limit is for the whole run, and another round would start counting afresh.
    if settings.max_files_to_rewrite.is_some() {
        round.follow_up = FollowUp::No;
    }
    round
}

/// Tells `report` that files are left for later, and has the round followed by another.
pub(super) fn skip_as_over_limit(files: &[ManifestEntry], round: &mut Round, report: &mut Report) {
    for ManifestEntry { file, .. } in files {
        round.follow_up = FollowUp::Yes;
        let detail = || OVER_LIMIT.to_owned();
        report.skip(SkipReason::OverLimit, detail, &file.path, file.bytes());
    }
}

fn sort_groups(groups: &mut [FileGroup], job_order: JobOrder) {
    match job_order {
        JobOrder::None => {}
        JobOrder::BytesAsc => groups.sort_by_cached_key(FileGroup::bytes),
        JobOrder::BytesDesc => groups.sort_by_cached_key(|group| Reverse(group.bytes())),
        JobOrder::FilesAsc => groups.sort_by_key(|group| group.candidates.len()),
        JobOrder::FilesDesc => groups.sort_by_key(|group| Reverse(group.candidates.len())),
    }

    // Work on deletes only may come to nothing, run after run. It goes last, so that it cannot use
    // up the room that rewriting could, and in the order in which a bookmark counts.
    groups.sort_by_cached_key(|group| match group.work {
        Work::Rewrite => None,
        Work::DeletesOnly => group.candidates.first().map(|it| Place::of(&it.entry.file)),
    });
}

impl<'a> RoundBuilder<'a> {
    pub(super) fn new(settings: &'a Settings, deletes: &'a DeleteIndex, bytes_left: u64) -> Self {
        Self {
            settings,
            deletes,
            round: Round {
                chunks: Vec::new(),
                summaries: Vec::new(),
                follow_up: FollowUp::No,
                conversion: Conversion::NotDue,
                unexamined: Vec::new(),
            },
            rewritten_partitions: HashSet::new(),
            bytes_left,
            files_left: MAX_PLAN_FILES,
            rewrites_left: settings
                .max_files_to_rewrite
                .map_or(usize::MAX, |count| count as usize),
            deletes_left: MAX_PLAN_DELETES,
        }
    }

    /// Counts one file, of which so many bytes are read, against the limits. Returns false if there
    /// is no room for it. With `at_any_size`, its bytes are no obstacle.
    pub(super) fn reserve_file(&mut self, bytes: u64, at_any_size: bool) -> bool {
        if self.files_left == 0 || (bytes > self.bytes_left && !at_any_size) {
            return false;
        }
        self.files_left -= 1;
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        true
    }

    /// Adds chunks that are to be committed or dropped together. If there is no room for them,
    /// returns their files.
    pub(super) fn add_chunks(&mut self, together: Vec<ChunkTask>) -> Option<Vec<ManifestEntry>> {
        if !self.has_room_for_chunks() {
            // Any other chunks are further pieces of the first one's file.
            let inputs = together.into_iter().next()?.inputs;
            return Some(inputs.into_iter().map(|input| input.entry).collect());
        }

        let first_number = self.round.chunks.len();
        for mut chunk in together {
            add_deletes(&mut chunk, self.deletes);
            self.note_follow_up(&chunk);
            self.deletes_left = self.deletes_left.saturating_sub(chunk.deletes.len());
            self.round.summaries.push(summarise(&chunk, first_number));
            self.round.chunks.push(chunk);
        }
        None
    }

    pub(super) fn finish(self) -> Round {
        self.round
    }

    /// Adds as much of a group as there is room for. `report` is told of the other files at once,
    /// since on a large table a list of them all would take hundreds of megabytes.
    fn add_group(&mut self, mut group: FileGroup, report: &mut Report) {
        let work = group.work;
        if work == Work::DeletesOnly && !self.has_room_for_all_of(&group) {
            let candidates = &mut group.candidates;
            candidates.sort_by_cached_key(|candidate| Place::of(&candidate.entry.file));
        }

        let taken = self.reserve_room(&group);
        let not_taken = group.candidates.drain(taken..);
        let mut left_out: Vec<ManifestEntry> = not_taken.map(|it| it.entry).collect();
        for together in cut_into_chunks(group, self.settings, report) {
            left_out.extend(self.add_chunks(together).unwrap_or_default());
        }

        skip_as_over_limit(&left_out, &mut self.round, report);
        if work == Work::DeletesOnly {
            self.round.unexamined.extend(left_out);
        }
    }

    /// Returns how many of a group's files, from its first on, fit in the round, and counts them
    /// against the limits.
    fn reserve_room(&mut self, group: &FileGroup) -> usize {
        let wanted = match group.work {
            Work::Rewrite => self.rewrites_left,
            // What comes after a file that was left out would not count towards the bookmark.
            Work::DeletesOnly if !self.round.unexamined.is_empty() => 0,
            Work::DeletesOnly => usize::MAX,
        };
        if !self.has_room_for_chunks() {
            return 0;
        }

        let mut taken = 0;
        for candidate in group.candidates.iter().take(wanted) {
            let bytes = if group.reads(candidate) {
                candidate.bytes()
            } else {
                0
            };
            if !self.reserve_file(bytes, false) {
                break;
            }
            taken += 1;
        }
        self.rewrites_left = self.rewrites_left.saturating_sub(taken);
        taken
    }

    fn has_room_for_chunks(&self) -> bool {
        self.round.chunks.len() < MAX_PLAN_CHUNKS && self.deletes_left > 0
    }

    /// Whether a whole group is likely to fit, if each of its chunks has every equality delete.
    fn has_room_for_all_of(&self, group: &FileGroup) -> bool {
        let Some(first) = group.candidates.first() else {
            return true;
        };
        let of_partition = self.deletes.equality_of(&first.entry.file.partition);
        let deletes = of_partition.len() + self.deletes.global_equality().len();
        let chunks = 2 * group.bytes().div_ceil(self.settings.max_chunk_size) as usize;

        group.bytes() <= self.bytes_left
            && group.candidates.len() <= self.files_left
            && self.round.chunks.len().saturating_add(chunks) <= MAX_PLAN_CHUNKS
            && chunks.saturating_mul(deletes) <= self.deletes_left
    }

    /// Notes whether committing a chunk may leave work for another round.
    fn note_follow_up(&mut self, chunk: &ChunkTask) {
        let settings = self.settings;
        if chunk.inputs.iter().any(|it| it.rewrite == Rewrite::Always) {
            let is_first_of_partition = self.rewritten_partitions.insert(chunk.partition.clone());
            // Each of a partition's chunks may leave a short last file.
            if !is_first_of_partition {
                self.round.follow_up = FollowUp::Yes;
            }
        }

        // Under tiers, the short last file of a split may be one small file too many.
        let is_too_large = |input: &Input| input.entry.file.bytes() > settings.max_file_size;
        let splits_beside_tiers = settings.tiers.is_some() && chunk.inputs.iter().any(is_too_large);
        let only_packs = chunk.deletes.is_empty()
            && settings.order.is_none()
            && chunk.output_spec_id == chunk.partition.spec_id
            && !splits_beside_tiers;
        if !only_packs {
            self.round.follow_up = self.round.follow_up.max(FollowUp::IfQuiet);
        }
    }
}

fn summarise(chunk: &ChunkTask, group: usize) -> ChunkSummary {
    let equality_deletes = chunk
        .deletes
        .iter()
        .filter(|delete| delete.file.content == Content::EqualityDeletes);

    ChunkSummary {
        group,
        files: chunk.inputs.len() as u64,
        bytes: chunk.inputs.iter().map(Input::bytes).sum(),
        equality_keys: equality_deletes.map(|delete| delete.file.rows()).sum(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::compaction::plan::samples::{group, settings, skipped};
    use crate::compaction::plan::select::EqualityWork;
    use crate::testing::samples::history;

    fn fill(groups: Vec<FileGroup>, options: &[(&str, &str)], bytes_left: u64) -> (Round, Report) {
        let mut report = Report::default();
        let deletes = DeleteIndex::default();
        let round = fill_round(
            groups,
            &settings(options),
            &deletes,
            bytes_left,
            &mut report,
        );
        (round, report)
    }

    fn bytes_of_chunks(round: &Round) -> Vec<u64> {
        round.summaries.iter().map(|chunk| chunk.bytes).collect()
    }

    #[test]
    fn groups_go_in_the_job_order() {
        for (job_order, expected) in [
            ("none", [300, 400, 40]),
            ("bytes-asc", [40, 300, 400]),
            ("bytes-desc", [400, 300, 40]),
            ("files-asc", [400, 300, 40]),
            ("files-desc", [40, 300, 400]),
        ] {
            let groups = vec![
                group(&[100; 3], Work::Rewrite),
                group(&[200; 2], Work::Rewrite),
                group(&[10; 4], Work::Rewrite),
            ];
            let (round, _) = fill(groups, &[("rewrite-job-order", job_order)], u64::MAX);
            assert_eq!(bytes_of_chunks(&round), expected, "{job_order}");
        }
    }

    #[test]
    fn deletes_only_goes_after_rewriting() {
        let groups = vec![
            group(&[1000; 2], Work::DeletesOnly),
            group(&[100; 2], Work::Rewrite),
        ];
        let (round, _) = fill(groups, &[], u64::MAX);
        assert_eq!(bytes_of_chunks(&round), [200, 2000]);
    }

    #[test]
    fn files_beyond_the_bytes_of_the_run_are_left_for_later() {
        let (round, report) = fill(vec![group(&[100; 5], Work::Rewrite)], &[], 500);
        assert_eq!(bytes_of_chunks(&round), [500]);
        assert_eq!(round.follow_up, FollowUp::No);
        assert!(report.skipped.is_empty());

        let (round, report) = fill(vec![group(&[100; 5], Work::Rewrite)], &[], 499);
        assert_eq!(bytes_of_chunks(&round), [400]);
        assert_eq!(round.follow_up, FollowUp::Yes);
        assert_eq!(skipped(&report), [("over_limit", 1)]);
    }

    #[test]
    fn an_examination_that_does_not_fit_goes_as_far_as_it_can() {
        let holders = || {
            let mut holders = group(&[1000; 3], Work::DeletesOnly);
            for holder in &mut holders.candidates {
                holder.equality = EqualityWork::RewriteIfMatched;
            }
            vec![holders]
        };
        let (round, _) = fill(holders(), &[], 3000);
        assert_eq!(bytes_of_chunks(&round), [3000]);
        assert_eq!(round.first_unexamined(), None);

        let (round, report) = fill(holders(), &[], 2999);
        assert_eq!(bytes_of_chunks(&round), [2000]);
        assert_eq!(skipped(&report), [("over_limit", 1)]);
        let bookmark = round.first_unexamined().unwrap();
        for input in &round.chunks[0].inputs {
            assert!(Place::of(&input.entry.file) < bookmark);
        }
    }

    #[test]
    fn merging_position_deletes_reads_no_bytes_of_data() {
        let (round, _) = fill(vec![group(&[1000; 3], Work::DeletesOnly)], &[], 1);
        assert_eq!(round.chunks[0].inputs.len(), 3);
    }

    #[test]
    fn max_files_to_rewrite_counts_across_groups_and_ends_the_run() {
        let groups = vec![
            group(&[100; 5], Work::Rewrite),
            group(&[100; 5], Work::Rewrite),
        ];
        let (round, report) = fill(groups, &[("max-files-to-rewrite", "7")], u64::MAX);
        assert_eq!(bytes_of_chunks(&round), [500, 200]);
        assert_eq!(round.follow_up, FollowUp::No);
        assert_eq!(skipped(&report), [("over_limit", 3)]);
    }

    #[test]
    fn a_round_takes_at_most_ten_thousand_chunks() {
        let groups = (0..10_001).map(|_| group(&[100; 2], Work::Rewrite));
        let (round, report) = fill(groups.collect(), &[], u64::MAX);
        assert_eq!(round.chunks.len(), 10_000);
        assert_eq!(skipped(&report), [("over_limit", 2)]);
    }

    #[test]
    fn the_pieces_of_one_file_are_committed_together() {
        let groups = vec![
            group(&[100; 2], Work::Rewrite),
            group(&[4000], Work::Rewrite),
        ];
        let (round, _) = fill(groups, &[("max-chunk-size-bytes", "2000")], u64::MAX);
        let numbers: Vec<usize> = round.summaries.iter().map(|chunk| chunk.group).collect();
        assert_eq!(numbers, [0, 1, 1]);
        assert_eq!(round.follow_up, FollowUp::Yes);
    }

    #[test]
    fn only_rounds_of_the_same_run_use_up_its_bytes() {
        let round = |run_id: &str, bytes: &str| {
            (0, json!({RUN_ID_KEY: run_id, BYTES_REWRITTEN_KEY: bytes}))
        };
        let rounds = [round("a", "100"), round("b", "2000"), round("a", "300")];
        let table = history(rounds, json!({}));
        let settings = settings(&[("max-bytes-per-run", "1000")]);
        let bytes_left = |run_id| RunSoFar::of(&table, run_id).bytes_left_to_rewrite(&settings);

        assert_eq!(bytes_left("a"), 600);
        assert_eq!(bytes_left("b"), 0);
        assert_eq!(bytes_left("c"), 1000);
    }
}
