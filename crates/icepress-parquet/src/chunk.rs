//! The finished pages of a column chunk, with their statistics and indexes.

use bytes::Bytes;
use parquet::basic::{
    BoundaryOrder, Compression, ConvertedType, Encoding, LogicalType, PageType, Type as Physical,
};
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use crate::Result;
use crate::limits::{MAX_PAGE_VALUES, check};
use crate::order::{Extremes, Number, Order};
use crate::page::{Kind, store};
use crate::truncate::{lower_bound, upper_bound};
use crate::values::Values;
use crate::zstd_level_chooser::ZstdLevelChooser;

/// Pages wait until there are enough to share among cores.
const MAX_WAITING_BYTES: usize = 2 << 20;
/// The length to which the footer and the page index cut strings.
const BOUND_LENGTH: usize = 64;

/// An encoded page, not yet compressed.
pub(crate) struct RawPage {
    pub body: Vec<u8>,
    pub encoding: Encoding,
    pub rows: usize,
    pub levels: usize,
    pub nulls: usize,
    pub extremes: Extremes,
}

pub(crate) struct Chunk {
    column: ColumnDescPtr,
    pub effort: ZstdLevelChooser,
    order: Order,
    facts: Vec<PageFacts>,
    /// The bodies of the last pages of `facts`.
    waiting: Vec<(Vec<u8>, Compression)>,
    waiting_bytes: usize,
    /// Each page as the file holds it, and its size without compression.
    stored: Vec<(Bytes, usize)>,
    stored_bytes: usize,
    extremes: Extremes,
}

pub(crate) struct ClosedChunk {
    pub pages: Vec<Bytes>,
    pub result: ColumnCloseResult,
    pub nulls: u64,
    pub extremes: Extremes,
}

struct PageFacts {
    encoding: Encoding,
    rows: usize,
    levels: usize,
    nulls: usize,
    bounds: Option<(Vec<u8>, Vec<u8>)>,
}

impl Chunk {
    pub(crate) fn new(column: ColumnDescPtr, effort: ZstdLevelChooser, order: Order) -> Self {
        Self {
            column,
            effort,
            order,
            facts: Vec::new(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            stored: Vec::new(),
            stored_bytes: 0,
            extremes: Extremes::default(),
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.facts.iter().map(|page| page.rows).sum()
    }

    /// The bytes of compressed pages, and of those that wait.
    pub(crate) fn size(&self) -> (usize, usize) {
        (self.stored_bytes, self.waiting_bytes)
    }

    /// The bytes that the compressed pages had before.
    pub(crate) fn uncompressed_bytes(&self) -> usize {
        self.stored.iter().map(|(_, size)| size).sum()
    }

    pub(crate) fn has_dictionary_pages(&self) -> bool {
        self.facts
            .first()
            .is_some_and(|page| page.encoding == Encoding::RLE_DICTIONARY)
    }

    pub(crate) fn push(&mut self, page: RawPage) -> Result<()> {
        let RawPage {
            body,
            encoding,
            rows,
            levels,
            nulls,
            extremes,
        } = page;
        check("a page's value count", levels, MAX_PAGE_VALUES)?;
        let effort = self.effort.for_page(encoding, &body)?;
        self.order.widen(&mut self.extremes, &extremes);
        self.facts.push(PageFacts {
            encoding,
            rows,
            levels,
            nulls,
            bounds: self.bounds(&extremes),
        });
        self.waiting_bytes += body.len();
        self.waiting.push((body, effort));
        if self.waiting_bytes >= MAX_WAITING_BYTES {
            self.compress()
        } else {
            Ok(())
        }
    }

    pub(crate) fn compress(&mut self) -> Result<()> {
        let waiting = self
            .waiting
            .par_drain(..)
            .zip(&self.facts[self.stored.len()..]);
        let pages = waiting.map(|((body, effort), facts)| {
            store(Kind::Data, facts.encoding, facts.levels, &body, effort)
        });
        let pages = pages.collect::<Result<Vec<_>>>()?;
        self.stored_bytes += pages.iter().map(|(page, _)| page.len()).sum::<usize>();
        self.stored.extend(pages);
        self.waiting_bytes = 0;
        Ok(())
    }

    pub(crate) fn close(
        mut self,
        dictionary: &Values<Vec<u8>>,
        bloom_filter: Option<Sbbf>,
        has_statistics: bool,
    ) -> Result<ClosedChunk> {
        self.compress()?;
        let mut encoding_stats = Vec::new();
        let mut data_start = 0;
        if self.has_dictionary_pages() {
            let page = store(
                Kind::Dictionary,
                Encoding::PLAIN,
                dictionary.len(),
                dictionary.bytes(),
                self.effort.asked,
            )?;
            data_start = page.0.len() as i64;
            self.stored.insert(0, page);
            encoding_stats.push(PageEncodingStats {
                page_type: PageType::DICTIONARY_PAGE,
                encoding: Encoding::PLAIN,
                count: 1,
            });
        }
        for pages in self.facts.chunk_by(|a, b| a.encoding == b.encoding) {
            let (encoding, count) = (pages[0].encoding, pages.len() as i32);
            encoding_stats.push(PageEncodingStats {
                page_type: PageType::DATA_PAGE,
                encoding,
                count,
            });
        }

        let (mut offsets, mut size) = (OffsetIndexBuilder::new(), data_start);
        for (facts, (page, _)) in self
            .facts
            .iter()
            .zip(&self.stored[usize::from(data_start > 0)..])
        {
            offsets.append_offset_and_size(size, page.len() as i32);
            offsets.append_row_count(facts.rows as i64);
            size += page.len() as i64;
        }

        let nulls = self.facts.iter().map(|page| page.nulls as u64).sum();
        let mut metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(self.effort.asked)
            .set_encodings(
                encoding_stats
                    .iter()
                    .map(|stats| stats.encoding)
                    .chain([Encoding::RLE])
                    .collect(),
            )
            .set_page_encoding_stats(encoding_stats)
            .set_total_compressed_size(size)
            .set_total_uncompressed_size(self.uncompressed_bytes() as i64)
            .set_num_values(self.facts.iter().map(|page| page.levels as i64).sum())
            .set_dictionary_page_offset((data_start > 0).then_some(0))
            .set_data_page_offset(data_start);
        if has_statistics {
            metadata = metadata.set_statistics(self.statistics(nulls));
        }
        let result = ColumnCloseResult {
            bytes_written: size as u64,
            rows_written: self.rows() as u64,
            metadata: metadata.build()?,
            bloom_filter,
            column_index: if has_statistics {
                self.column_index()?
            } else {
                None
            },
            offset_index: Some(offsets.build()),
        };
        let pages = self.stored.into_iter().map(|(page, _)| page).collect();
        Ok(ClosedChunk {
            pages,
            result,
            nulls,
            extremes: self.extremes,
        })
    }

    /// Bounds as Parquet wants them. There are none beside a NaN, which engines order differently.
    fn bounds(&self, extremes: &Extremes) -> Option<(Vec<u8>, Vec<u8>)> {
        let (min, max) = extremes.range.as_ref().filter(|_| extremes.nans == 0)?;
        if self.column.physical_type() == Physical::BYTE_ARRAY {
            let is_text = self.column.converted_type() == ConvertedType::UTF8;
            return Some((
                lower_bound(min, BOUND_LENGTH, is_text)?.to_vec(),
                upper_bound(max, BOUND_LENGTH, is_text)?,
            ));
        }
        // Some readers compare each half of a UUID as a signed number.
        if self.column.logical_type_ref() == Some(&LogicalType::Uuid)
            && min
                .iter()
                .zip(max)
                .step_by(8)
                .any(|(a, b)| (a ^ b) >> 7 == 1)
        {
            return None;
        }
        let (mut min, mut max) = (min.clone(), max.clone());
        if matches!(self.order, Order::Float | Order::Double) {
            // A zero bound must cover both zeros.
            for (bound, sign) in [(&mut min, 0x80), (&mut max, 0)] {
                if let [rest @ .., last @ (0 | 0x80)] = bound.as_mut_slice()
                    && rest.iter().all(|&byte| byte == 0)
                {
                    *last = sign;
                }
            }
        }
        Some((min, max))
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        fn typed<T>(
            bounds: &Option<(Vec<u8>, Vec<u8>)>,
            nulls: u64,
            read: impl Fn(&[u8]) -> T,
        ) -> ValueStatistics<T> {
            let (min, max) = bounds
                .as_ref()
                .map(|(min, max)| (read(min), read(max)))
                .unzip();
            ValueStatistics::new(min, max, None, Some(nulls), false)
        }
        let bounds = self.bounds(&self.extremes);
        match self.column.physical_type() {
            Physical::BOOLEAN => typed(&bounds, nulls, |bytes| bytes == [1]).into(),
            Physical::INT32 => typed(&bounds, nulls, i32::read)
                .with_backwards_compatible_min_max(true)
                .into(),
            Physical::INT64 => typed(&bounds, nulls, i64::read)
                .with_backwards_compatible_min_max(true)
                .into(),
            Physical::FLOAT => typed(&bounds, nulls, f32::read)
                .with_backwards_compatible_min_max(true)
                .into(),
            Physical::DOUBLE => typed(&bounds, nulls, f64::read)
                .with_backwards_compatible_min_max(true)
                .into(),
            Physical::FIXED_LEN_BYTE_ARRAY => typed(&bounds, nulls, |bytes| {
                FixedLenByteArray::from(bytes.to_vec())
            })
            .into(),
            Physical::BYTE_ARRAY | Physical::INT96 => {
                let both = bounds.as_ref().zip(self.extremes.range.as_ref());
                typed(&bounds, nulls, |bytes| ByteArray::from(bytes.to_vec()))
                    .with_min_is_exact(both.is_some_and(|(cut, whole)| cut.0 == whole.0))
                    .with_max_is_exact(both.is_some_and(|(cut, whole)| cut.1 == whole.1))
                    .into()
            }
        }
    }

    fn column_index(&self) -> Result<Option<ColumnIndexMetaData>> {
        let mut index = ColumnIndexBuilder::new(self.column.physical_type());
        let (mut ascending, mut descending) = (true, true);
        let mut previous: Option<&(Vec<u8>, Vec<u8>)> = None;
        for page in &self.facts {
            let is_all_null = page.nulls == page.levels;
            if let Some(bounds) = &page.bounds {
                if let Some(previous) = previous.replace(bounds) {
                    let steps = [
                        self.order.compare(&previous.0, &bounds.0),
                        self.order.compare(&previous.1, &bounds.1),
                    ];
                    ascending &= steps.iter().all(|step| step.is_le());
                    descending &= steps.iter().all(|step| step.is_ge());
                }
            } else if !is_all_null {
                return Ok(None);
            }
            let (min, max) = page.bounds.clone().unwrap_or_default();
            index.append(is_all_null, min, max, page.nulls as i64);
        }
        index.set_boundary_order(match (ascending, descending) {
            (true, _) => BoundaryOrder::ASCENDING,
            (_, true) => BoundaryOrder::DESCENDING,
            _ => BoundaryOrder::UNORDERED,
        });
        index.build().map(Some)
    }
}
