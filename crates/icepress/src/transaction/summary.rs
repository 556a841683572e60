//! The figures that Iceberg expects in a snapshot's summary.

use std::collections::{BTreeMap, HashSet};

use crate::spec::manifest::{Content, DataFile, ManifestEntry};

pub(super) const MANIFESTS_CREATED_KEY: &str = "manifests-created";
pub(super) const MANIFESTS_KEPT_KEY: &str = "manifests-kept";
pub(super) const MANIFESTS_REPLACED_KEY: &str = "manifests-replaced";

/// The key of a total, and the keys of the figures that add to it and take from it.
struct TotalKeys {
    total: &'static str,
    added: &'static str,
    removed: &'static str,
}

const RECORDS: TotalKeys = TotalKeys {
    total: "total-records",
    added: "added-records",
    removed: "deleted-records",
};
const FILES_SIZE: TotalKeys = TotalKeys {
    total: "total-files-size",
    added: "added-files-size",
    removed: "removed-files-size",
};
const DATA_FILES: TotalKeys = TotalKeys {
    total: "total-data-files",
    added: "added-data-files",
    removed: "deleted-data-files",
};
const DELETE_FILES: TotalKeys = TotalKeys {
    total: "total-delete-files",
    added: "added-delete-files",
    removed: "removed-delete-files",
};
const POSITION_DELETES: TotalKeys = TotalKeys {
    total: "total-position-deletes",
    added: "added-position-deletes",
    removed: "removed-position-deletes",
};
const EQUALITY_DELETES: TotalKeys = TotalKeys {
    total: "total-equality-deletes",
    added: "added-equality-deletes",
    removed: "removed-equality-deletes",
};

const ALL_TOTALS: [TotalKeys; 6] = [
    RECORDS,
    FILES_SIZE,
    DATA_FILES,
    DELETE_FILES,
    POSITION_DELETES,
    EQUALITY_DELETES,
];

/// The totals of a snapshot, counted from its files. A parent's summary can be wrong.
#[derive(Default)]
pub(crate) struct Totals {
    records: u64,
    files_size: u64,
    data_files: u64,
    delete_files: u64,
    position_deletes: u64,
    equality_deletes: u64,
}

/// The `operation` of a snapshot.
#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Replace,
    Overwrite,
    Delete,
}

/// Iceberg's figures for the files that a snapshot adds and removes.
#[derive(Default)]
pub(crate) struct FileCounts {
    by_key: BTreeMap<String, u64>,
    partitions: usize,
}

/// What a snapshot does to a file.
#[derive(Clone, Copy)]
enum Action {
    Add,
    Remove,
}

impl Totals {
    /// Counts a live file.
    pub(crate) fn add(&mut self, file: &DataFile) {
        self.files_size += file.own_bytes();
        match file.content {
            Content::Data => {
                self.data_files += 1;
                self.records += file.rows();
            }
            Content::PositionDeletes => {
                self.delete_files += 1;
                self.position_deletes += file.rows();
            }
            Content::EqualityDeletes => {
                self.delete_files += 1;
                self.equality_deletes += file.rows();
            }
        }
    }

    /// Returns a summary with these totals in place of its own. A total that it lacks is not added.
    pub(crate) fn correct(
        &self,
        mut summary: BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        for (key, total) in [
            (RECORDS.total, self.records),
            (FILES_SIZE.total, self.files_size),
            (DATA_FILES.total, self.data_files),
            (DELETE_FILES.total, self.delete_files),
            (POSITION_DELETES.total, self.position_deletes),
            (EQUALITY_DELETES.total, self.equality_deletes),
        ] {
            if let Some(text) = summary.get_mut(key) {
                *text = total.to_string();
            }
        }
        summary
    }
}

impl FileCounts {
    pub(crate) fn of(added: &[ManifestEntry], removed: &[ManifestEntry]) -> Self {
        let mut by_key = BTreeMap::new();
        for entry in added {
            count_file(&mut by_key, &entry.file, Action::Add);
        }
        for entry in removed {
            count_file(&mut by_key, &entry.file, Action::Remove);
        }

        let entries = added.iter().chain(removed);
        let partitions: HashSet<_> = entries.map(|entry| &entry.file.partition).collect();
        Self {
            by_key,
            partitions: partitions.len(),
        }
    }

    /// The summary of a snapshot. A total is left out if the parent's summary lacks it.
    pub(crate) fn summary(
        &self,
        parent: &BTreeMap<String, String>,
        operation: Operation,
    ) -> BTreeMap<String, String> {
        let mut summary = BTreeMap::new();
        for (key, &count) in &self.by_key {
            if count > 0 {
                summary.insert(key.clone(), count.to_string());
            }
        }
        for keys in &ALL_TOTALS {
            if let Some(total) = next_total(parent, &self.by_key, keys) {
                summary.insert(keys.total.to_owned(), total.to_string());
            }
        }

        let operation = match operation {
            Operation::Replace => "replace",
            Operation::Overwrite => "overwrite",
            Operation::Delete => "delete",
        };
        summary.insert(
            "changed-partition-count".to_owned(),
            self.partitions.to_string(),
        );
        summary.insert("icepress.version".to_owned(), crate::VERSION.to_owned());
        summary.insert("operation".to_owned(), operation.to_owned());
        summary
    }
}

/// The summary of a `replace` snapshot that has the same files as its parent.
pub(crate) fn of_same_files(parent: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    FileCounts::default().summary(parent, Operation::Replace)
}

/// How many manifests a snapshot of icepress's has, as its summary says.
pub(crate) fn manifest_count(summary: &BTreeMap<String, String>) -> u64 {
    let created = figure(summary, MANIFESTS_CREATED_KEY).unwrap_or(0);
    let kept = figure(summary, MANIFESTS_KEPT_KEY).unwrap_or(0);
    created + kept
}

/// An entry of a summary, if it is there and is a number that is not negative.
fn figure(summary: &BTreeMap<String, String>, key: &str) -> Option<u64> {
    summary.get(key)?.parse().ok()
}

/// The parent's total with a snapshot's `counts` applied. Returns `None` if the parent has no such
/// total, or if the result would be negative.
fn next_total(
    parent: &BTreeMap<String, String>,
    counts: &BTreeMap<String, u64>,
    keys: &TotalKeys,
) -> Option<u64> {
    let before = figure(parent, keys.total)?;
    let added = counts.get(keys.added).copied().unwrap_or(0);
    let removed = counts.get(keys.removed).copied().unwrap_or(0);
    (before + added).checked_sub(removed)
}

/// Counts an added or removed file under each key that applies to it, such as `added-data-files`.
fn count_file(counts: &mut BTreeMap<String, u64>, file: &DataFile, action: Action) {
    // Iceberg has one verb for data files and their records, and another for the rest.
    let data_verb = match action {
        Action::Add => "added",
        Action::Remove => "deleted",
    };
    let verb = match action {
        Action::Add => "added",
        Action::Remove => "removed",
    };
    let mut count = |verb: &str, noun: &str, amount: u64| {
        *counts.entry(format!("{verb}-{noun}")).or_default() += amount;
    };

    count(verb, "files-size", file.own_bytes());
    match file.content {
        Content::Data => {
            count(data_verb, "data-files", 1);
            count(data_verb, "records", file.rows());
        }
        Content::PositionDeletes => {
            count(verb, "delete-files", 1);
            if file.is_deletion_vector() {
                count(verb, "dvs", 1);
            } else {
                count(verb, "position-delete-files", 1);
            }
            count(verb, "position-deletes", file.rows());
        }
        Content::EqualityDeletes => {
            count(verb, "delete-files", 1);
            count(verb, "equality-delete-files", 1);
            count(verb, "equality-deletes", file.rows());
        }
    }
}
