//! Turns the delta encodings and split byte streams into plain values.
//!
//! Each function takes the number of values in the page, which must not be zero.

use std::ops::Range;

use parquet::errors::Result;

use crate::error::damaged;
use crate::limits::check_page_size;
use crate::thrift::Reader;
use crate::values::{LENGTH_PREFIX_BYTES, Width};

const MAX_BLOCK_VALUES: u64 = i32::MAX as u64;
const MAX_DELTA_BITS: usize = 64;

/// Decodes `DELTA_BINARY_PACKED` for a column of `INT32`.
pub(crate) fn decode_int32(body: &[u8], count: usize) -> Result<Vec<u8>> {
    let numbers = read_delta_packed(&mut Reader::new(body), count)?;
    let to_plain = |number: i64| (number as i32).to_le_bytes();
    Ok(numbers.into_iter().flat_map(to_plain).collect())
}

/// Decodes `DELTA_BINARY_PACKED` for a column of `INT64`.
pub(crate) fn decode_int64(body: &[u8], count: usize) -> Result<Vec<u8>> {
    let numbers = read_delta_packed(&mut Reader::new(body), count)?;
    Ok(numbers.into_iter().flat_map(i64::to_le_bytes).collect())
}

/// Decodes `DELTA_LENGTH_BYTE_ARRAY`: the lengths of all values, and then their bytes.
pub(crate) fn decode_length_byte_array(body: &[u8], count: usize) -> Result<Vec<u8>> {
    let prefix_lengths = vec![0; count];
    read_suffixes(Reader::new(body), &prefix_lengths, Width::Variable)
}

/// Decodes `DELTA_BYTE_ARRAY`, in which each value shares a prefix with the one before it.
pub(crate) fn decode_byte_array(body: &[u8], count: usize, width: Width) -> Result<Vec<u8>> {
    let mut reader = Reader::new(body);
    let prefix_lengths = read_delta_packed(&mut reader, count)?;
    read_suffixes(reader, &prefix_lengths, width)
}

/// Decodes `BYTE_STREAM_SPLIT`: the first byte of every value, then the second, and so on. Each
/// value has `size` bytes.
pub(crate) fn join_byte_streams(body: &[u8], count: usize, size: usize) -> Result<Vec<u8>> {
    if body.len() != count * size {
        return damaged("a page does not hold the values that its header says");
    }
    let mut plain = vec![0; body.len()];
    for (position, stream) in body.chunks_exact(count).enumerate() {
        for (value, &byte) in plain.chunks_exact_mut(size).zip(stream) {
            value[position] = byte;
        }
    }
    Ok(plain)
}

/// Reads the lengths of the values' suffixes and then their bytes, and returns the whole values.
fn read_suffixes(mut reader: Reader<'_>, prefix_lengths: &[i64], width: Width) -> Result<Vec<u8>> {
    let suffix_lengths = read_delta_packed(&mut reader, prefix_lengths.len())?;
    // Only the low 32 bits of a length count.
    let to_length = |number: i64| number as u32 as usize;

    let mut size = 0;
    for (&prefix, &suffix) in prefix_lengths.iter().zip(&suffix_lengths) {
        size += LENGTH_PREFIX_BYTES + to_length(prefix) + to_length(suffix);
    }
    let mut plain = Vec::with_capacity(check_page_size(size)?);

    let mut previous: Range<usize> = 0..0;
    for (&prefix, &suffix) in prefix_lengths.iter().zip(&suffix_lengths) {
        let prefix = to_length(prefix);
        let suffix = to_length(suffix);
        if prefix > previous.len() {
            return damaged("a value shares more than the one before it has");
        }

        let length = prefix + suffix;
        if width == Width::Variable {
            plain.extend_from_slice(&(length as u32).to_le_bytes());
        } else if width != Width::Fixed(length) {
            return damaged("a value does not have its column's length");
        }

        let start = plain.len();
        plain.extend_from_within(previous.start..previous.start + prefix);
        plain.extend_from_slice(reader.take(suffix)?);
        previous = start..plain.len();
    }
    Ok(plain)
}

/// The start of a sequence in `DELTA_BINARY_PACKED`.
struct DeltaHeader {
    miniblocks_per_block: usize,
    values_per_miniblock: usize,
    first_value: i64,
}

impl DeltaHeader {
    /// Reads the header of a sequence that must have `count` values.
    fn read(reader: &mut Reader<'_>, count: usize) -> Result<Self> {
        let values_per_block = reader.varint()?;
        let miniblocks_per_block = reader.varint()?;
        let total_values = reader.varint()?;
        let first_value = reader.number()?;

        let values_per_miniblock = values_per_block
            .checked_div(miniblocks_per_block)
            .unwrap_or(0);
        let is_possible = values_per_miniblock > 0
            && values_per_miniblock.is_multiple_of(8)
            && values_per_block.is_multiple_of(miniblocks_per_block)
            && values_per_block <= MAX_BLOCK_VALUES
            && total_values == count as u64;
        if !is_possible {
            return damaged("a page of deltas has an impossible header");
        }
        Ok(Self {
            miniblocks_per_block: miniblocks_per_block as usize,
            values_per_miniblock: values_per_miniblock as usize,
            first_value,
        })
    }
}

/// Reads `count` numbers in `DELTA_BINARY_PACKED`. Sums wrap, so the low half of each number is
/// also right for a column of 32 bits.
fn read_delta_packed(reader: &mut Reader<'_>, count: usize) -> Result<Vec<i64>> {
    let header = DeltaHeader::read(reader, count)?;
    let mut last = header.first_value;
    let mut numbers = vec![last];

    while numbers.len() < count {
        let min_delta = reader.number()?;
        let bit_widths = reader.take(header.miniblocks_per_block)?;

        for &bit_width in bit_widths {
            let bit_width = usize::from(bit_width);
            let wanted = header.values_per_miniblock.min(count - numbers.len());
            // A miniblock that no value needs has no body, and any width.
            if wanted == 0 {
                break;
            }
            let packed = reader.rest();
            if bit_width > MAX_DELTA_BITS || packed.len() < (wanted * bit_width).div_ceil(8) {
                return damaged("a page ends inside a block of deltas");
            }

            let mask = ((1u128 << bit_width) - 1) as u64;
            numbers.extend((0..wanted).map(|index| {
                let delta = bits_from(packed, index * bit_width) & mask;
                last = last.wrapping_add(min_delta).wrapping_add(delta as i64);
                last
            }));

            let miniblock_bytes = header.values_per_miniblock * bit_width / 8;
            reader.take(packed.len().min(miniblock_bytes))?;
        }
    }
    Ok(numbers)
}

/// Returns the 64 bits from `first_bit` on, reading zeros beyond the end of `packed`.
#[inline(always)]
fn bits_from(packed: &[u8], first_bit: usize) -> u64 {
    let rest = &packed[first_bit / 8..];
    let window = match rest.first_chunk() {
        Some(window) => *window,
        None => {
            let mut padded = [0; size_of::<u128>()];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        }
    };
    (u128::from_le_bytes(window) >> (first_bit % 8)) as u64
}
