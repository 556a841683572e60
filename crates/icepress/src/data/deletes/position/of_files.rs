//! Gathers the positions that are deleted from each of several data files.

use std::collections::HashMap;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::reader::PositionReader;
use crate::context::Context;
use crate::data::deletes::index::DeleteIndex;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, DataFile, ManifestEntry};

/// For each data file, the rows that position deletes and deletion vectors remove. Of the index's
/// delete files, only those are read that `is_wanted` accepts.
pub(crate) async fn of_each(
    context: &Context,
    table: &Arc<TableConfig>,
    index: &DeleteIndex,
    data: &[&ManifestEntry],
    is_wanted: impl Fn(&DataFile) -> bool,
) -> Result<Vec<RoaringTreemap>> {
    let mut positions = vec![RoaringTreemap::new(); data.len()];

    let is_to_read = |file: &DataFile| file.content == Content::PositionDeletes && is_wanted(file);
    let delete_numbers: Vec<usize> = (0..index.entries.len())
        .filter(|&number| is_to_read(&index.entries[number].file))
        .collect();
    if delete_numbers.is_empty() {
        return Ok(positions);
    }

    let mut places_by_path = HashMap::with_capacity(data.len());
    for (place, entry) in data.iter().enumerate() {
        places_by_path.insert(entry.file.path.as_str(), place);
    }
    let wanted_paths = places_by_path.keys().map(|&path| path.to_owned()).collect();
    let reader = PositionReader::new(context, table.clone(), wanted_paths)?;
    let mut contents = reader.read_all(
        delete_numbers
            .iter()
            .map(|&number| &index.entries[number].file),
    );

    for delete_number in delete_numbers {
        context.check_cancelled()?;
        let rows_by_path = contents.next().await?.unwrap_or_default();
        for (path, rows) in rows_by_path {
            if let Some(&place) = places_by_path.get(path.as_str())
                && index.is_positional_for(delete_number, data[place])
            {
                positions[place] |= rows;
            }
        }
    }
    Ok(positions)
}
