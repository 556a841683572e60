//! Options with their defaults filled in, and the size rules that follow from them.

use std::collections::BTreeMap;
use std::ops::Range;

use iceberg::spec::{PrimitiveType, Transform};
use serde::{Deserialize, Serialize};

use super::order::Order;
use super::output_name::OutputName;
use super::purpose::Purpose;
use crate::options::{AgeOrOff, JobOrder, Method, Options, OutputSpec, Rules, defaults};
use crate::runtime::error::{Error, Result};
use crate::spec::config::{PartitionField, TableConfig};
use crate::spec::manifest::DataFile;
use crate::spec::metadata::TableMetadata;

/// Below this budget, the buffers that cannot shrink would exceed it anyway.
const MIN_MEMORY_BUDGET: u64 = 1 << 20;
/// A file under the target size divided by this is very small.
const VERY_SMALL_DIVISOR: u64 = 8;

/// Files take up a small remainder only while they stay below this multiple of the target.
const MAX_SPREAD_RATIO: f64 = 1.1;
/// An earlier count of sorted files stands while the estimate is within this many files of it.
const STEADY_COUNT_TOLERANCE: f64 = 0.75;

/// The options of one compaction, resolved against its table. A plan stores them, so that every
/// step works by the same values. [`Options`] says what each of them means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub branch: String,
    pub filter: Option<String>,
    pub order: Option<Order>,
    pub overlap_threshold: f64,
    pub rewrite_all: bool,
    pub target_file_size: u64,
    pub min_file_size: u64,
    pub max_file_size: u64,
    pub min_input_files: u64,
    pub delete_file_threshold: Option<u64>,
    pub delete_ratio_threshold: f64,
    pub equality_delete_file_threshold: u64,
    pub output_spec_id: Option<i32>,
    pub max_file_group_size: u64,
    pub max_file_group_files: Option<u64>,
    pub max_files_to_rewrite: Option<u64>,
    pub max_bytes_per_run: Option<u64>,
    pub quiet_time_ms: i64,
    pub job_order: JobOrder,
    pub max_concurrent_chunks: u64,
    pub max_chunk_size: u64,
    pub max_table_size: Option<u64>,
    pub memory_budget: Option<u64>,
    pub disk_budget: Option<u64>,
    pub verify: bool,
    pub method: Method,
    /// Whether the commit gives way to work that waits to be published on `main`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_publication: bool,
    /// How small files are chosen under the economical rules. Under Spark's there are no tiers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tiers: Option<Tiers>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub converts_equality_deletes: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub avoids_cold_files: bool,
    /// Whether the commit also copies icepress's own small manifests into one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gathers_manifests: bool,
    /// Why the files are rewritten, unless it is to compact them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Purpose>,
    /// Whether every value of a file that loses rows is decoded. A dictionary that is taken whole
    /// may have a deleted value among its unused entries.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaves_no_trace: bool,
    /// In a rewrite that removes rows, the table's `icepress.row-ttl*` properties. It is not
    /// committed if they have changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_ttl_properties: Option<BTreeMap<String, String>>,
}

/// The settings of the rule that merges only files of like size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tiers {
    pub max_small_files: u64,
    pub last_merge_after_ms: i64,
    /// The share of its rows that overlapping files must bring a full-sized file, for it to be
    /// sorted again before its partition is quiet.
    pub overlap_rows: f64,
}

impl Tiers {
    fn new(options: &Options) -> Self {
        let min_input_files = options.min_input_files.unwrap_or(defaults::MIN_INPUT_FILES);
        let last_merge_after = options
            .last_merge_after
            .unwrap_or(defaults::LAST_MERGE_AFTER);
        Self {
            max_small_files: options
                .max_small_files
                .unwrap_or(defaults::MAX_SMALL_FILES.max(min_input_files))
                .max(1),
            last_merge_after_ms: last_merge_after.as_millis() as i64,
            overlap_rows: options
                .overlap_threshold
                .unwrap_or(defaults::ECONOMICAL_OVERLAP_ROWS),
        }
    }
}

impl Settings {
    /// Resolves options against a table. Fails if they contradict each other or the table.
    pub(crate) fn new(options: &Options, table: &TableConfig) -> Result<Self> {
        options.check()?;
        let options = options.resolve(table)?;

        let target = target_file_size(&options, table)?;
        let default_min_file_size = (target as f64 * defaults::MIN_FILE_SIZE_RATIO) as u64;
        let default_max_file_size = (target as f64 * defaults::MAX_FILE_SIZE_RATIO) as u64;
        let default_max_chunk_size = target.saturating_mul(2).max(defaults::MAX_CHUNK_SIZE_BYTES);

        let quiet_time = options.quiet_time.unwrap_or(defaults::QUIET_TIME);
        let order = Order::new(&options, table)?;
        let output_spec_id = options.output_spec_id.map(|spec| match spec {
            OutputSpec::Id(id) => id,
            OutputSpec::Current => table.default_spec_id,
        });

        let is_economical = options.rules == Some(Rules::Economical);
        let tiers = is_economical.then(|| Tiers::new(&options));
        let converts_equality_deletes = options.convert_equality_deletes.unwrap_or(is_economical);
        // A conversion is cheap, so it waits only if it is told to.
        let default_equality_threshold = if converts_equality_deletes {
            1
        } else {
            defaults::EQUALITY_DELETE_FILE_THRESHOLD
        };

        let settings = Self {
            branch: options
                .branch
                .unwrap_or_else(|| defaults::BRANCH.to_owned()),
            filter: options.filter,
            order,
            overlap_threshold: options
                .overlap_threshold
                .unwrap_or(defaults::OVERLAP_THRESHOLD),
            rewrite_all: options.rewrite_all.unwrap_or(false),
            target_file_size: target,
            min_file_size: options.min_file_size_bytes.unwrap_or(default_min_file_size),
            max_file_size: options.max_file_size_bytes.unwrap_or(default_max_file_size),
            min_input_files: options.min_input_files.unwrap_or(defaults::MIN_INPUT_FILES),
            delete_file_threshold: options.delete_file_threshold,
            delete_ratio_threshold: options
                .delete_ratio_threshold
                .unwrap_or(defaults::DELETE_RATIO_THRESHOLD),
            equality_delete_file_threshold: options
                .equality_delete_file_threshold
                .unwrap_or(default_equality_threshold),
            output_spec_id,
            max_file_group_size: options
                .max_file_group_size_bytes
                .unwrap_or(defaults::MAX_FILE_GROUP_SIZE_BYTES),
            max_file_group_files: options.max_file_group_input_files,
            max_files_to_rewrite: options.max_files_to_rewrite,
            max_bytes_per_run: options.max_bytes_per_run,
            quiet_time_ms: quiet_time.as_millis() as i64,
            job_order: options
                .rewrite_job_order
                .unwrap_or(defaults::REWRITE_JOB_ORDER),
            max_concurrent_chunks: options
                .max_concurrent_file_group_rewrites
                .unwrap_or(defaults::MAX_CONCURRENT_FILE_GROUP_REWRITES),
            max_chunk_size: options
                .max_chunk_size_bytes
                .unwrap_or(default_max_chunk_size)
                .max(1),
            max_table_size: options.max_table_size_bytes,
            memory_budget: options
                .memory_budget_bytes
                .map(|bytes| bytes.max(MIN_MEMORY_BUDGET)),
            disk_budget: options.disk_budget_bytes,
            verify: options.verify.unwrap_or(false),
            method: options.rewrite_method.unwrap_or_default(),
            awaits_publication: options.awaits_publication,
            tiers,
            converts_equality_deletes,
            purpose: None,
            row_ttl_properties: None,
            leaves_no_trace: AgeOrOff::millis(options.erase_within).is_some(),
            gathers_manifests: is_economical
                && options
                    .manifest_merging
                    .unwrap_or(defaults::MANIFEST_MERGING),
            avoids_cold_files: !options.read_cold_files.unwrap_or(!is_economical),
        };

        settings.check_file_sizes()?;
        if let Some(id) = settings.output_spec_id {
            check_output_spec(id, table)?;
        }
        Ok(settings)
    }

    /// The settings of a rewrite whose files the caller chooses. It keeps rows in their order, and
    /// no rule of compaction adds a file to it or keeps one out.
    pub(crate) fn for_purpose(
        options: &Options,
        table: &TableConfig,
        purpose: Purpose,
    ) -> Result<Self> {
        let of_compaction = Self::new(options, table)?;
        let options = options.resolve(table)?;

        // The other purposes have a deadline, which a charge or a cap must not hold up.
        let can_wait = matches!(purpose, Purpose::Recompress { .. });
        let expires_rows = matches!(purpose, Purpose::ExpireRows(_));
        let method = match purpose {
            // Any other way would keep pages that have the right codec, at whatever level.
            Purpose::Recompress { .. } => Method::Arrow,
            _ => of_compaction.method,
        };
        Ok(Self {
            filter: None,
            order: None,
            rewrite_all: false,
            equality_delete_file_threshold: 1,
            output_spec_id: None,
            max_files_to_rewrite: None,
            max_bytes_per_run: of_compaction.max_bytes_per_run.filter(|_| can_wait),
            quiet_time_ms: 0,
            max_table_size: None,
            method,
            tiers: None,
            converts_equality_deletes: options.convert_equality_deletes.unwrap_or(true),
            avoids_cold_files: !options.read_cold_files.unwrap_or(!can_wait),
            leaves_no_trace: of_compaction.leaves_no_trace || purpose.is_erasure(),
            row_ttl_properties: expires_rows.then(|| row_ttl_properties(table)),
            purpose: Some(purpose),
            ..of_compaction
        })
    }

    /// Why the branch must stay where it is for now, as a clause, if it must.
    pub(crate) fn reason_to_wait(&self, table: &TableMetadata, now_ms: i64) -> Option<String> {
        if !self.awaits_publication {
            return None;
        }
        table.unpublished_work(&self.branch, now_ms)
    }

    /// Whether the rewrite is for row retention, and so changes rows.
    pub(crate) fn expires_rows(&self) -> bool {
        matches!(self.purpose, Some(Purpose::ExpireRows(_)))
    }

    /// Whether the rewrite is a stage of an erasure.
    pub(crate) fn erases(&self) -> bool {
        self.purpose.as_ref().is_some_and(Purpose::is_erasure)
    }

    /// Whether the table still says of row retention what it did when rows were chosen to go.
    pub(crate) fn has_row_ttl_of(&self, table: &TableConfig) -> bool {
        let planned = self.row_ttl_properties.as_ref();
        planned.is_none_or(|planned| *planned == row_ttl_properties(table))
    }

    /// Whether a file is a candidate for being small. To merge a recompressed file undoes its
    /// compression, so that must be very small.
    pub(crate) fn is_too_small(&self, file: &DataFile) -> bool {
        file.bytes() < self.min_file_size
            && (self.is_very_small(file) || !OutputName::is_cold(&file.path))
    }

    pub(crate) fn is_very_small(&self, file: &DataFile) -> bool {
        file.bytes() < self.target_file_size / VERY_SMALL_DIVISOR
    }

    /// The number of files that are always worth merging. One file cannot be merged, whatever
    /// `min-input-files` says.
    pub(crate) fn min_files_to_merge(&self) -> u64 {
        self.min_input_files.max(2)
    }

    /// How many files this many bytes should make. A small remainder is spread over the others.
    pub(crate) fn output_count(&self, bytes: u64) -> u64 {
        let whole_files = bytes / self.target_file_size;
        let remainder = bytes % self.target_file_size;
        if whole_files == 0 {
            return 1;
        }

        // Sorted files are of even size, since a short last file would later be merged with others
        // from far away in the order.
        if self.order.is_some() {
            let safe_sizes = self.safe_sizes();
            let rounds_up = remainder > self.target_file_size / 2
                && bytes / (whole_files + 1) >= safe_sizes.start;
            let nearest = if rounds_up {
                whole_files + 1
            } else {
                whole_files
            };
            let fewest = bytes.div_ceil(safe_sizes.end);
            return nearest.max(fewest);
        }

        let spread_size = (bytes / whole_files) as f64;
        let max_spread_size =
            (MAX_SPREAD_RATIO * self.target_file_size as f64).min(self.roll_size() as f64);
        let can_spread = remainder <= self.min_file_size && spread_size < max_spread_size;
        if can_spread || remainder == 0 {
            whole_files
        } else {
            whole_files + 1
        }
    }

    /// How many sorted files, which are of even size, this many bytes should make. An `earlier`
    /// count stands while it is nearly right, or the sizes would jump as an estimate wavers.
    pub(crate) fn steady_count(&self, bytes: u64, earlier: u64) -> u64 {
        let exact_count = bytes as f64 / self.target_file_size as f64;
        let is_near = (exact_count - earlier as f64).abs() < STEADY_COUNT_TOLERANCE;

        let safe_sizes = self.safe_sizes();
        let tolerable_sizes = self.min_file_size.midpoint(safe_sizes.start)..safe_sizes.end;
        let fits = bytes
            .checked_div(earlier)
            .is_some_and(|size| tolerable_sizes.contains(&size));

        if is_near && fits {
            earlier
        } else {
            self.output_count(bytes)
        }
    }

    /// The size at which to end the first of the files that this many bytes make.
    pub(crate) fn output_size(&self, bytes: u64) -> u64 {
        match self.output_count(bytes) {
            1 => self.roll_size(),
            count => self.target_file_size.max(bytes / count),
        }
    }

    /// The sizes that are safe to aim for: they are far enough inside the minimum and the maximum
    /// that the error of an estimate makes no file a candidate.
    fn safe_sizes(&self) -> Range<u64> {
        let above_minimum = self.min_file_size + self.min_file_size / 8;
        let below_maximum = self.max_file_size - self.max_file_size / 16;
        above_minimum.min(self.target_file_size)..below_maximum
    }

    /// The size above which no file is written, give or take the error of an estimate.
    fn roll_size(&self) -> u64 {
        self.target_file_size.midpoint(self.max_file_size)
    }

    fn check_file_sizes(&self) -> Result<()> {
        let min = self.min_file_size;
        let target = self.target_file_size;
        let max = self.max_file_size;

        if min >= target {
            return Err(Error::invalid(format!(
                "min-file-size-bytes ({min}) must be below target-file-size-bytes ({target})"
            )));
        }
        if max <= target {
            return Err(Error::invalid(format!(
                "max-file-size-bytes ({max}) must be above target-file-size-bytes ({target})"
            )));
        }
        Ok(())
    }
}

fn row_ttl_properties(table: &TableConfig) -> BTreeMap<String, String> {
    let mut properties = table.properties.clone();
    properties.retain(|key, _| key.replace('_', "-").starts_with("icepress.row-ttl"));
    properties
}

/// The target size that the options give, else Iceberg's table property, else Athena's.
fn target_file_size(options: &Options, table: &TableConfig) -> Result<u64> {
    if let Some(given) = options.target_file_size_bytes {
        return Ok(given);
    }

    let icebergs = table.size("write.target-file-size-bytes")?;
    let athenas = table.size("write_target_data_file_size_bytes")?;
    Ok(icebergs
        .or(athenas)
        .unwrap_or(defaults::TARGET_FILE_SIZE_BYTES))
}

/// Fails unless icepress can move rows to the partition spec with this id.
fn check_output_spec(id: i32, table: &TableConfig) -> Result<()> {
    let Ok(spec) = table.spec(id) else {
        return Err(Error::invalid(format!(
            "output-spec-id: the table has no partition spec {id}"
        )));
    };

    let has_fixed_type = |field: &PartitionField| {
        matches!(field.result_type(table), Some(PrimitiveType::Fixed(_)))
            && field.transform() == Transform::Identity
    };
    if spec.fields.iter().any(has_fixed_type) {
        return Err(Error::unsupported(format!(
            "partition spec {id} has values of a fixed type, whose manifests Iceberg Java cannot \
             read as the spec defines them"
        )));
    }
    if !spec.is_understood(table) {
        return Err(Error::unsupported(format!(
            "partition spec {id} has a transform that icepress does not know"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::testing::samples::{history, options};

    const TARGET: &str = "target-file-size-bytes";
    const SORTED: (&str, &str) = ("sort-order", "id");

    fn resolve(pairs: &[(&str, &str)], properties: Json) -> Result<Settings> {
        let id = json!({"id": 1, "name": "id", "type": "long", "required": false});
        let schema = json!({"type": "struct", "fields": [id]});
        let table = history([], json!({"schema": schema, "properties": properties}));
        Settings::new(&options(pairs), &table.config)
    }

    /// Settings with a target of 1000 bytes, and so by default with limits of 750 and 1800.
    fn small(more: &[(&str, &str)]) -> Settings {
        let mut pairs = vec![(TARGET, "1000")];
        pairs.extend(more);
        resolve(&pairs, json!({})).unwrap()
    }

    #[test]
    fn the_other_sizes_follow_the_target() {
        let settings = resolve(&[], json!({})).unwrap();
        assert_eq!(settings.target_file_size, 512 << 20);
        assert_eq!(settings.min_file_size, 384 << 20);
        assert_eq!(settings.max_chunk_size, 4 << 30);

        let settings = small(&[]);
        assert_eq!(settings.min_file_size, 750);
        assert_eq!(settings.max_file_size, 1800);

        let settings = resolve(&[(TARGET, "3GB")], json!({})).unwrap();
        assert_eq!(settings.max_chunk_size, 6 << 30);
    }

    #[test]
    fn the_target_is_the_option_else_icebergs_property_else_athenas() {
        let target = |pairs: &[(&str, &str)], properties: &Json| {
            let settings = resolve(pairs, properties.clone()).unwrap();
            settings.target_file_size
        };

        let mut properties = json!({"write_target_data_file_size_bytes": "3000"});
        assert_eq!(target(&[], &properties), 3000);

        properties["write.target-file-size-bytes"] = json!("2000");
        assert_eq!(target(&[], &properties), 2000);
        assert_eq!(target(&[(TARGET, "1000")], &properties), 1000);
    }

    #[test]
    fn the_target_must_lie_strictly_between_the_minimum_and_the_maximum() {
        let accepts = |name: &str, size: &str| {
            let pairs = [(TARGET, "1000"), (name, size)];
            resolve(&pairs, json!({})).is_ok()
        };

        assert!(accepts("min-file-size-bytes", "999"));
        assert!(!accepts("min-file-size-bytes", "1000"));
        assert!(!accepts("max-file-size-bytes", "1000"));
        assert!(accepts("max-file-size-bytes", "1001"));
    }

    #[test]
    fn less_than_the_target_makes_one_file() {
        for settings in [small(&[]), small(&[SORTED])] {
            assert_eq!(settings.output_count(0), 1);
            assert_eq!(settings.output_count(999), 1);
            assert_eq!(settings.output_count(3000), 3);
        }
    }

    #[test]
    fn a_remainder_is_spread_while_files_grow_by_less_than_a_tenth() {
        let settings = small(&[]);
        assert_eq!(settings.output_count(1099), 1);
        assert_eq!(settings.output_count(1101), 2);
        assert_eq!(settings.output_count(2 * 1099), 2);
        assert_eq!(settings.output_count(2 * 1101), 3);
    }

    #[test]
    fn a_remainder_above_the_minimum_size_is_a_file_of_its_own() {
        let settings = small(&[]);
        assert_eq!(settings.output_count(20_750), 20);
        assert_eq!(settings.output_count(20_751), 21);
    }

    #[test]
    fn spreading_stops_halfway_from_the_target_to_the_maximum() {
        let settings = small(&[("max-file-size-bytes", "1100")]);
        assert_eq!(settings.output_count(1049), 1);
        assert_eq!(settings.output_count(1050), 2);
    }

    #[test]
    fn the_count_of_sorted_files_is_the_nearest_that_gives_safe_sizes() {
        let settings = small(&[SORTED]);
        assert_eq!(settings.output_count(10_500), 10);
        assert_eq!(settings.output_count(10_501), 11);

        // An eighth above the minimum of 750 is 843.
        assert_eq!(settings.output_count(3 * 843 - 1), 2);
        assert_eq!(settings.output_count(3 * 843), 3);

        // A sixteenth below a maximum of 1200 is 1125.
        let settings = small(&[SORTED, ("max-file-size-bytes", "1200")]);
        assert_eq!(settings.output_count(1125), 1);
        assert_eq!(settings.output_count(1126), 2);
    }

    #[test]
    fn an_earlier_count_stands_while_it_is_nearly_right() {
        let settings = small(&[SORTED]);
        assert_eq!(settings.steady_count(10_749, 0), 11);
        assert_eq!(settings.steady_count(10_749, 10), 10);
        assert_eq!(settings.steady_count(10_750, 10), 11);

        // Halfway from the minimum of 750 to the least safe size of 843 is 796.
        assert_eq!(settings.steady_count(2 * 796, 2), 2);
        assert_eq!(settings.steady_count(2 * 795, 2), 1);
    }

    #[test]
    fn a_file_ends_at_the_target_unless_it_takes_up_a_remainder_or_is_the_last() {
        let settings = small(&[]);
        assert_eq!(settings.output_size(2500), 1000);
        assert_eq!(settings.output_size(2100), 1050);
        assert_eq!(settings.output_size(900), 1400);
    }
}
