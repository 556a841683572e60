//! Compares a column's plain values, and finds the least and the greatest of a page.

use std::cmp::Ordering;

use parquet::basic::{LogicalType, SortOrder, Type as PhysicalType};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use crate::values::Values;

/// How the plain values of a column are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Int32,
    Int64,
    Float,
    Double,
    /// Unsigned bytes, compared from first to last. Booleans are ordered so too.
    Bytes,
    /// Big-endian two's complement numbers of one length, which is how decimals are stored.
    SignedBytes,
}

/// A lower and an upper bound, in plain encoding without length prefixes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bounds {
    pub min: Vec<u8>,
    pub max: Vec<u8>,
}

impl Bounds {
    pub(crate) fn new(min: &[u8], max: &[u8]) -> Self {
        Self {
            min: min.to_vec(),
            max: max.to_vec(),
        }
    }
}

/// The least and the greatest value that is not NaN, if there is one, and the count of NaNs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extremes {
    pub range: Option<Bounds>,
    pub nans: u64,
}

impl Order {
    /// Returns the order of `column`, and fails for a type that the page merge cannot write.
    pub(crate) fn of(column: &ColumnDescriptor) -> Result<Self> {
        use PhysicalType::{
            BOOLEAN, BYTE_ARRAY, DOUBLE, FIXED_LEN_BYTE_ARRAY, FLOAT, INT32, INT64,
        };

        let is_half_float = matches!(column.logical_type_ref(), Some(LogicalType::Float16));
        match (column.physical_type(), column.sort_order()) {
            (INT32, SortOrder::SIGNED) => Ok(Self::Int32),
            (INT64, SortOrder::SIGNED) => Ok(Self::Int64),
            (FLOAT, _) => Ok(Self::Float),
            (DOUBLE, _) => Ok(Self::Double),
            (BOOLEAN | BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY, SortOrder::UNSIGNED) => Ok(Self::Bytes),
            (FIXED_LEN_BYTE_ARRAY, SortOrder::SIGNED) if !is_half_float => Ok(Self::SignedBytes),
            // These have no order, so the bounds that are found by this one are not stored.
            (BYTE_ARRAY, _) if is_spatial(column) => Ok(Self::Bytes),
            _ => {
                let path = column.path();
                let what = format!("the page merge cannot write the type of column {path}");
                Err(ParquetError::NYI(what))
            }
        }
    }

    /// Compares two values that have no length prefix. `-0.0` is below `0.0`.
    pub(crate) fn compare(self, left: &[u8], right: &[u8]) -> Ordering {
        match self {
            Self::Int32 => i32::read(left).cmp(&i32::read(right)),
            Self::Int64 => i64::read(left).cmp(&i64::read(right)),
            Self::Float => f32::read(left).total_cmp(&f32::read(right)),
            Self::Double => f64::read(left).total_cmp(&f64::read(right)),
            Self::Bytes => left.cmp(right),
            Self::SignedBytes => {
                let signed_first_byte = |bytes: &[u8]| bytes.first().map(|&byte| byte as i8);
                let by_first_byte = signed_first_byte(left).cmp(&signed_first_byte(right));
                by_first_byte.then_with(|| left.cmp(right))
            }
        }
    }

    pub(crate) fn is_nan(self, value: &[u8]) -> bool {
        match self {
            Self::Float => f32::read(value).is_nan(),
            Self::Double => f64::read(value).is_nan(),
            Self::Int32 | Self::Int64 | Self::Bytes | Self::SignedBytes => false,
        }
    }

    /// Finds the extremes of the values at `indices`, or else of all of `values`.
    pub(crate) fn extremes(self, values: &Values<Vec<u8>>, indices: Option<&[u32]>) -> Extremes {
        match self {
            Self::Int32 => extremes_of_numbers::<i32, 4>(values.bytes(), indices),
            Self::Int64 => extremes_of_numbers::<i64, 8>(values.bytes(), indices),
            Self::Float => extremes_of_numbers::<f32, 4>(values.bytes(), indices),
            Self::Double => extremes_of_numbers::<f64, 8>(values.bytes(), indices),
            Self::Bytes | Self::SignedBytes => {
                let Some(indices) = indices else {
                    return self.extremes_of_bytes(values.iter());
                };
                // Each value is compared once, however many indices refer to it.
                let mut is_used = vec![false; values.len()];
                for &index in indices {
                    is_used[index as usize] = true;
                }
                let used = (0..values.len()).filter(|&index| is_used[index]);
                self.extremes_of_bytes(used.map(|index| values.get(index)))
            }
        }
    }

    /// Widens `total` to cover `part`.
    pub(crate) fn widen(self, total: &mut Extremes, part: &Extremes) {
        total.nans += part.nans;
        let Some(part) = &part.range else {
            return;
        };

        let total = total.range.get_or_insert_with(|| part.clone());
        if self.compare(&part.min, &total.min).is_lt() {
            total.min.clone_from(&part.min);
        }
        if self.compare(&part.max, &total.max).is_gt() {
            total.max.clone_from(&part.max);
        }
    }

    fn extremes_of_bytes<'a>(self, mut values: impl Iterator<Item = &'a [u8]>) -> Extremes {
        let Some(first) = values.next() else {
            return Extremes::default();
        };
        let mut min = first;
        let mut max = first;
        let mut min_head = 0;
        let mut max_head = 0;

        for value in values {
            // Most values differ from both ends in their first bytes, which are quick to compare.
            if self == Self::Bytes && min_head < head(value) && head(value) < max_head {
                continue;
            }
            if self.compare(value, min).is_lt() {
                min = value;
            } else if self.compare(value, max).is_gt() {
                max = value;
            }
            min_head = head(min);
            max_head = head(max);
        }

        Extremes {
            range: Some(Bounds::new(min, max)),
            nans: 0,
        }
    }
}

/// Whether a column holds geometries or geographies.
pub(crate) fn is_spatial(column: &ColumnDescriptor) -> bool {
    matches!(
        column.logical_type_ref(),
        Some(LogicalType::Geometry { .. } | LogicalType::Geography { .. })
    )
}

/// Returns the first eight bytes of `value` as a number, padded with zeros. Where two heads differ,
/// their values are in the same order as they are.
#[inline(always)]
fn head(value: &[u8]) -> u64 {
    if let Some(bytes) = value.first_chunk() {
        return u64::from_be_bytes(*bytes);
    }
    let mut head = 0;
    for position in 0..size_of::<u64>() {
        let byte = value.get(position).copied().unwrap_or(0);
        head = (head << 8) | u64::from(byte);
    }
    head
}

/// A number whose plain encoding takes `SIZE` bytes.
pub(crate) trait Number<const SIZE: usize>: Copy {
    fn from_bytes(bytes: [u8; SIZE]) -> Self;

    /// Returns an integer that is ordered as the number is, or nothing for NaN.
    fn sort_key(self) -> Option<i64>;

    /// Returns the plain encoding of the number that has this sort key.
    fn bytes_of_sort_key(key: i64) -> [u8; SIZE];

    /// Reads the number at the start of `bytes`, or zero if they are too few.
    fn read(bytes: &[u8]) -> Self {
        Self::from_bytes(bytes.first_chunk().copied().unwrap_or([0; SIZE]))
    }
}

impl Number<4> for i32 {
    fn from_bytes(bytes: [u8; 4]) -> Self {
        Self::from_le_bytes(bytes)
    }

    #[inline]
    fn sort_key(self) -> Option<i64> {
        Some(self.into())
    }

    fn bytes_of_sort_key(key: i64) -> [u8; 4] {
        (key as i32).to_le_bytes()
    }
}

impl Number<8> for i64 {
    fn from_bytes(bytes: [u8; 8]) -> Self {
        Self::from_le_bytes(bytes)
    }

    #[inline]
    fn sort_key(self) -> Option<i64> {
        Some(self)
    }

    fn bytes_of_sort_key(key: i64) -> [u8; 8] {
        key.to_le_bytes()
    }
}

impl Number<4> for f32 {
    fn from_bytes(bytes: [u8; 4]) -> Self {
        Self::from_le_bytes(bytes)
    }

    #[inline]
    fn sort_key(self) -> Option<i64> {
        if self.is_nan() {
            return None;
        }
        Some(flip_negative_f32(self.to_bits() as i32).into())
    }

    fn bytes_of_sort_key(key: i64) -> [u8; 4] {
        flip_negative_f32(key as i32).to_le_bytes()
    }
}

impl Number<8> for f64 {
    fn from_bytes(bytes: [u8; 8]) -> Self {
        Self::from_le_bytes(bytes)
    }

    #[inline]
    fn sort_key(self) -> Option<i64> {
        if self.is_nan() {
            return None;
        }
        Some(flip_negative_f64(self.to_bits() as i64))
    }

    fn bytes_of_sort_key(key: i64) -> [u8; 8] {
        flip_negative_f64(key).to_le_bytes()
    }
}

/// Flips the magnitude of a negative `f32`, without a branch. That gives IEEE's total order, and
/// undoes itself.
#[inline]
fn flip_negative_f32(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

/// Does for an `f64` what [`flip_negative_f32`] does for an `f32`.
#[inline]
fn flip_negative_f64(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

/// The least and the greatest sort key so far, and the count of NaNs.
#[derive(Clone, Copy)]
struct KeyRange {
    min: i64,
    max: i64,
    nans: u64,
}

impl KeyRange {
    const EMPTY: Self = Self {
        min: i64::MAX,
        max: i64::MIN,
        nans: 0,
    };

    #[inline(always)]
    fn including(mut self, key: Option<i64>) -> Self {
        match key {
            Some(key) => {
                self.min = self.min.min(key);
                self.max = self.max.max(key);
            }
            None => self.nans += 1,
        }
        self
    }
}

fn extremes_of_numbers<T: Number<SIZE>, const SIZE: usize>(
    bytes: &[u8],
    indices: Option<&[u32]>,
) -> Extremes {
    let (values, _) = bytes.as_chunks::<SIZE>();
    let include =
        |keys: KeyRange, value: &[u8; SIZE]| keys.including(T::from_bytes(*value).sort_key());
    let keys = match indices {
        Some(indices) => {
            let used = indices.iter().map(|&index| &values[index as usize]);
            used.fold(KeyRange::EMPTY, include)
        }
        None => values.iter().fold(KeyRange::EMPTY, include),
    };

    let range = if keys.min <= keys.max {
        let min = T::bytes_of_sort_key(keys.min);
        let max = T::bytes_of_sort_key(keys.max);
        Some(Bounds::new(&min, &max))
    } else {
        None
    };
    Extremes {
        range,
        nans: keys.nans,
    }
}
