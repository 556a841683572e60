//! Turns a survey's candidates into the work of one round.
//!
//! A round either rewrites or converts equality deletes, since a conversion needs a snapshot of its
//! own. Rewriting goes first, so that no position deletes are written for files that are about to
//! be replaced.

use std::collections::HashSet;

use super::activity::Activity;
use super::cold::ColdFiles;
use super::conversion;
use super::holders::Holdings;
use super::limits::{self, Round, RunSoFar};
use super::pack::{self, FileGroup, Work};
use super::select::{Candidate, EqualityWork};
use super::survey::CandidatesByPartition;
use crate::compaction::model::{Conversion, FollowUp, Settings};
use crate::context::Context;
use crate::data::deletes::DeleteIndex;
use crate::report::{Report, SkipReason};
use crate::runtime::error::Result;
use crate::spec::manifest::ManifestEntry;

/// Which kind of round comes first if both have work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Priority {
    Rewriting,
    /// The previous round has rewritten what it could. Beside a busy writer there would always be
    /// more.
    Conversion,
}

/// What a round is made with.
pub(super) struct RoundPlanner<'a> {
    pub context: &'a Context,
    pub settings: &'a Settings,
    pub deletes: &'a DeleteIndex,
    pub holdings: Holdings<'a>,
    pub activity: Activity,
    pub so_far: RunSoFar,
    pub report: &'a mut Report,
}

impl RoundPlanner<'_> {
    pub(super) async fn plan(
        mut self,
        mut candidates: CandidatesByPartition,
        priority: Priority,
    ) -> Result<Round> {
        let mut holders = self.take_stock_of_holders(&mut candidates);
        if priority == Priority::Conversion {
            // If there is nothing to convert, the report is to be that of rewriting.
            let skipped_so_far = self.report.skipped.clone();
            let round = self.conversion(holders.clone()).await?;
            if !round.chunks.is_empty() {
                return Ok(round);
            }
            self.report.skipped = skipped_so_far;
        }

        let mut round = self.rewriting(candidates).await?;
        if holders.is_empty() {
            return Ok(round);
        }
        if round.chunks.is_empty() {
            return self.conversion(holders).await;
        }

        let replaced: HashSet<&str> = round.paths_sure_to_be_replaced().collect();
        holders.retain(|holder| !replaced.contains(holder.file.path.as_str()));
        let is_rewriting_done =
            round.follow_up == FollowUp::No || !self.has_skipped(SkipReason::OverLimit);
        if is_rewriting_done && self.estimate_conversion(&holders) {
            round.conversion = Conversion::NextRound;
        }
        Ok(round)
    }

    /// Settles how each holder's equality deletes are retired. Returns the holders to convert for.
    fn take_stock_of_holders(
        &mut self,
        candidates: &mut CandidatesByPartition,
    ) -> Vec<ManifestEntry> {
        for in_partition in candidates.values_mut() {
            for duplicate in pack::take_duplicates(in_partition, self.report) {
                self.holdings.pin(&duplicate.entry);
            }
        }
        let mut holders: Vec<&mut Candidate> = candidates
            .values_mut()
            .flatten()
            .filter(|candidate| candidate.equality != EqualityWork::None)
            .collect();

        if self.settings.converts_equality_deletes {
            let entries = holders.iter().map(|it| it.entry.clone()).collect();
            conversion::mark_cheaper_to_rewrite(holders, self.deletes, self.settings);
            return entries;
        }

        let retirable = self.holdings.retirable();
        if holders.iter().any(|it| retirable.is_resumed_by(&it.entry)) {
            holders.retain(|holder| !retirable.is_resumed_by(&holder.entry));
            for holder in holders {
                holder.equality = EqualityWork::Later;
            }
        }
        Vec::new()
    }

    async fn rewriting(&mut self, candidates: CandidatesByPartition) -> Result<Round> {
        let mut groups = Vec::new();
        for in_partition in candidates.into_values() {
            groups.extend(self.file_groups(in_partition));
        }
        if self.settings.avoids_cold_files {
            groups = self.without_cold_files(groups).await?;
        }
        let has_waiting_holders = self.has_skipped(SkipReason::OverLimit);

        let bytes_left = self.so_far.bytes_left_to_rewrite(self.settings);
        let mut round =
            limits::fill_round(groups, self.settings, self.deletes, bytes_left, self.report);
        if has_waiting_holders && self.settings.max_files_to_rewrite.is_none() {
            round.follow_up = FollowUp::Yes;
        }
        Ok(self.without_useless_holders(round))
    }

    fn file_groups(&mut self, candidates: Vec<Candidate>) -> Vec<FileGroup> {
        let Some(first) = candidates.first() else {
            return Vec::new();
        };
        let is_quiet = self.activity.is_quiet(&first.entry.file.partition);
        pack::file_groups(candidates, self.settings, is_quiet, self.report)
    }

    /// Takes the cold files out of the groups, and judges again each group that had one.
    async fn without_cold_files(&mut self, groups: Vec<FileGroup>) -> Result<Vec<FileGroup>> {
        let to_read = groups.iter().flat_map(FileGroup::files_to_read).collect();
        let cold = ColdFiles::among(self.context, &self.activity, to_read).await?;

        let mut warm_groups = Vec::new();
        for mut group in groups {
            let is_cold = |candidate: &mut Candidate| cold.contains(&candidate.entry.file);
            let cold_files: Vec<Candidate> = group.candidates.extract_if(.., is_cold).collect();
            for candidate in &cold_files {
                cold.skip(&candidate.entry.file, self.report);
                self.holdings.pin(&candidate.entry);
            }

            if cold_files.is_empty() || group.work == Work::DeletesOnly {
                warm_groups.push(group);
            } else {
                let candidates = group.candidates.into_iter().map(Candidate::unpacked);
                warm_groups.extend(self.file_groups(candidates.collect()));
            }
        }
        warm_groups.retain(|group| !group.candidates.is_empty());
        Ok(warm_groups)
    }

    async fn conversion(&mut self, mut holders: Vec<ManifestEntry>) -> Result<Round> {
        conversion::keep_useful(&mut holders, &self.holdings.retirable(), self.report);
        if self.settings.avoids_cold_files {
            let to_read = holders.iter().collect();
            let cold = ColdFiles::among(self.context, &self.activity, to_read).await?;
            for holder in holders.extract_if(.., |holder| cold.contains(&holder.file)) {
                cold.skip(&holder.file, self.report);
                self.holdings.pin(&holder);
            }
        }

        let retirable = self.holdings.retirable();
        conversion::keep_useful(&mut holders, &retirable, self.report);
        let mut round = conversion::fill_round(
            holders,
            &retirable,
            self.settings,
            self.deletes,
            self.so_far.bytes_examined,
            self.report,
        );
        if round.chunks.is_empty() {
            return Ok(round);
        }

        round.conversion = Conversion::ThisRound;
        let inputs = || round.chunks.iter().flat_map(|chunk| &chunk.inputs);
        self.report.files_examined = inputs().count() as u64;
        self.report.bytes_examined = inputs().map(|input| input.bytes()).sum();
        for unexamined in &round.unexamined {
            self.holdings.pin(unexamined);
        }
        let examined = inputs().map(|input| &input.entry);
        self.report.delete_files_converted = self.holdings.count_retirable(examined);
        Ok(round)
    }

    /// Puts in the report what a conversion for these holders would do. Returns whether it would
    /// retire anything.
    fn estimate_conversion(&mut self, holders: &[ManifestEntry]) -> bool {
        let retirable = self.holdings.retirable();
        let useful = || holders.iter().filter(|holder| retirable.is_held_by(holder));
        let key_ids = self.deletes.key_ids();
        for holder in useful() {
            self.report.files_examined += 1;
            self.report.bytes_examined += conversion::key_bytes(&holder.file, &key_ids);
        }
        self.report.delete_files_converted = self.holdings.count_retirable(useful());
        self.report.files_examined > 0
    }

    /// Leaves among a round's unexamined holders only those that could retire something.
    fn without_useless_holders(&self, mut round: Round) -> Round {
        if !round.unexamined.is_empty() {
            let retirable = self.holdings.retirable();
            round
                .unexamined
                .retain(|holder| retirable.is_held_by(holder));
        }
        round
    }

    fn has_skipped(&self, reason: SkipReason) -> bool {
        self.report.skipped.iter().any(|it| it.is(reason))
    }
}
