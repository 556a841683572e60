//! The page of the output that is being filled.

use parquet::basic::Encoding;
use parquet::schema::types::ColumnDescriptor;

use crate::chunk::UncompressedPage;
use crate::hybrid;
use crate::input_page::{InputPage, Span};
use crate::order::Extremes;
use crate::splice::Splice;
use crate::values::{Values, Width};

/// Levels and values that are not yet encoded. The values are either all in `indices` or all in
/// `plain`. One page's buffers are reused for the next.
pub(crate) struct OpenPage {
    pub rows: usize,
    pub levels: usize,
    /// The definition level at which there is a value.
    max_definition: u8,
    repetitions: Vec<u8>,
    definitions: Vec<u8>,
    pub indices: Vec<u32>,
    /// During a dictionary trial, the size of the values that `indices` stand for, since those may
    /// yet take their place.
    pub bytes_if_plain: usize,
    pub plain: Values<Vec<u8>>,
    /// The page of an input that everything here has come from, if it can take this one's place.
    pub splice: Option<Splice>,
}

impl OpenPage {
    pub(crate) fn new(column: &ColumnDescriptor) -> Self {
        Self {
            rows: 0,
            levels: 0,
            max_definition: column.max_def_level() as u8,
            repetitions: Vec::new(),
            definitions: Vec::new(),
            indices: Vec::new(),
            bytes_if_plain: 0,
            plain: Values::new(Width::of(column)),
            splice: None,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.levels == 0
    }

    /// Estimates the page's size before compression, with a bit for each level of either kind.
    #[inline]
    pub(crate) fn estimated_bytes(&self, index_width: usize) -> usize {
        let level_bits = self.repetitions.len() + self.definitions.len();
        let index_bits = self.indices.len() * index_width;
        (level_bits + index_bits) / 8 + self.plain.bytes().len()
    }

    pub(crate) fn memory(&self) -> usize {
        let levels = self.repetitions.capacity() + self.definitions.capacity();
        let indices = size_of::<u32>() * self.indices.capacity();
        let splice = self.splice.as_ref().map_or(0, |it| it.page.bytes.len());
        levels + indices + splice + self.plain.memory()
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.repetitions.shrink_to_fit();
        self.definitions.shrink_to_fit();
        self.indices.shrink_to_fit();
        self.plain.shrink_to_fit();
    }

    /// Whether this holds all of the page that is being spliced.
    #[inline]
    pub(crate) fn is_whole_splice(&self) -> bool {
        let splice = self.splice.as_ref();
        splice.is_some_and(|splice| splice.levels == self.levels)
    }

    /// Appends the levels of a span of `input`, but not its values.
    #[inline]
    pub(crate) fn push_levels(&mut self, input: &InputPage, span: &Span) {
        let levels = span.levels.clone();
        let repetitions = input.repetitions.get(levels.clone()).unwrap_or_default();
        let definitions = input.definitions.get(levels.clone()).unwrap_or_default();
        self.push_rows(span.rows, levels.len(), repetitions, definitions);
    }

    /// Appends so many levels, in which so many rows start. If there are no `definitions`, every
    /// level has a value.
    #[inline]
    pub(crate) fn push_rows(
        &mut self,
        rows: usize,
        levels: usize,
        repetitions: &[u8],
        definitions: &[u8],
    ) {
        self.rows += rows;
        self.levels += levels;
        self.repetitions.extend_from_slice(repetitions);
        if self.max_definition > 0 {
            self.definitions.extend_from_slice(definitions);
            self.definitions.resize(self.levels, self.max_definition);
        }
    }

    /// Moves the levels into an encoded page. The values stay here, for the caller to add to it.
    pub(crate) fn take_levels(
        &mut self,
        column: &ColumnDescriptor,
        extremes: Extremes,
    ) -> UncompressedPage {
        let mut body = Vec::new();
        encode_levels(&self.repetitions, column.max_rep_level(), &mut body);
        encode_levels(&self.definitions, column.max_def_level(), &mut body);
        let page = UncompressedPage {
            body,
            encoding: Encoding::PLAIN,
            rows: self.rows,
            levels: self.levels,
            nulls: self.levels - self.indices.len() - self.plain.len(),
            extremes,
            splice: self.splice.take().filter(|it| it.levels == self.levels),
        };

        self.rows = 0;
        self.levels = 0;
        self.repetitions.clear();
        self.definitions.clear();
        page
    }
}

/// Appends levels as a data page of version 1 has them, after their length in bytes. Levels that
/// can only be zero are not stored.
fn encode_levels(levels: &[u8], max_level: i16, body: &mut Vec<u8>) {
    if max_level == 0 {
        return;
    }
    let length_start = body.len();
    let levels_start = length_start + size_of::<u32>();
    body.resize(levels_start, 0);
    hybrid::encode(levels, hybrid::bit_width(max_level as u32), body);

    let length = (body.len() - levels_start) as u32;
    body[length_start..levels_start].copy_from_slice(&length.to_le_bytes());
}
