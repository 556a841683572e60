//! Credentials that Lake Formation vends for the files of a registered table.
//!
//! The Glue catalog notes each registered table in the [`Registry`], and the store asks the
//! registry as a [`StorageAccess`]. Credentials are fetched when a table's files are first needed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_lakeformation::Client;
use aws_sdk_lakeformation::operation::get_temporary_glue_table_credentials::GetTemporaryGlueTableCredentialsOutput as TableCredentials;
use aws_sdk_lakeformation::types::{Permission, PermissionType};
use icepress::{
    Error, ErrorKind, ObjectLocation, Properties, Result, StorageAccess, StorageOverrides,
    StorageSettings, TableName,
};
use serde::{Deserialize, Serialize};

use crate::config::Settings;
use crate::error::Refusal;

/// The life that is asked for credentials.
const LIFETIME: Duration = Duration::from_hours(1);
/// How far our clock may be from Lake Formation's.
const CLOCK_MARGIN: Duration = Duration::from_mins(5);
/// How long a refusal stands before Lake Formation is asked again.
const ASK_AGAIN_AFTER: Duration = Duration::from_mins(1);

/// A table that is registered with Lake Formation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Governed {
    /// The table's name in Glue.
    pub table: TableName,
    /// The ARN for which Lake Formation vends credentials.
    pub arn: String,
    /// The folders that those credentials reach.
    pub folders: Vec<String>,
}

/// The registered tables that the catalog has come across.
#[derive(Debug)]
pub struct Registry {
    settings: Arc<Settings>,
    /// One grant for each table, by the table's name.
    grants: Mutex<HashMap<String, Arc<Grant>>>,
}

/// A registered table, and Lake Formation's latest answer for it.
#[derive(Debug)]
struct Grant {
    governed: Governed,
    /// Locked while Lake Formation is asked, so that one answer serves all who wait for it.
    answer: tokio::sync::Mutex<Option<Answer>>,
}

#[derive(Debug)]
struct Answer {
    settings: Arc<StorageSettings>,
    renew_at: SystemTime,
}

impl Registry {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            grants: Mutex::default(),
        }
    }

    /// Records whether a table is registered. If nothing has changed, its credentials are kept.
    pub fn note(&self, table: &TableName, governed: Option<Governed>) {
        let name = table.to_string();
        let mut grants = self.grants();
        let Some(governed) = governed else {
            grants.remove(&name);
            return;
        };

        let is_known = grants
            .get(&name)
            .is_some_and(|grant| grant.governed == governed);
        if !is_known {
            let grant = Grant {
                governed,
                answer: tokio::sync::Mutex::default(),
            };
            grants.insert(name, Arc::new(grant));
        }
    }

    /// The registration of a table, if it has one.
    pub fn of_table(&self, table: &TableName) -> Option<Governed> {
        Some(self.grants().get(&table.to_string())?.governed.clone())
    }

    /// The grant of the table with the longest folder that holds a location.
    fn grant_for(&self, location: &str) -> Option<Arc<Grant>> {
        let location = ObjectLocation::parse(location)?;
        let mut best = None;
        let mut best_length = 0;
        let grants = self.grants();
        for grant in grants.values() {
            if let Some(length) = location.longest_prefix_len(&grant.governed.folders)
                && length >= best_length
            {
                best = Some(grant);
                best_length = length;
            }
        }
        best.cloned()
    }

    fn grants(&self) -> MutexGuard<'_, HashMap<String, Arc<Grant>>> {
        self.grants.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl StorageAccess for Registry {
    async fn settings_for(&self, location: &str) -> Result<Option<Arc<StorageSettings>>> {
        let Some(grant) = self.grant_for(location) else {
            return Ok(None);
        };
        let config = self.settings.shared_config().await;
        Ok(Some(grant.settings(config).await?))
    }
}

impl Grant {
    /// The settings from the latest answer, or from a new one if that is due for renewal.
    async fn settings(&self, config: &SdkConfig) -> Result<Arc<StorageSettings>> {
        let mut held = self.answer.lock().await;
        let now = config.time_source().unwrap_or_default().now();
        if let Some(answer) = held.as_ref()
            && now < answer.renew_at
        {
            return Ok(answer.settings.clone());
        }

        let table = &self.governed.table;
        let answer = match self.fetch_credentials(config).await {
            Ok(credentials) => Answer::vended(table, credentials, now),
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => Answer::refused(table, &error, now),
        };
        let settings = answer.settings.clone();
        *held = Some(answer);
        Ok(settings)
    }

    async fn fetch_credentials(&self, config: &SdkConfig) -> Result<TableCredentials> {
        let request = Client::new(config)
            .get_temporary_glue_table_credentials()
            .table_arn(&self.governed.arn)
            .permissions(Permission::All)
            .supported_permission_types(PermissionType::ColumnPermission)
            .duration_seconds(LIFETIME.as_secs() as i32);
        request.send().await.map_err(|error| {
            Refusal::from(error).into_error("get its credentials", "lakeformation:GetDataAccess")
        })
    }
}

impl Answer {
    fn vended(table: &TableName, credentials: TableCredentials, now: SystemTime) -> Self {
        let end = credentials
            .expiration
            .and_then(|end| SystemTime::try_from(end).ok());
        let life = match end {
            Some(end) => end.duration_since(now).unwrap_or_default().min(LIFETIME),
            None => LIFETIME,
        };
        // An upload keeps the keys that it began with, so they are renewed after a third of their
        // life.
        let renew_at = now + life.saturating_sub(CLOCK_MARGIN) / 3;

        let keys = Properties::from_iter([
            (
                "s3.access-key-id",
                credentials.access_key_id.unwrap_or_default(),
            ),
            (
                "s3.secret-access-key",
                credentials.secret_access_key.unwrap_or_default(),
            ),
            (
                "s3.session-token",
                credentials.session_token.unwrap_or_default(),
            ),
        ]);
        let advice = format!(
            "Lake Formation vends the credentials for {table}, so grant that to the role that its \
             location is registered with"
        );
        let settings = StorageSettings::new(StorageOverrides::Credentials(keys), Some(advice));
        Self {
            settings: Arc::new(settings),
            renew_at,
        }
    }

    /// If Lake Formation refuses, the caller's own rights may still do, as in its hybrid mode.
    fn refused(table: &TableName, error: &Error, now: SystemTime) -> Self {
        let advice = format!(
            "{table} is registered with Lake Formation: grant ALL on the table in Lake Formation, \
             and allow external engines full table access in its application integration settings \
             ({error})"
        );
        let settings = StorageSettings::new(StorageOverrides::Nothing, Some(advice));
        Self {
            settings: Arc::new(settings),
            renew_at: now + ASK_AGAIN_AFTER,
        }
    }
}
