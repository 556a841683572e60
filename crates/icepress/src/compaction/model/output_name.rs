//! The names of new data files.

use crate::store::file_name;

/// What the files of one attempt share: `icepress-<attempt>[_<order>_<level>_<family>]-<target size>-<number>.parquet`.
/// The planner reads it back to tell that rewriting them again would gain nothing.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct OutputName {
    pub attempt: String,
    pub sorted: Option<Sorted>,
    pub target_file_size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sorted {
    /// The order's fingerprint.
    pub order: u32,
    /// One above the lowest level of the pass's inputs. A raw file's is zero.
    pub level: u8,
    /// Files of one family never count as overlapping. A pass starts its own, unless it joins another.
    pub family: u32,
}

impl OutputName {
    pub(crate) fn of(location: &str) -> Option<Self> {
        let (shared, _number) = file_name(location)
            .strip_prefix("icepress-")?
            .rsplit_once('-')?;
        let (pass, target) = shared.rsplit_once('-')?;
        let (attempt, sorted) = match pass.split('_').collect::<Vec<_>>()[..] {
            [attempt, order, level, family] => {
                let [order, family] =
                    [order, family].map(|number| u32::from_str_radix(number, 16).ok());
                (
                    attempt,
                    Some(Sorted {
                        order: order?,
                        level: level.parse().ok()?,
                        family: family?,
                    }),
                )
            }
            _ => (pass, None),
        };
        Some(Self {
            attempt: attempt.to_owned(),
            sorted,
            target_file_size: u64::from_str_radix(target, 16).ok()?,
        })
    }

    /// A file's name, without its extension.
    pub(crate) fn stem(&self, number: usize) -> String {
        let sorted = self
            .sorted
            .map(
                |Sorted {
                     order,
                     level,
                     family,
                 }| format!("_{order:x}_{level}_{family:x}"),
            )
            .unwrap_or_default();
        format!(
            "icepress-{}{sorted}-{:x}-{number:05}",
            self.attempt, self.target_file_size
        )
    }
}
