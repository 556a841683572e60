//! One field of an order.

use iceberg::spec::{Transform, Type};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::spec::config::TableConfig;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SortField {
    pub source_id: i32,
    pub transform: Transform,
    pub is_descending: bool,
    pub nulls_first: bool,
}

impl SortField {
    /// The fields of one of the table's sort orders, if all of them can be computed.
    pub(super) fn of_declared(order: &Json, table: &TableConfig) -> Option<Vec<Self>> {
        let read = |field: &Json| {
            let only_source = || {
                field["source-ids"]
                    .as_array()
                    .filter(|ids| ids.len() == 1)?[0]
                    .as_i64()
            };
            let source_id = field["source-id"]
                .as_i64()
                .or_else(only_source)?
                .try_into()
                .ok()?;
            let word = |key: &str| field[key].as_str().map(str::to_ascii_lowercase);
            let transform: Transform = word("transform")?.parse().ok()?;
            let source = Type::Primitive(
                table
                    .field_type(source_id)
                    .filter(|_| table.has_field(source_id))?,
            );
            can_apply(transform, &source).then_some(Self {
                source_id,
                transform,
                is_descending: word("direction")? == "desc",
                nulls_first: word("null-order")? == "nulls-first",
            })
        };
        order["fields"].as_array()?.iter().map(read).collect()
    }
}

pub(super) fn can_apply(transform: Transform, source: &Type) -> bool {
    !matches!(
        transform,
        Transform::Unknown | Transform::Bucket(0) | Transform::Truncate(0)
    ) && transform.result_type(source).is_ok()
}
