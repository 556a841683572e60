//! Expressions that people type: [`sql`] parses them, and a [`filter`] chooses files by one.

pub(crate) mod filter;
pub(crate) mod sql;
