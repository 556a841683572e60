//! The figures that Iceberg expects in a snapshot's summary.

use std::collections::{BTreeMap, HashSet};

use crate::spec::manifest::{Content, DataFile, ManifestEntry};

/// Each total, with the entries that add to it and take from it.
const TOTALS: [(&str, &str, &str); 6] = [
    ("total-records", "added-records", "deleted-records"),
    ("total-files-size", "added-files-size", "removed-files-size"),
    ("total-data-files", "added-data-files", "deleted-data-files"),
    (
        "total-delete-files",
        "added-delete-files",
        "removed-delete-files",
    ),
    (
        "total-position-deletes",
        "added-position-deletes",
        "removed-position-deletes",
    ),
    (
        "total-equality-deletes",
        "added-equality-deletes",
        "removed-equality-deletes",
    ),
];

/// The totals of a snapshot, counted from its files. A parent's summary can be wrong.
#[derive(Default)]
pub(crate) struct Totals([u64; TOTALS.len()]);

impl Totals {
    pub(crate) fn add(&mut self, file: &DataFile) {
        let (rows, files) = match file.content {
            Content::Data => (0, 2),
            Content::PositionDeletes => (4, 3),
            Content::EqualityDeletes => (5, 3),
        };
        self.0[rows] += file.rows();
        self.0[1] += file.own_bytes();
        self.0[files] += 1;
    }

    /// A summary with these totals in place of those that it has.
    pub(crate) fn correct(
        &self,
        mut summary: BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        for ((key, ..), total) in TOTALS.iter().zip(self.0) {
            summary
                .get_mut(*key)
                .into_iter()
                .for_each(|text| *text = total.to_string());
        }
        summary
    }
}

/// The figures of a `replace` snapshot. A total is left out if the parent lacks it.
pub(crate) fn of_replace(
    parent: &BTreeMap<String, String>,
    added: &[ManifestEntry],
    removed: &[ManifestEntry],
) -> BTreeMap<String, String> {
    let mut counts = BTreeMap::<String, u64>::new();
    added
        .iter()
        .for_each(|entry| count(&mut counts, &entry.file, "added", "added"));
    removed
        .iter()
        .for_each(|entry| count(&mut counts, &entry.file, "deleted", "removed"));
    counts.retain(|_, count| *count > 0);
    for (total, plus, minus) in TOTALS {
        let change = |key: &str| counts.get(key).copied().unwrap_or(0);
        let next = parent
            .get(total)
            .and_then(|text| (text.parse::<u64>().ok()? + change(plus)).checked_sub(change(minus)));
        counts.extend(next.map(|next| (total.to_owned(), next)));
    }
    let partitions: HashSet<_> = added
        .iter()
        .chain(removed)
        .map(|entry| &entry.file.partition)
        .collect();
    counts.insert(
        "changed-partition-count".to_owned(),
        partitions.len() as u64,
    );
    let mut summary: BTreeMap<_, _> = counts
        .into_iter()
        .map(|(key, count)| (key, count.to_string()))
        .collect();
    summary.insert("icepress.version".to_owned(), crate::VERSION.to_owned());
    summary.insert("operation".to_owned(), "replace".to_owned());
    summary
}

/// How many manifests a snapshot of icepress's has, as its summary says.
pub(crate) fn manifest_count(summary: &BTreeMap<String, String>) -> u64 {
    let figure = |key: &str| summary.get(key)?.parse::<u64>().ok();
    figure("manifests-created").unwrap_or(0) + figure("manifests-kept").unwrap_or(0)
}

/// Iceberg has one verb for data files and their records, and another for the rest.
fn count(counts: &mut BTreeMap<String, u64>, file: &DataFile, data_verb: &str, verb: &str) {
    let mut add = |verb: &str, noun: &str, amount: u64| {
        *counts.entry(format!("{verb}-{noun}")).or_default() += amount
    };
    add(verb, "files-size", file.own_bytes());
    let (files, rows) = match file.content {
        Content::Data => {
            add(data_verb, "data-files", 1);
            return add(data_verb, "records", file.rows());
        }
        Content::PositionDeletes if file.is_deletion_vector() => ("dvs", "position-deletes"),
        Content::PositionDeletes => ("position-delete-files", "position-deletes"),
        Content::EqualityDeletes => ("equality-delete-files", "equality-deletes"),
    };
    add(verb, "delete-files", 1);
    add(verb, files, 1);
    add(verb, rows, file.rows());
}
