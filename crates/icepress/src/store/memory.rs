//! Files for the state of a run that one process owns. They are in memory while they are few.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use super::{Listed, Store, Upload, join, tag_of};
use crate::runtime::error::{Error, ErrorKind, Result};

const MAX_MEMORY_BYTES: usize = 64 << 20;

#[derive(Clone, Default)]
pub(crate) struct MemoryStore(Arc<Mutex<Files>>);

#[derive(Default)]
struct Files {
    contents: BTreeMap<String, Content>,
    /// All that has ever been held in memory.
    memory_bytes: usize,
    /// A file with no name, for the rest.
    overflow: Option<File>,
}

enum Content {
    Held(Bytes),
    Overflowed(Range<u64>),
}

struct MemoryUpload {
    store: MemoryStore,
    location: String,
    content: Vec<u8>,
}

impl MemoryStore {
    fn files(&self) -> MutexGuard<'_, Files> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Files {
    fn read(&mut self, location: &str) -> io::Result<Option<Bytes>> {
        match (self.contents.get(location), &mut self.overflow) {
            (Some(Content::Held(content)), _) => Ok(Some(content.clone())),
            (Some(Content::Overflowed(range)), Some(file)) => {
                let mut content = vec![0; (range.end - range.start) as usize];
                file.seek(SeekFrom::Start(range.start))?;
                file.read_exact(&mut content).map(|()| Some(content.into()))
            }
            _ => Ok(None),
        }
    }

    fn write(&mut self, location: &str, content: Bytes) -> io::Result<()> {
        let content = if self.memory_bytes + content.len() <= MAX_MEMORY_BYTES {
            self.memory_bytes += content.len();
            Content::Held(content)
        } else {
            let file = self.overflow.take().map_or_else(tempfile::tempfile, Ok)?;
            let file = self.overflow.insert(file);
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(&content)?;
            Content::Overflowed(start..start + content.len() as u64)
        };
        self.contents.insert(location.to_owned(), content);
        Ok(())
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, location: &str) -> Result<Bytes> {
        let content = self.files().read(location).map_err(disk_error)?;
        content.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no {location}")))
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        let content = self.get(location).await?;
        let part = content
            .get(range.start as usize..range.end as usize)
            .map(|part| content.slice_ref(part));
        part.ok_or_else(|| Error::corrupt(format!("{location} ends before byte {}", range.end)))
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        let content = self.get(location).await?;
        Ok((
            content.slice(content.len().saturating_sub(length as usize)..),
            content.len() as u64,
        ))
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        self.files().write(location, content).map_err(disk_error)
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        let mut files = self.files();
        if files.contents.contains_key(location) {
            return Ok(false);
        }
        files
            .write(location, content)
            .map(|()| true)
            .map_err(disk_error)
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        self.get(location)
            .await
            .map(|content| (content.clone(), tag_of(&content)))
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        let mut files = self.files();
        if files
            .read(location)
            .map_err(disk_error)?
            .is_none_or(|old| tag_of(&old) != tag)
        {
            return Ok(false);
        }
        files
            .write(location, content)
            .map(|()| true)
            .map_err(disk_error)
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(MemoryUpload {
            store: self.clone(),
            location: location.to_owned(),
            content: Vec::new(),
        }))
    }

    async fn delete(&self, location: &str) -> Result<()> {
        self.files().contents.remove(location);
        Ok(())
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        let (files, prefix) = (self.files(), join(folder, ""));
        let listed = files.contents.iter().filter_map(|(location, content)| {
            let bytes = match content {
                Content::Held(content) => content.len() as u64,
                Content::Overflowed(range) => range.end - range.start,
            };
            let name = location
                .strip_prefix(&prefix)
                .filter(|name| Some(*name) > after)?;
            Some(Listed::new(name.to_owned(), bytes, None))
        });
        Box::pin(futures::stream::iter([Ok(listed.collect())]))
    }
}

#[async_trait]
impl Upload for MemoryUpload {
    async fn write(&mut self, content: Bytes) -> Result<()> {
        self.content.extend_from_slice(&content);
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        self.store
            .put(&self.location, std::mem::take(&mut self.content).into())
            .await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

fn disk_error(error: io::Error) -> Error {
    Error::other(format!(
        "cannot keep the run's state in {}: {error}",
        std::env::temp_dir().display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_does_not_fit_in_memory_reads_back_the_same() {
        let store = MemoryStore::default();
        store.files().memory_bytes = MAX_MEMORY_BYTES - 4;
        for name in ["one", "two", "three"] {
            store.put(name, name.into()).await.unwrap();
            assert_eq!(store.get("one").await.unwrap(), "one");
        }
        assert!(store.files().overflow.is_some());
        assert_eq!(
            [
                store.get("two").await.unwrap(),
                store.get("three").await.unwrap()
            ],
            ["two", "three"]
        );
    }
}
