//! Reads position delete files and deletion vectors.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use roaring::RoaringTreemap;

use super::schema::columns;
use crate::context::Context;
use crate::data::deletes::vector;
use crate::data::read::{ColumnResolver, FileReader, Opener};
use crate::runtime::error::{Error, Result};
use crate::runtime::limits::{self, MAX_WHOLE_FILE_BYTES};
use crate::runtime::task::{Fetch, Lookahead};
use crate::spec::config::TableConfig;
use crate::spec::manifest::{DataFile, ManifestEntry};

/// A position delete file up to this size is fetched whole.
const WHOLE_FILE_BYTES: u64 = 8 << 20;
/// The most memory that the footer of a position delete file may take.
const FOOTER_MEMORY: u64 = 256 << 20;
/// How many bytes of delete files are fetched ahead.
const LOOKAHEAD_BYTES: u64 = 2 * WHOLE_FILE_BYTES;

/// Every data file that a delete file names, by path, with its deleted positions if they were
/// wanted.
pub(crate) type PositionsByFile = HashMap<String, RoaringTreemap>;

/// Reads positional deletes, keeping the positions of some data files.
#[derive(Clone)]
pub(crate) struct PositionReader {
    opener: Opener,
    /// The paths of the data files whose positions are kept.
    wanted: Arc<HashSet<String>>,
}

/// The positional deletes that have been read so far.
pub(crate) struct PositionCache {
    reader: PositionReader,
    contents: HashMap<CacheKey, PositionsByFile>,
}

/// Tells delete files apart. Several deletion vectors can share one path.
#[derive(PartialEq, Eq, Hash)]
struct CacheKey {
    path: String,
    content_offset: Option<i64>,
}

impl PositionReader {
    /// A reader that keeps the positions of the data files whose paths are `wanted`.
    pub(crate) fn new(
        context: &Context,
        table: Arc<TableConfig>,
        wanted: HashSet<String>,
    ) -> Result<Self> {
        let opener = Opener {
            store: context.store.clone(),
            table,
            resolver: Arc::new(ColumnResolver::by_name(&columns()?)),
            whole_file_bytes: WHOLE_FILE_BYTES,
            footer_memory: FOOTER_MEMORY,
        };
        Ok(Self {
            opener,
            wanted: Arc::new(wanted),
        })
    }

    /// Reads several files at once, and gives their contents in order.
    pub(crate) fn read_all<'a>(
        &self,
        files: impl Iterator<Item = &'a DataFile>,
    ) -> Lookahead<PositionsByFile> {
        let mut fetches: Vec<Fetch<PositionsByFile>> = Vec::new();
        for file in files {
            let bytes = file.own_bytes().min(WHOLE_FILE_BYTES);
            let read = self.clone().read(file.clone());
            fetches.push((bytes, Box::pin(read)));
        }
        Lookahead::new(fetches.into_iter(), LOOKAHEAD_BYTES)
    }

    async fn read(self, file: DataFile) -> Result<PositionsByFile> {
        if file.is_deletion_vector() {
            let positions_by_file = self.read_vector(&file).await;
            return positions_by_file.map_err(|error| error.in_file(&file.path));
        }
        self.opener
            .with(&file, move |reader| read_rows(&reader, &self.wanted))
            .await
    }

    async fn read_vector(&self, file: &DataFile) -> Result<PositionsByFile> {
        let incomplete = || {
            Error::corrupt(format!(
                "{}: a deletion vector's entry lacks its data file, offset or length",
                file.path
            ))
        };
        let data_path = file.referenced_data_file().ok_or_else(incomplete)?;
        let range = blob_range(file).ok_or_else(incomplete)?;
        let length = range.end - range.start;
        limits::check("a deletion vector's size", length, MAX_WHOLE_FILE_BYTES)?;

        let blob = self.opener.store.get_range(&file.path, range).await?;
        let positions = vector::decode(&blob)?;
        if positions.len() != file.rows() {
            return Err(Error::corrupt(format!(
                "{}: a deletion vector has {} positions, and its manifest says {}",
                file.path,
                positions.len(),
                file.record_count
            )));
        }
        Ok(PositionsByFile::from([(data_path.to_owned(), positions)]))
    }
}

impl PositionCache {
    pub(crate) fn new(reader: PositionReader) -> Self {
        Self {
            reader,
            contents: HashMap::new(),
        }
    }

    /// Reads each of these delete files that has not been read yet.
    pub(crate) async fn load(&mut self, deletes: &[&ManifestEntry]) -> Result<()> {
        let mut seen = HashSet::new();
        let mut unread = Vec::new();
        for delete in deletes {
            if self.get(delete).is_none() && seen.insert(delete.file.id()) {
                unread.push(&delete.file);
            }
        }

        let mut reads = self.reader.read_all(unread.iter().copied());
        for file in unread {
            if let Some(positions_by_file) = reads.next().await? {
                self.contents.insert(CacheKey::of(file), positions_by_file);
            }
        }
        Ok(())
    }

    /// The contents of a delete file, if it has been read.
    pub(crate) fn get(&self, delete: &ManifestEntry) -> Option<&PositionsByFile> {
        self.contents.get(&CacheKey::of(&delete.file))
    }

    /// The positions that these deletes remove from one of the wanted data files.
    pub(crate) async fn positions(
        &mut self,
        deletes: &[&ManifestEntry],
        data_path: &str,
    ) -> Result<RoaringTreemap> {
        self.load(deletes).await?;

        let mut deleted = RoaringTreemap::new();
        for delete in deletes {
            if let Some(positions_by_file) = self.get(delete)
                && let Some(positions) = positions_by_file.get(data_path)
            {
                deleted |= positions;
            }
        }
        Ok(deleted)
    }
}

impl CacheKey {
    fn of(file: &DataFile) -> Self {
        Self {
            path: file.path.clone(),
            content_offset: file.content_offset,
        }
    }
}

/// Where a deletion vector lies in its Puffin file, unless its offset or length is missing or
/// negative.
fn blob_range(file: &DataFile) -> Option<Range<u64>> {
    let offset = u64::try_from(file.content_offset?).ok()?;
    let length = u64::try_from(file.content_size?).ok()?;
    Some(offset..offset + length)
}

/// Reads a position delete file, keeping the positions of the data files that are `wanted`.
fn read_rows(reader: &Arc<FileReader>, wanted: &HashSet<String>) -> Result<PositionsByFile> {
    let mut positions_by_file = PositionsByFile::new();
    for arrays in reader.read(&columns()?)? {
        let arrays = arrays?;
        let paths = arrays[0].as_string::<i32>();
        let positions = arrays[1].as_primitive::<Int64Type>().values();

        let has_nulls = arrays.iter().any(|array| array.null_count() > 0);
        if has_nulls || positions.iter().any(|&position| position < 0) {
            return Err(Error::corrupt("a position delete is null or negative"));
        }

        // Neighbouring rows with the same path are taken together, to look that path up only once.
        let mut start = 0;
        while start < positions.len() {
            let path = paths.value(start);
            let end = (start..positions.len())
                .find(|&row| paths.value(row) != path)
                .unwrap_or(positions.len());

            let deleted = positions_by_file.entry(path.to_owned()).or_default();
            if wanted.contains(path) {
                let run = &positions[start..end];
                deleted.extend(run.iter().map(|&position| position as u64));
            }
            start = end;
        }
    }
    Ok(positions_by_file)
}
