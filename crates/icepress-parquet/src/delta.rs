//! Turns the delta encodings and split byte streams into plain values.
//!
//! A small page of deltas can stand for any amount of data, so it is decoded some values at a time.
//! Each decoder is given the number of values in its page, which must not be zero.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use parquet::errors::Result;

use crate::error::damaged;
use crate::limits::check_page_size;
use crate::thrift::Reader;
use crate::values::{LENGTH_PREFIX_BYTES, Width};

const MAX_BLOCK_VALUES: u64 = i32::MAX as u64;
const MAX_DELTA_BITS: usize = 64;
/// How many lengths are decoded at a time.
const LENGTHS_AT_A_TIME: usize = 1024;

/// What is left of some numbers in `DELTA_BINARY_PACKED`. Sums wrap, so the low half of each number
/// is also right for a column of 32 bits.
#[derive(Clone)]
pub(crate) struct DeltaNumbers {
    /// The bytes from the current miniblock on.
    data: Bytes,
    header: DeltaHeader,
    values_left: usize,
    /// The last number that was read, unless none was.
    last: Option<i64>,
    min_delta: i64,
    /// The widths of the current miniblock, and of the later ones of its block.
    bit_widths: Bytes,
    /// How many numbers of the current miniblock have been read.
    read_of_miniblock: usize,
}

/// What is left of some values in `DELTA_BYTE_ARRAY` or `DELTA_LENGTH_BYTE_ARRAY`.
pub(crate) struct DeltaStrings {
    /// How much each value shares with the one before it, unless the encoding shares nothing.
    prefix_lengths: Option<DeltaNumbers>,
    suffix_lengths: DeltaNumbers,
    suffixes: Bytes,
    /// The lengths of the next values, as far as they have been decoded.
    next_lengths: VecDeque<Lengths>,
    previous: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Lengths {
    prefix: usize,
    suffix: usize,
}

impl DeltaNumbers {
    pub(crate) fn new(mut data: Bytes, count: usize) -> Result<Self> {
        let mut reader = Reader::new(&data);
        let header = DeltaHeader::read(&mut reader, count)?;
        data.advance(data.len() - reader.rest().len());
        Ok(Self {
            data,
            header,
            values_left: count,
            last: None,
            min_delta: 0,
            bit_widths: Bytes::new(),
            read_of_miniblock: 0,
        })
    }

    /// Decodes the next `count` numbers as plain values of `width`.
    pub(crate) fn read_plain(&mut self, count: usize, width: Width) -> Result<Vec<u8>> {
        let numbers = self.read(count)?.into_iter();
        if width == Width::Fixed(size_of::<i32>()) {
            let to_plain = |number: i64| (number as i32).to_le_bytes();
            Ok(numbers.flat_map(to_plain).collect())
        } else {
            Ok(numbers.flat_map(i64::to_le_bytes).collect())
        }
    }

    fn read(&mut self, count: usize) -> Result<Vec<i64>> {
        if count > self.values_left {
            return damaged("a page holds fewer values than its header says");
        }
        let mut numbers = Vec::with_capacity(count);
        if count > 0 && self.last.is_none() {
            self.last = Some(self.header.first_value);
            self.values_left -= 1;
            numbers.push(self.header.first_value);
        }

        while numbers.len() < count {
            // A miniblock that no value needs has no body, so a block is not read before its use.
            if self.bit_widths.is_empty() {
                self.start_block()?;
            }
            self.read_miniblock(count - numbers.len(), &mut numbers)?;
        }
        Ok(numbers)
    }

    /// Passes over all the numbers, and returns the bytes that follow them.
    fn into_rest(mut self) -> Result<Bytes> {
        while self.values_left > 0 {
            self.read(self.values_left.min(LENGTHS_AT_A_TIME))?;
        }
        Ok(self.data)
    }

    fn start_block(&mut self) -> Result<()> {
        let mut reader = Reader::new(&self.data);
        self.min_delta = reader.number()?;
        let bit_widths = reader.take(self.header.miniblocks_per_block)?;
        self.bit_widths = self.data.slice_ref(bit_widths);
        self.data.advance(self.data.len() - reader.rest().len());
        Ok(())
    }

    /// Appends at most `wanted` numbers of the current miniblock, and moves on if it has no more.
    fn read_miniblock(&mut self, wanted: usize, numbers: &mut Vec<i64>) -> Result<()> {
        let miniblock_values = self.header.values_per_miniblock;
        let bit_width = usize::from(self.bit_widths[0]);
        let start = self.read_of_miniblock;
        let end = miniblock_values.min(start + wanted);
        let packed = self.data.as_ref();
        if bit_width > MAX_DELTA_BITS || packed.len() < (end * bit_width).div_ceil(8) {
            return damaged("a page ends inside a block of deltas");
        }

        let mask = ((1u128 << bit_width) - 1) as u64;
        let min_delta = self.min_delta;
        let mut last = self.last.unwrap_or_default();
        numbers.extend((start..end).map(|index| {
            let delta = bits_from(packed, index * bit_width) & mask;
            last = last.wrapping_add(min_delta).wrapping_add(delta as i64);
            last
        }));
        self.last = Some(last);
        self.values_left -= end - start;
        self.read_of_miniblock = end;

        if end == miniblock_values || self.values_left == 0 {
            let miniblock_bytes = miniblock_values * bit_width / 8;
            self.data.advance(self.data.len().min(miniblock_bytes));
            self.bit_widths.advance(1);
            self.read_of_miniblock = 0;
        }
        Ok(())
    }
}

impl DeltaStrings {
    /// Reads `DELTA_LENGTH_BYTE_ARRAY`: the lengths of all values, and then their bytes.
    pub(crate) fn of_lengths(body: Bytes, count: usize) -> Result<Self> {
        let suffix_lengths = DeltaNumbers::new(body, count)?;
        Ok(Self {
            prefix_lengths: None,
            suffixes: suffix_lengths.clone().into_rest()?,
            suffix_lengths,
            next_lengths: VecDeque::new(),
            previous: Vec::new(),
        })
    }

    /// Reads `DELTA_BYTE_ARRAY`, in which each value shares a prefix with the one before it.
    pub(crate) fn of_prefixes(body: Bytes, count: usize) -> Result<Self> {
        let prefix_lengths = DeltaNumbers::new(body, count)?;
        let without_prefixes = Self::of_lengths(prefix_lengths.clone().into_rest()?, count)?;
        Ok(Self {
            prefix_lengths: Some(prefix_lengths),
            ..without_prefixes
        })
    }

    /// How many of the next values it takes to reach `bytes`, or `max_count` if they do not.
    pub(crate) fn count_within(&mut self, bytes: usize, max_count: usize) -> Result<usize> {
        let mut total = 0;
        for index in 0..max_count {
            let Some(lengths) = self.lengths_at(index)? else {
                break;
            };
            total += lengths.prefix + lengths.suffix;
            if total >= bytes {
                return Ok(index + 1);
            }
        }
        Ok(max_count)
    }

    /// Decodes the next `count` values as plain ones of `width`.
    pub(crate) fn read_plain(&mut self, count: usize, width: Width) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        for _ in 0..count {
            let Some(Lengths { prefix, suffix }) = self.lengths_at(0)? else {
                return damaged("a page holds fewer values than its header says");
            };
            self.next_lengths.pop_front();
            if prefix > self.previous.len() {
                return damaged("a value shares more than the one before it has");
            }
            if suffix > self.suffixes.len() {
                return damaged("a value runs past the end of its page");
            }

            let length = prefix + suffix;
            check_page_size(plain.len() + LENGTH_PREFIX_BYTES + length)?;
            if width == Width::Variable {
                plain.extend_from_slice(&(length as u32).to_le_bytes());
            } else if width != Width::Fixed(length) {
                return damaged("a value does not have its column's length");
            }

            self.previous.truncate(prefix);
            self.previous.extend_from_slice(&self.suffixes[..suffix]);
            self.suffixes.advance(suffix);
            plain.extend_from_slice(&self.previous);
        }
        Ok(plain)
    }

    /// The lengths of the value that comes so many after the next, unless the page ends before it.
    #[inline]
    fn lengths_at(&mut self, index: usize) -> Result<Option<Lengths>> {
        if index >= self.next_lengths.len() {
            self.decode_more_lengths()?;
        }
        Ok(self.next_lengths.get(index).copied())
    }

    fn decode_more_lengths(&mut self) -> Result<()> {
        let count = self.suffix_lengths.values_left.min(LENGTHS_AT_A_TIME);
        let prefixes = match &mut self.prefix_lengths {
            Some(lengths) => lengths.read(count)?,
            None => vec![0; count],
        };
        let suffixes = self.suffix_lengths.read(count)?;

        // Only the low 32 bits of a length count.
        let to_length = |number: i64| number as u32 as usize;
        for (prefix, suffix) in prefixes.into_iter().zip(suffixes) {
            self.next_lengths.push_back(Lengths {
                prefix: to_length(prefix),
                suffix: to_length(suffix),
            });
        }
        Ok(())
    }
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

/// The start of a sequence in `DELTA_BINARY_PACKED`.
#[derive(Clone, Copy)]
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
