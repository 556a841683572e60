//! Gathers the results of a plan's chunks, and checks them before anything is committed.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, stream};
use roaring::RoaringTreemap;

use crate::compaction::model::{ChunkTask, Kept, Output, OutputName, Part, PlanHeader};
use crate::compaction::plan::size_objection;
use crate::context::Context;
use crate::data::read::parquet::{fetch_footer, parse_footer};
use crate::report::Failure;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::limits::MAX_FILE_ROWS;
use crate::runtime::task::blocking;
use crate::spec::manifest::{DataFile, ManifestEntry};
use crate::spec::metadata::table_locations::TableLocations;
use crate::store::{StateFolder, file_name};

const CONCURRENT_CHECKS: usize = 16;

/// The finished work of chunks that are committed or dropped together.
pub(crate) struct Group {
    /// Its first chunk.
    pub number: usize,
    /// Each data file, and why it stays if it does. Origins refer to this list.
    pub inputs: Vec<(ManifestEntry, Option<Kept>)>,
    /// The delete files that were applied.
    pub deletes: Vec<ManifestEntry>,
    pub outputs: Vec<Output>,
    pub rows_deleted: u64,
    /// Every file that its parts wrote.
    pub written: Vec<DataFile>,
    /// When its oldest part was started.
    pub started_ms: i64,
    pub was_interrupted: bool,
}

impl Group {
    pub(super) fn replaced(&self) -> impl Iterator<Item = &ManifestEntry> {
        self.inputs
            .iter()
            .filter(|(_, kept)| kept.is_none())
            .map(|(entry, _)| entry)
    }

    pub(super) fn new_files(&self) -> impl Iterator<Item = &DataFile> + Clone {
        self.outputs.iter().flat_map(|output| &output.files)
    }

    /// Gives up the new files, because they hold rows of an input that was then left out.
    fn abandon_outputs(&mut self, left_out: &str) {
        self.outputs.clear();
        for (_, kept) in &mut self.inputs {
            kept.get_or_insert_with(|| {
                Kept::Unfit(format!("its new files also held rows of {left_out}"))
            });
        }
    }

    /// False if so many files were left out that the rest would not have been chosen, and have not become fewer.
    /// Committing that would be repeated on every run. `own_snapshots` are those of this run's earlier rounds.
    pub(super) fn is_worthwhile(&self, plan: &PlanHeader, own_snapshots: &HashSet<i64>) -> bool {
        if self.new_files().count() < self.replaced().count() {
            return true;
        }
        let has_unfit = self
            .inputs
            .iter()
            .any(|(_, kept)| kept.as_ref().is_some_and(Kept::is_left_out));
        let is_moved = self.replaced().any(|entry| {
            plan.settings
                .output_spec_id
                .is_some_and(|id| id != entry.file.partition.spec_id)
        });
        let is_requested = plan.settings.rewrite_all
            && self
                .replaced()
                .any(|entry| !own_snapshots.contains(&entry.snapshot_id));
        let is_plain = self.rows_deleted == 0 && !is_requested && !is_moved;
        let sizes: Vec<u64> = self.replaced().map(|entry| entry.file.bytes()).collect();
        let names: Vec<_> = self
            .replaced()
            .map(|entry| OutputName::of(&entry.file.path))
            .collect();
        let is_one_pass = plan.settings.order.is_some()
            && names.iter().all(|name| name.is_some() && *name == names[0]);
        !has_unfit
            || !is_plain
            || sizes.is_empty()
            || !is_one_pass && size_objection(&sizes, &plan.settings).is_none()
    }
}

/// The groups whose results are complete and add up, and a failure for each that is not.
pub(crate) async fn collect(
    folder: &StateFolder,
    plan: &PlanHeader,
) -> Result<(Vec<Group>, Vec<Failure>)> {
    let mut members = BTreeMap::<usize, Vec<usize>>::new();
    for (number, chunk) in plan.chunks.iter().enumerate() {
        members.entry(chunk.group).or_default().push(number);
    }
    let mut loads = stream::iter(members.into_values())
        .map(|chunks| load_group(folder, plan, chunks))
        .buffered(CONCURRENT_CHECKS);
    let (mut groups, mut failures) = (Vec::new(), Vec::new());
    while let Some(loaded) = loads.next().await {
        match loaded? {
            Ok(group) => groups.push(group),
            Err(failure) => failures.push(failure),
        }
    }
    Ok((groups, failures))
}

/// Takes out the groups whose files are too old to trust, or are not as their results say.
pub(super) async fn verify(
    context: &Context,
    groups: &mut Vec<Group>,
    home: &TableLocations,
    max_age_ms: i64,
) -> Result<Vec<Failure>> {
    let checks: Vec<_> = groups
        .iter()
        .map(|group| verify_group(context, group, home, max_age_ms))
        .collect();
    let outcomes: Vec<_> = stream::iter(checks)
        .buffered(CONCURRENT_CHECKS)
        .collect()
        .await;
    let mut failures = Vec::new();
    for (group, outcome) in std::mem::take(groups).into_iter().zip(outcomes) {
        match outcome {
            Ok(()) => groups.push(group),
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => failures.push(Failure::of_chunk(group.number, error)),
        }
    }
    Ok(failures)
}

async fn load_group(
    folder: &StateFolder,
    plan: &PlanHeader,
    chunks: Vec<usize>,
) -> Result<Result<Group, Failure>> {
    let (mut first, mut parts) = (None::<ChunkTask>, Vec::new());
    for &number in &chunks {
        let (published, unfinished) = folder.parts(plan, number).await?;
        if unfinished.is_some() {
            let recorded = folder
                .read_if_present(&folder.failure(plan, number))
                .await?;
            let missing = || {
                Error::refused(format!(
                    "chunk {number} has no finished result: it was not rewritten to its end"
                ))
            };
            return Ok(Err(Failure::of_chunk(
                number,
                recorded.unwrap_or_else(missing),
            )));
        }
        parts.extend(published);
        // Chunks share an input only when they are pieces of that one file.
        if first.is_none() {
            first = Some(folder.read(&folder.chunk(plan, number)).await?);
        }
    }
    let chunk = first.ok_or_else(|| Error::other("a group has no chunk"))?;
    Ok(assemble(chunks[0], chunk, parts, chunks.len())
        .map_err(|error| Failure::of_chunk(chunks[0], error)))
}

/// Checks that every row of every replaced file was either written once or deleted.
fn assemble(number: usize, chunk: ChunkTask, parts: Vec<Part>, chunks: usize) -> Result<Group> {
    let wrong = |what: String| {
        Error::corrupt(format!(
            "the result of chunk {number} does not add up: {what}"
        ))
    };
    let unknown_input = || wrong("it names an input that the chunk lacks".to_owned());
    let mut group = Group {
        number,
        inputs: chunk
            .inputs
            .into_iter()
            .map(|input| (input.entry, None))
            .collect(),
        deletes: chunk.deletes,
        outputs: Vec::new(),
        rows_deleted: 0,
        written: parts.iter().flat_map(Part::written).cloned().collect(),
        started_ms: parts
            .iter()
            .map(|part| part.started_ms)
            .min()
            .unwrap_or_default(),
        was_interrupted: parts.len() > chunks,
    };
    let (mut written, mut deleted) = (
        vec![RoaringTreemap::new(); group.inputs.len()],
        vec![0; group.inputs.len()],
    );
    for part in parts {
        let is_foreign = |file: &&DataFile| {
            !file_name(&file.path).contains(&format!("icepress-{}", part.attempt))
        };
        if let Some(file) = part.written().find(is_foreign) {
            return Err(wrong(format!("it did not write {}", file.path)));
        }
        for (input, kept) in part.kept {
            group.inputs.get_mut(input).ok_or_else(unknown_input)?.1 = Some(kept);
        }
        for (input, rows) in part.rows_deleted {
            *deleted.get_mut(input).ok_or_else(unknown_input)? += rows.min(MAX_FILE_ROWS);
        }
        for output in part.outputs {
            let mut rows = 0;
            for origin in &output.origins {
                let (seen, limit) = written
                    .get_mut(origin.input)
                    .zip(group.inputs.get(origin.input))
                    .ok_or_else(unknown_input)?;
                let (mut these, before) = (RoaringTreemap::new(), seen.len());
                these.insert_range(
                    origin.rows.start..origin.rows.end.min(limit.0.file.rows()).min(MAX_FILE_ROWS),
                );
                *seen |= these - &origin.dropped;
                rows += seen.len() - before;
            }
            if rows != output.rows()
                || rows
                    != output
                        .origins
                        .iter()
                        .map(|origin| origin.written_rows())
                        .sum::<u64>()
            {
                let path = output.files.first().map_or("an output", |file| &file.path);
                return Err(wrong(format!(
                    "{path} has {} rows, but {rows} went into it",
                    output.rows()
                )));
            }
            group.outputs.push(output);
        }
    }
    // One part, or one piece of a split file, can find a fault after another has written some of the file's rows.
    let is_half_done = |&at: &usize| {
        group.inputs[at].1.as_ref().is_some_and(Kept::is_left_out)
            && written[at].len() + deleted[at] > 0
    };
    if let Some(at) = (0..group.inputs.len()).find(is_half_done) {
        let path = group.inputs[at].0.file.path.clone();
        group.abandon_outputs(&path);
        return Ok(group);
    }
    for (((entry, kept), written), deleted) in group.inputs.iter().zip(&written).zip(&deleted) {
        if written.len() + deleted != if kept.is_some() { 0 } else { entry.file.rows() } {
            let (path, rows) = (&entry.file.path, entry.file.record_count);
            return Err(wrong(format!(
                "of the {rows} rows of {path}, {} were written and {deleted} deleted",
                written.len()
            )));
        }
    }
    group.rows_deleted = deleted.iter().sum();
    if group.rows_deleted > 0 && group.deletes.is_empty() {
        return Err(wrong(
            "rows were deleted, but no delete file applies".to_owned(),
        ));
    }
    Ok(group)
}

async fn verify_group(
    context: &Context,
    group: &Group,
    home: &TableLocations,
    max_age_ms: i64,
) -> Result<()> {
    if context.now_ms().saturating_sub(group.started_ms) > max_age_ms {
        let minutes = max_age_ms / 60_000;
        let number = group.number;
        return Err(Error::refused(format!(
            "the result of chunk {number} is over {minutes} minutes old, so orphan removal may take its files: plan again"
        )));
    }
    for file in &group.written {
        if !home.contains(&file.path) {
            return Err(Error::refused(format!(
                "the new file {} is outside the table's locations",
                file.path
            )));
        }
        verify_file(context, file)
            .await
            .map_err(|error| error.about(&file.path))?;
    }
    Ok(())
}

async fn verify_file(context: &Context, file: &DataFile) -> Result<()> {
    let (tail, size) = fetch_footer(context.store.as_ref(), &file.path).await?;
    if size != file.bytes() {
        return Err(Error::corrupt(format!(
            "the new file has {size} bytes, but {} were written",
            file.size
        )));
    }
    if file.is_deletion_vector() {
        return Ok(());
    }
    let footer = blocking(move || parse_footer(&tail, false)).await?;
    let rows: i64 = footer
        .row_groups()
        .iter()
        .map(|group| group.num_rows())
        .sum();
    if rows != file.record_count || footer.file_metadata().num_rows() != rows {
        return Err(Error::corrupt(format!(
            "the new file has {rows} rows, but {} were written",
            file.record_count
        )));
    }
    Ok(())
}
