//! One field of an order, and how it is read from a sort order in the table's metadata.

use iceberg::spec::{Transform, Type};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::spec::config::TableConfig;

/// A column, or a transform of one, to sort by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SortField {
    pub source_id: i32,
    pub transform: Transform,
    pub is_descending: bool,
    pub nulls_first: bool,
}

impl SortField {
    /// The fields of one of the table's sort orders, if all of them can be computed.
    pub(super) fn of_declared_order(order: &Json, table: &TableConfig) -> Option<Vec<Self>> {
        let fields = order["fields"].as_array()?;
        fields
            .iter()
            .map(|field| Self::of_declared_field(field, table))
            .collect()
    }

    fn of_declared_field(field: &Json, table: &TableConfig) -> Option<Self> {
        let word = |key: &str| field[key].as_str().map(str::to_ascii_lowercase);

        let source_id = i32::try_from(only_source_id(field)?).ok()?;
        if !table.has_field(source_id) {
            return None;
        }

        let source_type = Type::Primitive(table.field_type(source_id)?);
        let transform: Transform = word("transform")?.parse().ok()?;
        if !can_apply(transform, &source_type) {
            return None;
        }

        Some(Self {
            source_id,
            transform,
            is_descending: word("direction")? == "desc",
            nulls_first: word("null-order")? == "nulls-first",
        })
    }
}

/// Whether icepress can compute a transform of a column of this type.
pub(super) fn can_apply(transform: Transform, source: &Type) -> bool {
    match transform {
        Transform::Unknown | Transform::Bucket(0) | Transform::Truncate(0) => false,
        _ => transform.result_type(source).is_ok(),
    }
}

/// The source of a declared field, unless it has several. The metadata gives either `source-id` or
/// the list `source-ids`.
fn only_source_id(field: &Json) -> Option<i64> {
    if let Some(id) = field["source-id"].as_i64() {
        return Some(id);
    }

    let [only] = field["source-ids"].as_array()?.as_slice() else {
        return None;
    };
    only.as_i64()
}
