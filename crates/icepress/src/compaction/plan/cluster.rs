//! Finds the *clusters*: sets of files that overlap badly enough to be sorted together.
//!
//! Each file's rows are shared out among the files that it overlaps, by how much of its range lies
//! in each. A file is rewritten when the rows that others bring it reach a share of its own. So a
//! few new rows cause the rewrite of a bounded multiple of them, however widely they are spread.
//!
//! A file's *level* counts the sorts that lie behind it, so a file of level zero is unsorted. Under
//! a z-order, a file's *box* is its range in all of the order's fields.

use std::collections::HashMap;

use super::select::Candidate;
use crate::compaction::model::Settings;
use crate::compaction::sort::KeyRange;

/// Bounds the planner's memory where everything overlaps. Later rounds see what this one misses.
const MAX_PAIRS: usize = 4_000_000;
/// The least overlap that counts between z-ordered files, since the boxes of neighbouring passes
/// always overlap somewhat.
const MIN_SHARE_OF_BOXES: f64 = 0.5;
/// Files that have both been through this many sorts are left alone, so that sorting always ends.
const TOP_LEVEL: u8 = 10;
/// The level at which z-ordered files are left alone, so that z-ordering always ends.
const TOP_Z_LEVEL: u8 = 4;

/// The number of rows in each family of sorted files.
pub(super) type RowsByFamily = HashMap<u32, u64>;

/// How far one file overlaps another.
#[derive(Clone, Copy)]
struct Shares {
    /// The share of this file's range that lies within the other's.
    own: f64,
    /// The share of the other file's range that lies within this one's.
    other: f64,
}

/// One file's end of a pair that overlaps.
struct Link {
    /// The number of the other file.
    to: usize,
    shares: Shares,
}

/// The key ranges of some candidates. Under an order, each has one.
pub(super) fn key_ranges(candidates: &[Candidate]) -> Vec<&KeyRange> {
    candidates
        .iter()
        .filter_map(|candidate| candidate.key_range.as_deref())
        .collect()
}

/// The sets of files, by number, that are worth sorting together.
///
/// The files must be in the order of [`KeyRange::compare`]. `is_forced` tells which of them are
/// rewritten in any case. `shares_needed` has, for each file, the share of its rows that others must
/// bring it. That is infinite for a file that is to stay.
pub(super) fn clusters(
    files: &[&KeyRange],
    is_forced: &[bool],
    shares_needed: &[f64],
    settings: &Settings,
) -> Vec<Vec<usize>> {
    let links = find_links(files, is_forced, settings);
    let is_chosen = choose_files(files, &links, is_forced, shares_needed);

    let mut is_taken = is_chosen.clone();
    let mut is_waiting = is_chosen;
    let mut clusters = Vec::new();
    for first in 0..files.len() {
        let mut cluster = take_linked_files(first, &links, &mut is_waiting);
        if cluster.len() > 1 {
            add_edge_files(&mut cluster, files, shares_needed, &mut is_taken, settings);
            clusters.push(cluster);
        }
    }
    clusters
}

/// For each file, the files that it overlaps seriously.
fn find_links(files: &[&KeyRange], is_forced: &[bool], settings: &Settings) -> Vec<Vec<Link>> {
    let all: Vec<usize> = (0..files.len()).collect();
    let unforced: Vec<usize> = (0..files.len()).filter(|&at| !is_forced[at]).collect();

    let mut links: Vec<Vec<Link>> = files.iter().map(|_| Vec::new()).collect();
    for (at, file) in files.iter().enumerate() {
        // How two forced files overlap decides nothing.
        let others = if is_forced[at] { &unforced } else { &all };
        let first_later = others.partition_point(|&other| other <= at);

        let mut pairs_left = MAX_PAIRS.div_ceil(files.len());
        for &other in &others[first_later..] {
            if pairs_left == 0 || file.is_before(files[other]) {
                break;
            }
            let Some(shares) = serious_overlap(file, files[other], settings) else {
                continue;
            };

            let reversed = Shares {
                own: shares.other,
                other: shares.own,
            };
            links[at].push(Link { to: other, shares });
            links[other].push(Link {
                to: at,
                shares: reversed,
            });
            pairs_left -= 1;
        }
    }
    links
}

/// For each file, whether it is forced, or the other chosen files bring it enough rows to be
/// rewritten.
fn choose_files(
    files: &[&KeyRange],
    links: &[Vec<Link>],
    is_forced: &[bool],
    shares_needed: &[f64],
) -> Vec<bool> {
    let mut rows_per_share = Vec::new();
    for (file, links) in files.iter().zip(links) {
        let total_share: f64 = links.iter().map(|link| link.shares.own).sum();
        rows_per_share.push(file.rows as f64 / total_share);
    }
    // Two files bring each other the lesser of the rows that each has for the other.
    let rows_over = |from: usize, link: &Link| {
        let own_rows = rows_per_share[from] * link.shares.own;
        let other_rows = rows_per_share[link.to] * link.shares.other;
        own_rows.min(other_rows)
    };
    let mut rows_brought: Vec<f64> = Vec::new();
    for (at, links) in links.iter().enumerate() {
        rows_brought.push(links.iter().map(|link| rows_over(at, link)).sum());
    }

    // A file that stays brings nothing to the others, which may let them stay too.
    let mut is_chosen = vec![true; files.len()];
    let mut to_check: Vec<usize> = (0..files.len()).collect();
    while let Some(at) = to_check.pop() {
        let rows_needed = shares_needed[at] * files[at].rows.max(1) as f64;
        if is_chosen[at] && !is_forced[at] && rows_brought[at] < rows_needed {
            is_chosen[at] = false;
            for link in &links[at] {
                rows_brought[link.to] -= rows_over(at, link);
                to_check.push(link.to);
            }
        }
    }
    is_chosen
}

/// Takes the file `first`, if it is waiting for a cluster, and all waiting files that links lead to
/// from it. Returns their numbers in ascending order.
fn take_linked_files(first: usize, links: &[Vec<Link>], is_waiting: &mut [bool]) -> Vec<usize> {
    let mut cluster = Vec::new();
    let mut to_visit = vec![first];
    while let Some(at) = to_visit.pop() {
        if is_waiting[at] {
            is_waiting[at] = false;
            cluster.push(at);
            to_visit.extend(links[at].iter().map(|link| link.to));
        }
    }

    cluster.sort_unstable();
    cluster
}

/// Adds the sorted files that a cluster's unsorted rows reach only a little way into, so that no
/// overlap is left. The unsorted rows must amount to what is needed by all the sorted files
/// that would then be rewritten.
fn add_edge_files(
    cluster: &mut Vec<usize>,
    files: &[&KeyRange],
    shares_needed: &[f64],
    is_taken: &mut [bool],
    settings: &Settings,
) {
    if settings
        .order
        .as_ref()
        .is_none_or(|order| order.is_interleaved)
    {
        return;
    }

    let unsorted: Vec<&KeyRange> = cluster
        .iter()
        .map(|&at| files[at])
        .filter(|file| file.level == 0)
        .collect();
    let first = cluster[0];
    let last = cluster[cluster.len() - 1];
    // The span of the cluster, and one more file on each side.
    let nearby = first.saturating_sub(1)..files.len().min(last + 2);
    if unsorted.len() * nearby.len() > MAX_PAIRS {
        return;
    }

    let mut edges = Vec::new();
    for at in nearby {
        let file = files[at];
        let is_free_and_sorted = !is_taken[at] && file.level > 0 && shares_needed[at].is_finite();
        if is_free_and_sorted && unsorted.iter().any(|new| new.overlap(file).is_some()) {
            edges.push(at);
        }
    }

    let mut rows_needed = 0.0;
    for &at in cluster.iter().chain(&edges) {
        if files[at].level > 0 {
            rows_needed += shares_needed[at] * files[at].rows as f64;
        }
    }
    let unsorted_rows: u64 = unsorted.iter().map(|file| file.rows).sum();
    if rows_needed <= unsorted_rows as f64 {
        for &at in &edges {
            is_taken[at] = true;
        }
        cluster.extend(edges);
        cluster.sort_unstable();
    }
}

/// Whether any two of these files overlap enough to matter.
pub(super) fn any_overlap_seriously(files: &[&KeyRange], settings: &Settings) -> bool {
    for (at, file) in files.iter().enumerate() {
        for later in &files[at + 1..] {
            if serious_overlap(file, later, settings).is_some() {
                return true;
            }
        }
    }
    false
}

/// How far a file overlaps another, if that is enough to matter.
fn serious_overlap(file: &KeyRange, other: &KeyRange, settings: &Settings) -> Option<Shares> {
    let is_interleaved = settings.order.as_ref()?.is_interleaved;
    let level = file.level.min(other.level);
    let top_level = if is_interleaved {
        TOP_Z_LEVEL
    } else {
        TOP_LEVEL
    };
    if level >= top_level {
        return None;
    }

    let least_threshold = if is_interleaved && level > 0 {
        MIN_SHARE_OF_BOXES
    } else {
        0.0
    };
    let threshold = settings.overlap_threshold.max(least_threshold);

    let (own, other) = file.overlap(other)?;
    if own.max(other) >= threshold {
        Some(Shares { own, other })
    } else {
        None
    }
}

/// The family that some files are to join once they are z-ordered in `chunk_count` chunks, if any.
/// `in_partition` has the rows of all the families of their partition.
///
/// A z-order's boxes overlap their neighbours', so bounds cannot tell files that fill a gap in a
/// family from files that lie on top of it. In a family of their own, they would have their
/// neighbours rewritten, and so on.
pub(super) fn family_to_join(
    files: &[&KeyRange],
    chunk_count: u64,
    in_partition: &RowsByFamily,
) -> Option<u32> {
    let level = files.iter().map(|file| file.level).min()?;

    // The rows that a family must have among the files, to be joined.
    let least_rows = if chunk_count > 1 {
        // Each level divides a file's box by the number of files in a chunk. Chunks lie apart once
        // the boxes are well smaller than the chunks.
        let files_per_chunk = files.len() as u64 / chunk_count;
        if files_per_chunk.saturating_pow(level.into()) < 2 * chunk_count {
            return None;
        }
        0
    } else {
        let rows: u64 = files.iter().map(|file| file.rows).sum();
        rows / 4
    };

    rows_by_family(files)
        .into_iter()
        .filter(|(_, rows)| *rows >= least_rows)
        .map(|(family, _)| family)
        .max_by_key(|family| (in_partition.get(family), *family))
}

/// Adds up the rows that each family has among these files.
pub(super) fn rows_by_family(files: &[&KeyRange]) -> RowsByFamily {
    let mut rows = RowsByFamily::new();
    for file in files {
        if let Some(family) = file.family {
            *rows.entry(family).or_default() += file.rows;
        }
    }
    rows
}

/// Puts neighbours in a z-order's space next to each other, by halving the files on one field after
/// another, starting with `field`.
pub(super) fn arrange_for_z_order(files: &mut [Candidate], field: usize, field_count: usize) {
    if files.len() <= 2 {
        return;
    }
    files.sort_by(|a, b| a.compare_keys(b, field));

    let next_field = (field + 1) % field_count;
    let (lower, upper) = files.split_at_mut(files.len() / 2);
    arrange_for_z_order(lower, next_field, field_count);
    arrange_for_z_order(upper, next_field, field_count);
}
