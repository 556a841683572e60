//! Runs the catalog's statements, and tells what came of an update.
//!
//! Each statement is unnamed and goes in one message, so a pooler between us and the server may
//! give each to another connection.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use icepress::{
    Error, ErrorKind, PostgresUri, Properties, Result, SQL_COLUMNS, SqlDatabase, SqlRow, Swap,
};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use crate::error::{describe, was_rolled_back};
use crate::pool::Pool;
use crate::settings::Settings;

/// How often a query is tried if it fails in a way that may pass.
const QUERY_ATTEMPTS: usize = 3;

pub(crate) struct Database {
    /// The servers and the database, as a URI with no secret.
    identity: String,
    pub uri_without_secrets: String,
    pool: Pool,
    answer_timeout: Duration,
}

impl Database {
    pub(crate) fn new(properties: &Properties) -> Result<Self> {
        let uri = PostgresUri::of(properties)?;
        let settings = Settings::of(&uri, properties)?;
        Ok(Self {
            identity: uri.identity(),
            uri_without_secrets: uri.without_secrets(),
            answer_timeout: settings.answer_timeout,
            pool: Pool::new(settings),
        })
    }

    /// Whether any connection so far has led to a standby server.
    pub(crate) fn has_met_a_standby(&self) -> bool {
        self.pool.has_met_a_standby()
    }

    async fn select_once(&self, sql: &str, parameters: &[&str]) -> Result<Vec<SqlRow>> {
        let connection = self.pool.take().await?;
        let parameters = as_text(parameters);

        let query = connection.client.query_typed(sql, &parameters);
        let answer = timeout(self.answer_timeout, query).await;
        let rows = answer.map_err(|_| self.silence())?.map_err(describe)?;

        self.pool.give_back(connection);
        rows.iter().map(texts_in).collect()
    }

    async fn update_once(&self, sql: &str, parameters: &[&str]) -> Result<Swap> {
        let connection = self.pool.take().await?;
        let parameters = as_text(parameters);

        let update = connection.client.execute_typed(sql, &parameters);
        let Ok(answer) = timeout(self.answer_timeout, update).await else {
            return Ok(Swap::Unknown(self.silence()));
        };
        let swap = match answer {
            Ok(0) => Swap::Conflict,
            Ok(_) => Swap::Committed,
            // This is how a stricter isolation level reports that another writer came first.
            Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {
                Swap::Conflict
            }
            Err(error) if was_rolled_back(&error) => return Err(describe(error)),
            Err(error) => return Ok(Swap::Unknown(describe(error))),
        };

        self.pool.give_back(connection);
        Ok(swap)
    }

    fn silence(&self) -> Error {
        let seconds = self.answer_timeout.as_secs();
        let message = format!("no answer came in {seconds} s");
        Error::new(ErrorKind::Transient, message)
    }

    /// Puts the database's name before an error's message.
    fn named(&self, action: &str, error: Error) -> Error {
        let message = format!("cannot {action} the Iceberg catalog in {self}: {error}");
        error.with_message(message)
    }
}

#[async_trait]
impl SqlDatabase for Database {
    fn identity(&self) -> Option<String> {
        Some(self.identity.clone())
    }

    async fn select(&self, sql: &'static str, parameters: &[&str]) -> Result<Vec<SqlRow>> {
        let mut attempts = 1;
        loop {
            match self.select_once(sql, parameters).await {
                Err(error) if error.kind() == ErrorKind::Transient && attempts < QUERY_ATTEMPTS => {
                    tracing::debug!("asking {self} again: {error}");
                    attempts += 1;
                }
                outcome => return outcome.map_err(|error| self.named("read", error)),
            }
        }
    }

    async fn update(&self, sql: &'static str, parameters: &[&str]) -> Result<Swap> {
        match self.update_once(sql, parameters).await {
            Ok(Swap::Unknown(error)) => Ok(Swap::Unknown(self.named("update", error))),
            Ok(swap) => Ok(swap),
            Err(error) => Err(self.named("update", error)),
        }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.identity)
    }
}

fn as_text<'a>(parameters: &'a [&str]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    let typed = parameters.iter().map(|text| (text as _, Type::TEXT));
    typed.collect()
}

fn texts_in(row: &Row) -> Result<SqlRow> {
    let mut texts = SqlRow::new();
    for column in SQL_COLUMNS {
        if !row.columns().iter().any(|it| it.name() == column) {
            continue;
        }
        let text = row.try_get(column).map_err(|_| {
            Error::new(ErrorKind::Other, format!("its column {column} is not text"))
        })?;
        if let Some(text) = text {
            texts.insert(column, text);
        }
    }
    Ok(texts)
}
