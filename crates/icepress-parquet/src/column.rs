//! Builds one column of a row group from the pages of many inputs.

use std::sync::atomic::{AtomicU64, Ordering};

use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::errors::ParquetError;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescPtr;

use crate::chunk::{Chunk, ClosedChunk, RawPage};
use crate::copy::StoredChunk;
use crate::cursor::{ChunkCursor, Span, fits};
use crate::dictionary::{Dictionary, Renumbering};
use crate::dictionary_trial::{DictionaryTrial, HeldPage, Verdict};
use crate::order::Order;
use crate::values::{Values, Width};
use crate::zstd_level_chooser::ZstdLevelChooser;
use crate::{Result, damaged, hybrid};

/// How a column is written. The defaults are Iceberg's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ColumnOptions {
    /// The codec and its level.
    pub compression: Compression,
    /// A page ends once it holds this many bytes, before compression.
    pub page_bytes: usize,
    /// A page holds at most this many rows.
    pub page_rows: usize,
    /// Later pages are plain once the dictionary holds this many bytes.
    pub dictionary_bytes: usize,
    /// A bloom filter for each row group, if wanted.
    pub bloom: Option<BloomOptions>,
    /// Whether the footer has the column's statistics, and the file its column index.
    pub has_statistics: bool,
    /// Whether the summary's range must be of values that the column holds. If so, a chunk is not copied if its
    /// writer may have shortened its bounds.
    pub needs_exact_range: bool,
}

/// The size of a bloom filter.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BloomOptions {
    /// The filter starts at this size.
    pub max_bytes: usize,
    /// It then shrinks as far as this rate of false positives allows.
    pub false_positive_rate: f64,
}

/// One leaf column of the row group that is being built.
pub struct ColumnMerger {
    column: ColumnDescPtr,
    options: ColumnOptions,
    order: Order,
    dictionary: Dictionary,
    /// Tells a cursor whether its renumbering is for this dictionary.
    dictionary_id: u64,
    uses_dictionary: bool,
    bloom: Option<Sbbf>,
    page: OpenPage,
    probation: DictionaryTrial,
    chunk: Chunk,
    /// Takes the place of all the above.
    copied: Option<ClosedChunk>,
}

struct OpenPage {
    rows: usize,
    levels: usize,
    repetitions: Vec<u8>,
    definitions: Vec<u8>,
    indices: Vec<u32>,
    /// On probation, the size of the values that `indices` stand for, since they may yet take their place.
    indexed_bytes: usize,
    plain: Values<Vec<u8>>,
}

impl Default for ColumnOptions {
    fn default() -> Self {
        let compression =
            Compression::ZSTD(parquet::basic::ZstdLevel::try_new(3).unwrap_or_default());
        Self {
            compression,
            page_bytes: 1 << 20,
            page_rows: 20_000,
            dictionary_bytes: 2 << 20,
            bloom: None,
            has_statistics: true,
            needs_exact_range: false,
        }
    }
}

impl ColumnOptions {
    /// Whether this is their codec, at whatever level.
    pub fn has_codec(&self, codec: Compression) -> bool {
        std::mem::discriminant(&codec) == std::mem::discriminant(&self.compression)
    }
}

impl Default for BloomOptions {
    fn default() -> Self {
        Self {
            max_bytes: 1 << 20,
            false_positive_rate: 0.01,
        }
    }
}

impl ColumnMerger {
    pub(crate) fn new(column: ColumnDescPtr, options: ColumnOptions) -> Result<Self> {
        static NEXT_DICTIONARY_ID: AtomicU64 = AtomicU64::new(1);
        let (width, order) = (Width::of(&column), Order::of(&column)?);
        let is_boolean = column.physical_type() == Physical::BOOLEAN;
        Ok(Self {
            order,
            dictionary: Dictionary::new(width),
            dictionary_id: NEXT_DICTIONARY_ID.fetch_add(1, Ordering::Relaxed),
            uses_dictionary: !is_boolean && options.dictionary_bytes > 0,
            bloom: options
                .bloom
                .filter(|_| !is_boolean)
                .map(|bloom| Sbbf::new_with_num_of_bytes(bloom.max_bytes)),
            page: OpenPage {
                rows: 0,
                levels: 0,
                repetitions: Vec::new(),
                definitions: Vec::new(),
                indices: Vec::new(),
                indexed_bytes: 0,
                plain: Values::new(width),
            },
            probation: DictionaryTrial::default(),
            chunk: Chunk::new(
                column.clone(),
                ZstdLevelChooser::new(options.compression),
                order,
            ),
            copied: None,
            column,
            options,
        })
    }

    /// Takes the next `rows` rows of `input`.
    ///
    /// Fails if the input is damaged, or if [`fits`] does not hold. After a failure the
    /// file must be abandoned.
    pub fn append(&mut self, input: &mut ChunkCursor, mut rows: usize) -> Result<()> {
        if self.copied.is_some() {
            return damaged("a chunk that was copied takes no more rows");
        }
        if input.renumbered_for != self.dictionary_id {
            if !fits(input.column(), &self.column) {
                return Err(ParquetError::General(format!(
                    "an input of column {} has another type",
                    self.column.path()
                )));
            }
            input.renumbered_for = self.dictionary_id;
            input.renumbering = Renumbering::default();
        }
        let page_rows = self.options.page_rows.max(1);
        while input.has_more(rows)? {
            let mut page_bytes = self.page_bytes().max(self.page.indexed_bytes);
            // Page indexes need every page to start a row.
            let is_full = self.page.rows >= page_rows
                || page_bytes >= self.options.page_bytes
                || self.dictionary_is_full();
            if is_full && input.is_at_row_start() {
                self.close_page()?;
                self.judge_dictionary(false)?;
                page_bytes = 0;
            }
            let room = self
                .options
                .page_bytes
                .saturating_sub(page_bytes)
                .max(self.options.page_bytes / 16);
            let span = input.take(
                rows.min(page_rows - self.page.rows),
                (room / input.widest_value()).max(1),
            );
            if input.is_whole(rows) {
                self.enter_whole_dictionary(input, rows);
            }
            rows -= span.rows;
            let known = self.page.indices.len();
            self.push(input, span);
            if self.is_on_probation() {
                let (entries, added) = (self.dictionary.values(), &self.page.indices[known..]);
                self.page.indexed_bytes += added
                    .iter()
                    .map(|&index| entries.encoded(index as usize).len())
                    .sum::<usize>();
            }
        }
        Ok(())
    }

    /// Makes a stored chunk this column's whole share of the row group, without decompressing it. Gives false,
    /// having done nothing, if it must be merged instead.
    pub fn copy<R: ChunkReader + 'static>(&mut self, input: &StoredChunk<'_, R>) -> Result<bool> {
        if self.rows() > 0 {
            return Ok(false);
        }
        self.copied = input.copy(&self.column, &self.options)?;
        Ok(self.copied.is_some())
    }

    /// Compresses the finished pages, on every free core.
    pub fn compress(&mut self) -> Result<()> {
        self.chunk.compress()
    }

    pub(crate) fn rows(&self) -> usize {
        let merged = self.chunk.rows() + self.probation.rows() + self.page.rows;
        self.copied
            .as_ref()
            .map_or(merged, |copied| copied.result.rows_written as usize)
    }

    /// The bytes of compressed pages, and the bytes still to be compressed.
    pub(crate) fn size(&self) -> (usize, usize) {
        let (compressed, raw) = self.chunk.size();
        let copied = self
            .copied
            .as_ref()
            .map_or(0, |copied| copied.result.bytes_written as usize);
        (
            copied + compressed,
            raw + self.probation.bytes()
                + self.page_bytes()
                + self.dictionary.values().bytes().len(),
        )
    }

    pub(crate) fn uncompressed_bytes(&self) -> usize {
        let copied = self.copied.as_ref().map_or(0, |copied| {
            copied.result.metadata.uncompressed_size() as usize
        });
        copied + self.chunk.uncompressed_bytes() + self.size().1
    }

    pub(crate) fn memory(&self) -> usize {
        let (page, (compressed, raw)) = (&self.page, self.chunk.size());
        let bloom = self.options.bloom.map_or(0, |bloom| bloom.max_bytes);
        let levels = page.repetitions.capacity() + page.definitions.capacity();
        let open = levels + 4 * page.indices.capacity() + page.plain.memory();
        compressed + raw + bloom + open + self.probation.memory() + self.dictionary.memory()
    }

    /// Ends the column's chunk, and starts the next.
    pub(crate) fn close(&mut self) -> Result<ClosedChunk> {
        if let Some(copied) = self.copied.take() {
            return Ok(copied);
        }
        self.close_page()?;
        self.judge_dictionary(true)?;
        let mut next = Self::new(self.column.clone(), self.options.clone())?;
        next.chunk.effort = self.chunk.effort;
        let Self {
            dictionary,
            mut bloom,
            chunk,
            options,
            ..
        } = std::mem::replace(self, next);
        if let (Some(filter), Some(options)) = (&mut bloom, options.bloom) {
            dictionary
                .values()
                .iter()
                .for_each(|value| filter.insert(value));
            filter.fold_to_target_fpp(options.false_positive_rate);
        }
        chunk.close(dictionary.values(), bloom, options.has_statistics)
    }

    /// Entering every entry at once is quicker than finding which are used. Unused ones would waste room, so this
    /// is for the start of a chunk that is taken whole, in `rows` rows.
    fn enter_whole_dictionary(&mut self, input: &mut ChunkCursor, rows: usize) {
        let (Some(entries), None) = (&input.dictionary, &input.plain) else {
            return;
        };
        // Pages on probation are judged by how many entries they have brought.
        let is_trusted =
            self.chunk.has_dictionary_pages() || self.page.rows + rows <= self.options.page_rows;
        let has_room = self.dictionary.values().bytes().len() + entries.bytes().len()
            < self.options.dictionary_bytes;
        if self.uses_dictionary && is_trusted && has_room && entries.len() <= rows {
            input.renumbering = Renumbering::of_all(entries, &mut self.dictionary);
        }
    }

    #[inline]
    fn push(&mut self, input: &mut ChunkCursor, span: Span) {
        let (page, dictionary) = (&mut self.page, &mut self.dictionary);
        page.rows += span.rows;
        page.levels += span.levels.len();
        page.repetitions.extend_from_slice(
            input
                .repetitions
                .get(span.levels.clone())
                .unwrap_or_default(),
        );
        page.definitions
            .extend_from_slice(input.definitions.get(span.levels).unwrap_or_default());
        if self.column.max_def_level() > 0 {
            // An input that stores no levels has every value.
            page.definitions
                .resize(page.levels, self.column.max_def_level() as u8);
        }
        match (&input.plain, &input.dictionary, self.uses_dictionary) {
            (Some(values), _, false) => page.plain.extend(values, span.values),
            (Some(values), _, true) => {
                page.indices.reserve(span.values.len());
                dictionary.intern(values, span.values, |_, index| page.indices.push(index));
            }
            (None, Some(entries), false) => page.plain.gather(entries, &input.indices[span.values]),
            (None, Some(entries), true) => {
                input.renumbering.apply(
                    entries,
                    &input.indices[span.values],
                    dictionary,
                    &mut page.indices,
                );
            }
            // The cursor refuses a page of indices that has no dictionary.
            (None, None, _) => {}
        }
    }

    fn index_width(&self) -> usize {
        hybrid::width_of(self.dictionary.values().len().saturating_sub(1) as u32).max(1)
    }

    fn page_bytes(&self) -> usize {
        let page = &self.page;
        let bits = page.repetitions.len()
            + page.definitions.len()
            + page.indices.len() * self.index_width();
        bits / 8 + page.plain.bytes().len()
    }

    fn dictionary_is_full(&self) -> bool {
        self.uses_dictionary
            && self.dictionary.values().bytes().len() >= self.options.dictionary_bytes
    }

    fn is_on_probation(&self) -> bool {
        self.uses_dictionary && !self.chunk.has_dictionary_pages()
    }

    fn close_page(&mut self) -> Result<()> {
        if self.page.levels == 0 {
            return Ok(());
        }
        let (page, index_width) = (self.encode_levels(), self.index_width());
        (self.page.rows, self.page.levels) = (0, 0);
        self.page.repetitions.clear();
        self.page.definitions.clear();
        if self.is_on_probation() {
            let held = HeldPage {
                page,
                indices: self.page.indices.clone(),
                index_width,
            };
            self.probation
                .hold(held, std::mem::take(&mut self.page.indexed_bytes));
        } else if self.uses_dictionary {
            // A page of nulls counts as a dictionary page too: some readers expect none after a plain one.
            self.chunk
                .push(with_indices(page, &self.page.indices, index_width))?;
        } else {
            self.push_plain(page)?;
        }
        self.page.indices.clear();
        Ok(())
    }

    /// Between two pages, writes those on probation if there is a verdict, and gives up a dictionary that is full.
    fn judge_dictionary(&mut self, is_last: bool) -> Result<()> {
        let takes_more = !is_last && !self.dictionary_is_full();
        match self
            .probation
            .verdict(self.dictionary.values(), takes_more)
            .filter(|_| self.is_on_probation())
        {
            Some(Verdict::Dictionary) => {
                for HeldPage {
                    page,
                    indices,
                    index_width,
                } in self.probation.release()
                {
                    self.chunk.push(with_indices(page, &indices, index_width))?;
                }
            }
            Some(Verdict::Plain) => {
                let given_up = std::mem::replace(
                    &mut self.dictionary,
                    Dictionary::new(Width::of(&self.column)),
                );
                self.uses_dictionary = false;
                for HeldPage { page, indices, .. } in self.probation.release() {
                    self.page.plain.gather(given_up.values(), &indices);
                    self.push_plain(page)?;
                }
            }
            None => {}
        }
        if self.dictionary_is_full() {
            self.uses_dictionary = false;
            self.dictionary.seal();
        }
        Ok(())
    }

    /// The open page, but for its values.
    fn encode_levels(&mut self) -> RawPage {
        let page = &self.page;
        let mut body = Vec::new();
        for (levels, max) in [
            (&page.repetitions, self.column.max_rep_level()),
            (&page.definitions, self.column.max_def_level()),
        ] {
            if max > 0 {
                let start = body.len() + 4;
                body.resize(start, 0);
                hybrid::encode(levels, hybrid::width_of(max as u32), &mut body);
                let length = (body.len() - start) as u32;
                body[start - 4..start].copy_from_slice(&length.to_le_bytes());
            }
        }
        let extremes = match self.uses_dictionary {
            true => self.dictionary.extremes(self.order, &page.indices),
            false => self.order.extremes(&page.plain, None),
        };
        let nulls = page.levels - page.indices.len() - page.plain.len();
        RawPage {
            body,
            encoding: Encoding::PLAIN,
            rows: page.rows,
            levels: page.levels,
            nulls,
            extremes,
        }
    }

    /// Completes a page with the open plain values.
    fn push_plain(&mut self, mut page: RawPage) -> Result<()> {
        let values = &mut self.page.plain;
        match self.column.physical_type() {
            Physical::BOOLEAN => hybrid::pack::<u8, 1>(values.bytes(), &mut page.body),
            _ => page.body.extend_from_slice(values.bytes()),
        }
        if let Some(filter) = &mut self.bloom {
            values.iter().for_each(|value| filter.insert(value));
        }
        values.clear();
        self.chunk.push(page)
    }
}

fn with_indices(mut page: RawPage, indices: &[u32], width: usize) -> RawPage {
    page.body
        .reserve(indices.len() * width / 8 + indices.len() / 64 + 64);
    page.body.push(width as u8);
    hybrid::encode(indices, width, &mut page.body);
    RawPage {
        encoding: Encoding::RLE_DICTIONARY,
        ..page
    }
}
