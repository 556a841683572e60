//! The Glue Data Catalog.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_glue::Client;
use aws_sdk_glue::config::retry::RetryConfig;
use aws_sdk_glue::config::timeout::TimeoutConfig;
use aws_sdk_glue::types::{Table, TableInput};
use icepress::{Catalog, Error, ErrorKind, Neighbour, Result, Swap, TableName};

use crate::config::Aws;
use crate::error::Refusal;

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
    client: Client,
}

impl GlueCatalog {
    /// Makes no request yet.
    pub async fn new(aws: &Aws) -> Result<Self> {
        let config = aws.config().await;
        match config.region() {
            Some(_) => Ok(Self { client: Client::new(config) }),
            None => Err(Error::new(
                ErrorKind::InvalidInput,
                "Glue needs a region: set AWS_REGION, or use a profile that has one",
            )),
        }
    }

    /// The table, and the location of its metadata.
    async fn get(&self, name: &TableName) -> Result<(Table, String)> {
        let reply = self.client.get_table().database_name(name.namespace()).name(name.name()).send().await;
        let table = reply
            .map_err(|error| Refusal::from(error).into_error(&format!("load {name} from Glue"), "glue:GetTable"))?
            .table;
        let table =
            table.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no table {name} in Glue")))?;
        let parameter = |key: &str| table.parameters.as_ref()?.get(key).cloned();
        let is_iceberg = parameter("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"));
        let location = parameter(LOCATION);
        let is_managed = table.table_type.as_deref() == Some("customer")
            || table.catalog_id.as_ref().is_some_and(|id| id.contains("s3tablescatalog"))
            || location.as_deref().and_then(crate::s3::split).is_some_and(|(bucket, _)| bucket.ends_with("--table-s3"));
        let obstacle = match location {
            _ if is_managed => "is in S3 Tables, which does its own maintenance and allows no other",
            _ if table.target_table.is_some() => "is a resource link: name the table that it points to",
            Some(location) if is_iceberg => return Ok((table, location)),
            _ => "is not an Iceberg table",
        };
        Err(Error::new(ErrorKind::Unsupported, format!("{name} {obstacle}")))
    }
}

#[async_trait]
impl Catalog for GlueCatalog {
    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        Ok(self.get(table).await?.1)
    }

    async fn neighbours(&self, name: &TableName) -> Result<Vec<Neighbour>> {
        let mut neighbours = Vec::new();
        let mut databases = self.client.get_databases().into_paginator().send();
        let denied = |refusal: Refusal, permission| {
            refusal.into_error("list Glue's tables, to see which share a location", permission)
        };
        while let Some(page) = databases.try_next().await.map_err(|error| denied(error.into(), "glue:GetDatabases"))? {
            // A link is another name for what is listed elsewhere.
            for database in page.database_list.into_iter().filter(|database| database.target_database.is_none()) {
                let mut tables = self.client.get_tables().database_name(&database.name).into_paginator().send();
                loop {
                    let page = match tables.try_next().await.map_err(Refusal::from) {
                        Ok(Some(page)) => page.table_list.unwrap_or_default(),
                        Err(refusal) if refusal.code != "EntityNotFoundException" => {
                            return Err(denied(refusal, "glue:GetTables"));
                        }
                        _ => break,
                    };
                    for table in page.into_iter().filter(|table| table.target_table.is_none()) {
                        let full_name = format!("{}.{}", database.name, table.name);
                        if full_name.to_lowercase() != name.to_string().to_lowercase() {
                            let metadata = table.parameters.and_then(|mut parameters| parameters.remove(LOCATION));
                            neighbours.push(Neighbour::new(
                                full_name,
                                table.storage_descriptor.and_then(|storage| storage.location),
                                metadata,
                            ));
                        }
                    }
                }
            }
        }
        Ok(neighbours)
    }

    async fn swap(&self, name: &TableName, base: &str, new: &str) -> Result<Swap> {
        let (table, current) = self.get(name).await?;
        if current != base {
            return Ok(Swap::Conflict);
        }
        let Some(version) = table.version_id.clone() else {
            return Err(Error::new(
                ErrorKind::Refused,
                format!("Glue gave no VersionId for {name}, so an update could overwrite another writer's"),
            ));
        };
        let request = self.client.update_table().database_name(name.namespace()).version_id(version).skip_archive(true);
        // A retry of an update that had landed would be told of a conflict, and its files cleaned up.
        let once = aws_sdk_glue::Config::builder().retry_config(RetryConfig::disabled());
        let once = once.timeout_config(TimeoutConfig::builder().operation_timeout(UPDATE_TIMEOUT).build());
        let Err(error) = request.table_input(moved(table, base, new)?).customize().config_override(once).send().await
        else {
            return Ok(Swap::Committed);
        };

        let refusal = Refusal::from(error);
        let is_answered = refusal.status.is_some_and(|status| (400..500).contains(&status));
        if is_answered && refusal.code == "ConcurrentModificationException" {
            return Ok(Swap::Conflict);
        }
        let is_definite = is_answered && DEFINITE_REFUSALS.contains(&refusal.code.as_str());
        let error = refusal.into_error(&format!("update {name} in Glue"), "glue:UpdateTable");
        if is_definite { Err(error) } else { Ok(Swap::Unknown(error)) }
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
        .set_federated_table(table.federated_table)
        .set_parameters(table.parameters)
        .parameters(LOCATION, new)
        .parameters("previous_metadata_location", base);
    input.build().map_err(|error| Error::new(ErrorKind::Other, error))
}
