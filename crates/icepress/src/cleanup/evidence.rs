//! Tells what an Iceberg writer may have left in a table's folder from what is someone else's.
//!
//! People keep streaming checkpoints, exports and other formats' metadata beside their tables, and
//! no list of those could be whole. So it is not enough that the table does not need a file: the
//! file's ending or its folder must be Iceberg's.

use crate::options::Options;
use crate::spec::config::TableConfig;
use crate::spec::metadata::table_locations::{TableLocations, is_metadata_file};
use crate::store::{Address, join};

/// The endings of the files that Iceberg writers make, apart from the table's metadata files.
const WRITERS_ENDINGS: [&str; 5] = [".parquet", ".orc", ".avro", ".puffin", ".stats"];

/// What shows, for one table, that a file is an Iceberg writer's.
pub(super) struct Evidence {
    /// The folders inside the table's location that are for its data and its metadata.
    writers_folders: Vec<String>,
    /// Whether `remove-unknown-files` is set, so that no evidence is needed.
    is_waived: bool,
}

impl Evidence {
    pub(super) fn new(table: &TableConfig, options: &Options) -> Self {
        let location = Address::of(&table.location);
        let table_locations = TableLocations::of(table);

        let mut writers_folders = Vec::new();
        for folder in table_locations.folders() {
            let address = Address::of(folder);
            let subfolder = address.within(&location);
            if subfolder.is_some_and(|name| !name.is_empty()) {
                writers_folders.push(folder.clone());
            }
        }
        writers_folders.push(join(&table.location, "data"));
        writers_folders.push(join(&table.location, "metadata"));

        Self {
            writers_folders,
            is_waived: options.remove_unknown_files == Some(true),
        }
    }

    /// Whether a file that the table does not need may be taken for an orphan.
    pub(super) fn allows(&self, location: &str) -> bool {
        self.is_waived || has_writers_ending(location) || self.is_in_writers_folder(location)
    }

    /// Below its data folder a writer makes folders for partitions. Any other folder there is
    /// someone else's.
    fn is_in_writers_folder(&self, location: &str) -> bool {
        let file = Address::of(location);
        for folder in &self.writers_folders {
            if let Some(relative_path) = file.within(&Address::of(folder))
                && has_only_partition_folders(relative_path)
            {
                return true;
            }
        }
        false
    }
}

fn has_writers_ending(location: &str) -> bool {
    is_metadata_file(location)
        || WRITERS_ENDINGS
            .iter()
            .any(|ending| location.ends_with(ending))
}

/// Whether each folder of a path, if it has any, is named like `day=2026-01-01`.
fn has_only_partition_folders(relative_path: &str) -> bool {
    match relative_path.rsplit_once('/') {
        Some((folders, _file)) => folders.split('/').all(|folder| folder.contains('=')),
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::samples::{history, options};

    fn allows(data_path: &str, pairs: &[(&str, &str)], name: &str) -> bool {
        let table = history([], json!({"properties": {"write.data.path": data_path}}));
        Evidence::new(&table.config, &options(pairs)).allows(&format!("/t/{name}"))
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
