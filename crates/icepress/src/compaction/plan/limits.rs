//! Takes as much work into one round as its limits allow.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::chunks;
use super::draft::DraftPlan;
use super::pack::FileGroup;
use super::select::Candidate;
use crate::compaction::model::{ChunkSummary, ChunkTask, FollowUp, PlanHeader};
use crate::data::deletes::DeleteIndex;
use crate::options::JobOrder;
use crate::report::SkipReason;
use crate::spec::manifest::Content;

/// What one commit takes on. The rest waits for the next round.
const MAX_PLAN_CHUNKS: usize = 10_000;
const MAX_PLAN_FILES: usize = 200_000;
/// A global delete file counts once for each chunk that it applies to.
const MAX_PLAN_DELETES: usize = 300_000;

impl DraftPlan {
    pub(super) fn add_groups(
        &mut self,
        mut groups: Vec<FileGroup>,
        deletes: &DeleteIndex,
        mut bytes_left: u64,
    ) {
        let PlanHeader {
            settings,
            report,
            chunks: summaries,
            follow_up,
            ..
        } = &mut self.header;
        match settings.job_order {
            JobOrder::None => {}
            JobOrder::BytesAsc => groups.sort_by_cached_key(FileGroup::bytes),
            JobOrder::BytesDesc => groups.sort_by_cached_key(|group| Reverse(group.bytes())),
            JobOrder::FilesAsc => groups.sort_by_key(|group| group.candidates.len()),
            JobOrder::FilesDesc => groups.sort_by_key(|group| Reverse(group.candidates.len())),
        }
        // Tending may come to nothing, run after run, so it must not use up what rewriting could.
        groups.sort_by_key(|group| !group.is_rewritten);
        let mut rewrites_left = settings
            .max_files_to_rewrite
            .map_or(usize::MAX, |count| count as usize);
        let (mut files_left, mut deletes_left) = (MAX_PLAN_FILES, MAX_PLAN_DELETES);
        let mut partitions = HashSet::new();
        for mut group in groups {
            let is_full = self.chunks.len() >= MAX_PLAN_CHUNKS || deletes_left == 0;
            let room = if is_full {
                0
            } else if group.is_rewritten {
                files_left.min(rewrites_left)
            } else {
                files_left
            };
            let fits = |candidate: &&Candidate| {
                bytes_left
                    .checked_sub(candidate.entry.file.bytes())
                    .map(|left| bytes_left = left)
                    .is_some()
            };
            let mut taken = group.candidates.iter().take(room).take_while(fits).count();
            // Equality deletes go only when every file that they may match has been read.
            if !group.is_rewritten && taken < room.min(group.candidates.len()) {
                taken = 0;
            }
            (files_left, rewrites_left) = (files_left - taken, rewrites_left.saturating_sub(taken));
            let mut left_out: Vec<_> = group
                .candidates
                .drain(taken..)
                .map(|candidate| candidate.entry.file)
                .collect();
            let is_rewritten = group.is_rewritten;
            for together in chunks::chunks(group, settings, deletes, report) {
                if self.chunks.len() >= MAX_PLAN_CHUNKS {
                    left_out.extend(
                        together
                            .into_iter()
                            .take(1)
                            .flat_map(|chunk| chunk.inputs)
                            .map(|input| input.entry.file),
                    );
                    continue;
                }
                let group = self.chunks.len();
                for chunk in together {
                    let is_plain = chunk.deletes.is_empty()
                        && settings.order.is_none()
                        && chunk.output_spec_id == chunk.partition.spec_id;
                    let is_split = is_rewritten && !partitions.insert(chunk.partition.clone());
                    *follow_up = (*follow_up).max(if is_split {
                        FollowUp::Yes
                    } else if is_plain {
                        FollowUp::No
                    } else {
                        FollowUp::IfQuiet
                    });
                    deletes_left = deletes_left.saturating_sub(chunk.deletes.len());
                    summaries.push(summarise(&chunk, group));
                    self.chunks.push(chunk);
                }
            }
            for file in left_out {
                *follow_up = FollowUp::Yes;
                let rule = || {
                    "left for later by max-files-to-rewrite, max-bytes-per-run or -day, or the size of one commit"
                        .to_owned()
                };
                report.skip(SkipReason::OverLimit, rule, &file.path, file.bytes());
            }
        }
        if settings.max_files_to_rewrite.is_some() {
            *follow_up = FollowUp::No;
        }
    }
}

fn summarise(chunk: &ChunkTask, group: usize) -> ChunkSummary {
    let equality = chunk
        .deletes
        .iter()
        .filter(|delete| delete.file.content == Content::EqualityDeletes);
    ChunkSummary {
        group,
        files: chunk.inputs.len() as u64,
        bytes: chunk.inputs.iter().map(|input| input.bytes()).sum(),
        equality_keys: equality.map(|delete| delete.file.rows()).sum(),
    }
}
