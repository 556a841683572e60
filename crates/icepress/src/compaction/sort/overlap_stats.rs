//! One figure for how far the files of a snapshot are from being in order.

use std::collections::HashMap;
use std::sync::Arc;

use super::key_range::KeyRange;
use crate::compaction::model::order::Order;
use crate::spec::config::TableConfig;
use crate::spec::manifest::DataFile;
use crate::spec::partition::Partition;

/// The most pairs of files that are compared for one partition. Beyond that, only some files are
/// compared with the rest, and the figure is an estimate.
const MAX_COMPARISONS: usize = 20_000_000;

/// The key ranges of a snapshot's files. Only files of one partition can overlap.
#[derive(Default)]
pub(crate) struct OverlapStats {
    ranges_by_partition: HashMap<Partition, Vec<Arc<KeyRange>>>,
}

impl OverlapStats {
    /// Adds a file, and gives its key range.
    pub(crate) fn add(
        &mut self,
        order: &Order,
        table: &TableConfig,
        file: &DataFile,
    ) -> Arc<KeyRange> {
        let range = Arc::new(KeyRange::new(order, table, file));
        let ranges = self
            .ranges_by_partition
            .entry(file.partition.clone())
            .or_default();
        ranges.push(range.clone());
        range
    }

    /// How many other files a file overlaps on average, rounded to two decimal places.
    pub(crate) fn mean_overlap(&self) -> f64 {
        let mut overlaps = 0.0;
        let mut files = 0;
        for ranges in self.ranges_by_partition.values() {
            overlaps += total_overlaps(ranges);
            files += ranges.len();
        }
        (100.0 * overlaps / files.max(1) as f64).round() / 100.0
    }
}

/// How many others each file of a partition overlaps, summed over all its files.
fn total_overlaps(ranges: &[Arc<KeyRange>]) -> f64 {
    let step = ranges.len().saturating_pow(2).div_ceil(MAX_COMPARISONS);
    let mut sampled_files: usize = 0;
    let mut sampled_overlaps = 0;
    for range in ranges.iter().step_by(step) {
        sampled_files += 1;
        sampled_overlaps += ranges
            .iter()
            .filter(|other| !Arc::ptr_eq(range, other) && range.overlap(other).is_some())
            .count();
    }
    (sampled_overlaps * ranges.len()) as f64 / sampled_files as f64
}
