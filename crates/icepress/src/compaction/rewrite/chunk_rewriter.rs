//! What all the work on one part of a chunk shares, and the opening of its inputs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use roaring::{RoaringBitmap, RoaringTreemap};

use super::Budget;
use super::bad_files::BadFiles;
use super::open_input::OpenInput;
use crate::compaction::model::{
    ChunkTask, Kept, OutputName, Part, PlanHeader, Rewrite, Settings, Sorted,
};
use crate::compaction::sort::KeyRange;
use crate::compaction::sort::row_map::RowMapRecorder;
use crate::context::Context;
use crate::data::deletes::DeleteIndex;
use crate::data::deletes::equality::EqualityDeletes;
use crate::data::deletes::position::{self, PositionReader};
use crate::data::read::parquet::RowGroup;
use crate::data::read::{ColumnResolver, FileReader, Opener};
use crate::data::write::Layout;
use crate::options::Method;
use crate::runtime::error::{Error, Result};
use crate::runtime::limits::{self, MAX_FILE_ROWS};
use crate::spec::config::TableConfig;
use crate::spec::field_ids::{LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID};
use crate::spec::manifest::{Content, ManifestEntry};
use crate::spec::partition::Partition;
use crate::store::StateFolder;

/// About what a leaf column takes in a parsed footer. A tiny file of a wide table takes more that way than stored.
const PARSED_LEAF_BYTES: u64 = 1 << 10;

pub(super) struct ChunkRewriter {
    pub context: Context,
    pub table: Arc<TableConfig>,
    pub settings: Settings,
    pub layout: Layout,
    pub chunk: ChunkTask,
    pub budget: Budget,
    pub opener: Opener,
    deletes: Arc<DeleteIndex>,
    /// For each input, the rows that positional deletes remove.
    positions: Vec<RoaringTreemap>,
    equality: EqualityDeletes,
    /// The inputs that an earlier attempt has shown cannot be rewritten.
    left_out: HashMap<usize, Kept>,
    /// Whether each input is read to its end before it is used. Bad files come in numbers, and each that showed
    /// later would cost another start.
    reads_ahead_of_use: bool,
    name: Mutex<OutputName>,
    /// The inputs that claim to be in order, as many as can be open at once, ascending.
    presorted: Vec<usize>,
    /// Where a sort's maps go, and what their names start with.
    maps: (StateFolder, String),
    deletes_are_likely: bool,
    /// Every location that this attempt has started to write.
    written: Mutex<Vec<String>>,
}

/// The rows that go to one partition.
pub(super) struct Pass {
    pub partition: Partition,
    /// For each input with any, its rows in this pass. Without it, the pass takes every row.
    pub scopes: Option<BTreeMap<usize, RoaringTreemap>>,
}

pub(super) enum Opened {
    ToRewrite(Arc<OpenInput>),
    /// It needs no rewriting.
    ToKeep,
    /// It is unfit or damaged.
    LeftOut(Kept),
}

impl ChunkRewriter {
    pub(super) async fn new(
        context: &Context,
        folder: &StateFolder,
        plan: &PlanHeader,
        chunk: ChunkTask,
        part: &Part,
        budget: Budget,
        bad_files: &BadFiles,
    ) -> Result<Self> {
        let table = plan.definition.clone();
        let layout = Layout::new(&table)?;
        let hints = Arc::new(ColumnResolver::new(&table, &layout.columns)?);
        let opener = Opener {
            store: context.store.clone(),
            table: table.clone(),
            hints,
            whole_file_bytes: budget.fetch_bytes(),
        };
        let left_out = bad_files.left_out_of(&table, &chunk)?;
        let readable_deletes = chunk
            .deletes
            .iter()
            .filter(|delete| !bad_files.contains(delete));
        let deletes = Arc::new(DeleteIndex::new(
            &table,
            readable_deletes.cloned().collect(),
        )?);

        let first = if chunk.output_spec_id == chunk.partition.spec_id {
            part.start.input
        } else {
            0
        };
        let positions = load_positions(context, &table, &chunk, &deletes).await?;
        let matchable: Vec<_> = chunk
            .inputs
            .iter()
            .enumerate()
            .map(|(at, input)| {
                (at >= first && input.rewrite != Rewrite::Never && !left_out.contains_key(&at))
                    .then_some(&input.entry)
            })
            .collect();
        let equality = EqualityDeletes::load(
            context,
            &opener,
            deletes.clone(),
            &matchable,
            budget.key_bytes(),
        )
        .await?;
        let order = plan.settings.order.as_ref();
        let level = |number: usize| {
            order.map_or(0, |order| {
                KeyRange::lineage(order, &chunk.inputs[number].entry.file).0
            })
        };
        let lowest = (0..chunk.inputs.len()).map(level).min().unwrap_or(0);
        let family = crc32fast::hash(part.attempt.as_bytes());
        let sorted = order.map(|order| Sorted {
            order: order.fingerprint(),
            level: lowest.saturating_add(1),
            family,
        });
        let name = Mutex::new(OutputName {
            attempt: part.attempt.clone(),
            sorted,
            target_file_size: plan.settings.target_file_size,
        });
        // A z-order's keys differ from pass to pass, with its sample.
        let claims_order =
            |&number: &usize| level(number) > 0 && order.is_some_and(|order| !order.is_z);
        let mut presorted: Vec<usize> = (first..chunk.inputs.len()).filter(claims_order).collect();
        presorted.sort_by_key(|&number| std::cmp::Reverse(chunk.inputs[number].bytes()));
        presorted.truncate(budget.presorted_inputs());
        presorted.sort_unstable();
        let (maps, deletes_are_likely) = (
            (folder.clone(), format!("{}/maps", plan.id)),
            plan.deletes_are_likely,
        );
        let (context, settings) = (context.clone(), plan.settings.clone());
        Ok(Self {
            context,
            table,
            settings,
            layout,
            chunk,
            budget,
            opener,
            deletes,
            positions,
            equality,
            left_out,
            reads_ahead_of_use: !bad_files.is_empty(),
            name,
            presorted,
            maps,
            deletes_are_likely,
            written: Mutex::default(),
        })
    }

    pub(super) fn is_presorted(&self, number: usize) -> bool {
        self.presorted.binary_search(&number).is_ok()
    }

    /// Has the new files join the family that the plan chose, if it chose one.
    pub(super) fn join_family(&self) {
        if let Some((sorted, family)) = self
            .name
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .sorted
            .as_mut()
            .zip(self.chunk.family)
        {
            sorted.family = family;
        }
    }

    /// The recorder for a sorted pass of so many rows.
    pub(super) fn recorder(&self, rows: u64) -> RowMapRecorder {
        RowMapRecorder::new(
            rows,
            &self.maps.0,
            format!("{}/{}", self.maps.1, self.context.new_id()),
            self.deletes_are_likely,
        )
    }

    /// The memory that an input takes between being opened and being used.
    pub(super) fn fetched_bytes(&self, number: usize) -> u64 {
        let input = &self.chunk.inputs[number];
        let footer = self.layout.schema.num_columns() as u64 * PARSED_LEAF_BYTES;
        if input.rewrite == Rewrite::Never {
            0
        } else {
            input.entry.file.bytes().min(self.budget.fetch_bytes()) + footer
        }
    }

    pub(super) async fn open(self: Arc<Self>, pass: Arc<Pass>, number: usize) -> Result<Opened> {
        let input = &self.chunk.inputs[number];
        if let Some(kept) = self.left_out.get(&number) {
            return Ok(Opened::LeftOut(kept.clone()));
        }
        if input.rewrite == Rewrite::Never {
            return Ok(Opened::ToKeep);
        }
        let mut opener = self.opener.clone();
        // Most of such a file may never be read.
        if input.rewrite == Rewrite::IfMatched || input.byte_range.is_some() {
            opener.whole_file_bytes = opener.whole_file_bytes.min(16 << 20);
        }
        if self.is_presorted(number) {
            opener.whole_file_bytes /= self.presorted.len() as u64;
        }
        let job = self.clone();
        let opened = opener
            .with(&input.entry.file, move |reader| {
                job.prepare(&pass, number, reader)
            })
            .await;
        opened.or_else(|error| Kept::because_of(&error).map(Opened::LeftOut).ok_or(error))
    }

    /// Records that a sound input stays, having merged its position deletes if that was planned.
    pub(super) async fn keep(&self, number: usize) -> Result<Kept> {
        let (input, positions) = (&self.chunk.inputs[number], &self.positions[number]);
        let sources: Vec<&ManifestEntry> = self
            .deletes
            .positional(&input.entry)
            .into_iter()
            .map(|at| &self.deletes.entries[at])
            .collect();
        let own: Vec<_> = sources
            .iter()
            .filter(|source| source.file.referenced_data_file().is_some())
            .collect();
        let mut is_merged = input.merge_deletes;
        let needs_file = match own[..] {
            _ if !is_merged => false,
            [] => !positions.is_empty(),
            [only] => {
                self.read_positions(only).await?.get(&input.entry.file.path) != Some(positions)
            }
            _ => true,
        };
        let mut merged = None;
        if needs_file && positions.is_empty() {
            is_merged = false;
        } else if needs_file {
            let path =
                self.claim(|stem| position::location_for(&self.table, &input.entry.file, stem))?;
            let file = position::write(
                &self.context,
                &self.table,
                &input.entry.file,
                positions.clone(),
                path,
            )
            .await?;
            merged = Some(Box::new(ManifestEntry {
                sequence_number: sources.iter().map(|source| source.sequence()).max(),
                file,
                ..ManifestEntry::default()
            }));
        }
        Ok(Kept::Sound {
            is_unmatched: input.rewrite == Rewrite::IfMatched,
            is_merged,
            merged,
        })
    }

    /// Gives `locate` a new name, and notes the location that it makes of it.
    pub(super) fn claim(&self, locate: impl FnOnce(&str) -> Result<String>) -> Result<String> {
        let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        let location = locate(
            &self
                .name
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .stem(written.len()),
        )?;
        written.push(location.clone());
        Ok(location)
    }

    pub(super) fn written(&self) -> Vec<String> {
        self.written
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    async fn read_positions(&self, delete: &ManifestEntry) -> Result<position::Named> {
        let reader = PositionReader::new(
            &self.context,
            self.table.clone(),
            delete
                .file
                .referenced_data_file()
                .map(str::to_owned)
                .into_iter()
                .collect(),
        )?;
        Ok(reader
            .read_all([&delete.file].into_iter())
            .next()
            .await?
            .unwrap_or_default())
    }

    fn prepare(
        self: &Arc<Self>,
        pass: &Pass,
        number: usize,
        reader: Arc<FileReader>,
    ) -> Result<Opened> {
        let input = &self.chunk.inputs[number];
        let (mut row_groups, mut rows) = (Vec::new(), 0..input.entry.file.rows());
        limits::check("the file's row count", rows.end, MAX_FILE_ROWS)?;
        if let Some(file) = reader.parquet() {
            if file.rows() != rows.end {
                return Err(Error::corrupt(format!(
                    "the file has {} rows, and its manifest says {}",
                    file.rows(),
                    rows.end
                )));
            }
            let is_ours = |group: &&RowGroup| {
                input
                    .byte_range
                    .as_ref()
                    .is_none_or(|range| range.contains(&group.bytes.start))
            };
            row_groups = file.row_groups.iter().filter(is_ours).cloned().collect();
            rows = row_groups
                .first()
                .zip(row_groups.last())
                .map_or(0..0, |(first, last)| first.rows.start..last.rows.end);
            if rows.end - rows.start
                != row_groups
                    .iter()
                    .map(|group| group.rows.end - group.rows.start)
                    .sum::<u64>()
            {
                return Err(Error::unsupported(
                    "the file's row groups are not stored in their order, so it cannot be split",
                ));
            }
        }
        let mut own_ids = self
            .layout
            .columns
            .iter()
            .filter_map(|column| column.id)
            .filter(|&id| !is_lineage(id));
        if !own_ids.any(|id| reader.stores_field(id)) {
            return Err(Error::unsupported(
                "none of the file's columns is one of the table's, so it would be rewritten as nulls",
            ));
        }
        let mergeable =
            self.layout
                .columns
                .iter()
                .zip(&self.layout.leaves)
                .map(|(column, leaves)| {
                    let found = reader
                        .mergeable_leaves(column, &self.layout.schema.columns()[leaves.clone()])?;
                    // Their nulls must be filled in.
                    Ok(found.filter(|_| {
                        !column.id.is_some_and(is_lineage) && self.settings.method != Method::Arrow
                    }))
                });
        let mergeable = mergeable.collect::<Result<_>>()?;

        // A match counts even on a row that is already deleted: a rewrite that another engine planned
        // before that delete would still hold the row.
        let matched = self.equality.matches(number, &input.entry, &reader)?;
        if input.rewrite == Rewrite::IfMatched && matched.is_empty() {
            return Ok(Opened::ToKeep);
        }
        let mut ours = RoaringTreemap::new();
        ours.insert_range(rows.clone());
        let scope = pass
            .scopes
            .as_ref()
            .and_then(|scopes| scopes.get(&number))
            .unwrap_or(&ours);
        let deleted = (matched | &self.positions[number]) & scope;
        let dropped = (&ours - scope) | &deleted;
        let input = Arc::new(OpenInput {
            number,
            reader,
            rows,
            row_groups,
            mergeable,
            dropped,
            deleted,
        });
        if self.reads_ahead_of_use {
            input
                .live_rows(self, 0..u64::MAX)?
                .try_for_each(|batch| batch.map(drop))?;
        }
        Ok(Opened::ToRewrite(input))
    }
}

impl Pass {
    pub(super) fn includes(&self, input: usize) -> bool {
        self.scopes
            .as_ref()
            .is_none_or(|scopes| scopes.contains_key(&input))
    }
}

fn is_lineage(field_id: i32) -> bool {
    matches!(field_id, ROW_ID | LAST_UPDATED_SEQUENCE_NUMBER)
}

async fn load_positions(
    context: &Context,
    table: &Arc<TableConfig>,
    chunk: &ChunkTask,
    deletes: &DeleteIndex,
) -> Result<Vec<RoaringTreemap>> {
    let mut positions = vec![RoaringTreemap::new(); chunk.inputs.len()];
    let is_positional =
        |&number: &usize| deletes.entries[number].file.content == Content::PositionDeletes;
    let numbers: Vec<usize> = (0..deletes.entries.len()).filter(is_positional).collect();
    if numbers.is_empty() {
        return Ok(positions);
    }
    let applicable = |entry| {
        deletes
            .positional(entry)
            .into_iter()
            .map(|number| number as u32)
            .collect::<RoaringBitmap>()
    };
    let inputs: HashMap<&str, _> = chunk
        .inputs
        .iter()
        .enumerate()
        .map(|(at, input)| {
            (
                input.entry.file.path.as_str(),
                (at, applicable(&input.entry)),
            )
        })
        .collect();
    let reader = PositionReader::new(
        context,
        table.clone(),
        inputs.keys().map(|&path| path.to_owned()).collect(),
    )?;
    let mut contents = reader.read_all(numbers.iter().map(|&number| &deletes.entries[number].file));
    for number in numbers {
        context.check_cancelled()?;
        for (path, rows) in contents.next().await?.unwrap_or_default() {
            if let Some((at, _)) = inputs
                .get(path.as_str())
                .filter(|(_, applicable)| applicable.contains(number as u32))
            {
                positions[*at] |= rows;
            }
        }
    }
    Ok(positions)
}
