//! What all the work on one part of a chunk shares.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::bad_files::BadFiles;
use super::budget::Budget;
use super::chunk_deletes::ChunkDeletes;
use super::output_locations::OutputLocations;
use super::shreddings::choose_shreddings;
use crate::compaction::model::order::Order;
use crate::compaction::model::{
    ChunkTask, Cursor, Input, Kept, OutputName, Part, PlanHeader, Purpose, Rewrite, Settings,
    Sorted,
};
use crate::compaction::sort::KeyRange;
use crate::compaction::sort::row_map::RowMapRecorder;
use crate::context::Context;
use crate::data::read::{ColumnResolver, Opener};
use crate::data::write::Layout;
use crate::runtime::allowance::Allowance;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::ManifestEntry;
use crate::store::StateFolder;

/// The state of one attempt at one part of a chunk, which all of its tasks and threads share.
///
/// Throughout the rewrite, an input's *number* is its index in `chunk.inputs`.
pub(super) struct ChunkRewriter {
    pub context: Context,
    pub table: Arc<TableConfig>,
    pub settings: Settings,
    pub layout: Layout,
    pub chunk: ChunkTask,
    pub budget: Budget,
    /// What the cursors of the inputs may keep from one batch to the next.
    pub cursor_memory: Allowance,
    pub opener: Opener,
    pub deletes: ChunkDeletes,
    pub output_locations: OutputLocations,
    /// The inputs that an earlier attempt has shown cannot be rewritten, by their numbers.
    pub left_out: HashMap<usize, Kept>,
    /// Whether each input is read to its end before it is used. Bad files seldom come alone, and
    /// each that showed later would cost another start.
    pub checks_inputs_before_use: bool,
    /// Whether a batch has added far more to the output than its input had. The attempt then fails.
    pub has_overrun: AtomicBool,
    /// Whether all rows are measured before they are written, since an earlier attempt overran.
    pub measures_rows: bool,
    /// Whether the part goes on from one that the first release made, with a pass for each new
    /// partition.
    pub has_pass_per_partition: bool,
    /// The numbers of the inputs that claim to be in order, ascending. There are no more than can
    /// be open at once.
    presorted_inputs: Vec<usize>,
    /// The folder that a sort's row maps go to.
    plan_folder: StateFolder,
    /// What the names of the row maps start with, within `plan_folder`.
    row_map_prefix: String,
    deletes_are_likely: bool,
}

impl ChunkRewriter {
    /// Prepares an attempt at `part`, which includes reading the chunk's delete files.
    pub(super) async fn new(
        context: &Context,
        folder: &StateFolder,
        plan: &PlanHeader,
        mut chunk: ChunkTask,
        part: &Part,
        budget: Budget,
        bad_files: &BadFiles,
    ) -> Result<Self> {
        let table = plan.config.clone();
        let mut layout = Layout::new(&table)?;
        let opener = Opener {
            store: context.store.clone(),
            table: table.clone(),
            resolver: Arc::new(ColumnResolver::new(&table, &layout.columns)?),
            whole_file_bytes: budget.fetch_bytes(),
            footer_memory: budget.footer_bytes(),
        };

        // Finding the passes of the new partitions reads every input, wherever the part starts.
        let has_pass_per_partition = repartitions(&chunk)
            && part.start != Cursor::default()
            && part.start.pass < Cursor::ALL_PARTITIONS;
        let first_input = if has_pass_per_partition {
            0
        } else {
            part.start.input
        };
        let left_out = bad_files.inputs_to_leave_out(&table, &chunk)?;
        let to_read = entries_to_read(&chunk, first_input, &left_out);
        let deletes =
            ChunkDeletes::load(context, &opener, &chunk, &to_read, bad_files, budget).await?;

        if !layout.variant_ids.is_empty() && may_shred(&plan.settings, &chunk) {
            let inputs = Vec::from_iter(to_read.iter().flatten().copied());
            let shreddings = choose_shreddings(&opener, &layout.variant_ids, &inputs).await?;
            layout = Layout::with_shreddings(&table, &shreddings)?;
        }
        if plan.settings.order.is_some() {
            layout.use_sorted_row_groups();
        }
        if chunk.is_overlay {
            layout.use_small_row_groups();
        }
        layout.limit_bloom_filters(budget.bloom_filter_bytes());

        let order = plan.settings.order.as_ref();
        let mut output_name = OutputName {
            attempt: part.attempt.clone(),
            sorted: order.map(|order| lineage_of_outputs(order, &chunk, &part.attempt)),
            target_file_size: plan.settings.target_file_size,
        };
        if let Some(Purpose::Recompress { .. }) = plan.settings.purpose {
            output_name.mark_as_cold();
        }
        // The rows of one file stay in their order, so its successors need no more sorting than it.
        if plan.settings.purpose.is_some()
            && let [only] = &chunk.inputs[..]
        {
            layout.claim_sort_order(only.entry.file.sort_order_id);
            if let Some(name) = OutputName::of(&only.entry.file.path) {
                output_name.sorted = name.sorted;
                chunk.is_last_merge = name.is_of_last_merge();
            }
            if output_name.sorted.is_some() {
                layout.use_sorted_row_groups();
            }
        }
        if chunk.is_last_merge {
            output_name.mark_as_last_merge();
        }
        let presorted_inputs = match order {
            Some(order) if !repartitions(&chunk) => {
                choose_presorted_inputs(order, &chunk, first_input, budget)
            }
            _ => Vec::new(),
        };

        Ok(Self {
            context: context.clone(),
            table,
            settings: plan.settings.clone(),
            layout,
            chunk,
            budget,
            cursor_memory: Allowance::new(budget.cursor_bytes()),
            opener,
            deletes,
            output_locations: OutputLocations::new(output_name),
            left_out,
            checks_inputs_before_use: !bad_files.is_empty(),
            has_overrun: AtomicBool::new(false),
            measures_rows: false,
            has_pass_per_partition,
            presorted_inputs,
            plan_folder: folder.clone(),
            row_map_prefix: format!("{}/maps", plan.id),
            deletes_are_likely: plan.deletes_are_likely,
        })
    }

    /// Whether the new files have another partition spec than the inputs.
    pub(super) fn repartitions(&self) -> bool {
        repartitions(&self.chunk)
    }

    /// The manifest entry of the input with this number.
    pub(super) fn entry(&self, input: usize) -> &ManifestEntry {
        &self.chunk.inputs[input].entry
    }

    /// Whether an input claims to be in order, and was chosen to be merged without sorting.
    pub(super) fn is_presorted(&self, input: usize) -> bool {
        self.presorted_inputs.binary_search(&input).is_ok()
    }

    pub(super) fn presorted_input_count(&self) -> usize {
        self.presorted_inputs.len()
    }

    /// Starts the row map of a sort pass that writes so many rows.
    pub(super) fn new_row_map_recorder(&self, rows: u64) -> RowMapRecorder {
        let stem = format!("{}/{}", self.row_map_prefix, self.context.new_id());
        // Rows that only change their partitions keep their order, so their map is small.
        let wants_map = self.deletes_are_likely || self.settings.order.is_none();
        RowMapRecorder::new(rows, &self.plan_folder, stem, wants_map)
    }
}

/// A shredded field's name is in a file's schema, and may be all that is left of an erased row.
fn may_shred(settings: &Settings, chunk: &ChunkTask) -> bool {
    let expires_rows = matches!(settings.purpose, Some(Purpose::ExpireRows(_)));
    let may_lose_rows = expires_rows || !chunk.deletes.is_empty();
    !(settings.leaves_no_trace && may_lose_rows)
}

fn repartitions(chunk: &ChunkTask) -> bool {
    chunk.output_spec_id != chunk.partition.spec_id
}

/// For each input, its manifest entry if this attempt may read its rows.
fn entries_to_read<'a>(
    chunk: &'a ChunkTask,
    first_input: usize,
    left_out: &HashMap<usize, Kept>,
) -> Vec<Option<&'a ManifestEntry>> {
    let mut entries = vec![None; chunk.inputs.len()];
    for (number, input) in chunk.inputs.iter().enumerate().skip(first_input) {
        if input.rewrite != Rewrite::Never && !left_out.contains_key(&number) {
            entries[number] = Some(&input.entry);
        }
    }
    entries
}

/// What the names of an attempt's sorted files say of them. The attempt starts its own family.
fn lineage_of_outputs(order: &Order, chunk: &ChunkTask, attempt: &str) -> Sorted {
    let levels = chunk.inputs.iter().map(|input| sort_level(order, input));
    let lowest_level = levels.min().unwrap_or(0);
    Sorted {
        order: order.fingerprint(),
        level: lowest_level.saturating_add(1),
        family: crc32fast::hash(attempt.as_bytes()),
    }
}

/// The numbers of the largest inputs that claim to be in order, ascending.
fn choose_presorted_inputs(
    order: &Order,
    chunk: &ChunkTask,
    first_input: usize,
    budget: Budget,
) -> Vec<usize> {
    // A z-order's keys differ from pass to pass, with its sample.
    if order.is_interleaved {
        return Vec::new();
    }

    let mut numbers: Vec<usize> = (first_input..chunk.inputs.len())
        .filter(|&number| sort_level(order, &chunk.inputs[number]) > 0)
        .collect();
    numbers.sort_by_key(|&number| Reverse(chunk.inputs[number].bytes()));
    numbers.truncate(budget.max_presorted_inputs());
    numbers.sort_unstable();
    numbers
}

/// How many sorts in this order lie behind an input.
fn sort_level(order: &Order, input: &Input) -> u8 {
    let (level, _family) = KeyRange::lineage(order, &input.entry.file);
    level
}
