//! Where files live. A *location* is a whole URI or path, byte for byte as a manifest spells it:
//! nothing in it is ever decoded or tidied.

mod address;
mod local;
mod memory;
mod overlay;
mod s3_location;
pub(crate) mod state_folder;
mod walk;

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use crate::runtime::error::Result;
pub(crate) use address::Address;
pub use local::LocalStore;
pub(crate) use local::{open_lock_file, path_of};
pub(crate) use memory::MemoryStore;
pub(crate) use overlay::Overlay;
pub use s3_location::S3Location;
pub(crate) use state_folder::StateFolder;

/// Reads and writes whole files. Every error names the location.
#[async_trait]
pub trait Store: Send + Sync {
    /// Reads a file with one request. One over [`MAX_WHOLE_FILE_BYTES`](crate::MAX_WHOLE_FILE_BYTES) is refused unread.
    async fn get(&self, location: &str) -> Result<Bytes>;

    /// Reads part of a file. It is an error if the file ends before the range does.
    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes>;

    /// Reads the last `length` bytes, or all of a shorter file, and tells the file's size.
    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)>;

    /// Writes a file durably. Readers see all of it or none.
    async fn put(&self, location: &str, content: Bytes) -> Result<()>;

    /// Like [`Store::put`], but only if no such file exists. `false` says that one does, and it
    /// may be this call's own, if a request was sent twice.
    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool>;

    /// Reads a file, and a tag that changes when it does.
    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)>;

    /// Like [`Store::put`], but only if the file still has this tag.
    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool>;

    /// Starts to write a file of unknown size, under a name that nothing else uses.
    async fn create(&self, location: &str) -> Result<Box<dyn Upload>>;

    /// Deletes a file. One that does not exist counts as deleted.
    async fn delete(&self, location: &str) -> Result<()>;

    /// Deletes up to 1,000 files, and gives the outcome for each, in order.
    async fn delete_many(&self, locations: &[String]) -> Vec<Result<()>> {
        let mut outcomes = Vec::new();
        for location in locations {
            outcomes.push(self.delete(location).await);
        }
        outcomes
    }

    /// Lists the files at any depth under `folder` and a slash, a page at a time, in the byte order
    /// of their names. With `after`, only those whose names follow it.
    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>>;
}

/// A file that a listing found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listed {
    /// Its location within the folder, with `/` between parts.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// When it was last written, in milliseconds since the Unix epoch, if that is known.
    pub modified_ms: Option<i64>,
}

impl Listed {
    /// Describes a file.
    pub fn new(name: String, bytes: u64, modified_ms: Option<i64>) -> Self {
        Self {
            name,
            bytes,
            modified_ms,
        }
    }
}

/// A file that is being written.
#[async_trait]
pub trait Upload: Send {
    /// Appends to the file.
    async fn write(&mut self, content: Bytes) -> Result<()>;

    /// Completes the file durably.
    async fn finish(&mut self) -> Result<()>;

    /// Gives up, after a failure or instead of finishing, and frees what was written.
    async fn abort(&mut self) -> Result<()>;
}

/// The location of `name` in `folder`.
pub(crate) fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

/// A tag for stores that keep none.
pub(crate) fn tag_of(content: &[u8]) -> String {
    twox_hash::XxHash64::oneshot(0, content).to_string()
}

/// The last part of a location.
pub(crate) fn file_name(location: &str) -> &str {
    location.rsplit(['/', '\\']).next().unwrap_or(location)
}
