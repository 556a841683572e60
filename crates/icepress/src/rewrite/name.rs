//! The names of new data files.

use crate::store::file_name;

/// What the files of one attempt share: `icepress-<attempt>-<target size>-<number>.parquet`.
/// The planner reads it back to tell that rewriting them again would gain nothing.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct OutputName {
    pub attempt: String,
    pub target_file_size: u64,
}

impl OutputName {
    pub(crate) fn of(location: &str) -> Option<Self> {
        let (shared, _number) = file_name(location).strip_prefix("icepress-")?.rsplit_once('-')?;
        let (attempt, target) = shared.rsplit_once('-')?;
        Some(Self { attempt: attempt.to_owned(), target_file_size: u64::from_str_radix(target, 16).ok()? })
    }

    /// A file's name, without its extension.
    pub(super) fn stem(&self, number: usize) -> String {
        format!("icepress-{}-{:x}-{number:05}", self.attempt, self.target_file_size)
    }
}
