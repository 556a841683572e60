//! Builds one column of a row group from the pages of many inputs.
//!
//! Rows go from a [`ChunkCursor`] into the [`OpenPage`]. A full page goes to the [`ChunkBuilder`],
//! by way of the [`DictionaryTrial`] while it is not known whether the chunk keeps its dictionary.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};

use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::bloom_filter::Sbbf;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescPtr;

use crate::chunk::{ChunkBuilder, ChunkSize, ClosedChunk, UncompressedPage};
use crate::compatibility::fits;
use crate::copy::StoredChunk;
use crate::cursor::ChunkCursor;
use crate::dictionary::{Dictionary, Renumbering};
use crate::dictionary_trial::{DictionaryTrial, HeldPage, Verdict};
use crate::error::damaged;
use crate::hybrid;
use crate::input_page::Span;
use crate::open_page::OpenPage;
use crate::options::ColumnOptions;
use crate::order::Order;
use crate::values::Width;
use crate::zstd_level_chooser::ZstdLevelChooser;

/// However full a page is, one step may add this fraction of its size, so that steps are not tiny.
const MIN_STEP_DIVISOR: usize = 16;

static NEXT_DICTIONARY_ID: AtomicU64 = AtomicU64::new(1);

/// One leaf column of the row group that is being built.
pub struct ColumnMerger {
    column: ColumnDescPtr,
    options: ColumnOptions,
    order: Order,
    dictionary: Dictionary,
    /// A number that no other dictionary has, which tells whether a cursor's renumbering is for
    /// this one.
    dictionary_id: u64,
    /// Whether the open page takes indices rather than plain values.
    uses_dictionary: bool,
    bloom_filter: Option<Sbbf>,
    page: OpenPage,
    trial: DictionaryTrial,
    chunk: ChunkBuilder,
    /// A chunk that was copied whole. If there is one, nothing is merged into this row group.
    copied: Option<ClosedChunk>,
}

/// What follows the page that was just closed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    AnotherPage,
    EndOfChunk,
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
            dictionary_id: NEXT_DICTIONARY_ID.fetch_add(1, Ordering::Relaxed),
            uses_dictionary: !is_boolean && options.dictionary_bytes > 0,
            bloom_filter,
            page: OpenPage::new(width),
            trial: DictionaryTrial::default(),
            chunk: ChunkBuilder::new(column.clone(), level_chooser, order),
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
        if input.renumbered_for != Some(self.dictionary_id) {
            self.start_input(input)?;
        }

        let max_page_rows = self.options.page_rows.max(1);
        let max_page_bytes = self.options.page_bytes;
        while input.has_more(rows)? {
            let mut page_bytes = self.open_page_bytes().max(self.page.bytes_if_plain);
            let is_full = self.page.rows >= max_page_rows
                || page_bytes >= max_page_bytes
                || self.dictionary_is_full();
            // Page indexes need every page to start a row.
            if is_full && input.page.is_at_row_start() {
                self.close_page()?;
                self.review_dictionary(Next::AnotherPage)?;
                page_bytes = 0;
            }

            let free_bytes = max_page_bytes.saturating_sub(page_bytes);
            let step_bytes = free_bytes.max(max_page_bytes / MIN_STEP_DIVISOR);
            let step_levels = (step_bytes / input.widest_value()).max(1);
            let step_rows = rows.min(max_page_rows - self.page.rows);
            let span = input.take(step_rows, step_levels);

            if rows == input.stored_rows() {
                self.try_interning_whole_dictionary(input, rows);
            }
            rows -= span.rows;

            let first_new_index = self.page.indices.len();
            self.push_span(input, span);
            if self.is_in_trial() {
                self.count_bytes_if_plain(first_new_index);
            }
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

    pub(crate) fn memory(&self) -> usize {
        let finished_pages = self.chunk.size();
        let bloom_filter = self.options.bloom.map_or(0, |bloom| bloom.max_bytes);
        finished_pages.compressed
            + finished_pages.pending
            + bloom_filter
            + self.page.memory()
            + self.trial.memory()
            + self.dictionary.memory()
    }

    /// Ends the column's chunk, and starts the next.
    pub(crate) fn close(&mut self) -> Result<ClosedChunk> {
        if let Some(copied) = self.copied.take() {
            return Ok(copied);
        }
        self.close_page()?;
        self.review_dictionary(Next::EndOfChunk)?;

        let mut next = Self::new(self.column.clone(), self.options.clone())?;
        // What is known about zstd's levels holds for the next row group too.
        next.chunk.level_chooser = self.chunk.level_chooser;
        let Self {
            dictionary,
            mut bloom_filter,
            chunk,
            options,
            ..
        } = mem::replace(self, next);

        if let Some(filter) = &mut bloom_filter
            && let Some(bloom) = options.bloom
        {
            // The values of plain pages went into the filter when those were finished.
            for entry in dictionary.values().iter() {
                filter.insert(entry);
            }
            filter.fold_to_target_fpp(bloom.false_positive_rate);
        }
        chunk.close(dictionary.values(), bloom_filter, &options)
    }

    /// Checks an input that this chunk has not met yet, and resets its renumbering.
    fn start_input(&self, input: &mut ChunkCursor) -> Result<()> {
        if !fits(input.column(), &self.column) {
            let path = self.column.path();
            let message = format!("an input of column {path} has another type");
            return Err(ParquetError::General(message));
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
        page.push_levels(&input.page, &span, self.column.max_def_level());

        if let Some(values) = &input.page.plain {
            if self.uses_dictionary {
                page.indices.reserve(span.values.len());
                dictionary.intern(values, span.values, |_, index| page.indices.push(index));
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

    /// Counts the plain size of the open page's values, from the one at `first_new_index` on.
    #[inline]
    fn count_bytes_if_plain(&mut self, first_new_index: usize) {
        let entries = self.dictionary.values();
        let new_indices = &self.page.indices[first_new_index..];
        let size_of_entry = |&index: &u32| entries.encoded(index as usize).len();
        self.page.bytes_if_plain += new_indices.iter().map(size_of_entry).sum::<usize>();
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

    fn close_page(&mut self) -> Result<()> {
        if self.page.is_empty() {
            return Ok(());
        }
        let extremes = if self.uses_dictionary {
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
        if self.is_in_trial() {
            let entries = self.dictionary.values();
            let verdict = if next == Next::EndOfChunk || self.dictionary_is_full() {
                Some(self.trial.final_verdict(entries))
            } else {
                self.trial.early_verdict(entries)
            };
            match verdict {
                Some(Verdict::Dictionary) => self.keep_dictionary()?,
                Some(Verdict::Plain) => self.discard_dictionary()?,
                None => {}
            }
        }

        if self.dictionary_is_full() {
            self.uses_dictionary = false;
            self.dictionary.seal();
        }
        Ok(())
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
        let empty = Dictionary::new(Width::of(&self.column));
        let discarded = mem::replace(&mut self.dictionary, empty);
        self.uses_dictionary = false;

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
        if self.column.physical_type() == PhysicalType::BOOLEAN {
            hybrid::pack::<u8, 1>(values.bytes(), &mut page.body);
        } else {
            page.body.extend_from_slice(values.bytes());
        }

        if let Some(filter) = &mut self.bloom_filter {
            for value in values.iter() {
                filter.insert(value);
            }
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
