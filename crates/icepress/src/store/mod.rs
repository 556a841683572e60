//! Where files live.
//!
//! A *location* is a whole URI or path, byte for byte as a manifest spells it: nothing in it is
//! ever decoded or tidied.
//!
//! [`Store`] is the trait that every kind of storage implements, and `conformance` checks its
//! promises. The stores here are:
//!
//! - `local`, for files on disk, which `walk` lists;
//! - `memory`, for the state of a run that one process owns;
//! - `overlay`, which lets a dry run change another store in appearance only;
//! - `router`, which passes each call to the store for its location's scheme.
//!
//! Beside them, `address` compares locations, `object_location` and `s3_location` split those in a
//! cloud, and `state_folder` reads and writes icepress's own files.

mod address;
#[cfg(test)]
mod conformance;
mod local;
mod memory;
mod object_location;
mod overlay;
mod router;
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
pub use object_location::{Cloud, ObjectLocation};
pub(crate) use overlay::Overlay;
pub use router::StoreRouter;
pub use s3_location::S3Location;
pub(crate) use state_folder::StateFolder;

/// Reads and writes whole files.
///
/// Every error names the location. Reading a file that does not exist is an error of the kind
/// [`NotFound`](crate::ErrorKind::NotFound).
#[async_trait]
pub trait Store: Send + Sync {
    /// Reads a file with one request. A file over
    /// [`MAX_WHOLE_FILE_BYTES`](crate::MAX_WHOLE_FILE_BYTES) is refused unread.
    async fn get(&self, location: &str) -> Result<Bytes>;

    /// Reads part of a file. It is an error if the file ends before the range does.
    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes>;

    /// Reads the last `length` bytes, or all of a shorter file, and tells the file's size.
    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)>;

    /// Writes a file durably. Readers see all of it or none.
    async fn put(&self, location: &str, content: Bytes) -> Result<()>;

    /// Writes a file as [`Store::put`] does, but only if no such file exists. `false` says that one
    /// does, and it may be this call's own, if a request was sent twice.
    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool>;

    /// Reads a file, and a tag that changes when it does.
    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)>;

    /// Writes a file as [`Store::put`] does, but only if the file still has this tag. `false` says
    /// that it has another.
    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool>;

    /// Starts to write a file of unknown size, under a name that nothing else uses.
    async fn create(&self, location: &str) -> Result<Box<dyn Upload>>;

    /// Does what [`Store::create`] does, for a caller that has the memory for a few parts of
    /// `part_bytes` each. Larger parts take fewer requests.
    async fn create_in_parts(&self, location: &str, _part_bytes: u64) -> Result<Box<dyn Upload>> {
        self.create(location).await
    }

    /// For each of these files, the name of its storage class if that charges for retrieval. A file
    /// whose class cannot be found out has none.
    async fn cold_classes(&self, locations: &[String]) -> Result<Vec<Option<String>>> {
        Ok(vec![None; locations.len()])
    }

    /// Lists the versions that the store still keeps of deleted or overwritten files, at any depth
    /// under `folder` and a slash, a page at a time. A store that keeps none gives no page.
    fn old_versions<'a>(&'a self, _folder: &'a str) -> BoxStream<'a, Result<Vec<OldVersion>>> {
        Box::pin(futures::stream::empty())
    }

    /// Fails if no request of this store's can name exactly this location. Such a file may be
    /// listed, but every other call for it is an error.
    fn check_name(&self, _location: &str) -> Result<()> {
        Ok(())
    }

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
    /// of their names. With `after`, it lists only those whose names follow it.
    ///
    /// A store with real folders may sort `/` before every other character, if it then does so for
    /// `after` too.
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
    /// The file's location within the folder, with `/` between parts.
    pub name: String,
    /// The file's size.
    pub bytes: u64,
    /// When the file was last written, in milliseconds since the Unix epoch, if that is known.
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

/// A version of a file that has since been deleted or overwritten.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OldVersion {
    /// The file's location within the folder, with `/` between parts.
    pub name: String,
    /// The store's id for the version.
    pub version_id: String,
    /// When the version was written, in milliseconds since the Unix epoch.
    pub written_ms: i64,
    /// When the version was deleted or overwritten, in milliseconds since the Unix epoch.
    pub replaced_ms: i64,
}

impl OldVersion {
    /// Describes a version.
    pub fn new(name: String, version_id: String, written_ms: i64, replaced_ms: i64) -> Self {
        Self {
            name,
            version_id,
            written_ms,
            replaced_ms,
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
