//! The ids of the fields of manifests and manifest lists.
//!
//! Each module is a struct of the Iceberg spec, and each constant has the name of a field in it.

/// The fields of a manifest's records.
pub(super) mod manifest_entry {
    pub(crate) const STATUS: i32 = 0;
    pub(crate) const SNAPSHOT_ID: i32 = 1;
    pub(crate) const DATA_FILE: i32 = 2;
    pub(crate) const SEQUENCE_NUMBER: i32 = 3;
    pub(crate) const FILE_SEQUENCE_NUMBER: i32 = 4;
}

/// The fields of an entry's `data_file`.
pub(super) mod data_file {
    pub(crate) const FILE_PATH: i32 = 100;
    pub(crate) const FILE_FORMAT: i32 = 101;
    pub(crate) const PARTITION: i32 = 102;
    pub(crate) const RECORD_COUNT: i32 = 103;
    pub(crate) const FILE_SIZE_IN_BYTES: i32 = 104;
    pub(crate) const BLOCK_SIZE_IN_BYTES: i32 = 105;
    pub(crate) const FILE_ORDINAL: i32 = 106;
    pub(crate) const SORT_COLUMNS: i32 = 107;
    pub(crate) const COLUMN_SIZES: i32 = 108;
    pub(crate) const VALUE_COUNTS: i32 = 109;
    pub(crate) const NULL_VALUE_COUNTS: i32 = 110;
    pub(crate) const LOWER_BOUNDS: i32 = 125;
    pub(crate) const UPPER_BOUNDS: i32 = 128;
    pub(crate) const KEY_METADATA: i32 = 131;
    pub(crate) const SPLIT_OFFSETS: i32 = 132;
    pub(crate) const CONTENT: i32 = 134;
    pub(crate) const EQUALITY_IDS: i32 = 135;
    pub(crate) const NAN_VALUE_COUNTS: i32 = 137;
    pub(crate) const SORT_ORDER_ID: i32 = 140;
    pub(crate) const FIRST_ROW_ID: i32 = 142;
    pub(crate) const REFERENCED_DATA_FILE: i32 = 143;
    pub(crate) const CONTENT_OFFSET: i32 = 144;
    pub(crate) const CONTENT_SIZE_IN_BYTES: i32 = 145;

    // The parts of the maps and lists above.
    pub(crate) const COLUMN_SIZES_KEY: i32 = 117;
    pub(crate) const COLUMN_SIZES_VALUE: i32 = 118;
    pub(crate) const VALUE_COUNTS_KEY: i32 = 119;
    pub(crate) const VALUE_COUNTS_VALUE: i32 = 120;
    pub(crate) const NULL_VALUE_COUNTS_KEY: i32 = 121;
    pub(crate) const NULL_VALUE_COUNTS_VALUE: i32 = 122;
    pub(crate) const LOWER_BOUNDS_KEY: i32 = 126;
    pub(crate) const LOWER_BOUNDS_VALUE: i32 = 127;
    pub(crate) const UPPER_BOUNDS_KEY: i32 = 129;
    pub(crate) const UPPER_BOUNDS_VALUE: i32 = 130;
    pub(crate) const SPLIT_OFFSETS_ELEMENT: i32 = 133;
    pub(crate) const EQUALITY_IDS_ELEMENT: i32 = 136;
    pub(crate) const NAN_VALUE_COUNTS_KEY: i32 = 138;
    pub(crate) const NAN_VALUE_COUNTS_VALUE: i32 = 139;
}

/// The fields of a manifest list's records.
pub(super) mod manifest_file {
    pub(crate) const MANIFEST_PATH: i32 = 500;
    pub(crate) const MANIFEST_LENGTH: i32 = 501;
    pub(crate) const PARTITION_SPEC_ID: i32 = 502;
    pub(crate) const ADDED_SNAPSHOT_ID: i32 = 503;
    pub(crate) const ADDED_FILES_COUNT: i32 = 504;
    pub(crate) const EXISTING_FILES_COUNT: i32 = 505;
    pub(crate) const DELETED_FILES_COUNT: i32 = 506;
    pub(crate) const PARTITIONS: i32 = 507;
    pub(crate) const ADDED_ROWS_COUNT: i32 = 512;
    pub(crate) const EXISTING_ROWS_COUNT: i32 = 513;
    pub(crate) const DELETED_ROWS_COUNT: i32 = 514;
    pub(crate) const SEQUENCE_NUMBER: i32 = 515;
    pub(crate) const MIN_SEQUENCE_NUMBER: i32 = 516;
    pub(crate) const CONTENT: i32 = 517;
    pub(crate) const KEY_METADATA: i32 = 519;
    pub(crate) const FIRST_ROW_ID: i32 = 520;

    pub(crate) const PARTITIONS_ELEMENT: i32 = 508;
}

/// The fields of each item of a `manifest_file`'s `partitions`.
pub(super) mod field_summary {
    pub(crate) const CONTAINS_NULL: i32 = 509;
    pub(crate) const LOWER_BOUND: i32 = 510;
    pub(crate) const UPPER_BOUND: i32 = 511;
    pub(crate) const CONTAINS_NAN: i32 = 518;
}
