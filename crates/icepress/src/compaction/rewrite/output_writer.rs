//! Writes the files of one pass, and decides where row groups and files end.

use std::sync::Arc;

use icepress_parquet::{ColumnMerger, FileMerger};

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::OpenInput;
use super::uploader::Uploader;
use crate::context::Progress;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;
use crate::spec::location;
use crate::spec::manifest::DataFile;
use crate::spec::partition::Partition;

const MAX_ROW_GROUPS: usize = 32_000;

/// Sizes of output are estimated from those of input, at the ratio seen so far.
pub(super) struct Files {
    job: Arc<ChunkRewriter>,
    partition: Partition,
    uploader: Uploader,
    file: Option<OpenFile>,
    /// The size of the files that have ended.
    ended_bytes: u64,
    /// When sorting, the files that are still to be written, the open one among them.
    files_left: u64,
    /// Input bytes that have been merged, and that are still to come.
    merged_bytes: f64,
    pub expected_bytes: f64,
    /// Whether variants get Parquet's annotation, once an input has shown what the table's writers do.
    pub marks_variants: Option<bool>,
    /// The optional columns that files started from now on store as required, once that has been looked into.
    pub required: Option<Vec<usize>>,
}

struct OpenFile {
    location: String,
    merger: FileMerger,
    rows: u64,
    row_group_rows: u64,
}

impl Files {
    pub(super) fn new(job: &Arc<ChunkRewriter>, partition: Partition) -> Self {
        Self {
            job: job.clone(),
            partition,
            uploader: Uploader::new(job.context.store.clone()),
            file: None,
            ended_bytes: 0,
            files_left: 0,
            merged_bytes: 0.0,
            expected_bytes: 0.0,
            marks_variants: None,
            required: None,
        }
    }

    /// Notes that some input will not come after all.
    pub(super) fn expect_less(&mut self, bytes: u64) {
        self.expected_bytes -= bytes as f64;
        self.job.context.report(Progress::Advanced(bytes));
    }

    /// What [`Files::marks_variants`] must be for an input's rows too. Some writers leave the annotation
    /// off, and some readers then show other values. It stays off for as long as every input has it off.
    pub(super) fn variant_style_with(&self, input: &OpenInput) -> Option<bool> {
        let has_variants = self
            .job
            .layout
            .variant_ids
            .iter()
            .any(|&id| input.reader.stores_field(id));
        self.marks_variants.max(has_variants.then(|| {
            input
                .reader
                .parquet()
                .is_none_or(|file| file.marks_variants())
        }))
    }

    pub(super) fn has_open_file(&self) -> bool {
        self.file.is_some()
    }

    /// How many more rows of this size a batch may take that has so many input bytes and rows.
    pub(super) fn room_in_batch(&self, row_bytes: f64, bytes: f64, rows: u64) -> u64 {
        let row_group_rows = self.file.as_ref().map_or(0, |file| file.row_group_rows) + rows;
        let by_size = ((self.batch_limit() - bytes) / row_bytes).ceil().max(1.0) as u64;
        by_size.min(self.job.layout.row_group_rows - row_group_rows)
    }

    /// Has `fill` add a batch of so many rows and input bytes to the leaves, where it may block.
    pub(super) async fn append<T: Send + 'static>(
        &mut self,
        rows: u64,
        bytes: f64,
        fill: impl FnOnce(&ChunkRewriter, &mut [ColumnMerger]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, mut file) = (
            self.job.clone(),
            self.file.take().map_or_else(|| self.start_file(), Ok)?,
        );
        file.rows += rows;
        file.row_group_rows += rows;
        let (filled, file) =
            blocking(move || Ok((fill(&job, file.merger.columns_mut())?, file))).await?;
        self.file = Some(file);
        self.merged_bytes += bytes;
        self.expected_bytes -= bytes;
        self.files_left = self
            .job
            .settings
            .steady_count(self.bytes_left(), self.files_left);
        self.job.context.report(Progress::Advanced(bytes as u64));
        self.job.context.check_cancelled().map(|()| filled)
    }

    /// Whether a row group of this size can come next as it is, without leaving a tiny one or a small file behind.
    pub(super) fn can_take_whole(&self, bytes: u64) -> bool {
        let ((written, open), job) = (self.file_bytes(), &self.job);
        let open_rows = self.file.as_ref().map_or(0, |file| file.row_group_rows);
        let can_end_file =
            written + open >= job.settings.min_file_size && bytes <= job.settings.target_file_size;
        (open_rows == 0 || !job.layout.is_tiny(open, open_rows))
            && (self.has_room_for(bytes) || can_end_file)
    }

    /// Ends the open row group, and the file too if so many more bytes do not fit. Gives it if so.
    pub(super) async fn make_room_for(&mut self, bytes: u64) -> Result<Option<DataFile>> {
        if self.has_room_for(bytes) {
            self.end_row_group().await
        } else {
            self.end_file().await
        }
    }

    /// Gives the file, if that was full too.
    pub(super) async fn end_what_is_full(&mut self) -> Result<Option<DataFile>> {
        let is_full = |file: &OpenFile| {
            file.merger.open_bytes() >= self.row_group_limit()
                || file.row_group_rows >= self.job.layout.row_group_rows
                || self.job.layout.is_bulky(&file.merger)
                || file.merger.memory() >= self.job.budget.row_group_memory()
        };
        if self.file.as_ref().is_some_and(is_full) {
            self.end_row_group().await
        } else {
            Ok(None)
        }
    }

    /// Gives the file, if that is then full.
    pub(super) async fn end_row_group(&mut self) -> Result<Option<DataFile>> {
        let (file_limit, job) = (self.file_limit(), &self.job);
        let Some(mut file) = self.file.take_if(|file| file.row_group_rows > 0) else {
            return Ok(None);
        };
        let mut file = blocking(move || {
            file.merger
                .end_row_group()
                .map(|()| file)
                .map_err(Error::other)
        })
        .await?;
        file.row_group_rows = 0;
        // An estimate may have been too high, so only what is written decides.
        let enough = (file_limit - file_limit / 16).max(job.settings.min_file_size);
        let is_done =
            file.merger.written_bytes() >= enough || file.merger.row_groups() >= MAX_ROW_GROUPS;
        let file = self.file.insert(file);
        if is_done {
            return self.end_file().await;
        }
        self.uploader
            .send(&file.location, file.merger.take_output(), false)
            .await
            .map(|()| None)
    }

    /// Gives the open file, unless it has no rows.
    pub(super) async fn end_file(&mut self) -> Result<Option<DataFile>> {
        let Some(mut file) = self.file.take().filter(|file| file.rows > 0) else {
            return Ok(None);
        };
        let (summary, mut file) = blocking(move || {
            file.merger
                .finish()
                .map(|summary| (summary, file))
                .map_err(Error::other)
        })
        .await?;
        self.uploader
            .send(&file.location, file.merger.take_output(), true)
            .await?;
        self.ended_bytes += summary.bytes;
        self.files_left = self.files_left.saturating_sub(1);
        Ok(Some(self.job.layout.describe(
            file.location,
            self.partition.clone(),
            &summary,
        )))
    }

    /// Waits until every file that has ended is stored.
    pub(super) async fn finish(&mut self) -> Result<()> {
        self.uploader.finish().await
    }

    pub(super) async fn abort(&mut self) {
        self.uploader.abort().await;
    }

    fn start_file(&self) -> Result<OpenFile> {
        let (Partition { spec_id, values }, job) = (&self.partition, &self.job);
        let location = job.claim(|stem| {
            location::of_data(&job.table, *spec_id, values, &format!("{stem}.parquet"))
        })?;
        let merger = job.layout.start_file(
            self.marks_variants != Some(false),
            self.required.as_deref().unwrap_or_default(),
        )?;
        Ok(OpenFile {
            location,
            merger,
            rows: 0,
            row_group_rows: 0,
        })
    }

    fn has_room_for(&self, bytes: u64) -> bool {
        let ((written, open), limit) = (self.file_bytes(), self.file_limit());
        written + open + bytes
            <= limit
                .saturating_add(limit / 8)
                .min(self.job.settings.max_file_size / 16 * 15)
    }

    /// The bytes of the open file's finished row groups, and of its open one.
    fn file_bytes(&self) -> (u64, u64) {
        self.file.as_ref().map_or((0, 0), |file| {
            (file.merger.written_bytes(), file.merger.open_bytes())
        })
    }

    /// Output bytes for each byte of input.
    fn ratio(&self) -> Option<f64> {
        let (written, open) = self.file_bytes();
        (self.merged_bytes > 0.0)
            .then(|| ((self.ended_bytes + written + open) as f64 / self.merged_bytes).max(0.01))
    }

    /// The size that the open file and all after it are expected to have.
    fn bytes_left(&self) -> u64 {
        let (written, open) = self.file_bytes();
        written + open + (self.expected_bytes * self.ratio().unwrap_or(1.0)) as u64
    }

    /// The size that the open file should reach.
    fn file_limit(&self) -> u64 {
        let (settings, bytes) = (&self.job.settings, self.bytes_left());
        match settings.steady_count(bytes, self.files_left) {
            _ if settings.order.is_none() => settings.output_size(bytes),
            1 => settings.max_file_size,
            count => bytes / count,
        }
    }

    /// The size that the open row group should reach.
    fn row_group_limit(&self) -> u64 {
        self.job
            .layout
            .row_group_bytes
            .min(self.file_limit().saturating_sub(self.file_bytes().0))
    }

    /// The input bytes for one batch. Near the end of a row group the steps get shorter.
    fn batch_limit(&self) -> f64 {
        let whole = self
            .job
            .layout
            .row_group_bytes
            .min(self.job.settings.target_file_size) as f64;
        let room = self.row_group_limit().saturating_sub(self.file_bytes().1) as f64;
        let step = self
            .ratio()
            .map_or(whole / 16.0, |ratio| (room / 2.0).max(whole / 32.0) / ratio);
        step.min(self.job.budget.batch_bytes() as f64)
    }
}
