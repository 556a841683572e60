//! The header of a plan, which every step of the round reads. This is a stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Place, Settings};
use crate::catalog::TableName;
use crate::report::{Report, Status};
use crate::spec::config::TableConfig;
use crate::store::state_folder::inner_names;

/// The content of `plan.json`, which is all of a plan but the lists of its chunks' files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlanHeader {
    #[serde(deserialize_with = "inner_names")]
    pub id: String,
    /// The id that the rounds of one run share.
    pub run_id: String,
    pub created_ms: i64,
    pub table: TableName,
    #[serde(rename = "definition")]
    pub config: Arc<TableConfig>,
    /// The snapshot that was planned, or -1 if the table had none.
    pub snapshot_id: i64,
    /// The sequence number of the snapshot that was planned.
    pub sequence_number: i64,
    pub settings: Settings,
    /// A chunk's number is its place in this list.
    pub chunks: Vec<ChunkSummary>,
    /// What the plan is expected to do, and which files it skips.
    pub report: Report,
    pub follow_up: FollowUp,
    /// Whether the table's writers seem to use position deletes.
    pub deletes_are_likely: bool,
    #[serde(default, skip_serializing_if = "Conversion::is_not_due")]
    pub conversion: Conversion,
    /// If limits leave data files to be examined for equality deletes later, the first of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_unexamined: Option<Place>,
}

/// When equality deletes are converted. A conversion has a round, and a snapshot, of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Conversion {
    #[default]
    NotDue,
    ThisRound,
    /// The next round converts, whatever comes of this one.
    NextRound,
}

impl Conversion {
    fn is_not_due(&self) -> bool {
        *self == Self::NotDue
    }
}

/// What is known of a chunk without reading its own file in the plan's folder.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ChunkSummary {
    /// Chunks that share an input file share this number, and are committed or dropped together.
    pub group: usize,
    pub files: u64,
    pub bytes: u64,
    /// The number of rows in the chunk's equality delete files.
    pub equality_keys: u64,
}

/// Whether to plan again after the commit. A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FollowUp {
    No,
    /// The commit may make more files qualify. On a table that writers keep changing, the next run
    /// sees to them.
    IfQuiet,
    /// Work was left out, or a partition's chunks each leave a short last file.
    Yes,
}

impl PlanHeader {
    /// The plan's report, worded for a plan that is to be carried out and not for a dry run.
    pub(crate) fn planned_report(&self) -> Report {
        let mut report = self.report.clone();
        if report.status == Status::DryRun {
            report.status = Status::Planned;
            report.describe();
        }
        report
    }
}
