//! The object store, as one process sees it.

use std::ops::{Bound, Range};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};

use super::Actor;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::store::{Listed, Store, Upload, join, tag_of};
use crate::testing::simulation::world::{Objects, State};

/// The most files that one page of a listing holds.
const PAGE_FILES: usize = 25;

/// The tag of an object that does not exist.
const NO_TAG: &str = "";

/// While there are faults, one conditional write in this many is sent twice.
const SENT_TWICE_ODDS: u64 = 10;

/// An upload that is under way. Its object appears only when it is finished.
struct PendingUpload {
    actor: Actor,
    location: String,
    content: Vec<u8>,
}

#[async_trait]
impl Store for Actor {
    async fn get(&self, location: &str) -> Result<Bytes> {
        let get = |state: &mut State| match state.objects.get(location) {
            Some(object) => Ok(object.content.clone()),
            None => Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no {location}"),
            )),
        };
        self.call(format!("get {location}"), get).await
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        let content = self.get(location).await?;
        Ok(content.slice(range.start as usize..range.end as usize))
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        let content = self.get(location).await?;
        let start = content.len().saturating_sub(length as usize);
        Ok((content.slice(start..), content.len() as u64))
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        let content = self.get(location).await?;
        let tag = tag_of(&content);
        Ok((content, tag))
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        let put = |state: &mut State| {
            state.put(location, content);
            Ok(())
        };
        self.call(format!("put {location}"), put).await
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        self.put_if(location, content, NO_TAG).await
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        let put = |state: &mut State| {
            let current_tag = match state.objects.get(location) {
                Some(object) => tag_of(&object.content),
                None => NO_TAG.to_owned(),
            };
            if current_tag != tag {
                return Ok(false);
            }
            state.put(location, content);

            // A request that was sent twice is refused because of its own first copy.
            let was_sent_twice = state.has_faults() && state.one_in(SENT_TWICE_ODDS);
            Ok(!was_sent_twice)
        };
        let request = format!("put, on a condition, {location}");
        self.call(request, put).await
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(PendingUpload {
            actor: self.clone(),
            location: location.to_owned(),
            content: Vec::new(),
        }))
    }

    /// A batch is deleted one by one, so any part of it can fail.
    async fn delete(&self, location: &str) -> Result<()> {
        let delete = |state: &mut State| {
            state.delete(location);
            Ok(())
        };
        self.call(format!("delete {location}"), delete).await
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        let next_page = move |after: String| async move {
            let prefix = join(folder, "");
            let start = join(folder, &after);
            let list = |state: &mut State| Ok(list_page(&state.objects, &prefix, &start));
            let page = self.call(format!("list {start}"), list).await?;

            let Some(last) = page.last() else {
                return Ok(None);
            };
            let next_after = last.name.clone();
            Ok(Some((page, next_after)))
        };
        stream::try_unfold(after.unwrap_or_default().to_owned(), next_page).boxed()
    }
}

/// One page of the objects under `prefix` whose locations come after `start`.
fn list_page(objects: &Objects, prefix: &str, start: &str) -> Vec<Listed> {
    let later = objects.range::<str, _>((Bound::Excluded(start), Bound::Unbounded));

    let mut page = Vec::new();
    for (location, object) in later.take(PAGE_FILES) {
        let Some(name) = location.strip_prefix(prefix) else {
            break;
        };
        let size = object.content.len() as u64;
        page.push(Listed::new(name.to_owned(), size, Some(object.written_ms)));
    }
    page
}

#[async_trait]
impl Upload for PendingUpload {
    async fn write(&mut self, content: Bytes) -> Result<()> {
        self.content.extend_from_slice(&content);
        let request = format!("upload to {}", self.location);
        self.actor.call(request, |_| Ok(())).await
    }

    async fn finish(&mut self) -> Result<()> {
        let content = std::mem::take(&mut self.content);
        self.actor.put(&self.location, content.into()).await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}
