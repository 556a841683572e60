//! Orphan removal: deletes the old objects in a table's location that its metadata does not name.
//!
//! An object is deleted only after two judgements:
//!
//! 1. [`judgement::judge_listed_object`] makes it a candidate when the listing finds it.
//! 2. `judge_candidate` in [`deleter`](super::deleter) has the last word, on the table as it is
//!    just before the deletion.
//!
//! The whole location is listed, and every guard passed, before the first object is deleted.
//!
//! This file decides when a scan starts, goes on or ends, and keeps its checkpoint. [`scan`] lists
//! the location and calls the guards. [`flink`] recognises the manifests that Flink stages.

mod flink;
mod judgement;
mod scan;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::completion::Completion;
use super::retention::checkpoint_age_ms;
use super::step::{CleanupStep, Scope};
use super::work::{Ended, Work};
use crate::options::{Options, defaults};
use crate::runtime::error::{ErrorKind, Result};
use scan::{OrphanScan, ScanSettings};

const CHECKPOINT: &str = "orphans.json";

/// What one step of orphan removal leaves for the next. `J` lets a borrowed scan be stored.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Checkpoint<J = OrphanScan> {
    /// When the last scan that ended was started, even if a guard ended it.
    last_started_ms: Option<i64>,
    /// The scan that is under way, if one is.
    job: Option<J>,
}

/// Deletes the old files in a table's location that no snapshot needs.
pub(crate) struct RemoveOrphans;

#[async_trait]
impl CleanupStep for RemoveOrphans {
    fn name(&self) -> &'static str {
        "orphans"
    }

    fn title(&self) -> &'static str {
        "Orphan removal"
    }

    fn is_switched_on(&self, options: &Options) -> bool {
        options.orphan_removal.unwrap_or(defaults::ORPHAN_REMOVAL)
    }

    fn deletes_files(&self) -> bool {
        true
    }

    fn idle_message(&self) -> &'static str {
        "No file is an orphan."
    }

    async fn run(&self, work: &mut Work<'_>, scope: Scope) -> Result<Ended> {
        scan_and_delete(work, scope).await
    }
}

/// Starts a scan, or goes on with the checkpoint's, and deletes the orphans that it finds. Under
/// [`Scope::OnlyWhatIsDue`], a new scan waits for `orphans-interval`.
async fn scan_and_delete(work: &mut Work<'_>, scope: Scope) -> Result<Ended> {
    work.check_deletion_is_allowed()?;
    work.options.check_orphan_age()?;
    let now_ms = work.context.now_ms();
    let settings = scan_settings(work);

    let mut checkpoint: Checkpoint = work.recall(CHECKPOINT).await?.unwrap_or_default();
    let stale = checkpoint
        .job
        .take_if(|scan| scan.is_stale(&settings, now_ms));
    if let Some(stale) = stale {
        stale.abandon(work).await;
    }
    if scope == Scope::OnlyWhatIsDue && !is_due(&checkpoint, &work.options, now_ms) {
        let why = "The next look for orphans is not due yet (orphans-interval).";
        return Ok(Ended::Idle(why.to_owned()));
    }

    let mut scan = match checkpoint.job.take() {
        Some(scan) => scan,
        None => OrphanScan::new(work.context, settings, now_ms),
    };
    let was_listed_earlier = scan.is_listed();
    let listing = scan.find_orphans(work).await;
    let is_listed = matches!(listing, Ok(Completion::Complete));
    if !is_listed || !scan.has_orphans() {
        return conclude(work, checkpoint, scan, listing).await;
    }

    if !was_listed_earlier {
        // A step that is killed from here on does not cost the listing.
        let with_listing = Checkpoint {
            last_started_ms: checkpoint.last_started_ms,
            job: Some(&scan),
        };
        work.save(CHECKPOINT, &with_listing).await?;
        if work.context.is_past_deadline() {
            return conclude(work, checkpoint, scan, Ok(Completion::DeadlineCameFirst)).await;
        }
    }
    let deletion = scan.delete_orphans(work).await;
    conclude(work, checkpoint, scan, deletion).await
}

fn scan_settings(work: &Work<'_>) -> ScanSettings {
    let options = &work.options;
    let age = options
        .orphans_older_than
        .unwrap_or(defaults::ORPHANS_OLDER_THAN);
    ScanSettings {
        location: work.table.config.location.clone(),
        age_ms: age.as_millis() as i64,
        flink_age_ms: checkpoint_age_ms(options),
        removes_unknown_files: options.remove_unknown_files == Some(true),
    }
}

/// Whether an unattended run should work on orphans.
fn is_due(checkpoint: &Checkpoint, options: &Options, now_ms: i64) -> bool {
    if options.allow_mass_deletion == Some(true) || checkpoint.job.is_some() {
        return true;
    }
    let Some(last_started_ms) = checkpoint.last_started_ms else {
        return true;
    };

    // The wait is a little short of the interval, or an hourly schedule would slip by an hour
    // each day.
    let interval = options
        .orphans_interval
        .unwrap_or(defaults::ORPHANS_INTERVAL);
    let wait_ms = interval.as_millis() as i64 / 50 * 49;
    let elapsed_ms = now_ms - last_started_ms;
    !(0..wait_ms).contains(&elapsed_ms)
}

/// Stores what the next step needs. `outcome` is whether the scan is finished, or why it failed.
async fn conclude(
    work: &Work<'_>,
    mut checkpoint: Checkpoint,
    scan: OrphanScan,
    outcome: Result<Completion>,
) -> Result<Ended> {
    let is_over = match &outcome {
        Ok(completion) => *completion == Completion::Complete,
        Err(error) => match error.kind() {
            // The next step goes on from the last checkpoint.
            ErrorKind::Transient | ErrorKind::Cancelled => return Err(error.clone()),
            _ => true,
        },
    };
    if is_over {
        checkpoint.last_started_ms = Some(scan.started_ms());
        scan.abandon(work).await;
    } else {
        checkpoint.job = Some(scan);
    }
    work.save(CHECKPOINT, &checkpoint).await?;

    match outcome? {
        Completion::Complete => Ok(Ended::Finished),
        Completion::DeadlineCameFirst => Ok(Ended::Interrupted),
    }
}
