//! Commits the results of a plan, and runs a whole plan in one process.

use std::collections::HashSet;

use super::StoredPlan;
use super::rewriting::written_paths;
use crate::catalog::Catalog;
use crate::compaction::commit::{CommitMode, CommittedFiles, commit_plan};
use crate::compaction::plan::DraftPlan;
use crate::context::Context;
use crate::report::Report;
use crate::runtime::error::Result;

impl StoredPlan {
    /// Commits every group whose chunks are all done, as one snapshot. The others are failures.
    pub async fn commit(&self, context: &Context, catalog: &dyn Catalog) -> Result<Report> {
        let mode = CommitMode::Real;
        let outcome = commit_plan(context, catalog, &self.folder, &self.header, mode).await?;
        Ok(outcome.report)
    }

    /// Makes every check that a commit makes, and writes nothing.
    pub async fn preview_commit(&self, context: &Context, catalog: &dyn Catalog) -> Result<Report> {
        let mode = CommitMode::Preview;
        let outcome = commit_plan(context, catalog, &self.folder, &self.header, mode).await?;
        Ok(outcome.report)
    }

    /// Deletes the files that the plan's chunks wrote, except those that were committed. This is
    /// safe only for a plan that no other process can commit.
    async fn discard_except(&self, context: &Context, committed: &HashSet<String>) -> Result<()> {
        for number in 0..self.chunks() {
            let published = self.folder.parts(&self.header, number).await?;
            let mut unused = written_paths(&published.parts);
            unused.retain(|path| !committed.contains(path));
            context.discard(unused).await;
        }
        Ok(())
    }
}

impl DraftPlan {
    /// Rewrites and commits the whole plan in this process, without storing it.
    pub(crate) async fn rewrite_and_commit(
        self,
        context: &Context,
        catalog: &dyn Catalog,
    ) -> Result<Report> {
        let plan = StoredPlan::in_memory(self.header, &self.chunks).await?;
        drop(self.chunks);

        let outcome = match plan.rewrite(context, 0..plan.chunks()).await {
            // The commit reports the chunks that failed.
            Ok(_) => {
                let mode = CommitMode::Real;
                commit_plan(context, catalog, &plan.folder, &plan.header, mode).await
            }
            Err(error) => Err(error),
        };

        // No other process can have committed these results, so what certainly is not in the table
        // can go.
        match outcome {
            Ok(outcome) => {
                if let CommittedFiles::Exactly(committed) = &outcome.committed {
                    plan.discard_except(context, committed).await?;
                }
                Ok(outcome.report)
            }
            Err(error) => {
                plan.discard_except(context, &HashSet::new()).await?;
                Err(error)
            }
        }
    }
}
