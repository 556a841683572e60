//! The step that erases deleted rows, and reports where they are still stored.
//!
//! A deleted row lives on in its data file, in an equality delete file that has its key, and in the
//! bounds of manifest entries, even of those that only mark a file as removed. So:
//!
//! 1. The [`ledger`] notes the branch's deletions, before their snapshots expire.
//! 2. When the oldest is due, [`rewriting`] replaces every file that holds such a row or key.
//! 3. [`purge`] commits manifests that say nothing of any removed file. That snapshot is *clean*.
//! 4. Expiry removes the snapshots before it in their time, as it does all others.
//! 5. The [`audit`] names what is left, until nothing is.

mod audit;
mod ledger;
mod purge;
mod rewriting;
mod snapshot_holders;

use async_trait::async_trait;

use super::DAY_MS;
use crate::cleanup::{CleanupStep, Ended, Retention, Scope, Work};
use crate::options::{AgeOrOff, Options, RestorePoints, defaults};
use crate::runtime::error::Result;
use crate::runtime::units::format_time;
use audit::MARGIN_MS;
use ledger::Ledger;
pub(crate) use ledger::is_deletion;

/// Erases deleted rows.
pub(crate) struct Erase;

#[async_trait]
impl CleanupStep for Erase {
    fn name(&self) -> &'static str {
        "erase"
    }

    fn title(&self) -> &'static str {
        "Erasure"
    }

    fn is_switched_on(&self, options: &Options) -> bool {
        AgeOrOff::millis(options.erase_within).is_some()
    }

    fn deletes_files(&self) -> bool {
        false
    }

    fn fails_alone(&self) -> bool {
        true
    }

    fn idle_message(&self) -> &'static str {
        "No file was rewritten for erasure."
    }

    async fn run(&self, work: &mut Work<'_>, scope: Scope) -> Result<Ended> {
        // An earlier turn of the same run may have listed the same files.
        work.report.skipped.clear();
        let mut ledger = Ledger::load(work).await?;
        ledger.note_deletions(work).await?;

        // What has been noted and done is kept, and reported, even if the rest fails.
        let ended = erase_what_is_due(work, scope, &mut ledger).await;
        let audited = audit::add_to_report(work, scope, &mut ledger).await;
        ledger.save(work).await?;

        let ended = ended?;
        audited?;
        if !ledger.batches.is_empty() {
            work.report.note_due_at(work.context.now_ms() + DAY_MS);
        }
        Ok(ended)
    }
}

/// Notes the branch's deletions, in case their snapshots are about to expire.
pub(super) async fn note_deletions(work: &Work<'_>) -> Result<()> {
    let mut ledger = Ledger::load(work).await?;
    ledger.note_deletions(work).await?;
    ledger.save(work).await
}

/// Finishes the erasure that is under way, and then that of the deletions that wait, if it is due.
async fn erase_what_is_due(
    work: &mut Work<'_>,
    scope: Scope,
    ledger: &mut Ledger,
) -> Result<Ended> {
    if let Some(ended) = finish_rewriting(work, ledger).await? {
        return Ok(ended);
    }

    let Some(deleted_ms) = ledger.oldest_waiting_ms() else {
        return Ok(Ended::Finished);
    };
    if scope == Scope::OnlyWhatIsDue
        && let Some(within_ms) = AgeOrOff::millis(work.options.erase_within)
    {
        let start_ms = deleted_ms + within_ms - lead_ms(work, within_ms)?;
        if start_ms > work.context.now_ms() {
            work.report.note_due_at(start_ms);
            let message = format!("Erasure is not due until {}.", format_time(start_ms));
            return Ok(Ended::Idle(message));
        }
    }

    ledger.start_rewriting(work)?;
    ledger.save(work).await?;
    let ended = finish_rewriting(work, ledger).await?;
    Ok(ended.unwrap_or(Ended::Finished))
}

/// Takes the batch that is being rewritten, if one is, to its clean snapshot. Gives an ending if
/// the step must stop short of that.
async fn finish_rewriting(work: &mut Work<'_>, ledger: &mut Ledger) -> Result<Option<Ended>> {
    let Some(rewriting) = ledger.being_rewritten() else {
        return Ok(None);
    };
    if let Some(ended) = rewriting::rewrite_holders(work, rewriting).await? {
        return Ok(Some(ended));
    }

    match purge::make_clean_snapshot(work, rewriting.through).await? {
        purge::Purged::Clean(snapshot) => ledger.finish_rewriting(work, &snapshot),
        purge::Purged::Stopped(ended) => return Ok(Some(ended)),
    }
    ledger.note_deletions(work).await?;
    Ok(None)
}

/// How long before its deadline an erasure must start, for what holds the old files to expire.
fn lead_ms(work: &Work<'_>, within_ms: i64) -> Result<i64> {
    let options = &work.options;
    let interval = options.expiry_interval.unwrap_or(defaults::EXPIRY_INTERVAL);
    let asked_lead = options.erase_lead.unwrap_or(defaults::ERASE_LEAD);
    let slack_ms = (interval + asked_lead).as_millis() as i64 + MARGIN_MS;

    let retention = Retention::new(&work.table, options, work.context.now_ms())?;
    let mut kept_ms = retention.age_ms_on(work.table.refs.get(work.branch()));
    // A restore point that would outlast any deadline is no reason to erase sooner.
    for lifetime_ms in RestorePoints::of(options.restore_points.as_deref()).lifetimes_ms() {
        if lifetime_ms < within_ms {
            kept_ms = kept_ms.max(lifetime_ms);
        }
    }
    Ok(kept_ms.saturating_add(slack_ms).min(within_ms))
}
