//! What `doctor` checks in Glue and S3. Nothing is written.

use aws_sdk_glue::types::TableOptimizerType;
use aws_sdk_s3::types::{
    BucketVersioningStatus, ExpirationStatus, LifecycleRule, TransitionStorageClass,
};
use icepress::maintenance::{Finding, Level, LoadedTable};
use icepress::{ErrorKind, Result, TableName};
use icepress_aws::GlueCatalog;
use icepress_aws::S3Store;
use icepress_aws::internal::Refusal;
use icepress_aws::internal::split;

use crate::deployment::Deployment;

pub async fn check(
    store: &S3Store,
    glue: Option<&GlueCatalog>,
    stack: Option<&Deployment>,
    loaded: &LoadedTable,
) -> Vec<Finding> {
    let (mut findings, table) = (Vec::new(), &loaded.key.table);
    if loaded.error().is_some() {
        return findings;
    }
    if let Some(glue) = glue {
        findings.push(
            optimizers(glue, table)
                .await
                .unwrap_or_else(|error| unchecked("optimizer", error)),
        );
    }
    for folder in loaded.folders() {
        let Some((bucket, key)) = split(folder.trim_end_matches('/')) else {
            continue;
        };
        let prefix = if key.is_empty() {
            String::new()
        } else {
            format!("{key}/")
        };
        if stack.is_some_and(|stack| {
            !stack
                .folders
                .iter()
                .any(|reached| format!("s3://{bucket}/{prefix}").starts_with(reached))
        }) {
            let message = format!(
                "The stack's roles cannot reach {folder}: change DataBucket, DataPrefix or MoreDataBuckets."
            );
            findings.push(Finding::new("permissions", Level::Problem, message));
        }
        let rules = rules_over(store, bucket, &prefix).await;
        findings.push(rules.as_ref().map_or_else(
            |error| unchecked("lifecycle", error),
            |rules| lifecycle(&folder, rules),
        ));
        let versioning =
            versioning(store, bucket, &prefix, rules.as_deref().unwrap_or_default()).await;
        findings.push(versioning.unwrap_or_else(|error| unchecked("versioning", error)));
    }
    if stack.is_some_and(|stack| !stack.tables.includes(table)) {
        findings.push(Finding::new(
            "permissions",
            Level::Warning,
            "The stack's Tables and ExcludeTables leave this table out.",
        ));
    }
    findings
}

fn unchecked(check: &'static str, error: impl std::fmt::Display) -> Finding {
    Finding::new(check, Level::Warning, format!("Not checked: {error}"))
}

async fn optimizers(glue: &GlueCatalog, table: &TableName) -> Result<Finding> {
    let (account, mut enabled) = (
        glue.get(table)
            .await?
            .0
            .catalog_id
            .or(glue.catalog_id.clone()),
        Vec::new(),
    );
    for kind in [
        TableOptimizerType::Compaction,
        TableOptimizerType::Retention,
        TableOptimizerType::OrphanFileDeletion,
    ] {
        let request = glue
            .client
            .get_table_optimizer()
            .set_catalog_id(account.clone())
            .database_name(table.namespace());
        match request
            .table_name(table.name())
            .r#type(kind.clone())
            .send()
            .await
            .map_err(Refusal::from)
        {
            Ok(reply) => {
                let is_on = reply
                    .table_optimizer
                    .and_then(|optimizer| optimizer.configuration?.enabled)
                    == Some(true);
                enabled.extend(is_on.then(|| kind.to_string()));
            }
            Err(refusal) if refusal.code == "EntityNotFoundException" => {}
            Err(refusal) => {
                return Err(
                    refusal.into_error("ask Glue about its optimizers", "glue:GetTableOptimizer")
                );
            }
        }
    }
    Ok(match enabled.is_empty() {
        true => Finding::new("optimizer", Level::Ok, "No Glue optimizer is enabled."),
        false => {
            let message = format!(
                "Glue's own optimizer is enabled, for {}. Two maintainers undo each other's work: turn one off.",
                enabled.join(", ")
            );
            Finding::new("optimizer", Level::Problem, message)
        }
    })
}

/// The enabled rules that apply to some of the keys under a prefix.
async fn rules_over(store: &S3Store, bucket: &str, prefix: &str) -> Result<Vec<LifecycleRule>> {
    let mut rules = match store
        .own_client()
        .await
        .get_bucket_lifecycle_configuration()
        .bucket(bucket)
        .send()
        .await
    {
        Ok(reply) => reply.rules.unwrap_or_default(),
        Err(error) => match Refusal::from(error).into_error(
            &format!("read the rules of {bucket}"),
            "s3:GetLifecycleConfiguration",
        ) {
            error if error.kind() == ErrorKind::NotFound => Vec::new(),
            error => return Err(error),
        },
    };
    rules.retain(|rule| {
        rule.status == ExpirationStatus::Enabled
            && (prefix.starts_with(prefix_of(rule)) || prefix_of(rule).starts_with(prefix))
    });
    Ok(rules)
}

#[expect(deprecated, reason = "old rules have their prefix there")]
fn prefix_of(rule: &LifecycleRule) -> &str {
    rule.filter()
        .and_then(|filter| filter.prefix().or_else(|| filter.and()?.prefix()))
        .or(rule.prefix())
        .unwrap_or_default()
}

fn needs_tags(rule: &LifecycleRule) -> bool {
    rule.filter().is_some_and(|filter| {
        filter.tag().is_some() || filter.and().is_some_and(|all| !all.tags().is_empty())
    })
}

fn lifecycle(folder: &str, rules: &[LifecycleRule]) -> Finding {
    let judge = |rule: &LifecycleRule| {
        let archives = rule.transitions().iter().any(|transition| {
            matches!(
                transition.storage_class(),
                Some(TransitionStorageClass::Glacier | TransitionStorageClass::DeepArchive)
            )
        });
        let effect = match rule
            .expiration()
            .is_some_and(|expiration| expiration.days().is_some() || expiration.date().is_some())
        {
            true => "deletes",
            false if archives => "archives",
            false => return None,
        };
        let (level, which) = if needs_tags(rule) {
            (Level::Warning, "tagged files")
        } else {
            (Level::Problem, "files")
        };
        let name = rule.id().unwrap_or("with no id");
        Some(Finding::new(
            "lifecycle",
            level,
            format!(
                "The S3 rule {name} {effect} {which} under {folder} by age, even those that the table needs."
            ),
        ))
    };
    let harmless = || {
        Finding::new(
            "lifecycle",
            Level::Ok,
            format!("No S3 rule deletes or archives files under {folder}."),
        )
    };
    rules
        .iter()
        .filter_map(judge)
        .max_by_key(|finding| finding.level)
        .unwrap_or_else(harmless)
}

async fn versioning(
    store: &S3Store,
    bucket: &str,
    prefix: &str,
    rules: &[LifecycleRule],
) -> Result<Finding> {
    let reply = store
        .own_client()
        .await
        .get_bucket_versioning()
        .bucket(bucket)
        .send()
        .await;
    let reply = reply.map_err(|error| {
        Refusal::from(error).into_error(
            &format!("read the versioning of {bucket}"),
            "s3:GetBucketVersioning",
        )
    })?;
    let frees = |rule: &LifecycleRule| {
        rule.noncurrent_version_expiration().is_some()
            && prefix.starts_with(prefix_of(rule))
            && !needs_tags(rule)
    };
    let (level, message) = match reply.status() {
        Some(BucketVersioningStatus::Enabled) if rules.iter().any(frees) => (
            Level::Ok,
            "is versioned, and a rule expires what is deleted",
        ),
        Some(BucketVersioningStatus::Enabled) => (
            Level::Warning,
            "is versioned, so deleting frees no space: add a NoncurrentVersionExpiration rule",
        ),
        _ => (
            Level::Ok,
            "keeps no new versions, so deleting frees space, and cannot be undone",
        ),
    };
    Ok(Finding::new(
        "versioning",
        level,
        format!("The bucket {bucket} {message}."),
    ))
}
