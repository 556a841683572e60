//! Athena's `OPTIMIZE` and `VACUUM`.

use async_trait::async_trait;
use aws_sdk_athena::Client;
use aws_sdk_athena::types::{
    QueryExecutionContext, QueryExecutionState, QueryExecutionStatus, ResultConfiguration,
};
use icepress::maintenance::ExternalStatement;
use icepress::{Error, ErrorKind, Result};

use super::{Engines, Refused, Service, State};

pub(super) struct Athena {
    client: Client,
    work: ExternalStatement,
    workgroup: Option<String>,
    /// Left out unless it was asked for, because a workgroup may enforce or manage its own.
    output_location: Option<String>,
}

impl Athena {
    pub(super) async fn new(engines: &Engines, work: &ExternalStatement) -> Result<Self> {
        if engines.catalog_id.is_some() {
            let cause = "Athena would look for the table in this account's catalog, so it cannot be used with a catalog id";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        Ok(Self {
            client: Client::new(engines.aws.config().await),
            work: work.clone(),
            workgroup: work
                .options
                .athena_workgroup
                .clone()
                .or(engines.athena_workgroup.clone()),
            output_location: work
                .options
                .athena_output
                .clone()
                .or(engines.athena_output.clone()),
        })
    }
}

#[async_trait]
impl Service for Athena {
    async fn start(&self, token: &str) -> Result<String, Refused> {
        let output = self.output_location.as_ref().map(|location| {
            ResultConfiguration::builder()
                .output_location(location)
                .build()
        });
        let database = QueryExecutionContext::builder()
            .database(self.work.table.namespace().to_lowercase())
            .build();
        let request = self
            .client
            .start_query_execution()
            .query_string(&self.work.statement)
            .client_request_token(token);
        let request = request
            .query_execution_context(database)
            .set_work_group(self.workgroup.clone())
            .set_result_configuration(output);
        Ok(request
            .send()
            .await
            .map_err(|error| (error.into(), "athena:StartQueryExecution"))?
            .query_execution_id
            .unwrap_or_default())
    }

    async fn poll(&self, id: &str) -> Result<(State, u64), Refused> {
        let reply = self
            .client
            .get_query_execution()
            .query_execution_id(id)
            .send()
            .await;
        let query = reply
            .map_err(|error| (error.into(), "athena:GetQueryExecution"))?
            .query_execution;
        let scanned = query
            .as_ref()
            .and_then(|query| query.statistics.as_ref()?.data_scanned_in_bytes)
            .unwrap_or(0);
        Ok((
            query
                .and_then(|query| query.status)
                .map_or(State::Running, state_of),
            scanned.max(0) as u64,
        ))
    }

    async fn stop(&self, id: &str) -> Result<(), Refused> {
        let reply = self
            .client
            .stop_query_execution()
            .query_execution_id(id)
            .send()
            .await;
        reply
            .map(drop)
            .map_err(|error| (error.into(), "athena:StopQueryExecution"))
    }
}

/// Athena's codes for these outcomes are only text, in a failed query's reason.
fn state_of(status: QueryExecutionStatus) -> State {
    let message = status
        .athena_error
        .as_ref()
        .and_then(|error| error.error_message.as_deref());
    let texts: Vec<&str> = [status.state_change_reason.as_deref(), message]
        .into_iter()
        .flatten()
        .collect();
    let mentions = |code: &str| texts.iter().any(|text| text.contains(code));
    let error_type = status
        .athena_error
        .as_ref()
        .and_then(|error| error.error_type);
    let is_throttled = matches!(error_type, Some(1400 | 1401 | 1403..=1406))
        || ["ThrottlingException", "Rate exceeded", "SlowDown"]
            .into_iter()
            .any(mentions);
    let needs_more = [
        "ICEBERG_VACUUM_MORE_RUNS_NEEDED",
        "ICEBERG_OPTIMIZE_MORE_RUNS_NEEDED",
    ]
    .into_iter()
    .any(mentions);
    let reason = texts
        .first()
        .copied()
        .unwrap_or("Athena gave no reason")
        .to_owned();
    match status.state {
        Some(QueryExecutionState::Succeeded) => State::Succeeded,
        Some(QueryExecutionState::Failed) if needs_more => State::MoreRunsNeeded,
        Some(QueryExecutionState::Failed) if is_throttled => State::Throttled(reason),
        Some(QueryExecutionState::Failed) if mentions("ICEBERG_COMMIT_ERROR") => {
            State::Lost(reason)
        }
        Some(QueryExecutionState::Failed) => State::Failed(reason),
        Some(QueryExecutionState::Cancelled) => {
            State::Failed(format!("the query was cancelled: {reason}"))
        }
        _ => State::Running,
    }
}
