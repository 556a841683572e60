//! Files in memory, for the state of a run that one process owns.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use super::{Listed, Store, Upload, join};
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Default)]
pub(crate) struct MemoryStore(Arc<Mutex<BTreeMap<String, Bytes>>>);

struct MemoryUpload {
    store: MemoryStore,
    location: String,
    content: Vec<u8>,
}

impl MemoryStore {
    pub(crate) fn files(&self) -> MutexGuard<'_, BTreeMap<String, Bytes>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, location: &str) -> Result<Bytes> {
        self.files()
            .get(location)
            .cloned()
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no {location}")))
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        let content = self.get(location).await?;
        let part = content.get(range.start as usize..range.end as usize).map(|part| content.slice_ref(part));
        part.ok_or_else(|| Error::corrupt(format!("{location} ends before byte {}", range.end)))
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        let content = self.get(location).await?;
        Ok((content.slice(content.len().saturating_sub(length as usize)..), content.len() as u64))
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        self.files().insert(location.to_owned(), content);
        Ok(())
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        let mut files = self.files();
        let is_new = !files.contains_key(location);
        files.entry(location.to_owned()).or_insert(content);
        Ok(is_new)
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(MemoryUpload { store: self.clone(), location: location.to_owned(), content: Vec::new() }))
    }

    async fn delete(&self, location: &str) -> Result<()> {
        self.files().remove(location);
        Ok(())
    }

    fn list<'a>(&'a self, folder: &'a str, after: Option<&'a str>) -> BoxStream<'a, Result<Vec<Listed>>> {
        let (files, prefix) = (self.files(), join(folder, ""));
        let inside = files
            .iter()
            .filter_map(|(location, content)| Some((location.strip_prefix(&prefix)?, content.len() as u64)));
        let page = inside
            .filter(|(name, _)| Some(*name) > after)
            .map(|(name, bytes)| Listed::new(name.to_owned(), bytes, None))
            .collect();
        Box::pin(futures::stream::iter([Ok(page)]))
    }
}

#[async_trait]
impl Upload for MemoryUpload {
    async fn write(&mut self, content: Bytes) -> Result<()> {
        self.content.extend_from_slice(&content);
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        self.store.put(&self.location, std::mem::take(&mut self.content).into()).await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}
