//! Builds one column of a row group from the pages of many inputs.
//!
//! Rows go from a [`ChunkCursor`] or a [`RowBuffer`] into the [`OpenPage`]. A full page goes to the
//! [`ChunkBuilder`], by way of the [`DictionaryTrial`] while it is not known whether the chunk
//! keeps its dictionary.

use std::mem;

use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::bloom_filter::Sbbf;
use parquet::errors::Result;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescPtr;

use crate::chunk::{ChunkBuilder, ChunkSize, ClosedChunk, UncompressedPage};
use crate::compatibility::{check_fits, fits_without_nulls};
use crate::copy::StoredChunk;
use crate::cursor::ChunkCursor;
use crate::dictionary::{Dictionary, Renumbering};
use crate::dictionary_trial::{DictionaryTrial, HeldPage, Verdict};
use crate::error::damaged;
use crate::hybrid;
use crate::id::Id;
use crate::input_page::Span;
use crate::open_page::OpenPage;
use crate::options::ColumnOptions;
use crate::order::{Extremes, Order};
use crate::row_buffer::RowBuffer;
use crate::splice::Splice;
use crate::values::Width;
use crate::zstd_level_chooser::ZstdLevelChooser;

/// However full a page is, one step may add this fraction of its size, so that steps are not tiny.
const MIN_STEP_DIVISOR: usize = 16;

/// A page of a repeated column ends at so many levels. They take several bytes each while the page
/// is open, however few bits they are stored in.
const MAX_PAGE_LEVELS: usize = 1 << 18;

/// The most levels that are gathered from a buffer at a time, so that they stay in the cache.
const MAX_GATHERED_LEVELS: usize = 4096;

/// Once a dictionary has failed its trial, chunks start without one for so many rows.
const ROWS_BETWEEN_TRIALS: usize = 1 << 20;

/// How much the open page can take in one step.
struct Room {
    rows: usize,
    bytes: usize,
}

/// One leaf column of the row group that is being built.
pub struct ColumnMerger {
    column: ColumnDescPtr,
    options: ColumnOptions,
    order: Order,
    dictionary: Dictionary,
    /// Tells whether an input's renumbering is for this dictionary.
    dictionary_id: Id,
    /// Whether the open page takes indices rather than plain values.
    uses_dictionary: bool,
    bloom_filter: Option<Sbbf>,
    page: OpenPage,
    trial: DictionaryTrial,
    /// How many rows, from the start of this chunk, are not worth another trial.
    rows_until_trial: usize,
    /// Whether anything will ask for the least and the greatest value.
    pub(crate) finds_extremes: bool,
    chunk: ChunkBuilder,
    /// A chunk that was copied whole. If there is one, nothing is merged into this row group.
    copied: Option<ClosedChunk>,
}

/// What follows the page that was just closed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    AnotherPage,
    /// The chunk ends, or goes on in plain pages.
    NoMoreIndices,
}

impl ColumnMerger {
    pub(crate) fn new(column: ColumnDescPtr, options: ColumnOptions) -> Result<Self> {
        let width = Width::of(&column);
        let order = Order::of(&column)?;
        let is_boolean = column.physical_type() == PhysicalType::BOOLEAN;
        let bloom_filter = match options.bloom {
            Some(bloom) if !is_boolean => Some(Sbbf::new_with_num_of_bytes(bloom.max_bytes)),
            _ => None,
        };
        let level_chooser = ZstdLevelChooser::new(options.compression);

        Ok(Self {
            order,
            dictionary: Dictionary::new(width),
            dictionary_id: Id::new(),
            uses_dictionary: !is_boolean && options.dictionary_bytes > 0,
            bloom_filter,
            page: OpenPage::new(&column),
            trial: DictionaryTrial::default(),
            rows_until_trial: 0,
            finds_extremes: true,
            chunk: ChunkBuilder::new(column.clone(), level_chooser, order),
            copied: None,
            column,
            options,
        })
    }

    /// Takes the next `rows` rows of `input`.
    ///
    /// Fails if the input is damaged, or if [`fits`](crate::fits) does not hold. An optional column
    /// may go into a required one, though, and fails only at a null. After a failure the file must
    /// be abandoned.
    pub fn append(&mut self, input: &mut ChunkCursor, rows: usize) -> Result<()> {
        self.append_within(input, rows, u64::MAX)?;
        Ok(())
    }

    /// Does what [`append`](Self::append) does, but stops at the end of a row once the compressed
    /// pages have grown by `max_growth` bytes. Returns how many of the rows are left.
    #[doc(hidden)]
    pub fn append_within(
        &mut self,
        input: &mut ChunkCursor,
        mut rows: usize,
        max_growth: u64,
    ) -> Result<usize> {
        let max_bytes = self.compressed_bytes().saturating_add(max_growth);
        self.check_not_copied()?;
        if input.renumbered_for != Some(self.dictionary_id) {
            self.start_input(input)?;
        }

        while input.has_more(rows)? {
            // Page indexes need every page to start a row.
            if input.page.is_at_row_start() {
                self.end_page_if_full()?;
                if self.compressed_bytes() > max_bytes {
                    break;
                }
            }
            self.follow_stored_pages(input)?;

            let room = self.room();
            let step_levels = (room.bytes / input.widest_value()).max(1);
            let span = input.take(rows.min(room.rows), step_levels);
            if self.column.max_def_level() == 0 && span.values.len() < span.levels.len() {
                return damaged("a column has a null, though it was said to have none");
            }

            if rows == input.stored_rows() {
                self.try_interning_whole_dictionary(input, rows);
            }
            rows -= span.rows;

            let first_new_index = self.page.indices.len();
            self.push_span(input, span);
            self.count_bytes_if_plain(first_new_index);
        }
        Ok(rows)
    }

    /// Takes the rows with these numbers from a buffer, in the order given.
    #[doc(hidden)]
    pub fn append_rows(&mut self, buffer: &mut RowBuffer, mut rows: &[u32]) -> Result<()> {
        self.check_not_copied()?;
        check_fits(buffer.column(), &self.column)?;
        if buffer.renumbered_for != Some(self.dictionary_id) {
            buffer.renumbered_for = Some(self.dictionary_id);
            buffer.renumbering = Renumbering::default();
        }

        let mut entries = Vec::new();
        while !rows.is_empty() {
            self.end_page_if_full()?;
            self.page.splice = None;

            let room = self.room();
            let step_rows = &rows[..rows.len().min(room.rows)];
            let step_levels = (room.bytes / buffer.widest_value()).clamp(1, MAX_GATHERED_LEVELS);
            let taken = buffer.gather(step_rows, step_levels, &mut self.page, &mut entries);
            rows = &rows[taken..];

            let first_new_index = self.page.indices.len();
            self.push_entries(buffer, &entries);
            self.count_bytes_if_plain(first_new_index);
        }
        Ok(())
    }

    /// Makes a stored chunk this column's whole share of the row group, without decompressing it.
    /// Returns false, having done nothing, if the chunk must be merged instead.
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

    /// The size of the pages that have been compressed or spliced.
    #[doc(hidden)]
    pub fn compressed_bytes(&self) -> u64 {
        self.chunk.size().compressed as u64
    }

    /// The memory that is not yet compressed pages, and that [`shrink_to`](Self::shrink_to) frees.
    #[doc(hidden)]
    pub fn working_memory(&self) -> u64 {
        let pages = self.chunk.size().pending + self.page.memory() + self.trial.memory();
        (pages + self.dictionary.memory()) as u64
    }

    /// Brings the working memory down to about `bytes`, at the least cost to the file. That may end
    /// the open page early, and at worst make the rest of the chunk plain.
    #[doc(hidden)]
    pub fn shrink_to(&mut self, bytes: u64) -> Result<()> {
        self.compress()?;
        self.page.shrink_to_fit();

        if self.working_memory() > bytes && self.page.memory() as u64 > bytes / 2 {
            self.end_page(Next::AnotherPage)?;
            self.compress()?;
            self.page.shrink_to_fit();
        }
        if self.working_memory() > bytes {
            self.end_page(Next::NoMoreIndices)?;
            self.compress()?;
            self.page.shrink_to_fit();
        }
        Ok(())
    }

    pub(crate) fn rows(&self) -> usize {
        match &self.copied {
            Some(copied) => copied.result.rows_written as usize,
            None => self.chunk.rows() + self.trial.rows() + self.page.rows,
        }
    }

    pub(crate) fn size(&self) -> ChunkSize {
        let mut size = self.chunk.size();
        size.pending += self.trial.bytes() + self.open_page_bytes() + self.dictionary.bytes();
        if let Some(copied) = &self.copied {
            size.compressed += copied.result.bytes_written as usize;
        }
        size
    }

    /// The size that the column's chunk would have without compression.
    pub(crate) fn uncompressed_bytes(&self) -> usize {
        let mut bytes = self.chunk.uncompressed_bytes() + self.size().pending;
        if let Some(copied) = &self.copied {
            bytes += copied.result.metadata.uncompressed_size() as usize;
        }
        bytes
    }

    pub(crate) fn memory(&self) -> u64 {
        let finished_pages = self.chunk.size().compressed + self.chunk.summary_memory();
        let bloom_filter = self.options.bloom.map_or(0, |bloom| bloom.max_bytes);
        (finished_pages + bloom_filter) as u64 + self.working_memory()
    }

    /// Ends the column's chunk, and starts the next.
    pub(crate) fn close(&mut self) -> Result<ClosedChunk> {
        if let Some(copied) = self.copied.take() {
            return Ok(copied);
        }
        self.end_page(Next::NoMoreIndices)?;

        let mut next = Self::new(self.column.clone(), self.options.clone())?;
        // What is known about zstd's levels and about dictionaries holds for the next chunk too.
        next.chunk.level_chooser = self.chunk.level_chooser;
        next.rows_until_trial = self.rows_until_trial.saturating_sub(self.rows());
        if next.rows_until_trial > 0 {
            next.uses_dictionary = false;
        }
        let Self {
            mut bloom_filter,
            chunk,
            options,
            ..
        } = mem::replace(self, next);

        if let Some(filter) = &mut bloom_filter
            && let Some(bloom) = options.bloom
        {
            filter.fold_to_target_fpp(bloom.false_positive_rate);
        }
        chunk.close(bloom_filter, &options)
    }

    fn check_not_copied(&self) -> Result<()> {
        if self.copied.is_some() {
            return damaged("a chunk that was copied takes no more rows");
        }
        Ok(())
    }

    /// Ends the open page if it is full. The next level must start a row.
    #[inline]
    fn end_page_if_full(&mut self) -> Result<()> {
        let has_enough_bytes = match self.page.splice {
            Some(_) => self.page.is_whole_splice(),
            None => self.open_page_size() >= self.options.page_bytes,
        };
        let is_full = has_enough_bytes
            || self.page.rows >= self.options.page_rows
            || self.page.levels >= MAX_PAGE_LEVELS.max(self.options.page_rows)
            || self.dictionary_is_full();
        if is_full {
            self.end_page(Next::AnotherPage)?;
        }
        Ok(())
    }

    #[inline]
    fn room(&self) -> Room {
        let max_bytes = self.options.page_bytes;
        let free_bytes = max_bytes.saturating_sub(self.open_page_size());
        Room {
            rows: self.options.page_rows.max(1) - self.page.rows,
            bytes: free_bytes.max(max_bytes / MIN_STEP_DIVISOR),
        }
    }

    /// Starts a new page where the input starts one that can be spliced. Gives up the splice of the
    /// open page if the input has moved on to another.
    #[inline]
    fn follow_stored_pages(&mut self, input: &ChunkCursor) -> Result<()> {
        self.page
            .splice
            .take_if(|splice| splice.page_id != input.page_id);

        let may_be_plain = !self.uses_dictionary || self.is_in_trial();
        if may_be_plain && let Some(splice) = Splice::of(input, &self.column, &self.options) {
            self.end_page(Next::AnotherPage)?;
            self.page.splice = Some(splice);
        }
        Ok(())
    }

    /// Checks an input that this chunk has not met yet, and resets its renumbering.
    fn start_input(&self, input: &mut ChunkCursor) -> Result<()> {
        if !fits_without_nulls(input.column(), &self.column) {
            check_fits(input.column(), &self.column)?;
        }
        input.renumbered_for = Some(self.dictionary_id);
        input.renumbering = Renumbering::default();
        Ok(())
    }

    /// Interns every entry of the input's dictionary at once, which is quicker than finding which
    /// are used. Unused ones would waste room, so this is only for the start of a chunk that is
    /// taken whole, in `rows` rows.
    fn try_interning_whole_dictionary(&mut self, input: &mut ChunkCursor, rows: usize) {
        let Some(entries) = &input.dictionary else {
            return;
        };
        if input.page.plain.is_some() || !self.uses_dictionary {
            return;
        }

        // A trial judges pages by how many entries they have brought, so the entries of later pages
        // must not come early.
        let keeps_trial_fair =
            self.chunk.has_dictionary_pages() || self.page.rows + rows <= self.options.page_rows;
        let has_room =
            self.dictionary.bytes() + entries.bytes().len() < self.options.dictionary_bytes;
        if keeps_trial_fair && has_room && entries.len() <= rows {
            input.renumbering = Renumbering::of_all(entries, &mut self.dictionary);
        }
    }

    /// Adds a span of the input's page to the open page.
    #[inline]
    fn push_span(&mut self, input: &mut ChunkCursor, span: Span) {
        let page = &mut self.page;
        let dictionary = &mut self.dictionary;
        page.push_levels(&input.page, &span);

        if let Some(values) = &input.page.plain {
            if self.uses_dictionary {
                dictionary.intern_range(values, span.values, &mut page.indices);
            } else {
                page.plain.extend(values, span.values);
            }
            return;
        }

        // The cursor refuses a page of indices that has no dictionary.
        let Some(entries) = &input.dictionary else {
            return;
        };
        let indices = &input.page.indices[span.values];
        if self.uses_dictionary {
            input
                .renumbering
                .apply(entries, indices, dictionary, &mut page.indices);
        } else {
            page.plain.gather(entries, indices);
        }
    }

    /// Adds some entries of a buffer to the open page, as the values of its last levels.
    #[inline]
    fn push_entries(&mut self, buffer: &mut RowBuffer, entries: &[u32]) {
        let values = buffer.entries.values();
        let dictionary = &mut self.dictionary;
        let indices = &mut self.page.indices;

        if !self.uses_dictionary {
            self.page.plain.gather(values, entries);
        } else if buffer.shares_entries() {
            let renumbering = &mut buffer.renumbering;
            renumbering.apply(values, entries, dictionary, indices);
        } else {
            let positions = entries.iter().map(|&entry| entry as usize);
            dictionary.intern(values, positions, |_, index| indices.push(index));
        }
    }

    /// During a trial, counts the plain size of the open page's values from `first_new_index` on.
    #[inline]
    fn count_bytes_if_plain(&mut self, first_new_index: usize) {
        if self.is_in_trial() {
            let new_indices = &self.page.indices[first_new_index..];
            self.page.bytes_if_plain += self.dictionary.values().bytes_at(new_indices);
        }
    }

    /// The size by which the open page is ended. In a trial, it must fit in either encoding.
    fn open_page_size(&self) -> usize {
        self.open_page_bytes().max(self.page.bytes_if_plain)
    }

    fn open_page_bytes(&self) -> usize {
        self.page.estimated_bytes(self.dictionary.index_width())
    }

    fn dictionary_is_full(&self) -> bool {
        self.uses_dictionary && self.dictionary.bytes() >= self.options.dictionary_bytes
    }

    /// Whether the dictionary is in use, but the chunk may yet discard it.
    fn is_in_trial(&self) -> bool {
        self.uses_dictionary && !self.chunk.has_dictionary_pages()
    }

    fn end_page(&mut self, next: Next) -> Result<()> {
        self.close_page()?;
        self.review_dictionary(next)
    }

    fn close_page(&mut self) -> Result<()> {
        if self.page.is_empty() {
            return Ok(());
        }
        let extremes = if !self.finds_extremes {
            Extremes::default()
        } else if self.uses_dictionary {
            self.dictionary.extremes(self.order, &self.page.indices)
        } else {
            self.order.extremes(&self.page.plain, None)
        };
        let page = self.page.take_levels(&self.column, extremes);
        let index_width = self.dictionary.index_width();

        if self.is_in_trial() {
            let held = HeldPage {
                page,
                indices: self.page.indices.clone(),
                index_width,
            };
            let bytes_if_plain = mem::take(&mut self.page.bytes_if_plain);
            self.trial.hold(held, bytes_if_plain);
        } else if self.uses_dictionary {
            // A page of nulls is dictionary-encoded too: some readers expect no such page after a
            // plain one.
            let page = with_indices(page, &self.page.indices, index_width);
            self.chunk.push(page)?;
        } else {
            self.finish_plain_page(page)?;
        }
        self.page.indices.clear();
        Ok(())
    }

    /// Ends the trial if there is a verdict, and stops using a dictionary that is full. There must
    /// be no open page.
    fn review_dictionary(&mut self, next: Next) -> Result<()> {
        let takes_no_more = next == Next::NoMoreIndices || self.dictionary_is_full();
        if self.is_in_trial() {
            let entries = self.dictionary.values();
            let codec = self.options.compression;
            let verdict = if takes_no_more {
                Some(self.trial.final_verdict(entries, codec)?)
            } else {
                self.trial.early_verdict(entries, codec)?
            };
            match verdict {
                Some(Verdict::Dictionary) => self.keep_dictionary()?,
                Some(Verdict::Plain) => self.discard_dictionary()?,
                None => {}
            }
        }

        if takes_no_more && self.uses_dictionary {
            self.finish_dictionary()?;
        }
        Ok(())
    }

    /// Makes the dictionary's page, and frees the dictionary. Any later pages are plain.
    fn finish_dictionary(&mut self) -> Result<()> {
        let dictionary = self.take_dictionary();
        if let Some(filter) = &mut self.bloom_filter {
            for entry in dictionary.values().iter() {
                filter.insert(entry);
            }
        }
        self.chunk
            .set_dictionary(dictionary.values(), self.options.compression)
    }

    fn take_dictionary(&mut self) -> Dictionary {
        self.uses_dictionary = false;
        let empty = Dictionary::new(Width::of(&self.column));
        mem::replace(&mut self.dictionary, empty)
    }

    /// Writes the held pages with their indices.
    fn keep_dictionary(&mut self) -> Result<()> {
        for held in self.trial.release() {
            let page = with_indices(held.page, &held.indices, held.index_width);
            self.chunk.push(page)?;
        }
        Ok(())
    }

    /// Writes the held pages plain, as the rest of the chunk will be.
    fn discard_dictionary(&mut self) -> Result<()> {
        let discarded = self.take_dictionary();
        if self.trial.is_telling() {
            self.rows_until_trial = ROWS_BETWEEN_TRIALS;
        }

        for held in self.trial.release() {
            self.page.plain.gather(discarded.values(), &held.indices);
            self.finish_plain_page(held.page)?;
        }
        Ok(())
    }

    /// Completes a page that has only its levels with the open page's plain values, and adds it to
    /// the chunk.
    fn finish_plain_page(&mut self, mut page: UncompressedPage) -> Result<()> {
        let values = &mut self.page.plain;
        if let Some(filter) = &mut self.bloom_filter {
            for value in values.iter() {
                filter.insert(value);
            }
        }

        if let Some(splice) = page.splice.take()
            && splice.agrees_with(page.rows, page.nulls, values.bytes().len())
        {
            values.clear();
            return self.chunk.push_spliced(&page, splice);
        }

        if self.column.physical_type() == PhysicalType::BOOLEAN {
            hybrid::pack::<u8, 1>(values.bytes(), &mut page.body);
        } else {
            page.body.extend_from_slice(values.bytes());
        }
        values.clear();
        self.chunk.push(page)
    }
}

/// Completes a page that has only its levels with dictionary indices of `bit_width` bits.
fn with_indices(mut page: UncompressedPage, indices: &[u32], bit_width: usize) -> UncompressedPage {
    let packed_bytes = indices.len() * bit_width / 8;
    let room_for_run_headers = indices.len() / 64 + 64;
    page.body.reserve(packed_bytes + room_for_run_headers);

    page.body.push(bit_width as u8);
    hybrid::encode(indices, bit_width, &mut page.body);
    page.encoding = Encoding::RLE_DICTIONARY;
    page
}
