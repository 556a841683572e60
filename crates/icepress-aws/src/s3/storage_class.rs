//! Finds the objects whose storage class charges for retrieval, in few requests.
//!
//! A listing tells the classes of a thousand neighbouring keys, and costs as much as a dozen `HEAD`
//! requests. So keys are listed where they lie close together, and asked about one by one elsewhere.

use std::collections::HashMap;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use icepress::{ErrorKind, Result};

use super::bulk::Page;

/// Intelligent-Tiering is not among these. It has no such charge, and its archives refuse a read.
const COLD_CLASSES: [&str; 5] = [
    "STANDARD_IA",
    "ONEZONE_IA",
    "GLACIER_IR",
    "GLACIER",
    "DEEP_ARCHIVE",
];

/// A page of a listing pays if it has this many of the keys.
const MIN_KEYS_FOR_LISTING: usize = 13;
/// After a page that did not pay, this many keys are asked about before another page is tried.
const KEYS_BETWEEN_LISTINGS: usize = 256;
const CONCURRENT_REQUESTS: usize = 32;

/// The cold classes that have been found, by location.
type Found<'a> = HashMap<&'a str, String>;

/// The two requests that tell a storage class.
#[async_trait]
pub(super) trait ClassSource: Sync {
    /// The first page of a folder's listing, after this name if there is one.
    async fn page_after(&self, folder: &str, after: Option<&str>) -> Result<Page>;

    /// The class of one object. S3 names none for the standard class.
    async fn class_of(&self, location: &str) -> Result<Option<String>>;
}

/// For each location, the name of its storage class if that charges for retrieval.
pub(super) async fn cold_classes(
    store: &dyn ClassSource,
    locations: &[String],
) -> Result<Vec<Option<String>>> {
    let mut sorted: Vec<&str> = locations.iter().map(String::as_str).collect();
    sorted.sort_unstable();

    let mut found = Found::new();
    let mut rest = sorted.as_slice();
    while !rest.is_empty() {
        if rest.len() >= MIN_KEYS_FOR_LISTING {
            let listed = list_from_first(store, rest, &mut found).await?;
            rest = &rest[listed..];
            if listed >= MIN_KEYS_FOR_LISTING {
                continue;
            }
        }
        let (some, others) = rest.split_at(rest.len().min(KEYS_BETWEEN_LISTINGS));
        ask_about_each(store, some, &mut found).await?;
        rest = others;
    }

    let class_of = |location: &String| found.get(location.as_str()).cloned();
    Ok(locations.iter().map(class_of).collect())
}

/// Lists one page from the first of some sorted locations on. Returns how many of them it covers.
async fn list_from_first<'a>(
    store: &dyn ClassSource,
    locations: &[&'a str],
    found: &mut Found<'a>,
) -> Result<usize> {
    let folder = common_folder(locations[0], locations[locations.len() - 1]);
    let name_of = |location: &'a str| &location[folder.len()..];
    // The listing would be of another folder, since it ignores all but one slash at the end.
    if folder.is_empty() || folder.ends_with("//") {
        return Ok(0);
    }

    let mut just_before = name_of(locations[0]).to_owned();
    just_before.pop();
    let after = Some(just_before.as_str()).filter(|name| !name.is_empty());
    let Some(page) = unless_refused(store.page_after(folder, after).await)? else {
        return Ok(0);
    };

    let mut covered = locations.len();
    if page.next_token.is_some() {
        let last = page.files.last().map_or("", |file| &file.name);
        covered = locations.partition_point(|&location| name_of(location) <= last);
    }
    for (file, class) in page.files.iter().zip(page.classes) {
        if let Ok(at) = locations.binary_search_by_key(&&*file.name, |&it| name_of(it)) {
            note(locations[at], class, found);
        }
    }
    Ok(covered)
}

async fn ask_about_each<'a>(
    store: &dyn ClassSource,
    locations: &[&'a str],
    found: &mut Found<'a>,
) -> Result<()> {
    let mut requests = Vec::new();
    for &location in locations {
        requests.push(async move { unless_refused(store.class_of(location).await) });
    }
    let classes: Vec<_> = stream::iter(requests)
        .buffered(CONCURRENT_REQUESTS)
        .try_collect()
        .await?;

    for (location, class) in locations.iter().zip(classes) {
        note(location, class.flatten(), found);
    }
    Ok(())
}

fn note<'a>(location: &'a str, class: Option<String>, found: &mut Found<'a>) {
    if let Some(class) = class.filter(|class| COLD_CLASSES.contains(&class.as_str())) {
        found.insert(location, class);
    }
}

/// Gives nothing for a request that would fail again. Whoever reads the object reports that.
fn unless_refused<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.kind() == ErrorKind::Transient => Err(error),
        answer => Ok(answer.ok()),
    }
}

/// The longest start that two locations share and that ends with a slash.
fn common_folder<'a>(first: &'a str, last: &str) -> &'a str {
    let ends = first.rmatch_indices('/').map(|(at, _)| at + 1);
    let mut folders = ends.map(|end| &first[..end]);
    folders.find(|it| last.starts_with(it)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_common_folder_ends_at_a_slash_that_both_have() {
        let first = "s3://b/t/data/day=1/é.parquet";
        assert_eq!(common_folder(first, first), "s3://b/t/data/day=1/");
        assert_eq!(
            common_folder(first, "s3://b/t/data/day=10/a"),
            "s3://b/t/data/"
        );
        assert_eq!(common_folder(first, "s3://c/t/data/day=1/a"), "s3://");
        assert_eq!(common_folder(first, "s3a://b/t/a"), "");
    }
}
