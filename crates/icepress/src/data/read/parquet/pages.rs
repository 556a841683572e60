//! Gives Arrow's decoders their pages through our own reader, which holds the pages to limits.

use std::sync::Arc;

use icepress_parquet::Pages;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use crate::data::read::source::Source;

/// The pages of one row group.
pub(super) struct GroupPages<'a> {
    pub source: Arc<Source>,
    pub footer: &'a ParquetMetaData,
    pub group: &'a RowGroupMetaData,
}

/// An iterator over column chunks that yields only one.
struct OneChunk(Option<Pages>);

impl RowGroups for GroupPages<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let pages = Pages::new(self.source.clone(), self.group.column(leaf))?;
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer
    }
}

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        let pages = self.0.take()?;
        Some(Ok(Box::new(pages)))
    }
}

impl PageIterator for OneChunk {}
