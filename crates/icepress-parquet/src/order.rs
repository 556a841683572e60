//! How a column's values are ordered, and the least and greatest of a page.

use std::cmp::Ordering;

use parquet::basic::{LogicalType, SortOrder, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescriptor;

use crate::Result;
use crate::values::Values;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Int32,
    Int64,
    Float,
    Double,
    /// Unsigned bytes, first to last. Booleans too.
    Bytes,
    /// Big-endian two's complement of one length: decimals.
    SignedBytes,
}

/// The least and greatest value that is not NaN, without prefixes, and the count of NaNs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extremes {
    pub range: Option<(Vec<u8>, Vec<u8>)>,
    pub nans: u64,
}

impl Order {
    pub(crate) fn of(column: &ColumnDescriptor) -> Result<Self> {
        let is_half_float = matches!(column.logical_type_ref(), Some(LogicalType::Float16));
        Ok(match (column.physical_type(), column.sort_order()) {
            (Physical::INT32, SortOrder::SIGNED) => Self::Int32,
            (Physical::INT64, SortOrder::SIGNED) => Self::Int64,
            (Physical::FLOAT, _) => Self::Float,
            (Physical::DOUBLE, _) => Self::Double,
            (
                Physical::BOOLEAN | Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY,
                SortOrder::UNSIGNED,
            ) => Self::Bytes,
            (Physical::FIXED_LEN_BYTE_ARRAY, SortOrder::SIGNED) if !is_half_float => {
                Self::SignedBytes
            }
            _ => {
                return Err(ParquetError::NYI(format!(
                    "the page merge cannot write the type of column {}",
                    column.path()
                )));
            }
        })
    }

    pub(crate) fn compare(self, left: &[u8], right: &[u8]) -> Ordering {
        match self {
            Self::Int32 => i32::read(left).cmp(&i32::read(right)),
            Self::Int64 => i64::read(left).cmp(&i64::read(right)),
            Self::Float => f32::read(left).total_cmp(&f32::read(right)),
            Self::Double => f64::read(left).total_cmp(&f64::read(right)),
            Self::Bytes => left.cmp(right),
            Self::SignedBytes => {
                let sign = |bytes: &[u8]| bytes.first().map(|&byte| byte as i8);
                sign(left).cmp(&sign(right)).then_with(|| left.cmp(right))
            }
        }
    }

    pub(crate) fn is_nan(self, value: &[u8]) -> bool {
        self == Self::Float && f32::read(value).is_nan()
            || self == Self::Double && f64::read(value).is_nan()
    }

    /// The extremes of all of `values`, or of those at `indices`.
    pub(crate) fn extremes(self, values: &Values<Vec<u8>>, indices: Option<&[u32]>) -> Extremes {
        match (self, indices) {
            (Self::Int32, _) => of_numbers::<i32, 4>(values.bytes(), indices),
            (Self::Int64, _) => of_numbers::<i64, 8>(values.bytes(), indices),
            (Self::Float, _) => of_numbers::<f32, 4>(values.bytes(), indices),
            (Self::Double, _) => of_numbers::<f64, 8>(values.bytes(), indices),
            (_, None) => self.of_bytes(values.iter()),
            (_, Some(indices)) => {
                let mut used = vec![false; values.len()];
                indices
                    .iter()
                    .for_each(|&index| used[index as usize] = true);
                self.of_bytes(
                    (0..values.len())
                        .filter(|&index| used[index])
                        .map(|index| values.get(index)),
                )
            }
        }
    }

    /// Widens `total` to cover `part`.
    pub(crate) fn widen(self, total: &mut Extremes, part: &Extremes) {
        total.nans += part.nans;
        let Some((least, greatest)) = &part.range else {
            return;
        };
        let (min, max) = total
            .range
            .get_or_insert_with(|| (least.clone(), greatest.clone()));
        if self.compare(least, min).is_lt() {
            min.clone_from(least);
        }
        if self.compare(greatest, max).is_gt() {
            max.clone_from(greatest);
        }
    }

    fn of_bytes<'a>(self, mut values: impl Iterator<Item = &'a [u8]>) -> Extremes {
        let Some(first) = values.next() else {
            return Extremes::default();
        };
        let (mut min, mut max, mut between) = (first, first, (0, 0));
        for value in values {
            // Most values differ from both ends in their first bytes.
            if self == Self::Bytes && between.0 < head(value) && head(value) < between.1 {
                continue;
            }
            if self.compare(value, min).is_lt() {
                min = value;
            } else if self.compare(value, max).is_gt() {
                max = value;
            }
            between = (head(min), head(max));
        }
        Extremes {
            range: Some((min.to_vec(), max.to_vec())),
            nans: 0,
        }
    }
}

/// The first bytes, padded with zeros. Where two heads differ, their values are in the same order.
#[inline(always)]
fn head(value: &[u8]) -> u64 {
    let padded = || {
        (0..8).fold(0, |head, at| {
            head << 8 | u64::from(value.get(at).copied().unwrap_or(0))
        })
    };
    value
        .first_chunk()
        .map_or_else(padded, |bytes| u64::from_be_bytes(*bytes))
}

pub(crate) trait Number<const SIZE: usize>: Copy {
    fn from_bytes(bytes: [u8; SIZE]) -> Self;
    /// An integer in the same order as the value, or none for NaN.
    fn rank(self) -> Option<i64>;
    fn bytes_of_rank(rank: i64) -> [u8; SIZE];

    fn read(bytes: &[u8]) -> Self {
        Self::from_bytes(bytes.first_chunk().copied().unwrap_or([0; SIZE]))
    }
}

macro_rules! number {
    ($type:ty, $bits:ty, $size:literal, is_nan: $is_nan:expr, flip: $flip:expr) => {
        impl Number<$size> for $type {
            fn from_bytes(bytes: [u8; $size]) -> Self {
                Self::from_le_bytes(bytes)
            }
            fn rank(self) -> Option<i64> {
                (!$is_nan(self)).then(|| $flip(<$bits>::from_le_bytes(self.to_le_bytes())).into())
            }
            fn bytes_of_rank(rank: i64) -> [u8; $size] {
                $flip(rank as $bits).to_le_bytes()
            }
        }
    };
}

number!(i32, i32, 4, is_nan: |_| false, flip: std::convert::identity);
number!(i64, i64, 8, is_nan: |_| false, flip: std::convert::identity);
// Flipping the magnitude of a negative float gives IEEE's total order, and undoes itself.
number!(f32, i32, 4, is_nan: f32::is_nan, flip: |bits: i32| bits ^ (bits >> 31 & i32::MAX));
number!(f64, i64, 8, is_nan: f64::is_nan, flip: |bits: i64| bits ^ (bits >> 63 & i64::MAX));

fn of_numbers<T: Number<SIZE>, const SIZE: usize>(
    bytes: &[u8],
    indices: Option<&[u32]>,
) -> Extremes {
    let values = bytes.as_chunks::<SIZE>().0;
    let step = |(min, max, nans): (i64, i64, u64), bytes: &[u8; SIZE]| match T::from_bytes(*bytes)
        .rank()
    {
        Some(rank) => (min.min(rank), max.max(rank), nans),
        None => (min, max, nans + 1),
    };
    let start = (i64::MAX, i64::MIN, 0);
    let (min, max, nans) = match indices {
        Some(indices) => indices
            .iter()
            .map(|&index| &values[index as usize])
            .fold(start, step),
        None => values.iter().fold(start, step),
    };
    let range = (min <= max).then(|| {
        (
            T::bytes_of_rank(min).to_vec(),
            T::bytes_of_rank(max).to_vec(),
        )
    });
    Extremes { range, nans }
}
