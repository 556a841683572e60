//! Hashes the values of one file into theta sketches, as Iceberg Java would.
//!
//! A value is hashed in Iceberg's single-value binary form. For all types but decimals that is what
//! Parquet stores, so pages are read without Arrow, and a dictionary's entry is hashed only once.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::DataType;
use datasketches::hash::value::raw_bytes;
use datasketches::theta::{CompactThetaSketch, ThetaSketch, ThetaSketchBuilder};
use iceberg::spec::PrimitiveType;
use icepress_parquet::ChunkCursor;
use parquet::basic::Type as Physical;
use parquet::schema::types::SchemaDescriptor;
use roaring::RoaringTreemap;

use crate::data::read::FileReader;
use crate::data::read::parquet::ParquetFile;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::task::decoding;
use crate::spec::column::{Column, Kind};
use crate::spec::parquet_types::parquet_schema;

/// The sketch of one column of one file.
struct Sketcher {
    sketch: ThetaSketch,
    is_decimal: bool,
}

/// A sketch for each of these columns, of the rows that are not deleted. The call blocks.
///
/// A sketch keeps only the hashes below its *theta*, which is a share of their range. `thetas` has
/// that of the union that each sketch will join, so that no time goes on hashes that it would drop.
pub(super) fn of_file(
    reader: &Arc<FileReader>,
    columns: &[Column],
    thetas: &[f64],
    deleted: &RoaringTreemap,
) -> Result<Vec<CompactThetaSketch>> {
    let schema = SchemaDescriptor::new(parquet_schema(columns)?);
    let mut sketches = vec![None; columns.len()];
    let mut to_decode = Vec::new();
    for (number, column) in columns.iter().enumerate() {
        let wanted = &schema.columns()[number..=number];
        let leaves = reader.mergeable_leaves(column, wanted)?;
        match (reader.parquet(), leaves.as_deref()) {
            (Some(file), Some(&[leaf])) => {
                let mut sketcher = Sketcher::new(column, thetas[number])?;
                decoding(|| sketcher.add_pages(reader, file, leaf, deleted))?;
                sketches[number] = Some(sketcher.finish());
            }
            _ => to_decode.push(number),
        }
    }

    let decoded: Vec<Column> = to_decode.iter().map(|&it| columns[it].clone()).collect();
    let thetas: Vec<f64> = to_decode.iter().map(|&it| thetas[it]).collect();
    let decoded_sketches = of_arrays(reader, &decoded, &thetas, deleted)?;
    for (number, sketch) in to_decode.into_iter().zip(decoded_sketches) {
        sketches[number] = Some(sketch);
    }
    Ok(sketches.into_iter().flatten().collect())
}

/// Does what [`of_file`] does through Arrow, which converts any stored type and format.
fn of_arrays(
    reader: &Arc<FileReader>,
    columns: &[Column],
    thetas: &[f64],
    deleted: &RoaringTreemap,
) -> Result<Vec<CompactThetaSketch>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let mut sketchers = Vec::new();
    for (column, &theta) in columns.iter().zip(thetas) {
        sketchers.push(Sketcher::new(column, theta)?);
    }

    let mut first_row = 0;
    for arrays in reader.read(columns)? {
        let arrays = arrays?;
        let rows = first_row..first_row + arrays[0].len() as u64;
        first_row = rows.end;

        let is_live = live_mask(deleted, rows);
        for (sketcher, array) in sketchers.iter_mut().zip(&arrays) {
            sketcher.add_array(array, is_live.as_ref())?;
        }
    }
    Ok(sketchers.into_iter().map(Sketcher::finish).collect())
}

/// A bit for each of these rows, set unless the row is deleted. There is no mask if none is.
fn live_mask(deleted: &RoaringTreemap, rows: Range<u64>) -> Option<BooleanBuffer> {
    let mut positions = deleted.iter();
    positions.advance_to(rows.start);
    let mut positions = positions.take_while(|&row| row < rows.end).peekable();
    positions.peek()?;

    let count = (rows.end - rows.start) as usize;
    let mut is_live = BooleanBufferBuilder::new(count);
    is_live.append_n(count, true);
    for row in positions {
        is_live.set_bit((row - rows.start) as usize, false);
    }
    Some(is_live.finish())
}

impl Sketcher {
    fn new(column: &Column, theta: f64) -> Result<Self> {
        // Rounded down, the theta would leave out hashes that the union keeps.
        let theta = (theta as f32).next_up().min(1.0);
        let builder = ThetaSketchBuilder::default().sampling_probability(theta);
        Ok(Self {
            sketch: builder.build().or_corrupt()?,
            is_decimal: matches!(column.kind, Kind::Primitive(PrimitiveType::Decimal { .. })),
        })
    }

    fn finish(mut self) -> CompactThetaSketch {
        self.sketch.trim();
        let is_ordered = true;
        self.sketch.compact(is_ordered)
    }

    /// Adds the values of a stored leaf whose type is the column's.
    fn add_pages(
        &mut self,
        reader: &FileReader,
        file: &ParquetFile,
        leaf: usize,
        deleted: &RoaringTreemap,
    ) -> Result<()> {
        for group in &file.row_groups {
            let chunk = file.group(group).column(leaf);
            let (start, length) = chunk.byte_range();
            let source = Arc::new(reader.source.part(1, 1, start + length));
            let rows = (group.rows.end - group.rows.start) as usize;

            let mut cursor = ChunkCursor::new(source, chunk, rows).or_corrupt()?;
            if let Some(is_live) = live_mask(deleted, group.rows.clone()) {
                cursor = cursor.keeping(is_live).or_corrupt()?;
            }
            let is_number = matches!(chunk.column_type(), Physical::INT32 | Physical::INT64);
            let visited = match (self.is_decimal, is_number) {
                (true, true) => cursor.visit_values(|it| self.add_little_endian_decimal(it)),
                (true, false) => cursor.visit_values(|it| self.add(without_padding(it))),
                (false, _) => cursor.visit_values(|it| self.add(it)),
            };
            visited.or_corrupt()?;
        }
        Ok(())
    }

    fn add_array(&mut self, array: &ArrayRef, is_live: Option<&BooleanBuffer>) -> Result<()> {
        let counts = |&row: &usize| array.is_valid(row) && is_live.is_none_or(|it| it.value(row));
        let rows = (0..array.len()).filter(counts);

        if let Some(width) = array.data_type().primitive_width() {
            let data = array.to_data();
            let bytes = &data.buffers()[0][data.offset() * width..];
            for value in rows.map(|row| &bytes[row * width..][..width]) {
                if self.is_decimal {
                    self.add_little_endian_decimal(value);
                } else {
                    self.add(value);
                }
            }
            return Ok(());
        }

        for row in rows {
            match array.data_type() {
                DataType::Boolean => self.add(&[array.as_boolean().value(row).into()]),
                DataType::Utf8 => self.add(array.as_string::<i32>().value(row).as_bytes()),
                DataType::Binary => self.add(array.as_binary::<i32>().value(row)),
                DataType::LargeBinary => self.add(array.as_binary::<i64>().value(row)),
                DataType::FixedSizeBinary(_) => self.add(array.as_fixed_size_binary().value(row)),
                other => {
                    let problem = format!("values of type {other} cannot be counted");
                    return Err(Error::unsupported(problem));
                }
            }
        }
        Ok(())
    }

    /// Adds an unscaled value of up to sixteen bytes.
    fn add_little_endian_decimal(&mut self, value: &[u8]) {
        let mut buffer = [0; size_of::<i128>()];
        let big_endian = &mut buffer[..value.len()];
        big_endian.copy_from_slice(value);
        big_endian.reverse();
        self.add(without_padding(big_endian));
    }

    /// Java passes over a value of no bytes, such as the empty string.
    fn add(&mut self, value: &[u8]) {
        if !value.is_empty() {
            self.sketch.update(raw_bytes::from_slice(value));
        }
    }
}

/// A big-endian number in two's complement, in the fewest bytes.
fn without_padding(mut number: &[u8]) -> &[u8] {
    while let [0x00, 0x00..=0x7f, ..] | [0xff, 0x80..=0xff, ..] = number {
        number = &number[1..];
    }
    number
}

#[cfg(test)]
mod tests {
    use arrow_array::{Decimal128Array, Float64Array, Int32Array, Int64Array, StringArray};
    use datasketches::theta::ThetaUnionBuilder;

    use super::*;
    use crate::spec::column::Nullability;

    fn sketch_of(of_type: PrimitiveType, values: impl Array + 'static) -> CompactThetaSketch {
        sketch_below(1.0, of_type, values)
    }

    fn sketch_below(
        theta: f64,
        of_type: PrimitiveType,
        values: impl Array + 'static,
    ) -> CompactThetaSketch {
        let column = Column::primitive(1, "c", Nullability::Optional, of_type).unwrap();
        let mut sketcher = Sketcher::new(&column, theta).unwrap();
        let array: ArrayRef = Arc::new(values);
        sketcher.add_array(&array, None).unwrap();
        sketcher.finish()
    }

    /// Whether a sketch has the hashes of one that Iceberg Java wrote, and is laid out alike.
    fn assert_is_javas(sketch: &CompactThetaSketch, javas: &str) {
        let javas = hex::decode(javas.replace(' ', "")).unwrap();
        let ours = sketch.serialize();
        let hash_bytes = 8 * sketch.num_retained();

        assert_eq!(ours.len(), javas.len());
        assert_eq!(ours[..3], javas[..3]);
        assert_eq!(
            ours[ours.len() - hash_bytes..],
            javas[javas.len() - hash_bytes..]
        );
        let read = CompactThetaSketch::deserialize(&javas).unwrap();
        assert_eq!(read.estimate(), sketch.estimate());
    }

    #[test]
    fn values_hash_as_in_iceberg_java() {
        use PrimitiveType as T;
        let decimal = T::Decimal {
            precision: 9,
            scale: 2,
        };
        let cases = [
            (
                sketch_of(T::String, StringArray::from(vec![Some(""), None])),
                "01030300001e0000",
            ),
            (
                sketch_of(T::Int, Int32Array::from(vec![1])),
                "01030300003acc93 5d9caa2282e0f924",
            ),
            (
                sketch_of(T::Long, Int64Array::from(vec![1])),
                "01030300003acc93 15f97dcbbd86a105",
            ),
            (
                sketch_of(T::String, StringArray::from(vec!["a"])),
                "01030300003acc93 17c11d528507017b",
            ),
            (
                sketch_of(decimal, Decimal128Array::from(vec![128])),
                "01030300003acc93 fe58aec5ba638105",
            ),
            (
                sketch_of(T::Long, Int64Array::from(vec![2, 1, 2])),
                "02030300001acc93 020000000000803f 15f97dcbbd86a105 c397fc1281709d1e",
            ),
        ];
        for (sketch, javas) in cases {
            assert_is_javas(&sketch, javas);
        }
    }

    #[test]
    fn a_million_longs_give_the_estimate_that_java_reads() {
        let longs = Int64Array::from_iter_values(0..1_000_000);
        let sketch = sketch_of(PrimitiveType::Long, longs);
        assert_eq!(sketch.estimate().round(), 1_003_909.0);
    }

    #[test]
    fn to_start_from_the_unions_theta_gives_the_sketch_of_all_the_values() {
        let mut union = ThetaUnionBuilder::default().build().unwrap();
        let mut hashes_offered = 0;
        for file in 0..40 {
            // Every second file repeats the one before it, and leaves the theta as it is.
            let end = (file / 2 + 1) * 3000;
            let longs = Int64Array::from_iter_values(end - 3000..end);
            let theta = union.to_sketch(true).theta();
            let sketch = sketch_below(theta, PrimitiveType::Long, longs);
            hashes_offered += sketch.num_retained();
            union.update(&sketch).unwrap();

            let whole = sketch_of(PrimitiveType::Long, Int64Array::from_iter_values(0..end));
            assert_eq!(union.to_sketch(true).serialize(), whole.serialize());
        }
        assert!(hashes_offered < 40 * 3000 / 3);
    }

    #[test]
    fn the_two_zeros_are_two_values() {
        let zeros = Float64Array::from(vec![0.0, -0.0]);
        assert_eq!(sketch_of(PrimitiveType::Double, zeros).estimate(), 2.0);
    }

    #[test]
    fn a_decimal_keeps_the_byte_that_has_its_sign() {
        assert_eq!(without_padding(&[0, 0, 0x80]), [0, 0x80]);
        assert_eq!(without_padding(&[0xff, 0xff, 0x7f]), [0xff, 0x7f]);
        assert_eq!(without_padding(&[0xff, 0xff, 0x80]), [0x80]);
        assert_eq!(without_padding(&[0, 0]), [0]);
    }
}
