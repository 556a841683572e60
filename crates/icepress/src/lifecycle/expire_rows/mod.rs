//! The step that removes the rows that are past their retention.
//!
//! 1. [`rule`] turns the options into a cutoff, and [`age`] judges a file against it by its
//!    manifest entry.
//! 2. [`survey`] finds the files that are all too old, and the *straddlers*, which also have newer
//!    rows. [`guard`] refuses if too much of the table would go.
//! 3. [`dropping`] removes the old files, as `delete` snapshots, without reading them.
//! 4. The straddlers are rewritten without their old rows, as `overwrite` snapshots.
//!
//! A row goes only on proof that it is before the cutoff: its own value, or its file's partition or
//! bounds.

mod age;
mod checkpoint;
mod dropping;
mod guard;
mod rule;
mod survey;

use std::collections::HashSet;

use async_trait::async_trait;

use super::DAY_MS;
use super::rewrite::{self, Round};
use crate::cleanup::{CleanupStep, Ended, Scope, Work};
use crate::compaction::model::Purpose;
use crate::compaction::plan::Target;
use crate::options::{AgeOrOff, Options, RowTtlFrom};
use crate::report::steps::ExpiredRows;
use crate::runtime::error::Result;
use age::AgeJudge;
use checkpoint::Checkpoint;
use rule::{Found, Rule};
use survey::Survey;

/// Removes the rows that are past their retention.
pub(crate) struct ExpireRows;

#[async_trait]
impl CleanupStep for ExpireRows {
    fn name(&self) -> &'static str {
        "expire_rows"
    }

    fn title(&self) -> &'static str {
        "Row retention"
    }

    fn is_switched_on(&self, options: &Options) -> bool {
        AgeOrOff::millis(options.row_ttl).is_some()
    }

    fn deletes_files(&self) -> bool {
        false
    }

    fn fails_alone(&self) -> bool {
        true
    }

    fn idle_message(&self) -> &'static str {
        "No row is due to be removed (row-ttl)."
    }

    async fn run(&self, work: &mut Work<'_>, _scope: Scope) -> Result<Ended> {
        let rule = match Rule::of(work)? {
            Found::Rule(rule) => rule,
            Found::NoSuchColumn(ended) => return Ok(ended),
        };
        if rule.counts_from == RowTtlFrom::Clock {
            let wait_ms = rule.ttl_ms.min(DAY_MS);
            work.report.note_due_at(work.context.now_ms() + wait_ms);
        }

        let stored = Checkpoint::load(work).await?;
        let mut checkpoint = stored.clone();
        let ended = remove_old_rows(work, &rule, &mut checkpoint).await;

        let goes_on = matches!(ended, Ok(Ended::Interrupted | Ended::Unknown(_)));
        let may_be_repeated = ended.as_ref().is_err_and(|error| error.is_transient());
        if !goes_on && !may_be_repeated {
            checkpoint.pass = None;
        }
        if checkpoint != stored {
            checkpoint.save(work).await?;
        }
        ended
    }
}

/// Remembers when a writer last added rows, in case that snapshot is about to expire.
pub(super) async fn note_last_write(work: &Work<'_>) -> Result<()> {
    let stored = Checkpoint::load(work).await?;
    let mut checkpoint = stored.clone();
    if let Some(head) = work.head()? {
        checkpoint.last_write_ms(work, &head);
    }
    if checkpoint != stored {
        checkpoint.save(work).await?;
    }
    Ok(())
}

async fn remove_old_rows(
    work: &mut Work<'_>,
    rule: &Rule,
    checkpoint: &mut Checkpoint,
) -> Result<Ended> {
    let Some(head) = work.head()? else {
        return Ok(Ended::Finished);
    };
    let Some(pass) = checkpoint.start_pass(work, rule, &head) else {
        return Ok(Ended::Idle(
            "No row is removed until a writer next adds some, since the table's history does not \
             show when one last did. `row-ttl-from clock` counts from the present."
                .to_owned(),
        ));
    };

    let cutoff = pass.cutoff;
    let rows = work.report.rows.get_or_insert_with(ExpiredRows::default);
    rows.column = rule.column_name.clone();
    rows.cutoff = cutoff.to_string();

    let judge = AgeJudge::new(rule, cutoff);
    let survey = Survey::of(work, &judge, &head).await?;
    if let Some(ended) = guard::check(work, rule, &survey, pass).await? {
        return Ok(ended);
    }

    if work.is_dry_run() {
        let rows = work.report.rows.get_or_insert_default();
        rows.rows_removed = survey.old.rows + pass.counted.old_rows;
        rows.files_dropped = survey.old.files;
        rows.bytes_dropped = survey.old.bytes;
    } else if let Some(ended) = dropping::drop_old_files(work, rule, &judge, &survey).await? {
        return Ok(ended);
    }

    let straddlers = survey.straddlers.into_iter().map(|file| file.path);
    rewrite_straddlers(
        work,
        rule,
        Purpose::ExpireRows(cutoff),
        straddlers.collect(),
    )
    .await
}

async fn rewrite_straddlers(
    work: &mut Work<'_>,
    rule: &Rule,
    purpose: Purpose,
    paths: HashSet<String>,
) -> Result<Ended> {
    if paths.is_empty() {
        return Ok(Ended::Finished);
    }
    loop {
        work.refresh().await?;
        rule.check_still_holds(work)?;

        let target = Target {
            purpose: purpose.clone(),
            paths: paths.clone(),
        };
        match rewrite::round(work, ExpireRows.name(), target).await? {
            Round::Committed(round) => {
                work.report.rows.get_or_insert_default().rows_removed += round.rows_expired;
                let has_done_all = round.files_rewritten == paths.len() as u64;
                if has_done_all || round.files_rewritten == 0 {
                    return Ok(Ended::Finished);
                }
            }
            Round::Stuck(_) => return Ok(Ended::Finished),
            Round::Stopped(ended) => return Ok(ended),
        }
        if work.context.is_past_deadline() {
            return Ok(Ended::Interrupted);
        }
    }
}
