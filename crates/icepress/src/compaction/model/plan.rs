//! The header of a plan.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::catalog::TableName;
use crate::report::{Report, Status};
use crate::spec::config::TableConfig;
use crate::store::state_folder::inner_names;

/// `plan.json`: all of a plan but its chunks' files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlanHeader {
    #[serde(deserialize_with = "inner_names")]
    pub id: String,
    pub run_id: String,
    pub created_ms: i64,
    pub table: TableName,
    pub definition: Arc<TableConfig>,
    /// The snapshot that was planned, and its sequence number.
    pub snapshot_id: i64,
    pub sequence_number: i64,
    pub settings: Settings,
    pub chunks: Vec<ChunkSummary>,
    pub report: Report,
    pub follow_up: FollowUp,
    /// Whether the table's writers seem to use position deletes.
    pub deletes_are_likely: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ChunkSummary {
    /// Chunks that share an input file share this number, and are committed or dropped together.
    pub group: usize,
    pub files: u64,
    pub bytes: u64,
    pub equality_keys: u64,
}

/// Whether to plan again after the commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FollowUp {
    No,
    /// The commit may make more files qualify. On a table that writers keep changing, the next run sees to it.
    IfQuiet,
    /// Work was left out, or a partition's chunks each leave a short last file.
    Yes,
}

impl PlanHeader {
    pub(crate) fn planned_report(&self) -> Report {
        let mut report = self.report.clone();
        if report.status == Status::DryRun {
            report.status = Status::Planned;
            report.describe();
        }
        report
    }
}
