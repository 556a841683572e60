//! The counts and bounds in a new file's manifest entry.

use iceberg::spec::PrimitiveType;
use icepress_parquet::{ColumnSummary, lower_bound, upper_bound};

use super::metrics_config::{Content, LeafConfig, Mode, is_float};
use crate::spec::manifest::Metrics;
use crate::spec::value::{Scalar, Value, are_portable_bounds, unscaled};

/// A decimal of up to this precision is stored as an integer, which is little-endian. A wider one
/// is stored as big-endian bytes.
const MAX_INTEGER_DECIMAL_PRECISION: u32 = 18;

/// A variant's bound that says nothing: empty metadata, and an object with no paths.
///
/// Spark takes a bound for the sign that a file is shredded. Without one it uses its vectorised
/// reader, which fails on such a file, unless the table still asks for shredding.
const EMPTY_VARIANT_BOUND: [u8; 6] = [0x01, 0x00, 0x00, 0x02, 0x00, 0x00];

/// The bounds of one column. Either is missing if it cannot be recorded.
#[derive(Default)]
struct Bounds {
    lower: Option<Value>,
    upper: Option<Value>,
}

/// The metrics of a file, from the config and the summary of each of its leaves.
pub(super) fn file_metrics(leaves: &[LeafConfig], summaries: &[ColumnSummary]) -> Metrics {
    let mut column_sizes = Vec::new();
    let mut value_counts = Vec::new();
    let mut null_counts = Vec::new();
    let mut nan_counts = Vec::new();
    let mut lower_bounds = Vec::new();
    let mut upper_bounds = Vec::new();

    for (leaf, summary) in leaves.iter().zip(summaries) {
        let Some((id, content)) = &leaf.field else {
            continue;
        };
        if matches!(content, Content::Variant { needs_bound: true }) {
            lower_bounds.push((*id, Value(EMPTY_VARIANT_BOUND.into())));
            upper_bounds.push((*id, Value(EMPTY_VARIANT_BOUND.into())));
        }
        if leaf.mode == Mode::None {
            continue;
        }

        if !matches!(content, Content::Variant { .. }) {
            column_sizes.push((*id, summary.bytes as i64));
        }
        if leaf.has_only_size {
            continue;
        }

        value_counts.push((*id, summary.values as i64));
        null_counts.push((*id, summary.nulls as i64));
        let Content::Primitive(of_type) = content else {
            continue;
        };
        if is_float(of_type) {
            nan_counts.push((*id, summary.nans as i64));
        }

        if let Mode::Truncate(length) = leaf.mode
            && let Some((min, max)) = &summary.range
        {
            let bounds = bounds(of_type, length, min, max);
            if let Some(lower) = bounds.lower {
                lower_bounds.push((*id, lower));
            }
            if let Some(upper) = bounds.upper {
                upper_bounds.push((*id, upper));
            }
        }
    }

    Metrics {
        column_sizes: Some(column_sizes),
        value_counts: Some(value_counts),
        null_counts: Some(null_counts),
        nan_counts: Some(nan_counts),
        lower_bounds: Some(lower_bounds),
        upper_bounds: Some(upper_bounds),
    }
}

/// Turns a column's least and greatest value into bounds, cutting strings and binaries to `length`.
/// Parquet's plain encoding is Iceberg's binary form, except for decimals.
fn bounds(of_type: &PrimitiveType, length: usize, min: &[u8], max: &[u8]) -> Bounds {
    match of_type {
        PrimitiveType::String | PrimitiveType::Binary => {
            let is_text = *of_type == PrimitiveType::String;
            Bounds {
                lower: lower_bound(min, length, is_text).map(|bound| Value(bound.into())),
                upper: upper_bound(max, length, is_text).map(Value),
            }
        }
        PrimitiveType::Decimal { precision, .. } => Bounds {
            lower: decimal_bound(min, *precision, of_type),
            upper: decimal_bound(max, *precision, of_type),
        },
        _ => {
            if !are_portable_bounds(of_type, min, max) {
                return Bounds::default();
            }
            Bounds {
                lower: Some(Value(min.into())),
                upper: Some(Value(max.into())),
            }
        }
    }
}

fn decimal_bound(plain: &[u8], precision: u32, of_type: &PrimitiveType) -> Option<Value> {
    let mut big_endian = plain.to_vec();
    if precision <= MAX_INTEGER_DECIMAL_PRECISION {
        big_endian.reverse();
    }
    Value::encode(Scalar::Integer(unscaled(&big_endian)?), of_type)
}
