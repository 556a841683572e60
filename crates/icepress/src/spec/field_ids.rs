//! The field ids that the Iceberg spec reserves, under "Reserved Field IDs".

/// The `file_path` column of a position delete file.
pub(crate) const DELETE_FILE_PATH_ID: i32 = 2_147_483_546;

/// The `pos` column of a position delete file.
pub(crate) const DELETE_POSITION_ID: i32 = 2_147_483_545;

/// The `_pos` metadata column, which is a row's position in its data file.
pub(crate) const ROW_POSITION_ID: i32 = 2_147_483_645;

/// The `_row_id` column of row lineage.
pub(crate) const ROW_ID: i32 = 2_147_483_540;

/// The `_last_updated_sequence_number` column of row lineage.
pub(crate) const LAST_UPDATED_SEQUENCE_NUMBER: i32 = 2_147_483_539;
