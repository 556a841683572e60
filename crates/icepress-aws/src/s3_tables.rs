//! A table bucket of S3 Tables, through the service's own API.
//!
//! A table's pointer is its metadata location. An update names the version token of the table that
//! it was made from, so the service refuses it if another writer came first. It is sent only once.
//!
//! The service deletes the files that no metadata names, so expiring a snapshot loses its files
//! here too. Therefore the retention that the table's owner gave the service is icepress's default.
//! To switch its expiry off is how an owner keeps all history, so then that is the default.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_sdk_s3tables::config::retry::RetryConfig;
use aws_sdk_s3tables::config::{Builder, Region};
use aws_sdk_s3tables::operation::get_table::GetTableOutput as Table;
use aws_sdk_s3tables::types::{
    MaintenanceStatus, TableMaintenanceConfigurationValue, TableMaintenanceType, TableType,
};
use aws_sdk_s3tables::{Client, Config};
use icepress::{Catalog, Error, ErrorKind, Neighbour, Result, Swap, TableEntry, TableName};

use crate::aws::Aws;
use crate::config::table_bucket_region;
use crate::error::Refusal;
use crate::pointer::{left_alone, update_timeouts};

/// How long the service's settings for a table may be reused.
const SETTINGS_LIFE: Duration = Duration::from_mins(1);
const HOUR_MS: i64 = 3_600_000;
const CENTURY_MS: i64 = 100 * 365 * 24 * HOUR_MS;
const MAX_AGE_KEY: &str = "history.expire.max-snapshot-age-ms";

const CONFLICT: u16 = 409;
/// The statuses after which an update certainly was not applied. After any other, nobody knows.
const DEFINITE_REFUSALS: [u16; 4] = [400, 403, 404, 429];

/// The catalog of one table bucket.
#[derive(Clone, Debug)]
pub struct S3TablesCatalog {
    client: Client,
    bucket_arn: String,
    /// The service's recent settings for each table, by the table's ARN.
    settings: Arc<Mutex<HashMap<String, (Instant, ServiceMaintenance)>>>,
}

/// What the service itself does to a table.
#[derive(Clone, Debug)]
pub struct ServiceMaintenance {
    /// Whether the service compacts the table.
    pub compacts: bool,
    /// Whether the service expires the table's snapshots.
    pub expires_snapshots: bool,
    /// The service's retention, as Iceberg's table properties.
    retention: BTreeMap<String, String>,
}

impl S3TablesCatalog {
    /// Opens the table bucket that the properties of `aws` name, and makes no request yet.
    pub async fn new(aws: &Aws) -> Result<Self> {
        let properties = aws.properties();
        let bucket_arn = properties.table_bucket_arn().unwrap_or_default();
        let region = table_bucket_region(bucket_arn)?;

        let config = aws.settings.service_config("s3tables", properties).await;
        let config = Builder::from(&config).region(Region::new(region.to_owned()));
        Ok(Self {
            client: Client::from_conf(config.build()),
            bucket_arn: bucket_arn.to_owned(),
            settings: Arc::default(),
        })
    }

    /// Asks what the service itself does to a table.
    pub async fn service_maintenance(&self, name: &TableName) -> Result<ServiceMaintenance> {
        let request = self
            .client
            .get_table_maintenance_configuration()
            .table_bucket_arn(&self.bucket_arn)
            .namespace(name.namespace())
            .name(name.name());
        let reply = request.send().await.map_err(|error| {
            let action = format!("read the maintenance settings of {name} in S3 Tables");
            Refusal::from(error).into_error(&action, "s3tables:GetTableMaintenanceConfiguration")
        })?;

        let enabled = |kind| {
            let job = reply.configuration.get(&kind);
            job.filter(|job| job.status != Some(MaintenanceStatus::Disabled))
        };
        let snapshot_management = enabled(TableMaintenanceType::IcebergSnapshotManagement);
        Ok(ServiceMaintenance {
            compacts: enabled(TableMaintenanceType::IcebergCompaction).is_some(),
            expires_snapshots: snapshot_management.is_some(),
            retention: snapshot_management.map_or_else(keep_everything, retention_of),
        })
    }

    /// The service's settings for a table, as they were a moment ago.
    async fn recent_maintenance(&self, name: &TableName, arn: &str) -> Result<ServiceMaintenance> {
        self.settings()
            .retain(|_, (read_at, _)| read_at.elapsed() < SETTINGS_LIFE);
        if let Some((_, known)) = self.settings().get(arn) {
            return Ok(known.clone());
        }
        let current = self.service_maintenance(name).await?;
        self.settings()
            .insert(arn.to_owned(), (Instant::now(), current.clone()));
        Ok(current)
    }

    /// The table, and the location of its metadata.
    async fn get(&self, name: &TableName) -> Result<(Table, String)> {
        let request = self
            .client
            .get_table()
            .table_bucket_arn(&self.bucket_arn)
            .namespace(name.namespace())
            .name(name.name());
        let table = request.send().await.map_err(|error| {
            let action = format!("load {name} from S3 Tables");
            Refusal::from(error).into_error(&action, "s3tables:GetTable")
        })?;

        match table.metadata_location.clone() {
            Some(location) if !location.is_empty() => Ok((table, location)),
            // A table is made in two steps, and is no Iceberg table before the second.
            _ => Err(Error::new(
                ErrorKind::NotFound,
                format!("{name} has no metadata file in S3 Tables yet"),
            )),
        }
    }

    /// Moves a table's pointer if the table is still at `version_token`, in one attempt.
    async fn update_once(
        &self,
        name: &TableName,
        version_token: String,
        new: &str,
    ) -> Result<(), Refusal> {
        // A retry of an update that had landed would be told of a conflict.
        let only_once = Config::builder()
            .retry_config(RetryConfig::disabled())
            .timeout_config(update_timeouts());

        let request = self
            .client
            .update_table_metadata_location()
            .table_bucket_arn(&self.bucket_arn)
            .namespace(name.namespace())
            .name(name.name())
            .version_token(version_token)
            .metadata_location(new);
        request
            .customize()
            .config_override(only_once)
            .send()
            .await?;
        Ok(())
    }

    fn settings(&self) -> MutexGuard<'_, HashMap<String, (Instant, ServiceMaintenance)>> {
        self.settings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Catalog for S3TablesCatalog {
    fn identity(&self) -> Option<String> {
        Some(self.bucket_arn.clone())
    }

    async fn metadata_location(&self, name: &TableName) -> Result<String> {
        let (_, location) = self.get(name).await?;
        Ok(location)
    }

    async fn entry(&self, name: &TableName) -> Result<TableEntry> {
        let (table, location) = self.get(name).await?;
        let mut entry = TableEntry::new(location);
        entry.is_from_s3_tables = true;
        entry.owner = other_owner(&table.r#type, table.managed_by_service());

        let ban = match self.recent_maintenance(name, &table.table_arn).await {
            Ok(maintenance) => {
                entry.default_properties = maintenance.retention;
                entry.service_deletes_files = true;
                "it is in S3 Tables, which deletes files itself and lets nobody else".to_owned()
            }
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => format!("its retention in S3 Tables is not known ({error})"),
        };
        entry.deletion_ban = Some(ban);
        Ok(entry)
    }

    async fn swap(&self, name: &TableName, base: &str, new: &str) -> Result<Swap> {
        let (table, current) = self.get(name).await?;
        if let Some(evidence) = other_owner(&table.r#type, table.managed_by_service()) {
            return Err(left_alone(name, &evidence));
        }
        if current != base {
            return Ok(Swap::Conflict);
        }

        let Err(refusal) = self.update_once(name, table.version_token, new).await else {
            return Ok(Swap::Committed);
        };
        let status = refusal.status.unwrap_or_default();
        let action = format!("update {name} in S3 Tables");
        let error = refusal.into_error(&action, "s3tables:UpdateTableMetadataLocation");
        if status == CONFLICT {
            Ok(Swap::Conflict)
        } else if DEFINITE_REFUSALS.contains(&status) {
            Err(error)
        } else {
            Ok(Swap::Unknown(error))
        }
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        let request = self
            .client
            .list_namespaces()
            .table_bucket_arn(&self.bucket_arn);
        let listed = request.into_paginator().items().send().try_collect().await;
        let listed = listed.map_err(|error| {
            let action = "list the namespaces in S3 Tables";
            Refusal::from(error).into_error(action, "s3tables:ListNamespaces")
        })?;
        Ok(listed.iter().map(|it| it.namespace.join(".")).collect())
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        let mut tables = Vec::new();
        for (name, _) in self.list_tables(namespace).await? {
            match self.metadata_location(&name).await {
                Ok(location) => tables.push((name, location)),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(tables)
    }

    async fn list_tables(&self, namespace: &str) -> Result<Vec<(TableName, Option<String>)>> {
        // The service takes names in lower case only.
        let namespace = namespace.to_lowercase();
        let request = self
            .client
            .list_tables()
            .table_bucket_arn(&self.bucket_arn)
            .namespace(&namespace);
        let listed = request.into_paginator().items().send().try_collect().await;
        let listed = match listed.map_err(Refusal::from) {
            Ok(listed) => listed,
            Err(refusal) if refusal.status == Some(404) => {
                // The answer is the same if the table bucket is missing, which this tells.
                self.namespaces().await?;
                Vec::new()
            }
            Err(refusal) => {
                let action = format!("list the tables of {namespace} in S3 Tables");
                return Err(refusal.into_error(&action, "s3tables:ListTables"));
            }
        };

        let mut tables = Vec::new();
        for table in listed {
            if other_owner(&table.r#type, table.managed_by_service()).is_none()
                && let Some(name) = TableName::listed(&namespace, &table.name)
            {
                tables.push((name, None));
            }
        }
        Ok(tables)
    }

    /// Each table has storage of its own, which no other can name.
    async fn neighbours(&self, _name: &TableName) -> Result<Vec<Neighbour>> {
        Ok(Vec::new())
    }
}

/// Why only another system may change a table, if the service says so.
fn other_owner(table_type: &TableType, managing_service: Option<&str>) -> Option<String> {
    if let Some(service) = managing_service.filter(|name| !name.is_empty()) {
        Some(format!("{service} manages it"))
    } else if *table_type != TableType::Customer {
        Some("AWS manages it".to_owned())
    } else {
        None
    }
}

/// The settings of the service's snapshot management, as Iceberg's table properties.
fn retention_of(job: &TableMaintenanceConfigurationValue) -> BTreeMap<String, String> {
    let mut properties = BTreeMap::new();
    let settings = job.settings().map(|it| it.as_iceberg_snapshot_management());
    let Some(Ok(settings)) = settings else {
        return properties;
    };

    if let Some(hours) = settings.max_snapshot_age_hours {
        let age_ms = i64::from(hours) * HOUR_MS;
        properties.insert(MAX_AGE_KEY.to_owned(), age_ms.to_string());
    }
    if let Some(count) = settings.min_snapshots_to_keep {
        properties.insert(
            "history.expire.min-snapshots-to-keep".to_owned(),
            count.to_string(),
        );
    }
    properties
}

/// The table properties under which no snapshot grows old enough to expire.
fn keep_everything() -> BTreeMap<String, String> {
    BTreeMap::from([(MAX_AGE_KEY.to_owned(), CENTURY_MS.to_string())])
}
