//! Decides, file by file, what needs work. The rules and their names are those of Iceberg Java.

use std::collections::HashSet;
use std::sync::Arc;

use crate::compaction::model::Settings;
use crate::compaction::sort::KeyRange;
use crate::data::deletes::DeleteIndex;
use crate::data::read::is_readable;
use crate::expr::filter::Filter;
use crate::report::{Report, SkipReason};
use crate::runtime::units::format_size;
use crate::spec::config::TableConfig;
use crate::spec::manifest::ManifestEntry;

pub(super) struct Candidate {
    pub entry: ManifestEntry,
    pub is_badly_sized: bool,
    /// It is worth rewriting even alone.
    pub is_urgent: bool,
    /// It keeps equality deletes alive that are due to be retired.
    pub holds_equality_deletes: bool,
    pub has_deletes_to_merge: bool,
    /// Where its rows lie, if they are to be in some order.
    pub extent: Option<Arc<KeyRange>>,
    pub overlaps_badly: bool,
}

pub(super) struct Selector<'a> {
    pub table: &'a TableConfig,
    pub settings: &'a Settings,
    pub deletes: &'a DeleteIndex,
    pub filter: Option<Filter>,
    /// Why no file of this table can be rewritten, if none can.
    pub unwritable: Option<String>,
    /// The snapshots of this run's earlier rounds.
    pub own_snapshots: HashSet<i64>,
    pub understood_specs: Vec<i32>,
}

impl Candidate {
    pub(super) fn is_packable(&self) -> bool {
        self.is_badly_sized || self.is_urgent || self.overlaps_badly
    }
}

impl Selector<'_> {
    /// The work that a file needs. If it gets none, `report` is told why.
    pub(super) fn select(
        &self,
        entry: &ManifestEntry,
        extent: Option<Arc<KeyRange>>,
        report: &mut Report,
    ) -> Option<Candidate> {
        let (file, settings) = (&entry.file, self.settings);
        if self
            .filter
            .as_ref()
            .is_some_and(|filter| !filter.may_match(self.table, file))
        {
            report.skip(
                SkipReason::FilteredOut,
                || "no row can satisfy the where condition".to_owned(),
                &file.path,
                file.bytes(),
            );
            return None;
        }
        let is_badly_sized = self.is_too_small(entry) || self.is_too_large(entry);
        let is_urgent = self.is_requested(entry)
            || self.is_in_other_spec(entry)
            || self.has_many_deletes(entry)
            || self.has_many_deleted_rows(entry);
        let holds_equality_deletes = self.holds_piled_equality_deletes(entry);
        let has_deletes_to_merge = self.has_scattered_position_deletes(entry);
        // Whether a file overlaps others shows only once all are known.
        if !(extent.is_some()
            || is_badly_sized
            || is_urgent
            || holds_equality_deletes
            || has_deletes_to_merge)
        {
            let (min, max) = (settings.min_file_size, settings.max_file_size);
            let rule = || {
                format!(
                    "already between min-file-size-bytes ({}) and max-file-size-bytes ({})",
                    format_size(min),
                    format_size(max)
                )
            };
            report.skip(SkipReason::WellSized, rule, &file.path, file.bytes());
            return None;
        }
        if let Some((reason, detail)) = self.obstacle(entry) {
            report.skip(reason, || detail, &file.path, file.bytes());
            return None;
        }
        Some(Candidate {
            entry: entry.clone(),
            is_badly_sized,
            is_urgent,
            holds_equality_deletes,
            has_deletes_to_merge,
            extent,
            overlaps_badly: false,
        })
    }

    fn is_too_small(&self, entry: &ManifestEntry) -> bool {
        entry.file.bytes() < self.settings.min_file_size
    }

    fn is_too_large(&self, entry: &ManifestEntry) -> bool {
        entry.file.bytes() > self.settings.max_file_size
    }

    fn is_requested(&self, entry: &ManifestEntry) -> bool {
        self.settings.rewrite_all && !self.own_snapshots.contains(&entry.snapshot_id)
    }

    fn is_in_other_spec(&self, entry: &ManifestEntry) -> bool {
        self.settings
            .output_spec_id
            .is_some_and(|id| id != entry.file.partition.spec_id)
    }

    fn has_many_deletes(&self, entry: &ManifestEntry) -> bool {
        let count =
            || (self.deletes.positional(entry).len() + self.deletes.equality(entry).count()) as u64;
        self.settings
            .delete_file_threshold
            .is_some_and(|threshold| count() >= threshold)
    }

    /// Only deletes that are for this one file say how many of its rows they remove.
    fn has_many_deleted_rows(&self, entry: &ManifestEntry) -> bool {
        let deletes = self
            .deletes
            .positional(entry)
            .into_iter()
            .map(|number| &self.deletes.entries[number].file);
        let deleted: u64 = deletes
            .filter(|delete| delete.referenced_data_file().is_some())
            .map(|delete| delete.rows())
            .sum();
        deleted > 0
            && deleted as f64 >= self.settings.delete_ratio_threshold * entry.file.rows() as f64
    }

    /// Judged for the whole partition, since a delete file goes only when every file that it may
    /// match is dealt with at once.
    fn holds_piled_equality_deletes(&self, entry: &ManifestEntry) -> bool {
        let threshold = self.settings.equality_delete_file_threshold as usize;
        self.deletes
            .equality_in(&entry.file.partition)
            .take(threshold)
            .count()
            >= threshold
            && self.deletes.equality(entry).next().is_some()
    }

    fn has_scattered_position_deletes(&self, entry: &ManifestEntry) -> bool {
        let threshold = self.settings.min_input_files.max(2) as usize;
        let applicable = self.deletes.positional(entry);
        let own = applicable
            .iter()
            .filter(|&&number| {
                self.deletes.entries[number]
                    .file
                    .referenced_data_file()
                    .is_some()
            })
            .count();
        own >= threshold
            || own < applicable.len()
                && self.deletes.shared(&entry.file.partition).len() >= threshold
    }

    /// Why a file cannot be rewritten exactly, if the metadata shows it.
    fn obstacle(&self, entry: &ManifestEntry) -> Option<(SkipReason, String)> {
        let file = &entry.file;
        let deletes = self
            .deletes
            .positional(entry)
            .into_iter()
            .chain(self.deletes.equality(entry));
        let mut involved = deletes
            .map(|number| &self.deletes.entries[number].file)
            .chain([file]);
        let unreadable = involved
            .clone()
            .find(|file| !is_readable(file) && !file.is_deletion_vector());
        Some(if let Some(cause) = &self.unwritable {
            (SkipReason::UnsupportedSchema, cause.clone())
        } else if let Some(provider) = self.table.property("write.location-provider.impl") {
            (
                SkipReason::LocationProvider,
                format!("only {provider} (write.location-provider.impl) knows where new files go"),
            )
        } else if let Some(other) = unreadable {
            (
                SkipReason::UnsupportedFormat,
                format!("icepress cannot read the format {}", other.format),
            )
        } else if involved.any(|file| file.key_metadata.is_some()) {
            (
                SkipReason::Encrypted,
                "icepress cannot read encrypted files".to_owned(),
            )
        } else if !self.understood_specs.contains(&file.partition.spec_id) {
            (
                SkipReason::UnknownTransform,
                format!(
                    "partition spec {} has a transform that icepress does not know",
                    file.partition.spec_id
                ),
            )
        } else if file.record_count < 0 {
            (
                SkipReason::UnknownRowCount,
                "the manifest gives no row count, so a rewrite could not be checked".to_owned(),
            )
        } else {
            (
                SkipReason::InconsistentDeletes,
                self.deletes.fault(entry)?.to_owned(),
            )
        })
    }
}
