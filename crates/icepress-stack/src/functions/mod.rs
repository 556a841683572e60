//! The steps of the deployed stack, one for each Lambda function. This is not a public API: what
//! the stack promises is its parameters, its execution input and its output.

pub mod commit;
pub mod dispatch;
mod finish;
mod input;
mod lease;
mod monitor;
pub mod plan;
pub mod rewrite;
mod run;
pub mod vacuum;

use std::sync::Arc;

use icepress::maintenance::{MaintenanceState, Pattern, Selection};
use icepress::{Context, Error, ErrorKind};
use icepress_aws::{Aws, GlueCatalog, S3Store};
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::Engines;
use run::Run;

/// The share of an invocation's time in which work is taken on. The rest is for saving it.
const WORKING_SHARE: f64 = 0.8;
/// The share of a function's memory that a rewrite plans to use.
const MEMORY_SHARE: f64 = 0.6;
/// The most functions that one run uses at once, unless its input says otherwise.
const MAX_WIDTH: u64 = 20;
/// Two pollers of the queue, and a schedule.
const DISPATCHERS: u64 = 3;
/// What a Fail state accepts.
const MAX_CAUSE_CHARS: usize = 8000;
const FAULT_NAMES: [(ErrorKind, &str); 8] = [
    (ErrorKind::InvalidInput, "Icepress.InvalidInput"),
    (ErrorKind::NotFound, "Icepress.NotFound"),
    (ErrorKind::AccessDenied, "Icepress.AccessDenied"),
    (ErrorKind::Corrupt, "Icepress.Corrupt"),
    (ErrorKind::Unsupported, "Icepress.Unsupported"),
    (ErrorKind::Refused, "Icepress.Refused"),
    (ErrorKind::Transient, "Icepress.Transient"),
    (ErrorKind::Cancelled, "Icepress.Stopped"),
];

/// What one invocation works with.
#[derive(Clone)]
pub struct Stack {
    aws: Aws,
    store: Arc<S3Store>,
    catalog: GlueCatalog,
    lake: MaintenanceState,
    context: Context,
    /// The same, without the deadline.
    unhurried: Context,
    memory_budget: u64,
    /// When Lambda ends the invocation, and when it stops taking on work.
    deadline_ms: i64,
    working_until_ms: i64,
}

/// An error, under a name that the state machine matches.
#[derive(Debug)]
pub struct Fault {
    name: &'static str,
    message: String,
}

/// How far a step has come.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
enum Progress {
    Done,
    Waiting,
    MoreRunsNeeded,
}

/// The state that the machine is to go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Next {
    Plan,
    Rewrite,
    Commit,
    Vacuum,
    Finish,
}

/// Answers a function's invocations with `step`, until Lambda stops the process.
pub async fn serve<Event, Reply>(
    step: impl AsyncFn(Stack, Event) -> Result<Reply, Fault>,
) -> Result<(), lambda_runtime::Error>
where
    Event: DeserializeOwned,
    Reply: Serialize,
{
    let filter = tracing_subscriber::EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| "warn,icepress=info".into());
    tracing_subscriber::fmt()
        .json()
        .with_env_filter(filter)
        .without_time()
        .init();
    let stack = Stack::from_environment().await?;
    let handle = async |event: LambdaEvent<serde_json::Value>| {
        let stack = stack.for_invocation(
            event.context.deadline as i64,
            event.context.env_config.memory,
        );
        let outcome = match serde_json::from_value(event.payload) {
            Ok(event) => Box::pin(step(stack, event)).await,
            Err(error) => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("the event is not one that the state machine sends: {error}"),
            )
            .into()),
        };
        outcome.map_err(|Fault { name, message }| {
            tracing::error!(error = name, "{message}");
            Diagnostic {
                error_type: name.to_owned(),
                error_message: message,
            }
        })
    };
    lambda_runtime::run(service_fn(&handle)).await
}

impl Stack {
    async fn from_environment() -> icepress::Result<Self> {
        let state = setting("ICEPRESS_STATE")
            .unwrap_or_default()
            .trim_end_matches('/')
            .to_owned();
        let Some((bucket, _)) = icepress_aws::internal::split(&state) else {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "ICEPRESS_STATE must name the state bucket, as s3://bucket",
            ));
        };
        let aws = Aws::default();
        let store = Arc::new(
            S3Store::new(aws.clone())
                .with_kms_key(setting("ICEPRESS_KMS_KEY"))
                .with_catalog_id(setting("ICEPRESS_CATALOG_ID").as_deref())
                .with_exempt_bucket(bucket)
                .without_local_disk(),
        );
        let context = Context::new(store.clone());
        Ok(Self {
            catalog: GlueCatalog::new(&aws)
                .await?
                .with_catalog_id(setting("ICEPRESS_CATALOG_ID"))?,
            lake: MaintenanceState::new(&context, &state),
            unhurried: context.clone(),
            context,
            aws,
            store,
            memory_budget: 0,
            deadline_ms: 0,
            working_until_ms: 0,
        })
    }

    fn for_invocation(&self, deadline_ms: i64, memory_megabytes: i32) -> Self {
        let now_ms = self.now_ms();
        let working_until_ms = now_ms + ((deadline_ms - now_ms) as f64 * WORKING_SHARE) as i64;
        Self {
            context: self.context.clone().with_deadline_ms(working_until_ms),
            deadline_ms,
            working_until_ms,
            memory_budget: (f64::from(memory_megabytes.max(128)) * MEMORY_SHARE * 1e6) as u64,
            ..self.clone()
        }
    }

    /// The same, able to reach a run's table, and obeying its pause.
    fn for_run(self, run: &Run) -> Self {
        self.aws.registry().note(run.table(), run.governed.clone());
        if run.terms.is_dry_run {
            self
        } else {
            Self {
                context: self.lake.guard(&self.context, &run.ticket.key),
                ..self
            }
        }
    }

    /// The same, for a step that is about to do the run's work.
    async fn resume(self, run: &Run) -> icepress::Result<Self> {
        let stack = self.for_run(run);
        stack.context.check_permitted().await?;
        lease::renew(&stack, run).await;
        Ok(stack)
    }

    fn tables(&self) -> icepress::Result<Selection> {
        let [included, excluded] = ["ICEPRESS_TABLES", "ICEPRESS_EXCLUDE"]
            .map(|name| Pattern::list(&setting(name).unwrap_or_default()));
        Ok(Selection {
            included: included?,
            excluded: excluded?,
        })
    }

    /// The functions that all runs together may use at once.
    fn free_concurrency(&self) -> u64 {
        let cap = setting("ICEPRESS_MAX_CONCURRENCY")
            .and_then(|text| text.trim().parse::<u64>().ok())
            .unwrap_or(100);
        cap.saturating_sub(DISPATCHERS).max(1)
    }

    fn engines(&self) -> Engines {
        Engines {
            aws: self.aws.clone(),
            store: S3Store::clone(&self.store),
            catalog_id: self.catalog.catalog_id.clone(),
            athena_workgroup: setting("ICEPRESS_ATHENA_WORKGROUP"),
            athena_output: setting("ICEPRESS_ATHENA_OUTPUT"),
            script_folder: Some(self.lake.path("emr")),
        }
    }

    fn has_time(&self) -> bool {
        self.now_ms() < self.working_until_ms
    }

    fn now_ms(&self) -> i64 {
        self.context.ambient().now_ms()
    }
}

impl Fault {
    fn new(name: &'static str, message: impl Into<String>) -> Self {
        Self {
            name,
            message: message.into(),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let name = FAULT_NAMES
            .iter()
            .find(|(kind, _)| *kind == error.kind())
            .map_or("Icepress.Internal", |(_, name)| name);
        Self::new(name, error.to_string())
    }
}

fn cut(text: &str, length: usize) -> String {
    text.chars().take(length).collect()
}

/// A variable of the function's environment. The template leaves an unset one empty.
fn setting(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}
