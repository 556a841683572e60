//! Takes as much work into one round as the limits on a commit and on the run allow.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::chunks::cut_into_chunks;
use super::pack::{FileGroup, Work};
use crate::compaction::model::{ChunkSummary, ChunkTask, FollowUp, Input, Settings};
use crate::data::deletes::DeleteIndex;
use crate::options::JobOrder;
use crate::report::{Report, SkipReason};
use crate::spec::manifest::{Content, DataFile};
use crate::spec::metadata::TableMetadata;
use crate::spec::partition::Partition;
use crate::spec::summary_keys::{BYTES_REWRITTEN_KEY, RUN_ID_KEY};

/// The chunks that one commit takes on. The rest wait for the next round.
const MAX_PLAN_CHUNKS: usize = 10_000;
/// The data files that one commit takes on.
const MAX_PLAN_FILES: usize = 200_000;
/// The delete files that one commit takes on. A global one counts once for each chunk that it
/// applies to.
const MAX_PLAN_DELETES: usize = 300_000;

const OVER_LIMIT: &str = "left for later by max-files-to-rewrite, max-bytes-per-run or -day, or \
                          the size of one commit";

/// The work of one round.
pub(super) struct Round {
    pub chunks: Vec<ChunkTask>,
    /// A summary of each of the chunks, for the plan's header.
    pub summaries: Vec<ChunkSummary>,
    pub follow_up: FollowUp,
}

/// A round that is being filled, and the room that is left in it.
struct RoundBuilder<'a> {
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

/// What the earlier rounds of a run have left of `max-bytes-per-run`.
pub(super) fn bytes_left_in_run(table: &TableMetadata, run_id: &str, settings: &Settings) -> u64 {
    let mut bytes_done = 0;
    for earlier_round in table.snapshots_with(RUN_ID_KEY, run_id) {
        if let Some(text) = earlier_round.summary().get(BYTES_REWRITTEN_KEY) {
            bytes_done += text.parse::<u64>().unwrap_or(0);
        }
    }

    let limit = settings.max_bytes_per_run.unwrap_or(u64::MAX);
    limit.saturating_sub(bytes_done)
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

    let mut builder = RoundBuilder {
        settings,
        deletes,
        round: Round {
            chunks: Vec::new(),
            summaries: Vec::new(),
            follow_up: FollowUp::No,
        },
        rewritten_partitions: HashSet::new(),
        bytes_left,
        files_left: MAX_PLAN_FILES,
        rewrites_left: settings
            .max_files_to_rewrite
            .map_or(usize::MAX, |count| count as usize),
        deletes_left: MAX_PLAN_DELETES,
    };
    for group in groups {
        builder.add_group(group, report);
    }

    let mut round = builder.round;
    // The limit is for the whole run, and another round would start counting afresh.
    if settings.max_files_to_rewrite.is_some() {
        round.follow_up = FollowUp::No;
    }
    round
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
    // up the room that rewriting could.
    groups.sort_by_key(|group| group.work == Work::DeletesOnly);
}

impl RoundBuilder<'_> {
    /// Adds as much of a group as there is room for.
    fn add_group(&mut self, mut group: FileGroup, report: &mut Report) {
        let taken = self.reserve_room(&group);
        let mut left_out: Vec<DataFile> = group
            .candidates
            .drain(taken..)
            .map(|candidate| candidate.entry.file)
            .collect();

        let work = group.work;
        for together in cut_into_chunks(group, self.settings, self.deletes, report) {
            if self.round.chunks.len() < MAX_PLAN_CHUNKS {
                self.add_chunks(together, work);
            } else if let Some(first) = together.into_iter().next() {
                // Any other chunks are further pieces of the first one's file.
                left_out.extend(first.inputs.into_iter().map(|input| input.entry.file));
            }
        }

        for file in left_out {
            self.round.follow_up = FollowUp::Yes;
            let detail = || OVER_LIMIT.to_owned();
            report.skip(SkipReason::OverLimit, detail, &file.path, file.bytes());
        }
    }

    /// Returns how many of a group's files, from its first on, fit in the round, and counts them
    /// against the limits.
    fn reserve_room(&mut self, group: &FileGroup) -> usize {
        let wanted = group.candidates.len().min(self.room_for_files(group.work));

        let mut taken = 0;
        for candidate in &group.candidates[..wanted] {
            if candidate.bytes() > self.bytes_left {
                break;
            }
            self.bytes_left -= candidate.bytes();
            taken += 1;
        }

        // Equality deletes go only when every file that they may match has been read.
        if group.work == Work::DeletesOnly && taken < wanted {
            return 0;
        }

        self.files_left -= taken;
        self.rewrites_left = self.rewrites_left.saturating_sub(taken);
        taken
    }

    /// How many more files the round can take for this kind of work, whatever their size.
    fn room_for_files(&self, work: Work) -> usize {
        if self.round.chunks.len() >= MAX_PLAN_CHUNKS || self.deletes_left == 0 {
            return 0;
        }
        match work {
            Work::Rewrite => self.files_left.min(self.rewrites_left),
            Work::DeletesOnly => self.files_left,
        }
    }

    /// Adds chunks that are to be committed or dropped together.
    fn add_chunks(&mut self, together: Vec<ChunkTask>, work: Work) {
        let first_number = self.round.chunks.len();
        for chunk in together {
            self.note_follow_up(&chunk, work);
            self.deletes_left = self.deletes_left.saturating_sub(chunk.deletes.len());
            self.round.summaries.push(summarise(&chunk, first_number));
            self.round.chunks.push(chunk);
        }
    }

    /// Notes whether committing a chunk may leave work for another round.
    fn note_follow_up(&mut self, chunk: &ChunkTask, work: Work) {
        if work == Work::Rewrite {
            let is_first_of_partition = self.rewritten_partitions.insert(chunk.partition.clone());
            // Each of a partition's chunks may leave a short last file.
            if !is_first_of_partition {
                self.round.follow_up = FollowUp::Yes;
            }
        }

        let only_packs = chunk.deletes.is_empty()
            && self.settings.order.is_none()
            && chunk.output_spec_id == chunk.partition.spec_id;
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
    fn deletes_only_needs_the_bytes_for_its_whole_group() {
        let (round, _) = fill(vec![group(&[1000; 3], Work::DeletesOnly)], &[], 3000);
        assert_eq!(bytes_of_chunks(&round), [3000]);

        let (round, report) = fill(vec![group(&[1000; 3], Work::DeletesOnly)], &[], 2999);
        assert!(round.chunks.is_empty());
        assert_eq!(skipped(&report), [("over_limit", 3)]);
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

        assert_eq!(bytes_left_in_run(&table, "a", &settings), 600);
        assert_eq!(bytes_left_in_run(&table, "b", &settings), 0);
        assert_eq!(bytes_left_in_run(&table, "c", &settings), 1000);
    }
}
