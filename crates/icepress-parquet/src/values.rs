//! Values in Parquet's plain encoding, with random access. Booleans take a byte each here.

use std::hint::black_box;
use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Type as PhysicalType;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescriptor;

use crate::error::damaged;

/// The size of the length that precedes each value of variable width.
pub(crate) const LENGTH_PREFIX_BYTES: usize = 4;

/// Values are gathered in another way from a source of over this size, which misses the caches.
const CACHED_SOURCE_BYTES: usize = 2 << 20;
/// So many of its values are fetched from memory together.
const GATHER_BLOCK: usize = 128;

/// How many bytes each value of a column takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    Fixed(usize),
    Variable,
}

impl Width {
    pub(crate) fn of(column: &ColumnDescriptor) -> Self {
        match column.physical_type() {
            PhysicalType::BOOLEAN => Self::Fixed(1),
            PhysicalType::INT32 | PhysicalType::FLOAT => Self::Fixed(4),
            PhysicalType::INT64 | PhysicalType::DOUBLE => Self::Fixed(8),
            PhysicalType::INT96 => Self::Fixed(12),
            PhysicalType::FIXED_LEN_BYTE_ARRAY => Self::Fixed(column.type_length().max(0) as usize),
            PhysicalType::BYTE_ARRAY => Self::Variable,
        }
    }
}

/// A sequence of plain values. `Values<Bytes>` is a view of an input's page, and `Values<Vec<u8>>`
/// is a buffer of the output that can grow.
#[derive(Debug)]
pub(crate) struct Values<B> {
    data: B,
    width: Width,
    len: usize,
    /// For a variable width, where each length prefix starts, and where the last value ends.
    offsets: Vec<usize>,
    /// The most bytes that one value takes. This is known only for an input's values.
    widest: usize,
}

impl Values<Bytes> {
    /// Finds `len` values at the start of `data`.
    pub(crate) fn parse(data: Bytes, width: Width, len: usize) -> Result<Self> {
        let narrowest = match width {
            Width::Fixed(size) => size.max(1),
            Width::Variable => LENGTH_PREFIX_BYTES,
        };
        if data.len() < len.saturating_mul(narrowest) {
            return damaged("a page holds fewer values than its header says");
        }

        let mut offsets = Vec::new();
        let mut widest = narrowest;
        if width == Width::Variable {
            offsets.reserve_exact(len + 1);
            let mut offset = 0;
            for _ in 0..len {
                let Some(prefix) = data.get(offset..).and_then(|rest| rest.first_chunk()) else {
                    return damaged("a value runs past the end of its page");
                };
                let size = LENGTH_PREFIX_BYTES + u32::from_le_bytes(*prefix) as usize;
                offsets.push(offset);
                widest = widest.max(size);
                offset += size;
            }
            if offset > data.len() {
                return damaged("a value runs past the end of its page");
            }
            offsets.push(offset);
        }

        Ok(Self {
            data,
            width,
            len,
            offsets,
            widest,
        })
    }

    /// Returns a copy of only the values in `ranges`.
    pub(crate) fn select(&self, ranges: &[Range<usize>]) -> Self {
        let mut kept = Values::new(self.width);
        kept.data.reserve(self.byte_range(0..self.len).len());
        for range in ranges {
            kept.extend(self, range.clone());
        }
        Self {
            data: kept.data.into(),
            width: self.width,
            len: kept.len,
            offsets: kept.offsets,
            widest: self.widest,
        }
    }
}

impl<B: AsRef<[u8]>> Values<B> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn width(&self) -> Width {
        self.width
    }

    pub(crate) fn widest(&self) -> usize {
        self.widest
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.data.as_ref()
    }

    /// The memory that it takes to know where each value starts.
    pub(crate) fn offset_bytes(&self) -> usize {
        size_of::<usize>() * self.offsets.capacity()
    }

    /// The size of the values at `indices`, as they are stored.
    #[inline]
    pub(crate) fn bytes_at(&self, indices: &[u32]) -> usize {
        let size_of_value = |&index: &u32| self.encoded(index as usize).len();
        match self.width {
            Width::Fixed(size) => size * indices.len(),
            Width::Variable => indices.iter().map(size_of_value).sum(),
        }
    }

    /// A value as it is stored, with its length prefix if it has one.
    #[inline]
    pub(crate) fn encoded(&self, index: usize) -> &[u8] {
        &self.bytes()[self.byte_range(index..index + 1)]
    }

    /// A value without its length prefix.
    #[inline]
    pub(crate) fn get(&self, index: usize) -> &[u8] {
        let prefix_bytes = match self.width {
            Width::Fixed(_) => 0,
            Width::Variable => LENGTH_PREFIX_BYTES,
        };
        &self.encoded(index)[prefix_bytes..]
    }

    /// The values, without their length prefixes.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len).map(|index| self.get(index))
    }

    /// Where a range of values is in [`bytes`](Self::bytes).
    #[inline]
    pub(crate) fn byte_range(&self, values: Range<usize>) -> Range<usize> {
        match self.width {
            Width::Fixed(size) => values.start * size..values.end * size,
            Width::Variable => self.offsets[values.start]..self.offsets[values.end],
        }
    }
}

impl Values<Vec<u8>> {
    pub(crate) fn new(width: Width) -> Self {
        Self {
            data: Vec::new(),
            width,
            len: 0,
            offsets: vec![0],
            widest: 0,
        }
    }

    pub(crate) fn clear(&mut self) {
        self.data.clear();
        self.offsets.truncate(1);
        self.len = 0;
    }

    /// Removes the values, and keeps room for about as many as there were.
    pub(crate) fn clear_to_size(&mut self) {
        clear_to_size(&mut self.data);
        clear_to_size(&mut self.offsets);
        self.offsets.push(0);
        self.len = 0;
    }

    pub(crate) fn memory(&self) -> usize {
        self.data.capacity() + self.offset_bytes()
    }

    /// The part of [`memory`](Self::memory) that holds values.
    pub(crate) fn used_memory(&self) -> usize {
        self.data.len() + size_of::<usize>() * self.offsets.len()
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.data.shrink_to_fit();
        self.offsets.shrink_to_fit();
    }

    /// Appends a value as it is stored, with its length prefix if it has one.
    #[inline]
    pub(crate) fn push_encoded(&mut self, encoded: &[u8]) {
        self.data.extend_from_slice(encoded);
        self.len += 1;
        if self.width == Width::Variable {
            self.offsets.push(self.data.len());
        }
    }

    /// Appends a range of the values of `source`.
    #[inline]
    pub(crate) fn extend<B: AsRef<[u8]>>(&mut self, source: &Values<B>, range: Range<usize>) {
        let source_bytes = source.byte_range(range.clone());
        let new_start = self.data.len();
        if self.width == Width::Variable {
            let old_ends = &source.offsets[range.start + 1..=range.end];
            let new_ends = old_ends
                .iter()
                .map(|end| end - source_bytes.start + new_start);
            self.offsets.extend(new_ends);
        }
        self.data.extend_from_slice(&source.bytes()[source_bytes]);
        self.len += range.len();
    }

    /// Appends the values of `source` at `indices`, which must be in range.
    pub(crate) fn gather<B: AsRef<[u8]>>(&mut self, source: &Values<B>, indices: &[u32]) {
        match self.width {
            Width::Fixed(4) => self.gather_fixed::<4>(source.bytes(), indices),
            Width::Fixed(8) => self.gather_fixed::<8>(source.bytes(), indices),
            _ if source.bytes().len() > CACHED_SOURCE_BYTES => self.gather_far(source, indices),
            _ => {
                // Where values hardly repeat, a dictionary has them in the order of their rows. So
                // each run of consecutive indices is copied at once.
                for run in indices.chunk_by(|index, next| index + 1 == *next) {
                    let first = run[0] as usize;
                    self.extend(source, first..first + run.len());
                }
            }
        }
    }

    /// Gathers from a source that is not in the cache.
    ///
    /// A copy of a varying length waits for its bytes before the next can start. So each block's
    /// values are first touched in a loop with no such wait, in which the misses overlap.
    fn gather_far<B: AsRef<[u8]>>(&mut self, source: &Values<B>, indices: &[u32]) {
        let bytes = source.bytes();
        let mut ranges = Vec::with_capacity(GATHER_BLOCK);
        for block in indices.chunks(GATHER_BLOCK) {
            let range_of = |&index: &u32| source.byte_range(index as usize..index as usize + 1);
            ranges.extend(block.iter().map(range_of));

            let mut touched = 0;
            for range in &ranges {
                let value = &bytes[range.clone()];
                touched ^= value.first().unwrap_or(&0) ^ value.last().unwrap_or(&0);
            }
            black_box(touched);

            for range in ranges.drain(..) {
                self.push_encoded(&bytes[range]);
            }
        }
    }

    fn gather_fixed<const SIZE: usize>(&mut self, source: &[u8], indices: &[u32]) {
        let (source, _) = source.as_chunks::<SIZE>();
        let start = self.data.len();
        self.data.resize(start + indices.len() * SIZE, 0);

        let (slots, _) = self.data[start..].as_chunks_mut::<SIZE>();
        for (slot, &index) in slots.iter_mut().zip(indices) {
            *slot = source[index as usize];
        }
        self.len += indices.len();
    }
}

/// Empties a vector, and keeps room for about as many items as it had. Fresh memory is slow to
/// touch, and the next use is likely to be as large as the last.
pub(crate) fn clear_to_size<T>(items: &mut Vec<T>) {
    let had = items.len();
    items.clear();
    items.shrink_to(2 * had);
}
