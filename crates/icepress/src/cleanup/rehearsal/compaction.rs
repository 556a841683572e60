//! Adds to a rehearsal the snapshots that the run's compaction would add.

use async_trait::async_trait;

use crate::catalog::{Catalog, TableName};
use crate::cleanup::retention::Retention;
use crate::compaction::MAX_ROUNDS;
use crate::compaction::commit::rehearse::commit_made_up_results;
use crate::compaction::model::{Conversion, FollowUp, Settings};
use crate::compaction::plan::{DraftPlan, Priority, Request};
use crate::context::Context;
use crate::options::{Engine, Options};
use crate::report::SkipReason;
use crate::runtime::error::Result;
use crate::spec::config::DELETE_AFTER_COMMIT_KEY;
use crate::spec::metadata::{NewSnapshot, TableMetadata};
use crate::transaction::snapshot_writer::SnapshotWriter;
use crate::transaction::{self, Attempt, Change, Update, summary};

/// Commits what a compaction with these options would. The context and the catalog must be a
/// rehearsal's.
pub(in crate::cleanup) async fn rehearse_compaction(
    context: &Context,
    catalog: &dyn Catalog,
    name: &TableName,
    options: &Options,
    run_id: &str,
) -> Result<()> {
    let table = TableMetadata::load(context, catalog, name).await?;
    let resolved = options.resolve(&table.config)?;
    let retention = Retention::new(&table, &resolved, context.now_ms())?;
    let frees_at_once = retention.age_ms() == 0;

    let mut is_foreseeable = resolved.engine.unwrap_or_default() == Engine::Native;
    let mut rounds = 0;
    let mut priority = Priority::Rewriting;
    while rounds < MAX_ROUNDS {
        let request = Request::Due(priority);
        let draft = DraftPlan::of_request(context, catalog, name, options, run_id, request).await?;
        if !draft.has_work() {
            break;
        }
        if may_lead_to_more_rounds(&draft) {
            is_foreseeable = false;
        }
        let next_round_matters = next_round_matters(&draft, frees_at_once);
        priority = match draft.header.conversion {
            Conversion::NextRound => Priority::Conversion,
            Conversion::ThisRound | Conversion::NotDue => Priority::Rewriting,
        };

        commit_made_up_results(context, catalog, draft).await?;
        rounds += 1;
        if !next_round_matters {
            break;
        }
    }

    // Every commit can push a snapshot past `retain-last`, and a metadata file out of the log. So
    // if the rounds cannot be foreseen, as many are assumed as there can be, and a merge of
    // manifests after them.
    let deletes_old_metadata = table.config.switch(DELETE_AFTER_COMMIT_KEY)? == Some(true);
    let each_commit_matters =
        !frees_at_once || retention.min_snapshots() > 1 || deletes_old_metadata;
    if !is_foreseeable && each_commit_matters {
        let branch = Settings::new(options, &table.config)?.branch;
        for _ in rounds..=MAX_ROUNDS {
            let mut change = EmptySnapshot {
                context,
                branch: &branch,
                table: TableMetadata::load(context, catalog, name).await?,
            };
            let writer = SnapshotWriter::new(context);
            transaction::commit(context, catalog, name, &mut change, writer).await?;
        }
    }
    Ok(())
}

/// Whether the real round might be followed by others, depending on the rows that it finds.
fn may_lead_to_more_rounds(draft: &DraftPlan) -> bool {
    let has_deletes = draft.chunks.iter().any(|chunk| !chunk.deletes.is_empty());
    let sorts = draft.header.settings.order.is_some();
    let converts = draft.header.conversion != Conversion::NotDue;
    has_deletes || sorts || converts || draft.header.follow_up != FollowUp::No
}

/// Whether the round after this one changes which files are deleted.
fn next_round_matters(draft: &DraftPlan, frees_at_once: bool) -> bool {
    let plan = &draft.header;
    let skipped = &plan.report.skipped;
    let leaves_files = skipped.iter().any(|it| it.is(SkipReason::OverLimit));

    // Under an age of zero, the files that a later round packs with this one's are freed too.
    // Made-up files have no bounds, so a later round of sorting cannot be planned on them.
    let may_free_more = frees_at_once && plan.settings.order.is_none();
    // A conversion frees delete files, and may take data files past `delete-ratio-threshold`.
    if frees_at_once && plan.conversion != Conversion::NotDue {
        return true;
    }
    plan.follow_up == FollowUp::Yes && (leaves_files || may_free_more)
}

/// A snapshot that has the same files as its parent.
struct EmptySnapshot<'a> {
    context: &'a Context,
    branch: &'a str,
    table: TableMetadata,
}

#[async_trait]
impl Change for EmptySnapshot<'_> {
    type Stop = ();

    fn table(&self) -> &TableMetadata {
        &self.table
    }

    /// No writer commits to a rehearsal, so its table cannot have changed.
    async fn reload(&mut self) -> Result<()> {
        Ok(())
    }

    async fn build(&mut self, writer: &mut SnapshotWriter) -> Result<Attempt<()>> {
        let Some(head) = self.table.head(self.branch)? else {
            return Ok(Attempt::Stop(()));
        };
        let Some(manifest_list) = head.manifest_list.clone() else {
            return Ok(Attempt::Stop(()));
        };

        let summary = summary::of_same_files(&head.summary());
        let snapshot = NewSnapshot {
            manifest_list,
            ..NewSnapshot::after(&self.table, head, writer.snapshot_id, summary)?
        };
        let update = Update::add_snapshot(self.context, &self.table, self.branch, snapshot)?;
        Ok(Attempt::Publish(Box::new(update)))
    }
}
