//! Compares locations, and tells which are a table's own.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Document;
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;
use crate::store::{Address, file_name, join, path_of};

/// The folders in which a table keeps its files. Nothing outside them is ever deleted.
pub(crate) struct TableLocations(Vec<String>);

impl TableLocations {
    pub(crate) fn of(table: &TableConfig) -> Self {
        Self::new(&table.location, &table.properties)
    }

    /// The home of any table, even one that icepress cannot maintain.
    pub(crate) fn of_metadata(content: &[u8]) -> Result<Self> {
        let document = Document::parse(content)?;
        Ok(Self::new(
            &document.require::<String>("location")?,
            &document.properties()?,
        ))
    }

    fn new(location: &str, properties: &BTreeMap<String, String>) -> Self {
        let keys = [
            "write.data.path",
            "write.metadata.path",
            "write.object-storage.path",
            "write.folder-storage.path",
        ];
        let configured = keys
            .iter()
            .filter_map(|key| properties.get(*key))
            .map(|folder| folder.trim());
        Self(
            configured
                .filter(|folder| !folder.is_empty())
                .chain([location])
                .map(str::to_owned)
                .collect(),
        )
    }

    pub(crate) fn folders(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn check_state_is_outside(&self, state: &str) -> Result<()> {
        match self.contains(&join(state, "tables")) {
            true => Err(Error::refused(format!(
                "the state folder, {state}, lies inside the table's own locations: choose another"
            ))),
            false => Ok(()),
        }
    }

    pub(crate) fn contains(&self, location: &str) -> bool {
        let file = Address::of(location);
        // On disk, `..` leads out again.
        let is_direct =
            |rest: &str| !rest.is_empty() && !rest.split(['/', '\\']).any(|part| part == "..");
        self.0
            .iter()
            .any(|folder| file.within(&Address::of(folder)).is_some_and(is_direct))
    }

    /// Tells whether a file may be deleted: it is contained, and on disk no link on its way leads out again.
    pub(crate) fn ownership(&self) -> impl FnMut(&str) -> bool + '_ {
        let on_disk = |location: &str| path_of(location).ok()?.canonicalize().ok();
        let (real, mut known) = (
            self.0
                .iter()
                .filter_map(|folder| on_disk(folder))
                .collect::<Vec<_>>(),
            HashMap::new(),
        );
        move |location| {
            let folder = &location[..location.len() - file_name(location).len()];
            let stays_inside = || {
                on_disk(folder).is_none_or(|path| real.iter().any(|home| path.starts_with(home)))
            };
            self.contains(location) && *known.entry(folder.to_owned()).or_insert_with(stays_inside)
        }
    }
}

/// Tells whether a file lies in one of these folders of other tables. Metadata chooses its own [`TableLocations`], and so
/// could claim a whole warehouse. A folder around the table's own `location` tells nothing, and is passed over.
pub(crate) fn within_others(location: &str, folders: &[&str]) -> impl Fn(&str) -> bool + use<> {
    let key = |location: &str| {
        let address = Address::of(location);
        let mut key = [address.origin.as_bytes(), &address.loose_path()].join(&b'/');
        key.extend((key.last() != Some(&b'/')).then_some(b'/'));
        key
    };
    let ours = key(location);
    let theirs: HashSet<_> = folders
        .iter()
        .map(|folder| key(folder))
        .filter(|key| !ours.starts_with(key))
        .collect();
    move |location| {
        let file = key(location);
        (0..file.len()).any(|at| file[at] == b'/' && theirs.contains(&file[..=at]))
    }
}

pub(crate) fn is_metadata_file(location: &str) -> bool {
    [".metadata.json", ".metadata.json.gz"]
        .iter()
        .any(|ending| file_name(location).ends_with(ending))
}

/// Whether a metadata file is named as those of a table with no catalog are: `v12.metadata.json`.
pub(crate) fn is_path_based(location: &str) -> bool {
    file_name(location).starts_with('v')
}

/// The number in `00012-<uuid>.metadata.json` or `v12.metadata.json`.
pub(crate) fn metadata_version(location: &str) -> Option<u64> {
    let (digits, rest) = file_name(location)
        .trim_start_matches('v')
        .split_once(['-', '.'])?;
    // A name that is only a UUID can start with eight digits.
    let is_bare_uuid = digits.len() == 8 && rest.as_bytes().get(4) == Some(&b'-');
    digits
        .parse::<u32>()
        .ok()
        .filter(|_| !is_bare_uuid)
        .map(u64::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_lies_under_a_tables_folder_is_its_own() {
        let home = TableLocations(vec![
            "s3://lake/db/t/".to_owned(),
            "file:/lake/t".to_owned(),
        ]);
        for inside in [
            "s3a://lake/db/t/data/f",
            "s3://lake/db/t//f",
            "/lake/t/f",
            "file:///lake/t/a=..%2Fx/f",
        ] {
            assert!(home.contains(inside), "{inside}");
        }
        for outside in [
            "s3://lake/db/t2/f",
            "s3://lake2/db/t/f",
            "gs://lake/db/t/f",
            "/lake/t/../u/f",
            "s3://lake/db/t",
            "/db/t/f",
        ] {
            assert!(!home.contains(outside), "{outside}");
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
}
