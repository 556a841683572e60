//! The columns of a position delete file.

use iceberg::spec::PrimitiveType;

use crate::runtime::error::Result;
use crate::spec::column::Column;
use crate::spec::field_ids::{PATH_ID, POSITION_ID};

/// The path of a data file, and then the position of a deleted row in it. Both are required.
pub(super) fn columns() -> Result<[Column; 2]> {
    let is_optional = false;
    Ok([
        Column::primitive(PATH_ID, "file_path", is_optional, PrimitiveType::String)?,
        Column::primitive(POSITION_ID, "pos", is_optional, PrimitiveType::Long)?,
    ])
}
