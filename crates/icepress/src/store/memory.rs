//! Files for the state of a run that one process owns. They are in memory while they are few.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};

use super::{Listed, Store, Upload, join, tag_of};
use crate::runtime::error::{Error, ErrorKind, Result};

const MAX_MEMORY_BYTES: usize = 64 << 20;

/// A store that lasts as long as its clones do, which all see the same files.
#[derive(Clone, Default)]
pub(crate) struct MemoryStore(Arc<Mutex<Files>>);

#[derive(Default)]
struct Files {
    contents: BTreeMap<String, Content>,
    /// The size of all that has ever been held in memory.
    memory_bytes: usize,
    /// A temporary file with no name, for what does not fit in memory.
    overflow: Option<File>,
}

enum Content {
    InMemory(Bytes),
    /// A range of the overflow file.
    OnDisk(Range<u64>),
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
        let range = match self.contents.get(location) {
            None => return Ok(None),
            Some(Content::InMemory(content)) => return Ok(Some(content.clone())),
            Some(Content::OnDisk(range)) => range,
        };
        let Some(file) = &mut self.overflow else {
            return Ok(None);
        };

        let mut content = vec![0; (range.end - range.start) as usize];
        file.seek(SeekFrom::Start(range.start))?;
        file.read_exact(&mut content)?;
        Ok(Some(content.into()))
    }

    fn write(&mut self, location: &str, content: Bytes) -> io::Result<()> {
        let content = if self.memory_bytes + content.len() <= MAX_MEMORY_BYTES {
            self.memory_bytes += content.len();
            Content::InMemory(content)
        } else {
            Content::OnDisk(self.append_to_overflow(&content)?)
        };
        self.contents.insert(location.to_owned(), content);
        Ok(())
    }

    /// Gives the range of the overflow file that the content has taken.
    fn append_to_overflow(&mut self, content: &[u8]) -> io::Result<Range<u64>> {
        let file = match &mut self.overflow {
            Some(file) => file,
            None => self.overflow.insert(tempfile::tempfile()?),
        };
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(content)?;
        Ok(start..start + content.len() as u64)
    }
}

impl Content {
    fn size(&self) -> u64 {
        match self {
            Self::InMemory(content) => content.len() as u64,
            Self::OnDisk(range) => range.end - range.start,
        }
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
        match content.get(range.start as usize..range.end as usize) {
            Some(part) => Ok(content.slice_ref(part)),
            None => Err(Error::corrupt(format!(
                "{location} ends before byte {}",
                range.end
            ))),
        }
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        let content = self.get(location).await?;
        let start = content.len().saturating_sub(length as usize);
        Ok((content.slice(start..), content.len() as u64))
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        self.files().write(location, content).map_err(disk_error)
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        let mut files = self.files();
        if files.contents.contains_key(location) {
            return Ok(false);
        }
        files.write(location, content).map_err(disk_error)?;
        Ok(true)
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        let content = self.get(location).await?;
        let tag = tag_of(&content);
        Ok((content, tag))
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        let mut files = self.files();
        let current = files.read(location).map_err(disk_error)?;
        let has_tag = current.is_some_and(|current| tag_of(&current) == tag);
        if !has_tag {
            return Ok(false);
        }
        files.write(location, content).map_err(disk_error)?;
        Ok(true)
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
        let prefix = join(folder, "");
        let mut page = Vec::new();
        for (location, content) in &self.files().contents {
            if let Some(name) = location.strip_prefix(&prefix)
                && after.is_none_or(|after| name > after)
            {
                page.push(Listed::new(name.to_owned(), content.size(), None));
            }
        }
        Box::pin(stream::iter([Ok(page)]))
    }
}

#[async_trait]
impl Upload for MemoryUpload {
    async fn write(&mut self, content: Bytes) -> Result<()> {
        self.content.extend_from_slice(&content);
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        let content = std::mem::take(&mut self.content);
        self.store.put(&self.location, content.into()).await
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
