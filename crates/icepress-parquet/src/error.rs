//! Reports a damaged input. The crate's errors are those of the `parquet` crate.

use parquet::errors::{ParquetError, Result};

/// Fails with `message`.
#[cold]
pub(crate) fn damaged<T>(message: &str) -> Result<T> {
    Err(ParquetError::General(message.to_owned()))
}
