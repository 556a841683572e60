//! The record of each run, and what follows from it for the next.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{LoadedTable, MaintenanceState, RunSettings, TableKey, cost, hash};
use crate::catalog::{Catalog, TableName};
use crate::options::Options;
use crate::report::{CleanupReport, Report, SkipReason, Status};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::metadata::MAIN;
use crate::store::join;

/// The trigger of a run that a person or a program asked for.
pub const MANUAL_TRIGGER: &str = "manual";

const FAILURES_BEFORE_SUSPENSION: u64 = 4;
const DAY_MS: i64 = 86_400_000;
/// Names count down from this, so that a listing gives the newest run first.
const END_OF_TIME_MS: i64 = 9_999_999_999_999;
/// From the least to the most in need of attention.
const SEVERITY: [Status; 13] = [
    Status::NothingToDo,
    Status::Skipped,
    Status::Busy,
    Status::Blackout,
    Status::Paused,
    Status::Suspended,
    Status::Observed,
    Status::DryRun,
    Status::Started,
    Status::Done,
    Status::Conflict,
    Status::Failed,
    Status::Unknown,
];

/// What is known of a run when it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunStart {
    #[serde(flatten)]
    pub key: TableKey,
    /// The execution's ARN, or an id.
    pub run: String,
    /// What started it.
    pub trigger: String,
    pub started_ms: i64,
    /// Whether it does all that is due. Only such runs count towards being due or suspended.
    pub is_whole: bool,
    /// The head of the branch. It is text because JSON readers round large numbers.
    head: Option<String>,
    settings: String,
    /// Not if there is no such table, or if the record would lie among its files.
    may_record: bool,
}

/// What a run came to.
#[derive(Default)]
pub struct Outcome<'a> {
    pub settings: Option<&'a RunSettings>,
    pub compaction: Option<&'a Report>,
    pub cleanups: Vec<&'a CleanupReport>,
    /// A sentence about work that has no report.
    pub note: Option<&'a str>,
    /// An error that none of the reports has.
    pub error: Option<Error>,
    /// Whether the run stopped at its last round or its deadline, and may have left work.
    pub work_may_remain: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunRecord {
    pub table: TableName,
    pub run: String,
    pub trigger: String,
    pub status: Status,
    pub message: String,
    pub started_ms: i64,
    pub duration_ms: i64,
    pub files_compacted: u64,
    pub bytes_compacted: u64,
    pub files_deleted: u64,
    pub bytes_deleted: u64,
    pub estimated_cost_usd: f64,
    pub failure: Option<Error>,
    /// Whether this failure suspended the table.
    #[serde(default)]
    pub suspended: bool,
}

/// How a table's runs have gone lately.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TableRunState {
    pub last_run: Option<RunRecord>,
    pub failures_in_a_row: u64,
    /// When the last whole run that succeeded started, and the head and the settings that it found.
    pub last_success_ms: Option<i64>,
    pub(super) head: Option<String>,
    pub(super) settings: String,
    pub(super) work_remains: bool,
    /// Since when every run has left `main` where it is, for work that waits to be published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) put_off_since_ms: Option<i64>,
    /// When the last run started, if it found that another system owns the table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) other_owner_seen_ms: Option<i64>,
    /// The bytes compacted on one day, counted from 1970.
    day: i64,
    bytes_on_day: u64,
}

impl MaintenanceState {
    /// A run is not whole if the caller's own options leave some of the work out.
    pub fn start_run(
        &self,
        loaded: &LoadedTable,
        options: &Options,
        run: &str,
        trigger: &str,
        is_whole: bool,
    ) -> RunStart {
        let switches = [
            options.compaction,
            options.manifest_merging,
            options.expiry,
            options.orphan_removal,
        ];
        let is_narrowed =
            options.filter.is_some() || options.branch.is_some() || switches.contains(&Some(false));
        let is_whole = is_whole && !is_narrowed && options.observe != Some(true);
        let (head, settings) = loaded.head_and_settings(options);
        let may_record =
            !loaded.is_gone && (loaded.error().is_some() || self.check_outside(loaded).is_ok());
        let (key, started_ms) = (loaded.key.clone(), self.context.now_ms());
        RunStart {
            key,
            run: run.to_owned(),
            trigger: trigger.to_owned(),
            started_ms,
            is_whole,
            head,
            settings,
            may_record,
        }
    }

    /// Says how a run ended, and writes nothing. Trouble that came of a pause, or of the table's being
    /// dropped or replaced, is no failure.
    pub async fn judge(
        &self,
        catalog: &dyn Catalog,
        ticket: &RunStart,
        outcome: &Outcome<'_>,
    ) -> RunRecord {
        let (compaction, cleanups) = (outcome.compaction, || outcome.cleanups.iter().copied());
        let failures = compaction
            .into_iter()
            .flat_map(|report| &report.failures)
            .chain(cleanups().flat_map(|report| &report.failures));
        let mut failure = outcome
            .error
            .iter()
            .chain(failures.map(|failure| &failure.error))
            .next()
            .cloned();
        let steps = || {
            compaction
                .map(|report| (report.status, &report.message))
                .into_iter()
                .chain(cleanups().map(|report| (report.status, &report.message)))
        };
        let mut status = worst(
            steps()
                .map(|(status, _)| status)
                .chain(outcome.error.iter().map(|_| Status::Failed)),
        );
        let messages = outcome
            .error
            .iter()
            .map(|error| format!("{}.", error.to_string().trim_end_matches('.')));
        let sentences = steps()
            .map(|(_, message)| message.as_str())
            .chain(outcome.note)
            .filter(|sentence| !sentence.is_empty());
        let mut message = messages
            .chain(sentences.map(str::to_owned))
            .collect::<Vec<_>>()
            .join(" ");

        let table = &ticket.key.table;
        if failure
            .take_if(|error| error.kind() == ErrorKind::Cancelled && status == Status::Failed)
            .is_some()
        {
            let is_paused = self
                .check_not_paused(&ticket.key)
                .await
                .is_err_and(|error| error.kind() == ErrorKind::Cancelled);
            status = if is_paused {
                Status::Paused
            } else {
                Status::Stopped
            };
        } else if matches!(status, Status::Failed | Status::Conflict | Status::Unknown)
            && let Ok(now) = self.load_table(catalog, table).await
            && (now.is_gone || now.error().is_none() && ticket.key.differs_from(&now.key))
        {
            (status, failure, message) = (
                Status::Skipped,
                None,
                format!("{table} was dropped or replaced during the run."),
            );
        } else if status == Status::Unknown {
            failure.get_or_insert_with(|| Error::new(ErrorKind::Transient, &message));
        } else if outcome
            .settings
            .is_some_and(|settings| settings.is_observing)
            && failure.is_none()
        {
            status = Status::Observed;
        }

        let is_real = !outcome.settings.is_some_and(|settings| settings.is_dry_run);
        let done = compaction.filter(|report| report.snapshot_id.is_some());
        RunRecord {
            table: table.clone(),
            run: ticket.run.clone(),
            trigger: ticket.trigger.clone(),
            status,
            message,
            started_ms: ticket.started_ms,
            duration_ms: self.context.now_ms() - ticket.started_ms,
            files_compacted: done.map_or(0, |report| report.files_rewritten),
            bytes_compacted: done.map_or(0, |report| report.bytes_rewritten),
            files_deleted: cleanups()
                .filter(|_| is_real)
                .map(|report| report.files_deleted)
                .sum(),
            bytes_deleted: cleanups()
                .filter(|_| is_real)
                .map(|report| report.bytes_deleted)
                .sum(),
            estimated_cost_usd: cost::of_run(compaction.filter(|_| is_real), cleanups()),
            failure,
            suspended: false,
        }
    }

    /// Judges a run, stores it, and suspends the table if it is time to. It can be called twice.
    pub async fn record(
        &self,
        catalog: &dyn Catalog,
        ticket: &RunStart,
        outcome: &Outcome<'_>,
    ) -> Result<RunRecord> {
        let (mut record, key) = (self.judge(catalog, ticket, outcome).await, &ticket.key);
        if !ticket.may_record {
            return Ok(record);
        }
        let left_for_later = [
            SkipReason::OverLimit,
            SkipReason::NotQuiet,
            SkipReason::LostToWriter,
        ];
        let of_cleanups = outcome.cleanups.iter().flat_map(|report| &report.skipped);
        let mut skipped = outcome
            .compaction
            .iter()
            .flat_map(|report| &report.skipped)
            .chain(of_cleanups);
        let is_put_off = skipped.any(|skipped| skipped.is(SkipReason::AwaitingPublication));
        let work_remains = record.status == Status::Conflict
            || is_put_off
            || outcome.work_may_remain
            || outcome
                .settings
                .is_some_and(|settings| settings.is_over_daily_cap)
            || outcome.compaction.is_some_and(|report| {
                report
                    .skipped
                    .iter()
                    .any(|skipped| skipped.is_any(&left_for_later))
            });
        // The run did all that can be done, so to suspend the table would only stop the compaction of its other files.
        let only_left_out_files = record.status == Status::Failed
            && outcome.error.is_none()
            && outcome
                .compaction
                .is_some_and(Report::has_only_damaged_files);
        let counts_as = if only_left_out_files {
            Status::Done
        } else {
            record.status
        };
        let has_other_owner = outcome
            .compaction
            .is_some_and(|report| report.status == Status::Skipped);
        let now_ms = self.context.now_ms();
        let apply = |standing: &mut TableRunState| {
            standing.add(ticket, record.clone(), counts_as, work_remains, now_ms);
            standing.other_owner_seen_ms = has_other_owner.then_some(ticket.started_ms);
            if is_put_off {
                standing.put_off_since_ms.get_or_insert(ticket.started_ms);
            } else if ticket.is_whole
                && matches!(
                    counts_as,
                    Status::Done | Status::NothingToDo | Status::Observed
                )
            {
                standing.put_off_since_ms = None;
            }
        };
        let standing = self
            .folder
            .update(&self.path(&standing_file(key)), apply)
            .await?;
        record = standing
            .last_run
            .filter(|last| last.run == record.run)
            .unwrap_or(record);
        if record.suspended {
            self.hold(std::slice::from_ref(key), Status::Suspended)
                .await?;
        }
        let name = format!(
            "history/{}/{:013}-{:016x}.json",
            key.identity,
            END_OF_TIME_MS - ticket.started_ms,
            hash(&ticket.run)
        );
        futures::try_join!(self.write(&name, &record), async {
            self.write(&self.name_file(&key.table), key).await
        })?;
        Ok(record)
    }

    /// Stores that a run left a table alone, because another system owns it.
    pub async fn record_skip(
        &self,
        catalog: &dyn Catalog,
        ticket: &RunStart,
        message: &str,
    ) -> Result<()> {
        let report = Report {
            status: Status::Skipped,
            ..Report::idle(&ticket.key.table.to_string(), message)
        };
        self.record(
            catalog,
            ticket,
            &Outcome {
                compaction: Some(&report),
                ..Outcome::default()
            },
        )
        .await
        .map(drop)
    }

    pub async fn standing(&self, key: &TableKey) -> Result<TableRunState> {
        Ok(self.read(&standing_file(key)).await?.unwrap_or_default())
    }

    /// A table's latest runs, newest first.
    pub async fn history(&self, key: &TableKey, limit: usize) -> Result<Vec<RunRecord>> {
        let folder = &self.path(&format!("history/{}", key.identity));
        let files = self
            .context
            .store
            .list(folder, None)
            .map_ok(|page| stream::iter(page).map(Ok))
            .try_flatten();
        let names = files
            .try_filter(|file| std::future::ready(file.name.ends_with(".json")))
            .take(limit);
        names
            .map_ok(|file| async move { self.folder.read(&join(folder, &file.name)).await })
            .try_buffered(16)
            .try_collect()
            .await
    }

    /// Gives a table a fresh start, at the next sweep.
    pub(super) async fn forgive(&self, key: &TableKey) -> Result<()> {
        let clear = |standing: &mut TableRunState| {
            standing.work_remains |= std::mem::take(&mut standing.failures_in_a_row) > 0;
        };
        self.folder
            .update(&self.path(&standing_file(key)), clear)
            .await
            .map(drop)
    }
}

impl RunStart {
    /// The ticket of a run that ended before it could be recorded.
    pub fn of_lost_run(key: &TableKey, run: &str, trigger: &str, started_ms: i64) -> Self {
        let (run, trigger) = (run.to_owned(), trigger.to_owned());
        Self {
            key: key.clone(),
            run,
            trigger,
            started_ms,
            is_whole: true,
            head: None,
            settings: String::new(),
            may_record: true,
        }
    }
}

impl LoadedTable {
    /// The head of the maintained branch, and a hash of the options that the table and the policy set.
    pub(super) fn head_and_settings(&self, options: &Options) -> (Option<String>, String) {
        let standing_options = Options {
            policy: options.policy.clone(),
            ..Options::default()
        };
        let resolved = self.resolve(&standing_options).unwrap_or_default();
        let head = self.table().ok().and_then(|table| {
            table
                .head(resolved.branch.as_deref().unwrap_or(MAIN))
                .ok()?
        });
        (
            head.map(|head| head.snapshot_id.to_string()),
            format!("{:x}", hash(&serde_json::json!(resolved).to_string())),
        )
    }
}

impl TableRunState {
    pub(super) fn bytes_on_day_of(&self, time_ms: i64) -> u64 {
        if self.day == time_ms / DAY_MS {
            self.bytes_on_day
        } else {
            0
        }
    }

    fn add(
        &mut self,
        ticket: &RunStart,
        mut record: RunRecord,
        counts_as: Status,
        work_remains: bool,
        now_ms: i64,
    ) {
        if self
            .last_run
            .as_ref()
            .is_some_and(|last| last.run == record.run)
        {
            return;
        }
        (self.bytes_on_day, self.day) = (
            self.bytes_on_day_of(now_ms) + record.bytes_compacted,
            now_ms / DAY_MS,
        );
        match counts_as {
            _ if !ticket.is_whole => {}
            // A person's typing is not the table's fault.
            _ if ticket.trigger == MANUAL_TRIGGER
                && record
                    .failure
                    .as_ref()
                    .is_some_and(|error| error.kind() == ErrorKind::InvalidInput) => {}
            Status::Failed | Status::Unknown => {
                self.failures_in_a_row += 1;
                record.suspended = self.failures_in_a_row >= FAILURES_BEFORE_SUSPENSION;
            }
            Status::Paused | Status::Stopped | Status::Skipped => self.work_remains = true,
            Status::Conflict => (self.failures_in_a_row, self.work_remains) = (0, true),
            _ => {
                (
                    self.failures_in_a_row,
                    self.work_remains,
                    self.last_success_ms,
                ) = (0, work_remains, Some(ticket.started_ms));
                (self.head, self.settings) = (ticket.head.clone(), ticket.settings.clone());
            }
        }
        self.last_run = Some(record);
    }
}

/// The status that most needs attention.
pub fn worst(statuses: impl Iterator<Item = Status>) -> Status {
    let statuses = statuses.map(|status| match status {
        Status::Committed | Status::MoreRunsNeeded => Status::Done,
        Status::Stopped => Status::Failed,
        other => other,
    });
    statuses
        .max_by_key(|status| SEVERITY.iter().position(|known| known == status))
        .unwrap_or_default()
}

fn standing_file(key: &TableKey) -> String {
    format!("tables/{}/standing.json", key.identity)
}
