//! The names of new data files.

use crate::store::file_name;

/// What the files of one attempt share: `icepress-<attempt>[_<order>_<level>]-<target size>-<number>.parquet`.
/// The planner reads it back to tell that rewriting them again would gain nothing.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct OutputName {
    pub attempt: String,
    /// If they are sorted, the order's fingerprint and the pass's level.
    pub sorted: Option<(u32, u8)>,
    pub target_file_size: u64,
}

impl OutputName {
    pub(crate) fn of(location: &str) -> Option<Self> {
        let (shared, _number) = file_name(location).strip_prefix("icepress-")?.rsplit_once('-')?;
        let (pass, target) = shared.rsplit_once('-')?;
        let (attempt, sorted) = match pass.split('_').collect::<Vec<_>>()[..] {
            [attempt, order, level] => (attempt, Some((u32::from_str_radix(order, 16).ok()?, level.parse().ok()?))),
            _ => (pass, None),
        };
        Some(Self { attempt: attempt.to_owned(), sorted, target_file_size: u64::from_str_radix(target, 16).ok()? })
    }

    /// A file's name, without its extension.
    pub(super) fn stem(&self, number: usize) -> String {
        let sorted = self.sorted.map(|(order, level)| format!("_{order:x}_{level}")).unwrap_or_default();
        format!("icepress-{}{sorted}-{:x}-{number:05}", self.attempt, self.target_file_size)
    }
}
