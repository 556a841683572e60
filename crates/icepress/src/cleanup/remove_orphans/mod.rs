//! Orphan removal: deletes the old objects in a table's location that its metadata does not reach.
//!
//! The whole location is listed, and every guard passed, before the first is deleted.

use std::time::Duration;

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::deleter::DeletionQueue;
use super::evidence::{self, Evidence};
use super::guards::{self, stop};
use super::reachable::{PathMatch, ReachableFiles, read_manifests};
use super::retention::checkpoint_age_ms;
use super::{Ended, Work};
use crate::report::{DeadFile, Reason, SkipReason};
use crate::runtime::error::{ErrorKind, Result};
use crate::spec::config::TableConfig;
use crate::spec::manifest::ManifestFile;
use crate::spec::metadata::owner::is_metadata_of_another_format;
use crate::spec::metadata::table_locations::{is_metadata_file, is_path_based, metadata_version};
use crate::store::{Address, Listed, file_name, join};

const CHECKPOINT: &str = "orphans.json";
pub(crate) const DEFAULT_AGE: Duration = Duration::from_hours(72);
const DEFAULT_INTERVAL: Duration = Duration::from_hours(24);
/// An older listing says too little about what is there now.
const MAX_JOB_AGE_MS: i64 = 3 * 86_400_000;
/// More orphans than this, if they are also over half of the objects, suggest a mistake.
const MASS_DELETION_FILES: u64 = 1000;
const MAX_STRAY_METADATA: usize = 32;
/// The guards that read every other table hold for this long.
const GUARD_AGE_MS: i64 = 3_600_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Checkpoint<J = OrphanScan> {
    /// When the last job that ended was started, even if a guard ended it.
    last_started_ms: Option<i64>,
    job: Option<J>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct OrphanScan {
    started_ms: i64,
    terms: ScanSettings,
    reach: ReachableFiles,
    /// The name at which the listing stopped.
    after: Option<String>,
    is_listed: bool,
    /// Of each way of naming them, the highest-numbered metadata files that the table does not remember, highest first.
    stray_metadata: Vec<(u64, String)>,
    /// When the guards that read other tables last passed.
    guarded_ms: Option<i64>,
    objects: u64,
    /// Whether any of them is a file of the table.
    #[serde(default)]
    has_own_files: bool,
    orphans: u64,
    sweep: DeletionQueue,
}

/// What a job was started under. With other terms, it starts again.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct ScanSettings {
    location: String,
    age_ms: i64,
    flink_age_ms: i64,
    #[serde(default)]
    removes_unknown_files: bool,
}

pub(super) async fn run(work: &mut Work<'_>, only_if_due: bool) -> Result<Ended> {
    work.check_deletion_is_allowed()?;
    let age = work.options.orphans_older_than.unwrap_or(DEFAULT_AGE);
    work.options.check_orphan_age()?;
    let (now_ms, location) = (
        work.context.now_ms(),
        work.table.definition.location.clone(),
    );
    let terms = ScanSettings {
        location,
        age_ms: age.as_millis() as i64,
        flink_age_ms: checkpoint_age_ms(&work.options),
        removes_unknown_files: work.options.remove_unknown_files == Some(true),
    };
    let mut checkpoint: Checkpoint = work.recall(CHECKPOINT).await?.unwrap_or_default();
    if let Some(stale) = checkpoint
        .job
        .take_if(|job| job.terms != terms || now_ms - job.started_ms > MAX_JOB_AGE_MS)
    {
        stale.sweep.abandon(work).await;
    }
    // A little short of the interval, or an hourly schedule would slip by an hour each day.
    let interval_ms = work
        .options
        .orphans_interval
        .unwrap_or(DEFAULT_INTERVAL)
        .as_millis() as i64
        / 50
        * 49;
    let is_overridden = work.options.allow_mass_deletion == Some(true);
    if only_if_due
        && !is_overridden
        && checkpoint.job.is_none()
        && checkpoint
            .last_started_ms
            .is_some_and(|last| (0..interval_ms).contains(&(now_ms - last)))
    {
        return Ok(Ended::Idle(
            "The next look for orphans is not due yet (orphans-interval).".to_owned(),
        ));
    }

    let mut job = checkpoint.job.take().unwrap_or_else(|| OrphanScan {
        started_ms: now_ms,
        terms,
        sweep: DeletionQueue::new(work.context),
        ..OrphanScan::default()
    });
    let was_listed = job.is_listed;
    let mut outcome = job.find_orphans(work).await;
    if matches!(outcome, Ok(true)) && job.orphans > 0 {
        if !was_listed {
            // A step that is killed from here on does not cost the listing.
            work.save(
                CHECKPOINT,
                &Checkpoint {
                    last_started_ms: checkpoint.last_started_ms,
                    job: Some(&job),
                },
            )
            .await?;
        }
        outcome = if was_listed || !work.context.is_past_deadline() {
            job.delete_orphans(work).await
        } else {
            Ok(false)
        };
    }
    match &outcome {
        Ok(false) => checkpoint.job = Some(job),
        // The next step goes on from the last checkpoint.
        Err(error) if matches!(error.kind(), ErrorKind::Transient | ErrorKind::Cancelled) => {
            return Err(error.clone());
        }
        Ok(true) | Err(_) => {
            checkpoint.last_started_ms = Some(job.started_ms);
            job.sweep.abandon(work).await;
        }
    }
    work.save(CHECKPOINT, &checkpoint).await?;
    Ok(if outcome? {
        Ended::Finished
    } else {
        Ended::Interrupted
    })
}

impl OrphanScan {
    /// Gives false if the deadline came first.
    async fn find_orphans(&mut self, work: &mut Work<'_>) -> Result<bool> {
        if !self.is_listed {
            if self.after.is_none() {
                guards::check_location(work, false).await?;
            }
            if !self.reach.extend(work.context, &work.table).await? {
                return Ok(false);
            }
            self.is_listed = self.list(work).await?;
            self.sweep.flush(work).await?;
        }
        Ok(self.is_listed)
    }

    /// The same.
    async fn delete_orphans(&mut self, work: &mut Work<'_>) -> Result<bool> {
        let now_ms = work.context.now_ms();
        if self
            .guarded_ms
            .is_none_or(|guarded_ms| !(0..GUARD_AGE_MS).contains(&(now_ms - guarded_ms)))
        {
            guards::check_location(work, true).await?;
            work.refresh().await?;
            guards::check_no_other_catalog(work, &self.stray_metadata).await?;
            self.guarded_ms = Some(now_ms);
        }
        // A location with none of the table's files in it may well be someone else's folder.
        let is_suspect =
            self.orphans > MASS_DELETION_FILES.max(self.objects / 2) || !self.has_own_files;
        if is_suspect && work.options.allow_mass_deletion != Some(true) {
            let (orphans, objects) = (self.orphans, self.objects);
            let sign = match self.has_own_files {
                true => format!("{orphans} of the {objects} objects look orphaned"),
                false => format!(
                    "the table's location, {}, holds none of its files, so all in it look orphaned",
                    self.terms.location
                ),
            };
            let cause =
                format!("{sign}; if a dry run shows that they are, give allow-mass-deletion");
            // A dry run is how to find out, so it goes on to list them.
            if !work.is_dry_run() {
                return Err(stop(cause));
            }
            self.sweep.run(work, &mut self.reach).await?;
            return Err(stop(cause));
        }
        self.sweep.run(work, &mut self.reach).await
    }

    async fn list(&mut self, work: &mut Work<'_>) -> Result<bool> {
        let (context, location, after) = (
            work.context,
            self.terms.location.clone(),
            self.after.clone(),
        );
        // Flink stages its manifests in one of these, which may lie elsewhere while the files that they name lie here.
        let staging_folders = ["flink.manifests.location", "write.metadata.path"]
            .iter()
            .filter_map(|key| work.table.definition.property(key));
        for folder in staging_folders.filter(|folder| {
            after.is_none()
                && Address::of(folder)
                    .within(&Address::of(&location))
                    .is_none()
        }) {
            let mut pages = context.store.list(folder, None);
            while let Some(page) = pages.try_next().await? {
                self.spare_staged_files(work, folder, &page).await?;
            }
        }
        let evidence = Evidence::new(&work.table.definition, &work.options);
        let (mut pages, mut has_worked) = (context.store.list(&location, after.as_deref()), false);
        while let Some(page) = pages.try_next().await? {
            context.check_cancelled()?;
            if std::mem::replace(&mut has_worked, true) && context.is_past_deadline() {
                return Ok(false);
            }
            self.spare_staged_files(work, &location, &page).await?;
            let metadata = page
                .iter()
                .filter(|object| is_metadata_file(&object.name))
                .map(|object| (join(&location, &object.name), object.bytes));
            let unknown: Vec<_> = metadata
                .filter(|(file, _)| self.reach.path_match(file) != Some(PathMatch::Same))
                .collect();
            guards::check_metadata_files(work, &unknown).await?;
            self.stray_metadata.extend(
                unknown
                    .into_iter()
                    .filter_map(|(file, _)| Some((metadata_version(&file)?, file))),
            );
            self.keep_highest_strays();
            for object in page {
                self.judge(work, &evidence, &object).await?;
                self.after = Some(object.name);
            }
        }
        Ok(true)
    }

    fn keep_highest_strays(&mut self) {
        self.stray_metadata.sort_by(|a, b| b.cmp(a));
        let (path_based, others): (Vec<_>, Vec<_>) = self
            .stray_metadata
            .drain(..)
            .partition(|(_, file)| is_path_based(file));
        self.stray_metadata
            .extend(others.into_iter().take(MAX_STRAY_METADATA));
        self.stray_metadata
            .extend(path_based.into_iter().take(MAX_STRAY_METADATA));
    }

    async fn judge(
        &mut self,
        work: &mut Work<'_>,
        evidence: &Evidence,
        object: &Listed,
    ) -> Result<()> {
        let path = join(&self.terms.location, &object.name);
        self.objects += 1;
        work.report.objects_listed += 1;
        if is_metadata_of_another_format(&object.name) {
            return Err(stop(format!(
                "another table, of another format, lies inside the table's location: {path}"
            )));
        }
        if is_never_an_orphan(&work.table.definition, &object.name) {
            return Ok(());
        }
        let path_match = self.reach.path_match(&path);
        self.has_own_files |=
            matches!(path_match, Some(PathMatch::Same | PathMatch::OtherSpelling));
        let (reason, detail) = match (path_match, object.modified_ms) {
            (Some(PathMatch::Same), _) => return Ok(()),
            (Some(PathMatch::OtherOrigin), _) => {
                return Err(stop(format!(
                    "the metadata names the path of {path} under another scheme or authority"
                )));
            }
            (Some(_), _) => (
                SkipReason::Ambiguous,
                "it could be another spelling of a file that the table needs",
            ),
            (None, _) if !evidence.allows(&path) => evidence::UNKNOWN_FILE,
            (None, None) => {
                return Err(stop(format!("the modification time of {path} is unknown")));
            }
            (None, Some(modified_ms)) if self.started_ms - modified_ms <= self.terms.age_ms => (
                SkipReason::TooRecent,
                "it may belong to a write in progress",
            ),
            (None, Some(_)) => {
                self.orphans += 1;
                return self
                    .sweep
                    .add(
                        work,
                        DeadFile {
                            path,
                            reason: Reason::Orphan,
                            bytes: object.bytes,
                        },
                    )
                    .await;
            }
        };
        work.report
            .skip(reason, || detail.to_owned(), &path, object.bytes);
        Ok(())
    }

    /// Flink writes manifests at each checkpoint that only its saved state refers to. The sweep asks
    /// again what is reached, so their files are spared even if they were listed earlier.
    async fn spare_staged_files(
        &mut self,
        work: &Work<'_>,
        folder: &str,
        page: &[Listed],
    ) -> Result<()> {
        let is_young = |object: &&Listed| {
            object
                .modified_ms
                .is_none_or(|modified_ms| self.started_ms - modified_ms <= self.terms.flink_age_ms)
        };
        let staged = page
            .iter()
            .filter(is_young)
            .filter(|object| is_staged_by_flink(file_name(&object.name)));
        let staged = staged
            .map(|object| ManifestFile {
                path: join(folder, &object.name),
                ..ManifestFile::default()
            })
            .collect();
        let mut manifests = read_manifests(work.context, staged);
        while let Some((listed, files)) = manifests.next().await? {
            match files {
                Ok(files) => files
                    .iter()
                    .map(|file| &file.path)
                    .chain([&listed.path])
                    .for_each(|path| self.reach.add(path)),
                // Flink has just committed it, and the table now has its files.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
                Err(error) => {
                    return Err(stop(format!(
                        "a manifest that Flink staged cannot be read: {error}"
                    )));
                }
            }
        }
        Ok(())
    }
}

/// Hidden files, folder markers and the version hint are not the table's to judge.
fn is_never_an_orphan(table: &TableConfig, name: &str) -> bool {
    let is_partition = |part: &str| {
        let field = part.split_once('=').map(|(field, _)| field);
        table
            .specs
            .iter()
            .flat_map(|spec| &spec.fields)
            .any(|known| Some(known.name.as_str()) == field)
    };
    let (folders, file) = name.rsplit_once('/').unwrap_or(("", name));
    let is_hidden = file.starts_with(['_', '.'])
        || folders
            .split('/')
            .any(|part| part.starts_with(['_', '.']) && !is_partition(part));
    is_hidden || file.is_empty() || file.ends_with("_$folder$") || file == "version-hint.text"
}

/// `<job id>-<operator id>-<subtask>-<attempt>-<checkpoint>-<count>.avro`. Old versions have no operator
/// id, and some add a suffix.
fn is_staged_by_flink(name: &str) -> bool {
    let Some((job, rest)) = name
        .strip_suffix(".avro")
        .and_then(|stem| stem.split_once('-'))
    else {
        return false;
    };
    let is_number =
        |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let has_counters = rest
        .split('-')
        .collect::<Vec<_>>()
        .windows(4)
        .any(|parts| parts.iter().all(is_number));
    job.len() == 32 && job.bytes().all(|byte| byte.is_ascii_hexdigit()) && has_counters
}
