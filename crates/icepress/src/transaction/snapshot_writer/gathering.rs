//! Chooses the small manifests of icepress's own that a commit *gathers* into one.
//!
//! Each compaction adds a manifest, often for a single file, and readers open every one. A commit
//! writes a manifest for its tombstones anyway, so the earlier ones join that if it is small. A large
//! one is kept free of live entries, so that readers skip it and the next commit drops it. Writers'
//! manifests are left as their writers grouped them.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::spec::manifest::ManifestFile;
use crate::store::file_name;
use crate::transaction::replacement::Destination;

/// Bounds what each commit copies again. A manifest that outgrows this stays as it is.
const MAX_GATHERED_BYTES: i64 = 64 << 10;
/// The most manifests of one kind that a commit gathers.
const MAX_GATHERED_MANIFESTS: usize = 16;

/// The manifests of one partition spec and one content that a commit may replace.
#[derive(Default)]
struct OfKind<'a> {
    own_and_small: Vec<&'a ManifestFile>,
    is_touched: bool,
    /// The size of the touched manifests that are not in `own_and_small`.
    other_touched_bytes: i64,
}

/// Where each gathered manifest goes, by its path. The commit removes entries from the `touched`
/// ones, and the names of icepress's own start with `own_prefix`.
pub(super) fn manifests_to_gather(
    manifests: &[ManifestFile],
    touched: &HashSet<String>,
    own_prefix: &str,
    understood_specs: &[i32],
) -> HashMap<String, Destination> {
    let mut kinds = BTreeMap::<(i32, bool), OfKind<'_>>::new();
    for listed in manifests {
        if !understood_specs.contains(&listed.spec_id) {
            continue;
        }
        let kind = kinds
            .entry((listed.spec_id, listed.holds_deletes))
            .or_default();
        let is_own = file_name(&listed.path).starts_with(own_prefix);
        let is_touched = touched.contains(&listed.path);
        kind.is_touched |= is_touched;
        if is_own && listed.may_be_live() && listed.length <= MAX_GATHERED_BYTES {
            kind.own_and_small.push(listed);
        } else if is_touched {
            kind.other_touched_bytes = kind.other_touched_bytes.saturating_add(listed.length);
        }
    }

    let mut gathered = HashMap::new();
    for mut kind in kinds.into_values() {
        let destination = if kind.is_touched && kind.other_touched_bytes <= MAX_GATHERED_BYTES {
            Destination::Tombstones
        } else if kind.own_and_small.len() > 1 {
            Destination::Gathered
        } else {
            // To copy one manifest by itself would gain nothing.
            continue;
        };

        kind.own_and_small.sort_by_key(|listed| listed.length);
        for listed in kind.own_and_small.iter().take(MAX_GATHERED_MANIFESTS) {
            gathered.insert(listed.path.clone(), destination);
        }
    }
    gathered
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(name: &str, length: i64, holds_deletes: bool) -> ManifestFile {
        ManifestFile {
            path: format!("/t/metadata/{name}"),
            length,
            holds_deletes,
            ..ManifestFile::default()
        }
    }

    fn destinations(manifests: &[ManifestFile], touched: &[&str]) -> HashMap<String, Destination> {
        let touched = touched.iter().map(|name| format!("/t/metadata/{name}"));
        manifests_to_gather(manifests, &touched.collect(), "own-", &[0])
    }

    fn gathered(manifests: &[ManifestFile], touched: &[&str]) -> Vec<String> {
        let paths = destinations(manifests, touched).into_keys();
        let mut names: Vec<_> = paths.map(|it| file_name(&it).to_owned()).collect();
        names.sort();
        names
    }

    #[test]
    fn only_small_manifests_of_icepress_are_gathered() {
        let manifests = [
            listed("own-a", 5000, false),
            listed("own-b", MAX_GATHERED_BYTES, false),
            listed("own-large", MAX_GATHERED_BYTES + 1, false),
            listed("of-a-writer", 5000, false),
        ];
        assert_eq!(gathered(&manifests, &[]), ["own-a", "own-b"]);
    }

    #[test]
    fn a_lone_manifest_is_gathered_only_if_one_of_its_kind_is_written_anyway() {
        let manifests = [
            listed("own-data", 5000, false),
            listed("own-deletes", 5000, true),
            listed("of-a-writer", 5000, false),
        ];
        assert_eq!(gathered(&manifests, &[]), [""; 0]);
        assert_eq!(gathered(&manifests, &["of-a-writer"]), ["own-data"]);
    }

    #[test]
    fn live_entries_stay_out_of_a_large_manifest_of_tombstones() {
        let manifests = [
            listed("own-a", 5000, false),
            listed("own-b", 5000, false),
            listed("small", 5000, false),
            listed("large", MAX_GATHERED_BYTES, false),
        ];
        let destination = |touched| destinations(&manifests, touched)["/t/metadata/own-a"];
        assert_eq!(destination(&["large"]), Destination::Tombstones);
        assert_eq!(destination(&["large", "small"]), Destination::Gathered);
        assert_eq!(gathered(&manifests[1..], &["large", "small"]), [""; 0]);
    }

    #[test]
    fn manifests_of_a_spec_that_is_not_understood_are_left_alone() {
        let mut manifests = [listed("own-a", 5000, false), listed("own-b", 5000, false)];
        for listed in &mut manifests {
            listed.spec_id = 1;
        }
        assert_eq!(gathered(&manifests, &[]), [""; 0]);
    }
}
