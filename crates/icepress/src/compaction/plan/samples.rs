//! Small files, candidates and settings for the planner's unit tests.

use std::sync::Arc;

use serde_json::json;

use super::pack::{FileGroup, Work};
use super::select::{Candidate, EqualityWork};
use crate::compaction::model::Settings;
use crate::compaction::sort::KeyRange;
use crate::report::Report;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, DataFile, ManifestEntry, Metrics};
use crate::spec::value::Value;
#[cfg(test)]
use crate::testing::samples::{history, options};

/// An unpartitioned table with the one column `id`.
pub(super) fn table() -> TableConfig {
    let id = json!({"id": 1, "name": "id", "type": "long", "required": false});
    let schema = json!({"type": "struct", "fields": [id]});
    history([], json!({"schema": schema})).config
}

/// Settings with a target of 1000 bytes, under which a file of 750 to 1800 bytes is well sized.
pub(super) fn settings(more: &[(&str, &str)]) -> Settings {
    let mut pairs = vec![("target-file-size-bytes", "1000")];
    pairs.extend(more);
    Settings::new(&options(&pairs), &table()).unwrap()
}

/// A data file of 100 rows, from snapshot 1 with sequence number 1.
pub(super) fn data_file(path: &str, bytes: u64) -> ManifestEntry {
    ManifestEntry {
        snapshot_id: 1,
        sequence_number: Some(1),
        file: DataFile {
            path: path.to_owned(),
            format: "PARQUET".to_owned(),
            record_count: 100,
            size: bytes as i64,
            ..DataFile::default()
        },
        ..ManifestEntry::default()
    }
}

/// Gives a file bounds for the column `id`.
pub(super) fn set_bounds(file: &mut DataFile, lower: i64, upper: i64) {
    let bound = |id: i64| Some(vec![(1, Value(id.to_le_bytes().to_vec()))]);
    file.metrics = Some(Box::new(Metrics {
        lower_bounds: bound(lower),
        upper_bounds: bound(upper),
        ..Metrics::default()
    }));
}

/// A position delete file with sequence number 2. Without a `data_file_path`, it may name any file
/// of its partition.
pub(super) fn position_deletes(data_file_path: Option<&str>, rows: i64) -> ManifestEntry {
    let mut entry = data_file("/t/position-deletes.parquet", 10);
    entry.sequence_number = Some(2);
    entry.file.content = Content::PositionDeletes;
    entry.file.record_count = rows;
    entry.file.referenced_data_file = data_file_path.map(str::to_owned);
    entry
}

/// An equality delete file on the column `id`, with sequence number 2.
pub(super) fn equality_deletes() -> ManifestEntry {
    let mut entry = data_file("/t/equality-deletes.parquet", 10);
    entry.sequence_number = Some(2);
    entry.file.content = Content::EqualityDeletes;
    entry.file.equality_ids = Some(vec![1]);
    entry
}

/// A candidate of each of these sizes, with no deletes and no key range.
pub(super) fn candidates(sizes: &[u64]) -> Vec<Candidate> {
    let candidate = |(number, &bytes): (usize, &u64)| Candidate {
        entry: data_file(&format!("/t/{number}.parquet"), bytes),
        is_badly_sized: !(750..=1800).contains(&bytes),
        qualifies_alone: false,
        equality: EqualityWork::None,
        has_deletes_to_merge: false,
        key_range: None,
        overlaps_badly: false,
        tier: None,
        live_bytes: bytes,
        age_rank: 0,
    };
    sizes.iter().enumerate().map(candidate).collect()
}

/// A well-sized candidate for each range of `id`, under settings that have an order.
pub(super) fn candidates_between(bounds: &[(i64, i64)], settings: &Settings) -> Vec<Candidate> {
    let order = settings.order.as_ref().unwrap();
    let mut candidates = candidates(&vec![1000; bounds.len()]);
    for (candidate, &(lower, upper)) in candidates.iter_mut().zip(bounds) {
        let file = &mut candidate.entry.file;
        set_bounds(file, lower, upper);
        candidate.key_range = Some(Arc::new(KeyRange::new(order, &table(), file)));
    }
    candidates
}

/// A file group with a file of each of these sizes.
pub(super) fn group(sizes: &[u64], work: Work) -> FileGroup {
    FileGroup {
        candidates: candidates(sizes),
        work,
        is_last_merge: false,
        is_overlay: false,
        rows_by_family: Arc::default(),
    }
}

/// Each reason for which a report skips files, with the number of those files.
pub(super) fn skipped(report: &Report) -> Vec<(&str, u64)> {
    report
        .skipped
        .iter()
        .map(|skipped| (skipped.reason.as_str(), skipped.files))
        .collect()
}
