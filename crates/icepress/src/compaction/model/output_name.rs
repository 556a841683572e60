//! The names of new data files.
//!
//! ```text
//! icepress-<attempt>-<target size>-<number>.parquet
//! icepress-<attempt>_<order>_<level>_<family>-<target size>-<number>.parquet
//! ```
//!
//! The second form is for sorted files. The order, the family and the target size are hexadecimal.
//! In the files of a partition's last merge, the attempt is followed by `-last`. In recompressed
//! files it is followed by `-cold`, which comes before any `-last`.

use crate::store::file_name;

const LAST_MERGE_MARK: &str = "-last";
const COLD_MARK: &str = "-cold";

/// What the names of one attempt's files share. The planner reads it back, to tell that rewriting
/// the files again would gain nothing.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct OutputName {
    pub attempt: String,
    pub sorted: Option<Sorted>,
    pub target_file_size: u64,
}

/// What a file's name records about the sort that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sorted {
    /// The order's fingerprint.
    pub order: u32,
    /// One above the lowest level of the pass's inputs. The level of an unsorted file is zero.
    pub level: u8,
    /// Files of one family never count as overlapping. A pass starts its own family, unless it
    /// joins another.
    pub family: u32,
}

impl OutputName {
    /// Reads the name of the file at a location. Returns `None` if it is not a name of icepress's.
    pub(crate) fn of(location: &str) -> Option<Self> {
        let name = file_name(location).strip_prefix("icepress-")?;
        let (shared, _number) = name.rsplit_once('-')?;
        let (pass, target_file_size) = shared.rsplit_once('-')?;
        let target_file_size = u64::from_str_radix(target_file_size, 16).ok()?;

        let words: Vec<&str> = pass.split('_').collect();
        let [attempt, order, level, family] = words[..] else {
            return Some(Self {
                attempt: pass.to_owned(),
                sorted: None,
                target_file_size,
            });
        };

        let sorted = Sorted {
            order: u32::from_str_radix(order, 16).ok()?,
            level: level.parse().ok()?,
            family: u32::from_str_radix(family, 16).ok()?,
        };
        Some(Self {
            attempt: attempt.to_owned(),
            sorted: Some(sorted),
            target_file_size,
        })
    }

    /// Marks the name as that of the files of a partition's last merge.
    pub(crate) fn mark_as_last_merge(&mut self) {
        self.attempt.push_str(LAST_MERGE_MARK);
    }

    pub(crate) fn is_of_last_merge(&self) -> bool {
        self.attempt.ends_with(LAST_MERGE_MARK)
    }

    /// Marks the name as that of recompressed files. This must come before any other mark.
    pub(crate) fn mark_as_cold(&mut self) {
        self.attempt.push_str(COLD_MARK);
    }

    /// Whether the file at a location was written by recompression.
    pub(crate) fn is_cold(location: &str) -> bool {
        Self::of(location).is_some_and(|name| name.attempt.contains(COLD_MARK))
    }

    /// The name of the attempt's file with this number, without an extension.
    pub(crate) fn stem(&self, number: usize) -> String {
        let sorted = match self.sorted {
            Some(sorted) => format!("_{:x}_{}_{:x}", sorted.order, sorted.level, sorted.family),
            None => String::new(),
        };
        format!(
            "icepress-{}{sorted}-{:x}-{number:05}",
            self.attempt, self.target_file_size
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_spelt(name: OutputName, number: usize, stem: &str) {
        assert_eq!(name.stem(number), stem);
        let location = format!("s3://bucket/t/data/day=2026-01-01/{stem}.parquet");
        assert_eq!(OutputName::of(&location), Some(name));
    }

    #[test]
    fn an_unsorted_name_has_the_attempt_and_the_target_size() {
        let name = OutputName {
            attempt: "12ab-34cd".to_owned(),
            sorted: None,
            target_file_size: 512 << 20,
        };
        assert_spelt(name, 7, "icepress-12ab-34cd-20000000-00007");
    }

    #[test]
    fn a_sorted_name_also_has_the_order_the_level_and_the_family() {
        let name = OutputName {
            attempt: "12ab".to_owned(),
            sorted: Some(Sorted {
                order: 0xbeef,
                level: 10,
                family: 255,
            }),
            target_file_size: 1000,
        };
        assert_spelt(name, 123_456, "icepress-12ab_beef_10_ff-3e8-123456");
    }

    #[test]
    fn other_names_are_not_read() {
        for location in [
            "/t/00000-0-12ab-00001.parquet",
            "/t/icepress-12ab-3e8-00000/data.parquet",
            "/t/icepress-00000.parquet",
            "/t/icepress-12ab-large-00000.parquet",
            "/t/icepress-12ab_beef_256_ff-3e8-00000.parquet",
        ] {
            assert_eq!(OutputName::of(location), None, "{location}");
        }
    }
}
