//! The `where` option: an SQL condition that chooses whole files. It never removes a row, so a
//! doubt always counts as a match.

mod literal;
pub(crate) mod parse;

use iceberg::spec::{PrimitiveType, Transform};

use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::DataFile;
use crate::spec::transform;
use crate::spec::value::{Scalar, Value};

/// A condition with its negations pushed down to the tests.
#[derive(Debug)]
pub(crate) enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Test {
        field_id: i32,
        of_type: PrimitiveType,
        test: Test,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    IsNull,
    IsNotNull,
    Compare(Comparison, Value),
    StartsWith(Vec<u8>),
    DoesNotStartWith(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Below,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Above,
}

/// What is known of the values that a test is applied to.
#[derive(Clone, Copy)]
struct Span<'a> {
    may_have_nulls: bool,
    has_only_nulls: bool,
    may_have_nans: bool,
    lower: Option<Scalar<'a>>,
    upper: Option<Scalar<'a>>,
}

impl Filter {
    pub(crate) fn parse(text: &str, table: &TableConfig) -> Result<Self> {
        parse::parse(text, &table.current_schema()?)
    }

    pub(crate) fn field_ids(&self) -> Vec<i32> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::field_ids).collect(),
            Self::Test { field_id, .. } => vec![*field_id],
        }
    }

    /// False only if the file's partition or its metrics show that no row satisfies the condition.
    pub(crate) fn may_match(&self, table: &TableConfig, file: &DataFile) -> bool {
        let (field_id, of_type, test) = match self {
            Self::All(parts) => return parts.iter().all(|part| part.may_match(table, file)),
            Self::Any(parts) => return parts.iter().any(|part| part.may_match(table, file)),
            Self::Test {
                field_id,
                of_type,
                test,
            } => (*field_id, of_type, test),
        };
        let metrics = file.column(field_id);
        // Writers disagree about the order of UUIDs.
        let has_order = *of_type != PrimitiveType::Uuid;
        let by_metrics = Span {
            may_have_nulls: metrics.may_have_nulls(),
            has_only_nulls: metrics.has_only_nulls(),
            may_have_nans: matches!(of_type, PrimitiveType::Float | PrimitiveType::Double)
                && metrics.nans != Some(0),
            lower: metrics
                .lower
                .filter(|_| has_order)
                .and_then(|bound| bound.decode(of_type)),
            upper: metrics
                .upper
                .filter(|_| has_order)
                .and_then(|bound| bound.decode(of_type)),
        };
        let fields = table
            .spec(file.partition.spec_id)
            .into_iter()
            .flat_map(|spec| &spec.fields)
            .zip(&file.partition.values);
        test.may_hold(by_metrics, of_type)
            && fields
                .filter(|(field, _)| field.source_id() == Some(field_id))
                .all(|(field, value)| {
                    let judge = || {
                        let result_type = field.result_type(table)?;
                        let projected = test.through(field.transform(), of_type, &result_type)?;
                        let only = value.as_ref().and_then(|value| value.decode(&result_type));
                        let span = Span {
                            may_have_nulls: value.is_none(),
                            has_only_nulls: value.is_none(),
                            may_have_nans: false,
                            lower: only,
                            upper: only,
                        };
                        Some(projected.may_hold(span, &result_type))
                    };
                    judge().unwrap_or(true)
                })
    }
}

impl Test {
    fn may_hold(&self, span: Span<'_>, of_type: &PrimitiveType) -> bool {
        fn cut<'a>(bound: Option<Scalar<'a>>, prefix: &[u8]) -> Option<&'a [u8]> {
            if let Scalar::Bytes(bytes) = bound? {
                Some(&bytes[..bytes.len().min(prefix.len())])
            } else {
                None
            }
        }
        match self {
            Self::IsNull => span.may_have_nulls,
            _ if span.has_only_nulls => false,
            Self::IsNotNull => true,
            Self::StartsWith(prefix) => {
                cut(span.lower, prefix).is_none_or(|lower| lower <= prefix.as_slice())
                    && cut(span.upper, prefix).is_none_or(|upper| upper >= prefix.as_slice())
            }
            Self::DoesNotStartWith(prefix) => [span.lower, span.upper]
                .iter()
                .any(|&bound| cut(bound, prefix) != Some(prefix)),
            Self::Compare(comparison, value) => {
                /// SQL has one zero.
                fn plain(scalar: Scalar<'_>) -> Scalar<'_> {
                    if let Scalar::Float(number) = scalar {
                        Scalar::Float(number + 0.0)
                    } else {
                        scalar
                    }
                }
                let order = |bound: Option<Scalar<'_>>| {
                    plain(bound?).partial_cmp(&plain(value.decode(of_type)?))
                };
                let (lower, upper) = (order(span.lower), order(span.upper));
                let by_bounds = match comparison {
                    Comparison::Below => lower.is_none_or(|order| order.is_lt()),
                    Comparison::AtMost => lower.is_none_or(|order| order.is_le()),
                    Comparison::Equal => {
                        lower.is_none_or(|order| order.is_le())
                            && upper.is_none_or(|order| order.is_ge())
                    }
                    Comparison::Unequal => {
                        lower.is_none_or(|order| order.is_ne())
                            || upper.is_none_or(|order| order.is_ne())
                    }
                    Comparison::AtLeast => upper.is_none_or(|order| order.is_ge()),
                    Comparison::Above => upper.is_none_or(|order| order.is_gt()),
                };
                // NaN is above every number, and is no bound.
                by_bounds
                    || span.may_have_nans
                        && matches!(
                            comparison,
                            Comparison::Unequal | Comparison::AtLeast | Comparison::Above
                        )
            }
        }
    }

    /// A test that a partition value passes whenever a row in that partition passes this one.
    fn through(
        &self,
        transform: Transform,
        source: &PrimitiveType,
        result: &PrimitiveType,
    ) -> Option<Self> {
        let (comparison, value) = match (self, transform) {
            (_, Transform::Void | Transform::Unknown) => return None,
            (_, Transform::Identity) | (Self::IsNull | Self::IsNotNull, _) => {
                return Some(self.clone());
            }
            (Self::StartsWith(prefix), Transform::Truncate(width)) => {
                return Some(Self::StartsWith(
                    icepress_parquet::lower_bound(prefix, width as usize, true)?.to_vec(),
                ));
            }
            (Self::Compare(Comparison::Equal, value), _) => (Comparison::Equal, value.clone()),
            (Self::Compare(comparison, value), _) if transform.preserves_order() => {
                // Between whole numbers `x < v` is `x <= v - 1`, which may lie in the partition before.
                let step = |by: i128| match value.decode(source) {
                    Some(Scalar::Integer(number)) => {
                        Value::encode(Scalar::Integer(number + by), source)
                    }
                    _ => Some(value.clone()),
                };
                match comparison {
                    Comparison::Below => (Comparison::AtMost, step(-1)?),
                    Comparison::Above => (Comparison::AtLeast, step(1)?),
                    Comparison::Unequal => return None,
                    inclusive => (*inclusive, value.clone()),
                }
            }
            _ => return None,
        };
        Some(Self::Compare(
            comparison,
            transform::apply_to_one(transform, &value, source, result)?,
        ))
    }
}
