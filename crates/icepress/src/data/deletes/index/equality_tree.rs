//! Narrows down the equality delete files of one scope to those that may apply to a data file,
//! without looking at each of them.
//!
//! The files are sorted by their lower bound in one key column, and searched as a balanced tree:
//! the file in the middle of a range is the root of that range. Each root knows the [`Reach`] of
//! its whole range, so a search passes over the ranges that are too old or lie elsewhere.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use foldhash::fast::FixedState;
use iceberg::spec::PrimitiveType;

use crate::spec::manifest::ManifestEntry;
use crate::spec::value::{Scalar, Value};

/// Equality delete files that all have the same scope, each known by its number in an index.
#[derive(Default)]
pub(super) struct EqualityTree {
    axis: Option<Axis>,
    /// The files' numbers, by their lower bound on the axis.
    numbers: Vec<usize>,
    /// For each place in `numbers`, the reach of the range whose root is there.
    reaches: Vec<Reach>,
}

/// The files that searches have found so far, so that later searches need not visit them.
#[derive(Default)]
pub(super) struct Found {
    files: HashSet<usize, FixedState>,
    /// The roots of the ranges whose files have all been found.
    whole_ranges: HashSet<usize, FixedState>,
}

/// The key column by which a tree is sorted.
struct Axis {
    field_id: i32,
    of_type: PrimitiveType,
    /// The delete files' bounds in the column, ascending. Each can be decoded.
    bounds: Vec<Value>,
}

/// Where some files lie. Bounds are places among those of an [`Axis`], and are inclusive.
#[derive(Clone, Copy)]
struct Reach {
    lower: i64,
    upper: i64,
    may_have_nulls: bool,
    /// The highest of the files' sequence numbers.
    sequence: i64,
}

impl EqualityTree {
    /// Makes a tree of the `entries` with these numbers. `key_types` has the key columns whose
    /// bounds can be relied on.
    pub(super) fn new(
        entries: &[ManifestEntry],
        numbers: Vec<usize>,
        key_types: &HashMap<i32, PrimitiveType>,
    ) -> Self {
        let axis = Axis::best_for(entries, &numbers, key_types);
        let mut files = Vec::new();
        for number in numbers {
            let delete = &entries[number];
            let keyed_axis = axis.as_ref().filter(|axis| axis.is_key_of(delete));
            files.push((number, Reach::of(delete, keyed_axis)));
        }
        files.sort_by_key(|(_, reach)| reach.lower);

        let (numbers, mut reaches): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        widen_roots(&mut reaches);
        Self {
            axis,
            numbers,
            reaches,
        }
    }

    /// The numbers of all of the tree's files.
    pub(super) fn numbers(&self) -> &[usize] {
        &self.numbers
    }

    /// The first file that `applies` accepts. It is asked about every file that may apply to
    /// `data`, and about some others.
    pub(super) fn find(
        &self,
        data: &ManifestEntry,
        applies: &mut impl FnMut(usize) -> bool,
    ) -> Option<usize> {
        let data = Reach::of(data, self.axis.as_ref());
        self.find_in(0..self.numbers.len(), data, applies)
    }

    /// Asks `applies` as [`Self::find`] does, but only about the files that have not been found.
    /// All that it accepts are added to `found`.
    pub(super) fn find_more(
        &self,
        data: &ManifestEntry,
        found: &mut Found,
        applies: &mut impl FnMut(usize) -> bool,
    ) {
        let data = Reach::of(data, self.axis.as_ref());
        self.find_more_in(0..self.numbers.len(), data, found, applies);
    }

    fn find_in(
        &self,
        range: Range<usize>,
        data: Reach,
        applies: &mut impl FnMut(usize) -> bool,
    ) -> Option<usize> {
        let root = root_of(&range)?;
        if !self.reaches[root].may_delete_from(data) {
            return None;
        }
        if applies(self.numbers[root]) {
            return Some(self.numbers[root]);
        }
        self.find_in(range.start..root, data, applies)
            .or_else(|| self.find_in(root + 1..range.end, data, applies))
    }

    /// Returns whether all files of the range have been found, by this search or an earlier one.
    fn find_more_in(
        &self,
        range: Range<usize>,
        data: Reach,
        found: &mut Found,
        applies: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        let Some(root) = root_of(&range) else {
            return true;
        };
        let number = self.numbers[root];
        if found.whole_ranges.contains(&number) {
            return true;
        }
        if !self.reaches[root].may_delete_from(data) {
            return false;
        }

        let has_root = found.files.contains(&number) || applies(number);
        if has_root {
            found.files.insert(number);
        }
        let has_lower_half = self.find_more_in(range.start..root, data, found, applies);
        let has_upper_half = self.find_more_in(root + 1..range.end, data, found, applies);

        let is_whole = has_root && has_lower_half && has_upper_half;
        if is_whole {
            found.whole_ranges.insert(number);
        }
        is_whole
    }
}

impl Axis {
    /// The key column in which the files have the most distinct bounds, if any has bounds.
    fn best_for(
        entries: &[ManifestEntry],
        numbers: &[usize],
        key_types: &HashMap<i32, PrimitiveType>,
    ) -> Option<Self> {
        let mut bounds_by_column = BTreeMap::<i32, HashSet<&Value>>::new();
        for &number in numbers {
            let file = &entries[number].file;
            for &field_id in file.equality_ids.iter().flatten() {
                let Some(of_type) = key_types.get(&field_id) else {
                    continue;
                };
                let metrics = file.column(field_id);
                let known = [metrics.lower, metrics.upper].into_iter().flatten();
                let decodable = known.filter(|bound| bound.decode(of_type).is_some());
                bounds_by_column
                    .entry(field_id)
                    .or_default()
                    .extend(decodable);
            }
        }

        let (field_id, bounds) = bounds_by_column
            .into_iter()
            .max_by_key(|(_, bounds)| bounds.len())?;
        let of_type = key_types[&field_id].clone();
        let mut bounds: Vec<Value> = bounds.into_iter().cloned().collect();
        bounds.sort_by(|a, b| {
            let ordering = a.decode(&of_type).partial_cmp(&b.decode(&of_type));
            ordering.unwrap_or(std::cmp::Ordering::Equal)
        });
        Some(Self {
            field_id,
            of_type,
            bounds,
        })
    }

    fn is_key_of(&self, delete: &ManifestEntry) -> bool {
        let mut key_ids = delete.file.equality_ids.iter().flatten();
        key_ids.any(|&id| id == self.field_id)
    }

    /// How many of the axis's bounds are below a bound, if that is known. A higher bound never has
    /// a lower place, and equal bounds have the same.
    fn place_of(&self, bound: Option<&Value>) -> Option<i64> {
        let scalar: Scalar<'_> = bound?.decode(&self.of_type)?;
        let is_below = |other: &Value| other.decode(&self.of_type) < Some(scalar);
        Some(self.bounds.partition_point(is_below) as i64)
    }
}

impl Reach {
    /// Where one file lies. With no axis, it lies everywhere.
    fn of(entry: &ManifestEntry, axis: Option<&Axis>) -> Self {
        let mut reach = Self {
            lower: i64::MIN,
            upper: i64::MAX,
            may_have_nulls: true,
            sequence: entry.sequence(),
        };
        if let Some(axis) = axis {
            let metrics = entry.file.column(axis.field_id);
            reach.lower = axis.place_of(metrics.lower).unwrap_or(i64::MIN);
            reach.upper = axis.place_of(metrics.upper).unwrap_or(i64::MAX);
            reach.may_have_nulls = metrics.may_have_nulls();
        }
        reach
    }

    fn join(self, other: Self) -> Self {
        Self {
            lower: self.lower.min(other.lower),
            upper: self.upper.max(other.upper),
            may_have_nulls: self.may_have_nulls || other.may_have_nulls,
            sequence: self.sequence.max(other.sequence),
        }
    }

    /// Whether one of the delete files with this reach may apply to a data file.
    fn may_delete_from(self, data: Self) -> bool {
        let may_share_null = self.may_have_nulls && data.may_have_nulls;
        let may_share_value = self.lower <= data.upper && data.lower <= self.upper;
        self.sequence > data.sequence && (may_share_null || may_share_value)
    }
}

/// The place in the middle of a range, unless the range is empty.
fn root_of(range: &Range<usize>) -> Option<usize> {
    (!range.is_empty()).then(|| range.start + range.len() / 2)
}

/// Turns the reach of each file into that of the range whose root it is. Returns the reach of all.
fn widen_roots(reaches: &mut [Reach]) -> Option<Reach> {
    let root = root_of(&(0..reaches.len()))?;
    let lower_half = widen_roots(&mut reaches[..root]);
    let upper_half = widen_roots(&mut reaches[root + 1..]);
    for half in [lower_half, upper_half].into_iter().flatten() {
        reaches[root] = reaches[root].join(half);
    }
    Some(reaches[root])
}
