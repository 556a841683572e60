//! Starts and polls Athena's `VACUUM`.

use aws_sdk_athena::Client;
use aws_sdk_athena::types::{QueryExecutionContext, QueryExecutionState, QueryExecutionStatus, ResultConfiguration};
use icepress::{Error, ErrorKind, Result, TableName};

use crate::config::Aws;
use crate::error::Refusal;

/// The words that Athena's DDL statements take as a name only in backticks.
const RESERVED_WORDS: &str = "all alter and array as authorization between bigint binary boolean both by cache case cast char \
    column commit conf constraint create cross cube current current_date current_timestamp cursor database date dayofweek \
    decimal delete describe distinct double drop else end exchange exists extended external extract false fetch float floor \
    following for foreign from full function grant group grouping having if import in inner insert int integer intersect \
    interval into is join lateral left less like local macro map more none not null numeric of on only or order out outer over \
    partialscan partition percent preceding precision preserve primary procedure range reads reduce references regexp revoke \
    right rlike rollback rollup row rows select set smallint start table tablesample then time timestamp to transform trigger \
    true truncate unbounded union uniquejoin update user using utc_timestamp values varchar views when where window with";

pub(crate) struct Athena {
    client: Client,
    workgroup: Option<String>,
    /// Left out unless it was asked for, because a workgroup may enforce or manage its own.
    output_location: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum QueryState {
    Running,
    Succeeded,
    /// It made progress, and stopped at one of Athena's limits.
    MoreRunsNeeded,
    /// It was throttled or lost a commit race, for this reason.
    Retry(String),
    Failed(String),
}

impl Athena {
    pub(crate) async fn new(aws: &Aws, workgroup: Option<String>, output_location: Option<String>) -> Self {
        Self { client: Client::new(aws.config().await), workgroup, output_location }
    }

    /// Starts a query, and gives its id. The same token gives the same query.
    pub(crate) async fn start(&self, database: &str, statement: &str, token: &str) -> Result<String, Refusal> {
        let output = self
            .output_location
            .as_ref()
            .map(|location| ResultConfiguration::builder().output_location(location).build());
        let request = self.client.start_query_execution().query_string(statement).client_request_token(token);
        let request =
            request.query_execution_context(QueryExecutionContext::builder().database(database.to_lowercase()).build());
        Ok(request
            .set_work_group(self.workgroup.clone())
            .set_result_configuration(output)
            .send()
            .await?
            .query_execution_id
            .unwrap_or_default())
    }

    pub(crate) async fn poll(&self, query_id: &str) -> Result<QueryState, Refusal> {
        let reply = self.client.get_query_execution().query_execution_id(query_id).send().await?;
        Ok(reply.query_execution.and_then(|query| query.status).map_or(QueryState::Running, state_of))
    }

    pub(crate) async fn stop(&self, query_id: &str) -> Result<(), Refusal> {
        self.client.stop_query_execution().query_execution_id(query_id).send().await?;
        Ok(())
    }
}

/// The statement, for a query whose context names the database. `VACUUM` refuses double quotes.
pub(crate) fn vacuum_statement(table: &TableName) -> Result<String> {
    let name = table.name().to_lowercase();
    if table.to_string().contains(|letter: char| matches!(letter, '`' | '\\') || letter.is_control()) {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!("the name {table} cannot be quoted for Athena's VACUUM"),
        ));
    }
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !RESERVED_WORDS.split(' ').any(|word| word == name);
    Ok(if is_plain { format!("VACUUM {name}") } else { format!("VACUUM `{name}`") })
}

/// Athena's codes for these outcomes are only text, in a failed query's reason.
fn state_of(status: QueryExecutionStatus) -> QueryState {
    let message = status.athena_error.as_ref().and_then(|error| error.error_message.as_deref());
    let texts: Vec<&str> = [status.state_change_reason.as_deref(), message].into_iter().flatten().collect();
    let mentions = |code: &str| texts.iter().any(|text| text.contains(code));
    let error_type = status.athena_error.as_ref().and_then(|error| error.error_type);
    let is_throttled = matches!(error_type, Some(1400 | 1401 | 1403..=1406))
        || ["ThrottlingException", "Rate exceeded", "SlowDown"].into_iter().any(mentions);
    let reason = texts.first().copied().unwrap_or("Athena gave no reason").to_owned();
    match status.state {
        Some(QueryExecutionState::Succeeded) => QueryState::Succeeded,
        Some(QueryExecutionState::Failed) if mentions("ICEBERG_VACUUM_MORE_RUNS_NEEDED") => QueryState::MoreRunsNeeded,
        Some(QueryExecutionState::Failed) if is_throttled || mentions("ICEBERG_COMMIT_ERROR") => {
            QueryState::Retry(reason)
        }
        Some(QueryExecutionState::Failed) => QueryState::Failed(reason),
        Some(QueryExecutionState::Cancelled) => QueryState::Failed(format!("the query was cancelled: {reason}")),
        _ => QueryState::Running,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statement(name: &str) -> Result<String> {
        vacuum_statement(&name.parse().unwrap())
    }

    #[test]
    fn only_plain_names_go_unquoted() {
        assert_eq!(statement("db.Events_2").unwrap(), "VACUUM events_2");
        assert_eq!(statement("db._hidden").unwrap(), "VACUUM `_hidden`");
        assert_eq!(statement("db.order").unwrap(), "VACUUM `order`");
        assert_eq!(statement("db.t; drop table x").unwrap(), "VACUUM `t; drop table x`");
    }

    #[test]
    fn a_name_that_could_leave_its_quotes_is_refused() {
        assert!(statement("db.a` ; --").is_err());
        assert!(statement("db.a\\").is_err());
    }
}
