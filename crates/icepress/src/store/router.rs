//! Passes each call to the store for its location's scheme.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};

use super::local::LocalStore;
use super::{Listed, OldVersion, Store, Upload};
use crate::runtime::error::{Error, Result};

/// A store that is made of others, each of which serves some schemes. Cloning is cheap.
///
/// A location with no route goes to [`LocalStore`], which takes paths and `file:` URIs and refuses
/// any other scheme.
///
/// ```
/// # fn example(own: std::sync::Arc<dyn icepress::Store>) {
/// let store = icepress::StoreRouter::default().with_route(&["oss"], own);
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct StoreRouter {
    routes: Vec<Route>,
    /// Why local disk must not be used, if it must not.
    local_disk_ban: Option<String>,
}

#[derive(Clone)]
struct Route {
    schemes: Vec<String>,
    store: Arc<dyn Store>,
}

impl StoreRouter {
    /// Sends to `store` the locations that start with one of these schemes and `://`, whatever the
    /// case of its letters. Of two routes for one scheme, the later wins.
    pub fn with_route(mut self, schemes: &[&str], store: Arc<dyn Store>) -> Self {
        let schemes = schemes.iter().map(|scheme| scheme.to_string()).collect();
        self.routes.push(Route { schemes, store });
        self
    }

    /// Refuses every location that has no route. The error gives `reason`, which is a clause such
    /// as "only S3 is supported here".
    pub fn without_local_disk(mut self, reason: &str) -> Self {
        self.local_disk_ban = Some(reason.to_owned());
        self
    }

    fn store_for(&self, location: &str) -> Result<&dyn Store> {
        match self.route_index(location) {
            Some(index) => Ok(self.routes[index].store.as_ref()),
            None => self.local_disk(location),
        }
    }

    fn route_index(&self, location: &str) -> Option<usize> {
        let (scheme, _) = location.split_once("://")?;
        self.routes.iter().rposition(|route| route.serves(scheme))
    }

    fn local_disk(&self, location: &str) -> Result<&dyn Store> {
        match &self.local_disk_ban {
            None => Ok(&LocalStore),
            Some(reason) => Err(Error::unsupported(format!(
                "cannot reach {location}: {reason}"
            ))),
        }
    }
}

#[async_trait]
impl Store for StoreRouter {
    async fn get(&self, location: &str) -> Result<Bytes> {
        self.store_for(location)?.get(location).await
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        self.store_for(location)?.get_range(location, range).await
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        self.store_for(location)?.get_tail(location, length).await
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        self.store_for(location)?.put(location, content).await
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        self.store_for(location)?.put_new(location, content).await
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        self.store_for(location)?.get_tagged(location).await
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        self.store_for(location)?
            .put_if(location, content, tag)
            .await
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        self.store_for(location)?.create(location).await
    }

    async fn create_in_parts(&self, location: &str, part_bytes: u64) -> Result<Box<dyn Upload>> {
        let store = self.store_for(location)?;
        store.create_in_parts(location, part_bytes).await
    }

    fn old_versions<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Vec<OldVersion>>> {
        match self.store_for(folder) {
            Ok(store) => store.old_versions(folder),
            Err(error) => Box::pin(stream::iter([Err(error)])),
        }
    }

    async fn cold_classes(&self, locations: &[String]) -> Result<Vec<Option<String>>> {
        let mut classes = Vec::new();
        for batch in locations.chunk_by(|a, b| self.route_index(a) == self.route_index(b)) {
            match self.store_for(&batch[0]) {
                Ok(store) => classes.extend(store.cold_classes(batch).await?),
                Err(_) => classes.extend(vec![None; batch.len()]),
            }
        }
        Ok(classes)
    }

    fn check_name(&self, location: &str) -> Result<()> {
        match self.route_index(location) {
            Some(index) => self.routes[index].store.check_name(location),
            None => Ok(()),
        }
    }

    async fn delete(&self, location: &str) -> Result<()> {
        self.store_for(location)?.delete(location).await
    }

    /// Each run of locations that have one route goes to its store as one batch.
    async fn delete_many(&self, locations: &[String]) -> Vec<Result<()>> {
        let mut outcomes = Vec::new();
        for batch in locations.chunk_by(|a, b| self.route_index(a) == self.route_index(b)) {
            match self.store_for(&batch[0]) {
                Ok(store) => outcomes.extend(store.delete_many(batch).await),
                Err(error) => outcomes.extend(vec![Err(error); batch.len()]),
            }
        }
        outcomes
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        // A folder's last slashes mean nothing, so a scheme with no more than those has no route.
        let store = match self.route_index(folder.trim_end_matches('/')) {
            Some(index) => Ok(self.routes[index].store.as_ref()),
            None => self.local_disk(folder),
        };
        match store {
            Ok(store) => store.list(folder, after),
            Err(error) => Box::pin(stream::iter([Err(error)])),
        }
    }
}

impl Route {
    fn serves(&self, scheme: &str) -> bool {
        self.schemes
            .iter()
            .any(|own| own.eq_ignore_ascii_case(scheme))
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Route")
            .field("schemes", &self.schemes)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::error::ErrorKind;
    use crate::store::MemoryStore;

    #[tokio::test]
    async fn a_location_goes_to_the_store_for_its_scheme_in_any_case() {
        let first = MemoryStore::default();
        let second = MemoryStore::default();
        let router = StoreRouter::default()
            .with_route(&["one", "two"], Arc::new(first.clone()))
            .with_route(&["two"], Arc::new(second.clone()));

        router.put("ONE://lake/f", "1".into()).await.unwrap();
        router.put("two://lake/f", "2".into()).await.unwrap();

        assert_eq!(first.get("ONE://lake/f").await.unwrap(), "1");
        assert_eq!(second.get("two://lake/f").await.unwrap(), "2");
        let error = router.get("three://lake/f").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    }

    #[tokio::test]
    async fn without_local_disk_a_mixed_batch_deletes_only_what_has_a_route() {
        let folder = tempfile::tempdir().unwrap();
        let on_disk = folder.path().join("f").display().to_string();
        std::fs::write(&on_disk, "kept").unwrap();
        let router = StoreRouter::default()
            .with_route(&["memory"], Arc::new(MemoryStore::default()))
            .without_local_disk("there is no disk");
        router.put("memory://b", "gone".into()).await.unwrap();

        let batch = ["memory://a", &on_disk, "memory://b"].map(str::to_owned);
        let outcomes = router.delete_many(&batch).await;

        let [Ok(()), Err(error), Ok(())] = outcomes.as_slice() else {
            panic!("{outcomes:?}");
        };
        assert_eq!(
            error.to_string(),
            format!("cannot reach {on_disk}: there is no disk")
        );
        assert!(std::fs::exists(&on_disk).unwrap());
        assert!(router.get("memory://b").await.is_err());
    }
}
