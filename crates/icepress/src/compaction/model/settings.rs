//! Options with their defaults filled in, and the size rules that follow from them.

use iceberg::spec::{PrimitiveType, Transform};
use serde::{Deserialize, Serialize};

use super::order::Order;
use crate::options::{JobOrder, Method, Options, OutputSpec};
use crate::runtime::error::{Error, Result};
use crate::spec::config::{PartitionField, TableConfig};
use crate::spec::metadata::{MAIN, TableMetadata};

/// Below this, the buffers that cannot shrink would exceed it anyway.
const MIN_MEMORY_BUDGET: u64 = 1 << 20;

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
}

impl Settings {
    pub(crate) fn new(options: &Options, table: &TableConfig) -> Result<Self> {
        options.check()?;
        let options = options.resolve(table)?;
        let declared = || {
            Ok(table
                .size("write.target-file-size-bytes")?
                .or(table.size("write_target_data_file_size_bytes")?))
        };
        let target = options
            .target_file_size_bytes
            .map_or_else(declared, |given| Ok::<_, Error>(Some(given)))?
            .unwrap_or(512 << 20);
        let settings = Self {
            order: Order::new(&options, table)?,
            overlap_threshold: options.overlap_threshold.unwrap_or(0.15),
            disk_budget: options.disk_budget_bytes,
            verify: options.verify.unwrap_or(false),
            method: options.rewrite_method.unwrap_or_default(),
            awaits_publication: options.awaits_publication,
            branch: options.branch.unwrap_or_else(|| MAIN.to_owned()),
            filter: options.filter,
            rewrite_all: options.rewrite_all.unwrap_or(false),
            target_file_size: target,
            min_file_size: options
                .min_file_size_bytes
                .unwrap_or((target as f64 * 0.75) as u64),
            max_file_size: options
                .max_file_size_bytes
                .unwrap_or((target as f64 * 1.8) as u64),
            min_input_files: options.min_input_files.unwrap_or(5),
            delete_file_threshold: options.delete_file_threshold,
            delete_ratio_threshold: options.delete_ratio_threshold.unwrap_or(0.3),
            equality_delete_file_threshold: options.equality_delete_file_threshold.unwrap_or(10),
            output_spec_id: options.output_spec_id.map(|spec| {
                if let OutputSpec::Id(id) = spec {
                    id
                } else {
                    table.default_spec_id
                }
            }),
            max_file_group_size: options.max_file_group_size_bytes.unwrap_or(100 << 30),
            max_file_group_files: options.max_file_group_input_files,
            max_files_to_rewrite: options.max_files_to_rewrite,
            max_bytes_per_run: options.max_bytes_per_run,
            quiet_time_ms: options.quiet_time.unwrap_or_default().as_millis() as i64,
            job_order: options.rewrite_job_order.unwrap_or(JobOrder::None),
            max_concurrent_chunks: options.max_concurrent_file_group_rewrites.unwrap_or(5),
            max_chunk_size: options
                .max_chunk_size_bytes
                .unwrap_or(target.saturating_mul(2).max(4 << 30))
                .max(1),
            max_table_size: options.max_table_size_bytes,
            memory_budget: options
                .memory_budget_bytes
                .map(|bytes| bytes.max(MIN_MEMORY_BUDGET)),
        };
        let (min, max) = (settings.min_file_size, settings.max_file_size);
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
        if let Some(id) = settings.output_spec_id {
            let spec = table.spec(id).map_err(|_| {
                Error::invalid(format!(
                    "output-spec-id: the table has no partition spec {id}"
                ))
            })?;
            let is_fixed = |field: &PartitionField| {
                matches!(field.result_type(table), Some(PrimitiveType::Fixed(_)))
                    && field.transform() == Transform::Identity
            };
            if spec.fields.iter().any(is_fixed) {
                return Err(Error::unsupported(format!(
                    "partition spec {id} has values of a fixed type, whose manifests Iceberg Java cannot read as the spec defines them"
                )));
            }
            if !spec.is_understood(table) {
                return Err(Error::unsupported(format!(
                    "partition spec {id} has a transform that icepress does not know"
                )));
            }
        }
        Ok(settings)
    }

    /// Why the branch must stay where it is for now, as a clause, if it must.
    pub(crate) fn reason_to_wait(&self, table: &TableMetadata, now_ms: i64) -> Option<String> {
        self.awaits_publication
            .then(|| table.unpublished_work(&self.branch, now_ms))
            .flatten()
    }

    /// How many files this many bytes should make. A small remainder is spread over the others.
    pub(crate) fn output_count(&self, bytes: u64) -> u64 {
        let (whole, remainder) = (bytes / self.target_file_size, bytes % self.target_file_size);
        if whole == 0 {
            return 1;
        }
        // A short last file would later be merged with others from far away in the order.
        if self.order.is_some() {
            let is_nearer = remainder > self.target_file_size / 2
                && bytes / (whole + 1) >= self.steady_sizes().start;
            return (whole + u64::from(is_nearer)).max(bytes.div_ceil(self.steady_sizes().end));
        }
        let can_spread = remainder <= self.min_file_size
            && ((bytes / whole) as f64)
                < (1.1 * self.target_file_size as f64).min(self.roll_size() as f64);
        if can_spread {
            whole
        } else {
            whole + u64::from(remainder > 0)
        }
    }

    /// The count for sorted files, which are of even size. An `earlier` one stands while it is nearly right,
    /// or the sizes would jump as an estimate wavers.
    pub(crate) fn steady_count(&self, bytes: u64, earlier: u64) -> u64 {
        let is_near = (bytes as f64 / self.target_file_size as f64 - earlier as f64).abs() < 0.75;
        let sizes = self.min_file_size.midpoint(self.steady_sizes().start)..self.steady_sizes().end;
        let fits = bytes
            .checked_div(earlier)
            .is_some_and(|size| sizes.contains(&size));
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

    /// The sizes to aim for at which the error of an estimate still makes no file a candidate.
    fn steady_sizes(&self) -> std::ops::Range<u64> {
        (self.min_file_size + self.min_file_size / 8).min(self.target_file_size)
            ..self.max_file_size - self.max_file_size / 16
    }

    /// No file is written larger than this, give or take the error of an estimate.
    fn roll_size(&self) -> u64 {
        self.target_file_size.midpoint(self.max_file_size)
    }
}
