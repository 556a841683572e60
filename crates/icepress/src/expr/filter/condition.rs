//! A parsed condition: tests of single columns, joined by AND and OR.

use iceberg::spec::PrimitiveType;

use crate::spec::value::Value;

/// A condition with its negations pushed down to the tests.
#[derive(Debug)]
pub(crate) enum Filter {
    /// Every part holds. With no parts, the condition is always true.
    All(Vec<Filter>),
    /// Some part holds. With no parts, the condition is never true.
    Any(Vec<Filter>),
    Test {
        field_id: i32,
        of_type: PrimitiveType,
        test: Test,
    },
    /// A test of a bucket or of a truncated value. `field_id` is that of the partition field.
    Partition {
        field_id: i32,
        of_type: PrimitiveType,
        test: Test,
    },
}

/// A test of one column's value.
#[derive(Clone, Debug)]
pub(crate) enum Test {
    IsNull,
    IsNotNull,
    /// A comparison that has the column on its left, and this value on its right.
    Compare(Comparison, Value),
    StartsWith(Vec<u8>),
    DoesNotStartWith(Vec<u8>),
}

/// One of SQL's comparison operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Below,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Above,
}

impl Filter {
    /// The field id of the column of each test.
    pub(crate) fn field_ids(&self) -> Vec<i32> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::field_ids).collect(),
            Self::Test { field_id, .. } => vec![*field_id],
            Self::Partition { .. } => Vec::new(),
        }
    }
}

impl Comparison {
    /// The comparison that means the same once the two sides are swapped.
    pub(super) fn mirrored(self) -> Self {
        match self {
            Self::Below => Self::Above,
            Self::AtMost => Self::AtLeast,
            Self::AtLeast => Self::AtMost,
            Self::Above => Self::Below,
            Self::Equal | Self::Unequal => self,
        }
    }

    /// The comparison that NOT turns this one into.
    pub(super) fn negated(self) -> Self {
        match self {
            Self::Below => Self::AtLeast,
            Self::AtMost => Self::Above,
            Self::Equal => Self::Unequal,
            Self::Unequal => Self::Equal,
            Self::AtLeast => Self::Below,
            Self::Above => Self::AtMost,
        }
    }
}
