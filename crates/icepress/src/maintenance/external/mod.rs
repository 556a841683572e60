//! Work that another engine is to do: its statement, and afterwards what it did.

mod dialect;

use iceberg::spec::PrimitiveType;
use serde::{Deserialize, Serialize};

use super::{LoadedTable, MaintenanceState, RunSettings, TableKey};
use crate::catalog::{Catalog, TableName};
use crate::cleanup::{Cleanup, harm_of_athenas_vacuum};
use crate::compaction::model::Settings;
use crate::compaction::plan::DraftPlan;
use crate::context::Context;
use crate::expr::filter::Filter;
use crate::options::{Engine, Options};
use crate::report::{JobReport, Report, SkipReason, Status};
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};
use dialect::Dialect;

/// The options that Spark's procedure has under the same names, passed on only if they are set.
const SPARKS_OPTIONS: [&str; 11] = [
    "min_file_size_bytes",
    "max_file_size_bytes",
    "min_input_files",
    "rewrite_all",
    "delete_file_threshold",
    "delete_ratio_threshold",
    "max_file_group_size_bytes",
    "max_file_group_input_files",
    "max_files_to_rewrite",
    "rewrite_job_order",
    "max_concurrent_file_group_rewrites",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExternalStatement {
    pub engine: Engine,
    pub table: TableName,
    pub statement: String,
    /// With the table's own and the policy's filled in.
    pub options: Options,
    /// The table's location.
    pub location: String,
    /// The head of the table beforehand. It is text because JSON readers round large numbers.
    head: Option<String>,
    expected_bytes: u64,
}

/// A statement for another engine, or the reason why there is to be none.
pub enum Prepared<Why> {
    Statement(Box<ExternalStatement>),
    NoStatement(Why),
}

/// The error of a caller that has no client for the engine that the options name.
pub(crate) fn no_external_engine(engine: Engine) -> Error {
    Error::invalid(format!(
        "only the command line and the stack can hand work to the engine {engine}"
    ))
}

impl ExternalStatement {
    /// The name under which Spark must know the catalog.
    pub const SPARK_CATALOG: &str = "icepress";

    /// A compaction by the engine that the options name, or the report of why there is to be none. Engines
    /// know nothing of our limits, so our own planner is asked whether the work is within them.
    pub async fn compaction(
        context: &Context,
        catalog: &dyn Catalog,
        loaded: &LoadedTable,
        asked: &Options,
    ) -> Result<Prepared<Report>> {
        let (table, name, options) = (
            &loaded.table()?.definition,
            &loaded.key.table,
            loaded.resolve(asked)?,
        );
        let (settings, engine) = (
            Settings::new(asked, table)?,
            options.engine.unwrap_or_default(),
        );
        if settings.branch != MAIN {
            return Err(Error::unsupported(
                "only the native engine compacts a branch",
            ));
        }
        let filter = settings
            .filter
            .as_deref()
            .map(|text| Filter::parse(text, table))
            .transpose()?;
        let statement = match engine {
            Engine::Athena => optimize(name, table, &options, &settings, filter),
            _ => rewrite_data_files(name, table, &options, &settings, filter),
        };
        let work = Self::new(loaded, engine, statement?, options)?;
        let mut draft = DraftPlan::new(context, catalog, name, asked, &context.new_id()).await?;
        let has = |reasons: &[SkipReason]| {
            draft
                .header
                .report
                .skipped
                .iter()
                .find(|skipped| skipped.is_any(reasons))
        };
        if let Some(limit) = has(&[SkipReason::NotQuiet, SkipReason::OverLimit]) {
            let message = format!(
                "No job was started on {engine}, which would also rewrite files that must wait: {}.",
                limit.detail
            );
            return Ok(Prepared::NoStatement(Report {
                skipped: vec![limit.clone()],
                ..Report::idle(&name.to_string(), &message)
            }));
        }
        // Another engine may be able to rewrite what we cannot.
        let is_idle = !draft.has_work()
            && has(&[
                SkipReason::UnsupportedSchema,
                SkipReason::UnsupportedFormat,
                SkipReason::UnknownTransform,
                SkipReason::LocationProvider,
            ])
            .is_none();
        if is_idle || has(&[SkipReason::AwaitingPublication]).is_some() {
            return Ok(Prepared::NoStatement(draft.report()));
        }
        if let Some(cause) = settings.reason_to_wait(loaded.table()?, context.now_ms()) {
            draft.put_off(cause);
            return Ok(Prepared::NoStatement(draft.report()));
        }
        Ok(Prepared::Statement(Box::new(Self {
            expected_bytes: draft.report().bytes_rewritten,
            ..work
        })))
    }

    /// Athena's `VACUUM`, or why there is to be none.
    pub fn vacuum(loaded: &LoadedTable, run: &RunSettings) -> Result<Prepared<&'static str>> {
        let table = loaded.table()?;
        let options = loaded.resolve(&run.options)?;
        let statement = format!("VACUUM {}", Dialect::Athena.table(&loaded.key.table)?);

        if run.is_dry_run {
            return Ok(Prepared::NoStatement("Athena's VACUUM has no dry run."));
        }
        if table.deletion_ban().is_some() {
            return Ok(Prepared::NoStatement("The table sets gc.enabled to false."));
        }
        if table.definition.format_version > 2 {
            let why = "Athena cannot open a table of format version 3.";
            return Ok(Prepared::NoStatement(why));
        }
        if options.expiry == Some(false) || options.orphan_removal == Some(false) {
            let why = "Athena's VACUUM both expires snapshots and removes orphans, and one of them \
                       is switched off.";
            return Ok(Prepared::NoStatement(why));
        }

        let sets_own_retention = options.expire_older_than.is_some()
            || options.retain_last.is_some()
            || options.orphans_older_than.is_some()
            || options.flink_checkpoint_age.is_some();
        if sets_own_retention {
            return Err(Error::refused(
                "Athena's VACUUM follows only the table's vacuum_* properties: remove \
                 expire-older-than, retain-last, orphans-older-than and flink-checkpoint-age, or \
                 use the native engine",
            ));
        }

        let vacuum = Self::new(loaded, Engine::Athena, statement, options)?;
        Ok(Prepared::Statement(Box::new(vacuum)))
    }

    /// Why a `VACUUM` must wait, as a sentence, if it must. The run's compaction counts, so this comes after that.
    pub async fn reason_to_put_off_vacuum(
        &self,
        context: &Context,
        catalog: &dyn Catalog,
    ) -> Result<Option<String>> {
        let table = TableMetadata::load_own(context, catalog, &self.table).await?;
        let harm = harm_of_athenas_vacuum(&table, &self.options, context.now_ms())?;
        Ok(harm.map(|harm| format!("Athena's VACUUM is put off, because {harm}.")))
    }

    /// Fails unless the table's name still means the table of `key`, and that has no other owner.
    /// Engines go by the name, so this comes before each start of a job.
    pub async fn check_table(
        state: &MaintenanceState,
        catalog: &dyn Catalog,
        key: &TableKey,
    ) -> Result<()> {
        state.check_same_table(catalog, key).await?;
        TableMetadata::load_own(&state.context, catalog, &key.table).await?;
        Ok(())
    }

    /// Fails if another table overlaps this one. `VACUUM` removes orphans and does not ask whose
    /// they are, so this comes before its first start.
    pub async fn check_location(
        &self,
        state: &MaintenanceState,
        catalog: &dyn Catalog,
    ) -> Result<()> {
        let context = &state.context;
        let folder = state.location();
        let cleanup = Cleanup::new(
            context,
            catalog,
            &self.table,
            &self.options,
            folder,
            "athena",
        );
        cleanup.check_location().await?;
        Ok(())
    }

    /// The report of a compaction that gave up, because writers kept winning.
    pub fn lost(so_far: Report, message: String) -> Report {
        Report {
            status: Status::Conflict,
            message,
            ..so_far
        }
    }

    /// The report of a compaction that has not been done: a dry run's, or that of a job that was only started.
    pub fn report(&self, status: Status, job_id: Option<String>) -> Report {
        let message = match &job_id {
            Some(id) => format!("Started {id} on {}: {}", self.engine, self.statement),
            None => format!("Would run on {}: {}", self.engine, self.statement),
        };
        let bytes_scanned = if self.engine == Engine::Athena {
            self.expected_bytes
        } else {
            0
        };
        let job = JobReport {
            engine: self.engine,
            statement: self.statement.clone(),
            job_id,
            bytes_scanned,
        };
        Report {
            table: self.table.to_string(),
            status,
            message,
            job: Some(job),
            ..Report::default()
        }
    }

    /// The report of a compaction that has ended. Engines do not say what they did, so it is read from the snapshots.
    pub async fn outcome(
        &self,
        context: &Context,
        catalog: &dyn Catalog,
        job_id: Option<String>,
        bytes_scanned: u64,
    ) -> Result<Report> {
        let (table, mut report) = (
            TableMetadata::load(context, catalog, &self.table).await?,
            self.report(Status::NothingToDo, job_id),
        );
        report
            .job
            .iter_mut()
            .for_each(|job| job.bytes_scanned = bytes_scanned);
        let line = table
            .head(MAIN)?
            .map(|head| table.ancestry()(head.snapshot_id))
            .unwrap_or_default();
        let (new, old) = line.split_at(
            line.iter()
                .position(|snapshot| Some(snapshot.snapshot_id.to_string()) == self.head)
                .unwrap_or(line.len()),
        );
        let figure = |snapshot: Option<&&Snapshot>, key: &str| {
            snapshot
                .and_then(|snapshot| snapshot.summary().get(key)?.parse().ok())
                .unwrap_or(0u64)
        };
        let totals = |snapshot| {
            ["data-files", "files-size", "delete-files"]
                .map(|name| figure(snapshot, &format!("total-{name}")))
        };
        [
            report.files_before,
            report.bytes_before,
            report.delete_files_before,
        ] = totals(old.first());
        [
            report.files_after,
            report.bytes_after,
            report.delete_files_after,
        ] = totals(line.first());
        for snapshot in new.iter().rev().filter(|snapshot| snapshot.only_replaces()) {
            (report.status, report.snapshot_id) =
                (Status::Committed, Some(snapshot.snapshot_id.to_string()));
            report.rounds += 1;
            report.files_rewritten += figure(Some(snapshot), "deleted-data-files");
            report.bytes_rewritten += figure(Some(snapshot), "removed-files-size");
            report.files_written += figure(Some(snapshot), "added-data-files");
            report.bytes_written += figure(Some(snapshot), "added-files-size");
            report.rows_written += figure(Some(snapshot), "added-records");
            report.delete_files_removed += figure(Some(snapshot), "removed-delete-files");
        }
        report.describe();
        if report.status == Status::NothingToDo {
            report.message = format!(
                "The job on {} succeeded, and committed nothing.",
                self.engine
            );
        }
        Ok(report)
    }

    fn new(
        loaded: &LoadedTable,
        engine: Engine,
        statement: String,
        options: Options,
    ) -> Result<Self> {
        let table = loaded.table()?;
        let head = table.head(MAIN)?.map(|head| head.snapshot_id.to_string());
        Ok(Self {
            engine,
            table: loaded.key.table.clone(),
            statement,
            options,
            location: table.definition.location.clone(),
            head,
            expected_bytes: 0,
        })
    }
}

fn optimize(
    name: &TableName,
    table: &TableConfig,
    options: &Options,
    settings: &Settings,
    filter: Option<Filter>,
) -> Result<String> {
    if table.format_version > 2 {
        return Err(Error::unsupported(format!(
            "Athena cannot open {name}, which has format version {}",
            table.format_version
        )));
    }
    let is_asked_to_sort = options.sort_order.is_some()
        || options
            .strategy
            .is_some_and(|strategy| strategy != crate::Strategy::Auto);
    if settings.order.is_some() && is_asked_to_sort {
        return Err(Error::unsupported(
            "Athena's OPTIMIZE cannot be given a sort order",
        ));
    }
    let schema = table.current_schema()?;
    let is_time = |field: &&iceberg::spec::NestedFieldRef| {
        matches!(
            field.field_type.as_primitive_type(),
            Some(PrimitiveType::Timestamp | PrimitiveType::Timestamptz | PrimitiveType::Time)
        )
    };
    let timed = schema
        .field_id_to_fields()
        .values()
        .filter(is_time)
        .filter_map(|field| schema.name_by_field_id(field.id))
        .min();
    if let Some(column) = timed.filter(|_| options.allow_timestamp_truncation != Some(true)) {
        return Err(Error::refused(format!(
            "Athena's OPTIMIZE may cut timestamps to milliseconds, and {name} has the column {column}; allow-timestamp-truncation accepts that"
        )));
    }
    let mut statement = format!(
        "OPTIMIZE {} REWRITE DATA USING BIN_PACK",
        Dialect::Athena.table(name)?
    );
    if let Some(filter) = filter {
        let fields = &table.spec(table.default_spec_id)?.fields;
        if let Some(id) = filter
            .field_ids()
            .into_iter()
            .find(|&id| !fields.iter().any(|field| field.source_id() == Some(id)))
        {
            let column = schema.name_by_field_id(id).unwrap_or_default();
            return Err(Error::invalid(format!(
                "where: Athena's OPTIMIZE can filter only by partition, and {column} is not part of it"
            )));
        }
        statement += &format!(" WHERE {}", Dialect::Athena.condition(&filter, table)?);
    }
    Ok(statement)
}

fn rewrite_data_files(
    name: &TableName,
    table: &TableConfig,
    options: &Options,
    settings: &Settings,
    filter: Option<Filter>,
) -> Result<String> {
    let (spark, catalog, given) = (
        Dialect::Spark,
        ExternalStatement::SPARK_CATALOG,
        serde_json::json!(options),
    );
    let mut arguments = vec![(
        "table",
        spark.text(&format!("{catalog}.{}", spark.table(name)?)),
    )];
    arguments.push((
        "strategy",
        spark.text(if settings.order.is_some() {
            "sort"
        } else {
            "binpack"
        }),
    ));
    if let Some(order) = settings
        .order
        .as_ref()
        .filter(|order| order.id.map(i64::from) != Some(table.default_sort_order_id))
    {
        arguments.push(("sort_order", spark.text(&spark.order(order, table)?)));
    }
    let mut pairs = vec![(
        "target-file-size-bytes".to_owned(),
        settings.target_file_size.to_string(),
    )];
    pairs.extend(
        settings
            .output_spec_id
            .map(|id| ("output-spec-id".to_owned(), id.to_string())),
    );
    for (key, value) in SPARKS_OPTIONS
        .iter()
        .filter_map(|key| Some((key, given.get(key)?)))
    {
        pairs.push((
            key.replace('_', "-"),
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned),
        ));
    }
    let pairs: Vec<String> = pairs
        .iter()
        .map(|(key, value)| format!("{}, {}", spark.text(key), spark.text(value)))
        .collect();
    arguments.push(("options", format!("map({})", pairs.join(", "))));
    if let Some(filter) = filter {
        arguments.push(("where", spark.text(&spark.condition(&filter, table)?)));
    }
    let arguments: Vec<String> = arguments
        .iter()
        .map(|(name, value)| format!("{name} => {value}"))
        .collect();
    Ok(format!(
        "CALL {catalog}.system.rewrite_data_files({})",
        arguments.join(", ")
    ))
}
