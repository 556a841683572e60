//! Finds the rows that equality deletes match, in bounded memory.
//!
//! Keys are loaded until memory is full. That *window* is matched against the data files' key
//! columns, and then gives way to the next. The last window stays, and is matched as each file is
//! opened for rewriting, so when all keys fit no file is read twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::DeleteIndex;
use super::keys::KeySet;
use crate::context::Context;
use crate::data::read::{Arrays, FileReader, Opener};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::task::{Lookahead, blocking};
use crate::spec::column::Column;
use crate::spec::manifest::{Content, ManifestEntry};

/// Only key columns are read here, so a file is fetched whole only if it is small.
const WHOLE_FILE_BYTES: u64 = 8 << 20;

pub(crate) struct EqualityDeletes {
    window: Arc<Window>,
    /// For each data file, the rows that earlier windows matched, or why it is unfit.
    matched: Vec<Result<RoaringTreemap>>,
}

struct Window {
    index: Arc<DeleteIndex>,
    /// The deletes' distinct sequence numbers, ascending. A delete's age is its place here.
    sequences: Vec<i64>,
    sets: BTreeMap<Vec<i32>, KeySet>,
    /// The delete files that have keys in this window, ascending.
    files: Vec<usize>,
}

impl EqualityDeletes {
    /// Loads the equality deletes of `index` that apply to `data`, using about `max_bytes` for keys.
    pub(crate) async fn load(
        context: &Context,
        opener: &Opener,
        index: Arc<DeleteIndex>,
        data: &[Option<&ManifestEntry>],
        max_bytes: u64,
    ) -> Result<Self> {
        let opener = Opener {
            whole_file_bytes: opener.whole_file_bytes.min(WHOLE_FILE_BYTES),
            ..opener.clone()
        };
        let numbers: Vec<usize> = (0..index.entries.len())
            .filter(|&number| index.entries[number].file.content == Content::EqualityDeletes)
            .collect();
        let mut window = Window::new(&opener, index.clone(), &numbers, max_bytes)?;
        let mut matched = vec![Ok(RoaringTreemap::new()); data.len()];

        let open = |&number: &usize| {
            let (opener, file) = (opener.clone(), index.entries[number].file.clone());
            (
                file.bytes().min(WHOLE_FILE_BYTES),
                Box::pin(async move { opener.with(&file, Ok).await }) as _,
            )
        };
        let mut readers = Lookahead::<Arc<FileReader>>::new(
            numbers.iter().map(open).collect::<Vec<_>>().into_iter(),
            WHOLE_FILE_BYTES,
        );
        for &number in &numbers {
            let Some(reader) = readers.next().await? else {
                break;
            };
            let mut unread = None;
            loop {
                context.check_cancelled()?;
                let (reader, path) = (reader.clone(), &index.entries[number].file.path);
                let fill = move || {
                    window
                        .fill(number, &reader, unread)
                        .map(|unread| (window, unread))
                        .map_err(|error| reader.explain(error))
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
            window: Arc::new(window),
            matched,
        })
    }

    /// Every row of the `number`th data file that a delete matches. This blocks.
    pub(crate) fn matches(
        &self,
        number: usize,
        data: &ManifestEntry,
        reader: &Arc<FileReader>,
    ) -> Result<RoaringTreemap> {
        Ok(self.window.matches(data, reader)? | self.matched[number].clone()?)
    }
}

impl Window {
    fn new(
        opener: &Opener,
        index: Arc<DeleteIndex>,
        numbers: &[usize],
        max_bytes: u64,
    ) -> Result<Self> {
        let mut expected_keys = BTreeMap::<Vec<i32>, u64>::new();
        let mut sequences = Vec::new();
        for delete in numbers.iter().map(|&number| &index.entries[number]) {
            if delete.file.key_ids().is_empty() {
                return Err(Error::corrupt(format!(
                    "{}: an equality delete file names no key column",
                    delete.file.path
                )));
            }
            let expected = expected_keys.entry(delete.file.key_ids()).or_default();
            *expected = expected.saturating_add(delete.file.rows());
            sequences.push(delete.sequence());
        }
        sequences.sort_unstable();
        sequences.dedup();
        let share = max_bytes / expected_keys.len().max(1) as u64;
        let sets = expected_keys.into_iter().map(|(ids, expected)| {
            let columns = ids
                .iter()
                .map(|&id| Column::leading_to(&opener.table, id))
                .collect::<Result<_>>()?;
            Ok((ids, KeySet::new(columns, expected, share)?))
        });
        Ok(Self {
            sets: sets.collect::<Result<_>>()?,
            index,
            sequences,
            files: Vec::new(),
        })
    }

    /// Adds a delete file's keys, or those that were left `unread`. Gives back what did not fit.
    fn fill(
        &mut self,
        number: usize,
        reader: &Arc<FileReader>,
        unread: Option<Arrays>,
    ) -> Result<Option<Arrays>> {
        let delete = &self.index.entries[number];
        let ids = delete.file.key_ids();
        if let Some(id) = ids.iter().find(|&&id| !reader.stores_field(id)) {
            return Err(Error::corrupt(format!(
                "the equality delete file lacks its key column {id}"
            )));
        }
        let age = self
            .sequences
            .partition_point(|&sequence| sequence < delete.sequence()) as u32;
        let set = self
            .sets
            .get_mut(&ids)
            .ok_or_else(|| Error::other("an equality delete file has no key set"))?;
        let mut batches = unread.map_or_else(|| reader.read(&set.columns), Ok)?;
        self.files.push(number);
        while let Some(arrays) = batches.next() {
            if set.is_full() {
                return Ok(Some(Box::new(std::iter::once(arrays).chain(batches))));
            }
            set.insert(arrays?, age)?;
        }
        Ok(None)
    }

    /// Matches this window against every data file, and gives it back empty.
    async fn match_all(
        self,
        context: &Context,
        opener: &Opener,
        data: &[Option<&ManifestEntry>],
        matched: &mut [Result<RoaringTreemap>],
    ) -> Result<Self> {
        let window = Arc::new(self);
        let affected = data
            .iter()
            .enumerate()
            .filter_map(|(number, data)| Some((number, (*data)?)))
            .filter(|(_, data)| window.applies_to(data));
        let scan = |(number, data): (usize, &ManifestEntry)| {
            let (opener, window, data) = (opener.clone(), window.clone(), data.clone());
            let bytes = data.file.bytes().min(WHOLE_FILE_BYTES);
            let scan = async move {
                Ok((
                    number,
                    opener
                        .with(&data.file.clone(), move |reader| {
                            window.matches(&data, &reader)
                        })
                        .await,
                ))
            };
            (bytes, Box::pin(scan) as _)
        };
        let mut scans = Lookahead::<(usize, Result<RoaringTreemap>)>::new(
            affected.map(scan).collect::<Vec<_>>().into_iter(),
            4 * WHOLE_FILE_BYTES,
        );
        while let Some((number, rows)) = scans.next().await? {
            context.check_cancelled()?;
            match (rows, &mut matched[number]) {
                (Err(error), _) if error.kind() != ErrorKind::Unsupported => return Err(error),
                (Err(unfit), earlier) => *earlier = Err(unfit),
                (Ok(rows), Ok(earlier)) => *earlier |= rows,
                (Ok(_), Err(_)) => {}
            }
        }
        let mut window = Arc::into_inner(window)
            .ok_or_else(|| Error::other("the keys of equality deletes are still in use"))?;
        window.sets.values_mut().for_each(KeySet::clear);
        window.files.clear();
        Ok(window)
    }

    fn applies_to(&self, data: &ManifestEntry) -> bool {
        self.index
            .equality(data)
            .any(|number| self.files.binary_search(&number).is_ok())
    }

    fn matches(&self, data: &ManifestEntry, reader: &Arc<FileReader>) -> Result<RoaringTreemap> {
        let mut rows = RoaringTreemap::new();
        if !self.applies_to(data) {
            return Ok(rows);
        }
        let min_age = self
            .sequences
            .partition_point(|&sequence| sequence <= data.sequence()) as u32;
        for set in self.sets.values().filter(|set| !set.is_empty()) {
            let mut position = 0;
            for arrays in reader.read(&set.columns)? {
                let arrays = arrays?;
                let count = arrays[0].len() as u64;
                rows.extend(
                    set.matches(arrays, min_age)?
                        .into_iter()
                        .map(|row| position + row as u64),
                );
                position += count;
            }
        }
        Ok(rows)
    }
}
