//! Makes rows with columns of every kind. A row's values follow from its seed.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int32Array,
    Int64Array, RecordBatch, StringArray, StructArray, new_null_array,
};
use arrow_schema::{DataType, Field, SchemaRef};

// The numbers of the leaf columns that tests single out.
pub const LONG_LEAF: usize = 0;
pub const FLOAT_LEAF: usize = 2;
/// The only column that has NaNs.
pub const DOUBLE_LEAF: usize = 3;
pub const TEXT_LEAF: usize = 4;
pub const LIST_LEAF: usize = 7;

const REQUIRED: bool = false;
const NULLABLE: bool = true;

pub fn schema() -> SchemaRef {
    batch(&[]).schema()
}

/// Makes a row for each seed.
pub fn batch(seeds: &[u64]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([
        ("long", longs(seeds), REQUIRED),
        ("flag", flags(seeds), NULLABLE),
        ("float", floats(seeds), NULLABLE),
        ("double", doubles(seeds), REQUIRED),
        ("text", texts(seeds), NULLABLE),
        ("decimal", decimals(seeds), NULLABLE),
        ("binary", binaries(seeds), REQUIRED),
        ("list", lists(seeds), NULLABLE),
        ("struct", structs(seeds), NULLABLE),
        (
            "empty",
            new_null_array(&DataType::Utf8, seeds.len()),
            NULLABLE,
        ),
    ])
    .unwrap()
}

fn longs(seeds: &[u64]) -> ArrayRef {
    let values = numbers(seeds, 1).map(|number| number as i64);
    Arc::new(Int64Array::from_iter_values(values))
}

fn flags(seeds: &[u64]) -> ArrayRef {
    let values = nullable(seeds, 2, |number| number % 3 == 0);
    Arc::new(BooleanArray::from(values))
}

fn floats(seeds: &[u64]) -> ArrayRef {
    let values = nullable(seeds, 3, |number| float(number) as f32);
    Arc::new(Float32Array::from(values))
}

fn doubles(seeds: &[u64]) -> ArrayRef {
    let values = numbers(seeds, 4).map(|number| match number % 97 {
        0 => f64::NAN,
        _ => float(number),
    });
    Arc::new(Float64Array::from_iter_values(values))
}

fn texts(seeds: &[u64]) -> ArrayRef {
    Arc::new(StringArray::from(nullable(seeds, 5, text)))
}

fn decimals(seeds: &[u64]) -> ArrayRef {
    let values = nullable(seeds, 6, |number| i128::from(number as i64) << 20);
    let decimals = Decimal128Array::from(values);
    Arc::new(decimals.with_precision_and_scale(30, 2).unwrap())
}

fn binaries(seeds: &[u64]) -> ArrayRef {
    let values = numbers(seeds, 7).map(|number| {
        let length = number as usize % 9;
        number.to_le_bytes()[..length].to_vec()
    });
    Arc::new(BinaryArray::from_iter_values(values))
}

/// Lists of up to four strings, the third of which is null.
fn lists(seeds: &[u64]) -> ArrayRef {
    let list = |number: u64| {
        (0..number % 5).map(move |item| match item {
            2 => None,
            _ => Some(text(number ^ item)),
        })
    };
    let mut builder = ListBuilder::new(StringBuilder::new());
    for items in nullable(seeds, 8, list) {
        builder.append_option(items);
    }
    Arc::new(builder.finish())
}

fn structs(seeds: &[u64]) -> ArrayRef {
    let fields = vec![Field::new("inner", DataType::Int32, NULLABLE)];
    let inner = Int32Array::from(nullable(seeds, 9, |number| number as i32));
    let children: Vec<ArrayRef> = vec![Arc::new(inner)];
    let is_present: Vec<bool> = numbers(seeds, 10).map(|number| !is_null(number)).collect();
    Arc::new(StructArray::new(
        fields.into(),
        children,
        Some(is_present.into()),
    ))
}

/// Scrambles each seed. Every column has a salt of its own.
fn numbers(seeds: &[u64], salt: u64) -> impl Iterator<Item = u64> {
    seeds.iter().map(move |&seed| {
        let mixed = (seed ^ salt).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed.rotate_left(29)
    })
}

/// Makes a value or a null from each seed.
fn nullable<T>(seeds: &[u64], salt: u64, make_value: impl Fn(u64) -> T) -> Vec<Option<T>> {
    let mut values = Vec::new();
    for number in numbers(seeds, salt) {
        if is_null(number) {
            values.push(None);
        } else {
            values.push(Some(make_value(number)));
        }
    }
    values
}

fn is_null(number: u64) -> bool {
    number.is_multiple_of(4)
}

fn float(number: u64) -> f64 {
    match number % 5 {
        0 => 0.0,
        1 => -0.0,
        2 => f64::INFINITY,
        3 => number as i64 as f64,
        _ => number as i32 as f64 / 7.0,
    }
}

/// Makes text that is at times too long for a bound, or starts with the greatest code point.
fn text(number: u64) -> String {
    let letter = ["", "é", "z", "\u{10ffff}"][number as usize / 4 % 4];
    let prefix = letter.repeat(number as usize % 80);
    format!("{prefix}{number:x}")
}
