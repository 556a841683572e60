//! Makes the statistics that a merged chunk has in the footer, and its column index.
//!
//! Readers skip data by these bounds. So where readers disagree on an order, no bound is written.

use parquet::basic::{
    BoundaryOrder, ConvertedType, Encoding, LogicalType, PageType, Type as PhysicalType,
};
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::errors::Result;
use parquet::file::metadata::ColumnIndexBuilder;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use crate::order::{Bounds, Extremes, Number, Order, is_spatial};
use crate::truncate::{lower_bound, upper_bound};

/// The length to which the footer and the column index cut strings and binary values.
const BOUND_LENGTH: usize = 64;
/// The sign bit, in the most significant byte of a number.
const SIGN_BIT: u8 = 0x80;
const UUID_HALF_BYTES: usize = 8;

/// What the metadata and the indexes say about one data page.
pub(crate) struct PageSummary {
    pub page_type: PageType,
    pub encoding: Encoding,
    pub rows: usize,
    pub levels: usize,
    pub nulls: usize,
    /// The bounds that [`stored_bounds`] gave for the page.
    pub bounds: Option<Bounds>,
}

/// Turns exact extremes into bounds as Parquet wants them, unless none can be written.
pub(crate) fn stored_bounds(
    column: &ColumnDescriptor,
    order: Order,
    extremes: &Extremes,
) -> Option<Bounds> {
    // Engines order NaN differently, and a geometry has no order.
    if extremes.nans > 0 || is_spatial(column) {
        return None;
    }
    let exact = extremes.range.as_ref()?;

    if column.physical_type() == PhysicalType::BYTE_ARRAY {
        let is_text = column.converted_type() == ConvertedType::UTF8;
        return Some(Bounds {
            min: lower_bound(&exact.min, BOUND_LENGTH, is_text)?.to_vec(),
            max: upper_bound(&exact.max, BOUND_LENGTH, is_text)?,
        });
    }

    // Some readers compare each half of a UUID as a signed number.
    if column.logical_type_ref() == Some(&LogicalType::Uuid) && a_half_changes_sign(exact) {
        return None;
    }

    let mut bounds = exact.clone();
    if matches!(order, Order::Float | Order::Double) {
        // A zero bound must cover both zeros.
        set_sign_if_zero(&mut bounds.min, SIGN_BIT);
        set_sign_if_zero(&mut bounds.max, 0);
    }
    Some(bounds)
}

/// Whether two UUIDs differ in the top bit of either half.
fn a_half_changes_sign(uuids: &Bounds) -> bool {
    let byte_pairs = uuids.min.iter().zip(&uuids.max);
    byte_pairs
        .step_by(UUID_HALF_BYTES)
        .any(|(min, max)| min & SIGN_BIT != max & SIGN_BIT)
}

/// Sets the last byte of a little-endian float to `sign`, if the float is `0.0` or `-0.0`.
fn set_sign_if_zero(float: &mut [u8], sign: u8) {
    let Some((last, rest)) = float.split_last_mut() else {
        return;
    };
    if matches!(*last, 0 | SIGN_BIT) && rest.iter().all(|&byte| byte == 0) {
        *last = sign;
    }
}

/// Makes the footer's statistics for a chunk.
pub(crate) fn of_chunk(
    column: &ColumnDescriptor,
    order: Order,
    extremes: &Extremes,
    nulls: u64,
) -> Statistics {
    let bounds = stored_bounds(column, order, extremes);
    let bounds = bounds.as_ref();

    match column.physical_type() {
        PhysicalType::BOOLEAN => typed(bounds, nulls, |bytes| bytes == [1]).into(),
        PhysicalType::INT32 => of_numbers(bounds, nulls, i32::read).into(),
        PhysicalType::INT64 => of_numbers(bounds, nulls, i64::read).into(),
        PhysicalType::FLOAT => of_numbers(bounds, nulls, f32::read).into(),
        PhysicalType::DOUBLE => of_numbers(bounds, nulls, f64::read).into(),
        PhysicalType::FIXED_LEN_BYTE_ARRAY => {
            let read = |bytes: &[u8]| FixedLenByteArray::from(bytes.to_vec());
            typed(bounds, nulls, read).into()
        }
        PhysicalType::BYTE_ARRAY | PhysicalType::INT96 => {
            let both = bounds.zip(extremes.range.as_ref());
            let min_is_exact = both.is_some_and(|(stored, exact)| stored.min == exact.min);
            let max_is_exact = both.is_some_and(|(stored, exact)| stored.max == exact.max);
            typed(bounds, nulls, |bytes| ByteArray::from(bytes.to_vec()))
                .with_min_is_exact(min_is_exact)
                .with_max_is_exact(max_is_exact)
                .into()
        }
    }
}

/// Makes statistics that also fill the deprecated `min` and `max`, for old readers.
fn of_numbers<T>(
    bounds: Option<&Bounds>,
    nulls: u64,
    read: impl Fn(&[u8]) -> T,
) -> ValueStatistics<T> {
    typed(bounds, nulls, read).with_backwards_compatible_min_max(true)
}

/// Makes statistics whose bounds are of the type that `read` returns.
fn typed<T>(bounds: Option<&Bounds>, nulls: u64, read: impl Fn(&[u8]) -> T) -> ValueStatistics<T> {
    let min = bounds.map(|bounds| read(&bounds.min));
    let max = bounds.map(|bounds| read(&bounds.max));
    let distinct_count = None;
    let is_min_max_deprecated = false;
    ValueStatistics::new(min, max, distinct_count, Some(nulls), is_min_max_deprecated)
}

/// Builds a chunk's column index, unless a page has values but no bounds.
pub(crate) fn column_index(
    column: &ColumnDescriptor,
    order: Order,
    pages: &[PageSummary],
) -> Result<Option<ColumnIndexMetaData>> {
    let mut index = ColumnIndexBuilder::new(column.physical_type());
    for page in pages {
        let is_all_null = page.nulls == page.levels;
        if page.bounds.is_none() && !is_all_null {
            return Ok(None);
        }
        let Bounds { min, max } = page.bounds.clone().unwrap_or_default();
        index.append(is_all_null, min, max, page.nulls as i64);
    }
    index.set_boundary_order(boundary_order(order, pages));
    index.build().map(Some)
}

/// Finds whether both bounds ascend, or descend, from page to page. Pages of nulls do not count.
fn boundary_order(order: Order, pages: &[PageSummary]) -> BoundaryOrder {
    let all_bounds = || pages.iter().filter_map(|page| page.bounds.as_ref());
    let mut ascends = true;
    let mut descends = true;
    for (previous, next) in all_bounds().zip(all_bounds().skip(1)) {
        let mins = order.compare(&previous.min, &next.min);
        let maxes = order.compare(&previous.max, &next.max);
        ascends &= mins.is_le() && maxes.is_le();
        descends &= mins.is_ge() && maxes.is_ge();
    }

    if ascends {
        BoundaryOrder::ASCENDING
    } else if descends {
        BoundaryOrder::DESCENDING
    } else {
        BoundaryOrder::UNORDERED
    }
}
