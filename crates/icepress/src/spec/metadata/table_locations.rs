//! Compares locations, and tells which are a table's own.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use super::Document;
use crate::runtime::error::{Error, Result};
use crate::runtime::limits::MAX_WHOLE_FILE_BYTES;
use crate::spec::config::TableConfig;
use crate::store::{Address, file_name, join, path_of};

/// The properties that name a folder in which a table keeps files.
const FOLDER_KEYS: [&str; 4] = [
    "write.data.path",
    "write.metadata.path",
    "write.object-storage.path",
    "write.folder-storage.path",
];

/// The folders in which a table keeps its files. Nothing outside them is ever deleted.
pub(crate) struct TableLocations(Vec<String>);

impl TableLocations {
    pub(crate) fn of(table: &TableConfig) -> Self {
        Self::new(&table.location, &table.properties)
    }

    /// The locations in the content of any metadata file, even that of a table that icepress cannot
    /// maintain.
    pub(crate) fn of_metadata(content: &[u8]) -> Result<Self> {
        let document = Document::parse(content, MAX_WHOLE_FILE_BYTES)?;
        let location: String = document.require("location")?;
        Ok(Self::new(&location, &document.properties()?))
    }

    fn new(location: &str, properties: &BTreeMap<String, String>) -> Self {
        let mut folders = Vec::new();
        for key in FOLDER_KEYS {
            let folder = properties.get(key).map_or("", |folder| folder.trim());
            if !folder.is_empty() {
                folders.push(folder.to_owned());
            }
        }
        folders.push(location.to_owned());
        Self(folders)
    }

    pub(crate) fn folders(&self) -> &[String] {
        &self.0
    }

    /// Refuses a state folder that lies in one of the table's folders.
    pub(crate) fn check_state_is_outside(&self, state: &str) -> Result<()> {
        if self.may_contain(&join(state, "tables")) {
            return Err(Error::refused(format!(
                "the state folder, {state}, lies inside the table's own locations: choose another"
            )));
        }
        Ok(())
    }

    /// Whether a location, as it is spelt, lies under one of the table's folders.
    pub(crate) fn contains(&self, location: &str) -> bool {
        let file = Address::of(location);
        let mut folders = self.0.iter();
        folders.any(|folder| lies_under(&file, &Address::of(folder)))
    }

    /// Whether a location lies under one of the table's folders, or could because one of the two
    /// names no Azure account. It is for guards, which must take a doubt for a yes.
    pub(crate) fn may_contain(&self, location: &str) -> bool {
        self.0.iter().any(|folder| {
            let folder = Address::of(folder);
            lies_under(&Address::of(location).moved_beside(&folder), &folder)
        })
    }

    /// A function that tells whether a file may be deleted: the file lies under one of the table's
    /// folders, and on disk no link on its way leads out again.
    pub(crate) fn ownership(&self) -> impl FnMut(&str) -> bool + '_ {
        let real_folders: Vec<PathBuf> = self
            .0
            .iter()
            .filter_map(|folder| real_path(folder))
            .collect();
        let mut checked_folders = HashMap::new();

        move |location| {
            if !self.contains(location) {
                return false;
            }
            let folder = &location[..location.len() - file_name(location).len()];
            *checked_folders
                .entry(folder.to_owned())
                .or_insert_with(|| stays_inside(folder, &real_folders))
        }
    }
}

fn lies_under(file: &Address<'_>, folder: &Address<'_>) -> bool {
    let Some(rest) = file.within(folder) else {
        return false;
    };
    // On disk, `..` leads out again.
    let leads_out = rest.split(['/', '\\']).any(|part| part == "..");
    !rest.is_empty() && !leads_out
}

/// The path of a location with every link followed, if the location exists on disk.
fn real_path(location: &str) -> Option<PathBuf> {
    path_of(location).ok()?.canonicalize().ok()
}

/// Whether following its links leaves a folder in one of `real_folders`. A folder that has no real
/// path, such as one in an object store, counts as inside.
fn stays_inside(folder: &str, real_folders: &[PathBuf]) -> bool {
    let Some(path) = real_path(folder) else {
        return true;
    };
    real_folders.iter().any(|own| path.starts_with(own))
}

/// A function that tells whether a file lies in one of these folders of other tables.
///
/// Metadata chooses its own [`TableLocations`], and so could claim a whole warehouse. A folder
/// around the table's own location tells nothing, and is passed over.
pub(crate) fn within_others(own_location: &str, folders: &[&str]) -> impl Fn(&str) -> bool + use<> {
    let location = own_location.to_owned();
    let loose_key = move |other: &str| loose_key(other, &location);
    let own_key = loose_key(own_location);
    let other_keys: HashSet<Vec<u8>> = folders
        .iter()
        .map(|folder| loose_key(folder))
        .filter(|key| !own_key.starts_with(key))
        .collect();

    move |file| {
        let key = loose_key(file);
        let mut slashes = (0..key.len()).filter(|&index| key[index] == b'/');
        slashes.any(|slash| other_keys.contains(&key[..=slash]))
    }
}

/// A location's origin and loose path, ending in a slash. The key of a folder is a prefix of the
/// keys of all that lies in it. A bucket that could be that of `own_location` counts as that.
fn loose_key(location: &str, own_location: &str) -> Vec<u8> {
    let address = Address::of(location).moved_beside(&Address::of(own_location));
    let mut key = [address.origin.as_bytes(), &address.loose_path()].join(&b'/');
    if !key.ends_with(b"/") {
        key.push(b'/');
    }
    key
}

/// Whether a file is named as a table's metadata files are.
pub(crate) fn is_metadata_file(location: &str) -> bool {
    let name = file_name(location);
    name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
}

/// Whether a metadata file is named as those of a table with no catalog are: `v12.metadata.json`.
pub(crate) fn is_path_based(location: &str) -> bool {
    file_name(location).starts_with('v')
}

/// The number in `00012-<uuid>.metadata.json` or `v12.metadata.json`.
pub(crate) fn metadata_version(location: &str) -> Option<u64> {
    let name = file_name(location).trim_start_matches('v');
    let (digits, rest) = name.split_once(['-', '.'])?;

    // A name that is only a UUID can start with eight digits. Four characters and a hyphen follow.
    let is_bare_uuid = digits.len() == 8 && rest.as_bytes().get(4) == Some(&b'-');
    if is_bare_uuid {
        return None;
    }
    let version: u32 = digits.parse().ok()?;
    Some(version.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_lies_under_a_tables_folder_is_its_own() {
        let locations = TableLocations(vec![
            "s3://lake/db/t/".to_owned(),
            "file:/lake/t".to_owned(),
        ]);
        for inside in [
            "s3a://lake/db/t/data/f",
            "s3://lake/db/t//f",
            "/lake/t/f",
            "file:///lake/t/a=..%2Fx/f",
        ] {
            assert!(locations.contains(inside), "{inside}");
        }
        for outside in [
            "s3://lake/db/t2/f",
            "s3://lake2/db/t/f",
            "gs://lake/db/t/f",
            "/lake/t/../u/f",
            "s3://lake/db/t",
            "/db/t/f",
        ] {
            assert!(!locations.contains(outside), "{outside}");
        }
    }

    #[test]
    fn spellings_that_tools_confuse_have_one_loose_path() {
        for location in [
            "s3://lake/t//a=x+y/f",
            "/t/./a%3Dx%20y/f",
            "gs://other/t/u/../a%253Dx y/f",
        ] {
            assert_eq!(
                Address::of(location).loose_path(),
                b"t/a=x y/f",
                "{location}"
            );
        }
    }

    #[test]
    fn a_location_with_no_azure_account_is_a_doubt_and_never_the_tables_own() {
        let location = "abfss://c@lake.dfs.core.windows.net/t";
        let locations = TableLocations::new(location, &BTreeMap::new());

        assert!(locations.may_contain("abfs://c/t/f"));
        assert!(!locations.contains("abfs://c/t/f"));
        assert!(!locations.may_contain("abfs://c@pond.dfs.core.windows.net/t/f"));
        assert!(within_others(location, &["abfs://c/t/inner"])(&format!(
            "{location}/inner/f"
        )));
    }
}
