//! One scan of a table's location: the listing, the guards, and the deletion of what was found.
//!
//! A scan may take several steps. Between them it is stored in the checkpoint, so the names under
//! which its fields are stored must not change.

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::flink;
use super::judgement::{Criteria, Verdict, judge_listed_object};
use crate::cleanup::completion::Completion;
use crate::cleanup::deleter::{DeletionQueue, KeepReason};
use crate::cleanup::evidence::Evidence;
use crate::cleanup::guards::{self, StrayMetadata, orphan_refusal};
use crate::cleanup::neighbours::NeighbourFolders;
use crate::cleanup::reachable::{PathMatch, ReachableFiles, read_manifests};
use crate::cleanup::work::Work;
use crate::context::Context;
use crate::report::{DeadFile, Reason};
use crate::runtime::error::{ErrorKind, Result};
use crate::spec::manifest::ManifestFile;
use crate::spec::metadata::table_locations::{is_metadata_file, is_path_based, metadata_version};
use crate::store::{Address, Listed, file_name, join};

const HOUR_MS: i64 = 3_600_000;
/// An older listing says too little about what is there now.
const MAX_SCAN_AGE_MS: i64 = 72 * HOUR_MS;
/// The guards that read every other table hold for this long.
const GUARD_AGE_MS: i64 = HOUR_MS;
/// More orphans than this, if they are also over half of the objects, suggest a mistake.
const MASS_DELETION_FILES: u64 = 1000;
/// How many stray metadata files are remembered, of each way of naming them.
const MAX_STRAY_METADATA: usize = 32;

/// The progress of one scan.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct OrphanScan {
    started_ms: i64,
    #[serde(rename = "terms")]
    settings: ScanSettings,
    /// The files that the table needs, and those that Flink has staged.
    #[serde(rename = "reach")]
    reachable: ReachableFiles,
    /// The name at which the listing stopped.
    after: Option<String>,
    is_listed: bool,
    /// The version and location of the highest-numbered metadata files that the table does not
    /// remember. Within each way of naming them, the highest comes first.
    stray_metadata: Vec<(u64, String)>,
    /// When the guards that read other tables last passed.
    guarded_ms: Option<i64>,
    /// How many objects have been listed.
    objects: u64,
    /// Whether any listed object is a file of the table.
    #[serde(default)]
    has_own_files: bool,
    /// How many listed objects were judged to be orphans.
    orphans: u64,
    /// The orphans that wait to be deleted.
    #[serde(rename = "sweep")]
    queue: DeletionQueue,
}

/// The settings under which a scan was started. If they change, it starts again.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ScanSettings {
    /// The table's location.
    pub location: String,
    /// An orphan is older than this.
    pub age_ms: i64,
    /// A manifest that Flink staged is spared until it is older than this.
    pub flink_age_ms: i64,
    #[serde(default)]
    pub removes_unknown_files: bool,
}

impl OrphanScan {
    pub(super) fn new(context: &Context, settings: ScanSettings, now_ms: i64) -> Self {
        Self {
            started_ms: now_ms,
            settings,
            queue: DeletionQueue::new(context),
            ..Self::default()
        }
    }

    pub(super) fn started_ms(&self) -> i64 {
        self.started_ms
    }

    /// Whether the whole location has been listed.
    pub(super) fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub(super) fn has_orphans(&self) -> bool {
        self.orphans > 0
    }

    /// Whether the scan must start again, because it had other settings or is too old.
    pub(super) fn is_stale(&self, settings: &ScanSettings, now_ms: i64) -> bool {
        self.settings != *settings || now_ms - self.started_ms > MAX_SCAN_AGE_MS
    }

    /// Ends the scan. Any orphans that it has not deleted stay.
    pub(super) async fn abandon(self, work: &Work<'_>) {
        self.queue.abandon(work).await;
    }

    /// Lists what is left of the location, and queues its orphans, until the deadline.
    pub(super) async fn find_orphans(&mut self, work: &mut Work<'_>) -> Result<Completion> {
        if self.is_listed {
            return Ok(Completion::Complete);
        }
        if self.after.is_none() {
            guards::check_location(work, NeighbourFolders::FromCatalog).await?;
        }

        let reading = self.reachable.extend(work.context, &work.table).await?;
        if reading != Completion::Complete {
            return Ok(Completion::DeadlineCameFirst);
        }
        if self.after.is_none() {
            self.spare_files_staged_elsewhere(work).await?;
        }

        let listing = self.list_location(work).await?;
        self.is_listed = listing == Completion::Complete;
        self.queue.flush(work).await?;
        Ok(listing)
    }

    /// Deletes the queued orphans until the deadline, if the guards allow it.
    pub(super) async fn delete_orphans(&mut self, work: &mut Work<'_>) -> Result<Completion> {
        self.check_other_tables(work).await?;

        let allows_mass_deletion = work.options.allow_mass_deletion == Some(true);
        if !allows_mass_deletion && let Some(sign) = self.sign_of_a_mistake() {
            // A dry run is how to find out, so it goes on to list the files.
            if work.is_dry_run() {
                // The refusal follows, however far the list came.
                let _ = self.queue.run(work, &mut self.reachable).await?;
            }
            return Err(orphan_refusal(format!(
                "{sign}; if a dry run shows that they are, give allow-mass-deletion"
            )));
        }

        self.queue.run(work, &mut self.reachable).await
    }

    /// Runs the guards that read other tables' metadata, unless they have passed lately.
    async fn check_other_tables(&mut self, work: &mut Work<'_>) -> Result<()> {
        let now_ms = work.context.now_ms();
        if let Some(guarded_ms) = self.guarded_ms
            && (0..GUARD_AGE_MS).contains(&(now_ms - guarded_ms))
        {
            return Ok(());
        }

        guards::check_location(work, NeighbourFolders::FromCatalogAndMetadata).await?;
        work.refresh().await?;
        guards::check_no_other_catalog(work, &self.stray_metadata).await?;
        self.guarded_ms = Some(now_ms);
        Ok(())
    }

    /// Says why the listing as a whole is not to be trusted, if it is not.
    fn sign_of_a_mistake(&self) -> Option<String> {
        // A location with none of the table's files in it may well be someone else's folder.
        if !self.has_own_files {
            return Some(format!(
                "the table's location, {}, holds none of its files, so all in it look orphaned",
                self.settings.location
            ));
        }
        if self.orphans > MASS_DELETION_FILES && self.orphans > self.objects / 2 {
            return Some(format!(
                "{} of the {} objects look orphaned",
                self.orphans, self.objects
            ));
        }
        None
    }

    /// Lists the location from where the last step stopped, and judges each object, until the
    /// deadline.
    async fn list_location(&mut self, work: &mut Work<'_>) -> Result<Completion> {
        let context = work.context;
        let location = self.settings.location.clone();
        let after = self.after.clone();
        let evidence = Evidence::new(&work.table.config, &work.options);

        // The deadline counts only after a page, so that every step gets further.
        let mut has_progressed = false;
        let mut pages = context.store.list(&location, after.as_deref());
        while let Some(page) = pages.try_next().await? {
            context.check_cancelled()?;
            if has_progressed && context.is_past_deadline() {
                return Ok(Completion::DeadlineCameFirst);
            }

            self.spare_staged_files(work, &location, &page).await?;
            self.check_stray_metadata(work, &page).await?;
            for object in page {
                self.take_in(work, &evidence, &object).await?;
                self.after = Some(object.name);
            }
            has_progressed = true;
        }
        Ok(Completion::Complete)
    }

    /// Counts a listed object, and acts on the verdict of [`judge_listed_object`].
    async fn take_in(
        &mut self,
        work: &mut Work<'_>,
        evidence: &Evidence,
        object: &Listed,
    ) -> Result<()> {
        self.objects += 1;
        work.report.objects_listed += 1;

        let path = join(&self.settings.location, &object.name);
        let criteria = Criteria {
            table: &work.table.config,
            reachable: &self.reachable,
            evidence,
            started_ms: self.started_ms,
            age_ms: self.settings.age_ms,
        };
        match judge_listed_object(object, &path, &criteria) {
            Verdict::Stop(cause) => return Err(orphan_refusal(cause.explain(&path))),
            Verdict::Exempt => {}
            Verdict::Needed => self.has_own_files = true,
            Verdict::NeededUnderOtherSpelling => {
                self.has_own_files = true;
                KeepReason::Ambiguous.add_to(&mut work.report, &path, object.bytes);
            }
            Verdict::Keep(reason) => reason.add_to(&mut work.report, &path, object.bytes),
            Verdict::Orphan => {
                self.orphans += 1;
                let orphan = DeadFile {
                    path,
                    reason: Reason::Orphan,
                    bytes: object.bytes,
                };
                self.queue.add(work, orphan).await?;
            }
        }
        Ok(())
    }

    /// Checks the UUID of each metadata file of a page that the table does not remember, and notes
    /// the file for [`guards::check_no_other_catalog`].
    async fn check_stray_metadata(&mut self, work: &Work<'_>, page: &[Listed]) -> Result<()> {
        let mut strays = Vec::new();
        for object in page {
            if !is_metadata_file(&object.name) {
                continue;
            }
            let location = join(&self.settings.location, &object.name);
            if self.reachable.path_match(&location) != Some(PathMatch::Same) {
                strays.push(StrayMetadata {
                    location,
                    bytes: object.bytes,
                });
            }
        }
        guards::check_metadata_files(work, &strays).await?;

        for stray in strays {
            if let Some(version) = metadata_version(&stray.location) {
                self.stray_metadata.push((version, stray.location));
            }
        }
        self.keep_highest_strays();
        Ok(())
    }

    fn keep_highest_strays(&mut self) {
        let mut strays = std::mem::take(&mut self.stray_metadata);
        strays.sort();
        strays.reverse();

        let (mut path_based, mut others): (Vec<_>, Vec<_>) = strays
            .into_iter()
            .partition(|(_, file)| is_path_based(file));
        others.truncate(MAX_STRAY_METADATA);
        path_based.truncate(MAX_STRAY_METADATA);

        self.stray_metadata.extend(others);
        self.stray_metadata.extend(path_based);
    }

    /// Flink may stage its manifests outside the location, while the files that they name lie
    /// inside it. This lists such folders, and spares those files.
    async fn spare_files_staged_elsewhere(&mut self, work: &Work<'_>) -> Result<()> {
        for key in flink::MANIFEST_FOLDER_KEYS {
            let Some(folder) = work.table.config.property(key) else {
                continue;
            };
            let location = Address::of(&self.settings.location);
            if Address::of(folder).within(&location).is_some() {
                continue;
            }

            let mut pages = work.context.store.list(folder, None);
            while let Some(page) = pages.try_next().await? {
                self.spare_staged_files(work, folder, &page).await?;
            }
        }
        Ok(())
    }

    /// Marks as reachable the manifests of a page that Flink has staged, and the files that they
    /// name. The deleter asks again what is reachable, so a file is spared even if it was listed
    /// before its manifest.
    async fn spare_staged_files(
        &mut self,
        work: &Work<'_>,
        folder: &str,
        page: &[Listed],
    ) -> Result<()> {
        let mut staged = Vec::new();
        for object in page {
            let may_be_young = match object.modified_ms {
                Some(modified_ms) => self.started_ms - modified_ms <= self.settings.flink_age_ms,
                None => true,
            };
            if may_be_young && flink::is_staged_manifest(file_name(&object.name)) {
                staged.push(ManifestFile {
                    path: join(folder, &object.name),
                    ..ManifestFile::default()
                });
            }
        }

        let mut manifests = read_manifests(work.context, staged);
        while let Some((manifest, read)) = manifests.next().await? {
            let files = match read {
                Ok(files) => files,
                Err(error) => match error.kind() {
                    // Flink has just committed the manifest, and the table has its files.
                    ErrorKind::NotFound => continue,
                    ErrorKind::Transient => return Err(error),
                    _ => {
                        return Err(orphan_refusal(format!(
                            "a manifest that Flink staged cannot be read: {error}"
                        )));
                    }
                },
            };
            for file in &files {
                self.reachable.add(&file.path);
            }
            self.reachable.add(&manifest.path);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_suspect(orphans: u64, objects: u64) -> bool {
        let scan = OrphanScan {
            orphans,
            objects,
            has_own_files: true,
            ..OrphanScan::default()
        };
        scan.sign_of_a_mistake().is_some()
    }

    #[test]
    fn orphans_are_suspect_when_over_a_thousand_and_over_half() {
        assert!(!is_suspect(1000, 1001));
        assert!(is_suspect(1001, 1002));
        assert!(!is_suspect(2000, 4000));
        assert!(is_suspect(2001, 4000));
    }

    #[test]
    fn one_orphan_is_suspect_in_a_location_with_none_of_the_tables_files() {
        let scan = OrphanScan {
            orphans: 1,
            objects: 10,
            has_own_files: false,
            ..OrphanScan::default()
        };
        let sign = scan.sign_of_a_mistake().unwrap();
        assert!(sign.contains("holds none of its files"), "{sign}");
    }
}
