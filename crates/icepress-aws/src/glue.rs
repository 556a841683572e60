//! The Glue Data Catalog.
//!
//! A table's pointer is its parameter `metadata_location`. An update names the version of the table
//! that it was made from, so Glue refuses it if another writer came first. It is sent only once.

use async_trait::async_trait;
use aws_sdk_glue::config::retry::RetryConfig;
use aws_sdk_glue::types::{Table, TableInput};
use aws_sdk_glue::{Client, Config};
use icepress::{
    Catalog, Error, ErrorKind, Neighbour, Result, S3Location, Swap, TableEntry, TableName,
};

use crate::aws::Aws;
use crate::error::Refusal;
use crate::lake_formation::Governed;
use crate::pointer::{left_alone, update_timeouts};

const METADATA_LOCATION: &str = "metadata_location";
const ACCOUNT_ID_DIGITS: usize = 12;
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
    /// The client for Glue.
    #[doc(hidden)]
    pub client: Client,
    /// The account whose catalog this is, unless it is the caller's.
    #[doc(hidden)]
    pub catalog_id: Option<String>,
    aws: Aws,
}

impl GlueCatalog {
    /// Opens the catalog, and makes no request yet.
    pub async fn new(aws: &Aws) -> Result<Self> {
        let config = aws.settings.service_config("glue", aws.properties()).await;
        if config.region().is_none() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "Glue needs a region: set AWS_REGION, or use a profile that has one",
            ));
        }
        Ok(Self {
            client: Client::new(&config),
            catalog_id: None,
            aws: aws.clone(),
        })
    }

    /// Opens the catalog of the account that the property `glue.id` names, or else the caller's.
    #[doc(hidden)]
    pub async fn of_properties(aws: &Aws) -> Result<Self> {
        let catalog_id = aws.properties().get("glue.id").map(str::to_owned);
        Self::new(aws).await?.with_catalog_id(catalog_id)
    }

    /// Uses another account's catalog, given its twelve digits.
    pub fn with_catalog_id(self, catalog_id: Option<String>) -> Result<Self> {
        if let Some(id) = &catalog_id
            && !is_account_id(id)
        {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("a catalog id is an account's twelve digits, not `{id}`"),
            ));
        }
        Ok(Self { catalog_id, ..self })
    }

    /// The table, and the location of its metadata.
    #[doc(hidden)]
    pub async fn get(&self, name: &TableName) -> Result<(Table, String)> {
        let request = self
            .client
            .get_table()
            .set_catalog_id(self.catalog_id.clone())
            .database_name(name.namespace())
            .name(name.name());
        let reply = request.send().await.map_err(|error| {
            Refusal::from(error).into_error(&format!("load {name} from Glue"), "glue:GetTable")
        })?;
        let Some(table) = reply.table else {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no table {name} in Glue"),
            ));
        };

        let location = maintainable_location(name, &table)?;
        self.note_registration(name, &table, &location);
        Ok((table, location))
    }

    /// Records whether a table is registered with Lake Formation, so that the store can be vended
    /// credentials for its files.
    fn note_registration(&self, name: &TableName, table: &Table, metadata_location: &str) {
        let governed = if table.is_registered_with_lake_formation {
            Some(Governed {
                table: name.clone(),
                arn: self.arn_of(name, table),
                folders: folders_of(table, metadata_location),
            })
        } else {
            None
        };
        self.aws.registry().note(name, governed);
    }

    fn arn_of(&self, name: &TableName, table: &Table) -> String {
        let region: &str = self.client.config().region().map_or("", AsRef::as_ref);
        let partition = partition_of(region);
        let account = table
            .catalog_id()
            .or(self.catalog_id.as_deref())
            .unwrap_or_default();
        let database = name.namespace().to_lowercase();
        format!(
            "arn:{partition}:glue:{region}:{account}:table/{database}/{}",
            table.name
        )
    }

    /// Every table of a database, Iceberg or not. Resource links are left out, since they are other
    /// names for what is listed elsewhere.
    async fn list(&self, database: &str) -> Result<Vec<Table>> {
        let request = self
            .client
            .get_tables()
            .set_catalog_id(self.catalog_id.clone())
            .database_name(database);
        let mut pages = request.into_paginator().send();

        let mut tables = Vec::new();
        while let Some(page) = pages.next().await {
            match page.map_err(Refusal::from) {
                Ok(page) => tables.extend(page.table_list.unwrap_or_default()),
                Err(refusal) if refusal.code == "EntityNotFoundException" => break,
                Err(refusal) => return Err(listing_error(database, refusal)),
            }
        }
        tables.retain(|table| table.target_table.is_none());
        Ok(tables)
    }

    /// Replaces a table's definition if it is still at `version`, in one attempt.
    async fn update_once(
        &self,
        name: &TableName,
        version: String,
        definition: TableInput,
    ) -> Result<(), Refusal> {
        // A retry of an update that had landed would be told of a conflict, and its files cleaned
        // up.
        let only_once = Config::builder()
            .retry_config(RetryConfig::disabled())
            .timeout_config(update_timeouts());

        let request = self
            .client
            .update_table()
            .set_catalog_id(self.catalog_id.clone())
            .database_name(name.namespace())
            .version_id(version)
            .skip_archive(true)
            .table_input(definition);
        request
            .customize()
            .config_override(only_once)
            .send()
            .await?;
        Ok(())
    }
}

#[async_trait]
impl Catalog for GlueCatalog {
    async fn metadata_location(&self, name: &TableName) -> Result<String> {
        let (_, location) = self.get(name).await?;
        Ok(location)
    }

    async fn entry(&self, name: &TableName) -> Result<TableEntry> {
        let (table, location) = self.get(name).await?;
        let mut entry = TableEntry::new(location);
        entry.owner = other_owner(&table).map(str::to_owned);
        Ok(entry)
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        let request = self
            .client
            .get_databases()
            .set_catalog_id(self.catalog_id.clone());
        let pages = request.into_paginator().send().try_collect().await;
        let pages = pages.map_err(|error| {
            Refusal::from(error).into_error("list Glue's databases", "glue:GetDatabases")
        })?;

        let mut names = Vec::new();
        for database in pages.into_iter().flat_map(|page| page.database_list) {
            let is_resource_link = database.target_database.is_some();
            if !is_resource_link {
                names.push(database.name);
            }
        }
        Ok(names)
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        let mut tables = Vec::new();
        for table in self.list(namespace).await? {
            if let Some(name) = TableName::listed(namespace, &table.name)
                && let Ok(location) = maintainable_location(&name, &table)
            {
                self.note_registration(&name, &table, &location);
                tables.push((name, location));
            }
        }
        Ok(tables)
    }

    async fn neighbours(&self, name: &TableName) -> Result<Vec<Neighbour>> {
        let mut neighbours = Vec::new();
        let databases = match self.namespaces().await {
            Ok(databases) => databases,
            Err(error) if error.is_unanswered() => return Err(error),
            Err(error) => {
                neighbours.push(Neighbour::unlisted(None, error));
                vec![name.namespace().to_owned()]
            }
        };

        let own_name = name.to_string().to_lowercase();
        for database in databases {
            let tables = match self.list(&database).await {
                Ok(tables) => tables,
                Err(error) if error.is_unanswered() => return Err(error),
                Err(error) => {
                    neighbours.push(Neighbour::unlisted(Some(&database), error));
                    continue;
                }
            };
            for table in tables {
                let neighbour = neighbour_of(&database, table);
                if neighbour.name.to_lowercase() != own_name {
                    neighbours.push(neighbour);
                }
            }
        }
        Ok(neighbours)
    }

    async fn swap(&self, name: &TableName, base: &str, new: &str) -> Result<Swap> {
        let (table, current) = self.get(name).await?;
        if let Some(evidence) = other_owner(&table) {
            return Err(left_alone(name, evidence));
        }
        if current != base {
            return Ok(Swap::Conflict);
        }
        let Some(version) = table.version_id.clone() else {
            return Err(Error::new(
                ErrorKind::Refused,
                format!(
                    "Glue gave no VersionId for {name}, so an update could overwrite another \
                     writer's"
                ),
            ));
        };

        let definition = with_pointer_moved(table, base, new)?;
        match self.update_once(name, version, definition).await {
            Ok(()) => Ok(Swap::Committed),
            Err(refusal) => outcome_of_failed_update(name, refusal),
        }
    }
}

/// Tells a conflict and a definite failure from an update that may have been applied.
fn outcome_of_failed_update(name: &TableName, refusal: Refusal) -> Result<Swap> {
    let is_client_error = matches!(refusal.status, Some(400..500));
    if is_client_error && refusal.code == "ConcurrentModificationException" {
        return Ok(Swap::Conflict);
    }

    let is_definite = is_client_error && DEFINITE_REFUSALS.contains(&refusal.code.as_str());
    let error = refusal.into_error(&format!("update {name} in Glue"), "glue:UpdateTable");
    if is_definite {
        Err(error)
    } else {
        Ok(Swap::Unknown(error))
    }
}

fn listing_error(database: &str, refusal: Refusal) -> Error {
    // The system behind a federated database may be down for good, whatever its answer says. And a
    // database that Glue has failed at on every attempt is broken.
    let is_lasting =
        refusal.code.starts_with("Federat") || refusal.code == "InternalServiceException";
    let action = format!("list the tables of {database} in Glue");
    let error = refusal.into_error(&action, "glue:GetTables");
    if is_lasting {
        Error::new(ErrorKind::Other, error)
    } else {
        error
    }
}

fn is_account_id(text: &str) -> bool {
    text.len() == ACCOUNT_ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The partition of AWS that a region is in, as an ARN names it.
fn partition_of(region: &str) -> &'static str {
    if region.starts_with("cn-") {
        "aws-cn"
    } else if region.starts_with("us-gov-") {
        "aws-us-gov"
    } else if region.starts_with("eusc-") {
        "aws-eusc"
    } else {
        "aws"
    }
}

fn parameter<'a>(table: &'a Table, key: &str) -> Option<&'a str> {
    Some(table.parameters()?.get(key)?)
}

/// The location of a table's metadata, if icepress can maintain the table.
fn maintainable_location(name: &TableName, table: &Table) -> Result<String> {
    let unsupported =
        |obstacle: &str| Error::new(ErrorKind::Unsupported, format!("{name} {obstacle}"));
    if is_in_s3_tables(table) {
        return Err(unsupported(
            "is in S3 Tables: give its table bucket's ARN as the catalog, in place of Glue",
        ));
    }
    if table.target_table.is_some() {
        return Err(unsupported(
            "is a resource link: name the table that it points to",
        ));
    }

    let is_iceberg =
        parameter(table, "table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"));
    let is_view = table.table_type() == Some("VIRTUAL_VIEW");
    match parameter(table, METADATA_LOCATION) {
        Some(location) if is_iceberg && !is_view => Ok(location.to_owned()),
        _ => Err(unsupported("is not an Iceberg table")),
    }
}

fn is_in_s3_tables(table: &Table) -> bool {
    let catalog_id = table.catalog_id().unwrap_or_default();
    table.table_type() == Some("customer")
        || catalog_id.contains("s3tablescatalog")
        || parameter(table, METADATA_LOCATION).is_some_and(S3Location::is_in_s3_tables)
}

/// The folders that Glue records for a table, and the one that holds its metadata file.
fn folders_of(table: &Table, metadata_location: &str) -> Vec<String> {
    let mut folders = Vec::new();
    if let Some(storage) = table.storage_descriptor() {
        if let Some(location) = storage.location() {
            folders.push(location.to_owned());
        }
        folders.extend_from_slice(storage.additional_locations());
    }
    if let Some((folder, _)) = metadata_location.rsplit_once('/') {
        folders.push(folder.to_owned());
    }
    folders
}

fn neighbour_of(database: &str, table: Table) -> Neighbour {
    let name = format!("{database}.{}", table.name);
    let metadata_location = parameter(&table, METADATA_LOCATION).map(str::to_owned);
    let location = table
        .storage_descriptor
        .and_then(|storage| storage.location);
    Neighbour::new(name, location, metadata_location)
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

/// A table's definition with its pointer moved. An update replaces the whole definition, so the
/// other fields are copied.
fn with_pointer_moved(table: Table, base: &str, new: &str) -> Result<TableInput> {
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
        .parameters(METADATA_LOCATION, new)
        .parameters("previous_metadata_location", base);
    input
        .build()
        .map_err(|error| Error::new(ErrorKind::Other, error))
}
