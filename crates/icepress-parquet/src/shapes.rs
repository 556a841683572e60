//! The shapes of the Thrift structs in a footer and a column index.
//!
//! A struct's fields are listed in the order of their ids, from 1. The comments give their names in
//! the format's `parquet.thrift`.

use crate::thrift::Shape::{self, Any, Binary, Bool, Byte, Double, List, Number, Struct};

pub(crate) const FILE_METADATA_FIELDS: &[Shape] = &[
    Number,              // version
    Any,                 // schema, which is checked element by element
    Number,              // num_rows
    List(&ROW_GROUP),    // row_groups
    List(&KEY_VALUE),    // key_value_metadata
    Binary,              // created_by
    List(&COLUMN_ORDER), // column_orders
];

pub(crate) const SCHEMA_ELEMENT_FIELDS: &[Shape] = &[
    Number,       // type
    Number,       // type_length
    Number,       // repetition_type
    Binary,       // name
    Number,       // num_children
    Number,       // converted_type
    Number,       // scale
    Number,       // precision
    Number,       // field_id
    LOGICAL_TYPE, // logicalType
];

pub(crate) const COLUMN_INDEX_FIELDS: &[Shape] = &[
    List(&Bool),   // null_pages
    List(&Binary), // min_values
    List(&Binary), // max_values
    Number,        // boundary_order
    NUMBERS,       // null_counts
    NUMBERS,       // repetition_level_histograms
    NUMBERS,       // definition_level_histograms
];

const LOGICAL_TYPE: Shape = Struct(&[
    EMPTY,                     // STRING
    EMPTY,                     // MAP
    EMPTY,                     // LIST
    EMPTY,                     // ENUM
    Struct(&[Number; 2]),      // DECIMAL
    EMPTY,                     // DATE
    TIME_TYPE,                 // TIME
    TIME_TYPE,                 // TIMESTAMP
    Any,                       // reserved
    Struct(&[Byte, Bool]),     // INTEGER
    EMPTY,                     // UNKNOWN
    EMPTY,                     // JSON
    EMPTY,                     // BSON
    EMPTY,                     // UUID
    EMPTY,                     // FLOAT16
    Struct(&[Byte]),           // VARIANT
    Struct(&[Binary]),         // GEOMETRY
    Struct(&[Binary, Number]), // GEOGRAPHY
]);

const TIME_TYPE: Shape = Struct(&[
    Bool,                // isAdjustedToUTC
    Struct(&[EMPTY; 3]), // unit
]);

const ROW_GROUP: Shape = Struct(&[
    List(&COLUMN_CHUNK),   // columns
    Number,                // total_byte_size
    Number,                // num_rows
    List(&SORTING_COLUMN), // sorting_columns
    Number,                // file_offset
    Number,                // total_compressed_size
    Number,                // ordinal
]);

const COLUMN_CHUNK: Shape = Struct(&[
    Binary,          // file_path
    Number,          // file_offset
    COLUMN_METADATA, // meta_data
    Number,          // offset_index_offset
    Number,          // offset_index_length
    Number,          // column_index_offset
    Number,          // column_index_length
]);

const COLUMN_METADATA: Shape = Struct(&[
    Number,                     // type
    NUMBERS,                    // encodings
    List(&Binary),              // path_in_schema
    Number,                     // codec
    Number,                     // num_values
    Number,                     // total_uncompressed_size
    Number,                     // total_compressed_size
    List(&KEY_VALUE),           // key_value_metadata
    Number,                     // data_page_offset
    Number,                     // index_page_offset
    Number,                     // dictionary_page_offset
    STATISTICS,                 // statistics
    List(&PAGE_ENCODING_STATS), // encoding_stats
    Number,                     // bloom_filter_offset
    Number,                     // bloom_filter_length
    SIZE_STATISTICS,            // size_statistics
    GEOSPATIAL_STATISTICS,      // geospatial_statistics
]);

const STATISTICS: Shape = Struct(&[
    Binary, // max
    Binary, // min
    Number, // null_count
    Number, // distinct_count
    Binary, // max_value
    Binary, // min_value
    Bool,   // is_max_value_exact
    Bool,   // is_min_value_exact
]);

const BOUNDING_BOX: Shape = Struct(&[Double; 8]);
const COLUMN_ORDER: Shape = Struct(&[EMPTY]);
const GEOSPATIAL_STATISTICS: Shape = Struct(&[BOUNDING_BOX, NUMBERS]);
const KEY_VALUE: Shape = Struct(&[Binary; 2]);
const PAGE_ENCODING_STATS: Shape = Struct(&[Number; 3]);
const SIZE_STATISTICS: Shape = Struct(&[Number, NUMBERS, NUMBERS]);
const SORTING_COLUMN: Shape = Struct(&[Number, Bool, Bool]);

const EMPTY: Shape = Struct(&[]);
const NUMBERS: Shape = List(&Number);
