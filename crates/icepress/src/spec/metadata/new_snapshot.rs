//! A snapshot that is yet to be committed.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Snapshot, TableMetadata};
use crate::runtime::error::{Error, Result};

/// A new snapshot, which serialises as an item of the metadata file's `snapshots`.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct NewSnapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    #[serde(skip_serializing_if = "is_zero")]
    pub sequence_number: i64,
    pub manifest_list: String,
    pub summary: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_rows: Option<i64>,
}

impl NewSnapshot {
    /// The snapshot that follows `parent`, before it has a manifest list.
    pub(crate) fn after(
        table: &TableMetadata,
        parent: &Snapshot,
        snapshot_id: i64,
        summary: BTreeMap<String, String>,
    ) -> Result<Self> {
        if table.snapshot(snapshot_id).is_some() {
            return Err(Error::other(format!(
                "the table already has a snapshot {snapshot_id}"
            )));
        }
        Ok(Self {
            snapshot_id,
            parent_snapshot_id: Some(parent.snapshot_id),
            sequence_number: table.next_sequence_number()?,
            manifest_list: String::new(),
            summary,
            first_row_id: table.next_row_id()?,
            added_rows: None,
        })
    }
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}
