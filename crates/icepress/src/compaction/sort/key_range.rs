//! Where a file lies in a sort order, and how far two files overlap.

use std::cmp::Ordering;

use super::span::{Interval, Span};
use crate::compaction::model::OutputName;
use crate::compaction::model::order::Order;
use crate::spec::config::TableConfig;
use crate::spec::manifest::DataFile;

/// Where a file's rows lie in an order, judged by its name and the bounds in its manifest.
#[derive(Debug)]
pub(crate) struct KeyRange {
    pub rows: u64,
    /// How many sorts in this order lie behind the file. That is zero for an unsorted file.
    pub level: u8,
    /// The file's family, if icepress sorted it. Files of one family never count as overlapping.
    pub family: Option<u32>,
    is_z_order: bool,
    /// A span for each field of the order.
    spans: Vec<Span>,
}

/// How two files lie to each other in one field.
enum FieldOverlap {
    /// The bounds of one file, or of both, say nothing.
    Unknown,
    /// Every row of both files has the same value, so the other fields decide.
    Tied,
    Overlapping(Shares),
    Apart,
}

/// For each of two files, the share of its range that lies within the other's.
#[derive(Clone, Copy)]
struct Shares {
    own: f64,
    other: f64,
}

impl KeyRange {
    pub(crate) fn new(order: &Order, table: &TableConfig, file: &DataFile) -> Self {
        let spans = order
            .fields
            .iter()
            .map(|field| Span::of(field, table, file))
            .collect();
        let (level, family) = Self::lineage(order, file);
        Self {
            rows: file.rows(),
            level,
            family,
            is_z_order: order.is_interleaved,
            spans,
        }
    }

    /// A file's level, and its family if icepress made it.
    pub(crate) fn lineage(order: &Order, file: &DataFile) -> (u8, Option<u32>) {
        if let Some(name) = OutputName::of(&file.path)
            && let Some(sorted) = name.sorted
            && sorted.order == order.fingerprint()
        {
            return (sorted.level, Some(sorted.family));
        }

        let claims_order = order.id.is_some() && file.sort_order_id == order.id;
        let level = if claims_order { 1 } else { 0 };
        (level, None)
    }

    /// If two files overlap, the share of this one's range that lies within the other's, and the
    /// share of the other's that lies within this one's.
    pub(crate) fn overlap(&self, other: &Self) -> Option<(f64, f64)> {
        if self.family.is_some() && self.family == other.family {
            return None;
        }
        // Unsorted files that are apart in one field only, as those in order of time are, still
        // need a z-order.
        let one_field_separates = !self.is_z_order || self.is_sorted() || other.is_sorted();

        let mut shares: Option<Shares> = None;
        for (own_span, other_span) in self.spans.iter().zip(&other.spans) {
            let in_field = match self.overlap_in_field(own_span, other_span) {
                FieldOverlap::Overlapping(in_field) => in_field,
                FieldOverlap::Tied => continue,
                FieldOverlap::Unknown => {
                    // Sorting again could not make the bounds say more.
                    if self.is_sorted() && other.is_sorted() {
                        return None;
                    }
                    Shares::WHOLE
                }
                FieldOverlap::Apart => {
                    if one_field_separates {
                        return None;
                    }
                    continue;
                }
            };

            shares = Some(match shares {
                None => in_field,
                Some(so_far) if one_field_separates => so_far.times(in_field),
                Some(so_far) => so_far.or_larger(in_field),
            });
            // In a plain order, the first field that is not tied decides.
            if !self.is_z_order {
                break;
            }
        }
        shares.map(|shares| (shares.own, shares.other))
    }

    /// Orders files by where they start, in the order's fields from the index `first_field` on.
    pub(crate) fn compare(&self, other: &Self, first_field: usize) -> Ordering {
        for spans in self.spans.iter().zip(&other.spans).skip(first_field) {
            let ordering = match spans {
                (Span::Between(own), Span::Between(other)) => own.lower.partial_cmp(&other.lower),
                (own, other) => own.partial_cmp(other),
            };
            if let Some(ordering) = ordering
                && ordering.is_ne()
            {
                return ordering;
            }
        }
        Ordering::Equal
    }

    /// Whether this file ends before the other starts, and so is clear of all that come after it.
    pub(crate) fn is_before(&self, other: &Self) -> bool {
        if self.is_z_order && !self.is_sorted() {
            return false;
        }
        match (&self.spans[0], &other.spans[0]) {
            (Span::Between(own), Span::Between(other)) => own.upper < other.lower,
            _ => false,
        }
    }

    fn is_sorted(&self) -> bool {
        self.level > 0
    }

    fn overlap_in_field(&self, own: &Span, other: &Span) -> FieldOverlap {
        let (own, other) = match (own, other) {
            (Span::Between(own), Span::Between(other)) => (own, other),
            (Span::Unknown, _) | (_, Span::Unknown) => return FieldOverlap::Unknown,
            (Span::Fixed, Span::Fixed) => return FieldOverlap::Tied,
            (Span::Fixed, _) | (_, Span::Fixed) => return FieldOverlap::Apart,
        };
        if own.is_one_point() && own == other {
            return FieldOverlap::Tied;
        }

        // Ranges that only touch are in order. In a z-order, though, a single value on the edge of
        // the other file's range is inside it.
        let is_point_inside =
            || self.is_z_order && (own.is_one_point() || other.is_one_point()) && own.meets(other);
        if own.crosses(other) || is_point_inside() {
            FieldOverlap::Overlapping(Shares::of(own, other))
        } else {
            FieldOverlap::Apart
        }
    }
}

impl Shares {
    const WHOLE: Self = Self {
        own: 1.0,
        other: 1.0,
    };

    /// The shares of two intervals that have a point in common.
    fn of(own: &Interval, other: &Interval) -> Self {
        let from = if own.lower < other.lower {
            &other.lower
        } else {
            &own.lower
        };
        let to = if own.upper < other.upper {
            &own.upper
        } else {
            &other.upper
        };
        Self {
            own: own.share_between(from, to),
            other: other.share_between(from, to),
        }
    }

    /// The shares that lie within the other file's range in both of two fields.
    fn times(self, next: Self) -> Self {
        Self {
            own: self.own * next.own,
            other: self.other * next.other,
        }
    }

    /// The shares of whichever of two fields has the largest share, and on a tie `next`.
    fn or_larger(self, next: Self) -> Self {
        if self.own.max(self.other) > next.own.max(next.other) {
            self
        } else {
            next
        }
    }
}
