//! How far files overlap, judged by the bounds in their manifests.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{PrimitiveType, Transform, Type};

use crate::compaction::model::OutputName;
use crate::compaction::model::order::{Order, SortField};
use crate::spec::config::TableConfig;
use crate::spec::manifest::DataFile;
use crate::spec::partition::Partition;
use crate::spec::transform;
use crate::spec::value::{Scalar, Value};

/// Manifests cut text to this length unless the table says otherwise.
const BOUND_LENGTH: usize = 16;
/// A range that is one point still holds something.
const LEAST_SHARE: f64 = 1e-6;
/// The pairs of files that are compared for one partition's figure. Beyond that it is an estimate.
const MAX_COMPARISONS: usize = 20_000_000;

/// Where a file's rows lie in an order.
#[derive(Debug)]
pub(crate) struct KeyRange {
    pub rows: u64,
    /// Zero for a raw file.
    pub level: u8,
    pub family: Option<u32>,
    is_z: bool,
    spans: Vec<Span>,
}

#[derive(Debug, PartialEq, PartialOrd)]
enum Span {
    Unknown,
    /// The partition fixes the field, or every row has a null.
    Fixed,
    Between(Point, Point),
}

#[derive(Debug, PartialEq, PartialOrd)]
enum Point {
    Integer(i128),
    Float(f64),
    Bytes(Vec<u8>),
}

/// The extents of a snapshot's files.
#[derive(Default)]
pub(crate) struct OverlapStats(HashMap<Partition, Vec<Arc<KeyRange>>>);

impl KeyRange {
    pub(crate) fn new(order: &Order, table: &TableConfig, file: &DataFile) -> Self {
        let spans = order
            .fields
            .iter()
            .map(|field| Span::of(field, table, file).unwrap_or(Span::Unknown))
            .collect();
        let (level, family) = Self::lineage(order, file);
        Self {
            rows: file.rows(),
            level,
            family,
            is_z: order.is_z,
            spans,
        }
    }

    /// A file's level, and its family if icepress made it.
    pub(crate) fn lineage(order: &Order, file: &DataFile) -> (u8, Option<u32>) {
        match OutputName::of(&file.path).and_then(|name| name.sorted) {
            Some(sorted) if sorted.order == order.fingerprint() => {
                (sorted.level, Some(sorted.family))
            }
            _ => (
                (order.id.is_some() && file.sort_order_id == order.id).into(),
                None,
            ),
        }
    }

    /// If two files overlap, the share of each one's range that lies within the other's.
    pub(crate) fn overlap(&self, other: &Self) -> Option<(f64, f64)> {
        if self.family.is_some() && self.family == other.family {
            return None;
        }
        // Files that are apart in one field only, as those in order of time are, still need a z-order.
        let needs_all = !self.is_z || self.level > 0 || other.level > 0;
        let mut shares = None::<(f64, f64)>;
        for spans in self.spans.iter().zip(&other.spans) {
            let (own, others) = match spans {
                // Sorting again could not make the bounds say more.
                (Span::Unknown, _) | (_, Span::Unknown) if self.level > 0 && other.level > 0 => {
                    return None;
                }
                (Span::Unknown, _) | (_, Span::Unknown) => (1.0, 1.0),
                (Span::Fixed, Span::Fixed) => continue,
                (Span::Between(a, b), Span::Between(c, d)) if a == b && a == c && a == d => {
                    continue;
                }
                // Ranges that only touch are in order. One value at the edge of a box is inside it.
                (Span::Between(a, b), Span::Between(c, d))
                    if a < d && c < b || self.is_z && (a == b || c == d) && a <= d && c <= b =>
                {
                    let (from, to) = (if a < c { c } else { a }, if b < d { b } else { d });
                    (share(a, b, from, to), share(c, d, from, to))
                }
                _ if needs_all => return None,
                _ => continue,
            };
            shares = Some(match shares {
                Some(so_far) if needs_all => (so_far.0 * own, so_far.1 * others),
                Some(so_far) if so_far.0.max(so_far.1) > own.max(others) => so_far,
                _ => (own, others),
            });
            if !self.is_z {
                break;
            }
        }
        shares
    }

    /// Orders files by where they start, in the fields from the `first` on.
    pub(crate) fn compare(&self, other: &Self, first: usize) -> Ordering {
        let starts = self
            .spans
            .iter()
            .zip(&other.spans)
            .skip(first)
            .map(|spans| match spans {
                (Span::Between(own, _), Span::Between(others, _)) => own.partial_cmp(others),
                (own, others) => own.partial_cmp(others),
            });
        starts
            .flatten()
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }

    /// Whether this is clear of the other, and so of all that come after it.
    pub(crate) fn is_before(&self, other: &Self) -> bool {
        (!self.is_z || self.level > 0)
            && matches!((&self.spans[0], &other.spans[0]), (Span::Between(_, end), Span::Between(start, _)) if end < start)
    }
}

impl Span {
    fn of(field: &SortField, table: &TableConfig, file: &DataFile) -> Option<Self> {
        let mut partition = table.spec(file.partition.spec_id).ok()?.fields.iter();
        let is_fixed = partition.any(|fixed| {
            fixed.source_id() == Some(field.source_id)
                && [Transform::Identity, field.transform].contains(&fixed.transform())
        });
        let metrics = file.column(field.source_id);
        if is_fixed || field.transform == Transform::Void || metrics.has_only_nulls() {
            return Some(Self::Fixed);
        }
        let source = table
            .field_type(field.source_id)
            .filter(|_| field.transform.preserves_order())?;
        let result = field
            .transform
            .result_type(&Type::Primitive(source.clone()))
            .ok()?;
        let point = |bound: &Value| {
            let of_type = result.as_primitive_type()?;
            Point::of(
                &transform::apply_to_one(field.transform, bound, &source, of_type)?,
                of_type,
            )
        };
        match (point(metrics.lower?)?, point(metrics.upper?)?) {
            // The values differ only beyond the cut, if at all.
            (Point::Bytes(lower), Point::Bytes(upper))
                if matches!(source, PrimitiveType::String | PrimitiveType::Binary)
                    && is_one_cut(&lower, &upper) =>
            {
                None
            }
            (lower, upper) => (lower <= upper).then_some(Self::Between(lower, upper)),
        }
    }
}

impl Point {
    fn of(value: &Value, of_type: &PrimitiveType) -> Option<Self> {
        Some(match value.decode(of_type)? {
            Scalar::Integer(number) => Self::Integer(number),
            Scalar::Float(number) => Self::Float(number),
            Scalar::Bytes(bytes) => Self::Bytes(bytes.into()),
        })
    }

    /// How far above `start` this lies. Bytes are measured after the first `shared` of them.
    fn above(&self, start: &Self, shared: usize) -> f64 {
        let number = |bytes: &[u8]| {
            (0..8).fold(0, |sum, at| {
                sum << 8 | u64::from(*bytes.get(shared + at).unwrap_or(&0))
            })
        };
        match (self, start) {
            (Self::Integer(own), Self::Integer(start)) => own.abs_diff(*start) as f64,
            (Self::Float(own), Self::Float(start)) => own - start,
            (Self::Bytes(own), Self::Bytes(start)) => number(own).abs_diff(number(start)) as f64,
            _ => f64::NAN,
        }
    }
}

impl OverlapStats {
    pub(crate) fn add(
        &mut self,
        order: &Order,
        table: &TableConfig,
        file: &DataFile,
    ) -> Arc<KeyRange> {
        let extent = Arc::new(KeyRange::new(order, table, file));
        self.0
            .entry(file.partition.clone())
            .or_default()
            .push(extent.clone());
        extent
    }

    /// How many other files a file overlaps, on average.
    pub(crate) fn mean_overlap(&self) -> f64 {
        let (mut overlaps, mut files) = (0.0, 0);
        for extents in self.0.values() {
            let sampled = extents
                .iter()
                .step_by(extents.len().saturating_pow(2).div_ceil(MAX_COMPARISONS));
            let count = |own: &Arc<KeyRange>| {
                extents
                    .iter()
                    .filter(|other| !Arc::ptr_eq(own, other) && own.overlap(other).is_some())
                    .count()
            };
            overlaps += (sampled.clone().map(count).sum::<usize>() * extents.len()) as f64
                / sampled.len() as f64;
            files += extents.len();
        }
        (100.0 * overlaps / files.max(1) as f64).round() / 100.0
    }
}

/// The share of the range from `lower` to `upper` that the part from `from` to `to` is.
fn share(lower: &Point, upper: &Point, from: &Point, to: &Point) -> f64 {
    let shared = match (lower, upper) {
        (Point::Bytes(lower), Point::Bytes(upper)) => {
            lower.iter().zip(upper).take_while(|(a, b)| a == b).count()
        }
        _ => 0,
    };
    let share = to.above(from, shared) / upper.above(lower, shared);
    if share.is_finite() {
        share.clamp(LEAST_SHARE, 1.0)
    } else {
        1.0
    }
}

fn is_one_cut(lower: &[u8], upper: &[u8]) -> bool {
    match (lower.split_last(), upper.split_last()) {
        (Some((low, start)), Some((high, same))) => {
            lower.len() >= BOUND_LENGTH && start == same && low.checked_add(1) == Some(*high)
        }
        _ => false,
    }
}
