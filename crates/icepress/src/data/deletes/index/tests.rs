//! Holds the index's searches against a plain look at every delete file.

use serde_json::json;
use twox_hash::XxHash64;

use super::*;
use crate::spec::manifest::Metrics;
use crate::testing::samples::history;

/// Numbers that look random, and follow from a seed.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: i64) -> i64 {
        self.0 = XxHash64::oneshot(self.0, b"next");
        (self.0 % limit as u64) as i64
    }
}

/// An unpartitioned table whose columns 1 and 2 are longs.
fn table() -> TableConfig {
    let column = |id: i32| json!({"id": id, "name": format!("c{id}"), "type": "long"});
    let schema = json!({"type": "struct", "fields": [column(1), column(2)]});
    history([], json!({"schema": schema})).config
}

/// A file with any sequence number, and with metrics of which some are missing.
fn any_file(dice: &mut Dice, content: Content) -> ManifestEntry {
    let mut lower_bounds = Vec::new();
    let mut upper_bounds = Vec::new();
    let mut null_counts = Vec::new();
    for id in [1, 2] {
        let lower = dice.below(40) - 20;
        let upper = lower + dice.below(3) * dice.below(10);
        if dice.below(8) > 0 {
            lower_bounds.push((id, Value(lower.to_le_bytes().into())));
        }
        if dice.below(8) > 0 {
            upper_bounds.push((id, Value(upper.to_le_bytes().into())));
        }
        if dice.below(8) > 0 {
            null_counts.push((id, dice.below(8) / 7));
        }
    }

    let keys = [vec![1], vec![2], vec![1, 2]];
    ManifestEntry {
        sequence_number: Some(dice.below(10)),
        file: DataFile {
            content,
            equality_ids: Some(keys[dice.below(3) as usize].clone()),
            metrics: Some(Box::new(Metrics {
                lower_bounds: Some(lower_bounds),
                upper_bounds: Some(upper_bounds),
                null_counts: Some(null_counts),
                ..Metrics::default()
            })),
            ..DataFile::default()
        },
        ..ManifestEntry::default()
    }
}

fn any_index(dice: &mut Dice, content: Content) -> DeleteIndex {
    let entries = (0..dice.below(40)).map(|_| any_file(dice, content));
    DeleteIndex::new(&table(), entries.collect()).unwrap()
}

#[test]
fn a_search_finds_the_equality_deletes_that_a_look_at_each_does() {
    let mut matches = 0;
    for seed in 0..200 {
        let dice = &mut Dice(seed);
        let index = any_index(dice, Content::EqualityDeletes);
        let even = index.equality_subset(|number| number % 2 == 0);
        let mut union = DeleteUnion::new(&index);
        let mut given = BTreeSet::new();

        for _ in 0..10 {
            let data = any_file(dice, Content::Data);
            let expected: BTreeSet<usize> = (0..index.entries.len())
                .filter(|&number| index.is_equality_for(number, &data))
                .collect();
            matches += expected.len();

            let mut found = BTreeSet::new();
            index.find_equality(&data, |number| !found.insert(number));
            assert_eq!(found, expected, "seed {seed}");

            let has_even = expected.iter().any(|number| number % 2 == 0);
            assert_eq!(index.find_in(&even, &data).is_some(), has_even);

            let mut more = union.more_equality(&data);
            more.sort_unstable();
            assert_eq!(more, Vec::from_iter(&expected - &given), "seed {seed}");
            given.extend(more);
        }
    }
    assert!(matches > 1000);
}

#[test]
fn a_union_gives_each_shared_position_delete_file_once() {
    for seed in 0..50 {
        let dice = &mut Dice(seed);
        let index = any_index(dice, Content::PositionDeletes);
        let mut union = DeleteUnion::new(&index);
        let mut given = BTreeSet::new();

        for _ in 0..5 {
            let data = any_file(dice, Content::Data);
            let expected: BTreeSet<usize> = (0..index.entries.len())
                .filter(|&number| index.entries[number].sequence() >= data.sequence())
                .collect();
            assert_eq!(BTreeSet::from_iter(index.positional(&data)), expected);

            let more = BTreeSet::from_iter(union.more_shared(&data).iter().copied());
            assert_eq!(more, &expected - &given, "seed {seed}");
            given.extend(more);
        }
    }
}

#[test]
fn a_search_among_many_narrow_delete_files_looks_at_few() {
    let file_of_key = |content, key: i64, sequence_number| {
        let mut entry = any_file(&mut Dice(0), content);
        let bounds = Some(vec![(1, Value(key.to_le_bytes().into()))]);
        entry.sequence_number = Some(sequence_number);
        entry.file.equality_ids = Some(vec![1]);
        entry.file.metrics = Some(Box::new(Metrics {
            lower_bounds: bounds.clone(),
            upper_bounds: bounds,
            null_counts: Some(vec![(1, 0)]),
            ..Metrics::default()
        }));
        entry
    };
    let deletes = (0..4000).map(|key| file_of_key(Content::EqualityDeletes, key * 7 % 4000, 2));
    let index = DeleteIndex::new(&table(), deletes.collect()).unwrap();

    let mut looks = 0;
    let mut count_look = |_| {
        looks += 1;
        false
    };
    let data = file_of_key(Content::Data, 1234, 1);
    index.equality.global.find(&data, &mut count_look);
    assert!((1..=24).contains(&looks), "{looks}");
}
