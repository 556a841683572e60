//! Chooses the small manifests of icepress's own that a commit *gathers* into one.
//!
//! Each compaction adds a manifest, often for a single file, and readers open every one. A commit
//! writes a manifest for its tombstones anyway, so the earlier ones can join that at little cost.
//! Writers' manifests are left as their writers grouped them.

use std::collections::{BTreeMap, HashSet};

use crate::spec::manifest::ManifestFile;
use crate::store::file_name;

/// Bounds what each commit copies again. A manifest that outgrows this stays as it is.
const MAX_GATHERED_BYTES: i64 = 64 << 10;
/// The most manifests of one kind that a commit gathers.
const MAX_GATHERED_MANIFESTS: usize = 16;

/// The paths of the manifests to gather. The commit removes entries from the `touched` ones, and the
/// names of icepress's own start with `own_prefix`.
pub(super) fn manifests_to_gather(
    manifests: &[ManifestFile],
    touched: &HashSet<String>,
    own_prefix: &str,
) -> HashSet<String> {
    let mut small_by_kind = BTreeMap::<(i32, bool), Vec<&ManifestFile>>::new();
    for listed in manifests {
        let is_own = file_name(&listed.path).starts_with(own_prefix);
        if is_own && listed.may_be_live() && listed.length <= MAX_GATHERED_BYTES {
            let kind = (listed.spec_id, listed.holds_deletes);
            small_by_kind.entry(kind).or_default().push(listed);
        }
    }

    let mut gathered = HashSet::new();
    for (kind, mut small) in small_by_kind {
        let is_touched_of_kind = |listed: &ManifestFile| {
            (listed.spec_id, listed.holds_deletes) == kind && touched.contains(&listed.path)
        };
        // To copy one manifest by itself would gain nothing.
        if small.len() > 1 || manifests.iter().any(is_touched_of_kind) {
            small.sort_by_key(|listed| listed.length);
            small.truncate(MAX_GATHERED_MANIFESTS);
            gathered.extend(small.into_iter().map(|listed| listed.path.clone()));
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

    fn gathered(manifests: &[ManifestFile], touched: &[&str]) -> Vec<String> {
        let touched = touched.iter().map(|name| format!("/t/metadata/{name}"));
        let paths = manifests_to_gather(manifests, &touched.collect(), "own-");
        let mut names: Vec<_> = paths.iter().map(|it| file_name(it).to_owned()).collect();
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
}
