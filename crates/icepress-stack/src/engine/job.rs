//! Takes one statement from its start to its end: polls it, repeats it while the engine asks for
//! more runs, retries it after throttling or a lost commit, and cancels it when it must stop.

use std::time::Duration;

use icepress::maintenance::{ExternalStatement, format_age};
use icepress::{Catalog, Context, DEFAULT_ENGINE_TIMEOUT, Engine, ErrorKind, Report, Result};
use serde::{Deserialize, Serialize};

use super::athena::Athena;
use super::emr_ec2::Cluster;
use super::emr_eks::{Script, VirtualCluster};
use super::environment::Engines;
use super::outcome::{JobError, Step};
use super::service::{AttemptState, Ending, Polled, RequestError, Service};
use crate::digest::digest;

const MAX_ROUNDS: u64 = 200;
const MAX_RETRIES_IN_A_ROW: u32 = 8;

const FIRST_POLL_SECONDS: u64 = 2;
/// Each wait for a running attempt is so much longer than the one before.
const POLL_INCREMENT_SECONDS: u64 = 3;
const MAX_POLL_SECONDS: u64 = 60;
/// The longest wait after a failure is this, doubled for each failure in a row.
const BASE_BACKOFF_SECONDS: u64 = 4;
const MAX_BACKOFF_SECONDS: u64 = 300;

/// A statement that is run until it succeeds.
///
/// Each query, step or job run that is started for it is an *attempt*, and an attempt that makes
/// progress is a *round*. A job is passed between the stack's functions as JSON, so the names of
/// its fields must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EngineJob {
    /// The statement, with its engine, its table and its options.
    pub work: ExternalStatement,
    /// The id of the latest attempt.
    pub id: Option<String>,
    /// The number of attempts that made progress.
    pub rounds: u64,
    /// The bytes that Athena bills for all attempts that have ended.
    pub bytes_scanned: u64,
    /// What tokens are made from. A repeat of a step has the same seed, and so starts nothing new.
    seed: String,
    /// The number of attempts that have ended. Each next attempt needs a token of its own.
    ended: u64,
    /// Whether the latest attempt has been neither seen to end nor cancelled.
    pub is_running: bool,
    /// Whether a start may have landed though it seemed to fail.
    is_in_doubt: bool,
    /// Why the job gave up, if writers won every commit.
    lost: Option<String>,
    /// The number of polls in a row that failed.
    poll_errors: u32,
    /// When the first step was taken.
    started_ms: Option<i64>,
    /// The number of retries since the last round.
    retries_in_a_row: u32,
    /// How often the latest attempt has been found running.
    polls: u64,
}

impl EngineJob {
    /// Makes a job for the run with the id `run`. Nothing starts before its first step.
    pub fn new(work: ExternalStatement, run: &str) -> Self {
        let seed = digest(&format!("{run} {} {}", work.table, work.statement));
        Self {
            work,
            id: None,
            rounds: 0,
            bytes_scanned: 0,
            seed,
            ended: 0,
            is_running: false,
            is_in_doubt: false,
            lost: None,
            poll_errors: 0,
            started_ms: None,
            retries_in_a_row: 0,
            polls: 0,
        }
    }

    /// Starts an attempt, or polls the one that is running. A job that is paused, stopped or out of
    /// time is cancelled.
    pub async fn step(&mut self, engines: &Engines, context: &Context) -> Result<Step, JobError> {
        let service = self.service(engines).await?;
        match self.advance(service.as_ref(), context).await {
            Ok(step) => Ok(step),
            // The step will be run again, and the attempt should still be there.
            Err(error) if error.is_transient() => Err(error),
            Err(error) => {
                let cancellation = self.cancel(engines).await;
                Err(error.followed_by(&cancellation))
            }
        }
    }

    /// Cancels the attempt that is running. Returns what became of it, as the end of a sentence, or
    /// an empty string if none can have been running.
    ///
    /// If the engine refuses, the attempt still counts as running.
    pub async fn cancel(&mut self, engines: &Engines) -> String {
        let Some(id) = self.running_id() else {
            if self.is_in_doubt {
                return "; a start got no answer, so a job may still be running".to_owned();
            }
            return String::new();
        };
        match self.stop(engines, &id).await {
            Ok(()) => {
                self.is_running = false;
                format!("; {id} was cancelled")
            }
            Err(error) => format!("; {id} may still be running: {error}"),
        }
    }

    /// Cancels the latest attempt unless it has ended, and returns its id if it did so. This is for
    /// a job that nobody has polled for a while.
    pub async fn cancel_unless_ended(&self, engines: &Engines) -> Result<Option<String>> {
        let Some(id) = self.running_id() else {
            return Ok(None);
        };
        let polled = self.service(engines).await?.poll(&id).await;
        if polled.is_ok_and(|polled| matches!(polled.state, AttemptState::Ended(_))) {
            return Ok(None);
        }
        self.stop(engines, &id).await?;
        Ok(Some(id))
    }

    /// Returns the report of a compaction that is done.
    pub async fn outcome(&self, context: &Context, catalog: &dyn Catalog) -> Result<Report> {
        let report = self
            .work
            .outcome(context, catalog, self.id.clone(), self.bytes_scanned)
            .await?;
        Ok(match self.lost.clone() {
            Some(message) => ExternalStatement::lost(report, message),
            None => report,
        })
    }

    /// Says what a `VACUUM` that is done came to.
    pub fn describe_vacuum(&self) -> String {
        match &self.lost {
            Some(message) => message.clone(),
            None => format!("Athena's VACUUM finished in round {}.", self.rounds),
        }
    }

    async fn service(&self, engines: &Engines) -> Result<Box<dyn Service>> {
        engines.check_sees_catalog(self.work.engine).await?;
        Ok(match self.work.engine {
            Engine::Athena => Box::new(Athena::new(engines, &self.work).await?),
            Engine::EmrEc2 => {
                let in_doubt_since_ms = self.started_ms.filter(|_| self.is_in_doubt);
                Box::new(Cluster::new(engines, &self.work, in_doubt_since_ms).await?)
            }
            _ => {
                let script = Script {
                    digest: &self.seed,
                    is_stored: self.is_running,
                };
                Box::new(VirtualCluster::new(engines, &self.work, script).await?)
            }
        })
    }

    /// Makes the step's request, and then holds the job to its limits on time and rounds.
    async fn advance(
        &mut self,
        service: &dyn Service,
        context: &Context,
    ) -> Result<Step, JobError> {
        let now_ms = context.ambient().now_ms();
        let started_ms = *self.started_ms.get_or_insert(now_ms);
        let timeout = self
            .work
            .options
            .engine_timeout
            .unwrap_or(DEFAULT_ENGINE_TIMEOUT);
        let is_late = now_ms - started_ms > timeout.as_millis() as i64;

        context.check_permitted().await?;
        // A late attempt is still polled, since it may have succeeded meanwhile.
        let step = if let Some(id) = self.running_id() {
            self.poll(service, context, &id).await?
        } else if is_late {
            return Err(self.timed_out(timeout));
        } else {
            self.start(service, context).await?
        };

        if is_late && step != Step::Done {
            return Err(self.timed_out(timeout));
        }
        if step == Step::MoreRunsNeeded && self.rounds >= MAX_ROUNDS {
            return Err(JobError::LimitReached(format!(
                "{} is not done after {MAX_ROUNDS} rounds; the next run goes on from here",
                self.name()
            )));
        }
        Ok(step)
    }

    async fn start(&mut self, service: &dyn Service, context: &Context) -> Result<Step, JobError> {
        let token = digest(&format!("{} {}", self.seed, self.ended));
        match service.start(&token).await {
            Ok(id) => {
                self.id = Some(id);
                self.is_running = true;
                self.is_in_doubt = false;
                self.polls = 0;
                Ok(Step::Waiting(FIRST_POLL_SECONDS))
            }
            Err(error) => {
                if !error.is_client_error() {
                    self.is_in_doubt = true;
                }
                self.after_failed_request(context, error, "start")
            }
        }
    }

    async fn poll(
        &mut self,
        service: &dyn Service,
        context: &Context,
        id: &str,
    ) -> Result<Step, JobError> {
        let polled = match service.poll(id).await {
            Ok(polled) => polled,
            // The attempt goes on, so being throttled here is only a longer wait.
            Err(error) if error.refusal.is_throttling() => {
                Polled::without_bytes(AttemptState::Running)
            }
            Err(error) => return self.after_failed_request(context, error, "check on"),
        };
        self.poll_errors = 0;

        let AttemptState::Ended(ending) = polled.state else {
            self.polls += 1;
            let seconds = (POLL_INCREMENT_SECONDS * self.polls).min(MAX_POLL_SECONDS);
            return Ok(Step::Waiting(seconds));
        };
        self.is_running = false;
        self.ended += 1;
        self.bytes_scanned += polled.bytes_scanned;
        self.after_attempt(context, id, ending)
    }

    async fn stop(&self, engines: &Engines, id: &str) -> Result<()> {
        let service = self.service(engines).await?;
        service
            .stop(id)
            .await
            .map_err(|error| error.into_error("cancel it"))
    }

    fn after_attempt(
        &mut self,
        context: &Context,
        id: &str,
        ending: Ending,
    ) -> Result<Step, JobError> {
        match ending {
            Ending::Succeeded => {
                self.count_round();
                Ok(Step::Done)
            }
            Ending::MoreRunsNeeded => {
                self.count_round();
                Ok(Step::MoreRunsNeeded)
            }
            Ending::LostToWriter(reason) if self.retries_in_a_row >= MAX_RETRIES_IN_A_ROW => {
                let name = self.name();
                self.lost = Some(format!("{name} lost to writers on every try: {reason}"));
                Ok(Step::Done)
            }
            Ending::LostToWriter(reason) | Ending::Throttled(reason) => {
                self.retry(context, &reason)
            }
            Ending::Failed(reason) => {
                let name = self.name();
                let mut message = format!("{name} failed ({id}): {reason}");
                if let Some(advice) = &self.work.advice {
                    message = format!("{message}. {advice}");
                }
                Err(JobError::Failed(message))
            }
        }
    }

    /// Decides whether to try again after a start or a poll failed. `verb` says which it was, for
    /// the message.
    fn after_failed_request(
        &mut self,
        context: &Context,
        error: RequestError,
        verb: &str,
    ) -> Result<Step, JobError> {
        let error = error.into_error(&format!("{verb} the {}", self.name()));
        if error.kind() == ErrorKind::AccessDenied {
            return Err(JobError::Other(error));
        }

        if error.kind() == ErrorKind::Transient {
            if !self.is_running {
                return self.retry(context, &error.to_string());
            }
            if self.poll_errors < MAX_RETRIES_IN_A_ROW {
                self.poll_errors += 1;
                return Ok(back_off(context, self.poll_errors));
            }
        }
        Err(JobError::Failed(error.to_string()))
    }

    /// Has the caller wait before the next start, unless there have been too many retries in a row.
    fn retry(&mut self, context: &Context, reason: &str) -> Result<Step, JobError> {
        self.retries_in_a_row += 1;
        if self.retries_in_a_row > MAX_RETRIES_IN_A_ROW {
            return Err(JobError::Failed(format!(
                "{} still failed after {MAX_RETRIES_IN_A_ROW} retries: {reason}",
                self.name()
            )));
        }
        Ok(back_off(context, self.retries_in_a_row))
    }

    fn count_round(&mut self) {
        self.rounds += 1;
        self.retries_in_a_row = 0;
    }

    fn running_id(&self) -> Option<String> {
        if self.is_running {
            self.id.clone()
        } else {
            None
        }
    }

    fn timed_out(&self, timeout: Duration) -> JobError {
        JobError::LimitReached(format!(
            "{} is not done after {} (engine-timeout)",
            self.name(),
            format_age(timeout)
        ))
    }

    /// Names the job in messages, as in `OPTIMIZE of sales.orders`.
    fn name(&self) -> String {
        let command = if self.work.engine == Engine::Athena {
            self.work.statement.split(' ').next().unwrap_or_default()
        } else {
            "rewrite_data_files"
        };
        format!("{command} of {}", self.work.table)
    }
}

/// Picks a random wait, whose bounds double with each failure in a row.
fn back_off(context: &Context, failures: u32) -> Step {
    let longest = (BASE_BACKOFF_SECONDS << failures).min(MAX_BACKOFF_SECONDS);
    let shortest = longest / 4;
    let (_, random) = context.ambient().uuid().as_u64_pair();
    Step::Waiting(shortest + random % (longest - shortest))
}
