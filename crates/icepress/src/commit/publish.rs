//! Moving a table's pointer: how often to try, and what to do when the catalog does not answer.

use std::time::Duration;

use crate::catalog::{Catalog, Swap, TableName};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::table::definition::Definition;
use crate::table::{NextMetadata, Table};
use crate::units::parse_count;

/// Far more than Java's four: an attempt is cheap, and losing throws away a whole rewrite.
const MIN_RETRIES: u64 = 50;
const MAX_TRANSIENT_ERRORS: u64 = 4;
const MAX_PAUSE_MS: u64 = 400;
const STATUS_CHECK_PAUSES_MS: [u64; 4] = [0, 250, 1000, 2000];

pub(crate) struct Retries {
    made: u64,
    errors: u64,
    allowed: u64,
    give_up_ms: i64,
}

impl Retries {
    pub(crate) fn new(context: &Context, table: &Definition) -> Result<Self> {
        let allowed = table.parsed("commit.retry.num-retries", parse_count)?.unwrap_or(0).max(MIN_RETRIES);
        let timeout_ms = table.parsed("commit.retry.total-timeout-ms", parse_count)?.unwrap_or(30 * 60_000);
        Ok(Self { made: 0, errors: 0, allowed, give_up_ms: context.now_ms().saturating_add_unsigned(timeout_ms) })
    }

    /// Whether an attempt that certainly failed, with this error, is worth repeating.
    pub(crate) fn forgives(&mut self, error: &Error) -> bool {
        self.errors += 1;
        error.kind() == ErrorKind::Transient && self.errors <= MAX_TRANSIENT_ERRORS
    }

    /// Waits a random while before another attempt, or says that there is to be none.
    pub(crate) async fn pause(&mut self, context: &Context) -> bool {
        self.made += 1;
        if self.made > self.allowed || context.now_ms() >= self.give_up_ms || context.is_past_deadline() {
            return false;
        }
        let longest_ms = (4 << self.made.min(10)).min(MAX_PAUSE_MS);
        context.ambient().sleep(Duration::from_millis(context.random() as u64 % longest_ms)).await;
        true
    }
}

pub(crate) fn unknown_outcome(table: &impl std::fmt::Display, cause: &Error) -> String {
    format!(
        "It is unknown whether the commit to {table} landed: {cause}. Nothing was deleted, and it is safe to run again."
    )
}

/// Makes one attempt to move the table on to its next metadata.
///
/// If the answer is lost, looks for the new file in the table's log, or for whatever else
/// `has_landed` recognises. Not finding it proves nothing.
pub(crate) async fn publish(
    context: &Context,
    catalog: &dyn Catalog,
    name: &TableName,
    base: &Table,
    next: &NextMetadata,
    has_landed: impl Fn(&Table) -> bool,
) -> Result<Swap> {
    if !catalog.writes_metadata() {
        context.store.put(&next.location, next.content.clone()).await?;
    }
    context.check_permitted().await?;
    let answer = match catalog.writes_metadata() {
        true => catalog.update(name, &base.metadata_location, &next.request.to_string()).await,
        false => catalog.swap(name, &base.metadata_location, &next.location).await,
    };
    let checks = match answer {
        Ok(Swap::Committed) => 0,
        Ok(Swap::Unknown(_)) => STATUS_CHECK_PAUSES_MS.len(),
        // A refusal can be the answer to a copy of a request that had landed, if anything on the way repeats requests.
        Ok(Swap::Conflict) | Err(_) => 1,
    };
    for &pause_ms in &STATUS_CHECK_PAUSES_MS[..checks] {
        context.ambient().sleep(Duration::from_millis(pause_ms)).await;
        match Table::load(context, catalog, name).await {
            Ok(table) if table.has_been_at(&next.location) || has_landed(&table) => return Ok(Swap::Committed),
            Err(error) if checks == 1 => return Ok(Swap::Unknown(answer.err().unwrap_or(error))),
            _ => {}
        }
    }
    answer
}
