//! Credentials that Lake Formation vends for the files of a registered table.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_sdk_lakeformation::types::{Permission, PermissionType};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::{Credentials, IdentityCache};
use icepress::{ErrorKind, Result, TableName};
use serde::{Deserialize, Serialize};

use crate::Properties;
use crate::error::Refusal;
use crate::s3::longest_prefix_len;

/// Keys are renewed after a third of it, since an upload keeps those that it started with.
const LIFETIME: Duration = Duration::from_hours(1);
const CLOCK_MARGIN: Duration = Duration::from_mins(5);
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
#[derive(Debug, Default)]
pub struct Registry(Mutex<HashMap<String, Arc<Grant>>>);

#[derive(Debug)]
pub(crate) struct Grant {
    pub governed: Governed,
    access: tokio::sync::Mutex<Option<(SystemTime, Access)>>,
}

/// A client, and what to do if S3 denies it something.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub client: Client,
    pub advice: Option<Arc<str>>,
    /// The properties that the client was made from.
    pub settings: Arc<Properties>,
    /// Whether it talks to S3 itself, and not to a compatible store.
    pub is_on_aws: bool,
}

impl Registry {
    /// Records whether a table is registered.
    pub fn note(&self, table: &TableName, governed: Option<Governed>) {
        let (mut grants, name) = (
            self.0.lock().unwrap_or_else(PoisonError::into_inner),
            table.to_string(),
        );
        if grants.get(&name).map(|grant| &grant.governed) != governed.as_ref() {
            grants.remove(&name);
            grants.extend(governed.map(|governed| {
                (
                    name,
                    Arc::new(Grant {
                        governed,
                        access: Default::default(),
                    }),
                )
            }));
        }
    }

    /// The registration of a table, if it has one.
    pub fn of_table(&self, table: &TableName) -> Option<Governed> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&table.to_string())
            .map(|grant| grant.governed.clone())
    }

    /// The table whose folder holds a key most closely.
    pub(crate) fn of_key(&self, bucket: &str, key: &str) -> Option<Arc<Grant>> {
        let grants = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let holders = grants.values().filter_map(|grant| {
            Some((
                longest_prefix_len(&grant.governed.folders, bucket, key)?,
                grant,
            ))
        });
        holders
            .max_by_key(|(longest_prefix_len, _)| *longest_prefix_len)
            .map(|(_, grant)| grant.clone())
    }
}

impl Grant {
    /// If Lake Formation refuses, the caller's `own` rights may still do, as they do in its hybrid mode.
    pub(crate) async fn access(&self, config: &SdkConfig, own: &Access) -> Result<Access> {
        let (mut held, now) = (
            self.access.lock().await,
            config.time_source().unwrap_or_default().now(),
        );
        if let Some((_, access)) = held.as_ref().filter(|(until, _)| now < *until) {
            return Ok(access.clone());
        }
        let table = &self.governed.table;
        let request = aws_sdk_lakeformation::Client::new(config)
            .get_temporary_glue_table_credentials()
            .table_arn(&self.governed.arn);
        let request = request
            .permissions(Permission::All)
            .supported_permission_types(PermissionType::ColumnPermission);
        let (client, advice, lasts) = match request
            .duration_seconds(LIFETIME.as_secs() as i32)
            .send()
            .await
        {
            Ok(keys) => {
                let (id, secret) = (
                    keys.access_key_id.unwrap_or_default(),
                    keys.secret_access_key.unwrap_or_default(),
                );
                let credentials =
                    Credentials::new(id, secret, keys.session_token, None, "Lake Formation");
                let config = own
                    .client
                    .config()
                    .to_builder()
                    .credentials_provider(credentials)
                    .identity_cache(IdentityCache::no_cache());
                let advice = format!(
                    "Lake Formation vends the credentials for {table}, so grant that to the role that its location is registered with"
                );
                let left = keys
                    .expiration
                    .and_then(|end| SystemTime::try_from(end).ok())
                    .map(|end| end.duration_since(now).unwrap_or_default());
                (
                    Client::from_conf(config.build()),
                    advice,
                    left.unwrap_or(LIFETIME)
                        .min(LIFETIME)
                        .saturating_sub(CLOCK_MARGIN)
                        / 3,
                )
            }
            Err(error) => match Refusal::from(error)
                .into_error("get its credentials", "lakeformation:GetDataAccess")
            {
                error if error.kind() == ErrorKind::Transient => return Err(error),
                error => {
                    let grants = "grant ALL on the table in Lake Formation, and allow external engines full table access in its application integration settings";
                    (
                        own.client.clone(),
                        format!("{table} is registered with Lake Formation: {grants} ({error})"),
                        ASK_AGAIN_AFTER,
                    )
                }
            },
        };
        Ok(held
            .insert((
                now + lasts,
                Access {
                    client,
                    advice: Some(advice.into()),
                    ..own.clone()
                },
            ))
            .1
            .clone())
    }
}

impl Access {
    pub(crate) fn explain(
        &self,
        refusal: impl Into<Refusal>,
        action: &str,
        permission: &str,
    ) -> icepress::Error {
        match (refusal.into().into_error(action, permission), &self.advice) {
            (error, Some(advice)) if error.kind() == ErrorKind::AccessDenied => {
                icepress::Error::new(error.kind(), format!("{error}. {advice}"))
            }
            (error, _) => error,
        }
    }
}
