//! The `verify` option: reads a pass's inputs and outputs again, through Arrow, and compares their
//! rows.
//!
//! The check shares with the rewrite which rows are deleted, and how stored columns become the
//! table's. It shares nothing that decodes, moves, sorts or encodes a value.

use std::fmt::Display;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray};
use arrow_schema::DataType;
use twox_hash::XxHash64;

use super::chunk_rewriter::ChunkRewriter;
use super::opening::{self, Opened};
use super::pass::Pass;
use super::stretch::Stretch;
use crate::compaction::model::{Origin, Output};
use crate::data::read::{FileReader, Opener};
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;
use crate::spec::column::Column;
use crate::spec::manifest::DataFile;

/// A verified rewrite takes up to so many times as long as a plain one.
pub(crate) const SLOWDOWN: i64 = 6;

/// The hash of a null, of any type.
const NULL_HASH: u64 = 0;

/// What the hash of a boolean, a list or a struct starts from. An empty list is thus no null.
const SEED: u64 = 1;

/// Sums of hashes, which do not depend on the order of the rows.
#[derive(Debug, Default, PartialEq)]
struct Digest {
    rows: u64,
    /// For each strip of a column, the sum of its values' hashes.
    columns: Vec<u64>,
    /// Tells rows apart whose columns hold the same values in other combinations.
    whole_rows: u64,
}

/// Fails unless an output's files hold the same rows as the inputs that it came from.
pub(super) async fn check(
    rewriter: &Arc<ChunkRewriter>,
    pass: &Arc<Pass>,
    output: &Output,
) -> Result<()> {
    let (read, written) = futures::try_join!(
        digest_inputs(rewriter, pass, &output.origins),
        digest_new_files(rewriter, &output.files)
    )?;
    if read == written {
        return Ok(());
    }

    let path = output.files.first().map_or("an output", |file| &file.path);
    let difference = describe_difference(&read, &written, &rewriter.layout.strips);
    Err(verification_failed(format!("{path} {difference}")))
}

/// Says how an output differs from its inputs, in words that follow the output's path.
fn describe_difference(read: &Digest, written: &Digest, columns: &[Column]) -> String {
    if read.rows != written.rows {
        return format!("has {} rows, and its inputs {}", written.rows, read.rows);
    }
    for (number, column) in columns.iter().enumerate() {
        if read.columns.get(number) != written.columns.get(number) {
            return format!("differs from its inputs in column {}", column.name());
        }
    }
    "has its inputs' values in other rows".to_owned()
}

async fn digest_inputs(
    rewriter: &Arc<ChunkRewriter>,
    pass: &Arc<Pass>,
    origins: &[Origin],
) -> Result<Digest> {
    let mut digest = Digest::default();
    for origin in origins {
        let opened = opening::open(rewriter.clone(), pass.clone(), origin.input).await?;
        let Opened::ToRewrite(input) = opened else {
            let path = &rewriter.entry(origin.input).file.path;
            return Err(Error::other(format!("{path} has changed")));
        };

        let rewriter = rewriter.clone();
        let rows = origin.rows.clone();
        let add_input = move || {
            for stretch in Stretch::all_of(&rewriter, &input.reader, rows)? {
                let read = |columns| input.live_rows(&rewriter, columns, stretch.rows.clone());
                digest.add_stretch(&rewriter, &stretch, read)?;
            }
            Ok(digest)
        };
        digest = blocking(add_input).await?;
    }
    Ok(digest)
}

async fn digest_new_files(rewriter: &Arc<ChunkRewriter>, files: &[DataFile]) -> Result<Digest> {
    // The writer has kept these footers within the budget, by its own estimate.
    let opener = Opener {
        footer_memory: u64::MAX,
        ..rewriter.opener.clone()
    };
    let mut digest = Digest::default();
    for file in files {
        let add_file = {
            let rewriter = rewriter.clone();
            move |reader: Arc<FileReader>| {
                for stretch in Stretch::all_of(&rewriter, &reader, 0..u64::MAX)? {
                    let read = |columns| match &stretch.row_group {
                        Some(group) => reader.read_group(&reader.source, group, columns),
                        None => reader.read(columns),
                    };
                    digest.add_stretch(&rewriter, &stretch, read)?;
                }
                Ok(digest)
            }
        };
        let outcome = opener.with(file, add_file).await;
        digest = outcome.map_err(blame_no_file)?;
    }
    Ok(digest)
}

/// A new file that cannot be read fails its chunk. It is no bad input, which could be left out.
fn blame_no_file(error: Error) -> Error {
    if error.bad_file().is_some() {
        verification_failed(error)
    } else {
        error
    }
}

fn verification_failed(cause: impl Display) -> Error {
    Error::other(format!(
        "verification failed, so nothing of this chunk is committed: {cause}"
    ))
}

impl Digest {
    /// Adds the rows of a stretch. `read` gives their batches in some of the columns.
    fn add_stretch<'a, B: Iterator<Item = Result<Vec<ArrayRef>>>>(
        &mut self,
        rewriter: &'a ChunkRewriter,
        stretch: &Stretch,
        read: impl Fn(&'a [Column]) -> Result<B>,
    ) -> Result<()> {
        let strips = &rewriter.layout.strips;
        // For each row, the hash of its values in the groups so far.
        let mut row_hashes = Vec::new();

        for group in &stretch.strip_groups {
            let is_last_group = group.end == strips.len();
            let mut earlier_hashes = mem::take(&mut row_hashes).into_iter();
            for arrays in read(&strips[group.clone()])? {
                rewriter.context.check_cancelled()?;
                let arrays = arrays?;
                let row_count = arrays.first().map_or(0, |array| array.len());
                let mut hashes: Vec<u64> = earlier_hashes.by_ref().take(row_count).collect();
                hashes.resize(row_count, 0);

                self.add_columns(group.clone(), &arrays, &mut hashes)?;
                if is_last_group {
                    self.add_whole_rows(&hashes);
                } else {
                    row_hashes.extend(hashes);
                }
            }
        }
        Ok(())
    }

    /// Adds a batch of the columns with these numbers, and chains their hashes to those of the
    /// rows.
    fn add_columns(
        &mut self,
        numbers: Range<usize>,
        arrays: &[ArrayRef],
        row_hashes: &mut [u64],
    ) -> Result<()> {
        self.columns.resize(self.columns.len().max(numbers.end), 0);
        for (total, array) in self.columns[numbers].iter_mut().zip(arrays) {
            let hashes = hash_values(array)?;
            *total = total.wrapping_add(wrapping_sum(&hashes));
            chain_each(row_hashes, &hashes);
        }
        Ok(())
    }

    fn add_whole_rows(&mut self, row_hashes: &[u64]) {
        self.rows += row_hashes.len() as u64;
        self.whole_rows = self.whole_rows.wrapping_add(wrapping_sum(row_hashes));
    }
}

/// A hash of each value's bits, so that `-0.0` and each NaN count.
fn hash_values(array: &dyn Array) -> Result<Vec<u64>> {
    let mut hashes = match array.data_type().primitive_width() {
        Some(width) => hash_primitives(array, width),
        None => hash_non_primitives(array)?,
    };

    // Whatever an array holds in the place of a null must not count.
    if let Some(nulls) = array.nulls() {
        for (hash, is_valid) in hashes.iter_mut().zip(nulls) {
            if !is_valid {
                *hash = NULL_HASH;
            }
        }
    }
    Ok(hashes)
}

/// Hashes the values of an array of numbers or times, which take `width` bytes each.
fn hash_primitives(array: &dyn Array, width: usize) -> Vec<u64> {
    let data = array.to_data();
    let bytes = &data.buffers()[0][data.offset() * width..];
    let values = bytes.chunks_exact(width).take(array.len());
    hash_byte_strings(values.map(Some))
}

fn hash_non_primitives(array: &dyn Array) -> Result<Vec<u64>> {
    let hashes = match array.data_type() {
        DataType::Boolean => {
            let flags = array.as_boolean().values().iter();
            flags.map(|flag| chain(SEED, flag.into())).collect()
        }
        DataType::Utf8 => {
            let texts = array.as_string::<i32>().iter();
            hash_byte_strings(texts.map(|text| text.map(str::as_bytes)))
        }
        DataType::Binary => hash_byte_strings(array.as_binary::<i32>().iter()),
        DataType::LargeBinary => hash_byte_strings(array.as_binary::<i64>().iter()),
        DataType::FixedSizeBinary(_) => hash_byte_strings(array.as_fixed_size_binary().iter()),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            hash_lists(lists.offsets(), &hash_values(lists.values())?)
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            hash_lists(maps.offsets(), &hash_values(maps.entries())?)
        }
        DataType::Struct(_) => hash_structs(array.as_struct())?,
        other => {
            return Err(Error::other(format!(
                "values of type {other} cannot be verified"
            )));
        }
    };
    Ok(hashes)
}

fn hash_byte_strings<'a>(values: impl Iterator<Item = Option<&'a [u8]>>) -> Vec<u64> {
    values
        .map(|value| XxHash64::oneshot(0, value.unwrap_or_default()))
        .collect()
}

/// Hashes each list, given Arrow's offsets into the hashes of all the lists' items.
fn hash_lists(offsets: &[i32], item_hashes: &[u64]) -> Vec<u64> {
    let hash_list = |ends: &[i32]| {
        let items = &item_hashes[ends[0] as usize..ends[1] as usize];
        items.iter().copied().fold(SEED, chain)
    };
    offsets.windows(2).map(hash_list).collect()
}

fn hash_structs(structs: &StructArray) -> Result<Vec<u64>> {
    let mut hashes = vec![SEED; structs.len()];
    for field in structs.columns() {
        chain_each(&mut hashes, &hash_values(field)?);
    }
    Ok(hashes)
}

/// Combines two hashes, in a way that depends on their order.
fn chain(earlier: u64, next: u64) -> u64 {
    XxHash64::oneshot(earlier, &next.to_le_bytes())
}

/// Chains each of `next` to the hash that has the same index in `hashes`.
fn chain_each(hashes: &mut [u64], next: &[u64]) {
    for (hash, &next) in hashes.iter_mut().zip(next) {
        *hash = chain(*hash, next);
    }
}

fn wrapping_sum(hashes: &[u64]) -> u64 {
    hashes.iter().copied().fold(0, u64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use arrow_array::types::Int32Type;
    use arrow_array::{Float64Array, ListArray, StringArray};

    use super::*;

    #[derive(Clone, Copy, Debug)]
    struct Row {
        number: f64,
        text: Option<&'static str>,
        list: Option<&'static [Option<i32>]>,
    }

    const FIRST: Row = Row {
        number: 0.0,
        text: Some(""),
        list: Some(&[]),
    };
    const SECOND: Row = Row {
        number: 1.0,
        text: Some("b"),
        list: Some(&[Some(1), None]),
    };

    /// Adds the rows one at a time, each as a slice of a longer array.
    fn digest(rows: &[Row]) -> Digest {
        let numbers = Float64Array::from_iter_values(rows.iter().map(|row| row.number));
        let texts = StringArray::from_iter(rows.iter().map(|row| row.text));
        let lists = rows.iter().map(|row| row.list.map(<[_]>::to_vec));
        let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(lists);
        let arrays: [ArrayRef; 3] = [Arc::new(numbers), Arc::new(texts), Arc::new(lists)];

        let mut digest = Digest::default();
        for row in 0..rows.len() {
            let slices = arrays.clone().map(|array| array.slice(row, 1));
            let mut row_hash = [0];
            digest.add_columns(0..3, &slices, &mut row_hash).unwrap();
            digest.add_whole_rows(&row_hash);
        }
        digest
    }

    #[test]
    fn only_the_order_of_rows_makes_no_difference() {
        let original = digest(&[FIRST, SECOND]);
        assert_eq!(digest(&[SECOND, FIRST]), original);

        for changed in [
            [
                Row {
                    number: -0.0,
                    ..FIRST
                },
                SECOND,
            ],
            [
                Row {
                    text: None,
                    ..FIRST
                },
                SECOND,
            ],
            [
                Row {
                    list: None,
                    ..FIRST
                },
                SECOND,
            ],
            [
                FIRST,
                Row {
                    list: Some(&[None, Some(1)]),
                    ..SECOND
                },
            ],
            [
                Row {
                    number: 1.0,
                    ..FIRST
                },
                Row {
                    number: 0.0,
                    ..SECOND
                },
            ],
            [FIRST, FIRST],
        ] {
            assert_ne!(digest(&changed), original, "{changed:?}");
        }
    }
}
