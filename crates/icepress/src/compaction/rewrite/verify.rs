//! The `verify` option: reads a pass's inputs and outputs again, through Arrow, and compares their rows.
//!
//! It shares with the rewrite which rows are deleted, and how stored columns become the table's. It shares
//! nothing that decodes, moves, sorts or encodes a value.

use std::fmt::Display;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use twox_hash::XxHash64;

use super::chunk_rewriter::{ChunkRewriter, Opened, Pass};
use crate::compaction::model::{Origin, Output};
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;

/// A verified rewrite takes up to so many times as long as a plain one.
pub(crate) const SLOWDOWN: i64 = 6;

/// Sums of hashes, which do not depend on the order of the rows.
#[derive(Debug, Default, PartialEq)]
struct Digest {
    rows: u64,
    columns: Vec<u64>,
    /// Tells rows apart whose columns hold the same values in other combinations.
    whole_rows: u64,
}

pub(super) async fn check(
    job: &Arc<ChunkRewriter>,
    pass: &Arc<Pass>,
    output: &Output,
) -> Result<()> {
    let (read, written) =
        futures::try_join!(of_inputs(job, pass, &output.origins), of_files(job, output))?;
    let differs = |&at: &usize| read.columns.get(at) != written.columns.get(at);
    let fault = match (0..job.layout.columns.len()).find(differs) {
        _ if read == written => return Ok(()),
        _ if read.rows != written.rows => {
            format!("has {} rows, and its inputs {}", written.rows, read.rows)
        }
        Some(at) => format!(
            "differs from its inputs in column {}",
            job.layout.columns[at].name()
        ),
        None => "has its inputs' values in other rows".to_owned(),
    };
    let path = output.files.first().map_or("an output", |file| &file.path);
    Err(failure(format!("{path} {fault}")))
}

async fn of_inputs(
    job: &Arc<ChunkRewriter>,
    pass: &Arc<Pass>,
    origins: &[Origin],
) -> Result<Digest> {
    let mut digest = Digest::default();
    for origin in origins {
        let Opened::ToRewrite(input) = job.clone().open(pass.clone(), origin.input).await? else {
            return Err(Error::other(format!(
                "{} has changed",
                job.chunk.inputs[origin.input].entry.file.path
            )));
        };
        let (job, wanted) = (job.clone(), origin.rows.clone());
        let add = move || {
            for batch in input.live_rows(&job, wanted)? {
                job.context.check_cancelled()?;
                digest.add(&batch?.1)?;
            }
            Ok(digest)
        };
        digest = blocking(add).await?;
    }
    Ok(digest)
}

async fn of_files(job: &Arc<ChunkRewriter>, output: &Output) -> Result<Digest> {
    let mut digest = Digest::default();
    for file in &output.files {
        let owner = job.clone();
        let add = move |reader: Arc<crate::data::read::FileReader>| {
            for arrays in reader.read(&owner.layout.columns)? {
                owner.context.check_cancelled()?;
                digest.add(&arrays?)?;
            }
            Ok(digest)
        };
        digest = job.opener.with(file, add).await.map_err(of_output)?;
    }
    Ok(digest)
}

/// A new file that cannot be read fails its chunk. It is no bad input, which could be left out.
fn of_output(error: Error) -> Error {
    match error.bad_file() {
        Some(_) => failure(error),
        None => error,
    }
}

fn failure(cause: impl Display) -> Error {
    Error::other(format!(
        "verification failed, so nothing of this chunk is committed: {cause}"
    ))
}

impl Digest {
    fn add(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let sum = |total: u64, hashes: &[u64]| {
            hashes
                .iter()
                .fold(total, |sum, hash| sum.wrapping_add(*hash))
        };
        let mut rows = vec![0; arrays.first().map_or(0, |array| array.len())];
        self.columns.resize(arrays.len(), 0);
        for (total, array) in self.columns.iter_mut().zip(arrays) {
            let hashes = hashes_of(array)?;
            *total = sum(*total, &hashes);
            rows.iter_mut()
                .zip(hashes)
                .for_each(|(row, hash)| *row = chain(*row, hash));
        }
        self.rows += rows.len() as u64;
        self.whole_rows = sum(self.whole_rows, &rows);
        Ok(())
    }
}

/// A hash of each value's bits, so that `-0.0` and each NaN count.
fn hashes_of(array: &dyn Array) -> Result<Vec<u64>> {
    let of_bytes = |value: Option<&[u8]>| XxHash64::oneshot(0, value.unwrap_or_default());
    let of_lists = |offsets: &[i32], items: Vec<u64>| {
        let lists = offsets
            .windows(2)
            .map(|ends| &items[ends[0] as usize..ends[1] as usize]);
        lists
            .map(|list| list.iter().copied().fold(1, chain))
            .collect()
    };
    let mut hashes: Vec<u64> = match (array.data_type(), array.data_type().primitive_width()) {
        (_, Some(width)) => {
            let data = array.to_data();
            let values = data.buffers()[0][data.offset() * width..].chunks_exact(width);
            values.take(array.len()).map(Some).map(of_bytes).collect()
        }
        (DataType::Boolean, _) => array
            .as_boolean()
            .values()
            .iter()
            .map(|flag| chain(1, flag.into()))
            .collect(),
        (DataType::Utf8, _) => array
            .as_string::<i32>()
            .iter()
            .map(|text| of_bytes(text.map(str::as_bytes)))
            .collect(),
        (DataType::Binary, _) => array.as_binary::<i32>().iter().map(of_bytes).collect(),
        (DataType::LargeBinary, _) => array.as_binary::<i64>().iter().map(of_bytes).collect(),
        (DataType::FixedSizeBinary(_), _) => {
            array.as_fixed_size_binary().iter().map(of_bytes).collect()
        }
        (DataType::List(_), _) => of_lists(
            array.as_list::<i32>().offsets(),
            hashes_of(array.as_list::<i32>().values())?,
        ),
        (DataType::Map(..), _) => of_lists(
            array.as_map().offsets(),
            hashes_of(array.as_map().entries())?,
        ),
        (DataType::Struct(_), _) => {
            let mut rows = vec![1; array.len()];
            for field in array.as_struct().columns() {
                rows.iter_mut()
                    .zip(hashes_of(field)?)
                    .for_each(|(row, hash)| *row = chain(*row, hash));
            }
            rows
        }
        (other, _) => {
            return Err(Error::other(format!(
                "values of type {other} cannot be verified"
            )));
        }
    };
    let nulls = hashes
        .iter_mut()
        .zip(array.nulls().into_iter().flatten())
        .filter(|(_, is_valid)| !is_valid);
    nulls.for_each(|(hash, _)| *hash = 0);
    Ok(hashes)
}

fn chain(earlier: u64, next: u64) -> u64 {
    XxHash64::oneshot(earlier, &next.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use arrow_array::types::Int32Type;
    use arrow_array::{Float64Array, ListArray, StringArray};

    use super::*;

    type Row = (f64, Option<&'static str>, Option<Vec<Option<i32>>>);

    fn digest(rows: &[Row]) -> Digest {
        let arrays: [ArrayRef; 3] = [
            Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.0))),
            Arc::new(StringArray::from_iter(rows.iter().map(|row| row.1))),
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
                rows.iter().map(|row| row.2.clone()),
            )),
        ];
        let mut digest = Digest::default();
        (0..rows.len()).for_each(|at| {
            digest
                .add(&arrays.clone().map(|array| array.slice(at, 1)))
                .unwrap()
        });
        digest
    }

    #[test]
    fn only_the_order_of_rows_makes_no_difference() {
        let (first, second): (Row, Row) = (
            (0.0, Some(""), Some(vec![])),
            (1.0, Some("b"), Some(vec![Some(1), None])),
        );
        let original = digest(&[first.clone(), second.clone()]);
        assert_eq!(digest(&[second.clone(), first.clone()]), original);
        for changed in [
            [(-0.0, first.1, first.2.clone()), second.clone()],
            [(0.0, None, first.2.clone()), second.clone()],
            [(0.0, first.1, None), second.clone()],
            [first.clone(), (1.0, second.1, Some(vec![None, Some(1)]))],
            [
                (1.0, first.1, first.2.clone()),
                (0.0, second.1, second.2.clone()),
            ],
            [first.clone(), first.clone()],
        ] {
            assert_ne!(digest(&changed), original, "{changed:?}");
        }
    }
}
