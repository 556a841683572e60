//! Cuts an open input into units, fetching those of a large file one ahead.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::OpenInput;
use crate::data::read::parquet::RowGroup;
use crate::data::read::{Arrays, Source};
use crate::options::Method;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::{Lookahead, blocking};
#[cfg(test)]
use crate::testing::planted_bugs::Bug;

pub(super) struct Unit {
    pub input: Arc<OpenInput>,
    pub rows: Range<u64>,
    /// Its share of the file's size.
    pub bytes: u64,
    /// The memory that it holds beyond that.
    pub decoded_bytes: u64,
    /// Which rows are written, unless all are.
    pub kept: Option<BooleanBuffer>,
    pub body: Body,
}

pub(super) enum Body {
    RowGroup(RowGroup, Source),
    /// One array for each output column.
    Arrays(Vec<ArrayRef>),
    /// None of its rows is written, so it was not fetched.
    Dropped,
}

pub(super) struct Units {
    input: Arc<OpenInput>,
    file_bytes: u64,
    file_rows: u64,
    feed: Feed,
}

enum Feed {
    Held(std::vec::IntoIter<RowGroup>),
    Fetched(Lookahead<(Range<u64>, Body)>),
    Sequential {
        job: Arc<ChunkRewriter>,
        batches: Option<Arrays>,
        next_row: u64,
        first_row: u64,
    },
}

impl Unit {
    /// Its size, if it is a row group that is worth copying as it is: one that drops no row, is neither tiny
    /// nor huge for its table, and has most of its bytes in the table's types and codec.
    pub(super) fn healthy_bytes(&self, job: &ChunkRewriter) -> Option<u64> {
        let (Body::RowGroup(group, Source::Held(..)), None) = (&self.body, &self.kept) else {
            return None;
        };
        let (layout, bytes) = (&job.layout, group.bytes.end - group.bytes.start);
        let rows = self.rows.end - self.rows.start;
        let is_candidate = job.settings.method == Method::Auto
            && !layout.is_tiny(bytes, rows)
            && bytes <= layout.row_group_bytes.saturating_mul(2)
            && layout.max_row_group_rows.is_none_or(|limit| rows <= limit);
        let footer = self
            .input
            .reader
            .parquet()
            .filter(|_| is_candidate)?
            .group(group);
        let chunks = self
            .input
            .mergeable
            .iter()
            .flatten()
            .flatten()
            .map(|&leaf| footer.column(leaf));
        let usable = chunks
            .filter(|chunk| layout.has_codec(chunk.compression()))
            .map(|chunk| chunk.byte_range().1);
        (usable.sum::<u64>() > bytes / 2).then_some(bytes)
    }
}

impl Units {
    /// The units from `first_row` on, which is where an earlier unit ended.
    pub(super) fn new(job: &Arc<ChunkRewriter>, input: Arc<OpenInput>, first_row: u64) -> Self {
        let groups: Vec<RowGroup> = input
            .row_groups
            .iter()
            .filter(|group| group.rows.start >= first_row)
            .cloned()
            .collect();
        let feed = match (input.reader.parquet(), &input.reader.source) {
            (None, _) => Feed::Sequential {
                job: job.clone(),
                batches: None,
                next_row: 0,
                first_row,
            },
            (Some(_), Source::Held(..)) => Feed::Held(groups.into_iter()),
            (Some(_), Source::Remote(_)) => {
                let (owner, input) = (job.clone(), input.clone());
                let fetch = move |group: RowGroup| {
                    let bytes =
                        (group.bytes.end - group.bytes.start).min(owner.budget.fetch_bytes());
                    (
                        bytes,
                        Box::pin(fetch_row_group(owner.clone(), input.clone(), group)) as _,
                    )
                };
                Feed::Fetched(Lookahead::new(
                    groups.into_iter().map(fetch),
                    job.budget.lookahead_bytes(),
                ))
            }
        };
        let file = &job.chunk.inputs[input.number].entry.file;
        Self {
            file_bytes: file.bytes(),
            file_rows: file.rows(),
            input,
            feed,
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Unit>> {
        let next = match &mut self.feed {
            Feed::Held(groups) => groups.next().map(|group| {
                (
                    group.rows.clone(),
                    Body::RowGroup(group, self.input.reader.source.clone()),
                )
            }),
            Feed::Fetched(groups) => groups
                .next()
                .await
                .map_err(|error| self.input.reader.explain(error))?,
            Feed::Sequential { .. } => self
                .next_batch()
                .await
                .map_err(|error| self.input.reader.explain(error))?,
        };
        Ok(next.map(|(rows, body)| {
            let bytes = (u128::from(self.file_bytes) * u128::from(rows.end - rows.start)
                / u128::from(self.file_rows.max(1))) as u64;
            let decoded_bytes = if let Body::Arrays(arrays) = &body {
                arrays
                    .iter()
                    .map(|array| array.get_array_memory_size() as u64)
                    .sum()
            } else {
                0
            };
            let kept = self.input.mask(rows.clone());
            #[cfg(test)]
            let kept = if Bug::WrongRowsDropped.is_planted() {
                kept.map(|mask| (0..mask.len()).rev().map(|row| mask.value(row)).collect())
            } else {
                kept
            };
            Unit {
                input: self.input.clone(),
                rows,
                bytes,
                decoded_bytes,
                kept,
                body,
            }
        }))
    }

    async fn next_batch(&mut self) -> Result<Option<(Range<u64>, Body)>> {
        let Feed::Sequential {
            job,
            batches,
            next_row,
            first_row,
        } = &mut self.feed
        else {
            return Ok(None);
        };
        loop {
            let (job, reader, unread) = (job.clone(), self.input.reader.clone(), batches.take());
            let read = move || {
                let mut unread = unread.map_or_else(|| reader.read(&job.layout.columns), Ok)?;
                Ok((unread.next().transpose()?, unread))
            };
            let (arrays, unread) = blocking(read).await?;
            *batches = Some(unread);
            let rows =
                *next_row..*next_row + arrays.as_ref().map_or(0, |arrays| arrays[0].len() as u64);
            *next_row = rows.end;
            match arrays {
                None if rows.end == self.file_rows => return Ok(None),
                Some(_) if rows.end <= *first_row || rows.is_empty() => {}
                Some(arrays) if rows.start >= *first_row && rows.end <= self.file_rows => {
                    return Ok(Some((rows, Body::Arrays(arrays))));
                }
                _ => {
                    return Err(Error::corrupt(format!(
                        "the file does not have the {} rows that its manifest says",
                        self.file_rows
                    )));
                }
            }
        }
    }
}

async fn fetch_row_group(
    job: Arc<ChunkRewriter>,
    input: Arc<OpenInput>,
    group: RowGroup,
) -> Result<(Range<u64>, Body)> {
    let rows = group.rows.clone();
    if input.kept_within(rows.clone()) == 0 {
        return Ok((rows, Body::Dropped));
    }
    let source = match group.bytes.end - group.bytes.start <= job.budget.fetch_bytes() {
        true => Source::Held(
            group.bytes.start,
            job.context
                .store
                .get_range(&input.reader.path, group.bytes.clone())
                .await?,
        ),
        // Each column is then read a piece at a time.
        false => input.reader.source.clone(),
    };
    Ok((rows, Body::RowGroup(group, source)))
}
