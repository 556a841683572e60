//! Reads and writes positional deletes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, StringArray};
use iceberg::spec::PrimitiveType;
use icepress_parquet::FileMerger;
use roaring::RoaringTreemap;

use super::vector;
use crate::context::Context;
use crate::data::read::{ColumnResolver, FileReader, Opener};
use crate::data::write::{self, Encoder};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::limits::{self, MAX_WHOLE_FILE_BYTES};
use crate::runtime::task::{Lookahead, blocking};
use crate::spec::column::{Column, parquet_schema};
use crate::spec::config::TableConfig;
use crate::spec::field_ids::{PATH_ID, POSITION_ID};
use crate::spec::location;
use crate::spec::manifest::{Content, DataFile, ManifestEntry, Metrics};
use crate::spec::value::Value;

const WHOLE_FILE_BYTES: u64 = 8 << 20;

/// Every data file that a delete file names, with its deleted positions if they were wanted.
pub(crate) type Named = HashMap<String, RoaringTreemap>;

/// Reads positional deletes, keeping the positions of some data files.
#[derive(Clone)]
pub(crate) struct PositionReader {
    opener: Opener,
    wanted: Arc<HashSet<String>>,
}

/// The positional deletes that have been read so far.
pub(crate) struct PositionCache {
    reader: PositionReader,
    read: HashMap<(String, Option<i64>), Named>,
}

impl PositionReader {
    pub(crate) fn new(
        context: &Context,
        table: Arc<TableConfig>,
        wanted: HashSet<String>,
    ) -> Result<Self> {
        let hints = Arc::new(ColumnResolver::by_name(&columns()?));
        Ok(Self {
            opener: Opener {
                store: context.store.clone(),
                table,
                hints,
                whole_file_bytes: WHOLE_FILE_BYTES,
            },
            wanted: wanted.into(),
        })
    }

    /// Reads several files at once, and gives their contents in order.
    pub(crate) fn read_all<'a>(
        &self,
        files: impl Iterator<Item = &'a DataFile>,
    ) -> Lookahead<Named> {
        let fetch = |file: &DataFile| {
            let bytes = file.own_bytes().min(WHOLE_FILE_BYTES);
            (bytes, Box::pin(self.clone().read(file.clone())) as _)
        };
        Lookahead::new(
            files.map(fetch).collect::<Vec<_>>().into_iter(),
            2 * WHOLE_FILE_BYTES,
        )
    }

    async fn read(self, file: DataFile) -> Result<Named> {
        if file.is_deletion_vector() {
            return self
                .read_vector(&file)
                .await
                .map_err(|error| error.in_file(&file.path));
        }
        self.opener
            .with(&file, move |reader| read_rows(&reader, &self.wanted))
            .await
    }

    async fn read_vector(&self, file: &DataFile) -> Result<Named> {
        let (Some(target), Some(offset @ 0..), Some(length @ 0..)) = (
            file.referenced_data_file(),
            file.content_offset,
            file.content_size,
        ) else {
            return Err(Error::corrupt(format!(
                "{}: a deletion vector's entry lacks its data file, offset or length",
                file.path
            )));
        };
        limits::check(
            "a deletion vector's size",
            length as u64,
            MAX_WHOLE_FILE_BYTES,
        )?;
        let blob = self
            .opener
            .store
            .get_range(&file.path, offset as u64..offset as u64 + length as u64)
            .await?;
        let positions = vector::decode(&blob)?;
        if positions.len() != file.rows() {
            return Err(Error::corrupt(format!(
                "{}: a deletion vector has {} positions, and its manifest says {}",
                file.path,
                positions.len(),
                file.record_count
            )));
        }
        Ok([(target.to_owned(), positions)].into())
    }
}

impl PositionCache {
    pub(crate) fn new(reader: PositionReader) -> Self {
        Self {
            reader,
            read: HashMap::new(),
        }
    }

    pub(crate) async fn load(&mut self, deletes: &[&ManifestEntry]) -> Result<()> {
        let mut seen = HashSet::new();
        let unread: Vec<_> = deletes
            .iter()
            .filter(|delete| self.get(delete).is_none() && seen.insert(delete.file.id()))
            .map(|delete| &delete.file)
            .collect();
        let mut contents = self.reader.read_all(unread.iter().copied());
        for file in unread {
            self.read.extend(
                contents
                    .next()
                    .await?
                    .map(|named| ((file.path.clone(), file.content_offset), named)),
            );
        }
        Ok(())
    }

    pub(crate) fn get(&self, delete: &ManifestEntry) -> Option<&Named> {
        self.read
            .get(&(delete.file.path.clone(), delete.file.content_offset))
    }

    /// The positions that these deletes remove from one of the wanted data files.
    pub(crate) async fn positions(
        &mut self,
        deletes: &[&ManifestEntry],
        data_path: &str,
    ) -> Result<RoaringTreemap> {
        self.load(deletes).await?;
        Ok(deletes
            .iter()
            .filter_map(|delete| self.get(delete)?.get(data_path))
            .fold(RoaringTreemap::new(), |all, more| all | more))
    }
}

/// Where the positional deletes of `data` go. The name must be new.
pub(crate) fn location_for(table: &TableConfig, data: &DataFile, name: &str) -> Result<String> {
    let extension = if table.format_version >= 3 {
        "puffin"
    } else {
        "parquet"
    };
    location::of_data(
        table,
        data.partition.spec_id,
        &data.partition.values,
        &format!("{name}-deletes.{extension}"),
    )
}

/// Writes the deletes of one data file: a vector, or before version 3 a position delete file.
pub(crate) async fn write(
    context: &Context,
    table: &TableConfig,
    data: &DataFile,
    positions: RoaringTreemap,
    path: String,
) -> Result<DataFile> {
    let mut file = DataFile {
        content: Content::PositionDeletes,
        path,
        partition: data.partition.clone(),
        record_count: positions.len() as i64,
        referenced_data_file: Some(data.path.clone()),
        ..DataFile::default()
    };
    let content = if table.format_version >= 3 {
        let (content, length) = vector::encode_file(&data.path, &positions)?;
        (file.format, file.content_offset, file.content_size) =
            ("PUFFIN".to_owned(), Some(vector::OFFSET), Some(length));
        content
    } else {
        // Older readers learn the one data file from these bounds.
        let bounds = |position: Option<u64>| {
            let position =
                position.map(|position| (POSITION_ID, Value(position.to_le_bytes().into())));
            Some(
                [(PATH_ID, Value(data.path.clone().into_bytes()))]
                    .into_iter()
                    .chain(position)
                    .collect(),
            )
        };
        file.metrics = Some(Box::new(Metrics {
            lower_bounds: bounds(positions.min()),
            upper_bounds: bounds(positions.max()),
            ..Metrics::default()
        }));
        file.format = "PARQUET".to_owned();
        let (options, data_path) = (write::delete_file_options(table)?, data.path.clone());
        blocking(move || encode_rows(&data_path, &positions, &options)).await?
    };
    file.size = content.len() as i64;
    context.store.put(&file.path, content.into()).await?;
    Ok(file)
}

fn columns() -> Result<[Column; 2]> {
    Ok([
        Column::primitive(PATH_ID, "file_path", false, PrimitiveType::String)?,
        Column::primitive(POSITION_ID, "pos", false, PrimitiveType::Long)?,
    ])
}

fn read_rows(reader: &Arc<FileReader>, wanted: &HashSet<String>) -> Result<Named> {
    let mut named = Named::new();
    for arrays in reader.read(&columns()?)? {
        let arrays = arrays?;
        let (paths, positions) = (
            arrays[0].as_string::<i32>(),
            arrays[1].as_primitive::<Int64Type>().values(),
        );
        if arrays.iter().any(|array| array.null_count() > 0)
            || positions.iter().any(|&position| position < 0)
        {
            return Err(Error::corrupt("a position delete is null or negative"));
        }
        let mut start = 0;
        while start < positions.len() {
            let path = paths.value(start);
            let end = (start..positions.len())
                .find(|&row| paths.value(row) != path)
                .unwrap_or(positions.len());
            let deleted = named.entry(path.to_owned()).or_default();
            if wanted.contains(path) {
                deleted.extend(
                    positions[start..end]
                        .iter()
                        .map(|&position| position as u64),
                );
            }
            start = end;
        }
    }
    Ok(named)
}

fn encode_rows(
    data_path: &str,
    positions: &RoaringTreemap,
    options: &icepress_parquet::ColumnOptions,
) -> Result<Vec<u8>> {
    let columns = columns()?;
    let encoders = columns
        .iter()
        .map(Encoder::new)
        .collect::<Result<Vec<_>>>()?;
    let mut file = FileMerger::new(parquet_schema(&columns)?, |_| options.clone()).or_corrupt()?;
    file.add_metadata("delete-type", "position".to_owned());
    let mut positions = positions.iter().map(|position| position as i64).peekable();
    while positions.peek().is_some() {
        let batch = Int64Array::from_iter_values(positions.by_ref().take(8192));
        let paths = StringArray::from_iter_values(std::iter::repeat_n(data_path, batch.len()));
        for (at, array) in [Arc::new(paths) as ArrayRef, Arc::new(batch)]
            .into_iter()
            .enumerate()
        {
            encoders[at].append(array, &mut file.columns_mut()[at..=at])?;
        }
    }
    file.finish().or_corrupt()?;
    Ok(file.take_output().concat())
}
