//! Finds the files that overlap badly enough to be sorted together.
//!
//! Each file's rows are shared out among the files that it overlaps, by how much of its range lies
//! in each. A file is rewritten when the rows that others bring it reach a share of its own. So a
//! few new rows cause the rewrite of a bounded multiple of them, however widely they are spread.

use std::collections::HashMap;
use std::sync::Arc;

use crate::compaction::model::Settings;
use crate::compaction::sort::KeyRange;

/// Bounds the planner's memory where everything overlaps. Later rounds see what this one misses.
const MAX_PAIRS: usize = 4_000_000;
/// The boxes of neighbouring z-order passes always overlap somewhat.
const MIN_SHARE_OF_BOXES: f64 = 0.5;
/// Files that have both been through this many passes are left alone, so that sorting always ends.
const TOP_LEVEL: u8 = 10;
const TOP_Z_LEVEL: u8 = 4;

/// One end of an overlapping pair.
struct Link {
    to: usize,
    /// The share of this file's range that lies in the other's, and the reverse.
    shares: (f64, f64),
}

/// The sets of files, by number, that are worth sorting together. The files are in the order of
/// [`KeyRange::compare`]. Those that are `forced` are rewritten in any case.
pub(super) fn clusters(
    files: &[Arc<KeyRange>],
    forced: &[bool],
    settings: &Settings,
) -> Vec<Vec<usize>> {
    let links = links(files, forced, settings);
    let rows_per_share = |(file, links): (&Arc<KeyRange>, &Vec<Link>)| {
        file.rows as f64 / links.iter().map(|link| link.shares.0).sum::<f64>()
    };
    let rates: Vec<f64> = files.iter().zip(&links).map(rows_per_share).collect();
    let contested = |from: usize, link: &Link| {
        (rates[from] * link.shares.0).min(rates[link.to] * link.shares.1)
    };
    let mut brought: Vec<f64> = (0..files.len())
        .map(|from| links[from].iter().map(|link| contested(from, link)).sum())
        .collect();

    // A file that stays brings nothing to the others, which may let them stay too.
    let (mut is_chosen, mut doubtful) = (vec![true; files.len()], Vec::from_iter(0..files.len()));
    while let Some(at) = doubtful.pop() {
        if is_chosen[at]
            && !forced[at]
            && brought[at] < settings.overlap_threshold * files[at].rows as f64
        {
            is_chosen[at] = false;
            for link in &links[at] {
                brought[link.to] -= contested(at, link);
                doubtful.push(link.to);
            }
        }
    }

    let (mut clusters, mut is_taken) = (Vec::new(), is_chosen.clone());
    for first in 0..files.len() {
        let (mut cluster, mut reached) = (Vec::new(), vec![first]);
        while let Some(at) = reached.pop() {
            if std::mem::take(&mut is_chosen[at]) {
                cluster.push(at);
                reached.extend(links[at].iter().map(|link| link.to));
            }
        }
        cluster.sort_unstable();
        if cluster.len() > 1 {
            take_in_edges(&mut cluster, files, &mut is_taken, settings);
            clusters.push(cluster);
        }
    }
    clusters
}

/// Adds the files that a cluster's new rows only dip into, if those rows can pay for all of them. No overlap is then left.
fn take_in_edges(
    cluster: &mut Vec<usize>,
    files: &[Arc<KeyRange>],
    is_taken: &mut [bool],
    settings: &Settings,
) {
    let raw: Vec<&KeyRange> = cluster
        .iter()
        .map(|&at| &*files[at])
        .filter(|file| file.level == 0)
        .collect();
    let near = cluster[0].saturating_sub(1)..files.len().min(cluster[cluster.len() - 1] + 2);
    if settings.order.as_ref().is_none_or(|order| order.is_z) || raw.len() * near.len() > MAX_PAIRS
    {
        return;
    }
    let is_edge = |&at: &usize| {
        !is_taken[at]
            && files[at].level > 0
            && raw.iter().any(|new| new.overlap(&files[at]).is_some())
    };
    let edges: Vec<usize> = near.filter(is_edge).collect();
    let old_rows: u64 = cluster
        .iter()
        .chain(&edges)
        .map(|&at| &files[at])
        .filter(|file| file.level > 0)
        .map(|file| file.rows)
        .sum();
    if old_rows as f64 * settings.overlap_threshold
        <= raw.iter().map(|file| file.rows).sum::<u64>() as f64
    {
        edges.iter().for_each(|&at| is_taken[at] = true);
        cluster.extend(edges);
        cluster.sort_unstable();
    }
}

/// The shares of two files' ranges that they have in common, if that is enough to matter.
pub(super) fn serious_overlap(
    a: &KeyRange,
    b: &KeyRange,
    settings: &Settings,
) -> Option<(f64, f64)> {
    let (is_z, level) = (settings.order.as_ref()?.is_z, a.level.min(b.level));
    let enough = settings.overlap_threshold.max(if is_z && level > 0 {
        MIN_SHARE_OF_BOXES
    } else {
        0.0
    });
    a.overlap(b)
        .filter(|(a, b)| a.max(*b) >= enough && level < if is_z { TOP_Z_LEVEL } else { TOP_LEVEL })
}

/// The family that the z-order of some files, in so many chunks, is to join. `sizes` has the rows of each
/// of their partition's.
///
/// A z-order's boxes overlap their neighbours', so bounds cannot tell files that fill a gap in a family from
/// files that lie on top of it. In a family of their own, they would have their neighbours rewritten, and so on.
pub(super) fn family_for(
    files: &[&KeyRange],
    chunks: u64,
    sizes: &HashMap<u32, u64>,
) -> Option<u32> {
    let level = files.iter().map(|file| file.level).min()?;
    // Each level divides a file's box by the files in a chunk. Chunks lie apart once boxes are well smaller than they are.
    if chunks > 1 && (files.len() as u64 / chunks).saturating_pow(level.into()) < 2 * chunks {
        return None;
    }
    let present = family_sizes(files.iter().copied());
    let least_rows = if chunks > 1 {
        0
    } else {
        files.iter().map(|file| file.rows).sum::<u64>() / 4
    };
    present
        .into_iter()
        .filter(|(_, rows)| *rows >= least_rows)
        .map(|(family, _)| family)
        .max_by_key(|family| (sizes.get(family), *family))
}

pub(super) fn family_sizes<'a>(files: impl Iterator<Item = &'a KeyRange>) -> HashMap<u32, u64> {
    let mut sizes = HashMap::new();
    for (family, rows) in files.filter_map(|file| Some((file.family?, file.rows))) {
        *sizes.entry(family).or_default() += rows;
    }
    sizes
}

/// Puts neighbours in a z-order's space next to each other, by halving on one field after another.
pub(super) fn arrange<T>(
    files: &mut [T],
    extent: &impl Fn(&T) -> Option<&KeyRange>,
    field: usize,
    fields: usize,
) {
    if files.len() > 2 {
        files.sort_by(|a, b| {
            extent(a)
                .zip(extent(b))
                .map_or(std::cmp::Ordering::Equal, |(a, b)| a.compare(b, field))
        });
        let (lower, upper) = files.split_at_mut(files.len() / 2);
        [lower, upper]
            .into_iter()
            .for_each(|half| arrange(half, extent, (field + 1) % fields, fields));
    }
}

fn links(files: &[Arc<KeyRange>], forced: &[bool], settings: &Settings) -> Vec<Vec<Link>> {
    let (all, free) = (
        Vec::from_iter(0..files.len()),
        Vec::from_iter((0..files.len()).filter(|&at| !forced[at])),
    );
    let mut links: Vec<Vec<Link>> = files.iter().map(|_| Vec::new()).collect();
    for (at, file) in files.iter().enumerate() {
        // How two forced files overlap decides nothing.
        let others = if forced[at] { &free } else { &all };
        let later = &others[others.partition_point(|&other| other <= at)..];
        let near = later
            .iter()
            .take_while(|&&other| !file.is_before(&files[other]));
        let found = near
            .filter_map(|&other| Some((other, serious_overlap(file, &files[other], settings)?)));
        for (other, (own, others)) in found.take(MAX_PAIRS.div_ceil(files.len())) {
            links[at].push(Link {
                to: other,
                shares: (own, others),
            });
            links[other].push(Link {
                to: at,
                shares: (others, own),
            });
        }
    }
    links
}
