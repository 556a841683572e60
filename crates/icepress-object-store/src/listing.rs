//! Lists a folder, with each key just as the service gives it.
//!
//! Both services list in byte order, except that on an Azure account with a hierarchical namespace
//! `/` sorts lowest. The files come in the service's order, and a listing goes on after a name in
//! that same order. So a listing that is taken in several steps misses no file.

use std::cmp::Ordering;

use http::Method;
use icepress::{Listed, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::buckets::Buckets;
use crate::failure::Failure;
use crate::key;
use crate::service::{Page, PageRequest};

/// A listing that is under way.
pub(crate) struct Listing {
    /// The folder's location, with one slash at its end.
    folder: String,
    skipped: Option<Skipped>,
    next: NextPage,
}

enum NextPage {
    /// The first page, which the service may start at the names that are not skipped.
    First,
    /// The first page of the whole folder.
    FirstOfAll,
    After(String),
    None,
}

/// The names at the start of a listing that the caller has had already.
struct Skipped {
    last: String,
    /// The name that was skipped most lately.
    latest: String,
}

impl Listing {
    pub(crate) fn new(folder: &str, after: Option<&str>) -> Self {
        Self {
            folder: format!("{}/", folder.trim_end_matches('/')),
            skipped: after.map(Skipped::up_to),
            next: NextPage::First,
        }
    }

    /// The next files, unless all have been listed. Some callers read only the first page, so none
    /// is empty.
    pub(crate) async fn next_files(&mut self, buckets: &Buckets) -> Result<Option<Vec<Listed>>> {
        loop {
            let asked = std::mem::replace(&mut self.next, NextPage::None);
            let after = self.skipped.as_ref().map(|it| it.last.as_str());
            let mut page = match &asked {
                NextPage::First => self.fetch(buckets, after, None).await?,
                NextPage::FirstOfAll => self.fetch(buckets, None, None).await?,
                NextPage::After(token) => self.fetch(buckets, None, Some(token)).await?,
                NextPage::None => return Ok(None),
            };
            if let Some(token) = page.next_token.take() {
                self.next = NextPage::After(token);
            } else if matches!(asked, NextPage::First) && after.is_some() && page.objects.is_empty()
            {
                // OneLake has answered so in error, which would hide files from the guards.
                self.next = NextPage::FirstOfAll;
            }

            let files = self.without_skipped(page);
            if !files.is_empty() {
                return Ok(Some(files));
            }
        }
    }

    /// Asks for one page, and gives its objects under their names within the folder.
    async fn fetch(
        &self,
        buckets: &Buckets,
        after: Option<&str>,
        token: Option<&str>,
    ) -> Result<Page> {
        // Credentials may be renewed between two pages.
        let bucket = buckets.bucket_of(&self.folder).await?;
        let prefix = key::split(&self.folder)?.key;
        let after = after.map(|name| format!("{prefix}{name}"));
        let request = PageRequest {
            prefix,
            after: after.as_deref(),
            token,
        };

        let mut query = Vec::new();
        for (name, value) in bucket.service.listing_query(&request) {
            query.push(format!(
                "{name}={}",
                utf8_percent_encode(value, NON_ALPHANUMERIC)
            ));
        }
        let url = format!("{}?{}", bucket.service.url(), query.join("&"));

        let read = async {
            let answer = bucket.send(Method::GET, &url).await?;
            let page = bucket.service.read_page(&answer.body)?;
            within_folder(page, &request)
        };
        let page = read.await;
        page.map_err(|failure| bucket.explain(failure, "list", &self.folder))
    }

    fn without_skipped(&mut self, page: Page) -> Vec<Listed> {
        let mut files = page.objects;
        if let Some(skipped) = &mut self.skipped {
            let is_new = |file: &Listed| !skipped.takes(&file.name, page.is_hierarchical);
            let Some(first_new) = files.iter().position(is_new) else {
                return Vec::new();
            };
            files.drain(..first_new);
            self.skipped = None;
        }
        files
    }
}

impl Skipped {
    fn up_to(last: &str) -> Self {
        Self {
            last: last.to_owned(),
            latest: String::new(),
        }
    }

    /// Whether the next name of the listing is to be skipped. One that is out of order is not,
    /// since it is better to list a file twice than never.
    fn takes(&mut self, name: &str, is_hierarchical: bool) -> bool {
        let is_in_order = compare(&self.latest, name, is_hierarchical).is_le();
        name.clone_into(&mut self.latest);
        is_in_order && compare(name, &self.last, is_hierarchical).is_le()
    }
}

fn compare(one: &str, other: &str, is_hierarchical: bool) -> Ordering {
    if is_hierarchical {
        one.split('/').cmp(other.split('/'))
    } else {
        one.cmp(other)
    }
}

/// Takes the prefix off each key, and checks that the page is an answer to the request.
fn within_folder(mut page: Page, request: &PageRequest<'_>) -> Result<Page, Failure> {
    if page.next_token.is_some() && page.next_token.as_deref() == request.token {
        let fault = "the service gives the same page again and again";
        return Err(Failure::Unexpected(fault.to_owned()));
    }
    for object in &mut page.objects {
        let Some(name) = object.name.strip_prefix(request.prefix) else {
            let fault = format!("the answer has {}, which is not in it", object.name);
            return Err(Failure::Unexpected(fault));
        };
        object.name = name.to_owned();
    }
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLAT: [&str; 5] = ["a-b/x", "a.c", "a/b", "a/z", "ab"];
    const HIERARCHICAL: [&str; 5] = ["a/b", "a/z", "a-b/x", "a.c", "ab"];

    /// What a listing gives after a name, if the service gives one name on each page.
    fn listed_after(after: &str, names: &[&str], is_hierarchical: bool) -> Vec<String> {
        let mut listing = Listing::new("gs://lake/t", Some(after));
        let mut listed = Vec::new();
        for name in names {
            let page = Page {
                objects: vec![Listed::new(name.to_string(), 0, None)],
                is_hierarchical,
                next_token: None,
            };
            listed.extend(listing.without_skipped(page).into_iter().map(|it| it.name));
        }
        listed
    }

    #[test]
    fn a_listing_goes_on_where_it_stopped_in_either_order() {
        for (names, is_hierarchical) in [(FLAT, false), (HIERARCHICAL, true)] {
            for (index, after) in names.iter().enumerate() {
                let listed = listed_after(after, &names, is_hierarchical);

                assert_eq!(listed, names[index + 1..], "after {after}");
            }
        }
    }

    #[test]
    fn no_file_is_missed_if_the_order_is_not_the_expected_one() {
        for (index, after) in HIERARCHICAL.iter().enumerate() {
            let listed = listed_after(after, &HIERARCHICAL, false);

            for name in &HIERARCHICAL[index + 1..] {
                assert!(listed.contains(&name.to_string()), "{name} after {after}");
            }
        }
    }
}
