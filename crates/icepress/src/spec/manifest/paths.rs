//! Reads only the paths and sizes in a manifest. That is quick, and needs nothing from the table.

use super::entry::{Content, Status};
use super::field_ids::{data_file, manifest_entry};
use super::manifest_file::ManifestFile;
use super::names;
use super::read::{check_entry_memory, require_field};
use crate::runtime::error::{Error, Result};
use crate::spec::avro::{ContainerReader, Decoder, Field};

/// The file of an entry that is not marked deleted.
#[derive(Default)]
pub(crate) struct LiveFile {
    pub path: String,
    pub bytes: u64,
    pub holds_deletes: bool,
}

/// The files of every entry that is not marked deleted.
pub(crate) fn live_files(listed: &ManifestFile, content: &[u8]) -> Result<Vec<LiveFile>> {
    let container = ContainerReader::open(content)?;
    let schema = names::with_ids(container.schema()?, names::OF_ENTRY);
    let entry_fields = schema.fields()?;
    require_field(entry_fields, manifest_entry::STATUS)?;
    let file_fields = require_field(entry_fields, manifest_entry::DATA_FILE)?.fields()?;
    require_field(file_fields, data_file::FILE_PATH)?;

    let mut files = Vec::new();
    let mut memory = 0;
    container.for_each(|decoder| {
        if let Some(file) = read_entry(decoder, entry_fields)? {
            memory += (size_of::<LiveFile>() + file.path.len()) as u64;
            files.push(file);
        }
        check_entry_memory(memory)
    })?;
    listed.check_whole(content.len(), files.len())?;
    Ok(files)
}

/// Reads an entry, and gives its file unless the entry is marked deleted.
fn read_entry(decoder: &mut Decoder<'_>, fields: &[Field]) -> Result<Option<LiveFile>> {
    let mut file = LiveFile::default();
    let mut is_deleted = false;
    for Field { id, node, .. } in fields {
        match *id {
            Some(manifest_entry::STATUS) => {
                is_deleted = decoder.long(node)? == Some(Status::Deleted as i64);
            }
            Some(manifest_entry::DATA_FILE) => {
                let file_fields = decoder.branch(node)?.fields()?;
                read_file(decoder, file_fields, &mut file)?;
            }
            _ => decoder.skip(node)?,
        }
    }
    Ok(if is_deleted { None } else { Some(file) })
}

fn read_file(decoder: &mut Decoder<'_>, fields: &[Field], file: &mut LiveFile) -> Result<()> {
    for Field { id, node, .. } in fields {
        match *id {
            Some(data_file::FILE_PATH) => {
                let path = decoder.text(node)?;
                file.path = path.ok_or_else(|| Error::corrupt("an entry has no path"))?;
            }
            Some(data_file::FILE_SIZE_IN_BYTES) => {
                let size = decoder.long(node)?.unwrap_or(0);
                file.bytes = size.max(0) as u64;
            }
            Some(data_file::CONTENT) => {
                let content = decoder.long(node)?;
                file.holds_deletes = content.is_some_and(|code| code != Content::Data as i64);
            }
            _ => decoder.skip(node)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::error::ErrorKind;
    use crate::spec::manifest::fixtures::{entry, table, without_blocks, write_manifest};

    #[test]
    fn added_and_existing_files_are_live_and_deleted_ones_are_not() {
        let entries = [
            entry(Status::Added, "a", 10),
            entry(Status::Deleted, "b", 10),
            entry(Status::Existing, "c", 10),
        ];
        for version in 1..=3 {
            let (content, listed) = write_manifest(&table(version), &entries);

            let files = live_files(&listed, &content).unwrap();

            let paths: Vec<_> = files.iter().map(|file| file.path.as_str()).collect();
            assert_eq!(paths, ["a", "c"]);
            assert_eq!(files[0].bytes, 100);
            assert!(!files[0].holds_deletes);
        }
    }

    #[test]
    fn a_delete_file_is_told_from_a_data_file() {
        let mut deletes = entry(Status::Added, "a", 10);
        deletes.file.content = Content::EqualityDeletes;
        let (content, listed) = write_manifest(&table(2), &[deletes]);

        assert!(live_files(&listed, &content).unwrap()[0].holds_deletes);
    }

    #[test]
    fn a_manifest_that_was_cut_between_blocks_is_not_taken_to_be_empty() {
        let (content, listed) = write_manifest(&table(2), &[entry(Status::Added, "a", 10)]);

        let error = live_files(&listed, without_blocks(&content)).err().unwrap();

        assert_eq!(error.kind(), ErrorKind::Corrupt);
    }
}
