//! Snapshots, and the branches and tags that refer to them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::document::as_text;

pub(crate) const MAIN: &str = "main";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    pub snapshot_id: i64,
    pub parent_snapshot_id: Option<i64>,
    #[serde(default)]
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: Option<String>,
    /// Version 1 may list manifests here instead.
    pub manifests: Option<Vec<String>>,
    #[serde(skip_serializing)]
    pub(super) summary: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SnapshotRef {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub min_snapshots_to_keep: Option<u64>,
    pub max_snapshot_age_ms: Option<i64>,
    pub max_ref_age_ms: Option<i64>,
}

impl SnapshotRef {
    pub(crate) fn is_branch(&self) -> bool {
        self.kind.eq_ignore_ascii_case("branch")
    }
}

impl Snapshot {
    /// Whether it changes no row, as those of icepress and of other compactors do not.
    pub(crate) fn only_replaces(&self) -> bool {
        self.summary()
            .get("operation")
            .is_some_and(|kind| kind == "replace")
    }

    pub(crate) fn summary(&self) -> BTreeMap<String, String> {
        self.summary
            .as_ref()
            .and_then(|summary| serde_json::from_str(summary.get()).ok())
            .map(as_text)
            .unwrap_or_default()
    }
}
