//! Fetches a file, or the end of a large one, and opens it for reading.

use std::sync::Arc;

use iceberg::spec::Transform;

use super::format::FileFormat;
use super::parquet::{check_footer_memory, fetch_footer};
use super::project::Constants;
use super::reader::{FetchedFile, FileReader};
use super::source::Source;
use super::stored_column::ColumnResolver;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, DataFile};
use crate::store::Store;

/// Opens a table's files.
#[derive(Clone)]
pub(crate) struct Opener {
    pub store: Arc<dyn Store>,
    pub table: Arc<TableConfig>,
    pub resolver: Arc<ColumnResolver>,
    /// A file up to this size is fetched whole, with one request. Of a larger one, about this much
    /// is held.
    pub whole_file_bytes: u64,
    /// A Parquet file is refused if its footer would take more memory than this.
    pub footer_memory: u64,
}

impl Opener {
    /// Opens a file, and runs `work` on it where it may block. Any error names the file.
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        file: &DataFile,
        work: impl FnOnce(Arc<FileReader>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.open_and_run(file, work)
            .await
            .map_err(|error| error.in_file(&file.path))
    }

    async fn open_and_run<T: Send + 'static>(
        &self,
        file: &DataFile,
        work: impl FnOnce(Arc<FileReader>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let fetched = self.fetch(file).await?;
        let resolver = self.resolver.clone();
        let constants = self.constants(file)?;

        blocking(move || {
            let source = fetched.source.clone();
            FileReader::open(fetched, resolver, constants)
                .and_then(|reader| work(Arc::new(reader)))
                .map_err(|error| source.store_error().unwrap_or(error))
        })
        .await
    }

    /// Fetches all of a small file, or the end of a large one.
    async fn fetch(&self, file: &DataFile) -> Result<FetchedFile> {
        let Some(format) = FileFormat::of(file) else {
            return Err(Error::unsupported(format!(
                "icepress cannot read the format {}",
                file.format
            )));
        };

        let (tail, size) = if file.bytes() <= self.whole_file_bytes {
            let content = self.store.get(&file.path).await?;
            let size = content.len() as u64;
            (content, size)
        } else {
            fetch_footer(self.store.as_ref(), &file.path).await?
        };
        check_size(file, size)?;
        if matches!(format, FileFormat::Parquet) {
            check_footer_memory(&tail, self.footer_memory)?;
        }

        let is_whole = tail.len() as u64 == size;
        let source = if is_whole {
            Source::Held(0, tail.clone())
        } else {
            Source::remote(self.store.clone(), &file.path, size, self.whole_file_bytes)
        };
        Ok(FetchedFile {
            path: file.path.clone(),
            format,
            size,
            tail,
            source,
        })
    }

    /// The values of a data file's identity partitions. A delete file has none.
    fn constants(&self, file: &DataFile) -> Result<Constants> {
        let spec = self.table.spec(file.partition.spec_id)?;
        let mut constants = Constants::new();
        if file.content != Content::Data {
            return Ok(constants);
        }

        for (field, value) in spec.fields.iter().zip(&file.partition.values) {
            if field.transform() == Transform::Identity
                && let Some(source_id) = field.source_id()
            {
                constants.insert(source_id, value.clone());
            }
        }
        Ok(constants)
    }
}

/// Fails if the size of a file in the store is not what its manifest says.
fn check_size(file: &DataFile, size: u64) -> Result<()> {
    if size == file.bytes() {
        return Ok(());
    }
    let fault = if size < file.bytes() {
        "is truncated"
    } else {
        "has changed"
    };
    Err(Error::corrupt(format!(
        "the file {fault}: it has {size} bytes, and its manifest says {}",
        file.size
    )))
}
