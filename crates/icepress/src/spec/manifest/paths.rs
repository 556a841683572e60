//! Reads only the paths in a manifest. That is quick, and needs nothing from the table.

use super::manifest_file::ManifestFile;
use super::names;
use super::read::find;
use crate::runtime::error::{Error, Result};
use crate::spec::avro::{ContainerReader, Field};

#[derive(Default)]
pub(crate) struct LiveFile {
    pub path: String,
    pub bytes: u64,
    pub holds_deletes: bool,
}

/// The files of every entry that is not marked deleted.
pub(crate) fn live_files(listed: &ManifestFile, content: &[u8]) -> Result<Vec<LiveFile>> {
    let container = ContainerReader::open(content)?;
    let schema = names::OF_ENTRY.complete(container.schema()?);
    find(schema.fields()?, 0)?;
    find(find(schema.fields()?, 2)?.fields()?, 100)?;
    let mut files = Vec::new();
    container.for_each(|decoder| {
        let (mut file, mut is_deleted) = (LiveFile::default(), false);
        for Field { id, node, .. } in schema.fields()? {
            match id {
                Some(0) => is_deleted = decoder.long(node)? == Some(2),
                Some(2) => {
                    for Field { id, node, .. } in decoder.branch(node)?.fields()? {
                        match id {
                            Some(100) => {
                                file.path = decoder
                                    .text(node)?
                                    .ok_or_else(|| Error::corrupt("an entry has no path"))?
                            }
                            Some(104) => {
                                file.bytes = decoder.long(node)?.unwrap_or(0).max(0) as u64
                            }
                            Some(134) => file.holds_deletes = decoder.long(node)?.unwrap_or(0) != 0,
                            _ => decoder.skip(node)?,
                        }
                    }
                }
                _ => decoder.skip(node)?,
            }
        }
        files.extend((!is_deleted).then_some(file));
        Ok(())
    })?;
    listed.check_whole(content.len(), files.len())?;
    Ok(files)
}
