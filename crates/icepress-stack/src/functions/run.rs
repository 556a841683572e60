//! The record of a run, which the state machine passes from step to step.

use icepress::maintenance::{MaintenanceState, RunSettings, RunStart};
use icepress::{
    CleanupReports, Engine, Error, ErrorKind, Report, Result, Status, StoredPlan, TableName,
};
use icepress_aws::internal::Governed;
use serde::{Deserialize, Serialize};

use super::{FAULT_NAMES, Next, Stack};
use crate::digest::digest;
use crate::engine::EngineJob;

/// Most of the 10 GiB that the template gives rewrite-chunk.
const DISK_BUDGET: u64 = 9 << 30;

/// One execution's work on one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub ticket: RunStart,
    pub terms: RunSettings,
    pub governed: Option<Governed>,
    /// The most chunks that are rewritten at once.
    pub concurrency: u64,
    /// The round of compaction, from 1.
    pub round: u64,
    /// Pins this round's plan as it was checked. Whoever can write to the state bucket cannot edit a payload.
    pub plan_digest: String,
    pub holds_lease: bool,
    /// Why no work was started, if that is no failure.
    pub declined: Option<(Status, String)>,
    /// What went wrong at the start, where the state machine catches nothing.
    pub error: Option<Error>,
    /// Another engine's compaction, until it has ended.
    pub job: Option<EngineJob>,
    pub report: Option<Report>,
    pub vacuum: Vacuum,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Vacuum {
    pub engine: Engine,
    /// What the native engine has done so far.
    pub native: CleanupReports,
    pub job: Option<EngineJob>,
    pub status: VacuumStatus,
    pub message: String,
    /// The queries, or native steps, that made progress.
    pub rounds: u64,
    /// The invocations of vacuum-loop.
    pub steps: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum VacuumStatus {
    #[default]
    NotRun,
    Skipped,
    Done,
}

/// An error that the state machine caught.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Caught {
    pub error: Option<String>,
    pub cause: Option<String>,
}

impl Run {
    pub(super) fn table(&self) -> &TableName {
        &self.ticket.key.table
    }

    /// The same for every repeat of a step, and safe in a key.
    pub(super) fn id(&self) -> String {
        digest(&self.ticket.run)[..32].to_owned()
    }

    pub(super) fn folder(&self, stack: &Stack) -> String {
        stack.lake.path(&format!(
            "runs/{}/{}/{}",
            self.ticket.key.identity,
            self.id(),
            self.round
        ))
    }

    pub(super) async fn plan(&self, stack: &Stack) -> Result<StoredPlan> {
        let plan = StoredPlan::open(&stack.context, &self.folder(stack)).await?;
        if digest(&MaintenanceState::terms_of(&plan)) != self.plan_digest {
            let folder = self.folder(stack);
            return Err(Error::new(
                ErrorKind::Refused,
                format!("{folder}/plan.json has been changed since it was made"),
            ));
        }
        Ok(plan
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
        let has_failed = self
            .report
            .as_ref()
            .is_some_and(|report| !report.failures.is_empty());
        if has_failed || self.vacuum.status == VacuumStatus::Skipped {
            Next::Finish
        } else {
            Next::Vacuum
        }
    }
}

impl Caught {
    /// A function's error arrives as JSON, and any other as plain text.
    pub(super) fn message(&self) -> String {
        let cause = self.cause.as_deref().unwrap_or_default();
        let parsed = serde_json::from_str::<serde_json::Value>(cause).unwrap_or_default();
        parsed["errorMessage"].as_str().unwrap_or(cause).to_owned()
    }

    pub(super) fn to_error(&self) -> Error {
        let known = FAULT_NAMES
            .iter()
            .find(|(_, name)| self.error.as_deref() == Some(name));
        let message = Some(self.message())
            .filter(|message| !message.is_empty())
            .or(self.error.clone());
        Error::new(
            known.map_or(ErrorKind::Other, |(kind, _)| *kind),
            super::cut(&message.unwrap_or_default(), super::MAX_CAUSE_CHARS),
        )
    }
}
