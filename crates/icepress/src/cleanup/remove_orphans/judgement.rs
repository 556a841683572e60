//! The first judgement of an object in a table's location: [`judge_listed_object`].
//!
//! An object that is judged an orphan here is only a candidate. `judge_candidate` in
//! [`deleter`](crate::cleanup::deleter) has the last word.

use crate::cleanup::deleter::KeepReason;
use crate::cleanup::evidence::Evidence;
use crate::cleanup::reachable::{PathMatch, ReachableFiles};
use crate::spec::config::TableConfig;
use crate::spec::metadata::owner::is_metadata_of_another_format;
use crate::store::Listed;

/// What becomes of a listed object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The object casts doubt on the whole scan, so no orphan is deleted.
    Stop(StopCause),
    /// The object is of a kind that is never an orphan.
    Exempt,
    /// The object is a file of the table.
    Needed,
    /// The object counts as a file of the table, whose metadata spells its path differently. It is
    /// reported as ambiguous.
    NeededUnderOtherSpelling,
    /// The object stays, and the report says why.
    Keep(KeepReason),
    /// The object becomes a candidate for deletion.
    Orphan,
}

/// Why one object stops a whole scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopCause {
    OtherFormat,
    OtherOrigin,
    NoModificationTime,
}

/// What a listed object is judged against.
pub(super) struct Criteria<'a> {
    pub table: &'a TableConfig,
    pub reachable: &'a ReachableFiles,
    pub evidence: &'a Evidence,
    /// When the scan started. Ages are counted up to then.
    pub started_ms: i64,
    /// An orphan is older than this.
    pub age_ms: i64,
}

/// Decides whether a listed object, whose whole location is `path`, is an orphan. The first rule
/// that applies gives the verdict, and only an object to which none applies is an orphan.
pub(super) fn judge_listed_object(object: &Listed, path: &str, criteria: &Criteria<'_>) -> Verdict {
    // 1. A Delta, Hudi or Paimon table in the location may need any file. This rule comes before
    //    the next, because such a table's metadata may lie in a hidden folder.
    if is_metadata_of_another_format(&object.name) {
        return Verdict::Stop(StopCause::OtherFormat);
    }

    // 2. Hidden files, folder markers and the version hint are not the table's to judge.
    if is_exempt(criteria.table, &object.name) {
        return Verdict::Exempt;
    }

    // 3. The table needs the object, or a file whose path resembles the object's.
    if let Some(path_match) = criteria.reachable.path_match(path) {
        return match path_match {
            PathMatch::Same => Verdict::Needed,
            PathMatch::OtherOrigin => Verdict::Stop(StopCause::OtherOrigin),
            PathMatch::OtherSpelling => Verdict::NeededUnderOtherSpelling,
            PathMatch::OtherFolder => Verdict::Keep(KeepReason::Ambiguous),
        };
    }

    // 4. The object's ending or its folder must show that it is Iceberg's.
    if !criteria.evidence.allows(path) {
        return Verdict::Keep(KeepReason::UnknownFile);
    }

    // 5. Only its age tells an orphan from a file that a writer is about to commit.
    let Some(modified_ms) = object.modified_ms else {
        return Verdict::Stop(StopCause::NoModificationTime);
    };
    if criteria.started_ms - modified_ms <= criteria.age_ms {
        return Verdict::Keep(KeepReason::TooRecent);
    }

    Verdict::Orphan
}

impl StopCause {
    /// Says what is wrong with the object at `path`, as a clause that follows "because".
    pub(super) fn explain(self, path: &str) -> String {
        match self {
            Self::OtherFormat => format!(
                "another table, of another format, lies inside the table's location: {path}"
            ),
            Self::OtherOrigin => {
                format!("the metadata names the path of {path} under another scheme or authority")
            }
            Self::NoModificationTime => format!("the modification time of {path} is unknown"),
        }
    }
}

/// Whether an object is never an orphan. `name` is its path within the table's location.
fn is_exempt(table: &TableConfig, name: &str) -> bool {
    let (folders, file) = name.rsplit_once('/').unwrap_or(("", name));

    let is_in_hidden_folder = folders
        .split('/')
        .any(|folder| is_hidden(folder) && !is_partition_folder(table, folder));
    let is_folder_marker = file.is_empty() || file.ends_with("_$folder$");
    is_hidden(file) || is_in_hidden_folder || is_folder_marker || file == "version-hint.text"
}

fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

/// Whether a folder is named `<field>=<value>`, for a field of any of the table's partition specs.
fn is_partition_folder(table: &TableConfig, folder: &str) -> bool {
    let Some((field_name, _value)) = folder.split_once('=') else {
        return false;
    };
    let mut fields = table.specs.iter().flat_map(|spec| &spec.fields);
    fields.any(|field| field.name == field_name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::samples::{NOW_MS, history, options};

    const AGE_MS: i64 = 1000;
    const OLD_MS: i64 = NOW_MS - AGE_MS - 1;

    /// Judges an object of a table in `s3://lake/t`, which is partitioned by `_day`.
    fn judge_with(pairs: &[(&str, &str)], name: &str, modified_ms: Option<i64>) -> Verdict {
        let more = json!({
            "location": "s3://lake/t",
            "partition-spec": [{"name": "_day", "transform": "day", "source-id": 1}],
        });
        let table = history([], more).config;

        let mut reachable = ReachableFiles::default();
        reachable.add("s3a://lake/t/data/a=1/needed.parquet");
        reachable.add("s3://other/t/data/moved.parquet");

        let criteria = Criteria {
            table: &table,
            reachable: &reachable,
            evidence: &Evidence::new(&table, &options(pairs)),
            started_ms: NOW_MS,
            age_ms: AGE_MS,
        };
        let object = Listed::new(name.to_owned(), 1, modified_ms);
        judge_listed_object(&object, &format!("s3://lake/t/{name}"), &criteria)
    }

    fn judge(name: &str, modified_ms: Option<i64>) -> Verdict {
        judge_with(&[], name, modified_ms)
    }

    fn assert_at_any_age(expected: Verdict, names: &[&str]) {
        for name in names {
            for modified_ms in [Some(OLD_MS), Some(NOW_MS), None] {
                assert_eq!(judge(name, modified_ms), expected, "{name} {modified_ms:?}");
            }
        }
    }

    #[test]
    fn an_unneeded_file_is_an_orphan_once_it_is_older_than_the_age() {
        let name = "data/dead.parquet";
        let too_recent = Verdict::Keep(KeepReason::TooRecent);
        assert_eq!(judge(name, Some(NOW_MS - AGE_MS - 1)), Verdict::Orphan);
        assert_eq!(judge(name, Some(NOW_MS - AGE_MS)), too_recent);
        assert_eq!(judge(name, Some(NOW_MS + 2 * AGE_MS)), too_recent);
    }

    #[test]
    fn a_possible_orphan_of_unknown_age_stops_the_scan() {
        let stop = Verdict::Stop(StopCause::NoModificationTime);
        assert_eq!(judge("data/dead.parquet", None), stop);
    }

    #[test]
    fn another_formats_metadata_stops_the_scan_even_in_a_hidden_folder() {
        let names = [
            "_delta_log/00000000000000000000.json",
            "inner/.hoodie/hoodie.properties",
            "schema/schema-0",
        ];
        assert_at_any_age(Verdict::Stop(StopCause::OtherFormat), &names);
    }

    #[test]
    fn hidden_files_folder_markers_and_the_version_hint_are_exempt() {
        let names = [
            "_SUCCESS",
            "data/.dead.parquet",
            "data/_temporary/0/dead.parquet",
            ".staging/dead.parquet",
            "data/_other=1/dead.parquet",
            "data/_day=1/_dead.parquet",
            "data/a=1/",
            "data/a=1_$folder$",
            "metadata/version-hint.text",
        ];
        assert_at_any_age(Verdict::Exempt, &names);
    }

    #[test]
    fn a_partitions_folder_is_not_hidden() {
        let verdict = judge("data/_day=1/dead.parquet", Some(OLD_MS));
        assert_eq!(verdict, Verdict::Orphan);
    }

    #[test]
    fn a_reachable_file_is_needed() {
        assert_at_any_age(Verdict::Needed, &["data/a=1/needed.parquet"]);
    }

    #[test]
    fn a_path_that_the_metadata_names_in_another_bucket_stops_the_scan() {
        let stop = Verdict::Stop(StopCause::OtherOrigin);
        assert_at_any_age(stop, &["data/moved.parquet"]);
    }

    #[test]
    fn another_spelling_of_a_needed_file_counts_as_the_tables_own() {
        let names = ["data//a=1/needed.parquet", "data/a%3D1/needed.parquet"];
        assert_at_any_age(Verdict::NeededUnderOtherSpelling, &names);
    }

    #[test]
    fn the_name_of_a_needed_file_in_another_folder_is_ambiguous() {
        let names = ["data/a=2/needed.parquet", "backup/NEEDED.PARQUET"];
        assert_at_any_age(Verdict::Keep(KeepReason::Ambiguous), &names);
    }

    #[test]
    fn a_file_that_is_no_iceberg_writers_stays() {
        let names = ["export.csv", "data/checkpoint/offsets/0"];
        assert_at_any_age(Verdict::Keep(KeepReason::UnknownFile), &names);
    }

    #[test]
    fn remove_unknown_files_waives_the_evidence_and_no_other_rule() {
        let waived = |name: &str, modified_ms: i64| {
            judge_with(&[("remove-unknown-files", "true")], name, Some(modified_ms))
        };
        assert_eq!(waived("export.csv", OLD_MS), Verdict::Orphan);
        assert_eq!(waived("_export.csv", OLD_MS), Verdict::Exempt);
        assert_eq!(
            waived("export.csv", NOW_MS),
            Verdict::Keep(KeepReason::TooRecent)
        );
    }
}
