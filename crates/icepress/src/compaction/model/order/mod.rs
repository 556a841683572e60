//! The order in which a rewrite puts rows, and how far a table's files are from it.
//!
//! A *pass* is one sort: its files do not overlap each other. A file that no pass made is *raw*.

mod field;
mod parse;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::options::{Options, Strategy};
use crate::runtime::error::{Error, Result};
use crate::spec::column::Column;
use crate::spec::config::TableConfig;
pub(crate) use field::SortField;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub fields: Vec<SortField>,
    /// Whether the fields are interleaved, and not compared one after another.
    pub is_z: bool,
    /// The table's sort order that this is, if it is one.
    pub id: Option<i32>,
}

impl Order {
    /// The order that the options call for. There is none when rows keep theirs.
    pub(crate) fn new(options: &Options, table: &TableConfig) -> Result<Option<Self>> {
        let strategy = options.strategy.unwrap_or(Strategy::Auto);
        let (fields, is_z) = match (strategy, &options.sort_order, table.default_sort_order()) {
            (Strategy::Binpack, ..) | (Strategy::Auto, None, None) => return Ok(None),
            (_, Some(text), _) => parse::parse(text, &table.current_schema()?)?,
            (_, None, None) => {
                return Err(Error::invalid(
                    "the table has no sort order, so this strategy needs sort-order",
                ));
            }
            (_, None, Some(declared)) => match SortField::of_declared(declared, table) {
                Some(fields) => (fields, false),
                // Small files still need merging, and the new ones claim no order.
                None if strategy == Strategy::Auto => return Ok(None),
                None => {
                    return Err(Error::unsupported(
                        "the table's sort order has a transform or a column that icepress cannot sort by: give sort-order",
                    ));
                }
            },
        };
        let is_z = is_z || strategy == Strategy::Zorder;
        let is_it = |declared: &&Json| {
            !is_z && SortField::of_declared(declared, table).as_ref() == Some(&fields)
        };
        let same = table
            .default_sort_order()
            .into_iter()
            .chain(&table.sort_orders)
            .find(is_it);
        let id = same.and_then(|declared| declared["order-id"].as_i64()?.try_into().ok());
        Ok(Some(Self { fields, is_z, id }))
    }

    /// Tells this order from others in the names of files, so it must not change.
    pub(crate) fn fingerprint(&self) -> u32 {
        let spell = |field: &SortField| {
            format!(
                "{} {} {} {},",
                field.source_id, field.transform, field.is_descending, field.nulls_first
            )
        };
        let fields: String = self.fields.iter().map(spell).collect();
        twox_hash::XxHash64::oneshot(self.is_z.into(), fields.as_bytes()) as u32
    }

    pub(crate) fn source_ids(&self) -> impl Iterator<Item = i32> + '_ {
        self.fields.iter().map(|field| field.source_id)
    }

    /// The least that must be read to make keys.
    pub(crate) fn columns(&self, table: &TableConfig) -> Result<Vec<Column>> {
        self.source_ids()
            .map(|id| Column::leading_to(table, id))
            .collect()
    }
}
