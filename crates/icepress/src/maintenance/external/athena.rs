//! Writes Athena's `OPTIMIZE` and `VACUUM`, and refuses what `OPTIMIZE` cannot do.

use iceberg::spec::PrimitiveType;

use super::dialect::Dialect;
use crate::catalog::TableName;
use crate::compaction::model::Settings;
use crate::expr::filter::Filter;
use crate::options::{Options, Strategy};
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;

/// Whether Athena knows the table's format version.
pub(super) fn can_open(table: &TableConfig) -> bool {
    table.format_version <= 2
}

/// Writes the statement that expires snapshots and removes orphans.
pub(super) fn vacuum(name: &TableName) -> Result<String> {
    Ok(format!("VACUUM {}", Dialect::Athena.table(name)?))
}

/// Writes the statement that compacts. `options` has the table's and the policy's filled in.
pub(super) fn optimize(
    name: &TableName,
    table: &TableConfig,
    options: &Options,
    settings: &Settings,
    filter: Option<&Filter>,
) -> Result<String> {
    if !can_open(table) {
        return Err(Error::unsupported(format!(
            "Athena cannot open {name}, which has format version {}",
            table.format_version
        )));
    }
    check_no_sort_is_asked_for(options, settings)?;
    check_timestamps(name, table, options)?;

    let sql_name = Dialect::Athena.table(name)?;
    let mut statement = format!("OPTIMIZE {sql_name} REWRITE DATA USING BIN_PACK");
    if let Some(filter) = filter {
        check_filter_is_by_partition(filter, table)?;
        let condition = Dialect::Athena.condition(filter, table)?;
        statement += &format!(" WHERE {condition}");
    }
    Ok(statement)
}

/// Fails if the options ask for a sort. An order that only the table declares is no obstacle.
fn check_no_sort_is_asked_for(options: &Options, settings: &Settings) -> Result<()> {
    let names_strategy = options
        .strategy
        .is_some_and(|strategy| strategy != Strategy::Auto);
    let is_asked_for = options.sort_order.is_some() || names_strategy;
    if settings.order.is_some() && is_asked_for {
        return Err(Error::unsupported(
            "Athena's OPTIMIZE cannot be given a sort order",
        ));
    }
    Ok(())
}

/// Fails if the table has times that Athena may cut short, unless the options accept that.
fn check_timestamps(name: &TableName, table: &TableConfig, options: &Options) -> Result<()> {
    let schema = table.current_schema()?;
    if options.allow_timestamp_truncation == Some(true) {
        return Ok(());
    }

    let mut time_columns = Vec::new();
    for field in schema.field_id_to_fields().values() {
        let is_time = matches!(
            field.field_type.as_primitive_type(),
            Some(PrimitiveType::Timestamp | PrimitiveType::Timestamptz | PrimitiveType::Time)
        );
        if is_time && let Some(column) = schema.name_by_field_id(field.id) {
            time_columns.push(column);
        }
    }

    // The fields come in no fixed order, so the message names the first in the alphabet.
    if let Some(column) = time_columns.into_iter().min() {
        return Err(Error::refused(format!(
            "Athena's OPTIMIZE may cut timestamps to milliseconds, and {name} has the column \
             {column}; allow-timestamp-truncation accepts that"
        )));
    }
    Ok(())
}

/// Fails if the filter tests a column that the current partition spec does not use.
fn check_filter_is_by_partition(filter: &Filter, table: &TableConfig) -> Result<()> {
    let partition_fields = &table.spec(table.default_spec_id)?.fields;
    for field_id in filter.field_ids() {
        let is_partition_source = partition_fields
            .iter()
            .any(|field| field.source_id() == Some(field_id));
        if !is_partition_source {
            let schema = table.current_schema()?;
            let column = schema.name_by_field_id(field_id).unwrap_or_default();
            return Err(Error::invalid(format!(
                "where: Athena's OPTIMIZE can filter only by partition, and {column} is not part \
                 of it"
            )));
        }
    }
    Ok(())
}
