//! Gathers the results of a plan's chunks, and checks them before anything is committed.
//!
//! [`collect`] checks that the results account for every row of their inputs. [`verify`] checks
//! that the new files are in storage as the results describe them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, stream};
use roaring::RoaringTreemap;

use crate::compaction::model::{
    ChunkTask, Kept, Origin, Output, OutputName, Part, PlanFolder, PlanHeader, Purpose,
};
use crate::compaction::plan::size_objection;
use crate::context::Context;
use crate::data::read::parquet::{FooterStatistics, fetch_footer, parse_footer};
use crate::report::Failure;
use crate::runtime::error::{Error, Result};
use crate::runtime::limits::MAX_FILE_ROWS;
use crate::runtime::task::blocking;
use crate::spec::manifest::{DataFile, ManifestEntry};
use crate::spec::metadata::table_locations::TableLocations;
use crate::spec::partition::Partition;
use crate::store::file_name;

const CONCURRENT_CHECKS: usize = 16;
const MINUTE_MS: i64 = 60_000;

/// The finished work of chunks that are committed or dropped together.
pub(crate) struct Group {
    /// The number of the group's first chunk.
    pub number: usize,
    /// Each data file, and why it stays if it does. Origins refer to this list.
    pub inputs: Vec<(ManifestEntry, Option<Kept>)>,
    /// The delete files that were applied.
    pub deletes: Vec<ManifestEntry>,
    pub outputs: Vec<Output>,
    pub rows_deleted: u64,
    /// Those of the deleted rows that were before the cutoff of row retention.
    pub rows_expired: u64,
    /// Every file that the group's parts wrote.
    pub written: Vec<DataFile>,
    /// When the group's oldest part was started.
    pub started_ms: i64,
    /// Whether some chunk took more than one part.
    pub was_interrupted: bool,
}

/// What a plan's folder holds for one group.
enum Loaded {
    Finished(Group),
    /// A chunk is unfinished, or the results do not add up.
    Failed(Failure),
}

/// Adds up the parts of a group, checking that every row of every replaced file was either written
/// once or deleted.
struct GroupBuilder {
    group: Group,
    /// For each input, the positions of the rows that were written.
    written_rows: Vec<RoaringTreemap>,
    /// For each input, how many rows were deleted.
    deleted_rows: Vec<u64>,
}

impl Group {
    /// The inputs that the new files take the place of.
    pub(super) fn replaced(&self) -> impl Iterator<Item = &ManifestEntry> {
        self.inputs
            .iter()
            .filter(|(_, kept)| kept.is_none())
            .map(|(entry, _)| entry)
    }

    /// The new data files.
    pub(super) fn new_files(&self) -> impl Iterator<Item = &DataFile> + Clone {
        self.outputs.iter().flat_map(|output| &output.files)
    }

    /// The partitions of the new data files, apart from that of the inputs.
    pub(super) fn new_partitions(&self) -> BTreeSet<&Partition> {
        let own = self.inputs.first().map(|(input, _)| &input.file.partition);
        let partitions = self.new_files().map(|file| &file.partition);
        partitions.filter(|&it| Some(it) != own).collect()
    }

    /// Whether the group converts equality deletes.
    pub(super) fn converts(&self) -> bool {
        let mut inputs = self.inputs.iter();
        inputs.any(|(_, kept)| matches!(kept, Some(Kept::Converted { .. })))
    }

    /// Whether the group has found any input to be clear of equality deletes.
    pub(super) fn has_examined_files(&self) -> bool {
        let is_unmatched = |kept: &Option<Kept>| {
            matches!(
                kept,
                Some(Kept::Sound {
                    is_unmatched: true,
                    ..
                })
            )
        };
        self.converts() || self.inputs.iter().any(|(_, kept)| is_unmatched(kept))
    }

    /// Whether the group is worth committing. `own_snapshots` are those of the run's earlier
    /// rounds.
    ///
    /// A group is not worth it if so many files were left out that the rest would not have been
    /// chosen, and have not become fewer. Committing that would be repeated on every run.
    pub(super) fn is_worthwhile(&self, plan: &PlanHeader, own_snapshots: &HashSet<i64>) -> bool {
        let settings = &plan.settings;
        let sizes: Vec<u64> = self.replaced().map(|entry| entry.file.bytes()).collect();

        match settings.purpose {
            Some(Purpose::Recompress { .. }) => {
                let new_bytes: u64 = self.new_files().map(DataFile::bytes).sum();
                return new_bytes < sizes.iter().sum();
            }
            Some(_) => return true,
            None => {}
        }

        let has_left_out = (0..self.inputs.len()).any(|input| self.is_left_out(input));
        let makes_fewer_files = self.new_files().count() < sizes.len();
        if !has_left_out || sizes.is_empty() || makes_fewer_files {
            return true;
        }

        let changes_spec = settings.output_spec_id.is_some_and(|id| {
            self.replaced()
                .any(|entry| entry.file.partition.spec_id != id)
        });
        let is_requested = settings.rewrite_all
            && self
                .replaced()
                .any(|entry| !own_snapshots.contains(&entry.snapshot_id));
        if self.rows_deleted > 0 || changes_spec || is_requested {
            return true;
        }

        if settings.order.is_some() && self.replaces_only_one_pass() {
            return false;
        }
        size_objection(&sizes, settings).is_none()
    }

    /// Whether the names of the replaced files show that one pass of icepress made all of them.
    fn replaces_only_one_pass(&self) -> bool {
        let names: Vec<Option<OutputName>> = self
            .replaced()
            .map(|entry| OutputName::of(&entry.file.path))
            .collect();
        names.iter().all(|name| name.is_some() && *name == names[0])
    }

    /// Whether the input with this number was to be rewritten, and could not be.
    fn is_left_out(&self, input: usize) -> bool {
        let (_, kept) = &self.inputs[input];
        kept.as_ref().is_some_and(Kept::is_left_out)
    }

    /// Gives up the new files, because they hold rows of an input that was then left out.
    fn abandon_outputs(&mut self, left_out: usize) {
        let (entry, _) = &self.inputs[left_out];
        let reason = format!("its new files also held rows of {}", entry.file.path);

        self.outputs.clear();
        self.rows_expired = 0;
        for (_, kept) in &mut self.inputs {
            if kept.is_none() {
                *kept = Some(Kept::Unfit(reason.clone()));
            }
        }
    }
}

/// Returns the groups whose results are complete and add up, and a failure for each of the others.
pub(crate) async fn collect(
    folder: &PlanFolder,
    plan: &PlanHeader,
) -> Result<(Vec<Group>, Vec<Failure>)> {
    let mut chunks_by_group: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (number, chunk) in plan.chunks.iter().enumerate() {
        chunks_by_group.entry(chunk.group).or_default().push(number);
    }
    let mut loads = stream::iter(chunks_by_group.into_values())
        .map(|chunks| load_group(folder, plan, chunks))
        .buffered(CONCURRENT_CHECKS);

    let mut groups = Vec::new();
    let mut failures = Vec::new();
    while let Some(loaded) = loads.next().await {
        match loaded? {
            Loaded::Finished(group) => groups.push(group),
            Loaded::Failed(failure) => failures.push(failure),
        }
    }
    Ok((groups, failures))
}

async fn load_group(folder: &PlanFolder, plan: &PlanHeader, chunks: Vec<usize>) -> Result<Loaded> {
    let mut first_task: Option<ChunkTask> = None;
    let mut parts = Vec::new();
    for &number in &chunks {
        let published = folder.parts(plan, number).await?;
        if published.next.is_some() {
            let error = why_unfinished(folder, plan, number).await?;
            return Ok(Loaded::Failed(Failure::of_chunk(number, error)));
        }
        parts.extend(published.parts);

        // Chunks share an input only when they are pieces of that one file, so one task will do.
        if first_task.is_none() {
            first_task = Some(folder.files.read(&folder.chunk(plan, number)).await?);
        }
    }

    let task = first_task.ok_or_else(|| Error::other("a group has no chunk"))?;
    match GroupBuilder::build(&chunks, task, parts, plan.settings.expires_rows()) {
        Ok(group) => Ok(Loaded::Finished(group)),
        Err(error) => Ok(Loaded::Failed(Failure::of_chunk(chunks[0], error))),
    }
}

/// The error that was recorded for an unfinished chunk, or a general one if none was.
async fn why_unfinished(folder: &PlanFolder, plan: &PlanHeader, number: usize) -> Result<Error> {
    let location = folder.failure(plan, number);
    let recorded: Option<Error> = folder.files.read_if_present(&location).await?;

    Ok(recorded.unwrap_or_else(|| {
        Error::refused(format!(
            "chunk {number} has no finished result: it was not rewritten to its end"
        ))
    }))
}

impl GroupBuilder {
    /// Makes a group of all the parts of some `chunks`, given the `task` of the first of them.
    /// Only a rewrite that `expires_rows` may leave out a row to which no delete file applies.
    fn build(
        chunks: &[usize],
        task: ChunkTask,
        parts: Vec<Part>,
        expires_rows: bool,
    ) -> Result<Group> {
        let input_count = task.inputs.len();
        let inputs = task.inputs.into_iter().map(|input| (input.entry, None));
        let oldest_start_ms = parts.iter().map(|part| part.started_ms).min();
        let group = Group {
            number: chunks[0],
            inputs: inputs.collect(),
            deletes: task.deletes,
            outputs: Vec::new(),
            rows_deleted: 0,
            rows_expired: 0,
            written: parts.iter().flat_map(Part::written).cloned().collect(),
            started_ms: oldest_start_ms.unwrap_or_default(),
            was_interrupted: parts.len() > chunks.len(),
        };

        let mut builder = Self {
            group,
            written_rows: vec![RoaringTreemap::new(); input_count],
            deleted_rows: vec![0; input_count],
        };
        for part in parts {
            builder.add_part(part)?;
        }
        builder.finish(expires_rows)
    }

    fn add_part(&mut self, part: Part) -> Result<()> {
        let own_name = format!("icepress-{}", part.attempt);
        for file in part.written() {
            if !file_name(&file.path).contains(&own_name) {
                return Err(self.mismatch(&format!("it did not write {}", file.path)));
            }
        }

        for (input, reason) in part.kept {
            self.check_has_input(input)?;
            self.check_names_its_input(input, &reason)?;
            let (_, kept) = &mut self.group.inputs[input];
            *kept = Some(reason);
        }
        for (input, rows) in part.rows_deleted {
            self.check_has_input(input)?;
            self.deleted_rows[input] += rows.min(MAX_FILE_ROWS);
        }
        let rows_expired = part.rows_expired.unwrap_or(0);
        self.group.rows_expired = self.group.rows_expired.saturating_add(rows_expired);
        for output in part.outputs {
            self.add_output(output)?;
        }
        Ok(())
    }

    fn add_output(&mut self, output: Output) -> Result<()> {
        let mut new_rows = 0;
        for origin in &output.origins {
            new_rows += self.add_origin(origin)?;
        }

        // A row that is claimed twice, or lies beyond the end of its input, is not among the new.
        let adds_up = new_rows == output.rows()
            && new_rows == output.origins.iter().map(Origin::written_rows).sum::<u64>();
        if !adds_up {
            let path = output.files.first().map_or("an output", |file| &file.path);
            let rows = output.rows();
            let problem = format!("{path} has {rows} rows, but {new_rows} went into it");
            return Err(self.mismatch(&problem));
        }

        self.group.outputs.push(output);
        Ok(())
    }

    /// Marks an origin's rows as written, and returns how many of them had not been before.
    fn add_origin(&mut self, origin: &Origin) -> Result<u64> {
        self.check_has_input(origin.input)?;
        let (entry, _) = &self.group.inputs[origin.input];
        let end = origin.rows.end.min(entry.file.rows()).min(MAX_FILE_ROWS);
        let mut rows = RoaringTreemap::new();
        rows.insert_range(origin.rows.start..end);

        let written = &mut self.written_rows[origin.input];
        let before = written.len();
        *written |= rows - &origin.dropped;
        Ok(written.len() - before)
    }

    fn finish(mut self, expires_rows: bool) -> Result<Group> {
        // One part, or one piece of a split file, can find a fault after another has written some
        // of the file's rows.
        for input in 0..self.group.inputs.len() {
            if self.group.is_left_out(input) && self.rows_accounted_for(input) > 0 {
                self.group.abandon_outputs(input);
                return Ok(self.group);
            }
        }

        for (input, (entry, kept)) in self.group.inputs.iter().enumerate() {
            let expected = if kept.is_some() { 0 } else { entry.file.rows() };
            if self.rows_accounted_for(input) != expected {
                return Err(self.mismatch(&format!(
                    "of the {} rows of {}, {} were written and {} deleted",
                    entry.file.record_count,
                    entry.file.path,
                    self.written_rows[input].len(),
                    self.deleted_rows[input]
                )));
            }
        }

        self.group.rows_deleted = self.deleted_rows.iter().sum();
        let may_have_expired = if expires_rows {
            self.group.rows_deleted
        } else {
            0
        };
        if self.group.rows_expired > may_have_expired {
            return Err(self.mismatch("more rows expired than row retention left out"));
        }
        if self.group.rows_deleted > self.group.rows_expired && self.group.deletes.is_empty() {
            return Err(self.mismatch("rows were deleted, but no delete file applies"));
        }
        Ok(self.group)
    }

    fn rows_accounted_for(&self, input: usize) -> u64 {
        self.written_rows[input].len() + self.deleted_rows[input]
    }

    fn check_has_input(&self, input: usize) -> Result<()> {
        if input >= self.group.inputs.len() {
            return Err(self.mismatch("it names an input that the chunk lacks"));
        }
        Ok(())
    }

    /// Checks that the delete file of a conversion is for the input that it stands with.
    fn check_names_its_input(&self, input: usize, kept: &Kept) -> Result<()> {
        let (entry, _) = &self.group.inputs[input];
        if let Kept::Converted {
            file: Some(file), ..
        } = kept
            && file.referenced_data_file() != Some(&entry.file.path)
        {
            return Err(self.mismatch(&format!("{} is for another data file", file.path)));
        }
        Ok(())
    }

    fn mismatch(&self, problem: &str) -> Error {
        let number = self.group.number;
        Error::corrupt(format!(
            "the result of chunk {number} does not add up: {problem}"
        ))
    }
}

/// Takes out the groups whose files are too old to trust, or are not as their results say, and
/// returns a failure for each.
pub(super) async fn verify(
    context: &Context,
    groups: &mut Vec<Group>,
    locations: &TableLocations,
    max_age_ms: i64,
) -> Result<Vec<Failure>> {
    let checks: Vec<_> = groups
        .iter()
        .map(|group| verify_group(context, group, locations, max_age_ms))
        .collect();
    let outcomes: Vec<_> = stream::iter(checks)
        .buffered(CONCURRENT_CHECKS)
        .collect()
        .await;

    let mut failures = Vec::new();
    for (group, outcome) in std::mem::take(groups).into_iter().zip(outcomes) {
        match outcome {
            Ok(()) => groups.push(group),
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => failures.push(Failure::of_chunk(group.number, error)),
        }
    }
    Ok(failures)
}

async fn verify_group(
    context: &Context,
    group: &Group,
    locations: &TableLocations,
    max_age_ms: i64,
) -> Result<()> {
    let age_ms = context.now_ms().saturating_sub(group.started_ms);
    if age_ms > max_age_ms {
        let minutes = max_age_ms / MINUTE_MS;
        let number = group.number;
        return Err(Error::refused(format!(
            "the result of chunk {number} is over {minutes} minutes old, so orphan removal may \
             take its files: plan again"
        )));
    }

    for file in &group.written {
        if !locations.contains(&file.path) {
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

/// Checks a new file's size and, if it is Parquet, the row count in its footer.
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

    let footer = blocking(move || parse_footer(&tail, FooterStatistics::Skip)).await?;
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
