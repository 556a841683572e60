//! The folder in which a check works, with short ways to fill and list it.

use futures::TryStreamExt;
use futures::future::join_all;

use super::expect::{Check, expect};
use crate::{Listed, Result, Store};

/// How many calls are made at once.
pub(super) const CONCURRENT_CALLS: usize = 8;

/// A folder that one check has to itself.
pub(super) struct Folder<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) location: String,
}

impl Folder<'_> {
    pub(super) fn location_of(&self, name: &str) -> String {
        format!("{}/{name}", self.location)
    }

    pub(super) fn child(&self, name: &str) -> Self {
        Self {
            store: self.store,
            location: self.location_of(name),
        }
    }

    /// Writes a file, and gives its location.
    pub(super) async fn put(&self, name: &str, content: &str) -> Result<String> {
        let location = self.location_of(name);
        self.store.put(&location, content.to_owned().into()).await?;
        Ok(location)
    }

    /// Writes files that each hold their own name.
    pub(super) async fn put_all(&self, names: &[&str]) -> Check {
        for some in names.chunks(CONCURRENT_CALLS) {
            for outcome in join_all(some.iter().map(|name| self.put(name, name))).await {
                outcome?;
            }
        }
        Ok(())
    }

    /// Deletes files in one batch, and expects a success for each.
    pub(super) async fn delete_all(&self, names: &[&str]) -> Check {
        let locations: Vec<_> = names.iter().map(|name| self.location_of(name)).collect();
        let outcomes = self.store.delete_many(&locations).await;

        expect("the number of outcomes", outcomes.len(), names.len())?;
        for outcome in outcomes {
            outcome?;
        }
        Ok(())
    }

    pub(super) async fn list(&self, after: Option<&str>) -> Result<Vec<Listed>> {
        self.store.list(&self.location, after).try_concat().await
    }

    pub(super) async fn expect_names(&self, after: Option<&str>, expected: &[&str]) -> Check {
        let files = self.list(after).await?;
        let names: Vec<&str> = files.iter().map(|file| file.name.as_str()).collect();
        expect(
            &format!("the listing of {} after {after:?}", self.location),
            names,
            expected,
        )
    }
}
