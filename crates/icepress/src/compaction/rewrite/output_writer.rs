//! Writes the files of one pass, and decides where row groups and files end.
//!
//! The size that rows will have in the output is not known until they are written. So it is
//! estimated from their size in the input, at the ratio that has been seen so far.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use icepress_parquet::FileMerger;

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::OpenInput;
use super::uploader::{Delivery, Uploader};
use crate::context::Progress;
use crate::data::write::{OutputColumn, WorkingMemory};
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;
use crate::spec::location;
use crate::spec::manifest::DataFile;
use crate::spec::parquet_types::Variants;
use crate::spec::partition::Partition;

/// The least input size that a row counts as, so that the size of a batch can be divided by it.
pub(super) const MIN_ROW_BYTES: f64 = 1e-3;

/// A file is ended when it has so many row groups, whatever its size. Parquet allows 32,767.
const MAX_ROW_GROUPS: usize = 32_000;

/// The least that an input byte is expected to take in the output.
const MIN_OUTPUT_RATIO: f64 = 0.01;

/// A row group whose column chunks are smaller than this on average is not ended only to free its
/// dictionaries and open pages. A wide table would get a footer as large as its data.
const MIN_CHUNK_BYTES: u64 = 64 << 10;

/// Writes data files, one after another.
pub(super) struct OutputWriter {
    rewriter: Arc<ChunkRewriter>,
    partition: Partition,
    uploader: Uploader,
    file: Option<OpenFile>,
    /// The size of the files that have ended.
    ended_files_bytes: u64,
    /// When sorting, the files that are still to be written, the open one among them.
    files_left: u64,
    /// The input bytes that have been appended.
    input_bytes_done: f64,
    /// The input bytes that are still to come.
    pub input_bytes_left: f64,
    /// What the inputs so far have shown of the table's writers. Each file follows it as it starts.
    pub variant_annotation: VariantAnnotation,
    /// The optional columns that each file stores as required, from the next that starts. This is
    /// `None` until that has been looked into.
    pub required_columns: Option<Vec<usize>>,
}

/// Whether variant columns carry Parquet's `VARIANT` annotation.
///
/// Some writers leave it off, and some readers then show other values. So it stays off for as long
/// as every input has it off. The states are in the order in which a pass can move through them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum VariantAnnotation {
    /// No input has stored a variant yet. A file that starts in this state has the annotation.
    Unknown,
    Off,
    On,
}

struct OpenFile {
    location: String,
    merger: FileMerger,
    rows: u64,
    /// The rows of the open row group.
    row_group_rows: u64,
}

impl OutputWriter {
    pub(super) fn new(rewriter: &Arc<ChunkRewriter>, partition: Partition) -> Self {
        Self {
            rewriter: rewriter.clone(),
            partition,
            uploader: Uploader::new(
                rewriter.context.store.clone(),
                rewriter.budget.upload_part_bytes(),
            ),
            file: None,
            ended_files_bytes: 0,
            files_left: 0,
            input_bytes_done: 0.0,
            input_bytes_left: 0.0,
            variant_annotation: VariantAnnotation::Unknown,
            required_columns: None,
        }
    }

    /// Makes the next files those of a partition that is to get so many input bytes. No file may be
    /// open.
    pub(super) fn start_partition(&mut self, partition: Partition, input_bytes: f64) {
        self.partition = partition;
        self.input_bytes_left = input_bytes;
        self.files_left = 0;
    }

    /// Notes that some input will not come after all.
    pub(super) fn skip_input_bytes(&mut self, bytes: u64) {
        self.input_bytes_left -= bytes as f64;
        self.rewriter.context.report(Progress::Advanced(bytes));
    }

    /// What [`OutputWriter::variant_annotation`] must be for this input's rows to be written too.
    pub(super) fn variant_annotation_with(&self, input: &OpenInput) -> VariantAnnotation {
        let variant_ids = &self.rewriter.layout.variant_ids;
        if !variant_ids.iter().any(|&id| input.reader.stores_field(id)) {
            return self.variant_annotation;
        }

        let is_off = input
            .reader
            .parquet()
            .is_some_and(|file| !file.marks_variants());
        let of_input = if is_off {
            VariantAnnotation::Off
        } else {
            VariantAnnotation::On
        };
        self.variant_annotation.max(of_input)
    }

    pub(super) fn has_open_file(&self) -> bool {
        self.file.is_some()
    }

    /// How many more rows of `row_bytes` each may join a batch that already has so many input bytes
    /// and rows. Memory allows it `max_bytes`.
    pub(super) fn room_in_batch(
        &self,
        row_bytes: f64,
        batch_bytes: f64,
        batch_rows: u64,
        max_bytes: u64,
    ) -> u64 {
        let bytes_free = self.batch_limit().min(max_bytes as f64) - batch_bytes;
        let by_size = (bytes_free / row_bytes).ceil().max(1.0) as u64;

        let row_group_rows = self.open_row_group_rows() + batch_rows;
        let by_count = self.rewriter.layout.row_group_rows - row_group_rows;
        by_size.min(by_count)
    }

    /// Adds a batch of so many rows and input bytes to the open row group, in a new file if none is
    /// open. `fill` adds the values to the columns, on a thread where it may block.
    pub(super) async fn append<T: Send + 'static>(
        &mut self,
        rows: u64,
        input_bytes: f64,
        fill: impl FnOnce(&ChunkRewriter, Vec<OutputColumn<'_>>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut file = match self.file.take() {
            Some(file) => file,
            None => self.start_file()?,
        };
        file.rows += rows;
        file.row_group_rows += rows;

        let rewriter = self.rewriter.clone();
        let (filled, file) = blocking(move || {
            let leaves = file.merger.columns_mut();
            let budget = rewriter.budget;
            let max_growth = if rewriter.measures_rows {
                u64::MAX
            } else {
                budget.max_batch_growth()
            };
            let memory = WorkingMemory::of(leaves, budget.working_bytes(), max_growth);

            let filled = fill(&rewriter, rewriter.layout.split(leaves, &memory));
            if memory.is_overrun() {
                rewriter.has_overrun.store(true, Ordering::Relaxed);
            }
            Ok((filled?, file))
        })
        .await?;
        self.file = Some(file);

        self.input_bytes_done += input_bytes;
        self.input_bytes_left -= input_bytes;
        let settings = &self.rewriter.settings;
        self.files_left = settings.steady_count(self.output_bytes_left(), self.files_left);

        let context = &self.rewriter.context;
        context.report(Progress::Advanced(input_bytes as u64));
        context.check_cancelled()?;
        Ok(filled)
    }

    /// Whether a row group of this size can come next as it is, without leaving a tiny row group or
    /// a small file behind.
    pub(super) fn can_copy_row_group(&self, bytes: u64) -> bool {
        let layout = &self.rewriter.layout;
        let open_rows = self.open_row_group_rows();
        if open_rows > 0 && layout.is_tiny(self.open_row_group_bytes(), open_rows) {
            return false;
        }

        let settings = &self.rewriter.settings;
        let can_start_new_file =
            self.open_file_bytes() >= settings.min_file_size && bytes <= settings.target_file_size;
        self.has_room_for(bytes) || can_start_new_file
    }

    /// Ends the open row group, and the file too if so many more bytes do not fit in it. Gives the
    /// file if it has ended.
    pub(super) async fn make_room_for(&mut self, bytes: u64) -> Result<Option<DataFile>> {
        if self.has_room_for(bytes) {
            self.end_row_group().await
        } else {
            self.end_file().await
        }
    }

    /// Ends the open row group if it is full. Gives the file if that has ended with it.
    pub(super) async fn end_row_group_if_full(&mut self) -> Result<Option<DataFile>> {
        if self.is_row_group_full() {
            self.end_row_group().await
        } else {
            Ok(None)
        }
    }

    /// Ends the open row group, unless it has no rows. If the file is then full, ends and gives it.
    pub(super) async fn end_row_group(&mut self) -> Result<Option<DataFile>> {
        let file_limit = self.file_limit();
        let Some(mut file) = self.file.take_if(|file| file.row_group_rows > 0) else {
            return Ok(None);
        };
        let mut file = blocking(move || {
            file.merger.end_row_group().map_err(Error::other)?;
            Ok(file)
        })
        .await?;
        file.row_group_rows = 0;

        // An estimate may have been too high, so only what is written decides.
        let nearly_the_limit = file_limit - file_limit / 16;
        let enough_bytes = nearly_the_limit.max(self.rewriter.settings.min_file_size);
        let is_file_full = file.merger.written_bytes() >= enough_bytes
            || file.merger.row_groups() >= MAX_ROW_GROUPS
            || self.is_footer_full(&file.merger);

        let file = self.file.insert(file);
        if is_file_full {
            return self.end_file().await;
        }
        let pieces = file.merger.take_output();
        self.uploader
            .send(&file.location, pieces, Delivery::MoreFollows)
            .await?;
        Ok(None)
    }

    /// Ends the open file and gives it, unless it has no rows.
    pub(super) async fn end_file(&mut self) -> Result<Option<DataFile>> {
        let Some(mut file) = self.file.take() else {
            return Ok(None);
        };
        if file.rows == 0 {
            return Ok(None);
        }

        let (summary, mut file) = blocking(move || {
            let summary = file.merger.finish().map_err(Error::other)?;
            Ok((summary, file))
        })
        .await?;
        let pieces = file.merger.take_output();
        self.uploader
            .send(&file.location, pieces, Delivery::EndsFile)
            .await?;

        self.ended_files_bytes += summary.bytes;
        self.files_left = self.files_left.saturating_sub(1);
        let layout = &self.rewriter.layout;
        Ok(Some(layout.describe(
            file.location,
            self.partition.clone(),
            &summary,
        )))
    }

    /// Waits until every file that has ended is stored.
    pub(super) async fn finish(&mut self) -> Result<()> {
        self.uploader.finish().await
    }

    /// Gives up the upload of the open file.
    pub(super) async fn abort(&mut self) {
        self.uploader.abort().await;
    }

    fn start_file(&self) -> Result<OpenFile> {
        let rewriter = &self.rewriter;
        let Partition { spec_id, values } = &self.partition;
        let location = rewriter.output_locations.claim(|stem| {
            let name = format!("{stem}.parquet");
            location::of_data(&rewriter.table, *spec_id, values, &name)
        })?;

        let variants = match self.variant_annotation {
            VariantAnnotation::Unknown | VariantAnnotation::On => Variants::Annotated,
            VariantAnnotation::Off => Variants::Unannotated,
        };
        let required_columns = self.required_columns.as_deref().unwrap_or_default();
        Ok(OpenFile {
            location,
            merger: rewriter.layout.start_file(variants, required_columns)?,
            rows: 0,
            row_group_rows: 0,
        })
    }

    fn is_row_group_full(&self) -> bool {
        let Some(file) = &self.file else {
            return false;
        };
        let layout = &self.rewriter.layout;
        file.merger.open_bytes() >= self.row_group_limit()
            || file.row_group_rows >= layout.row_group_rows
            || layout.is_bulky(&file.merger)
            || layout.has_many_values(file.merger.open_bytes(), file.row_group_rows)
            || self.takes_too_much_memory(&file.merger)
    }

    /// Whether one more row group could make a footer that this budget would refuse to read.
    fn is_footer_full(&self, file: &FileMerger) -> bool {
        let of_one_row_group = file.footer_memory() / file.row_groups().max(1) as u64;
        // The rest is for the schema.
        file.footer_memory() + of_one_row_group > self.rewriter.budget.footer_bytes() / 4 * 3
    }

    fn takes_too_much_memory(&self, file: &FileMerger) -> bool {
        let leaf_count = self.rewriter.layout.schema.num_columns() as u64;
        let mut memory = file.memory();
        if file.open_bytes() < leaf_count * MIN_CHUNK_BYTES {
            memory -= file.working_memory();
        }
        memory >= self.rewriter.budget.row_group_memory()
    }

    /// Whether the open file can take so many more bytes. It may pass its limit by an eighth, but
    /// stays a sixteenth below the largest size that the settings allow.
    fn has_room_for(&self, bytes: u64) -> bool {
        let limit = self.file_limit();
        let stretched_limit = limit.saturating_add(limit / 8);
        let nearly_the_maximum = self.rewriter.settings.max_file_size / 16 * 15;
        self.open_file_bytes() + bytes <= stretched_limit.min(nearly_the_maximum)
    }

    fn open_row_group_rows(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.row_group_rows)
    }

    fn open_row_group_bytes(&self) -> u64 {
        self.file
            .as_ref()
            .map_or(0, |file| file.merger.open_bytes())
    }

    /// The size of the open file's finished row groups.
    fn ended_row_groups_bytes(&self) -> u64 {
        self.file
            .as_ref()
            .map_or(0, |file| file.merger.written_bytes())
    }

    /// The size of the open file so far, with its open row group.
    fn open_file_bytes(&self) -> u64 {
        self.ended_row_groups_bytes() + self.open_row_group_bytes()
    }

    /// The output bytes for each byte of input, once any input has been appended.
    fn output_ratio(&self) -> Option<f64> {
        if self.input_bytes_done > 0.0 {
            let output_bytes = self.ended_files_bytes + self.open_file_bytes();
            Some((output_bytes as f64 / self.input_bytes_done).max(MIN_OUTPUT_RATIO))
        } else {
            None
        }
    }

    /// The size that the open file and all after it are expected to have.
    fn output_bytes_left(&self) -> u64 {
        let still_to_come = self.input_bytes_left * self.output_ratio().unwrap_or(1.0);
        self.open_file_bytes() + still_to_come as u64
    }

    /// The size that the open file should reach.
    fn file_limit(&self) -> u64 {
        let settings = &self.rewriter.settings;
        let bytes_left = self.output_bytes_left();
        if settings.order.is_none() {
            return settings.output_size(bytes_left);
        }

        // Sorted files are of even size, and the last takes whatever remains.
        match settings.steady_count(bytes_left, self.files_left) {
            1 => settings.max_file_size,
            count => bytes_left / count,
        }
    }

    /// The size that the open row group should reach.
    fn row_group_limit(&self) -> u64 {
        let room_in_file = self
            .file_limit()
            .saturating_sub(self.ended_row_groups_bytes());
        room_in_file.min(self.rewriter.layout.row_group_bytes)
    }

    /// The input bytes for one batch. Near the end of a row group the batches get smaller.
    fn batch_limit(&self) -> f64 {
        let rewriter = &self.rewriter;
        let target_file_size = rewriter.settings.target_file_size;
        let whole_row_group = rewriter.layout.row_group_bytes.min(target_file_size) as f64;
        let room = self
            .row_group_limit()
            .saturating_sub(self.open_row_group_bytes()) as f64;

        match self.output_ratio() {
            Some(ratio) => {
                let output_bytes = (room / 2.0).max(whole_row_group / 32.0);
                output_bytes / ratio
            }
            // The first batch is a small one, which shows the ratio.
            None => whole_row_group / 16.0,
        }
    }
}
