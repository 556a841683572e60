//! The counts and bounds in a new file's manifest entry, under the table's metrics modes.

use iceberg::spec::{PrimitiveType, Schema};
use icepress_parquet::{ColumnSummary, lower_bound, upper_bound};
use serde_json::Value as Json;

use super::column_switch;
use crate::spec::column::{Column, Kind};
use crate::spec::config::TableConfig;
use crate::spec::manifest::Metrics;
use crate::spec::value::{Scalar, Value, are_portable_bounds, unscaled};

const DEFAULT_MODE: Mode = Mode::Truncate(16);
const FULL_MODE: Mode = Mode::Truncate(usize::MAX);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    None,
    Counts,
    Truncate(usize),
}

/// What is recorded of one leaf.
pub(super) struct Measured {
    /// Its field id and type. The parts of a variant have neither.
    field: Option<(i32, PrimitiveType)>,
    mode: Mode,
    /// Inside a list or a map, only the size is recorded. So it is where the table switches statistics off.
    has_only_size: bool,
}

impl Measured {
    pub(super) fn of_leaves(table: &TableConfig, schema: &Schema, columns: &[Column]) -> Vec<Self> {
        // Like Java, pass over a mode that makes no sense: metrics are optional.
        let mode = |key: &str| table.property(key).and_then(Mode::parse);
        let default = mode("write.metadata.metrics.default");
        let limit = table
            .property("write.metadata.metrics.max-inferred-column-defaults")
            .and_then(|text| text.parse().ok());
        let mut inferred = Vec::new();
        table
            .schemas
            .iter()
            .take(1)
            .for_each(|current| list_leaves_shallow_first(current, &mut inferred));
        inferred.truncate(limit.unwrap_or(100));

        let mode_of = |id: i32| {
            let Some(name) = schema.name_by_field_id(id) else {
                return default.unwrap_or(DEFAULT_MODE);
            };
            let general = default.unwrap_or(if inferred.contains(&id.into()) {
                DEFAULT_MODE
            } else {
                Mode::None
            });
            let is_too_little = table.is_sorted_by(id) && !matches!(general, Mode::Truncate(_));
            mode(&format!("write.metadata.metrics.column.{name}")).unwrap_or(if is_too_little {
                DEFAULT_MODE
            } else {
                general
            })
        };
        let measure = |(leaf, is_repeated): (&Column, bool)| match (leaf.id, &leaf.kind) {
            (Some(id), Kind::Primitive(of_type)) => {
                let switch = schema
                    .name_by_field_id(id)
                    .and_then(|name| column_switch(table, "stats-enabled", name));
                // Java measures floats itself, and takes all else from the footer.
                let is_unmeasured = switch == Some(false) && !is_float(of_type);
                Self {
                    field: Some((id, of_type.clone())),
                    mode: mode_of(id),
                    has_only_size: is_repeated || is_unmeasured,
                }
            }
            _ => Self {
                field: None,
                mode: Mode::None,
                has_only_size: true,
            },
        };
        columns
            .iter()
            .flat_map(Column::leaves)
            .map(measure)
            .collect()
    }

    pub(super) fn field_id(&self) -> Option<i32> {
        self.field.as_ref().map(|(id, _)| *id)
    }

    /// Whether readers may take its bounds for its least and greatest value.
    pub(super) fn has_exact_bounds(&self) -> bool {
        self.mode == FULL_MODE && !self.has_only_size
    }
}

impl Mode {
    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "none" => Some(Self::None),
            "counts" => Some(Self::Counts),
            "full" => Some(FULL_MODE),
            other => other
                .strip_prefix("truncate(")?
                .strip_suffix(')')?
                .trim()
                .parse()
                .ok()
                .filter(|&length| length > 0)
                .map(Self::Truncate),
        }
    }
}

pub(super) fn of_file(leaves: &[Measured], summaries: &[ColumnSummary]) -> Metrics {
    let (mut sizes, mut values, mut nulls, mut nans, mut lower, mut upper) =
        (vec![], vec![], vec![], vec![], vec![], vec![]);
    for (leaf, summary) in leaves
        .iter()
        .zip(summaries)
        .filter(|(leaf, _)| leaf.mode != Mode::None)
    {
        let Some((id, of_type)) = &leaf.field else {
            continue;
        };
        sizes.push((*id, summary.bytes as i64));
        if leaf.has_only_size {
            continue;
        }
        values.push((*id, summary.values as i64));
        nulls.push((*id, summary.nulls as i64));
        if is_float(of_type) {
            nans.push((*id, summary.nans as i64));
        }
        if let (Mode::Truncate(length), Some((min, max))) = (leaf.mode, &summary.range) {
            let (least, greatest) = bounds(of_type, length, min, max);
            lower.extend(least.map(|bound| (*id, bound)));
            upper.extend(greatest.map(|bound| (*id, bound)));
        }
    }
    Metrics {
        column_sizes: Some(sizes),
        value_counts: Some(values),
        null_counts: Some(nulls),
        nan_counts: Some(nans),
        lower_bounds: Some(lower),
        upper_bounds: Some(upper),
    }
}

fn is_float(of_type: &PrimitiveType) -> bool {
    matches!(of_type, PrimitiveType::Float | PrimitiveType::Double)
}

/// Parquet's plain encoding is Iceberg's binary form, but for decimals.
fn bounds(
    of_type: &PrimitiveType,
    length: usize,
    min: &[u8],
    max: &[u8],
) -> (Option<Value>, Option<Value>) {
    match of_type {
        PrimitiveType::String | PrimitiveType::Binary => {
            let is_text = *of_type == PrimitiveType::String;
            (
                lower_bound(min, length, is_text).map(|bound| Value(bound.into())),
                upper_bound(max, length, is_text).map(Value),
            )
        }
        PrimitiveType::Decimal { precision, .. } => {
            let bound = |plain: &[u8]| {
                let big_endian: Vec<u8> = if *precision <= 18 {
                    plain.iter().rev().copied().collect()
                } else {
                    plain.into()
                };
                Value::encode(Scalar::Integer(unscaled(&big_endian)?), of_type)
            };
            (bound(min), bound(max))
        }
        _ if !are_portable_bounds(of_type, min, max) => (None, None),
        _ => (Some(Value(min.into())), Some(Value(max.into()))),
    }
}

/// The order in which Java hands out the default mode: a struct's own primitives before nested ones.
/// It counts fields of type `unknown`, which no file stores.
fn list_leaves_shallow_first(of_type: &Json, ids: &mut Vec<i64>) {
    let fields = of_type["fields"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|field| (&field["id"], &field["type"]));
    let parts = [
        ("element-id", "element"),
        ("key-id", "key"),
        ("value-id", "value"),
    ];
    let children = fields.chain(
        parts
            .iter()
            .filter_map(|(id, part)| of_type.get(id).zip(of_type.get(part))),
    );
    let (leaves, nested): (Vec<_>, Vec<_>) = children.partition(|(_, of_type)| of_type.is_string());
    ids.extend(leaves.iter().filter_map(|(id, _)| id.as_i64()));
    nested
        .iter()
        .for_each(|(_, of_type)| list_leaves_shallow_first(of_type, ids));
}
