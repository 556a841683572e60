//! Whether an unattended run may start, and on what terms.

use serde::{Deserialize, Serialize};

use super::{LoadedTable, MaintenanceState};
use crate::options::{Engine, Options};
use crate::report::Status;
use crate::runtime::error::Result;
use crate::runtime::units::{format_size, format_time};
use crate::spec::metadata::unpublished::MAX_WAIT_MS;

const DEFAULT_BYTES_PER_RUN: u64 = 1 << 40;
const DEFAULT_BYTES_PER_DAY: u64 = 2 << 40;

pub enum Admission {
    Granted(Box<RunSettings>),
    /// Paused, suspended, in a blackout, or skipped because another system owns the table, and a sentence that says so.
    Declined(Status, String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunSettings {
    /// The caller's, with the caps on bytes set.
    pub options: Options,
    /// Whether the run only says what it would do.
    pub is_dry_run: bool,
    /// Whether that is then recorded.
    pub is_observing: bool,
    pub engine: Engine,
    pub vacuum_engine: Option<Engine>,
    /// Why there is to be no compaction, if there is not.
    pub no_compaction: Option<String>,
    /// Whether that is only for today.
    pub is_over_daily_cap: bool,
}

impl MaintenanceState {
    /// A dry run changes nothing, so neither a pause nor a blackout holds it back.
    pub async fn admit(
        &self,
        loaded: &LoadedTable,
        options: &Options,
        is_dry_run: bool,
    ) -> Result<Admission> {
        options.check()?;
        if !is_dry_run && let Some(hold) = self.holds().await?.on(&loaded.key) {
            return Ok(Admission::Declined(
                hold.status,
                format!("{}.", hold.describe(&loaded.key)),
            ));
        }
        if let Some(refusal) = self.other_owner(loaded).await? {
            return Ok(Admission::Declined(Status::Skipped, format!("{refusal}.")));
        }
        self.check_outside(loaded)?;
        let (resolved, now_ms) = (loaded.resolve(options)?, self.context.now_ms());
        if let Some(end_ms) = resolved.blackout_end_ms(now_ms).filter(|_| !is_dry_run) {
            return Ok(Admission::Declined(
                Status::Blackout,
                format!("No run starts until {} (blackout).", format_time(end_ms)),
            ));
        }
        let per_day = resolved.max_bytes_per_day.unwrap_or(DEFAULT_BYTES_PER_DAY);
        let standing = self.standing(&loaded.key).await?;
        let left_today = per_day.saturating_sub(standing.bytes_on_day_of(now_ms));
        // One job after another could otherwise keep `main` waiting for ever.
        let awaits_publication = standing
            .put_off_since_ms
            .is_none_or(|since_ms| now_ms - since_ms < MAX_WAIT_MS);
        let no_compaction = match (resolved.compaction, left_today) {
            (Some(false), _) => Some("Compaction is switched off.".to_owned()),
            (_, 0) => Some(format!(
                "Compaction has used up today's {} (max-bytes-per-day).",
                format_size(per_day)
            )),
            _ => None,
        };
        let max_bytes_per_run = Some(
            resolved
                .max_bytes_per_run
                .unwrap_or(DEFAULT_BYTES_PER_RUN)
                .min(left_today),
        );
        let is_observing = !is_dry_run && resolved.observe == Some(true);
        Ok(Admission::Granted(Box::new(RunSettings {
            options: Options {
                max_bytes_per_run,
                awaits_publication,
                ..options.clone()
            },
            is_dry_run: is_dry_run || is_observing,
            is_observing,
            engine: resolved.engine.unwrap_or_default(),
            vacuum_engine: resolved.vacuum_engine,
            no_compaction,
            is_over_daily_cap: left_today == 0 && resolved.compaction != Some(false),
        })))
    }
}
