//! Values in Parquet's plain encoding, with random access. Booleans take a byte each here.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use crate::{Result, damaged};

/// The length that precedes each variable value.
const PREFIX: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    Fixed(usize),
    Variable,
}

impl Width {
    pub(crate) fn of(column: &ColumnDescriptor) -> Self {
        match column.physical_type() {
            Physical::BOOLEAN => Self::Fixed(1),
            Physical::INT32 | Physical::FLOAT => Self::Fixed(4),
            Physical::INT64 | Physical::DOUBLE => Self::Fixed(8),
            Physical::INT96 => Self::Fixed(12),
            Physical::FIXED_LEN_BYTE_ARRAY => Self::Fixed(column.type_length().max(0) as usize),
            Physical::BYTE_ARRAY => Self::Variable,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Values<B> {
    data: B,
    width: Width,
    len: usize,
    /// Where each variable value's prefix starts, and where the last value ends.
    offsets: Vec<usize>,
    /// The most bytes that one value takes.
    widest: usize,
}

impl Values<Bytes> {
    /// Finds `len` values at the start of `data`.
    pub(crate) fn parse(data: Bytes, width: Width, len: usize) -> Result<Self> {
        let least = if let Width::Fixed(size) = width {
            size.max(1)
        } else {
            PREFIX
        };
        if data.len() < len.saturating_mul(least) {
            return damaged("a page holds fewer values than its header says");
        }
        let (mut offsets, mut widest) = (Vec::new(), least);
        if width == Width::Variable {
            offsets.reserve_exact(len + 1);
            let mut at = 0;
            for _ in 0..len {
                let Some(prefix) = data.get(at..).and_then(|rest| rest.first_chunk()) else {
                    return damaged("a value runs past the end of its page");
                };
                let size = PREFIX + u32::from_le_bytes(*prefix) as usize;
                offsets.push(at);
                widest = widest.max(size);
                at += size;
            }
            if at > data.len() {
                return damaged("a value runs past the end of its page");
            }
            offsets.push(at);
        }
        Ok(Self {
            data,
            width,
            len,
            offsets,
            widest,
        })
    }

    /// Only the values in these stretches.
    pub(crate) fn select(&self, stretches: &[Range<usize>]) -> Self {
        let mut kept = Values::new(self.width);
        kept.data.reserve(self.data.len());
        stretches
            .iter()
            .for_each(|stretch| kept.extend(self, stretch.clone()));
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

    /// A value as it is stored, with its prefix if it has one.
    #[inline]
    pub(crate) fn encoded(&self, index: usize) -> &[u8] {
        &self.bytes()[self.span(index..index + 1)]
    }

    /// A value without its prefix.
    #[inline]
    pub(crate) fn get(&self, index: usize) -> &[u8] {
        let skip = if self.width == Width::Variable {
            PREFIX
        } else {
            0
        };
        &self.encoded(index)[skip..]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len).map(|index| self.get(index))
    }

    #[inline]
    pub(crate) fn span(&self, range: Range<usize>) -> Range<usize> {
        match self.width {
            Width::Fixed(size) => range.start * size..range.end * size,
            Width::Variable => self.offsets[range.start]..self.offsets[range.end],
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

    #[inline]
    pub(crate) fn push_encoded(&mut self, encoded: &[u8]) {
        self.data.extend_from_slice(encoded);
        self.len += 1;
        if self.width == Width::Variable {
            self.offsets.push(self.data.len());
        }
    }

    /// Appends a stretch of `source`.
    #[inline]
    pub(crate) fn extend<B: AsRef<[u8]>>(&mut self, source: &Values<B>, range: Range<usize>) {
        let (span, base) = (source.span(range.clone()), self.data.len());
        if self.width == Width::Variable {
            let ends = &source.offsets[range.start + 1..=range.end];
            self.offsets
                .extend(ends.iter().map(|end| end - span.start + base));
        }
        self.data.extend_from_slice(&source.bytes()[span]);
        self.len += range.len();
    }

    /// Appends the values of `source` at `indices`, which must be in range.
    pub(crate) fn gather<B: AsRef<[u8]>>(&mut self, source: &Values<B>, indices: &[u32]) {
        match self.width {
            Width::Fixed(4) => self.gather_fixed::<4>(source.bytes(), indices),
            Width::Fixed(8) => self.gather_fixed::<8>(source.bytes(), indices),
            // Where values hardly repeat, a dictionary has them in the order of their rows.
            _ => {
                for run in indices.chunk_by(|a, b| a + 1 == *b) {
                    self.extend(source, run[0] as usize..run[0] as usize + run.len());
                }
            }
        }
    }

    fn gather_fixed<const SIZE: usize>(&mut self, source: &[u8], indices: &[u32]) {
        let (source, start) = (source.as_chunks::<SIZE>().0, self.data.len());
        self.data.resize(start + indices.len() * SIZE, 0);
        for (slot, &index) in self.data[start..]
            .as_chunks_mut::<SIZE>()
            .0
            .iter_mut()
            .zip(indices)
        {
            *slot = source[index as usize];
        }
        self.len += indices.len();
    }
}
