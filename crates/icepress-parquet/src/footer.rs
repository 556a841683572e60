//! Reads footers and page indexes.
//!
//! The `parquet` crate reserves memory for whatever length a list claims, and follows a schema to any
//! depth. Either can end the process, so the bytes are walked here first.

use std::slice;

use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader;
use parquet::file::reader::ChunkReader;

use crate::limits::{MAX_FOOTER_BYTES, MAX_ROW_GROUP_ROWS, MAX_SCHEMA_DEPTH, check};
use crate::thrift::Reader;
use crate::thrift::Shape::{self, Any, Binary, Byte, Double, Flag, List, Number, Struct};
use crate::{Result, damaged};

const EMPTY: Shape = Struct(&[]);
const TIME: Shape = Struct(&[Flag, Struct(&[EMPTY; 3])]);
#[rustfmt::skip]
const LOGICAL_TYPE: Shape = Struct(&[
    EMPTY, EMPTY, EMPTY, EMPTY, Struct(&[Number; 2]), EMPTY, TIME, TIME, Any, Struct(&[Byte, Flag]),
    EMPTY, EMPTY, EMPTY, EMPTY, EMPTY, Struct(&[Byte]), Struct(&[Binary]), Struct(&[Binary, Number]),
]);
const SCHEMA_ELEMENT: &[Shape] = &[
    Number,
    Number,
    Number,
    Binary,
    Number,
    Number,
    Number,
    Number,
    Number,
    LOGICAL_TYPE,
];
const KEY_VALUES: Shape = List(&Struct(&[Binary; 2]));
const NUMBERS: Shape = List(&Number);
#[rustfmt::skip]
const COLUMN: Shape = Struct(&[
    Number, NUMBERS, List(&Binary), Number, Number, Number, Number, KEY_VALUES, Number, Number, Number,
    Struct(&[Binary, Binary, Number, Number, Binary, Binary, Flag, Flag]), List(&Struct(&[Number; 3])),
    Number, Number, Struct(&[Number, NUMBERS, NUMBERS]), Struct(&[Struct(&[Double; 8]), NUMBERS]),
]);
const CHUNK: Shape = Struct(&[Binary, Number, COLUMN, Number, Number, Number, Number]);
const ROW_GROUP: Shape = Struct(&[
    List(&CHUNK),
    Number,
    Number,
    List(&Struct(&[Number, Flag, Flag])),
    Number,
    Number,
    Number,
]);
const FOOTER: &[Shape] = &[
    Number,
    Any,
    Number,
    List(&ROW_GROUP),
    KEY_VALUES,
    Binary,
    List(&Struct(&[EMPTY])),
];
const COLUMN_INDEX: &[Shape] = &[
    List(&Flag),
    List(&Binary),
    List(&Binary),
    Number,
    NUMBERS,
    NUMBERS,
    NUMBERS,
];
const LIST: u8 = 9;

/// Parses a footer, without the eight bytes that follow it. Only a copy needs its statistics.
pub fn read_footer(bytes: &[u8], with_statistics: bool) -> Result<ParquetMetaData> {
    check("the footer's size", bytes.len(), MAX_FOOTER_BYTES)?;
    Reader { rest: bytes }.fields(|reader, id, kind| match (id, kind) {
        (2, LIST) => pass_schema(reader),
        (2, _) => damaged("the footer has no schema"),
        _ => reader.pass(kind, Shape::of_field(FOOTER, id)),
    })?;
    let policy = if with_statistics {
        ParquetStatisticsPolicy::KeepAll
    } else {
        ParquetStatisticsPolicy::SkipAll
    };
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(policy.clone())
        .with_encoding_stats_as_mask(false)
        .with_encoding_stats_policy(policy)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let footer = without_zero_offsets(ParquetMetaDataReader::decode_metadata_with_options(
        bytes,
        Some(&options),
    )?)?;
    for group in footer.row_groups() {
        check(
            "a row group's row count",
            group.num_rows() as usize,
            MAX_ROW_GROUP_ROWS,
        )?;
        for chunk in group.columns() {
            let start = chunk
                .dictionary_page_offset()
                .unwrap_or(chunk.data_page_offset());
            if [start, chunk.compressed_size(), chunk.num_values()]
                .iter()
                .any(|&number| number < 0)
            {
                return damaged("the footer gives a negative offset or size");
            }
        }
    }
    Ok(footer)
}

/// Some writers give a chunk that has no dictionary a `dictionary_page_offset` of 0, where no page can be.
fn without_zero_offsets(footer: ParquetMetaData) -> Result<ParquetMetaData> {
    let has_zero = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    if !footer
        .row_groups()
        .iter()
        .any(|group| group.columns().iter().any(has_zero))
    {
        return Ok(footer);
    }
    let mut footer = footer.into_builder();
    let mut groups = footer.take_row_groups();
    for chunk in groups
        .iter_mut()
        .flat_map(|group| group.columns_mut())
        .filter(|chunk| has_zero(chunk))
    {
        *chunk = chunk
            .clone()
            .into_builder()
            .set_dictionary_page_offset(None)
            .build()?;
    }
    Ok(footer.set_row_groups(groups).build())
}

/// A chunk's column index, if it has one for so many pages.
pub(crate) fn column_index<R: ChunkReader>(
    file: &R,
    chunk: &ColumnChunkMetaData,
    pages: usize,
) -> Result<Option<ColumnIndexMetaData>> {
    let Some(bytes) = fetch(
        file,
        chunk.column_index_offset(),
        chunk.column_index_length(),
    )?
    else {
        return Ok(None);
    };
    let (mut reader, mut fits) = (Reader { rest: &bytes }, true);
    reader.fields(|reader, id, kind| {
        let length = (kind == LIST)
            .then(|| Reader { rest: reader.rest }.list())
            .transpose()?
            .map(|list| list.0);
        let levels = |max: i16| length == Some(0) || length == Some(pages * (max as usize + 1));
        fits &= match id {
            1..=3 | 5 => length == Some(pages),
            6 => levels(chunk.column_descr().max_rep_level()),
            7 => levels(chunk.column_descr().max_def_level()),
            _ => true,
        };
        reader.pass(kind, Shape::of_field(COLUMN_INDEX, id))
    })?;
    if !fits {
        return damaged("a column index does not match its pages");
    }
    #[expect(deprecated, reason = "nothing else reads the index of one chunk")]
    Ok(
        index_reader::read_columns_indexes(file, slice::from_ref(chunk))?
            .and_then(|mut indexes| indexes.pop()),
    )
}

/// The offset, size and first row of each page, if the chunk has an offset index.
pub(crate) fn offset_index<R: ChunkReader>(
    file: &R,
    chunk: &ColumnChunkMetaData,
) -> Result<Option<Vec<[i64; 3]>>> {
    let Some(bytes) = fetch(
        file,
        chunk.offset_index_offset(),
        chunk.offset_index_length(),
    )?
    else {
        return Ok(None);
    };
    let mut pages = Vec::new();
    Reader { rest: &bytes }.fields(|reader, id, kind| match (id, kind) {
        (1, LIST) => (0..reader.list()?.0).try_for_each(|_| {
            let [_, offset, size, first_row] =
                reader.numbers(|reader, _, kind| reader.pass(kind, Any))?;
            pages.push([offset, size, first_row].map(|number| number.unwrap_or(-1)));
            Ok(())
        }),
        _ => reader.pass(kind, Any),
    })?;
    Ok(Some(pages))
}

/// Reads what the footer points to, if it points to anything.
pub(crate) fn fetch<R: ChunkReader>(
    file: &R,
    offset: Option<i64>,
    length: Option<i32>,
) -> Result<Option<bytes::Bytes>> {
    match offset.zip(length) {
        None => Ok(None),
        Some((offset @ 0.., length @ 0..)) if offset as u64 + length as u64 <= file.len() => {
            file.get_bytes(offset as u64, length as usize).map(Some)
        }
        Some(_) => damaged("the footer places an index or a bloom filter outside the file"),
    }
}

/// A schema is its tree in depth-first order, each element with the number of its children.
fn pass_schema(reader: &mut Reader<'_>) -> Result<()> {
    let (elements, mut children_left) = (reader.list()?.0, Vec::<usize>::new());
    for later in (0..elements).rev() {
        let mut children = 0;
        reader.fields(|reader, id, kind| {
            if id == 5 {
                children = Reader { rest: reader.rest }.number()? as usize;
            }
            reader.pass(kind, Shape::of_field(SCHEMA_ELEMENT, id))
        })?;
        if children > later {
            return damaged("a group of the schema has more children than the schema has");
        }
        while children_left.pop_if(|left| *left == 0).is_some() {}
        children_left
            .last_mut()
            .into_iter()
            .for_each(|left| *left -= 1);
        children_left.push(children);
        check("the schema's depth", children_left.len(), MAX_SCHEMA_DEPTH)?;
    }
    Ok(())
}
