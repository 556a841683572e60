//! Finds the oldest deletion whose bytes may still be stored, and all that may hold them.
//!
//! Nothing here knows which rows were deleted. So whatever could hold one is named, and a batch
//! leaves the ledger only when nothing is.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::TryStreamExt;

use super::ledger::{Batch, Ledger, Stage, Versions};
use super::snapshot_holders::Outlook;
use crate::cleanup::{KeptFiles, Scope, Work, has_files_to_delete};
use crate::data::write::Layout;
use crate::lifecycle::DAY_MS;
use crate::lifecycle::rewrite::LEFT_FOR_LATER;
use crate::options::AgeOrOff;
use crate::report::Skipped;
use crate::report::steps::{Deletion, Erasure, ErasureState, Holder, HolderKind};
use crate::runtime::error::{ErrorKind, Result};
use crate::runtime::units::{format_age, format_rfc3339};
use crate::spec::metadata::table_locations::{TableLocations, is_metadata_file};
use crate::store::{join, path_of};

/// The time that is allowed for rewriting, and for runs that come late.
pub(super) const MARGIN_MS: i64 = 2 * DAY_MS;

/// The most old versions that a report names, and the most that the ledger remembers.
const MAX_NAMED_VERSIONS: usize = 10_000;
const MAX_REMEMBERED_VERSIONS: usize = 50;

/// Once so many files of a set are found to be stored, the others are taken to be too.
const MAX_FILES_FOUND: usize = 10;

/// How far the store's clock may be ahead of ours.
const CLOCK_SKEW_MS: i64 = 5 * 60_000;

const UNCHECKED: [&str; 3] = [
    "Files that no snapshot has, such as those of failed writes or of an expiry that deleted \
     nothing, are left to orphan removal.",
    "Earlier metadata files have no rows, but their snapshot summaries can name partitions.",
    "Copies outside the table's locations, such as replicas and backups, are not looked for.",
];

/// What may hold one batch.
#[derive(Default)]
struct Found {
    holders: Vec<Holder>,
    /// The holders that the list has no room for.
    unnamed: u64,
}

/// Drops the batches that nothing holds, and puts the state of the rest in the step's report.
pub(super) async fn add_to_report(
    work: &mut Work<'_>,
    scope: Scope,
    ledger: &mut Ledger,
) -> Result<()> {
    let now_ms = work.context.now_ms();
    // A refused listing is tried again, since the right to make it may have been granted.
    if let Some(unlisted) = ledger.unlisted.take() {
        ledger.batches.insert(0, unlisted);
        ledger.erased_before_ms = None;
    }

    let mut found = Found::default();
    while !ledger.batches.is_empty() {
        found = find_holders(work, scope, ledger).await?;
        match &ledger.batches[0].stage {
            Stage::Rewritten(batch) if found.holders.is_empty() => {
                ledger.erased_before_ms = Some(batch.started_ms);
                let batch = ledger.batches.remove(0);
                if ledger.versions_refusal.is_some() {
                    match &mut ledger.unlisted {
                        Some(older) => older.join(batch),
                        None => ledger.unlisted = Some(batch),
                    }
                }
            }
            _ => break,
        }
    }
    if ledger.batches.is_empty() {
        ledger.note_all_erased(now_ms);
    }

    let mut holders = found.holders;
    holders.sort_by_key(|holder| (!holder.is_late, holder.kind));
    let oldest = ledger.batches.first();
    let deadline_ms = oldest.and_then(|batch| deadline_ms(work, batch));
    let state = if oldest.is_none() {
        ErasureState::Erased
    } else if deadline_ms.is_some_and(|deadline_ms| deadline_ms < now_ms) {
        ErasureState::Overdue
    } else if holders.iter().any(|holder| holder.is_late) {
        ErasureState::HeldBack
    } else {
        ErasureState::Pending
    };

    let within_ms = AgeOrOff::millis(work.options.erase_within);
    let erasure = Erasure {
        state,
        table_uuid: work.table.config.identity(),
        branch: work.branch().to_owned(),
        snapshot_id: work.head()?.map(|head| head.snapshot_id.to_string()),
        checked_at: format_rfc3339(now_ms),
        icepress_version: crate::VERSION.to_owned(),
        within: within_ms.map(|ms| format_age(Duration::from_millis(ms.unsigned_abs()))),
        erased_before: ledger.erased_before_ms.map(format_rfc3339),
        oldest_deletion: oldest.map(|batch| describe(batch, deadline_ms)),
        holder_count: holders.len() as u64 + found.unnamed,
        holders,
        unchecked: unchecked(work, ledger).await?,
        alarm_ms: match state {
            ErasureState::HeldBack => deadline_ms.map(|_| now_ms),
            _ => deadline_ms,
        },
    };
    if erasure.alarm_ms.is_some_and(|alarm_ms| alarm_ms <= now_ms) && !work.is_dry_run() {
        tracing::warn!("{}: {}", work.name, erasure.describe());
    }
    work.report.erasure = Some(Box::new(erasure));
    Ok(())
}

/// Finds what may hold the ledger's oldest batch, and notes in the batch what has gone.
async fn find_holders(work: &Work<'_>, scope: Scope, ledger: &mut Ledger) -> Result<Found> {
    let bases = ledger.bases(work)?;
    let batch = &mut ledger.batches[0];
    let deadline_ms = deadline_ms(work, batch);
    let now_ms = work.context.now_ms();
    let mut found = Found::default();

    let Stage::Rewritten(rewritten) = &mut batch.stage else {
        let awaits_rewrite = true;
        found.holders = Outlook::new(work, deadline_ms, awaits_rewrite)?.holders(|_| true);
        found.add_unrewritten(&work.report.skipped);
        if scope == Scope::Everything {
            let listed = list_versions(work, i64::MAX, i64::MAX).await;
            let versions = unless_refused(listed, &mut ledger.versions_refusal)?;
            found.add_versions(&versions, false);
        }
        return Ok(found);
    };

    let awaits_rewrite = false;
    let holds = |id: i64| bases.get(&id) < Some(&rewritten.clean);
    found.holders = Outlook::new(work, deadline_ms, awaits_rewrite)?.holders(holds);

    // What is still there this near the deadline is not expected to go in time.
    let is_late = deadline_ms.is_some_and(|deadline_ms| deadline_ms - now_ms < MARGIN_MS / 2);
    if found.holders.is_empty() && rewritten.expired_ms.is_none() {
        forget_those_gone(work, &mut rewritten.manifest_lists).await?;
        for list in &rewritten.manifest_lists {
            let detail = "its snapshot has expired, and that snapshot's files are not deleted yet";
            found.add(HolderKind::File, list, is_late, detail);
        }
        if found.holders.is_empty() && has_files_to_delete(work).await? {
            let detail = "an expiry has yet to delete files in it";
            found.add(
                HolderKind::File,
                &work.table.config.location,
                is_late,
                detail,
            );
        }
        if found.holders.is_empty() {
            rewritten.expired_ms = Some(now_ms);
        }
    }
    found.add_kept_files(work).await?;

    // A listing costs what one for orphans does, so unattended runs make at most one a day.
    let earlier = rewritten.versions.take();
    let versions = match earlier.filter(|it| now_ms - it.listed_ms < DAY_MS / 10 * 9) {
        Some(versions) if scope == Scope::OnlyWhatIsDue => versions,
        _ if scope == Scope::OnlyWhatIsDue && rewritten.expired_ms.is_none() => return Ok(found),
        _ => {
            let expired_ms = rewritten.expired_ms.unwrap_or(i64::MAX);
            let listed = list_versions(work, rewritten.finished_ms, expired_ms).await;
            unless_refused(listed, &mut ledger.versions_refusal)?
        }
    };
    found.add_versions(&versions, is_late);
    if rewritten.expired_ms.is_some() {
        let remembered = rewritten.versions.insert(versions);
        remembered.names.truncate(MAX_REMEMBERED_VERSIONS);
    }
    Ok(found)
}

impl Found {
    fn add(&mut self, kind: HolderKind, name: &str, is_late: bool, detail: &str) {
        self.holders.push(Holder {
            kind,
            name: name.to_owned(),
            snapshot_id: None,
            until: None,
            is_late,
            detail: detail.to_owned(),
        });
    }

    /// Adds the files that expiry has had to keep, and that no one has deleted since.
    async fn add_kept_files(&mut self, work: &Work<'_>) -> Result<()> {
        let mut kept = KeptFiles::load(work).await?;
        let count_before = kept.paths.len();
        forget_those_gone(work, &mut kept.paths).await?;
        if kept.paths.len() < count_before {
            kept.save(work).await?;
        }
        for path in &kept.paths {
            let detail = "it has left the table, and lies where icepress deletes nothing";
            self.add(HolderKind::File, path, true, detail);
        }
        Ok(())
    }

    /// Adds the files that the step has had to leave in the head.
    fn add_unrewritten(&mut self, skipped: &[Skipped]) {
        for files in skipped.iter().filter(|it| !it.is_any(&LEFT_FOR_LATER)) {
            for path in &files.examples {
                self.add(HolderKind::File, path, true, &files.detail);
            }
            self.unnamed += files.files.saturating_sub(files.examples.len() as u64);
        }
    }

    fn add_versions(&mut self, versions: &Versions, is_late: bool) {
        for name in &versions.names {
            let detail = "the bucket keeps it until a lifecycle rule, or someone, deletes it";
            self.add(HolderKind::BucketVersion, name, is_late, detail);
        }
        self.unnamed += versions.count - versions.names.len() as u64;
    }
}

/// Lists the old versions in the table's locations that were written, and replaced, by these times.
async fn list_versions(work: &Work<'_>, written_ms: i64, replaced_ms: i64) -> Result<Versions> {
    let mut versions = Versions {
        listed_ms: work.context.now_ms(),
        ..Versions::default()
    };
    for folder in TableLocations::of(&work.table.config).folders() {
        let mut pages = work.context.store.old_versions(folder);
        while let Some(page) = pages.try_next().await? {
            work.context.check_cancelled()?;
            for version in page {
                let may_hold = version.written_ms <= written_ms.saturating_add(CLOCK_SKEW_MS)
                    && version.replaced_ms <= replaced_ms.saturating_add(CLOCK_SKEW_MS)
                    && !is_metadata_file(&version.name);
                if !may_hold {
                    continue;
                }
                versions.count += 1;
                if versions.names.len() < MAX_NAMED_VERSIONS {
                    let location = join(folder, &version.name);
                    let id = version.version_id;
                    versions.names.push(format!("{location}?versionId={id}"));
                }
            }
        }
    }
    Ok(versions)
}

/// Gives no versions in the place of a listing that the store refused, and notes the refusal.
fn unless_refused(listed: Result<Versions>, refusal: &mut Option<String>) -> Result<Versions> {
    *refusal = None;
    match listed {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::AccessDenied | ErrorKind::Unsupported
            ) =>
        {
            *refusal = Some(error.to_string());
            Ok(Versions::default())
        }
        listed => listed,
    }
}

/// Takes from a set the files that are gone, until a few have been found that may not be.
async fn forget_those_gone(work: &Work<'_>, paths: &mut BTreeSet<String>) -> Result<()> {
    let mut stored = 0;
    for path in paths.clone() {
        if stored == MAX_FILES_FOUND || (stored > 0 && work.context.is_past_deadline()) {
            break;
        }
        match work.context.store.get_tail(&path, 1).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                paths.remove(&path);
            }
            Err(error) if error.is_transient() => return Err(error),
            _ => stored += 1,
        }
    }
    Ok(())
}

fn deadline_ms(work: &Work<'_>, batch: &Batch) -> Option<i64> {
    let within_ms = AgeOrOff::millis(work.options.erase_within)?;
    Some(batch.deleted_ms.saturating_add(within_ms))
}

fn describe(batch: &Batch, deadline_ms: Option<i64>) -> Deletion {
    Deletion {
        snapshot_id: batch.snapshot_id.map(|id| id.to_string()),
        deleted_at: format_rfc3339(batch.deleted_ms),
        evidence: batch.evidence,
        rewritten_at: match &batch.stage {
            Stage::Rewritten(rewritten) => Some(format_rfc3339(rewritten.finished_ms)),
            Stage::Waiting | Stage::Rewriting(_) => None,
        },
        deadline: deadline_ms.map(format_rfc3339),
    }
}

async fn unchecked(work: &Work<'_>, ledger: &Ledger) -> Result<Vec<String>> {
    let mut sentences = Vec::from(UNCHECKED.map(str::to_owned));
    if let Some(refusal) = &ledger.versions_refusal {
        sentences.push(format!(
            "The bucket's old versions could not be listed: {refusal}."
        ));
    }
    if KeptFiles::load(work).await?.has_overflowed {
        sentences.push("Expiry has kept more imported files than it could list.".to_owned());
    }
    if path_of(&work.table.config.location).is_ok() {
        sentences.push("On disk, an emptied partition's folder stays, under its name.".to_owned());
    }
    if Layout::new(&work.table.config).is_ok_and(|layout| !layout.variant_ids.is_empty()) {
        sentences.push(
            "The name of a variant's shredded field can stay in the schema of a file that has no \
             row with it."
                .to_owned(),
        );
    }
    for (name, reference) in &work.table.refs {
        if reference.is_branch() && name != work.branch() {
            sentences.push(format!(
                "Rows that were deleted only on the branch {name} are not tracked."
            ));
        }
    }
    Ok(sentences)
}
