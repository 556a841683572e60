use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BinaryArray, Int64Array};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::json;

use super::*;
use crate::data::write::{Layout, Leaves, WorkingMemory};
use crate::spec::parquet_types::Variants;
use crate::testing::samples::history;

fn layout() -> Layout {
    let field = json!({"id": 1, "name": "ordinal", "type": "long", "required": false});
    let schema = json!({"type": "struct", "fields": [field]});
    Layout::new(&history([], json!({"schema": schema})).config).unwrap()
}

/// One of 256 values, scattered over the ordinals.
fn key_of(ordinal: u32) -> u64 {
    u64::from(ordinal).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56
}

/// A key that sorts as [`key_of`] does. Half of them fit in a prefix, and the others differ only
/// after theirs.
fn encoded_key_of(ordinal: u32) -> Vec<u8> {
    let value = key_of(ordinal) as u8;
    if value < 128 {
        vec![0, value, 0]
    } else {
        [&[1; 16][..], &[value]].concat()
    }
}

/// Adds rows that hold their own ordinals.
fn add(sorter: &mut Sorter, layout: &Layout, first_ordinal: u32, rows: u32) {
    let ordinals = first_ordinal..first_ordinal + rows;
    let keys = BinaryArray::from_iter_values(ordinals.clone().map(encoded_key_of));
    let values: ArrayRef = Arc::new(Int64Array::from_iter_values(ordinals.map(i64::from)));

    let unsorted = sorter.unsorted().unwrap();
    unsorted.keys.add(&keys, first_ordinal);
    let mut cursors = layout.encoders[0].encode(values).unwrap();
    Leaves::append(&mut unsorted.columns[0], 0, &mut cursors[0], rows as usize).unwrap();
}

/// The ordinals that the sort gives, which must be the values that it writes.
fn sorted_ordinals(sorter: Sorter, layout: &Layout) -> Vec<u32> {
    let mut file = layout.start_file(Variants::Annotated, &[]).unwrap();
    let mut sorted = sorter.finish().unwrap();
    let mut ordinals = Vec::new();
    loop {
        let selected = sorted.select(5000, u64::MAX).unwrap();
        if selected.is_empty() {
            break;
        }
        ordinals.extend(selected);
        let memory = WorkingMemory::of(file.columns_mut(), u64::MAX, u64::MAX);
        let columns = layout.split(file.columns_mut(), &memory);
        sorted.write(columns).unwrap();
    }

    file.finish().unwrap();
    let content = Bytes::from(file.take_output().concat());
    let mut written = Vec::new();
    for batch in ParquetRecordBatchReader::try_new(content, 1000).unwrap() {
        let batch = batch.unwrap();
        let values = batch.column(0).as_primitive::<Int64Type>().values();
        written.extend(values.iter().map(|&value| value as u32));
    }
    assert_eq!(written, ordinals);
    ordinals
}

#[test]
fn rows_come_out_in_a_stable_order_however_many_runs_there_are() {
    let layout = layout();
    // Ordinals have gaps where an input was in order already.
    let first_ordinal = |number: u32| number * 500 + number / 7 * 33;
    let ordinals = |number| (first_ordinal(number)..).take(500);
    let mut expected: Vec<u32> = (0..150).flat_map(ordinals).collect();
    expected.sort_by_key(|&ordinal| key_of(ordinal));

    for (memory, spills) in [(u64::MAX, 0..1), (2 << 20, 1..4), (16 << 10, 149..150)] {
        let mut sorter = Sorter::new(layout.leaves_by_column(), memory, u64::MAX);
        for number in 0..150 {
            add(&mut sorter, &layout, first_ordinal(number), 500);
        }
        assert!(spills.contains(&sorter.spilled_runs), "{memory}");
        assert_eq!(sorted_ordinals(sorter, &layout), expected, "{memory}");
    }
}

#[test]
fn the_sorter_is_full_before_its_spills_exceed_the_disk_budget() {
    let layout = layout();
    let mut sorter = Sorter::new(layout.leaves_by_column(), 1, 100_000);
    let mut rows = 0;
    while !sorter.is_full() {
        add(&mut sorter, &layout, rows, 100);
        rows += 100;
    }

    let disk = sorter.disk.clone();
    assert_eq!(sorted_ordinals(sorter, &layout).len(), rows as usize);
    assert!(
        (50_000..=100_000).contains(&disk.bytes()),
        "{}",
        disk.bytes()
    );
}
