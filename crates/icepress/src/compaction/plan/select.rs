//! Decides, file by file, what needs work. The rules and their names are those of Iceberg Java.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use super::holders::Holdings;
use super::target::Target;
use crate::compaction::model::{Purpose, Settings};
use crate::compaction::sort::KeyRange;
use crate::data::deletes::{DeleteIndex, EqualitySubset};
use crate::data::read::is_readable;
use crate::expr::filter::Filter;
use crate::report::{Report, SkipReason};
use crate::runtime::units::format_size;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, DataFile, ManifestEntry};

/// A data file that may be worth working on, and the reasons why.
pub(super) struct Candidate {
    pub entry: ManifestEntry,
    /// Whether the file is too small or too large.
    pub is_badly_sized: bool,
    /// Whether the file is worth rewriting even with no other to merge it with.
    pub qualifies_alone: bool,
    pub equality: EqualityWork,
    /// Whether the file's position deletes are scattered over too many delete files.
    pub has_deletes_to_merge: bool,
    /// Where the file's rows lie, if they are to be in some order.
    pub key_range: Option<Arc<KeyRange>>,
    /// Whether the file is worth sorting together with others. Packing finds this out.
    pub overlaps_badly: bool,
    /// What the economical rules make of a small file. Packing finds this out.
    pub tier: Option<TierChoice>,
    /// About the size that the file would have without the rows that are deleted by position.
    pub live_bytes: u64,
    /// A number that is higher for a file that was added later.
    pub age_rank: usize,
}

/// What is done with a data file in order to retire equality deletes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EqualityWork {
    /// The file keeps none alive that are due to be retired.
    None,
    RewriteIfMatched,
    /// A round of its own converts the deletes.
    Convert,
    /// The file waits until an examination that is under way has ended.
    Later,
}

/// The delete files that icepress cannot read.
pub(super) struct UnreadableDeletes {
    equality: EqualitySubset,
    has_positional: bool,
}

/// Applies the rules to the data files of one snapshot.
pub(super) struct Selector<'a> {
    pub table: &'a TableConfig,
    pub settings: &'a Settings,
    pub deletes: &'a DeleteIndex,
    pub filter: Option<Filter>,
    /// What takes the place of the rules, in a rewrite that is no compaction.
    pub target: Option<&'a Target>,
    /// Why no file of this table can be rewritten, if none can.
    pub unwritable: Option<String>,
    /// The snapshots of this run's earlier rounds.
    pub own_snapshots: HashSet<i64>,
    /// The ids of the partition specs under which icepress can write files.
    pub understood_specs: Vec<i32>,
    pub unreadable_deletes: UnreadableDeletes,
}

/// Why files are skipped, as the report gives it.
pub(super) struct Objection {
    pub reason: SkipReason,
    pub detail: String,
}

/// What becomes of a small file under the economical rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TierChoice {
    Merged,
    /// The file waits for others of its size.
    Waits,
}

impl Candidate {
    pub(super) fn bytes(&self) -> u64 {
        self.entry.file.bytes()
    }

    /// Whether there is a reason to rewrite the file, so that it belongs in a file group.
    pub(super) fn is_packable(&self) -> bool {
        let is_size_a_reason = self.is_badly_sized && self.tier != Some(TierChoice::Waits);
        is_size_a_reason || self.qualifies_alone || self.overlaps_badly
    }

    /// The candidate as it was before packing.
    pub(super) fn unpacked(self) -> Self {
        Self {
            overlaps_badly: false,
            tier: None,
            ..self
        }
    }

    /// Orders files by where their key ranges start, in the order's fields from `first_field` on.
    pub(super) fn compare_keys(&self, other: &Self, first_field: usize) -> Ordering {
        match (&self.key_range, &other.key_range) {
            (Some(own), Some(others)) => own.compare(others, first_field),
            _ => Ordering::Equal,
        }
    }

    /// Tells `report` that the file is left alone.
    pub(super) fn skip(&self, reason: SkipReason, detail: &str, report: &mut Report) {
        let file = &self.entry.file;
        report.skip(reason, || detail.to_owned(), &file.path, file.bytes());
    }
}

impl UnreadableDeletes {
    pub(super) fn of(index: &DeleteIndex) -> Self {
        let is_unreadable = |file: &DataFile| why_unreadable(file).is_some();
        let mut files = index.entries.iter().map(|entry| &entry.file);
        Self {
            equality: index.equality_subset(|number| is_unreadable(&index.entries[number].file)),
            has_positional: files
                .any(|file| file.content == Content::PositionDeletes && is_unreadable(file)),
        }
    }
}

impl Selector<'_> {
    /// Returns a file as a candidate if it may need work. If not, `report` is told why.
    pub(super) fn select(
        &self,
        entry: &ManifestEntry,
        key_range: Option<Arc<KeyRange>>,
        holdings: &Holdings<'_>,
        report: &mut Report,
    ) -> Option<Candidate> {
        if let Some(target) = self.target {
            return self.select_for(target, entry, holdings, report);
        }

        let file = &entry.file;
        if let Some(filter) = &self.filter
            && !filter.may_match(self.table, file)
        {
            let detail = || "no row can satisfy the where condition".to_owned();
            report.skip(SkipReason::FilteredOut, detail, &file.path, file.bytes());
            return None;
        }

        let is_badly_sized = self.is_too_small(entry) || self.is_too_large(entry);
        let deleted_rows = self.deleted_rows(entry);
        let qualifies_alone = self.is_requested(entry)
            || self.is_in_other_spec(entry)
            || self.has_many_deletes(entry)
            || self.has_many_deleted_rows(entry, deleted_rows);
        let equality = self.equality_work(entry, holdings);
        let has_deletes_to_merge = self.has_scattered_position_deletes(entry);
        // Whether a file overlaps others shows only once all are known.
        let may_overlap = key_range.is_some();

        let may_need_work = is_badly_sized
            || qualifies_alone
            || equality != EqualityWork::None
            || has_deletes_to_merge
            || may_overlap;
        if !may_need_work {
            let detail = || self.describe_good_size();
            report.skip(SkipReason::WellSized, detail, &file.path, file.bytes());
            return None;
        }
        if let Some(Objection { reason, detail }) = self.why_not_rewritable(entry) {
            report.skip(reason, || detail, &file.path, file.bytes());
            return None;
        }

        let live_share = 1.0 - deleted_rows as f64 / file.rows().max(1) as f64;
        Some(Candidate {
            entry: entry.clone(),
            is_badly_sized,
            qualifies_alone,
            equality,
            has_deletes_to_merge,
            key_range,
            overlaps_badly: false,
            tier: None,
            live_bytes: (file.bytes() as f64 * live_share) as u64,
            age_rank: 0,
        })
    }

    /// Returns a file as a candidate if the target wants it, and it can be rewritten.
    fn select_for(
        &self,
        target: &Target,
        entry: &ManifestEntry,
        holdings: &Holdings<'_>,
        report: &mut Report,
    ) -> Option<Candidate> {
        let file = &entry.file;
        let is_wanted = target.paths.contains(&file.path);
        let equality = match target.purpose {
            Purpose::RetireEqualityDeletes => self.equality_work(entry, holdings),
            _ => EqualityWork::None,
        };
        if !is_wanted && equality == EqualityWork::None {
            return None;
        }

        if let Some(Objection { reason, detail }) = self.why_not_rewritable(entry) {
            report.skip(reason, || detail, &file.path, file.bytes());
            return None;
        }
        Some(Candidate {
            entry: entry.clone(),
            is_badly_sized: false,
            qualifies_alone: is_wanted,
            equality,
            has_deletes_to_merge: false,
            key_range: None,
            overlaps_badly: false,
            tier: None,
            live_bytes: file.bytes(),
            age_rank: 0,
        })
    }

    fn is_too_small(&self, entry: &ManifestEntry) -> bool {
        self.settings.is_too_small(&entry.file)
    }

    fn is_too_large(&self, entry: &ManifestEntry) -> bool {
        entry.file.bytes() > self.settings.max_file_size
    }

    /// Whether `rewrite-all` asks for the file. It does not ask again for what this run has made.
    fn is_requested(&self, entry: &ManifestEntry) -> bool {
        self.settings.rewrite_all && !self.own_snapshots.contains(&entry.snapshot_id)
    }

    fn is_in_other_spec(&self, entry: &ManifestEntry) -> bool {
        self.settings
            .output_spec_id
            .is_some_and(|id| id != entry.file.partition.spec_id)
    }

    /// Whether the file meets `delete-file-threshold`.
    fn has_many_deletes(&self, entry: &ManifestEntry) -> bool {
        let Some(threshold) = self.settings.delete_file_threshold else {
            return false;
        };
        let own = self.deletes.own_positional(entry).len();
        let mut count = (own + self.deletes.shared_positional(entry).len()) as u64;
        let reaches_threshold = |_| {
            count += 1;
            count >= threshold
        };
        self.deletes.find_equality(entry, reaches_threshold);
        count >= threshold
    }

    /// How many of a file's rows are known to be deleted. Only the delete files that are for this
    /// one file say how many of its rows they remove.
    fn deleted_rows(&self, entry: &ManifestEntry) -> u64 {
        let own = self.deletes.own_positional(entry).into_iter();
        own.map(|number| self.delete_file(number).rows())
            .fold(0, u64::saturating_add)
    }

    /// Whether the file meets `delete-ratio-threshold`.
    fn has_many_deleted_rows(&self, entry: &ManifestEntry, deleted_rows: u64) -> bool {
        let threshold = self.settings.delete_ratio_threshold * entry.file.rows() as f64;
        deleted_rows > 0 && deleted_rows as f64 >= threshold
    }

    /// There is work if the file holds an equality delete, in a partition that meets
    /// `equality-delete-file-threshold`. The count is the whole partition's, since a delete file
    /// goes only when every file that it may match is dealt with.
    fn equality_work(&self, entry: &ManifestEntry, holdings: &Holdings<'_>) -> EqualityWork {
        let of_partition = self.deletes.equality_of(&entry.file.partition).len();
        let count = (of_partition + self.deletes.global_equality().len()) as u64;
        if count < self.settings.equality_delete_file_threshold || !holdings.is_holder(entry) {
            EqualityWork::None
        } else if self.settings.converts_equality_deletes {
            EqualityWork::Convert
        } else {
            EqualityWork::RewriteIfMatched
        }
    }

    /// Whether the file has `min-input-files` position delete files of its own, or is subject to a
    /// shared one in a partition that has that many.
    fn has_scattered_position_deletes(&self, entry: &ManifestEntry) -> bool {
        let threshold = self.settings.min_files_to_merge() as usize;
        if self.deletes.own_positional(entry).len() >= threshold {
            return true;
        }

        let has_shared = !self.deletes.shared_positional(entry).is_empty();
        has_shared && self.deletes.shared(&entry.file.partition).len() >= threshold
    }

    /// Why a file cannot be rewritten exactly, if the metadata shows it.
    fn why_not_rewritable(&self, entry: &ManifestEntry) -> Option<Objection> {
        let because = |reason: SkipReason, detail: String| Some(Objection { reason, detail });
        let file = &entry.file;

        if let Some(cause) = &self.unwritable {
            return because(SkipReason::UnsupportedSchema, cause.clone());
        }
        if let Some(provider) = self.table.property("write.location-provider.impl") {
            let detail =
                format!("only {provider} (write.location-provider.impl) knows where new files go");
            return because(SkipReason::LocationProvider, detail);
        }

        let unreadable = &self.unreadable_deletes;
        let mut suspects = Vec::new();
        if unreadable.has_positional {
            suspects = self.deletes.positional(entry);
        }
        suspects.extend(self.deletes.find_in(&unreadable.equality, entry));
        let delete_files = suspects.into_iter().map(|number| self.delete_file(number));
        if let Some(objection) = delete_files.chain([file]).find_map(why_unreadable) {
            return Some(objection);
        }

        let spec_id = file.partition.spec_id;
        if !self.understood_specs.contains(&spec_id) {
            let detail =
                format!("partition spec {spec_id} has a transform that icepress does not know");
            return because(SkipReason::UnknownTransform, detail);
        }
        if file.record_count < 0 {
            let detail = "the manifest gives no row count, so a rewrite could not be checked";
            return because(SkipReason::UnknownRowCount, detail.to_owned());
        }
        if let Some(fault) = self.deletes.fault(entry) {
            return because(SkipReason::InconsistentDeletes, fault.to_owned());
        }
        None
    }

    fn describe_good_size(&self) -> String {
        format!(
            "already between min-file-size-bytes ({}) and max-file-size-bytes ({})",
            format_size(self.settings.min_file_size),
            format_size(self.settings.max_file_size)
        )
    }

    fn delete_file(&self, number: usize) -> &DataFile {
        &self.deletes.entries[number].file
    }
}

/// Why icepress cannot read a data file or a delete file, if it cannot.
fn why_unreadable(file: &DataFile) -> Option<Objection> {
    if !is_readable(file) && !file.is_deletion_vector() {
        return Some(Objection {
            reason: SkipReason::UnsupportedFormat,
            detail: format!("icepress cannot read the format {}", file.format),
        });
    }
    if file.key_metadata.is_some() {
        return Some(Objection {
            reason: SkipReason::Encrypted,
            detail: "icepress cannot read encrypted files".to_owned(),
        });
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compaction::bookmark::Cleared;
    use crate::compaction::plan::samples::{
        data_file, equality_deletes, position_deletes, set_bounds, settings, table,
    };

    const PATH: &str = "/t/data.parquet";
    /// The snapshot that an earlier round of the run made.
    const OWN_SNAPSHOT_ID: i64 = 7;

    /// A data file and all else that selection looks at.
    struct Case {
        entry: ManifestEntry,
        table: TableConfig,
        settings: Settings,
        deletes: Vec<ManifestEntry>,
        unwritable: Option<String>,
    }

    impl Case {
        fn new(bytes: u64, options: &[(&str, &str)]) -> Self {
            Self {
                entry: data_file(PATH, bytes),
                table: table(),
                settings: settings(options),
                deletes: Vec::new(),
                unwritable: None,
            }
        }

        fn well_sized(options: &[(&str, &str)]) -> Self {
            Self::new(1000, options)
        }

        fn small() -> Self {
            Self::new(100, &[])
        }

        fn select(&self, report: &mut Report) -> Option<Candidate> {
            let filter = self.settings.filter.as_ref();
            let deletes = DeleteIndex::new(&self.table, self.deletes.clone()).unwrap();
            let selector = Selector {
                table: &self.table,
                settings: &self.settings,
                deletes: &deletes,
                filter: filter.map(|text| Filter::parse(text, &self.table, 0).unwrap()),
                target: None,
                unwritable: self.unwritable.clone(),
                own_snapshots: HashSet::from([OWN_SNAPSHOT_ID]),
                understood_specs: vec![0, 1],
                unreadable_deletes: UnreadableDeletes::of(&deletes),
            };
            let cleared = Cleared::default();
            let holdings = Holdings::new(&deletes, &cleared);

            let order = self.settings.order.as_ref();
            let key_range = order.map(|order| KeyRange::new(order, &self.table, &self.entry.file));
            selector.select(&self.entry, key_range.map(Arc::new), &holdings, report)
        }

        #[track_caller]
        fn candidate(&self) -> Candidate {
            self.select(&mut Report::default()).unwrap()
        }

        #[track_caller]
        fn skip_reason(&self) -> String {
            let mut report = Report::default();
            assert!(self.select(&mut report).is_none());
            report.skipped[0].reason.clone()
        }
    }

    fn deletion_vector() -> ManifestEntry {
        let mut vector = position_deletes(Some(PATH), 1);
        vector.file.format = "PUFFIN".to_owned();
        vector
    }

    #[test]
    fn a_file_outside_the_size_limits_is_a_candidate() {
        for bytes in [749, 1801] {
            let candidate = Case::new(bytes, &[]).candidate();
            assert!(candidate.is_badly_sized);
            assert!(!candidate.qualifies_alone);
        }
        for bytes in [750, 1800] {
            assert_eq!(Case::new(bytes, &[]).skip_reason(), "well_sized");
        }
    }

    #[test]
    fn rewrite_all_asks_for_every_file_that_the_run_did_not_make() {
        let mut case = Case::well_sized(&[("rewrite-all", "true")]);
        assert!(case.candidate().qualifies_alone);

        case.entry.snapshot_id = OWN_SNAPSHOT_ID;
        assert_eq!(case.skip_reason(), "well_sized");
    }

    #[test]
    fn a_file_of_another_spec_is_chosen_only_under_output_spec_id() {
        let mut case = Case::well_sized(&[("output-spec-id", "current")]);
        assert_eq!(case.skip_reason(), "well_sized");

        case.entry.file.partition.spec_id = 1;
        assert!(case.candidate().qualifies_alone);

        case.settings = settings(&[]);
        assert_eq!(case.skip_reason(), "well_sized");
    }

    #[test]
    fn the_delete_file_threshold_counts_every_kind_of_delete_file() {
        let mut case = Case::well_sized(&[("delete-file-threshold", "3")]);
        case.deletes = vec![position_deletes(Some(PATH), 1), position_deletes(None, 1)];
        assert_eq!(case.skip_reason(), "well_sized");

        case.deletes.push(equality_deletes());
        assert!(case.candidate().qualifies_alone);
    }

    #[test]
    fn the_delete_ratio_adds_up_the_delete_files_that_are_for_the_file_alone() {
        let mut case = Case::well_sized(&[]);
        case.deletes = vec![position_deletes(Some(PATH), 29), position_deletes(None, 90)];
        assert_eq!(case.skip_reason(), "well_sized");

        case.deletes.push(position_deletes(Some(PATH), 1));
        assert!(case.candidate().qualifies_alone);
    }

    #[test]
    fn a_file_with_no_rows_does_not_meet_the_delete_ratio() {
        let mut case = Case::well_sized(&[]);
        case.entry.file.record_count = 0;
        assert_eq!(case.skip_reason(), "well_sized");
    }

    #[test]
    fn ten_equality_delete_files_in_a_partition_are_due_to_be_retired() {
        let mut case = Case::well_sized(&[]);
        case.deletes = vec![equality_deletes(); 9];
        assert_eq!(case.skip_reason(), "well_sized");

        case.deletes.push(equality_deletes());
        assert_eq!(case.candidate().equality, EqualityWork::RewriteIfMatched);
        assert!(!case.candidate().is_packable());

        // An equality delete applies only to files that are older than it is.
        case.entry.sequence_number = Some(2);
        assert_eq!(case.skip_reason(), "well_sized");

        case.deletes[0].sequence_number = Some(3);
        assert_eq!(case.candidate().equality, EqualityWork::RewriteIfMatched);
    }

    #[test]
    fn under_the_economical_rules_one_equality_delete_file_is_converted() {
        let mut case = Case::well_sized(&[("rules", "economical")]);
        case.deletes = vec![equality_deletes()];
        assert_eq!(case.candidate().equality, EqualityWork::Convert);

        let switched_off = [
            ("rules", "economical"),
            ("convert-equality-deletes", "false"),
        ];
        case.settings = settings(&switched_off);
        assert_eq!(case.skip_reason(), "well_sized");
    }

    #[test]
    fn position_deletes_are_merged_once_there_are_min_input_files_of_them() {
        for data_file_path in [Some(PATH), None] {
            let mut case = Case::well_sized(&[]);
            case.deletes = vec![position_deletes(data_file_path, 1); 4];
            assert_eq!(case.skip_reason(), "well_sized");

            case.deletes.push(position_deletes(data_file_path, 1));
            assert!(case.candidate().has_deletes_to_merge);
            assert!(!case.candidate().is_packable());

            // A position delete does not apply to a file that is newer than it is.
            case.entry.sequence_number = Some(3);
            assert_eq!(case.skip_reason(), "well_sized");
        }
    }

    #[test]
    fn one_position_delete_file_is_never_merged() {
        let mut case = Case::well_sized(&[("min-input-files", "1")]);
        case.deletes = vec![position_deletes(Some(PATH), 1)];
        assert_eq!(case.skip_reason(), "well_sized");

        case.deletes.push(position_deletes(Some(PATH), 1));
        assert!(case.candidate().has_deletes_to_merge);
    }

    #[test]
    fn the_where_condition_chooses_files_by_their_bounds() {
        let mut case = Case::new(100, &[("where", "id >= 50")]);
        set_bounds(&mut case.entry.file, 0, 49);
        assert_eq!(case.skip_reason(), "filtered_out");

        set_bounds(&mut case.entry.file, 0, 50);
        assert!(case.candidate().is_badly_sized);
    }

    #[test]
    fn under_an_order_a_well_sized_file_is_kept_to_be_checked_for_overlap() {
        let candidate = Case::well_sized(&[("sort-order", "id")]).candidate();
        assert!(candidate.key_range.is_some());
        assert!(!candidate.is_packable());
    }

    #[test]
    fn no_file_is_chosen_in_a_table_that_cannot_be_written() {
        let mut case = Case::small();
        case.unwritable = Some("it has a geometry column".to_owned());
        assert_eq!(case.skip_reason(), "unsupported_schema");

        let mut case = Case::small();
        let key = "write.location-provider.impl".to_owned();
        case.table.properties.insert(key, "a.Provider".to_owned());
        assert_eq!(case.skip_reason(), "location_provider");
    }

    #[test]
    fn a_file_that_cannot_be_rewritten_exactly_is_skipped() {
        let reason_after = |edit: fn(&mut DataFile)| {
            let mut case = Case::small();
            edit(&mut case.entry.file);
            case.skip_reason()
        };

        let reason = reason_after(|file| file.format = "CSV".to_owned());
        assert_eq!(reason, "unsupported_format");
        let reason = reason_after(|file| file.key_metadata = Some(Box::default()));
        assert_eq!(reason, "encrypted");
        let reason = reason_after(|file| file.partition.spec_id = 2);
        assert_eq!(reason, "unknown_transform");
        let reason = reason_after(|file| file.record_count = -1);
        assert_eq!(reason, "unknown_row_count");
    }

    #[test]
    fn a_file_whose_deletes_cannot_be_applied_exactly_is_skipped() {
        let mut case = Case::small();
        case.deletes = vec![equality_deletes()];
        case.deletes[0].file.key_metadata = Some(Box::default());
        assert_eq!(case.skip_reason(), "encrypted");

        case.deletes = vec![position_deletes(None, 1)];
        case.deletes[0].file.format = "CSV".to_owned();
        assert_eq!(case.skip_reason(), "unsupported_format");

        case.deletes = vec![deletion_vector()];
        assert!(case.candidate().is_badly_sized);

        case.deletes.push(deletion_vector());
        assert_eq!(case.skip_reason(), "inconsistent_deletes");
    }
}
