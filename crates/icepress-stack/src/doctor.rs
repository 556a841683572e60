//! What `doctor` checks in Glue, S3 Tables and S3, and against a stack's parameters. Nothing is
//! written.

use aws_sdk_glue::types::TableOptimizerType;
use aws_sdk_s3::types::{
    BucketVersioningStatus, ExpirationStatus, LifecycleRule, TransitionStorageClass,
};
use icepress::maintenance::{Finding, Level, LoadedTable};
use icepress::{CatalogKind, Error, ErrorKind, Result, S3Location, TableName};
use icepress_aws::internal::{Refusal, S3TablesCatalog, split};
use icepress_aws::{Aws, GlueCatalog, S3Store};

use crate::deployment::Deployment;

const OPTIMIZER_TYPES: [TableOptimizerType; 3] = [
    TableOptimizerType::Compaction,
    TableOptimizerType::Retention,
    TableOptimizerType::OrphanFileDeletion,
];

/// A folder of a table in S3.
struct Folder<'a> {
    /// The folder as the table spells it.
    location: &'a str,
    bucket: &'a str,
    /// What all keys in the folder begin with. This ends in a slash, unless it is empty.
    prefix: String,
}

/// Checks whether AWS maintains a table too, the lifecycle rules and the versioning of its buckets,
/// and whether the stack covers it. A table that cannot be read has no findings here.
pub async fn check(
    store: &S3Store,
    lake: &Aws,
    stack: Option<&Deployment>,
    loaded: &LoadedTable,
) -> Result<Vec<Finding>> {
    if loaded.error().is_some() {
        return Ok(Vec::new());
    }
    let table = &loaded.key.table;
    let mut findings = Vec::new();

    let optimizers = match CatalogKind::of(lake.properties())? {
        Some(CatalogKind::Glue) => Some(check_optimizers(lake, table).await),
        Some(CatalogKind::S3Tables) => Some(check_service_maintenance(lake, table).await),
        _ if loaded.is_in_s3_tables() => Some(Err(Error::new(
            ErrorKind::Unsupported,
            "S3 Tables may compact this table too, which only its own API tells: give the table \
             bucket's ARN as the catalog",
        ))),
        _ => None,
    };
    if let Some(finding) = optimizers {
        findings.push(finding.unwrap_or_else(|error| not_checked("optimizer", &error)));
    }

    for location in loaded.folders() {
        // The storage of S3 Tables has no lifecycle rules and no versions.
        if let Some(folder) = Folder::in_s3(&location)
            && !S3Location::is_in_s3_tables(&location)
        {
            findings.extend(check_folder(store, stack, &folder).await);
        }
    }

    if let Some(stack) = stack
        && !stack.tables.includes(table)
    {
        let message = "The stack's Tables and ExcludeTables leave this table out.";
        findings.push(Finding::new("permissions", Level::Warning, message));
    }
    Ok(findings)
}

impl<'a> Folder<'a> {
    fn in_s3(location: &'a str) -> Option<Self> {
        let (bucket, key) = split(location.trim_end_matches('/'))?;
        let prefix = if key.is_empty() {
            String::new()
        } else {
            format!("{key}/")
        };
        Some(Self {
            location,
            bucket,
            prefix,
        })
    }
}

fn not_checked(check: &'static str, error: &Error) -> Finding {
    Finding::new(check, Level::Warning, format!("Not checked: {error}"))
}

async fn check_service_maintenance(lake: &Aws, table: &TableName) -> Result<Finding> {
    let catalog = S3TablesCatalog::new(lake).await?;
    let service = catalog.service_maintenance(table).await?;

    if service.compacts {
        let message = "S3 Tables compacts this table too. Two maintainers undo each other's work: \
                       turn off its icebergCompaction, or leave the table out.";
        return Ok(Finding::new("optimizer", Level::Problem, message));
    }
    let message = if service.expires_snapshots {
        "S3 Tables does not compact this table. It expires snapshots, and icepress takes its \
         retention as the default."
    } else {
        "S3 Tables neither compacts this table nor expires its snapshots. So icepress keeps them \
         all too, unless the table's properties or your options set a retention."
    };
    Ok(Finding::new("optimizer", Level::Ok, message))
}

async fn check_optimizers(lake: &Aws, table: &TableName) -> Result<Finding> {
    let glue = GlueCatalog::of_properties(lake).await?;
    let (glue_table, _) = glue.get(table).await?;
    let catalog_id = glue_table.catalog_id.or(glue.catalog_id.clone());

    let mut enabled = Vec::new();
    for optimizer_type in OPTIMIZER_TYPES {
        let reply = glue
            .client
            .get_table_optimizer()
            .set_catalog_id(catalog_id.clone())
            .database_name(table.namespace())
            .table_name(table.name())
            .r#type(optimizer_type.clone())
            .send()
            .await;
        let optimizer = match reply.map_err(Refusal::from) {
            Ok(reply) => reply.table_optimizer,
            Err(refusal) if refusal.code == "EntityNotFoundException" => None,
            Err(refusal) => {
                let action = "ask Glue about its optimizers";
                return Err(refusal.into_error(action, "glue:GetTableOptimizer"));
            }
        };
        if let Some(optimizer) = optimizer
            && let Some(configuration) = optimizer.configuration
            && configuration.enabled == Some(true)
        {
            enabled.push(optimizer_type.to_string());
        }
    }

    if enabled.is_empty() {
        return Ok(Finding::new(
            "optimizer",
            Level::Ok,
            "No Glue optimizer is enabled.",
        ));
    }
    let message = format!(
        "Glue's own optimizer is enabled, for {}. \
         Two maintainers undo each other's work: turn one off.",
        enabled.join(", ")
    );
    Ok(Finding::new("optimizer", Level::Problem, message))
}

async fn check_folder(
    store: &S3Store,
    stack: Option<&Deployment>,
    folder: &Folder<'_>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(stack) = stack
        && !stack.reaches(folder.location)
    {
        let message = format!(
            "The stack's roles cannot reach {}: add it to DataLocations.",
            folder.location
        );
        findings.push(Finding::new("permissions", Level::Problem, message));
    }

    let rules = lifecycle_rules(store, folder).await;
    findings.push(match &rules {
        Ok(rules) => check_lifecycle(folder, rules),
        Err(error) => not_checked("lifecycle", error),
    });

    let versioning = check_versioning(store, folder, &rules.unwrap_or_default()).await;
    findings.push(versioning.unwrap_or_else(|error| not_checked("versioning", &error)));
    findings
}

/// Reads the enabled lifecycle rules that apply to some of the keys in a folder.
async fn lifecycle_rules(store: &S3Store, folder: &Folder<'_>) -> Result<Vec<LifecycleRule>> {
    let client = store.own_client(folder.bucket).await;
    let reply = client
        .get_bucket_lifecycle_configuration()
        .bucket(folder.bucket)
        .send()
        .await;
    let reply = reply.map_err(|error| {
        let action = format!("read the rules of {}", folder.bucket);
        Refusal::from(error).into_error(&action, "s3:GetLifecycleConfiguration")
    });
    let mut rules = match reply {
        Ok(reply) => reply.rules.unwrap_or_default(),
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(error),
    };

    rules.retain(|rule| {
        let covers_all = folder.prefix.starts_with(prefix_of(rule));
        let covers_part = prefix_of(rule).starts_with(&folder.prefix);
        rule.status == ExpirationStatus::Enabled && (covers_all || covers_part)
    });
    Ok(rules)
}

/// Reports the most harmful of the lifecycle rules that apply to a folder.
fn check_lifecycle(folder: &Folder<'_>, rules: &[LifecycleRule]) -> Finding {
    let worst = rules
        .iter()
        .filter_map(|rule| harm_of_rule(folder, rule))
        .max_by_key(|finding| finding.level);
    worst.unwrap_or_else(|| {
        let message = format!(
            "No S3 rule deletes or archives files under {}.",
            folder.location
        );
        Finding::new("lifecycle", Level::Ok, message)
    })
}

fn harm_of_rule(folder: &Folder<'_>, rule: &LifecycleRule) -> Option<Finding> {
    let effect = if deletes_by_age(rule) {
        "deletes"
    } else if archives(rule) {
        "archives"
    } else {
        return None;
    };
    let (level, files) = if needs_tags(rule) {
        (Level::Warning, "tagged files")
    } else {
        (Level::Problem, "files")
    };

    let id = rule.id().unwrap_or("with no id");
    let message = format!(
        "The S3 rule {id} {effect} {files} under {} by age, even those that the table needs.",
        folder.location
    );
    Some(Finding::new("lifecycle", level, message))
}

/// Reports whether deleting a file in a folder frees its space.
async fn check_versioning(
    store: &S3Store,
    folder: &Folder<'_>,
    rules: &[LifecycleRule],
) -> Result<Finding> {
    let bucket = folder.bucket;
    let client = store.own_client(folder.bucket).await;
    let reply = client.get_bucket_versioning().bucket(bucket).send().await;
    let reply = reply.map_err(|error| {
        let action = format!("read the versioning of {bucket}");
        Refusal::from(error).into_error(&action, "s3:GetBucketVersioning")
    })?;

    let expires_old_versions = |rule: &LifecycleRule| {
        rule.noncurrent_version_expiration().is_some()
            && folder.prefix.starts_with(prefix_of(rule))
            && !needs_tags(rule)
    };
    let finding = |level: Level, state: &str| {
        Finding::new("versioning", level, format!("The bucket {bucket} {state}."))
    };

    if reply.status() != Some(&BucketVersioningStatus::Enabled) {
        let state = "keeps no new versions, so deleting frees space, and cannot be undone";
        return Ok(finding(Level::Ok, state));
    }
    if rules.iter().any(expires_old_versions) {
        let state = "is versioned, and a rule expires what is deleted";
        return Ok(finding(Level::Ok, state));
    }
    let state = "is versioned, so deleting frees no space: add a NoncurrentVersionExpiration rule";
    Ok(finding(Level::Warning, state))
}

/// The prefix of the keys to which a rule applies, which S3 can give in any of three places.
#[expect(deprecated, reason = "old rules have their prefix outside the filter")]
fn prefix_of(rule: &LifecycleRule) -> &str {
    let filter = rule.filter();
    let alone = filter.and_then(|filter| filter.prefix());
    let among_conditions = filter.and_then(|filter| filter.and()?.prefix());
    alone
        .or(among_conditions)
        .or(rule.prefix())
        .unwrap_or_default()
}

/// Whether a rule applies only to objects that have certain tags.
fn needs_tags(rule: &LifecycleRule) -> bool {
    let Some(filter) = rule.filter() else {
        return false;
    };
    filter.tag().is_some() || filter.and().is_some_and(|all| !all.tags().is_empty())
}

fn deletes_by_age(rule: &LifecycleRule) -> bool {
    rule.expiration()
        .is_some_and(|expiration| expiration.days().is_some() || expiration.date().is_some())
}

/// Whether a rule moves objects to a storage class from which they must be restored to be read.
fn archives(rule: &LifecycleRule) -> bool {
    rule.transitions().iter().any(|transition| {
        matches!(
            transition.storage_class(),
            Some(TransitionStorageClass::Glacier | TransitionStorageClass::DeepArchive)
        )
    })
}
