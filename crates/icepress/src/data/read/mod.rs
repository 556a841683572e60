//! Reads data and delete files, of any format, as the table's columns.

mod avro;
mod identity;
mod orc;
pub(crate) mod parquet;
mod project;
mod shape;
mod source;

use std::sync::Arc;

use ::parquet::schema::types::ColumnDescPtr;
use arrow_array::{ArrayRef, RecordBatch, new_empty_array};
use arrow_schema::DataType;
use iceberg::spec::Transform;

use self::parquet::{ParquetFile, RowGroup};
use crate::runtime::error::{Error, Result};
use crate::runtime::task::{blocking, decoding};
use crate::spec::column::Column;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, DataFile};
use crate::store::Store;
use project::{Constants, project};
pub(crate) use project::{null_depths, only_leaf, within_parent};
pub(crate) use shape::ColumnResolver;
use shape::{Shape, locate};
pub(crate) use source::Source;

const BATCH_ROWS: u64 = 16_384;
const BATCH_BYTES: u64 = 4 << 20;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Successive rows, as one array for each column that was asked for. Advancing it blocks.
pub(crate) type Arrays = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>;

/// Opens a table's files.
#[derive(Clone)]
pub(crate) struct Opener {
    pub store: Arc<dyn Store>,
    pub table: Arc<TableConfig>,
    pub hints: Arc<ColumnResolver>,
    /// A file up to this size is fetched whole, with one request. Of a larger one, about this much is held.
    pub whole_file_bytes: u64,
}

/// An open file.
pub(crate) struct FileReader {
    pub path: String,
    pub source: Source,
    format: Format,
    hints: Arc<ColumnResolver>,
    shapes: Vec<Shape>,
    constants: Constants,
}

enum Format {
    Parquet(Box<ParquetFile>),
    /// A format that is read from its start, by this function.
    Sequential(Open),
}

type Open = fn(&Source, &ColumnResolver) -> Result<(Vec<Shape>, Batches)>;

pub(crate) fn is_readable(file: &DataFile) -> bool {
    ["parquet", "orc", "avro"]
        .iter()
        .any(|format| file.has_format(format))
}

impl Opener {
    /// Opens a file, and runs `work` on it where it may block. Any error names the file.
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        file: &DataFile,
        work: impl FnOnce(Arc<FileReader>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.try_with(file, work)
            .await
            .map_err(|error| error.in_file(&file.path))
    }

    async fn try_with<T: Send + 'static>(
        &self,
        file: &DataFile,
        work: impl FnOnce(Arc<FileReader>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !is_readable(file) {
            return Err(Error::unsupported(format!(
                "icepress cannot read the format {}",
                file.format
            )));
        }
        let is_small = file.bytes() <= self.whole_file_bytes;
        let (tail, size) = if is_small {
            self.store
                .get(&file.path)
                .await
                .map(|content| (content.clone(), content.len() as u64))?
        } else {
            parquet::fetch_footer(self.store.as_ref(), &file.path).await?
        };
        if size != file.bytes() {
            let fault = if size < file.bytes() {
                "is truncated"
            } else {
                "has changed"
            };
            return Err(Error::corrupt(format!(
                "the file {fault}: it has {size} bytes, and its manifest says {}",
                file.size
            )));
        }
        let source = match tail.len() as u64 == size {
            true => Source::Held(0, tail.clone()),
            false => Source::remote(
                self.store.clone(),
                &file.path,
                size,
                self.whole_file_bytes.max(64 << 10),
            ),
        };

        let sequential = [("orc", orc::open as Open), ("avro", avro::open)]
            .into_iter()
            .find(|(name, _)| file.has_format(name));
        let (path, hints, constants) =
            (file.path.clone(), self.hints.clone(), self.constants(file)?);
        blocking(move || {
            let failed = source.clone();
            let opened = decoding(|| match sequential {
                Some((_, open)) => {
                    open(&source, &hints).map(|(shapes, _)| (Format::Sequential(open), shapes))
                }
                None => ParquetFile::open(&tail, size, &hints)
                    .map(|(file, shapes)| (Format::Parquet(file.into()), shapes)),
            });
            let reader = opened.map(|(format, shapes)| FileReader {
                path,
                source,
                format,
                hints,
                shapes,
                constants,
            });
            reader
                .map(Arc::new)
                .and_then(work)
                .map_err(|error| failed.failure().unwrap_or(error))
        })
        .await
    }

    fn constants(&self, file: &DataFile) -> Result<Constants> {
        let fields = self
            .table
            .spec(file.partition.spec_id)?
            .fields
            .iter()
            .zip(&file.partition.values);
        let identities = fields.filter(|(field, _)| {
            file.content == Content::Data && field.transform() == Transform::Identity
        });
        Ok(identities
            .filter_map(|(field, value)| Some((field.source_id()?, value.clone())))
            .collect())
    }
}

impl FileReader {
    pub(crate) fn parquet(&self) -> Option<&ParquetFile> {
        if let Format::Parquet(file) = &self.format {
            Some(file)
        } else {
            None
        }
    }

    /// Makes a decoder's error name the file, or replaces it with the store's error behind it.
    pub(crate) fn explain(&self, error: Error) -> Error {
        self.source.failure().unwrap_or(error).in_file(&self.path)
    }

    pub(crate) fn stores_field(&self, field_id: i32) -> bool {
        self.shapes.iter().any(|shape| shape.contains(field_id))
    }

    /// Whether a column of a primitive type is stored without levels, in pages that can be merged.
    pub(crate) fn stores_as_required(&self, column: &Column, wanted: &[ColumnDescPtr]) -> bool {
        let shape = locate(column, &self.shapes)
            .ok()
            .flatten()
            .map(|at| &self.shapes[at]);
        let flat = shape.filter(|shape| shape.children.is_empty() && !shape.field.is_nullable());
        self.parquet()
            .zip(flat)
            .is_some_and(|(file, shape)| file.mergeable_leaves(column, shape, wanted).is_some())
    }

    /// The stored leaves whose pages can be merged into a column's. If there are none, it goes
    /// through Arrow, and this fails if its type cannot.
    pub(crate) fn mergeable_leaves(
        self: &Arc<Self>,
        column: &Column,
        wanted: &[ColumnDescPtr],
    ) -> Result<Option<Vec<usize>>> {
        let shape = locate(column, &self.shapes)?.map(|at| &self.shapes[at]);
        let leaves = self
            .parquet()
            .zip(shape)
            .and_then(|(file, shape)| file.mergeable_leaves(column, shape, wanted));
        if leaves.is_none() {
            let empty = shape.map(|shape| new_empty_array(shape.field.data_type()));
            project(column, shape.zip(empty.as_ref()), 0, &self.constants)?;
            // Times often fail on a value. If that shows now, the chunk need not start again.
            let has_times = column
                .leaves()
                .iter()
                .any(|(leaf, _)| matches!(leaf.field.data_type(), DataType::Timestamp(..)));
            if has_times && shape.is_some() && self.parquet().is_some() {
                self.read(std::slice::from_ref(column))?
                    .try_for_each(|arrays| arrays.map(drop))?;
            }
        }
        // Pages that are merged are never decoded, so this is the only look at their values.
        if leaves.is_some() && identity::has_source(column, &self.constants) {
            self.read(std::slice::from_ref(column))?
                .try_for_each(|arrays| arrays.map(drop))?;
        }
        Ok(leaves)
    }

    /// Reads every row.
    pub(crate) fn read(self: &Arc<Self>, columns: &[Column]) -> Result<Arrays> {
        match &self.format {
            Format::Sequential(open) => self.projected(
                open(&self.source, &self.hints)?.1,
                (0..self.shapes.len()).collect(),
                columns,
            ),
            Format::Parquet(file) => Ok(self.read_groups(file.row_groups.clone(), columns)),
        }
    }

    /// Reads some row groups of a Parquet file, one after another.
    pub(crate) fn read_groups(
        self: &Arc<Self>,
        groups: Vec<RowGroup>,
        columns: &[Column],
    ) -> Arrays {
        let (reader, columns) = (self.clone(), columns.to_vec());
        Box::new(groups.into_iter().flat_map(move |group| {
            let batches = reader.read_group(&reader.source, &group, &columns);
            batches.unwrap_or_else(|error| Box::new([Err(reader.explain(error))].into_iter()))
        }))
    }

    /// Reads one row group of a Parquet file from `source`.
    pub(crate) fn read_group(
        self: &Arc<Self>,
        source: &Source,
        group: &RowGroup,
        columns: &[Column],
    ) -> Result<Arrays> {
        let mut roots = columns
            .iter()
            .filter_map(|column| locate(column, &self.shapes).transpose())
            .collect::<Result<Vec<_>>>()?;
        roots.sort_unstable();
        roots.dedup();
        let file = self
            .parquet()
            .ok_or_else(|| Error::other("only Parquet files have row groups"))?;
        let mut batches = file.batches(
            source,
            group,
            &roots.iter().map(|&at| &self.shapes[at]).collect::<Vec<_>>(),
        )?;

        // Positions in later row groups would shift if this one came up short.
        let mut rows_left = Some(group.rows.end - group.rows.start);
        let miscounted =
            || Error::corrupt("a row group does not hold the rows that the footer says");
        let counted = std::iter::from_fn(move || match (rows_left.take()?, batches.next()) {
            (0, None) => None,
            (_, None) => Some(Err(miscounted())),
            (left, Some(batch)) => Some(batch.and_then(|batch| {
                rows_left = Some(
                    left.checked_sub(batch.num_rows() as u64)
                        .ok_or_else(miscounted)?,
                );
                Ok(batch)
            })),
        });
        self.projected(Box::new(counted), roots, columns)
    }

    /// `roots` are the stored columns that the batches hold.
    fn projected(
        self: &Arc<Self>,
        mut batches: Batches,
        roots: Vec<usize>,
        columns: &[Column],
    ) -> Result<Arrays> {
        let places = columns.iter().map(|column| {
            Ok(locate(column, &self.shapes)?
                .and_then(|at| Some((at, roots.binary_search(&at).ok()?))))
        });
        let (reader, places, columns) = (
            self.clone(),
            places.collect::<Result<Vec<_>>>()?,
            columns.to_vec(),
        );
        let batches =
            std::iter::from_fn(move || decoding(|| batches.next().transpose()).transpose());
        Ok(Box::new(batches.map(move |batch| {
            let arrays = batch.and_then(|batch| {
                let stored = places
                    .iter()
                    .map(|place| place.map(|(at, root)| (&reader.shapes[at], batch.column(root))));
                let read = |(column, stored)| {
                    let array = project(column, stored, batch.num_rows(), &reader.constants)?;
                    identity::check(column, &array, &reader.constants)?;
                    Ok(array)
                };
                columns.iter().zip(stored).map(read).collect()
            });
            arrays.map_err(|error| reader.explain(error))
        })))
    }
}
