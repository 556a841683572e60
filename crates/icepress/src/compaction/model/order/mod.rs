//! The order in which a rewrite puts rows.
//!
//! An [`Order`] comes from the option `sort-order`, which `parse` reads, or from one of the table's
//! sort orders, which `field` reads. Either way, icepress can compute every one of its fields.
//!
//! A *pass* is one sort. The files that it makes do not overlap each other.

mod field;
mod parse;

use serde::{Deserialize, Serialize};

use crate::options::{Options, Strategy, defaults};
use crate::runtime::error::{Error, Result};
use crate::spec::column::Column;
use crate::spec::config::TableConfig;
pub(crate) use field::SortField;

// The seeds of an order's fingerprint, which is stored, so they must not change.
const LINEAR_ORDER_SEED: u64 = 0;
const Z_ORDER_SEED: u64 = 1;
const HILBERT_ORDER_SEED: u64 = 2;

/// A sort order, a z-order or a Hilbert order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub fields: Vec<SortField>,
    /// Whether the fields are interleaved, and not compared one after another.
    #[serde(rename = "is_z")]
    pub is_interleaved: bool,
    /// Whether an interleaved order follows the Hilbert curve. In all else it is a z-order.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_hilbert: bool,
    /// The id of the table's sort order that has the same fields, if there is one.
    pub id: Option<i32>,
}

impl Order {
    /// The order that the options call for. There is none when rows keep theirs.
    pub(crate) fn new(options: &Options, table: &TableConfig) -> Result<Option<Self>> {
        let strategy = options.strategy.unwrap_or(defaults::STRATEGY);
        if strategy == Strategy::Binpack {
            return Ok(None);
        }

        let mut is_interleaved = strategy == Strategy::Zorder;
        let mut is_hilbert = false;
        let fields = if let Some(text) = &options.sort_order {
            let parsed = parse::parse(text, &table.current_schema()?)?;
            is_interleaved = is_interleaved || parsed.is_interleaved;
            is_hilbert = parsed.is_hilbert;
            parsed.fields
        } else {
            match fields_of_default_order(table) {
                Ok(fields) => fields,
                // Small files still need merging, and the new ones claim no order.
                Err(_) if strategy == Strategy::Auto => return Ok(None),
                Err(error) => return Err(error),
            }
        };

        let id = if is_interleaved {
            None
        } else {
            id_of_declared_order(&fields, table)
        };
        Ok(Some(Self {
            fields,
            is_interleaved,
            is_hilbert,
            id,
        }))
    }

    /// A hash that tells this order from others in the names of files, so it must not change.
    pub(crate) fn fingerprint(&self) -> u32 {
        let spell = |field: &SortField| {
            format!(
                "{} {} {} {},",
                field.source_id, field.transform, field.is_descending, field.nulls_first
            )
        };
        let text: String = self.fields.iter().map(spell).collect();
        let seed = if self.is_hilbert {
            HILBERT_ORDER_SEED
        } else if self.is_interleaved {
            Z_ORDER_SEED
        } else {
            LINEAR_ORDER_SEED
        };

        twox_hash::XxHash64::oneshot(seed, text.as_bytes()) as u32
    }

    /// The field id of the column that each of the order's fields is computed from.
    pub(crate) fn source_ids(&self) -> impl Iterator<Item = i32> + '_ {
        self.fields.iter().map(|field| field.source_id)
    }

    /// The least that must be read of a file to make its sort keys.
    pub(crate) fn columns(&self, table: &TableConfig) -> Result<Vec<Column>> {
        self.source_ids()
            .map(|id| Column::leading_to(table, id))
            .collect()
    }
}

/// The fields of the table's sort order. Fails if it has none, or icepress cannot sort by them.
fn fields_of_default_order(table: &TableConfig) -> Result<Vec<SortField>> {
    let Some(declared) = table.default_sort_order() else {
        return Err(Error::invalid(
            "the table has no sort order, so this strategy needs sort-order",
        ));
    };

    SortField::of_declared_order(declared, table).ok_or_else(|| {
        Error::unsupported(
            "the table's sort order has a transform or a column that icepress cannot sort by: \
             give sort-order",
        )
    })
}

/// The id of the table's sort order that has exactly these fields. The default order comes first.
fn id_of_declared_order(fields: &[SortField], table: &TableConfig) -> Option<i32> {
    let default = table.default_sort_order();
    for declared in default.into_iter().chain(&table.sort_orders) {
        if SortField::of_declared_order(declared, table).as_deref() == Some(fields) {
            let id = declared["order-id"].as_i64()?;
            return i32::try_from(id).ok();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::samples::{history, options};

    fn fingerprint_of(sort_order: &str) -> u32 {
        let a = json!({"id": 1, "name": "a", "type": "long", "required": false});
        let b = json!({"id": 2, "name": "b", "type": "long", "required": false});
        let table = history([], json!({"schema": {"type": "struct", "fields": [a, b]}}));

        let order = Order::new(&options(&[("sort-order", sort_order)]), &table.config);
        order.unwrap().unwrap().fingerprint()
    }

    /// Each value is the low 32 bits of the XXH64 of the text in the comment above it, as the
    /// reference library computes it.
    #[test]
    fn fingerprints_stay_those_that_are_in_the_names_of_existing_files() {
        // `1 identity false true,` with the seed 0.
        assert_eq!(fingerprint_of("a"), 0x3b4c_f64e);
        // `1 identity true false,2 bucket[16] false true,` with the seed 0.
        assert_eq!(fingerprint_of("a DESC, bucket(16, b)"), 0x7ae1_d417);
        // `1 identity false true,2 identity false true,` with the seeds 0 and 1.
        assert_eq!(fingerprint_of("a, b"), 0xc640_7329);
        assert_eq!(fingerprint_of("zorder(a, b)"), 0x0ca6_0300);
    }
}
