//! Values in Parquet's plain encoding, with random access. Booleans take a byte each here.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Type as PhysicalType;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescriptor;

use crate::error::damaged;

/// The size of the length that precedes each value of variable width.
pub(crate) const LENGTH_PREFIX_BYTES: usize = 4;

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
        kept.data.reserve(self.data.len());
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

    pub(crate) fn memory(&self) -> usize {
        self.data.capacity() + size_of::<usize>() * self.offsets.capacity()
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
