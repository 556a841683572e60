//! The table properties that switch a feature of Parquet on or off for one column.

use crate::spec::config::TableConfig;

/// A feature that a table can switch for one column.
#[derive(Clone, Copy)]
pub(super) enum ColumnSwitch {
    Statistics,
    Dictionary,
}

impl ColumnSwitch {
    /// Whether the table switches the feature on for a column, or `None` if it does not say. As in
    /// Java, any value but `true` is a no.
    pub(super) fn for_column(self, table: &TableConfig, column: &str) -> Option<bool> {
        let setting = match self {
            Self::Statistics => "stats-enabled",
            Self::Dictionary => "dict-encoding-enabled",
        };
        let value = table.property(&format!("write.parquet.{setting}.column.{column}"))?;
        Some(value.eq_ignore_ascii_case("true"))
    }
}
