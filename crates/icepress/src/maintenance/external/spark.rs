//! Writes the call of Spark's procedure `rewrite_data_files`.

use serde_json::Value as Json;

use super::dialect::Dialect;
use super::statement::ExternalStatement;
use crate::catalog::TableName;
use crate::compaction::model::Settings;
use crate::expr::filter::Filter;
use crate::options::Options;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;

/// The options that Spark's procedure has under the same names, passed on only if they are set.
const SHARED_OPTIONS: [&str; 11] = [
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

/// Writes the statement that compacts. `options` has the table's and the policy's filled in.
pub(super) fn rewrite_data_files(
    name: &TableName,
    table: &TableConfig,
    options: &Options,
    settings: &Settings,
    filter: Option<&Filter>,
) -> Result<String> {
    let catalog = ExternalStatement::SPARK_CATALOG;
    let full_name = format!("{catalog}.{}", Dialect::Spark.table(name)?);
    let mut arguments = vec![text_argument("table", &full_name)];

    if let Some(order) = &settings.order {
        arguments.push(text_argument("strategy", "sort"));
        let is_tables_own = order.id.map(i64::from) == Some(table.default_sort_order_id);
        if !is_tables_own {
            let sort_order = Dialect::Spark.order(order, table)?;
            arguments.push(text_argument("sort_order", &sort_order));
        }
    } else {
        arguments.push(text_argument("strategy", "binpack"));
    }

    arguments.push(format!("options => {}", options_map(options, settings)));

    if let Some(filter) = filter {
        let condition = Dialect::Spark.condition(filter, table)?;
        arguments.push(text_argument("where", &condition));
    }

    let arguments = arguments.join(", ");
    Ok(format!(
        "CALL {catalog}.system.rewrite_data_files({arguments})"
    ))
}

/// Writes the procedure's options, as `map('key', 'value', ...)`.
fn options_map(options: &Options, settings: &Settings) -> String {
    let target_size = settings.target_file_size.to_string();
    let mut entries = vec![map_entry("target-file-size-bytes", &target_size)];
    if let Some(spec_id) = settings.output_spec_id {
        entries.push(map_entry("output-spec-id", &spec_id.to_string()));
    }

    let set_options = serde_json::json!(options);
    for name in SHARED_OPTIONS {
        let value = match set_options.get(name) {
            Some(Json::String(text)) => text.clone(),
            Some(other) => other.to_string(),
            None => continue,
        };
        entries.push(map_entry(&name.replace('_', "-"), &value));
    }

    format!("map({})", entries.join(", "))
}

fn text_argument(name: &str, value: &str) -> String {
    format!("{name} => {}", Dialect::Spark.text(value))
}

fn map_entry(key: &str, value: &str) -> String {
    let key = Dialect::Spark.text(key);
    let value = Dialect::Spark.text(value);
    format!("{key}, {value}")
}
