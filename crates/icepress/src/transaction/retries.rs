//! Decides whether a commit that certainly failed is tried again, and waits until it is.

use std::time::Duration;

use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::runtime::units::parse_count;
use crate::spec::config::TableConfig;

/// Far more than Java's four: an attempt is cheap, and losing throws away a whole rewrite.
const MIN_RETRIES: u64 = 50;

/// Iceberg's default for `commit.retry.total-timeout-ms`.
const DEFAULT_TIMEOUT_MS: u64 = 30 * 60_000;

const MAX_TRANSIENT_ERRORS: u64 = 4;
const FIRST_PAUSE_MS: u64 = 4;
const MAX_PAUSE_MS: u64 = 400;

/// The retries of one commit.
pub(super) struct Retries {
    made: u64,
    allowed: u64,
    errors: u64,
    give_up_ms: i64,
}

impl Retries {
    pub(super) fn new(context: &Context, table: &TableConfig) -> Result<Self> {
        let declared_retries = table.parsed("commit.retry.num-retries", parse_count)?;
        let declared_timeout_ms = table.parsed("commit.retry.total-timeout-ms", parse_count)?;
        let timeout_ms = declared_timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);

        Ok(Self {
            made: 0,
            allowed: declared_retries.unwrap_or(0).max(MIN_RETRIES),
            errors: 0,
            give_up_ms: context.now_ms().saturating_add_unsigned(timeout_ms),
        })
    }

    /// Whether an attempt that certainly failed, with this error, is worth repeating.
    pub(super) fn should_retry(&mut self, error: &Error) -> bool {
        self.errors += 1;
        error.is_transient() && self.errors <= MAX_TRANSIENT_ERRORS
    }

    /// Waits a random while before another attempt. Gives false at once if there is to be none.
    pub(super) async fn wait_for_another(&mut self, context: &Context) -> bool {
        self.made += 1;
        if self.made > self.allowed {
            return false;
        }
        if context.now_ms() >= self.give_up_ms || context.is_past_deadline() {
            return false;
        }

        let doublings = self.made.min(10);
        let longest_ms = (FIRST_PAUSE_MS << doublings).min(MAX_PAUSE_MS);
        let pause = Duration::from_millis(context.random() as u64 % longest_ms);
        context.ambient().sleep(pause).await;
        true
    }
}
