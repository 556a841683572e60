//! Files on local disk.
//!
//! A whole file is written under a temporary name and then renamed, so readers see all of it or
//! none. Every write is synced to the disk, with its folder, before it is said to be done.

use std::fs::{self, File};
use std::io::{self, IoSlice, Read, Seek, SeekFrom, Write};
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use tempfile::NamedTempFile;

use super::walk::Walk;
use super::{Listed, Store, Upload, tag_of};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::limits::{self, MAX_WHOLE_FILE_BYTES};
use crate::runtime::task::on_disk_thread;

/// The pieces of an upload wait until they come to this much, which is worth a call to the disk.
const WRITE_BYTES: usize = 4 << 20;
/// A large file goes to the disk as it grows, so that little is left to wait for at its end.
const SYNC_BYTES: usize = 16 << 20;

/// The store for plain paths and `file:` URIs.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LocalStore;

struct LocalUpload {
    location: String,
    file: Arc<File>,
    /// The pieces that have not been written yet.
    waiting: Vec<Bytes>,
    waiting_bytes: usize,
    unsynced_bytes: usize,
}

#[async_trait]
impl Store for LocalStore {
    async fn get(&self, location: &str) -> Result<Bytes> {
        on_disk("read", location, read_whole).await
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        on_disk("read", location, |path| {
            read_range(&File::open(path)?, range)
        })
        .await
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        on_disk("read", location, move |path| {
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            let tail = read_range(&file, size.saturating_sub(length)..size)?;
            Ok((tail, size))
        })
        .await
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        on_disk("write", location, move |path| replace(path, &content)).await
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        on_disk("write", location, move |path| {
            let temporary = write_temporary(path, &content)?;
            match temporary.persist_noclobber(path) {
                Ok(_) => {
                    sync_parent(path)?;
                    Ok(true)
                }
                Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
                Err(failure) => Err(failure.error),
            }
        })
        .await
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        let content = self.get(location).await?;
        let tag = tag_of(&content);
        Ok((content, tag))
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        let tag = tag.to_owned();
        on_disk("write", location, move |path| {
            let lock = open_lock_file(path)?;
            lock.lock()?;

            if tag_of(&fs::read(path)?) != tag {
                return Ok(false);
            }
            replace(path, &content)?;
            Ok(true)
        })
        .await
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        let file = on_disk("write", location, |path| {
            make_folder(parent_of(path))?;
            File::create_new(path)
        })
        .await?;
        Ok(Box::new(LocalUpload {
            location: location.to_owned(),
            file: Arc::new(file),
            waiting: Vec::new(),
            waiting_bytes: 0,
            unsynced_bytes: 0,
        }))
    }

    async fn delete(&self, location: &str) -> Result<()> {
        let location = location.to_owned();
        on_disk_thread(move || remove(&location)).await
    }

    async fn delete_many(&self, locations: &[String]) -> Vec<Result<()>> {
        let batch = locations.to_vec();
        let remove_all = move || Ok(batch.iter().map(|location| remove(location)).collect());
        match on_disk_thread(remove_all).await {
            Ok(outcomes) => outcomes,
            Err(error) => vec![Err(error); locations.len()],
        }
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        let next_page = move |mut walk: Walk| {
            on_disk("list", folder, move |root| {
                let page = walk.next_page(root)?;
                Ok(page.map(|page| (page, walk)))
            })
        };
        Box::pin(stream::try_unfold(Walk::new(after), next_page))
    }
}

#[async_trait]
impl Upload for LocalUpload {
    async fn write(&mut self, content: Bytes) -> Result<()> {
        self.waiting_bytes += content.len();
        self.waiting.push(content);
        if self.waiting_bytes >= WRITE_BYTES {
            self.write_waiting().await?;
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        self.write_waiting().await?;
        let file = self.file.clone();
        on_disk("write", &self.location, move |path| {
            file.sync_all()?;
            sync_parent(path)
        })
        .await
    }

    async fn abort(&mut self) -> Result<()> {
        LocalStore.delete(&self.location).await
    }
}

impl LocalUpload {
    async fn write_waiting(&mut self) -> Result<()> {
        let pieces = mem::take(&mut self.waiting);
        self.unsynced_bytes += mem::take(&mut self.waiting_bytes);
        let is_sync_due = self.unsynced_bytes >= SYNC_BYTES;
        self.unsynced_bytes %= SYNC_BYTES;

        let file = self.file.clone();
        on_disk("write", &self.location, move |_| {
            write_pieces(&file, &pieces)?;
            if is_sync_due {
                file.sync_data()?;
            }
            Ok(())
        })
        .await
    }
}

/// The path that a location names. Percent signs are part of the name, as they are to Iceberg's
/// writers.
pub(crate) fn path_of(location: &str) -> Result<PathBuf> {
    let Some((scheme, rest)) = location.split_once(':') else {
        return Ok(location.into());
    };
    if scheme.eq_ignore_ascii_case("file") {
        return Ok(path_in_file_uri(rest).into());
    }
    if is_scheme(scheme) && rest.starts_with('/') {
        return Err(Error::unsupported(format!(
            "cannot reach {location}: this icepress has no store for `{scheme}:`"
        )));
    }
    Ok(location.into())
}

/// The path in what follows `file:`.
fn path_in_file_uri(after_scheme: &str) -> &str {
    let mut path = after_scheme;
    if let Some(after_slashes) = path.strip_prefix("//") {
        path = after_slashes;
        if let Some(after_host) = path.strip_prefix("localhost")
            && after_host.starts_with('/')
        {
            path = after_host;
        }
    }
    if let Some(after_slash) = path.strip_prefix('/')
        && starts_with_drive(after_slash)
    {
        path = after_slash;
    }
    path
}

/// Whether a path starts with a drive of Windows, such as `C:/`.
fn starts_with_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

/// Whether a word could be the scheme of a URI. A single letter is a drive.
fn is_scheme(word: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
    word.len() > 1 && word.bytes().all(is_allowed)
}

/// Opens the file beside `path` that stands for it in locks. That file is never removed, since
/// another process may be waiting on it.
pub(crate) fn open_lock_file(path: &Path) -> io::Result<File> {
    make_folder(parent_of(path))?;
    File::options()
        .create(true)
        .append(true)
        .read(true)
        .open(path.with_extension("lock"))
}

/// Does some work with a location's path, on a thread that may block. `verb` completes "cannot
/// ...".
async fn on_disk<T: Send + 'static>(
    verb: &str,
    location: &str,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let path = path_of(location)?;
    let outcome = on_disk_thread(move || Ok(work(&path))).await?;
    outcome.map_err(|error| explain(verb, location, &error))
}

fn remove(location: &str) -> Result<()> {
    match fs::remove_file(path_of(location)?) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(explain("delete", location, &error)),
    }
}

fn explain(verb: &str, location: &str, error: &io::Error) -> Error {
    let kind = match error.kind() {
        io::ErrorKind::NotFound => ErrorKind::NotFound,
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            ErrorKind::AccessDenied
        }
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData => ErrorKind::Corrupt,
        _ => ErrorKind::Other,
    };
    Error::new(kind, format!("cannot {verb} {location}: {error}"))
}

fn read_whole(path: &Path) -> io::Result<Bytes> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    limits::check("its size", size, MAX_WHOLE_FILE_BYTES)
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;

    // The spare byte leaves room for the read that finds the end.
    let mut content = Vec::with_capacity(size as usize + 1);
    file.take(MAX_WHOLE_FILE_BYTES).read_to_end(&mut content)?;
    Ok(content.into())
}

fn read_range(mut file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let too_short = || {
        io::Error::new(
            io::ErrorKind::UnexpectedEof,
            format!("the file ends before byte {}", range.end),
        )
    };
    if file.metadata()?.len() < range.end {
        return Err(too_short());
    }

    let length = range.end.saturating_sub(range.start);
    let mut content = Vec::with_capacity(length as usize);
    file.seek(SeekFrom::Start(range.start))?;
    file.take(length).read_to_end(&mut content)?;
    if content.len() as u64 != length {
        return Err(too_short());
    }
    Ok(content.into())
}

/// Appends all of the pieces to a file, without copying them together.
fn write_pieces(mut file: &File, pieces: &[Bytes]) -> io::Result<()> {
    let mut slices: Vec<_> = pieces
        .iter()
        .filter(|piece| !piece.is_empty())
        .map(|piece| IoSlice::new(piece))
        .collect();
    let mut rest = slices.as_mut_slice();
    while !rest.is_empty() {
        match file.write_vectored(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut rest, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Gives a file new content, durably and in one step.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    write_temporary(path, content)?.persist(path)?;
    sync_parent(path)
}

/// Writes `content` beside `path`, so that it can take that name in one step.
fn write_temporary(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let folder = parent_of(path);
    make_folder(folder)?;
    // The file is opened by hand, because a temporary one is otherwise readable by its owner alone.
    let mut file = tempfile::Builder::new()
        .prefix("icepress-")
        .suffix(".tmp")
        .make_in(folder, |path| File::create_new(path))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// The folder that holds a path. For a bare name, that is the current folder.
fn parent_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// Makes a folder, and any above it that are missing, durably.
fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let parent = parent_of(folder);
    if parent != folder {
        make_folder(parent)?;
    }
    fs::create_dir_all(folder)?;
    sync_parent(folder)
}

/// Makes a new name survive a power cut. Windows has no such call, and some file systems refuse it.
fn sync_parent(path: &Path) -> io::Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    let Err(error) = File::open(parent_of(path))?.sync_all() else {
        return Ok(());
    };
    match error.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_local_location_names_its_path() {
        for (location, path) in [
            ("/lake/a%2Fb/f", "/lake/a%2Fb/f"),
            ("lake/t=10:00/f", "lake/t=10:00/f"),
            ("file:/lake/f", "/lake/f"),
            ("file:///lake/a+b#c?d", "/lake/a+b#c?d"),
            ("FILE://localhost/lake/f", "/lake/f"),
            ("file:///C:/lake/f", "C:/lake/f"),
            ("file:/C:/lake/f", "C:/lake/f"),
            ("file://C:\\lake/f", "C:\\lake/f"),
            ("C:/lake/f", "C:/lake/f"),
            ("c:\\lake\\f", "c:\\lake\\f"),
        ] {
            assert_eq!(
                path_of(location).unwrap().to_str(),
                Some(path),
                "{location}"
            );
        }
    }

    #[test]
    fn another_scheme_is_never_taken_for_a_relative_path() {
        for location in ["hdfs://host/lake/f", "gs://bucket/f", "hdfs:/lake/f"] {
            assert_eq!(
                path_of(location).unwrap_err().kind(),
                ErrorKind::Unsupported
            );
        }
    }
}
