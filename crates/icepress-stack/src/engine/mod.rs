//! Runs a statement on Athena or EMR. Each step makes about one request, and the caller does the waiting.

mod athena;
mod emr_ec2;
mod emr_eks;

use std::time::Duration;

use async_trait::async_trait;
use icepress::maintenance::{ExternalStatement, format_age};
use icepress::{Catalog, Context, Engine, Error, ErrorKind, Report, Result};
use icepress_aws::Aws;
use icepress_aws::S3Store;
use icepress_aws::internal::Refusal;
use serde::{Deserialize, Serialize};

use crate::digest::digest;

const DEFAULT_TIMEOUT: Duration = Duration::from_hours(12);
const MAX_ROUNDS: u64 = 200;
const MAX_RETRIES_IN_A_ROW: u32 = 8;
const MAX_WAIT_SECONDS: u64 = 60;

/// What jobs need from their surroundings.
#[derive(Clone)]
pub struct Engines {
    pub aws: Aws,
    pub store: S3Store,
    /// Another account's Glue catalog.
    pub catalog_id: Option<String>,
    /// These serve where the options are silent.
    pub athena_workgroup: Option<String>,
    pub athena_output: Option<String>,
    pub script_folder: Option<String>,
}

/// A statement that is run until it succeeds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EngineJob {
    pub work: ExternalStatement,
    /// The id of the latest query, step or job run.
    pub id: Option<String>,
    /// Those that made progress.
    pub rounds: u64,
    pub bytes_scanned: u64,
    /// The same for a repeat of a step, so that it starts nothing new.
    seed: String,
    /// Those that have ended. Each next one needs a token of its own.
    ended: u64,
    pub is_running: bool,
    /// Whether a start may have landed though it seemed to fail.
    is_in_doubt: bool,
    /// Why it gave up, if writers won every commit.
    lost: Option<String>,
    poll_errors: u32,
    started_ms: Option<i64>,
    retries_in_a_row: u32,
    polls: u64,
}

/// What a step came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Done,
    /// Call again after so many seconds.
    Waiting(u64),
    /// A round made progress, and another is needed.
    MoreRunsNeeded,
}

#[derive(Debug)]
pub enum JobError {
    /// The engine gave this reason.
    Failed(String),
    /// It used up its rounds or its time.
    LimitReached(String),
    Other(Error),
}

#[derive(Debug, PartialEq, Eq)]
enum State {
    Running,
    Succeeded,
    /// It made progress, and stopped at one of the engine's limits.
    MoreRunsNeeded,
    Throttled(String),
    /// It lost a commit to a writer.
    Lost(String),
    Failed(String),
}

/// A refused request, and the permission that it needs.
type Refused = (Refusal, &'static str);

#[async_trait]
trait Service: Send + Sync {
    /// Gives the id. The same token never starts a second job.
    async fn start(&self, token: &str) -> Result<String, Refused>;

    /// Gives the bytes that are billed too.
    async fn poll(&self, id: &str) -> Result<(State, u64), Refused>;

    async fn stop(&self, id: &str) -> Result<(), Refused>;
}

impl Engines {
    async fn service(&self, job: &EngineJob) -> Result<Box<dyn Service>> {
        Ok(match job.work.engine {
            Engine::Athena => Box::new(athena::Athena::new(self, &job.work).await?),
            Engine::EmrEc2 => Box::new(emr_ec2::Cluster::new(self, &job.work).await?),
            _ => Box::new(emr_eks::VirtualCluster::new(self, job).await?),
        })
    }

    /// The settings with which Spark finds the table.
    fn spark_settings(&self, work: &ExternalStatement) -> Vec<String> {
        let catalog = format!("spark.sql.catalog.{}", ExternalStatement::SPARK_CATALOG);
        // Only new tables go there, and none is made. EKS takes all settings as one line.
        let bucket = icepress_aws::internal::split(&work.location).map_or("", |(bucket, _)| bucket);
        let bucket = bucket.replace(
            |letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter),
            "",
        );
        let settings = [
            "spark.sql.extensions=org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions".to_owned(),
            "spark.sql.variable.substitute=false".to_owned(),
            format!("{catalog}=org.apache.iceberg.spark.SparkCatalog"),
            format!("{catalog}.catalog-impl=org.apache.iceberg.aws.glue.GlueCatalog"),
            format!("{catalog}.warehouse=s3://{bucket}/"),
        ];
        let account = self
            .catalog_id
            .as_ref()
            .map(|id| format!("{catalog}.glue.id={id}"));
        settings
            .into_iter()
            .chain(account)
            .flat_map(|setting| ["--conf".to_owned(), setting])
            .collect()
    }
}

impl EngineJob {
    pub fn new(work: ExternalStatement, run: &str) -> Self {
        let seed = format!("{run} {} {}", work.table, work.statement);
        let seed = digest(&seed);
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

    /// A job that is paused, stopped or out of time is cancelled.
    pub async fn step(&mut self, engines: &Engines, context: &Context) -> Result<Step, JobError> {
        let (service, now_ms) = (engines.service(self).await?, context.ambient().now_ms());
        let timeout = self.work.options.engine_timeout.unwrap_or(DEFAULT_TIMEOUT);
        let is_late = now_ms - *self.started_ms.get_or_insert(now_ms) > timeout.as_millis() as i64;
        let outcome = match (
            context.check_permitted().await,
            self.id.clone().filter(|_| self.is_running),
        ) {
            (Err(error), _) => Err(error.into()),
            (_, Some(id)) => self.poll(service.as_ref(), context, &id).await,
            _ if is_late => Ok(Step::Waiting(0)),
            _ => self.start(service.as_ref(), context).await,
        };
        let outcome = match outcome {
            Ok(step) if step != Step::Done && is_late => Err(JobError::LimitReached(format!(
                "{} is not done after {} (engine-timeout)",
                self.name(),
                format_age(timeout)
            ))),
            Ok(Step::MoreRunsNeeded) if self.rounds >= MAX_ROUNDS => {
                Err(JobError::LimitReached(format!(
                    "{} is not done after {MAX_ROUNDS} rounds; the next run goes on from here",
                    self.name()
                )))
            }
            other => other,
        };
        let fate = match &outcome {
            // The step will be run again, and the job should still be there.
            Err(JobError::Other(error)) if error.kind() == ErrorKind::Transient => return outcome,
            Err(_) => self.cancel(engines).await,
            Ok(_) => return outcome,
        };
        outcome.map_err(|error| match error {
            JobError::Failed(message) => JobError::Failed(message + &fate),
            JobError::LimitReached(message) => JobError::LimitReached(message + &fate),
            JobError::Other(error) => Error::new(error.kind(), format!("{error}{fate}")).into(),
        })
    }

    /// Says what became of the job, as the end of a sentence, if one may have been running.
    pub async fn cancel(&self, engines: &Engines) -> String {
        let id = match self.id.as_ref().filter(|_| self.is_running) {
            Some(id) => id,
            None if self.is_in_doubt => {
                return "; a start got no answer, so a job may still be running".to_owned();
            }
            None => return String::new(),
        };
        let stop = async {
            engines
                .service(self)
                .await?
                .stop(id)
                .await
                .map_err(|(refusal, needs)| refusal.into_error("cancel it", needs))
        };
        match stop.await {
            Ok(()) => format!("; {id} was cancelled"),
            Err(error) => format!("; {id} may still be running: {error}"),
        }
    }

    /// The report of a compaction that is done.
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

    /// What a `VACUUM` that is done came to.
    pub fn describe_vacuum(&self) -> String {
        self.lost
            .clone()
            .unwrap_or_else(|| format!("Athena's VACUUM finished in round {}.", self.rounds))
    }

    fn token(&self) -> String {
        digest(&format!("{} {}", self.seed, self.ended))
    }

    fn name(&self) -> String {
        let verb = if self.work.engine == Engine::Athena {
            self.work.statement.split(' ').next()
        } else {
            None
        };
        format!(
            "{} of {}",
            verb.unwrap_or("rewrite_data_files"),
            self.work.table
        )
    }

    async fn start(&mut self, service: &dyn Service, context: &Context) -> Result<Step, JobError> {
        match service.start(&self.token()).await {
            Ok(id) => {
                (self.id, self.is_running, self.is_in_doubt, self.polls) =
                    (Some(id), true, false, 0);
                Ok(Step::Waiting(2))
            }
            Err(refused) => {
                self.is_in_doubt |= !refused
                    .0
                    .status
                    .is_some_and(|status| (400..500).contains(&status));
                self.refused(context, refused, "start")
            }
        }
    }

    async fn poll(
        &mut self,
        service: &dyn Service,
        context: &Context,
        id: &str,
    ) -> Result<Step, JobError> {
        let (state, bytes) = match service.poll(id).await {
            Ok(polled) => polled,
            // The job goes on, so being throttled here is only a longer wait.
            Err((refusal, _)) if refusal.is_throttling() => (State::Running, 0),
            Err(refused) => return self.refused(context, refused, "check on"),
        };
        self.poll_errors = 0;
        if state == State::Running {
            self.polls += 1;
            return Ok(Step::Waiting((3 * self.polls).min(MAX_WAIT_SECONDS)));
        }
        (self.is_running, self.ended, self.bytes_scanned) =
            (false, self.ended + 1, self.bytes_scanned + bytes);
        match state {
            State::Lost(reason) if self.retries_in_a_row >= MAX_RETRIES_IN_A_ROW => {
                self.lost = Some(format!(
                    "{} lost to writers on every try: {reason}",
                    self.name()
                ));
                Ok(Step::Done)
            }
            State::Throttled(reason) | State::Lost(reason) => self.retry(context, &reason),
            State::Failed(reason) => Err(JobError::Failed(format!(
                "{} failed ({id}): {reason}",
                self.name()
            ))),
            _ => {
                (self.rounds, self.retries_in_a_row) = (self.rounds + 1, 0);
                Ok(if state == State::Succeeded {
                    Step::Done
                } else {
                    Step::MoreRunsNeeded
                })
            }
        }
    }

    fn refused(
        &mut self,
        context: &Context,
        (refusal, permission): Refused,
        verb: &str,
    ) -> Result<Step, JobError> {
        let error = refusal.into_error(&format!("{verb} the {}", self.name()), permission);
        match error.kind() {
            ErrorKind::Transient if self.is_running && self.poll_errors < MAX_RETRIES_IN_A_ROW => {
                self.poll_errors += 1;
                Ok(back_off(context, self.poll_errors))
            }
            ErrorKind::Transient if !self.is_running => self.retry(context, &error.to_string()),
            ErrorKind::AccessDenied => Err(error.into()),
            _ => Err(JobError::Failed(error.to_string())),
        }
    }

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
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<JobError> for Error {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Failed(message) | JobError::LimitReached(message) => {
                Self::new(ErrorKind::Other, message)
            }
            JobError::Other(error) => error,
        }
    }
}

fn back_off(context: &Context, tries: u32) -> Step {
    let longest = (4 << tries).min(5 * MAX_WAIT_SECONDS);
    Step::Waiting(longest / 4 + context.ambient().uuid().as_u64_pair().1 % (longest - longest / 4))
}

fn required(work: &ExternalStatement, value: &Option<String>, option: &str) -> Result<String> {
    value.clone().ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidInput,
            format!("the engine {} needs the option {option}", work.engine),
        )
    })
}

/// EMR gives reasons as free text, in several fields.
fn failure<'a>(state: &str, reasons: impl IntoIterator<Item = Option<&'a str>>) -> State {
    let reasons: Vec<&str> = reasons.into_iter().flatten().collect();
    State::Failed(format!(
        "it ended as {state}: {}",
        if reasons.is_empty() {
            "EMR gave no reason".to_owned()
        } else {
            reasons.join("; ")
        }
    ))
}
