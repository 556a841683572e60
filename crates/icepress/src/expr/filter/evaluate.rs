//! Decides whether a file may hold a row that satisfies a filter, by its metrics and its partition.

use std::cmp::Ordering;

use iceberg::spec::{PrimitiveType, Transform};
use icepress_parquet::lower_bound;

use super::condition::{Comparison, Filter, Test};
use crate::spec::config::TableConfig;
use crate::spec::manifest::DataFile;
use crate::spec::transform::apply_to_one;
use crate::spec::value::{Scalar, Value};

/// What is known of the values that a test is applied to.
struct ValueSummary<'a> {
    of_type: &'a PrimitiveType,
    may_have_nulls: bool,
    has_only_nulls: bool,
    may_have_nans: bool,
    lower: Option<Scalar<'a>>,
    upper: Option<Scalar<'a>>,
}

impl Filter {
    /// Whether a row of a file may satisfy the condition. The answer is no only if the file's
    /// partition or its metrics show that none does.
    pub(crate) fn may_match(&self, table: &TableConfig, file: &DataFile) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.may_match(table, file)),
            Self::Any(parts) => parts.iter().any(|part| part.may_match(table, file)),
            Self::Test {
                field_id,
                of_type,
                test,
            } => {
                ValueSummary::of_metrics(file, *field_id, of_type).may_pass(test)
                    && partition_may_pass(table, file, *field_id, of_type, test)
            }
            Self::Partition {
                field_id,
                of_type,
                test,
            } => {
                let Ok(spec) = table.spec(file.partition.spec_id) else {
                    return true;
                };
                let mut values = spec.fields.iter().zip(&file.partition.values);
                // A file of a spec without the field may hold a row of any bucket.
                let found = values.find(|(field, _)| {
                    field.field_id == *field_id && field.transform() != Transform::Void
                });
                found
                    .is_none_or(|(_, it)| ValueSummary::of_one(it.as_ref(), of_type).may_pass(test))
            }
        }
    }
}

/// Whether a file's partition may hold a row that passes a test of one column.
fn partition_may_pass(
    table: &TableConfig,
    file: &DataFile,
    field_id: i32,
    of_type: &PrimitiveType,
    test: &Test,
) -> bool {
    let Ok(spec) = table.spec(file.partition.spec_id) else {
        return true;
    };
    for (field, value) in spec.fields.iter().zip(&file.partition.values) {
        if field.source_id() != Some(field_id) {
            continue;
        }
        let Some(result_type) = field.result_type(table) else {
            continue;
        };
        let Some(projected) = project(test, field.transform(), of_type, &result_type) else {
            continue;
        };
        if !ValueSummary::of_one(value.as_ref(), &result_type).may_pass(&projected) {
            return false;
        }
    }
    true
}

impl<'a> ValueSummary<'a> {
    /// What a file's metrics say about one column.
    fn of_metrics(file: &'a DataFile, field_id: i32, of_type: &'a PrimitiveType) -> Self {
        let metrics = file.column(field_id);
        let is_float = matches!(of_type, PrimitiveType::Float | PrimitiveType::Double);
        let mut summary = Self {
            of_type,
            may_have_nulls: metrics.may_have_nulls(),
            has_only_nulls: metrics.has_only_nulls(),
            may_have_nans: is_float && metrics.nans != Some(0),
            lower: None,
            upper: None,
        };

        // Writers disagree about the order of UUIDs.
        if *of_type != PrimitiveType::Uuid {
            summary.lower = metrics.lower.and_then(|bound| bound.decode(of_type));
            summary.upper = metrics.upper.and_then(|bound| bound.decode(of_type));
        }
        summary
    }

    /// The summary of a single value, which is `None` if it is null.
    fn of_one(value: Option<&'a Value>, of_type: &'a PrimitiveType) -> Self {
        let decoded = value.and_then(|value| value.decode(of_type));
        Self {
            of_type,
            may_have_nulls: value.is_none(),
            has_only_nulls: value.is_none(),
            may_have_nans: false,
            lower: decoded,
            upper: decoded,
        }
    }

    /// Whether any of the values may pass a test.
    fn may_pass(&self, test: &Test) -> bool {
        // A null passes no test but IS NULL.
        let may_have_values = !self.has_only_nulls;
        match test {
            Test::IsNull => self.may_have_nulls,
            Test::IsNotNull => may_have_values,
            Test::StartsWith(prefix) => may_have_values && self.may_start_with(prefix),
            Test::DoesNotStartWith(prefix) => may_have_values && !self.all_start_with(prefix),
            Test::Compare(comparison, value) => {
                may_have_values && self.may_compare(*comparison, value)
            }
        }
    }

    fn may_start_with(&self, prefix: &[u8]) -> bool {
        let lower = truncated(self.lower, prefix.len());
        let upper = truncated(self.upper, prefix.len());
        lower.is_none_or(|lower| lower <= prefix) && upper.is_none_or(|upper| upper >= prefix)
    }

    /// Whether the bounds prove that every value starts with a prefix.
    fn all_start_with(&self, prefix: &[u8]) -> bool {
        let lower = truncated(self.lower, prefix.len());
        let upper = truncated(self.upper, prefix.len());
        lower == Some(prefix) && upper == Some(prefix)
    }

    fn may_compare(&self, comparison: Comparison, value: &Value) -> bool {
        // NaN is above every number, and is no bound.
        let nan_passes = matches!(
            comparison,
            Comparison::Unequal | Comparison::AtLeast | Comparison::Above
        );
        if self.may_have_nans && nan_passes {
            return true;
        }

        let value = value.decode(self.of_type);
        let lower = compare(self.lower, value);
        let upper = compare(self.upper, value);
        match comparison {
            Comparison::Below => lower.is_none_or(Ordering::is_lt),
            Comparison::AtMost => lower.is_none_or(Ordering::is_le),
            Comparison::Equal => {
                lower.is_none_or(Ordering::is_le) && upper.is_none_or(Ordering::is_ge)
            }
            Comparison::Unequal => {
                lower.is_none_or(Ordering::is_ne) || upper.is_none_or(Ordering::is_ne)
            }
            Comparison::AtLeast => upper.is_none_or(Ordering::is_ge),
            Comparison::Above => upper.is_none_or(Ordering::is_gt),
        }
    }
}

/// At most the first `length` bytes of a bound, if it is known and made of bytes.
fn truncated(bound: Option<Scalar<'_>>, length: usize) -> Option<&[u8]> {
    match bound? {
        Scalar::Bytes(bytes) => Some(&bytes[..bytes.len().min(length)]),
        _ => None,
    }
}

/// How a bound compares with a value in SQL, if both are known.
fn compare(bound: Option<Scalar<'_>>, value: Option<Scalar<'_>>) -> Option<Ordering> {
    with_one_zero(bound?).partial_cmp(&with_one_zero(value?))
}

/// Turns `-0.0` into `0.0`, since SQL has one zero.
fn with_one_zero(scalar: Scalar<'_>) -> Scalar<'_> {
    match scalar {
        Scalar::Float(number) => Scalar::Float(number + 0.0),
        other => other,
    }
}

/// A test that a partition value passes whenever a row in that partition passes `test`, if there is
/// one. Iceberg calls it the inclusive projection.
fn project(
    test: &Test,
    transform: Transform,
    source_type: &PrimitiveType,
    result_type: &PrimitiveType,
) -> Option<Test> {
    if matches!(transform, Transform::Void | Transform::Unknown) {
        return None;
    }
    if transform == Transform::Identity {
        return Some(test.clone());
    }

    match test {
        Test::IsNull | Test::IsNotNull => Some(test.clone()),
        Test::StartsWith(prefix) => {
            let Transform::Truncate(width) = transform else {
                return None;
            };
            let is_text = true;
            let prefix = lower_bound(prefix, width as usize, is_text)?;
            Some(Test::StartsWith(prefix.to_vec()))
        }
        Test::DoesNotStartWith(_) => None,
        Test::Compare(comparison, value) => {
            if *comparison != Comparison::Equal && !transform.preserves_order() {
                return None;
            }
            let (comparison, value) = made_inclusive(*comparison, value, source_type)?;
            let transformed = apply_to_one(transform, &value, source_type, result_type)?;
            Some(Test::Compare(comparison, transformed))
        }
    }
}

/// A comparison by `<=`, `=` or `>=` that holds whenever the given one does, if there is one.
fn made_inclusive(
    comparison: Comparison,
    value: &Value,
    of_type: &PrimitiveType,
) -> Option<(Comparison, Value)> {
    // Between whole numbers `x < v` is `x <= v - 1`, which may lie in the partition before.
    let plus = |step: i128| match value.decode(of_type) {
        Some(Scalar::Integer(number)) => Value::encode(Scalar::Integer(number + step), of_type),
        _ => Some(value.clone()),
    };
    match comparison {
        Comparison::Below => Some((Comparison::AtMost, plus(-1)?)),
        Comparison::Above => Some((Comparison::AtLeast, plus(1)?)),
        Comparison::AtMost | Comparison::Equal | Comparison::AtLeast => {
            Some((comparison, value.clone()))
        }
        Comparison::Unequal => None,
    }
}
