//! The range that a file covers in one field of a sort order, judged by the bounds in its manifest.

use iceberg::spec::{PrimitiveType, Transform, Type};

use crate::compaction::model::order::SortField;
use crate::spec::config::TableConfig;
use crate::spec::manifest::DataFile;
use crate::spec::transform;
use crate::spec::value::{Scalar, Value};

/// Manifests truncate the bounds of text to this length unless the table says otherwise.
const TRUNCATED_BOUND_LENGTH: usize = 16;

/// The least share of an interval that a part of it counts as. One point still holds something.
const MIN_SHARE: f64 = 1e-6;

/// Where a file's rows lie in one sort field. Files are ordered by the kind of their span first.
#[derive(Debug, PartialEq, PartialOrd)]
pub(super) enum Span {
    /// The bounds are missing, or say nothing of the order.
    Unknown,
    /// The partition fixes the field, or every row has a null.
    Fixed,
    Between(Interval),
}

/// The values from `lower` to `upper`, both included.
#[derive(Debug, PartialEq, PartialOrd)]
pub(super) struct Interval {
    pub lower: Point,
    pub upper: Point,
}

/// A bound after the sort field's transform.
#[derive(Debug, PartialEq, PartialOrd)]
pub(super) enum Point {
    Integer(i128),
    Float(f64),
    Bytes(Vec<u8>),
}

impl Span {
    pub(super) fn of(field: &SortField, table: &TableConfig, file: &DataFile) -> Self {
        let Ok(spec) = table.spec(file.partition.spec_id) else {
            return Self::Unknown;
        };
        let is_fixed_by_partition = spec.fields.iter().any(|partition_field| {
            partition_field.source_id() == Some(field.source_id)
                && [Transform::Identity, field.transform].contains(&partition_field.transform())
        });
        let metrics = file.column(field.source_id);
        if is_fixed_by_partition || field.transform == Transform::Void || metrics.has_only_nulls() {
            return Self::Fixed;
        }

        if let Some(lower) = metrics.lower
            && let Some(upper) = metrics.upper
            && let Some(interval) = Interval::from_bounds(field, table, lower, upper)
        {
            Self::Between(interval)
        } else {
            Self::Unknown
        }
    }
}

impl Interval {
    /// Transforms the bounds of a sort field's source, or gives `None` if they say nothing of where
    /// the file lies in the order.
    fn from_bounds(
        field: &SortField,
        table: &TableConfig,
        lower: &Value,
        upper: &Value,
    ) -> Option<Self> {
        if !field.transform.preserves_order() {
            return None;
        }
        let source_type = table.field_type(field.source_id)?;
        let result_type = field
            .transform
            .result_type(&Type::Primitive(source_type.clone()))
            .ok()?;
        let result_type = result_type.as_primitive_type()?;

        let to_point = |bound: &Value| {
            let value = transform::apply_to_one(field.transform, bound, &source_type, result_type)?;
            Point::of(&value, result_type)
        };
        let lower = to_point(lower)?;
        let upper = to_point(upper)?;

        // The values then differ only beyond the truncation, if at all.
        if matches!(source_type, PrimitiveType::String | PrimitiveType::Binary)
            && let Point::Bytes(lower) = &lower
            && let Point::Bytes(upper) = &upper
            && are_one_truncated_prefix(lower, upper)
        {
            return None;
        }
        (lower <= upper).then_some(Self { lower, upper })
    }

    pub(super) fn is_one_point(&self) -> bool {
        self.lower == self.upper
    }

    /// Whether each interval starts before the other ends, so that they do more than touch.
    pub(super) fn crosses(&self, other: &Self) -> bool {
        self.lower < other.upper && other.lower < self.upper
    }

    /// Whether the intervals have any point in common, if only an end.
    pub(super) fn meets(&self, other: &Self) -> bool {
        self.lower <= other.upper && other.lower <= self.upper
    }

    /// The share of this interval that the part between two of its points is.
    pub(super) fn share_between(&self, from: &Point, to: &Point) -> f64 {
        let common_bytes = match (&self.lower, &self.upper) {
            (Point::Bytes(lower), Point::Bytes(upper)) => common_prefix_len(lower, upper),
            _ => 0,
        };
        let part = to.distance_above(from, common_bytes);
        let whole = self.upper.distance_above(&self.lower, common_bytes);

        let share = part / whole;
        if share.is_finite() {
            share.clamp(MIN_SHARE, 1.0)
        } else {
            1.0
        }
    }
}

impl Point {
    fn of(value: &Value, value_type: &PrimitiveType) -> Option<Self> {
        Some(match value.decode(value_type)? {
            Scalar::Integer(number) => Self::Integer(number),
            Scalar::Float(number) => Self::Float(number),
            Scalar::Bytes(bytes) => Self::Bytes(bytes.into()),
        })
    }

    /// How far above `start` this point lies. Bytes are measured after the first `common_bytes`.
    fn distance_above(&self, start: &Self, common_bytes: usize) -> f64 {
        match (self, start) {
            (Self::Integer(end), Self::Integer(start)) => end.abs_diff(*start) as f64,
            (Self::Float(end), Self::Float(start)) => end - start,
            (Self::Bytes(end), Self::Bytes(start)) => {
                number_at(end, common_bytes).abs_diff(number_at(start, common_bytes)) as f64
            }
            _ => f64::NAN,
        }
    }
}

/// The eight bytes from `offset` on as a big-endian number. Those beyond the end count as zero.
fn number_at(bytes: &[u8], offset: usize) -> u64 {
    let mut number = 0;
    for index in offset..offset + size_of::<u64>() {
        let byte = bytes.get(index).copied().unwrap_or(0);
        number = (number << 8) | u64::from(byte);
    }
    number
}

fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// Whether two bounds are what truncation makes of values that all start alike: that start, and the
/// same with its last byte raised by one.
fn are_one_truncated_prefix(lower: &[u8], upper: &[u8]) -> bool {
    let Some((lower_last, lower_start)) = lower.split_last() else {
        return false;
    };
    let Some((upper_last, upper_start)) = upper.split_last() else {
        return false;
    };
    lower.len() >= TRUNCATED_BOUND_LENGTH
        && lower_start == upper_start
        && lower_last.checked_add(1) == Some(*upper_last)
}
