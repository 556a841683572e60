//! The Glue Data Catalog.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_glue::Client;
use aws_sdk_glue::config::retry::RetryConfig;
use aws_sdk_glue::config::timeout::TimeoutConfig;
use aws_sdk_glue::types::{Table, TableInput};
use icepress::{Catalog, Error, ErrorKind, Neighbour, Result, Swap, TableEntry, TableName};

use crate::aws::Aws;
use crate::error::Refusal;
use crate::lake_formation::Governed;

const LOCATION: &str = "metadata_location";
const UPDATE_TIMEOUT: Duration = Duration::from_secs(60);
/// The answers after which an update certainly was not applied. After any other, nobody knows.
const DEFINITE_REFUSALS: [&str; 7] = [
    "AccessDeniedException",
    "AlreadyExistsException",
    "EntityNotFoundException",
    "InvalidInputException",
    "ResourceNumberLimitExceededException",
    "ThrottlingException",
    "ValidationException",
];

/// The Glue catalog of the caller's account and region.
#[derive(Clone, Debug)]
pub struct GlueCatalog {
    #[doc(hidden)]
    pub client: Client,
    #[doc(hidden)]
    pub catalog_id: Option<String>,
    aws: Aws,
}

impl GlueCatalog {
    /// Makes no request yet.
    pub async fn new(aws: &Aws) -> Result<Self> {
        let config = &aws.settings.service_config("glue", aws.properties()).await;
        match config.region() {
            Some(_) => Ok(Self {
                client: Client::new(config),
                catalog_id: None,
                aws: aws.clone(),
            }),
            None => Err(Error::new(
                ErrorKind::InvalidInput,
                "Glue needs a region: set AWS_REGION, or use a profile that has one",
            )),
        }
    }

    /// Uses another account's catalog, given its twelve digits.
    pub fn with_catalog_id(self, catalog_id: Option<String>) -> Result<Self> {
        match catalog_id
            .as_ref()
            .filter(|id| id.len() != 12 || !id.bytes().all(|byte| byte.is_ascii_digit()))
        {
            Some(id) => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("a catalog id is an account's twelve digits, not `{id}`"),
            )),
            None => Ok(Self { catalog_id, ..self }),
        }
    }

    /// The table, and the location of its metadata.
    #[doc(hidden)]
    pub async fn get(&self, name: &TableName) -> Result<(Table, String)> {
        let request = self
            .client
            .get_table()
            .set_catalog_id(self.catalog_id.clone());
        let reply = request
            .database_name(name.namespace())
            .name(name.name())
            .send()
            .await;
        let table = reply
            .map_err(|error| {
                Refusal::from(error).into_error(&format!("load {name} from Glue"), "glue:GetTable")
            })?
            .table;
        let table = table.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("there is no table {name} in Glue"),
            )
        })?;
        self.open(name, &table).map(|location| (table, location))
    }

    /// The location of a table's metadata, if icepress can maintain it.
    fn open(&self, name: &TableName, table: &Table) -> Result<String> {
        let parameter = |key: &str| table.parameters.as_ref()?.get(key).cloned();
        let is_iceberg =
            parameter("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"));
        let location = parameter(LOCATION);
        let is_managed = table.table_type.as_deref() == Some("customer")
            || table
                .catalog_id
                .as_ref()
                .is_some_and(|id| id.contains("s3tablescatalog"))
            || location
                .as_deref()
                .and_then(crate::s3::split)
                .is_some_and(|(bucket, _)| bucket.ends_with("--table-s3"));
        let obstacle = match location {
            _ if is_managed => {
                "is in S3 Tables, which does its own maintenance and allows no other"
            }
            _ if table.target_table.is_some() => {
                "is a resource link: name the table that it points to"
            }
            Some(location) if is_iceberg && table.table_type.as_deref() != Some("VIRTUAL_VIEW") => {
                let governed = table
                    .is_registered_with_lake_formation
                    .then(|| self.governed(name, table, &location));
                self.aws.registry().note(name, governed);
                return Ok(location);
            }
            _ => "is not an Iceberg table",
        };
        Err(Error::new(
            ErrorKind::Unsupported,
            format!("{name} {obstacle}"),
        ))
    }

    fn governed(&self, name: &TableName, table: &Table, metadata_location: &str) -> Governed {
        let region = self
            .client
            .config()
            .region()
            .map(ToString::to_string)
            .unwrap_or_default();
        let partitions = [
            ("cn-", "aws-cn"),
            ("us-gov-", "aws-us-gov"),
            ("eusc-", "aws-eusc"),
        ];
        let partition = partitions
            .iter()
            .find(|(start, _)| region.starts_with(start))
            .map_or("aws", |(_, partition)| partition);
        let account = table
            .catalog_id
            .as_ref()
            .or(self.catalog_id.as_ref())
            .cloned()
            .unwrap_or_default();
        let storage = table.storage_descriptor.iter();
        let folders = storage
            .flat_map(|storage| {
                storage
                    .location
                    .iter()
                    .chain(storage.additional_locations())
            })
            .cloned();
        Governed {
            table: name.clone(),
            arn: format!(
                "arn:{partition}:glue:{region}:{account}:table/{}/{}",
                name.namespace().to_lowercase(),
                table.name
            ),
            folders: folders
                .chain(
                    metadata_location
                        .rsplit_once('/')
                        .map(|(folder, _)| folder.to_owned()),
                )
                .collect(),
        }
    }

    /// Every table of a database, Iceberg or not, but for links, which are other names for what is listed elsewhere.
    async fn list(&self, database: &str) -> Result<Vec<Table>> {
        let request = self
            .client
            .get_tables()
            .set_catalog_id(self.catalog_id.clone())
            .database_name(database);
        let (mut pages, mut tables) = (request.into_paginator().send(), Vec::new());
        loop {
            match pages.try_next().await.map_err(Refusal::from) {
                Ok(Some(page)) => tables.extend(
                    page.table_list
                        .into_iter()
                        .flatten()
                        .filter(|table| table.target_table.is_none()),
                ),
                Err(refusal) if refusal.code != "EntityNotFoundException" => {
                    // The system behind a federated database may be down for good, whatever its answer says. And a
                    // database that Glue has failed at on every attempt is broken.
                    let is_lasting = refusal.code.starts_with("Federat")
                        || refusal.code == "InternalServiceException";
                    let error = refusal.into_error(
                        &format!("list the tables of {database} in Glue"),
                        "glue:GetTables",
                    );
                    return Err(if is_lasting {
                        Error::new(ErrorKind::Other, error)
                    } else {
                        error
                    });
                }
                _ => return Ok(tables),
            }
        }
    }
}

#[async_trait]
impl Catalog for GlueCatalog {
    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        Ok(self.get(table).await?.1)
    }

    async fn entry(&self, name: &TableName) -> Result<TableEntry> {
        let (table, location) = self.get(name).await?;
        let mut entry = TableEntry::new(location);
        entry.owner = other_owner(&table).map(str::to_owned);
        Ok(entry)
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        let pages = self
            .client
            .get_databases()
            .set_catalog_id(self.catalog_id.clone())
            .into_paginator()
            .send()
            .try_collect()
            .await;
        let pages = pages.map_err(|error| {
            Refusal::from(error).into_error("list Glue's databases", "glue:GetDatabases")
        })?;
        let databases = pages.into_iter().flat_map(|page| page.database_list);
        Ok(databases
            .filter(|database| database.target_database.is_none())
            .map(|database| database.name)
            .collect())
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        let open = |table: &Table| {
            let name = TableName::listed(namespace, &table.name)?;
            self.open(&name, table)
                .ok()
                .map(|location| (name, location))
        };
        Ok(self
            .list(namespace)
            .await?
            .iter()
            .filter_map(open)
            .collect())
    }

    async fn neighbours(&self, name: &TableName) -> Result<Vec<Neighbour>> {
        let mut neighbours = Vec::new();
        let databases = match self.namespaces().await {
            Ok(databases) => databases,
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => {
                neighbours.push(Neighbour::unlisted(None, error));
                vec![name.namespace().to_owned()]
            }
        };
        for database in databases {
            let tables = match self.list(&database).await {
                Ok(tables) => tables,
                Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
                Err(error) => {
                    neighbours.push(Neighbour::unlisted(Some(&database), error));
                    continue;
                }
            };
            for table in tables {
                let full_name = format!("{database}.{}", table.name);
                if full_name.to_lowercase() != name.to_string().to_lowercase() {
                    let metadata = table
                        .parameters
                        .and_then(|mut parameters| parameters.remove(LOCATION));
                    let location = table
                        .storage_descriptor
                        .and_then(|storage| storage.location);
                    neighbours.push(Neighbour::new(full_name, location, metadata));
                }
            }
        }
        Ok(neighbours)
    }

    async fn swap(&self, name: &TableName, base: &str, new: &str) -> Result<Swap> {
        let (table, current) = self.get(name).await?;
        if let Some(evidence) = other_owner(&table) {
            return Err(Error::new(
                ErrorKind::Refused,
                format!("{name} is left alone, because {evidence}"),
            ));
        }
        if current != base {
            return Ok(Swap::Conflict);
        }
        let Some(version) = table.version_id.clone() else {
            return Err(Error::new(
                ErrorKind::Refused,
                format!(
                    "Glue gave no VersionId for {name}, so an update could overwrite another writer's"
                ),
            ));
        };
        let request = self
            .client
            .update_table()
            .set_catalog_id(self.catalog_id.clone())
            .database_name(name.namespace())
            .version_id(version)
            .skip_archive(true);
        // A retry of an update that had landed would be told of a conflict, and its files cleaned up.
        let once = aws_sdk_glue::Config::builder().retry_config(RetryConfig::disabled());
        let once = once.timeout_config(
            TimeoutConfig::builder()
                .operation_timeout(UPDATE_TIMEOUT)
                .build(),
        );
        let Err(error) = request
            .table_input(moved(table, base, new)?)
            .customize()
            .config_override(once)
            .send()
            .await
        else {
            return Ok(Swap::Committed);
        };

        let refusal = Refusal::from(error);
        let is_answered = refusal
            .status
            .is_some_and(|status| (400..500).contains(&status));
        if is_answered && refusal.code == "ConcurrentModificationException" {
            return Ok(Swap::Conflict);
        }
        let is_definite = is_answered && DEFINITE_REFUSALS.contains(&refusal.code.as_str());
        let error = refusal.into_error(&format!("update {name} in Glue"), "glue:UpdateTable");
        if is_definite {
            Err(error)
        } else {
            Ok(Swap::Unknown(error))
        }
    }
}

/// Why only another system may change a table, if Glue says so.
fn other_owner(table: &Table) -> Option<&'static str> {
    if table.is_materialized_view == Some(true) || table.view_definition.is_some() {
        Some("it is a materialized view, which Glue itself refreshes")
    } else if table.federated_table.is_some() {
        Some("it is a federated table, which another catalog owns")
    } else {
        None
    }
}

/// The same table with its pointer moved. An update replaces the whole definition.
fn moved(table: Table, base: &str, new: &str) -> Result<TableInput> {
    let input = TableInput::builder()
        .name(table.name)
        .set_description(table.description)
        .set_owner(table.owner)
        .set_last_access_time(table.last_access_time)
        .set_last_analyzed_time(table.last_analyzed_time)
        .retention(table.retention)
        .set_storage_descriptor(table.storage_descriptor)
        .set_partition_keys(table.partition_keys)
        .set_view_original_text(table.view_original_text)
        .set_view_expanded_text(table.view_expanded_text)
        .set_table_type(table.table_type)
        .set_parameters(table.parameters)
        .parameters(LOCATION, new)
        .parameters("previous_metadata_location", base);
    input
        .build()
        .map_err(|error| Error::new(ErrorKind::Other, error))
}
