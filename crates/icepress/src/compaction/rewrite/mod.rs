//! Rewriting: from one chunk of a plan to new files and a result.
//!
//! A chunk is rewritten in one *part*, or in several if a deadline interrupts it. A part is one
//! *pass* over its inputs. Inputs are fetched ahead, and a finished row group is uploaded while the
//! next is built.
//!
//! Running a part:
//!
//! - [`part`] is the entry point. It runs the pass, and starts again after a bad file.
//! - [`chunk_rewriter`] holds what all the work on a part shares. That includes its [`budget`], its
//!   [`chunk_deletes`] and its [`output_locations`].
//! - [`bad_files`] remembers the files that earlier attempts could not read.
//! - [`pass`] says which rows a pass takes, and [`repartition`] where they go in a new spec.
//!
//! Reading the inputs:
//!
//! - [`input_queue`] hands a pass its inputs in order.
//! - [`opening`] checks an input, and makes an [`open_input`] of it if it is to be rewritten.
//! - [`kept_input`] deals with an input that stays in the table.
//! - [`segment`] cuts an input up, and [`segment_column`] reads one column of a piece.
//! - [`stretch`] cuts up a file that is to be decoded whole.
//! - [`row_lineage`] fills in the lineage that rows inherit from their file.
//!
//! The three kinds of pass:
//!
//! - [`bin_pack_pass`] keeps rows in their order. It merges or copies pages with [`column_merge`].
//!   [`required_columns`] lets it keep more of them as they are.
//! - [`sort_pass`] sorts the rows. Its [`sort_loader`] takes them in with their [`sort_keys`], or
//!   leaves them in a [`presorted`] input. For a z-order it first takes a [`z_order_sample`]. What
//!   a deadline keeps it from writing is [`unwritten`].
//! - [`conversion_pass`] rewrites no data file. It turns equality deletes into position deletes.
//!
//! Writing the outputs:
//!
//! - [`shreddings`] chooses how they shred variants.
//! - [`output_writer`] decides where row groups and files end, and [`uploader`] stores them.
//! - [`verify`] reads them back, if the option of that name is set.
//!
//! Invariants:
//!
//! - A part records where each row that it wrote came from, and how many deleted rows it passed
//!   over, so that the commit can account for every row of every input.
//! - An input that cannot be rewritten exactly stays in the table, and the part says why.
//! - Each attempt writes under new names. If it fails, it deletes what it wrote and nothing else.
//! - Every part does some work, however late it starts.

mod bad_files;
mod bin_pack_pass;
mod budget;
mod chunk_deletes;
mod chunk_rewriter;
mod column_merge;
mod conversion_pass;
mod input_queue;
mod kept_input;
mod open_input;
mod opening;
mod output_locations;
mod output_writer;
mod part;
mod pass;
mod presorted;
mod repartition;
mod required_columns;
mod row_lineage;
mod segment;
mod segment_column;
mod shreddings;
mod sort_keys;
mod sort_loader;
mod sort_pass;
mod stretch;
mod unwritten;
mod uploader;
pub(crate) mod verify;
mod z_order_sample;

pub(crate) use budget::Budget;
pub(crate) use part::{PartStart, rewrite_part};
