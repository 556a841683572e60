//! Collects and compresses the finished pages of a column chunk, and makes the chunk's metadata.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use crate::limits::check_page_values;
use crate::options::ColumnOptions;
use crate::order::{Extremes, Order};
use crate::page::StoredPage;
use crate::page_header::PageContent;
use crate::splice::Splice;
use crate::statistics::{self, PageSummary};
use crate::values::Values;
use crate::zstd_level_chooser::ZstdLevelChooser;

/// Pages wait for compression until there are enough to share among cores.
const MAX_PENDING_BYTES: usize = 2 << 20;

/// About the memory that a page takes beside its bytes, with its bounds.
const PAGE_SUMMARY_BYTES: usize = 192;

/// An encoded data page, not yet compressed.
pub(crate) struct UncompressedPage {
    pub body: Vec<u8>,
    pub encoding: Encoding,
    pub rows: usize,
    pub levels: usize,
    pub nulls: usize,
    pub extremes: Extremes,
    /// The page of an input that has the same levels and values.
    pub splice: Option<Splice>,
}

/// The size of what is being built.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChunkSize {
    /// The bytes of compressed pages.
    pub compressed: usize,
    /// The bytes still to be compressed.
    pub pending: usize,
}

/// A column chunk that is ready to be written. Offsets in its metadata count from its own start.
pub(crate) struct ClosedChunk {
    pub pages: Vec<Bytes>,
    pub result: ColumnCloseResult,
    pub nulls: u64,
    pub extremes: Extremes,
}

/// The finished data pages of a column chunk.
pub(crate) struct ChunkBuilder {
    column: ColumnDescPtr,
    pub level_chooser: ZstdLevelChooser,
    order: Order,
    /// A summary for each page of `stored`, and then for each page of `pending`.
    summaries: Vec<PageSummary>,
    dictionary_page: Option<StoredPage>,
    stored: Vec<StoredPage>,
    pending: Vec<PendingPage>,
    size: ChunkSize,
    extremes: Extremes,
}

/// A page that waits to be compressed.
struct PendingPage {
    body: Vec<u8>,
    compression: Compression,
}

impl ChunkBuilder {
    pub(crate) fn new(
        column: ColumnDescPtr,
        level_chooser: ZstdLevelChooser,
        order: Order,
    ) -> Self {
        Self {
            column,
            level_chooser,
            order,
            summaries: Vec::new(),
            dictionary_page: None,
            stored: Vec::new(),
            pending: Vec::new(),
            size: ChunkSize::default(),
            extremes: Extremes::default(),
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.summaries.iter().map(|page| page.rows).sum()
    }

    pub(crate) fn size(&self) -> ChunkSize {
        self.size
    }

    /// The size that the compressed pages would have without compression.
    pub(crate) fn uncompressed_bytes(&self) -> usize {
        let pages = self.dictionary_page.iter().chain(&self.stored);
        pages.map(|page| page.uncompressed_size).sum()
    }

    /// The memory that it takes to describe the pages.
    pub(crate) fn summary_memory(&self) -> usize {
        self.summaries.len() * PAGE_SUMMARY_BYTES
    }

    /// Whether any page is dictionary-encoded. Such pages come before all plain ones.
    pub(crate) fn has_dictionary_pages(&self) -> bool {
        self.summaries
            .first()
            .is_some_and(|page| page.encoding == Encoding::RLE_DICTIONARY)
    }

    /// Adds a page, and compresses the pending pages if there are enough.
    pub(crate) fn push(&mut self, page: UncompressedPage) -> Result<()> {
        self.describe(&page, PageType::DATA_PAGE)?;
        let compression = self.level_chooser.choose(page.encoding, &page.body)?;
        self.size.pending += page.body.len();
        self.pending.push(PendingPage {
            body: page.body,
            compression,
        });

        if self.size.pending >= MAX_PENDING_BYTES {
            self.compress()?;
        }
        Ok(())
    }

    /// Adds a page that is compressed already, and that `page` describes.
    pub(crate) fn push_spliced(&mut self, page: &UncompressedPage, splice: Splice) -> Result<()> {
        self.compress()?;
        self.describe(page, splice.page_type())?;
        self.size.compressed += splice.page.bytes.len();
        self.stored.push(splice.page);
        Ok(())
    }

    /// Compresses the dictionary that the pages so far refer to.
    pub(crate) fn set_dictionary(
        &mut self,
        entries: &Values<Vec<u8>>,
        compression: Compression,
    ) -> Result<()> {
        let content = PageContent::Dictionary {
            entries: entries.len(),
        };
        let page = StoredPage::new(content, entries.bytes(), compression)?;
        self.size.compressed += page.bytes.len();
        self.dictionary_page = Some(page);
        Ok(())
    }

    /// Compresses the pending pages, in parallel.
    pub(crate) fn compress(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let store = |(page, summary): (PendingPage, &PageSummary)| {
            let content = PageContent::Data {
                levels: summary.levels,
                encoding: summary.encoding,
            };
            StoredPage::new(content, &page.body, page.compression)
        };
        let summaries = &self.summaries[self.stored.len()..];
        let pending = self.pending.par_drain(..).zip(summaries);
        let pages = pending.map(store).collect::<Result<Vec<_>>>()?;

        self.size.compressed += pages.iter().map(|page| page.bytes.len()).sum::<usize>();
        self.size.pending = 0;
        self.stored.extend(pages);
        Ok(())
    }

    /// Finishes the chunk. If any page refers to a dictionary, that must have been set.
    pub(crate) fn close(
        mut self,
        bloom_filter: Option<Sbbf>,
        options: &ColumnOptions,
    ) -> Result<ClosedChunk> {
        self.compress()?;

        let mut pages = Vec::with_capacity(1 + self.stored.len());
        let uncompressed_size = self.uncompressed_bytes();
        let mut dictionary_page_offset = None;
        let mut data_page_offset = 0;
        if let Some(page) = self.dictionary_page.take() {
            dictionary_page_offset = Some(0);
            data_page_offset = page.bytes.len() as i64;
            pages.push(page.bytes);
        }
        let compressed_size = self.size.compressed as i64;

        let levels = self.summaries.iter().map(|page| page.levels as i64).sum();
        let nulls = self.summaries.iter().map(|page| page.nulls as u64).sum();
        let encoding_stats = self.encoding_stats();
        let mut encodings: Vec<_> = encoding_stats.iter().map(|stats| stats.encoding).collect();
        encodings.dedup();
        // Levels are run-length encoded.
        encodings.push(Encoding::RLE);

        let mut metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(options.compression)
            .set_encodings(encodings)
            .set_page_encoding_stats(encoding_stats)
            .set_total_compressed_size(compressed_size)
            .set_total_uncompressed_size(uncompressed_size as i64)
            .set_num_values(levels)
            .set_dictionary_page_offset(dictionary_page_offset)
            .set_data_page_offset(data_page_offset);
        let mut column_index = None;
        if options.has_statistics {
            let of_chunk = statistics::of_chunk(&self.column, self.order, &self.extremes, nulls);
            metadata = metadata.set_statistics(of_chunk);
            column_index = statistics::column_index(&self.column, self.order, &self.summaries)?;
        }

        let result = ColumnCloseResult {
            bytes_written: compressed_size as u64,
            rows_written: self.rows() as u64,
            metadata: metadata.build()?,
            bloom_filter,
            column_index,
            offset_index: Some(self.offset_index(data_page_offset)),
        };
        pages.extend(self.stored.into_iter().map(|page| page.bytes));
        Ok(ClosedChunk {
            pages,
            result,
            nulls,
            extremes: self.extremes,
        })
    }

    fn describe(&mut self, page: &UncompressedPage, page_type: PageType) -> Result<()> {
        check_page_values(page.levels)?;
        self.order.widen(&mut self.extremes, &page.extremes);
        self.summaries.push(PageSummary {
            page_type,
            encoding: page.encoding,
            rows: page.rows,
            levels: page.levels,
            nulls: page.nulls,
            bounds: statistics::stored_bounds(&self.column, self.order, &page.extremes),
        });
        Ok(())
    }

    /// Counts the pages of each type and encoding, the dictionary page among them.
    fn encoding_stats(&self) -> Vec<PageEncodingStats> {
        let mut stats = Vec::new();
        if self.has_dictionary_pages() {
            stats.push(PageEncodingStats {
                page_type: PageType::DICTIONARY_PAGE,
                encoding: Encoding::PLAIN,
                count: 1,
            });
        }
        for page in &self.summaries {
            let of_its_kind = stats
                .iter_mut()
                .find(|it| it.page_type == page.page_type && it.encoding == page.encoding);
            match of_its_kind {
                Some(of_its_kind) => of_its_kind.count += 1,
                None => stats.push(PageEncodingStats {
                    page_type: page.page_type,
                    encoding: page.encoding,
                    count: 1,
                }),
            }
        }
        stats
    }

    /// Builds the offset index. No page may be pending.
    fn offset_index(&self, data_page_offset: i64) -> OffsetIndexMetaData {
        let mut index = OffsetIndexBuilder::new();
        let mut offset = data_page_offset;
        for (summary, page) in self.summaries.iter().zip(&self.stored) {
            index.append_offset_and_size(offset, page.bytes.len() as i32);
            index.append_row_count(summary.rows as i64);
            offset += page.bytes.len() as i64;
        }
        index.build()
    }
}
