//! Files on local disk.

use std::fs::{self, File};
use std::io::{self, IoSlice, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use super::walk::Walk;
use super::{Listed, Store, Upload, tag_of};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::limits::{self, MAX_WHOLE_FILE_BYTES};
use crate::runtime::task::on_disk_thread;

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
    /// Pieces wait until they are worth a call to the disk.
    waiting: Vec<Bytes>,
    waiting_bytes: usize,
    unsynced_bytes: usize,
}

#[async_trait]
impl Store for LocalStore {
    async fn get(&self, location: &str) -> Result<Bytes> {
        on_disk("read", location, |path| {
            let mut file = File::open(path)?;
            let size = file.metadata()?.len();
            limits::check("its size", size, MAX_WHOLE_FILE_BYTES)
                .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
            let mut content = Vec::with_capacity(size as usize + 1);
            Read::by_ref(&mut file)
                .take(MAX_WHOLE_FILE_BYTES)
                .read_to_end(&mut content)
                .map(|_| content.into())
        })
        .await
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
            Ok((read_range(&file, size.saturating_sub(length)..size)?, size))
        })
        .await
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        on_disk("write", location, move |path| {
            draft(path, &content)?.persist(path)?;
            sync_folder(path)
        })
        .await
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        on_disk("write", location, move |path| {
            match draft(path, &content)?.persist_noclobber(path) {
                Ok(_) => sync_folder(path).map(|()| true),
                Err(lost) if lost.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
                Err(failed) => Err(failed.error),
            }
        })
        .await
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        self.get(location)
            .await
            .map(|content| (content.clone(), tag_of(&content)))
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        let tag = tag.to_owned();
        on_disk("write", location, move |path| {
            let lock = open_lock_file(path)?;
            lock.lock()?;
            if tag_of(&fs::read(path)?) != tag {
                return Ok(false);
            }
            draft(path, &content)?.persist(path)?;
            sync_folder(path).map(|()| true)
        })
        .await
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        let file = on_disk("write", location, |path| {
            make_folder(folder_of(path))?;
            File::create_new(path)
        });
        Ok(Box::new(LocalUpload {
            location: location.to_owned(),
            file: Arc::new(file.await?),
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
        let owned = locations.to_vec();
        let outcomes =
            on_disk_thread(move || Ok(owned.iter().map(|location| remove(location)).collect()))
                .await;
        outcomes.unwrap_or_else(|error| vec![Err(error); locations.len()])
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        let next_page = move |mut walk: Walk| {
            on_disk("list", folder, move |root| {
                Ok(walk.next_page(root)?.map(|page| (page, walk)))
            })
        };
        Box::pin(futures::stream::try_unfold(Walk::new(after), next_page))
    }
}

#[async_trait]
impl Upload for LocalUpload {
    async fn write(&mut self, content: Bytes) -> Result<()> {
        self.waiting_bytes += content.len();
        self.waiting.push(content);
        if self.waiting_bytes >= WRITE_BYTES {
            self.write_waiting().await
        } else {
            Ok(())
        }
    }

    async fn finish(&mut self) -> Result<()> {
        self.write_waiting().await?;
        let file = self.file.clone();
        on_disk("write", &self.location, move |path| {
            file.sync_all().and_then(|()| sync_folder(path))
        })
        .await
    }

    async fn abort(&mut self) -> Result<()> {
        LocalStore.delete(&self.location).await
    }
}

impl LocalUpload {
    async fn write_waiting(&mut self) -> Result<()> {
        let (file, pieces) = (self.file.clone(), std::mem::take(&mut self.waiting));
        self.unsynced_bytes += std::mem::take(&mut self.waiting_bytes);
        let syncs = self.unsynced_bytes >= SYNC_BYTES;
        self.unsynced_bytes %= SYNC_BYTES;
        let write = move |_: &Path| {
            let mut slices: Vec<_> = pieces
                .iter()
                .filter(|piece| !piece.is_empty())
                .map(|piece| IoSlice::new(piece))
                .collect();
            let mut rest = slices.as_mut_slice();
            while !rest.is_empty() {
                match file.as_ref().write_vectored(rest) {
                    Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                    Ok(written) => IoSlice::advance_slices(&mut rest, written),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            if syncs { file.sync_data() } else { Ok(()) }
        };
        on_disk("write", &self.location, write).await
    }
}

/// The path that a location names. Percent signs are part of the name, as they are to Iceberg's writers.
pub(crate) fn path_of(location: &str) -> Result<PathBuf> {
    let has_drive = |path: &str| matches!(path.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
    let is_scheme = |word: &str| {
        word.len() > 1
            && word
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    match location.split_once(':') {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
            let path = match rest.strip_prefix("//") {
                Some(after) => after
                    .strip_prefix("localhost")
                    .filter(|path| path.starts_with('/'))
                    .unwrap_or(after),
                None => rest,
            };
            Ok(path
                .strip_prefix('/')
                .filter(|path| has_drive(path))
                .unwrap_or(path)
                .into())
        }
        Some((scheme, rest)) if is_scheme(scheme) && rest.starts_with('/') => {
            Err(Error::unsupported(format!(
                "cannot reach {location}: only local files and S3 are supported"
            )))
        }
        _ => Ok(location.into()),
    }
}

/// The file beside `path` that stands for it in locks. It is never removed, since another process may be waiting on it.
pub(crate) fn open_lock_file(path: &Path) -> io::Result<File> {
    make_folder(folder_of(path))?;
    File::options()
        .create(true)
        .append(true)
        .read(true)
        .open(path.with_extension("lock"))
}

async fn on_disk<T: Send + 'static>(
    verb: &str,
    location: &str,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let path = path_of(location)?;
    on_disk_thread(move || Ok(work(&path)))
        .await?
        .map_err(|error| explain(verb, location, &error))
}

fn remove(location: &str) -> Result<()> {
    match fs::remove_file(path_of(location)?) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(explain("delete", location, &error))
        }
        _ => Ok(()),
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
    if file.take(length).read_to_end(&mut content)? as u64 == length {
        Ok(content.into())
    } else {
        Err(too_short())
    }
}

/// Writes `content` beside `path`, so that it can take that name in one step.
fn draft(path: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    make_folder(folder_of(path))?;
    // Opened by hand, because a temporary file is otherwise readable by its owner alone.
    let mut file = tempfile::Builder::new()
        .prefix("icepress-")
        .suffix(".tmp")
        .make_in(folder_of(path), |path| File::create_new(path))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    if folder_of(folder) != folder {
        make_folder(folder_of(folder))?;
    }
    fs::create_dir_all(folder)?;
    sync_folder(folder)
}

/// Makes a new name survive a power cut. Windows has no such call, and some file systems refuse it.
fn sync_folder(path: &Path) -> io::Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    match File::open(folder_of(path))?.sync_all() {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        outcome => outcome,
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
