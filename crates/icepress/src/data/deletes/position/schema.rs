//! The columns of a position delete file.

use iceberg::spec::PrimitiveType;

use crate::runtime::error::Result;
use crate::spec::column::{Column, Nullability};
use crate::spec::field_ids::{DELETE_FILE_PATH_ID, DELETE_POSITION_ID};

/// The path of a data file, and then the position of a deleted row in it. Both are required.
pub(super) fn columns() -> Result<[Column; 2]> {
    Ok([
        Column::primitive(
            DELETE_FILE_PATH_ID,
            "file_path",
            Nullability::Required,
            PrimitiveType::String,
        )?,
        Column::primitive(
            DELETE_POSITION_ID,
            "pos",
            Nullability::Required,
            PrimitiveType::Long,
        )?,
    ])
}
