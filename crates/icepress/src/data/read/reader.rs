//! An open file, from which the table's columns are read.

use std::collections::BTreeMap;
use std::iter::once;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_empty_array};
use arrow_schema::DataType;
use bytes::Bytes;
use icepress_parquet::Form;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::batches::{Arrays, Batches};
use super::format::{FileFormat, SequentialFormat};
use super::identity;
use super::parquet::{Growth, ParquetFile, RowGroup, RowSizes, page_memory};
use super::project::{Constants, filler_bytes, project};
use super::sought::{SoughtValues, StoredChunk};
use super::source::Source;
use super::stored_column::{ColumnResolver, StoredColumn, locate};
use super::variant::shredding_of;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::decoding;
use crate::spec::column::{Column, Kind};
use crate::spec::shredding::Shredding;

/// A file of which enough has been fetched to open it.
pub(super) struct FetchedFile {
    pub path: String,
    pub format: FileFormat,
    pub size: u64,
    /// The end of the file, or all of it.
    pub tail: Bytes,
    pub source: Source,
}

/// An open file.
pub(crate) struct FileReader {
    pub path: String,
    pub source: Source,
    decoder: Decoder,
    resolver: Arc<ColumnResolver>,
    /// The file's top-level columns.
    stored_columns: Vec<StoredColumn>,
    constants: Constants,
}

enum Decoder {
    Parquet(Box<ParquetFile>),
    Sequential(SequentialFormat),
}

/// Turns the batches of a file into arrays of the columns that were asked for.
struct ProjectedBatches {
    reader: Arc<FileReader>,
    batches: Batches,
    columns: Vec<Column>,
    /// The stored columns that a batch holds.
    roots: Vec<StoredColumn>,
    /// For each of the columns, its place among those, or `None` if the file lacks it.
    places: Vec<Option<usize>>,
}

/// The batches of a row group, which fail unless they hold as many rows as the footer says.
/// Positions in later row groups would shift if one came up short.
struct CountedBatches {
    batches: Batches,
    /// The rows that are still to come, or `None` after the end or an error.
    rows_left: Option<u64>,
}

impl FileReader {
    /// Reads a file's schema. The call blocks.
    pub(super) fn open(
        file: FetchedFile,
        resolver: Arc<ColumnResolver>,
        constants: Constants,
    ) -> Result<Self> {
        let (decoder, stored_columns) = decoding(|| match file.format {
            FileFormat::Parquet => {
                let (opened, columns) = ParquetFile::open(&file.tail, file.size, &resolver)?;
                Ok((Decoder::Parquet(Box::new(opened)), columns))
            }
            FileFormat::Sequential(format) => {
                let (columns, _) = format.open(&file.source, &resolver)?;
                Ok((Decoder::Sequential(format), columns))
            }
        })?;

        Ok(Self {
            path: file.path,
            source: file.source,
            decoder,
            resolver,
            stored_columns,
            constants,
        })
    }

    /// The file as Parquet, if that is its format.
    pub(crate) fn parquet(&self) -> Option<&ParquetFile> {
        match &self.decoder {
            Decoder::Parquet(file) => Some(file),
            Decoder::Sequential(_) => None,
        }
    }

    /// Makes a decoder's error name the file, or replaces it with the store's error behind it.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let cause = self.source.store_error().unwrap_or(error);
        cause.in_file(&self.path)
    }

    /// Whether the file has a column with this field id, at any depth.
    pub(crate) fn stores_field(&self, field_id: i32) -> bool {
        self.with_id(field_id).is_some()
    }

    /// How the file has shredded the variant with this field id, if it stores that.
    pub(crate) fn shredding_of(&self, field_id: i32) -> Result<Option<Shredding>> {
        self.with_id(field_id).map(shredding_of).transpose()
    }

    /// Whether a column of a primitive type is stored without levels, in pages that can be merged.
    pub(crate) fn stores_as_required(&self, column: &Column, wanted: &[ColumnDescPtr]) -> bool {
        let Some(file) = self.parquet() else {
            return false;
        };
        let Some(stored) = self.find(column).ok().flatten() else {
            return false;
        };
        stored.is_required_leaf() && file.mergeable_leaves(column, stored, wanted).is_some()
    }

    /// Whether the footer shows that a row group has no null in a column of a primitive type.
    pub(crate) fn shows_no_nulls(&self, group: &RowGroup, column: &Column) -> bool {
        let Some(stored) = self.find(column).ok().flatten() else {
            return false;
        };
        if stored.is_required_leaf() {
            return true;
        }
        let Some(Ok(footer)) = self.parquet().map(ParquetFile::with_statistics) else {
            return false;
        };
        let [chunk] = &footer.row_group(group.number).columns()[stored.leaves.clone()] else {
            return false;
        };
        chunk.statistics().and_then(Statistics::null_count_opt) == Some(0)
    }

    /// The stored leaves whose pages can be merged into a column's. If there are none, the column
    /// must go through Arrow, and the call fails if its stored type cannot be converted.
    pub(crate) fn mergeable_leaves(
        self: &Arc<Self>,
        column: &Column,
        wanted: &[ColumnDescPtr],
    ) -> Result<Option<Vec<usize>>> {
        let stored = self.find(column)?;
        if let Some(file) = self.parquet()
            && let Some(stored) = stored
            && let Some(leaves) = file.mergeable_leaves(column, stored, wanted)
        {
            // Pages that are merged are never decoded, so this is the only look at their values.
            if identity::has_source(column, &self.constants) {
                self.check_values(column)?;
            }
            return Ok(Some(leaves));
        }

        self.check_type(column, stored)?;
        // Timestamps often fail on a value. If that shows here, the chunk need not start again.
        if has_timestamps(column) && stored.is_some() && self.parquet().is_some() {
            self.check_values(column)?;
        }
        Ok(None)
    }

    /// Reads every row.
    pub(crate) fn read(self: &Arc<Self>, columns: &[Column]) -> Result<Arrays> {
        match &self.decoder {
            Decoder::Parquet(file) => Ok(self.read_groups(file.row_groups.clone(), columns)),
            Decoder::Sequential(format) => {
                let (_, batches) = format.open(&self.source, &self.resolver)?;
                self.projected(batches, self.stored_columns.clone(), columns)
            }
        }
    }

    /// Reads some row groups of a Parquet file, one after another.
    pub(crate) fn read_groups(
        self: &Arc<Self>,
        groups: Vec<RowGroup>,
        columns: &[Column],
    ) -> Arrays {
        let reader = self.clone();
        let columns = columns.to_vec();
        let read_group = move |group: RowGroup| -> Arrays {
            match reader.read_group(&reader.source, &group, &columns) {
                Ok(arrays) => arrays,
                Err(error) => Box::new(once(Err(reader.explain(error)))),
            }
        };
        Box::new(groups.into_iter().flat_map(read_group))
    }

    /// Reads one row group of a Parquet file from `source`.
    pub(crate) fn read_group(
        self: &Arc<Self>,
        source: &Source,
        group: &RowGroup,
        columns: &[Column],
    ) -> Result<Arrays> {
        let mut wanted_by_root: BTreeMap<usize, Vec<&Column>> = BTreeMap::new();
        for column in columns {
            if let Some(at) = locate(column, &self.stored_columns)? {
                wanted_by_root.entry(at).or_default().push(column);
            }
        }
        let mut roots = Vec::new();
        for (at, wanted) in wanted_by_root {
            roots.push(self.stored_columns[at].cut_to(&wanted)?);
        }

        let file = self.parquet().ok_or_else(no_row_groups)?;
        let batches = CountedBatches {
            batches: file.batches(source, group, &roots, self.growth_of(columns))?,
            rows_left: Some(group.row_count()),
        };
        self.projected(Box::new(batches), roots, columns)
    }

    /// Reads a few columns of one row group of a Parquet file, and fetches little else.
    pub(crate) fn read_few_columns(
        self: &Arc<Self>,
        group: &RowGroup,
        columns: &[Column],
    ) -> Result<Arrays> {
        let file = self.parquet().ok_or_else(no_row_groups)?;
        let metadata = file.group(group);
        let mut largest_chunk = 0;
        for column in columns {
            for leaf in self.leaves_of(column)? {
                largest_chunk = largest_chunk.max(metadata.column(leaf).compressed_size() as u64);
            }
        }

        // The decoders share a window out among all of the row group's columns.
        let window_bytes = largest_chunk.saturating_mul(metadata.num_columns() as u64);
        self.read_group(&self.source.with_window_bytes(window_bytes), group, columns)
    }

    /// The memory that the rows of a row group take if some stored leaves are held in a form of
    /// their own, and some columns are decoded.
    /// No range of rows is over `tolerance` bytes larger than is said.
    /// The call blocks.
    pub(crate) fn row_sizes<'a>(
        &self,
        (source, group): (&Source, &RowGroup),
        stored_leaves: impl Iterator<Item = (usize, Form)>,
        decoded_columns: impl Iterator<Item = &'a Column>,
        tolerance: u64,
    ) -> Result<RowSizes> {
        let mut leaves: Vec<_> = stored_leaves.collect();
        let decoded_columns = Vec::from_iter(decoded_columns);
        for column in &decoded_columns {
            let of_column = self.leaves_of(column)?.into_iter();
            leaves.extend(of_column.map(|leaf| (leaf, Form::Values)));
        }

        let source = source.part(1, leaves.len(), group.bytes.end);
        let file = self.parquet().ok_or_else(no_row_groups)?;
        let mut sizes = file.row_sizes(&source, group, leaves.into_iter(), tolerance)?;
        self.growth_of(decoded_columns).apply_to(&mut sizes);
        Ok(sizes)
    }

    /// About the memory that a decoder of one column of a row group holds, beside its batch.
    pub(crate) fn page_memory(&self, group: &RowGroup, column: &Column) -> Result<u64> {
        let metadata = self.parquet().ok_or_else(no_row_groups)?.group(group);
        let window_bytes = self.source.least_bytes_per_stream();
        let of_leaf = |leaf| window_bytes + page_memory(metadata.column(leaf));
        Ok(self.leaves_of(column)?.into_iter().map(of_leaf).sum())
    }

    /// Whether a row group may hold one of the values that are sought in a column. The call blocks.
    pub(crate) fn may_hold(
        &self,
        group: &RowGroup,
        column: &Column,
        sought: &SoughtValues,
    ) -> Result<bool> {
        // Readers take the value of an identity partition, whatever the file stores.
        if self.constants.contains_key(&sought.field_id()) {
            return Ok(true);
        }
        let Some(stored) = self.find(column)? else {
            return Ok(true);
        };
        let Some(file) = self.parquet() else {
            return Ok(true);
        };
        if stored.leaves.len() != 1 {
            return Ok(true);
        }

        let footer = file.with_statistics()?;
        let leaf = stored.leaves.start;
        Ok(sought.may_be_in_chunk(&StoredChunk {
            metadata: footer.row_group(group.number).column(leaf),
            order: footer.file_metadata().column_order(leaf),
            data_type: stored.field.data_type(),
            source: &self.source,
        }))
    }

    fn growth_of<'a>(&self, columns: impl IntoIterator<Item = &'a Column>) -> Growth {
        let mut growth = Growth {
            factor: 1,
            added_row_bytes: 0,
        };
        for column in columns {
            growth.factor += self.leaves_added_to_elements(column, false);
            growth.added_row_bytes += filler_bytes(column);
        }
        growth
    }

    /// The leaves that rebuilding a column's variants gives to each element of a list, a map or an
    /// array. Even a null in one takes about as many bytes as a small element does in the file.
    fn leaves_added_to_elements(&self, column: &Column, is_repeated: bool) -> u64 {
        let (Kind::Variant(wanted), Some(id)) = (&column.kind, column.id) else {
            let is_repeated = is_repeated || column.kind != Kind::Struct;
            let in_child = |child| self.leaves_added_to_elements(child, is_repeated);
            return column.children.iter().map(in_child).sum();
        };
        if *wanted == Shredding::None {
            return 0;
        }
        let stored = self.shredding_of(id);
        if stored.is_ok_and(|stored| stored.as_ref() == Some(wanted)) {
            return 0;
        }
        let leaves = column.leaves().into_iter();
        leaves
            .filter(|(_, is_in_array)| is_repeated || *is_in_array)
            .count() as u64
    }

    /// Turns batches into arrays of `columns`. `roots` are the stored columns that they hold.
    fn projected(
        self: &Arc<Self>,
        batches: Batches,
        roots: Vec<StoredColumn>,
        columns: &[Column],
    ) -> Result<Arrays> {
        let mut places = Vec::new();
        for column in columns {
            places.push(locate(column, &roots)?);
        }

        Ok(Box::new(ProjectedBatches {
            reader: self.clone(),
            batches,
            columns: columns.to_vec(),
            roots,
            places,
        }))
    }

    fn with_id(&self, field_id: i32) -> Option<&StoredColumn> {
        let mut columns = self.stored_columns.iter();
        columns.find_map(|stored| stored.with_id(field_id))
    }

    /// The stored column that holds one of the table's top-level columns, if the file has it.
    fn find(&self, column: &Column) -> Result<Option<&StoredColumn>> {
        let found = locate(column, &self.stored_columns)?;
        Ok(found.map(|at| &self.stored_columns[at]))
    }

    /// The stored leaves that are read for a top-level column. There are none if the file lacks it.
    fn leaves_of(&self, column: &Column) -> Result<Vec<usize>> {
        match self.find(column)? {
            Some(stored) => Ok(stored.cut_to(&[column])?.remaining_leaves()),
            None => Ok(Vec::new()),
        }
    }

    /// Fails if a column cannot be made from what the file stores, judging by the types alone.
    fn check_type(&self, column: &Column, stored: Option<&StoredColumn>) -> Result<()> {
        let no_rows = stored.map(|stored| new_empty_array(stored.field.data_type()));
        project(column, stored.zip(no_rows.as_ref()), 0, &self.constants)?;
        Ok(())
    }

    /// Reads all of a column, only to learn whether that fails.
    fn check_values(self: &Arc<Self>, column: &Column) -> Result<()> {
        for strip in column.strips()? {
            for arrays in self.read(&[strip])? {
                arrays?;
            }
        }
        Ok(())
    }
}

fn no_row_groups() -> Error {
    Error::other("only Parquet files have row groups")
}

/// Those that are shredded out of a variant have no id, and do not count.
fn has_timestamps(column: &Column) -> bool {
    let mut leaves = column
        .leaves()
        .into_iter()
        .filter(|(leaf, _)| leaf.id.is_some());
    leaves.any(|(leaf, _)| matches!(leaf.field.data_type(), DataType::Timestamp(..)))
}

impl ProjectedBatches {
    /// The arrays of the next batch, or `None` at the end.
    fn next_arrays(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        let Some(batch) = decoding(|| self.batches.next().transpose())? else {
            return Ok(None);
        };

        let reader = &self.reader;
        let mut arrays = Vec::with_capacity(self.columns.len());
        for (column, place) in self.columns.iter().zip(&self.places) {
            let stored = place.map(|at| (&self.roots[at], batch.column(at)));
            let array = project(column, stored, batch.num_rows(), &reader.constants)?;
            identity::check(column, &array, &reader.constants)?;
            arrays.push(array);
        }
        Ok(Some(arrays))
    }
}

impl Iterator for ProjectedBatches {
    type Item = Result<Vec<ArrayRef>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_arrays()
            .map_err(|error| self.reader.explain(error))
            .transpose()
    }
}

impl CountedBatches {
    /// The next batch, or `None` at the end.
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let miscounted =
            || Error::corrupt("a row group does not hold the rows that the footer says");
        let Some(rows_left) = self.rows_left.take() else {
            return Ok(None);
        };

        let Some(batch) = self.batches.next().transpose()? else {
            if rows_left > 0 {
                return Err(miscounted());
            }
            return Ok(None);
        };

        let rows = batch.num_rows() as u64;
        if rows > rows_left {
            return Err(miscounted());
        }
        self.rows_left = Some(rows_left - rows);
        Ok(Some(batch))
    }
}

impl Iterator for CountedBatches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
