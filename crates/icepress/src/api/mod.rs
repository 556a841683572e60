//! What programs call: a [`Table`], its compaction in [`distributed`] pieces, and a table to try
//! them on.

mod demo;
pub mod distributed;
mod table;

pub use demo::create_demo_table;
pub use table::Table;
