//! Tells what an Iceberg writer may have left in a table's folder from what belongs to someone else.
//!
//! People keep streaming checkpoints, exports and other formats' metadata beside their tables, and no list of those
//! could be whole. So it is not enough that the table does not need a file: its ending or its folder must be Iceberg's.

use crate::options::Options;
use crate::report::SkipReason;
use crate::spec::config::TableConfig;
use crate::spec::metadata::table_locations::{TableLocations, is_metadata_file};
use crate::store::{Address, join};

/// The reason and the detail under which a report lists the files that stay.
pub(super) const UNKNOWN_FILE: (SkipReason, &str) = (
    SkipReason::UnknownFile,
    "neither its ending nor its folder is an Iceberg writer's; remove-unknown-files deletes it too",
);

const ENDINGS: [&str; 5] = [".parquet", ".orc", ".avro", ".puffin", ".stats"];

pub(super) struct Evidence {
    /// The folders inside the table's location that are for its data and its metadata.
    folders: Vec<String>,
    is_waived: bool,
}

impl Evidence {
    pub(super) fn new(table: &TableConfig, options: &Options) -> Self {
        let location = Address::of(&table.location);
        let mut folders = TableLocations::of(table).folders().to_vec();
        folders.retain(|folder| {
            Address::of(folder)
                .within(&location)
                .is_some_and(|rest| !rest.is_empty())
        });
        folders.extend(["data", "metadata"].map(|name| join(&table.location, name)));
        Self {
            folders,
            is_waived: options.remove_unknown_files == Some(true),
        }
    }

    /// Whether a file that the table does not need may be taken for an orphan.
    pub(super) fn allows(&self, location: &str) -> bool {
        let has_ending =
            is_metadata_file(location) || ENDINGS.iter().any(|ending| location.ends_with(ending));
        self.is_waived || has_ending || self.is_in_writers_folder(location)
    }

    /// Below its data folder a writer makes folders for partitions. Any other there is someone else's.
    fn is_in_writers_folder(&self, location: &str) -> bool {
        let file = Address::of(location);
        let is_under_partitions =
            |rest: &str| rest.rsplit('/').skip(1).all(|folder| folder.contains('='));
        self.folders.iter().any(|folder| {
            file.within(&Address::of(folder))
                .is_some_and(is_under_partitions)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::samples::{history, options};

    fn allows(data_path: &str, pairs: &[(&str, &str)], name: &str) -> bool {
        let table = history([], json!({"properties": {"write.data.path": data_path}}));
        Evidence::new(&table.definition, &options(pairs)).allows(&format!("/t/{name}"))
    }

    #[test]
    fn an_ending_or_a_writers_folder_is_evidence() {
        for name in [
            "a=1/f.parquet",
            "x/v3.metadata.json",
            "data/000000_0",
            "data/a=1/b=2/f",
            "metadata/f",
            "rows/f",
        ] {
            assert!(allows("/t/rows", &[], name), "{name}");
        }
    }

    #[test]
    fn anything_else_stays_unless_the_option_says_otherwise() {
        for name in [
            "checkpoint/metadata",
            "data/checkpoint/offsets/0",
            "README.md",
            "database/f",
            "a=1/f.csv",
        ] {
            assert!(!allows("/t/", &[], name), "{name}");
            assert!(
                allows("/t/", &[("remove-unknown-files", "true")], name),
                "{name}"
            );
        }
    }
}
