//! The record of a run, which the state machine passes from step to step.

use icepress::{Error, ErrorKind, Options, Plan, Report, Result, TableName, Vacuumed};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Next, Stack};

/// Most of the 10 GiB that the template gives rewrite-chunk.
const DISK_BUDGET: u64 = 9 << 30;

/// One execution's work on one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub execution_id: String,
    pub table: TableName,
    /// The table's UUID when the run started.
    pub identity: String,
    pub options: Options,
    /// The round of compaction, from 1.
    pub round: u64,
    pub is_dry_run: bool,
    pub holds_lease: bool,
    /// The execution that holds the lease instead.
    pub busy_with: Option<String>,
    pub report: Option<Report>,
    pub vacuum: Vacuum,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Vacuum {
    pub engine: Engine,
    /// What the native engine has done so far.
    pub native: Vacuumed,
    pub status: VacuumStatus,
    pub message: String,
    /// The queries, or native steps, that made progress.
    pub rounds: u64,
    pub steps: u64,
    /// The queries that have ended. Each next one needs a token of its own.
    pub queries: u64,
    pub retries_in_a_row: u32,
    pub query_id: Option<String>,
    pub polls: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum VacuumStatus {
    #[default]
    NotRun,
    Skipped,
    Done,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Engine {
    #[default]
    Native,
    Athena,
}

/// An error that the state machine caught.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Caught {
    pub error: Option<String>,
    cause: Option<String>,
}

impl Run {
    /// The same for every repeat of a step, and safe in a key.
    pub(super) fn id(&self) -> String {
        digest(&self.execution_id)[..32].to_owned()
    }

    pub(super) fn folder(&self, stack: &Stack) -> String {
        format!("{}/runs/{}/{}/{}", stack.state, self.identity, self.id(), self.round)
    }

    pub(super) async fn plan(&self, stack: &Stack) -> Result<Plan> {
        Ok(Plan::open(&stack.context, &self.folder(stack))
            .await?
            .with_default_memory_budget(stack.memory_budget)
            .with_default_disk_budget(DISK_BUDGET))
    }

    pub(super) fn add_round(&mut self, report: Report) {
        match &mut self.report {
            Some(earlier) => earlier.add_round(report),
            None => self.report = Some(report),
        }
    }

    /// Nothing is deleted from a table on which something has just failed.
    pub(super) fn after_compaction(&self) -> Next {
        let has_failed = self.report.as_ref().is_some_and(|report| !report.failures.is_empty());
        if has_failed || self.vacuum.status == VacuumStatus::Skipped { Next::Finish } else { Next::Vacuum }
    }
}

impl Engine {
    /// `source` names the setting, for the error.
    pub(super) fn parse(source: &str, text: &str) -> Result<Self> {
        let wrong = |_| Error::new(ErrorKind::InvalidInput, format!("{source} must be native or athena, not `{text}`"));
        serde_json::from_value(text.trim().to_lowercase().into()).map_err(wrong)
    }
}

impl Caught {
    /// A function's error arrives as JSON, and any other as plain text.
    pub(super) fn message(&self) -> String {
        let cause = self.cause.as_deref().unwrap_or_default();
        let parsed = serde_json::from_str::<serde_json::Value>(cause).unwrap_or_default();
        parsed["errorMessage"].as_str().unwrap_or(cause).to_owned()
    }
}

pub(super) fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
