//! The rows of a table: [`read`] decodes data files, [`write`] encodes new ones, and [`deletes`]
//! tells which rows the delete files remove.

pub(crate) mod deletes;
pub(crate) mod read;
pub(crate) mod write;
