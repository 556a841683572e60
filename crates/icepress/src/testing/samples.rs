//! Small tables for unit tests.

use serde_json::{Value as Json, json};

use crate::options::Options;
use crate::spec::metadata::TableMetadata;

pub(crate) const DAY_MS: i64 = 86_400_000;
pub(crate) const NOW_MS: i64 = 20_000 * DAY_MS;

/// A snapshot's age in days, and its summary.
pub(crate) type Sample = (i64, Json);

pub(crate) fn append(days_ago: i64) -> Sample {
    (days_ago, json!({"operation": "append"}))
}

pub(crate) fn replace(days_ago: i64) -> Sample {
    (days_ago, json!({"operation": "replace"}))
}

/// A table in `/t` whose snapshots follow each other on `main`, and are numbered from 1. The
/// members of `more` take the place of its own.
pub(crate) fn history(samples: impl IntoIterator<Item = Sample>, more: Json) -> TableMetadata {
    let mut snapshots = Vec::new();
    for (id, (days_ago, summary)) in (1..).zip(samples) {
        snapshots.push(json!({
            "snapshot-id": id,
            "parent-snapshot-id": (id > 1).then_some(id - 1),
            "sequence-number": id,
            "timestamp-ms": NOW_MS - days_ago * DAY_MS,
            "summary": summary,
        }));
    }
    let mut metadata = json!({
        "format-version": 2,
        "location": "/t",
        "schema": {},
        "partition-spec": [],
        "last-updated-ms": 0,
        "last-sequence-number": snapshots.len(),
        "current-snapshot-id": (!snapshots.is_empty()).then_some(snapshots.len()),
        "snapshots": snapshots,
    });
    for (key, value) in more.as_object().unwrap() {
        metadata[key] = value.clone();
    }
    TableMetadata::parse(
        "/t/metadata/00001-a.metadata.json",
        metadata.to_string().as_bytes(),
    )
    .unwrap()
}

pub(crate) fn options(pairs: &[(&str, &str)]) -> Options {
    let mut options = Options::default();
    for (name, text) in pairs {
        options.set(name, text).unwrap();
    }
    options
}
