//! Reads data and delete files, of any format, as the table's columns.
//!
//! - `opener` fetches a file and gives a [`FileReader`], which is in `reader`.
//! - `source` serves a file's bytes to the decoders.
//! - `resumable` keeps a place in a column chunk, with as much memory as there is to spare.
//! - [`parquet`], `orc` and `avro` decode one format each into `batches`, and `format` chooses one.
//! - `stored_column` ties a file's columns to the table's, and `project` converts the values.
//! - `leaves` pairs the leaves of a table's column with those that a file stores.
//! - `variant` rebuilds a variant that is shredded in another way than is wanted.
//! - `identity` checks stored values against the file's partition.
//! - `nested` takes fields out of structs.
//! - `sought` tells from bounds and bloom filters where some values cannot be.
//!
//! Columns are matched by field id, never by position. Where readers are known to disagree about a
//! file's rows, the file is refused as unsupported, since a rewrite would settle the matter for
//! ever. Decoding blocks, so it must stay off the threads of the async runtime.

mod avro;
mod batches;
mod format;
mod identity;
mod leaves;
mod nested;
mod opener;
mod orc;
pub(crate) mod parquet;
mod project;
mod reader;
mod resumable;
mod sought;
mod source;
mod stored_column;
mod variant;

pub(crate) use batches::Arrays;
pub(crate) use format::is_readable;
pub(crate) use nested::{null_depths, only_leaf, within_parent};
pub(crate) use opener::Opener;
pub(crate) use reader::FileReader;
pub(crate) use resumable::ResumableCursor;
pub(crate) use sought::SoughtValues;
pub(crate) use source::Source;
pub(crate) use stored_column::ColumnResolver;
