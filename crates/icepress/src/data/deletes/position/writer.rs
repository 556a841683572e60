//! Writes the deleted positions of one data file, as a deletion vector or a position delete file.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::{Int64Array, StringArray};
use icepress_parquet::{ColumnOptions, FileMerger};
use roaring::RoaringTreemap;

use super::schema::columns;
use crate::context::Context;
use crate::data::deletes::vector;
use crate::data::write::{Encoder, delete_file_options};
use crate::runtime::error::{OrCorrupt, Result};
use crate::runtime::task::blocking;
use crate::spec::config::TableConfig;
use crate::spec::field_ids::{DELETE_FILE_PATH_ID, DELETE_POSITION_ID};
use crate::spec::location;
use crate::spec::manifest::{Content, DataFile, Metrics};
use crate::spec::parquet_types::parquet_schema;
use crate::spec::value::Value;

/// How many rows of a position delete file are encoded at a time.
const BATCH_ROWS: usize = 8192;

/// Where the positional deletes of `data` go. The name must be new.
pub(crate) fn location_for(table: &TableConfig, data: &DataFile, name: &str) -> Result<String> {
    let extension = if uses_vectors(table) {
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

/// Writes the deletes of one data file: a deletion vector, or before format version 3 a position
/// delete file. Returns the new file as a manifest describes it.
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

    let content = if uses_vectors(table) {
        let (content, blob_length) = vector::encode_file(&data.path, &positions)?;
        file.format = "PUFFIN".to_owned();
        file.content_offset = Some(vector::OFFSET);
        file.content_size = Some(blob_length);
        content
    } else {
        file.format = "PARQUET".to_owned();
        file.metrics = Some(Box::new(metrics(&data.path, &positions)));
        let options = delete_file_options(table)?;
        let data_path = data.path.clone();
        blocking(move || encode_rows(&data_path, &positions, &options)).await?
    };

    file.size = content.len() as i64;
    context.store.put(&file.path, content.into()).await?;
    Ok(file)
}

/// Whether new positional deletes are deletion vectors, of which a data file has at most one.
pub(crate) fn uses_vectors(table: &TableConfig) -> bool {
    table.format_version >= 3
}

/// The bounds of a position delete file, from which older readers learn its one data file.
fn metrics(data_path: &str, positions: &RoaringTreemap) -> Metrics {
    let bounds = |position: Option<u64>| {
        let mut bounds = vec![(DELETE_FILE_PATH_ID, Value(data_path.into()))];
        if let Some(position) = position {
            bounds.push((DELETE_POSITION_ID, Value(position.to_le_bytes().into())));
        }
        bounds
    };
    Metrics {
        lower_bounds: Some(bounds(positions.min())),
        upper_bounds: Some(bounds(positions.max())),
        ..Metrics::default()
    }
}

/// Encodes a position delete file in Parquet.
fn encode_rows(
    data_path: &str,
    positions: &RoaringTreemap,
    options: &ColumnOptions,
) -> Result<Vec<u8>> {
    let columns = columns()?;
    let path_encoder = Encoder::new(&columns[0])?;
    let position_encoder = Encoder::new(&columns[1])?;
    let mut file = FileMerger::new(parquet_schema(&columns)?, |_| options.clone()).or_corrupt()?;
    file.add_metadata("delete-type", "position".to_owned());

    let mut positions = positions.iter().map(|position| position as i64).peekable();
    while positions.peek().is_some() {
        let batch = Int64Array::from_iter_values(positions.by_ref().take(BATCH_ROWS));
        let paths = StringArray::from_iter_values(repeat_n(data_path, batch.len()));
        let (path_leaf, position_leaf) = file.columns_mut().split_at_mut(1);
        path_encoder.append(Arc::new(paths), path_leaf)?;
        position_encoder.append(Arc::new(batch), position_leaf)?;
    }

    file.finish().or_corrupt()?;
    Ok(file.take_output().concat())
}
