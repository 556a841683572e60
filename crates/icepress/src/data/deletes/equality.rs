//! Finds the rows that equality deletes match, in bounded memory.
//!
//! Keys are loaded until memory is full. That *window* is matched against the data files' key
//! columns, and then gives way to the next. The last window stays, and is matched as each file is
//! opened for rewriting, so when all keys fit no file is read twice.

use std::collections::BTreeMap;
use std::iter::once;
use std::sync::Arc;

use arrow_array::ArrayRef;
use roaring::RoaringTreemap;

use super::index::DeleteIndex;
use super::keys::KeySet;
use crate::context::Context;
use crate::data::read::parquet::RowGroup;
use crate::data::read::{Arrays, FileReader, Opener, SoughtValues};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::task::{Fetch, Lookahead, blocking};
use crate::spec::column::Column;
use crate::spec::manifest::{Content, ManifestEntry};

/// Only key columns are read here, so a file is fetched whole only if it is at most this large.
const WHOLE_FILE_BYTES: u64 = 8 << 20;
/// How many bytes of delete files are fetched ahead while keys are loaded.
const DELETE_LOOKAHEAD_BYTES: u64 = WHOLE_FILE_BYTES;
/// How many bytes of data files are fetched ahead while a full window is matched.
const DATA_LOOKAHEAD_BYTES: u64 = 4 * WHOLE_FILE_BYTES;

/// The equality deletes of a list of data files, ready to be matched against each.
pub(crate) struct EqualityDeletes {
    last_window: Arc<Window>,
    /// For each data file, the rows that earlier windows matched, or why it is unsupported.
    matched: Vec<Result<RoaringTreemap>>,
}

/// How much of a data file is read to match it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    /// Every key is read. That costs little in a file that is read anyway, to be rewritten.
    EveryKey,
    /// Files and row groups are passed over if their bounds or bloom filters rule out a match.
    Pruned,
}

/// The keys that have the same columns.
struct Keys {
    set: KeySet,
    /// For each column, its values in all the keys, if a search can be pruned by them.
    sought: Vec<Option<SoughtValues>>,
}

/// As many keys as fit in memory.
struct Window {
    index: Arc<DeleteIndex>,
    /// The deletes' distinct sequence numbers, ascending. A delete's *rank* is its place here.
    sequences: Vec<i64>,
    /// The keys, by the field ids of their columns.
    sets: BTreeMap<Vec<i32>, Keys>,
    reading: Reading,
    /// The delete files that have keys in this window, ascending.
    files: Vec<usize>,
}

/// What came of matching one window against one data file.
struct FileMatches {
    /// The data file's place in the list.
    number: usize,
    rows: Result<RoaringTreemap>,
}

impl EqualityDeletes {
    /// Loads the equality deletes of `index` that apply to `data`, using about `max_bytes` for
    /// keys. A data file that is `None` keeps its place in the list, and is not read.
    pub(crate) async fn load(
        context: &Context,
        opener: &Opener,
        index: Arc<DeleteIndex>,
        data: &[Option<&ManifestEntry>],
        max_bytes: u64,
        reading: Reading,
    ) -> Result<Self> {
        let opener = Opener {
            whole_file_bytes: opener.whole_file_bytes.min(WHOLE_FILE_BYTES),
            ..opener.clone()
        };
        let numbers: Vec<usize> = (0..index.entries.len())
            .filter(|&number| index.entries[number].file.content == Content::EqualityDeletes)
            .collect();
        let mut window = Window::new(&opener, index.clone(), &numbers, max_bytes, reading)?;
        let mut matched = vec![Ok(RoaringTreemap::new()); data.len()];

        let mut readers = open_ahead(&opener, &index, &numbers);
        for &number in &numbers {
            let Some(reader) = readers.next().await? else {
                break;
            };
            let path = &index.entries[number].file.path;

            // The keys of one file can fill several windows.
            let mut unread = None;
            loop {
                context.check_cancelled()?;
                let reader = reader.clone();
                let fill = move || match window.fill(number, &reader, unread) {
                    Ok(unread) => Ok((window, unread)),
                    Err(error) => Err(reader.explain(error)),
                };
                (window, unread) = blocking(fill).await.map_err(|error| error.about(path))?;
                if unread.is_none() {
                    break;
                }

                window = window
                    .match_all(context, &opener, data, &mut matched)
                    .await?;
            }
        }

        Ok(Self {
            last_window: Arc::new(window),
            matched,
        })
    }

    /// Whether the `number`th data file must be opened to tell which of its rows a delete matches.
    /// If not, none does.
    pub(crate) fn may_match(&self, number: usize, data: &ManifestEntry) -> bool {
        let is_unmatched_so_far = self.matched[number].as_ref().is_ok_and(|it| it.is_empty());
        !is_unmatched_so_far || self.last_window.applies_to(data)
    }

    /// Every row of the `number`th data file that a delete matches. The call blocks.
    pub(crate) fn matches(
        &self,
        number: usize,
        data: &ManifestEntry,
        reader: &Arc<FileReader>,
    ) -> Result<RoaringTreemap> {
        let by_last_window = self.last_window.matches(data, reader)?;
        let by_earlier_windows = self.matched[number].clone()?;
        Ok(by_last_window | by_earlier_windows)
    }
}

/// Opens the delete files with these numbers, in order and ahead of their use.
fn open_ahead(
    opener: &Opener,
    index: &DeleteIndex,
    numbers: &[usize],
) -> Lookahead<Arc<FileReader>> {
    let mut fetches: Vec<Fetch<Arc<FileReader>>> = Vec::new();
    for &number in numbers {
        let opener = opener.clone();
        let file = index.entries[number].file.clone();
        let bytes = file.bytes().min(WHOLE_FILE_BYTES);
        let open = async move { opener.with(&file, Ok).await };
        fetches.push((bytes, Box::pin(open)));
    }
    Lookahead::new(fetches.into_iter(), DELETE_LOOKAHEAD_BYTES)
}

impl Window {
    /// An empty window for the delete files with these numbers. Each set of key columns gets an
    /// equal share of `max_bytes`.
    fn new(
        opener: &Opener,
        index: Arc<DeleteIndex>,
        numbers: &[usize],
        max_bytes: u64,
        reading: Reading,
    ) -> Result<Self> {
        let mut expected_keys = BTreeMap::<Vec<i32>, u64>::new();
        let mut sequences = Vec::new();
        for &number in numbers {
            let delete = &index.entries[number];
            let key_ids = delete.file.key_ids();
            if key_ids.is_empty() {
                return Err(Error::corrupt(format!(
                    "{}: an equality delete file names no key column",
                    delete.file.path
                )));
            }
            let expected = expected_keys.entry(key_ids).or_default();
            *expected = expected.saturating_add(delete.file.rows());
            sequences.push(delete.sequence());
        }
        sequences.sort_unstable();
        sequences.dedup();

        let bytes_per_set = max_bytes / expected_keys.len().max(1) as u64;
        let mut sets = BTreeMap::new();
        for (key_ids, expected) in expected_keys {
            let mut columns = Vec::new();
            for &id in &key_ids {
                columns.push(Column::leading_to(&opener.table, id)?);
            }
            let set = KeySet::new(columns, expected, bytes_per_set)?;
            sets.insert(key_ids, Keys::new(set, reading));
        }

        Ok(Self {
            index,
            sequences,
            sets,
            reading,
            files: Vec::new(),
        })
    }

    /// Adds a delete file's keys, or those that were left `unread`. Returns what did not fit.
    fn fill(
        &mut self,
        number: usize,
        reader: &Arc<FileReader>,
        unread: Option<Arrays>,
    ) -> Result<Option<Arrays>> {
        let delete = &self.index.entries[number];
        let key_ids = delete.file.key_ids();
        for &id in &key_ids {
            if !reader.stores_field(id) {
                return Err(Error::corrupt(format!(
                    "the equality delete file lacks its key column {id}"
                )));
            }
        }

        let rank = self.rank_of(delete);
        let Some(keys) = self.sets.get_mut(&key_ids) else {
            return Err(Error::other("an equality delete file has no key set"));
        };
        let mut batches = match unread {
            Some(batches) => batches,
            None => reader.read(&keys.set.columns)?,
        };

        self.files.push(number);
        while let Some(arrays) = batches.next() {
            if keys.set.is_full() {
                let unread = once(arrays).chain(batches);
                return Ok(Some(Box::new(unread)));
            }
            keys.insert(arrays?, rank)?;
        }
        Ok(None)
    }

    /// Matches this window against every data file, adds the rows to `matched`, and returns the
    /// window empty.
    async fn match_all(
        self,
        context: &Context,
        opener: &Opener,
        data: &[Option<&ManifestEntry>],
        matched: &mut [Result<RoaringTreemap>],
    ) -> Result<Self> {
        let window = Arc::new(self);
        let mut scans = window.match_ahead(opener, data);
        while let Some(FileMatches { number, rows }) = scans.next().await? {
            context.check_cancelled()?;
            match rows {
                Ok(rows) => {
                    if let Ok(earlier) = &mut matched[number] {
                        *earlier |= rows;
                    }
                }
                // An unsupported file does not stop the others from being matched.
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    matched[number] = Err(error);
                }
                Err(error) => return Err(error),
            }
        }

        let Some(mut window) = Arc::into_inner(window) else {
            return Err(Error::other(
                "the keys of equality deletes are still in use",
            ));
        };
        window.clear();
        Ok(window)
    }

    /// Matches this window against each data file to which it applies, several files at a time.
    fn match_ahead(
        self: &Arc<Self>,
        opener: &Opener,
        data: &[Option<&ManifestEntry>],
    ) -> Lookahead<FileMatches> {
        let mut fetches: Vec<Fetch<FileMatches>> = Vec::new();
        for (number, &entry) in data.iter().enumerate() {
            let Some(entry) = entry else {
                continue;
            };
            if !self.applies_to(entry) {
                continue;
            }

            let bytes = entry.file.bytes().min(WHOLE_FILE_BYTES);
            let opener = opener.clone();
            let window = Arc::clone(self);
            let entry = entry.clone();
            let scan = async move {
                let file = entry.file.clone();
                let rows = opener
                    .with(&file, move |reader| window.matches(&entry, &reader))
                    .await;
                Ok(FileMatches { number, rows })
            };
            fetches.push((bytes, Box::pin(scan)));
        }
        Lookahead::new(fetches.into_iter(), DATA_LOOKAHEAD_BYTES)
    }

    fn clear(&mut self) {
        for keys in self.sets.values_mut() {
            keys.clear(self.reading);
        }
        self.files.clear();
    }

    /// Whether a delete file with keys in this window may match a row of a data file.
    fn applies_to(&self, data: &ManifestEntry) -> bool {
        let is_in_window = |number| self.files.binary_search(&number).is_ok();
        self.index.find_equality(data, is_in_window).is_some()
            && self.sets.values().any(|keys| keys.may_be_in(data))
    }

    /// The positions of the rows of a data file that this window's keys delete.
    fn matches(&self, data: &ManifestEntry, reader: &Arc<FileReader>) -> Result<RoaringTreemap> {
        let mut deleted = RoaringTreemap::new();
        if !self.applies_to(data) {
            return Ok(deleted);
        }

        let min_rank = self.first_rank_after(data);
        for keys in self.sets.values() {
            if !keys.may_be_in(data) {
                continue;
            }
            let columns = &keys.set.columns;
            let Some(file) = reader.parquet().filter(|_| self.reading == Reading::Pruned) else {
                keys.add_matches(reader.read(columns)?, 0, min_rank, &mut deleted)?;
                continue;
            };

            for group in &file.row_groups {
                if keys.may_be_in_group(reader, group)? {
                    let batches = reader.read_few_columns(group, columns)?;
                    keys.add_matches(batches, group.rows.start, min_rank, &mut deleted)?;
                }
            }
        }
        Ok(deleted)
    }

    fn rank_of(&self, delete: &ManifestEntry) -> u32 {
        self.sequences
            .partition_point(|&sequence| sequence < delete.sequence()) as u32
    }

    /// The lowest rank of a delete that is newer than a data file, and so applies to it.
    fn first_rank_after(&self, data: &ManifestEntry) -> u32 {
        self.sequences
            .partition_point(|&sequence| sequence <= data.sequence()) as u32
    }
}

impl Keys {
    fn new(set: KeySet, reading: Reading) -> Self {
        let mut keys = Self {
            set,
            sought: Vec::new(),
        };
        keys.clear(reading);
        keys
    }

    fn clear(&mut self, reading: Reading) {
        self.set.clear();
        if reading == Reading::Pruned {
            let columns = self.set.columns.iter();
            self.sought = columns.map(SoughtValues::for_column).collect();
        }
    }

    fn insert(&mut self, arrays: Vec<ArrayRef>, rank: u32) -> Result<()> {
        for (sought, array) in self.sought.iter_mut().zip(&arrays) {
            if let Some(so_far) = sought.take() {
                *sought = so_far.with(array)?;
            }
        }
        self.set.insert(arrays, rank)
    }

    /// Whether, by the bounds in its manifest, a data file may hold one of the keys.
    fn may_be_in(&self, data: &ManifestEntry) -> bool {
        let mut columns = self.sought.iter().flatten();
        !self.set.is_empty() && columns.all(|sought| sought.may_be_in(&data.file))
    }

    fn may_be_in_group(&self, reader: &FileReader, group: &RowGroup) -> Result<bool> {
        for (column, sought) in self.set.columns.iter().zip(&self.sought) {
            if let Some(sought) = sought
                && !reader.may_hold(group, column, sought)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds to `deleted` the positions of the rows whose keys are in a delete of at least
    /// `min_rank`. The first row of the batches is at `start`.
    fn add_matches(
        &self,
        batches: Arrays,
        mut start: u64,
        min_rank: u32,
        deleted: &mut RoaringTreemap,
    ) -> Result<()> {
        for arrays in batches {
            let arrays = arrays?;
            let batch_rows = arrays[0].len() as u64;
            let rows = self.set.matches(arrays, min_rank)?;
            deleted.extend(rows.into_iter().map(|row| start + row as u64));
            start += batch_rows;
        }
        Ok(())
    }
}
