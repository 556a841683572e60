//! Moving a table's pointer: how often to try, and what to do when the catalog does not answer.

use std::collections::HashSet;
use std::time::Duration;

use super::metadata_update::NextMetadata;
use crate::catalog::{Catalog, Swap, TableName};
use crate::context::Context;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::units::parse_count;
use crate::spec::config::TableConfig;
use crate::spec::metadata::{NewSnapshot, TableMetadata};

/// Far more than Java's four: an attempt is cheap, and losing throws away a whole rewrite.
const MIN_RETRIES: u64 = 50;
const MAX_TRANSIENT_ERRORS: u64 = 4;
const MAX_PAUSE_MS: u64 = 400;
const STATUS_CHECK_PAUSES_MS: [u64; 4] = [0, 250, 1000, 2000];

/// What a table that was loaded after a commit's request shows of that commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Landing {
    Landed,
    /// The table's history has no place for it, so it has not landed yet.
    Absent,
    /// The history that would show it is gone.
    Untraceable,
}

pub(crate) struct Retries {
    made: u64,
    errors: u64,
    allowed: u64,
    give_up_ms: i64,
}

impl Retries {
    pub(crate) fn new(context: &Context, table: &TableConfig) -> Result<Self> {
        let allowed = table
            .parsed("commit.retry.num-retries", parse_count)?
            .unwrap_or(0)
            .max(MIN_RETRIES);
        let timeout_ms = table
            .parsed("commit.retry.total-timeout-ms", parse_count)?
            .unwrap_or(30 * 60_000);
        Ok(Self {
            made: 0,
            errors: 0,
            allowed,
            give_up_ms: context.now_ms().saturating_add_unsigned(timeout_ms),
        })
    }

    /// Whether an attempt that certainly failed, with this error, is worth repeating.
    pub(crate) fn should_retry(&mut self, error: &Error) -> bool {
        self.errors += 1;
        error.kind() == ErrorKind::Transient && self.errors <= MAX_TRANSIENT_ERRORS
    }

    /// Waits a random while before another attempt, or says that there is to be none.
    pub(crate) async fn pause(&mut self, context: &Context) -> bool {
        self.made += 1;
        if self.made > self.allowed
            || context.now_ms() >= self.give_up_ms
            || context.is_past_deadline()
        {
            return false;
        }
        let longest_ms = (4 << self.made.min(10)).min(MAX_PAUSE_MS);
        context
            .ambient()
            .sleep(Duration::from_millis(context.random() as u64 % longest_ms))
            .await;
        true
    }
}

pub(crate) fn unknown_outcome(table: &impl std::fmt::Display, cause: &Error) -> String {
    format!(
        "It is unknown whether the commit to {table} landed: {cause}. Nothing was deleted, and it is safe to run again."
    )
}

/// Looks for a snapshot that was to follow the head of `branch` in `base`, in the table as it is `now`.
///
/// A catalog such as Nessie shows only the newest snapshot. Once a writer has committed there, nothing tells whether
/// it built on ours, and so whether our files are live.
pub(crate) fn landing_of(
    snapshot: &NewSnapshot,
    branch: &str,
    base: &TableMetadata,
    now: &TableMetadata,
) -> Landing {
    let is_ours = |id: i64| id == snapshot.snapshot_id;
    if now
        .snapshots
        .iter()
        .any(|kept| is_ours(kept.snapshot_id) || kept.parent_snapshot_id.is_some_and(is_ours))
    {
        return Landing::Landed;
    }
    let line = now
        .refs
        .get(branch)
        .map(|head| now.ancestry()(head.snapshot_id))
        .unwrap_or_default();
    let expired_parent = line.last().and_then(|oldest| oldest.parent_snapshot_id);
    let mut ancestors = line
        .iter()
        .map(|ancestor| ancestor.snapshot_id)
        .chain(expired_parent);
    let has_base = snapshot
        .parent_snapshot_id
        .is_some_and(|parent| now.snapshot(parent).is_some());
    // A replaced table starts a new line, and keeps its old snapshots beside it.
    let is_new_line = expired_parent.is_none() && has_base;
    let known: HashSet<i64> = base
        .snapshots
        .iter()
        .map(|known| known.snapshot_id)
        .collect();
    if is_new_line || ancestors.any(|id| known.contains(&id)) {
        Landing::Absent
    } else {
        Landing::Untraceable
    }
}

/// Makes one attempt to move the table on to its next metadata.
///
/// If the answer is lost, looks for the new file in the table's log, or for whatever else
/// `landing` recognises. Not finding it proves nothing.
pub(crate) async fn publish(
    context: &Context,
    catalog: &dyn Catalog,
    name: &TableName,
    base: &TableMetadata,
    next: &NextMetadata,
    landing: impl Fn(&TableMetadata) -> Landing,
) -> Result<Swap> {
    if !catalog.writes_metadata() {
        context
            .store
            .put(&next.location, next.content.clone())
            .await?;
    }
    context.check_permitted().await?;
    let answer = match catalog.writes_metadata() {
        true => {
            catalog
                .update(name, &base.metadata_location, &next.request.to_string())
                .await
        }
        false => {
            catalog
                .swap(name, &base.metadata_location, &next.location)
                .await
        }
    };
    let checks = match answer {
        Ok(Swap::Committed) => 0,
        Ok(Swap::Unknown(_)) => STATUS_CHECK_PAUSES_MS.len(),
        // A refusal can be the answer to a copy of a request that had landed, if anything on the way repeats requests.
        Ok(Swap::Conflict) | Err(_) => 1,
    };
    let was_refused = !matches!(answer, Ok(Swap::Unknown(_)));
    for &pause_ms in &STATUS_CHECK_PAUSES_MS[..checks] {
        context
            .ambient()
            .sleep(Duration::from_millis(pause_ms))
            .await;
        let now = match TableMetadata::load(context, catalog, name).await {
            Ok(now) => now,
            Err(error) if was_refused => return Ok(Swap::Unknown(answer.err().unwrap_or(error))),
            Err(_) => continue,
        };
        if now.has_been_at(&next.location) {
            return Ok(Swap::Committed);
        }
        // A log that goes back to the base would have our file in it.
        let log_rules_it_out =
            !catalog.writes_metadata() && now.has_been_at(&base.metadata_location);
        match landing(&now) {
            Landing::Landed => return Ok(Swap::Committed),
            Landing::Untraceable if was_refused && !log_rules_it_out => {
                let cause = "the catalog refused it, but that may have been a repeat of a request that landed, \
                             and the table's history no longer shows";
                return Ok(Swap::Unknown(Error::new(ErrorKind::Transient, cause)));
            }
            Landing::Untraceable | Landing::Absent => {}
        }
    }
    answer
}
