//! Tells from a few pages of one file whether the cold codec pays.

use std::cmp::Reverse;
use std::sync::Arc;

use icepress_parquet::recompressed_share;
use parquet::basic::Compression;

use crate::cleanup::Work;
use crate::compaction::model::{Kept, Purpose, WHOLE_FETCH_FOR_KEYS_BYTES};
use crate::data::read::{FileReader, Opener};
use crate::data::write::data_file_options;
use crate::runtime::error::{OrCorrupt, Result};
use crate::spec::manifest::DataFile;

/// Recompression pays if it leaves no more than this share of the bytes.
const MAX_SHARE: f64 = 0.9;

/// The sample is the first pages of this many of the largest column chunks of one row group.
const SAMPLED_CHUNKS: usize = 16;
const SAMPLED_BYTES_PER_CHUNK: usize = 2 << 20;

/// The storage class of a file, if that charges for retrieval and the options keep off such files.
pub(super) async fn charging_class(work: &Work<'_>, file: &DataFile) -> Result<Option<String>> {
    if work.options.read_cold_files == Some(true) {
        return Ok(None);
    }
    let paths = [file.path.clone()];
    let mut classes = work.context.store.cold_classes(&paths).await?;
    Ok(classes.pop().flatten())
}

/// Whether a Parquet file would shrink enough. One that cannot be read would not.
pub(super) async fn pays(work: &Work<'_>, purpose: &Purpose, file: &DataFile) -> Result<bool> {
    let mut config = work.table.config.for_writing();
    purpose.adjust(&mut config);
    let codec = data_file_options(&config)?.compression;

    let opener = Opener {
        whole_file_bytes: WHOLE_FETCH_FOR_KEYS_BYTES,
        ..work.opener()?
    };
    match opener.with(file, move |it| share_left(&it, codec)).await {
        Ok(share) => Ok(share <= MAX_SHARE),
        Err(error) if Kept::because_of(&error).is_some() => Ok(false),
        Err(error) => Err(error),
    }
}

/// The share of the sampled column chunks' bytes that would be left. The call blocks.
fn share_left(reader: &FileReader, codec: Compression) -> Result<f64> {
    let Some(file) = reader.parquet() else {
        return Ok(1.0);
    };
    let Some(group) = file.row_groups.first() else {
        return Ok(1.0);
    };
    let mut chunks: Vec<_> = file.group(group).columns().iter().collect();
    chunks.sort_by_key(|chunk| Reverse(chunk.compressed_size()));

    let source = Arc::new(reader.source.clone());
    let mut stored_bytes = 0.0;
    let mut new_bytes = 0.0;
    for chunk in chunks.into_iter().take(SAMPLED_CHUNKS) {
        let share = recompressed_share(source.clone(), chunk, codec, SAMPLED_BYTES_PER_CHUNK);
        stored_bytes += chunk.compressed_size() as f64;
        new_bytes += chunk.compressed_size() as f64 * share.or_corrupt()?;
    }
    Ok(new_bytes / stored_bytes)
}
