//! How a table's Parquet files are laid out, encoded and described.
//!
//! - `layout` gathers the columns and the settings of new data files.
//! - `options` and `column_switch` read the table properties that say how columns are encoded.
//! - `encoder` turns Arrow arrays into pages.
//! - `leaves` appends rows to the leaves of a column, within a limit on their memory.
//! - `metrics_config` decides which metrics each column gets, and `metrics` fills them in.
//!
//! Every value reaches a file through the page merge of `icepress-parquet`, which alone keeps
//! dictionaries and statistics.

mod column_switch;
mod encoder;
mod layout;
mod leaves;
mod metrics;
mod metrics_config;
mod options;

pub(crate) use encoder::Encoder;
pub(crate) use layout::Layout;
pub(crate) use leaves::{Leaves, OutputColumn, WorkingMemory};
pub(crate) use options::{data_file_options, delete_file_options};
