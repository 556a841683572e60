//! Reads a manifest, and fills in what its entries inherit from the manifest list.

use std::sync::Arc;

use super::entry::{ById, Content, DataFile, ManifestEntry, Metrics, NullFreeColumns, Status};
use super::field_ids::{data_file, manifest_entry};
use super::manifest_file::{Counts, ManifestFile};
use super::names;
use super::partition::{FieldMatch, PartitionReader};
use super::schema::UnknownFields;
use crate::runtime::error::{Error, Result};
use crate::runtime::limits::{MAX_MANIFEST_MEMORY, check};
use crate::spec::avro::{ContainerReader, Decoder, Field, Node};
use crate::spec::config::{PartitionSpec, TableConfig};
use crate::spec::value::Value;

/// A file of this size or more keeps all of its NaN counts under any projection. Only a file that
/// is known to have no NaN can have its floats copied.
const COPYABLE_FILE_BYTES: i64 = 1 << 20;

/// The most entries for which room is made on the word of the manifest list alone.
const MAX_RESERVED_ENTRIES: i64 = 10_000;

const REQUIRED_FILE_FIELDS: [i32; 4] = [
    data_file::FILE_PATH,
    data_file::FILE_FORMAT,
    data_file::RECORD_COUNT,
    data_file::FILE_SIZE_IN_BYTES,
];

/// A manifest that has been read.
pub(crate) struct Manifest {
    /// The entries that are not marked deleted.
    pub entries: Vec<ManifestEntry>,
    /// The counts of all entries, deleted ones too.
    pub counts: Counts,
    pub unknown: UnknownFields,
}

/// How much of each entry's metrics to keep. Metrics are most of an entry's size.
#[derive(Clone, Debug)]
pub(crate) enum MetricsProjection {
    Everything,
    /// The sizes, counts and bounds of these columns alone, and all the NaN counts of a large file.
    /// Split offsets are left out. Of the other null counts, only which are zero is kept.
    Columns(Arc<[i32]>),
}

/// A manifest whose entries have not been decoded yet.
pub(crate) struct OpenManifest<'a> {
    table: &'a TableConfig,
    listed: &'a ManifestFile,
    container: ContainerReader<'a>,
    content_bytes: usize,
    schema: Node,
    field_match: FieldMatch,
    pub unknown: UnknownFields,
}

impl<'a> OpenManifest<'a> {
    /// Reads the header of a manifest of any format version. `listed` is its record in the manifest
    /// list.
    pub(crate) fn new(
        table: &'a TableConfig,
        listed: &'a ManifestFile,
        content: &'a [u8],
    ) -> Result<Self> {
        let container = ContainerReader::open(content)?;
        let schema = container.schema()?;
        let field_match = if names::has_ids(&schema) {
            FieldMatch::ById
        } else {
            FieldMatch::ByName
        };
        let schema = names::with_ids(schema, names::OF_ENTRY);

        let entry_fields = schema.fields()?;
        let file_fields = require_field(entry_fields, manifest_entry::DATA_FILE)?.fields()?;
        for id in REQUIRED_FILE_FIELDS {
            require_field(file_fields, id)?;
        }
        require_field(entry_fields, manifest_entry::STATUS)?;

        let unknown = UnknownFields {
            in_entry: names::unknown_fields(entry_fields, names::OF_ENTRY),
            in_file: names::unknown_fields(file_fields, names::OF_DATA_FILE),
        };
        Ok(Self {
            table,
            listed,
            container,
            content_bytes: content.len(),
            schema,
            field_match,
            unknown,
        })
    }

    /// Decodes one entry at a time, and hands those that are not marked deleted to `visit`. Returns
    /// the counts of all. What `visit` has made is of no use if this fails, even at its very end.
    pub(crate) fn for_each_live(
        &self,
        projection: &MetricsProjection,
        mut visit: impl FnMut(ManifestEntry) -> Result<()>,
    ) -> Result<Counts> {
        let entry_fields = self.schema.fields()?;
        let file_fields = require_field(entry_fields, manifest_entry::DATA_FILE)?.fields()?;
        let spec = self.table.spec(self.listed.spec_id)?;
        let partition_fields = stored_partition_fields(file_fields, spec)?;
        let mut reader = EntryReader {
            listed: self.listed,
            projection,
            partition: PartitionReader::new(self.table, spec, partition_fields, self.field_match)?,
            next_row_id: self.listed.first_row_id,
        };

        let mut counts = Counts::default();
        let mut live_entries = 0;
        self.container.for_each(|decoder| {
            let entry = reader.read(decoder, entry_fields)?;
            counts.add(&entry);
            if entry.status == Status::Deleted {
                return Ok(());
            }
            live_entries += 1;
            visit(entry)
        })?;
        self.listed.check_whole(self.content_bytes, live_entries)?;
        Ok(counts)
    }
}

impl Manifest {
    /// Decodes a manifest of any format version. `listed` is its record in the manifest list.
    pub(crate) fn parse(
        table: &TableConfig,
        listed: &ManifestFile,
        content: &[u8],
        projection: &MetricsProjection,
    ) -> Result<Self> {
        let manifest = OpenManifest::new(table, listed, content)?;

        let listed_files = listed.counts.map_or(0, |counts| counts.live_files());
        let mut entries = Vec::with_capacity(listed_files.clamp(0, MAX_RESERVED_ENTRIES) as usize);
        let mut memory = 0;
        let counts = manifest.for_each_live(projection, |entry| {
            memory += entry.memory();
            entries.push(entry);
            check_entry_memory(memory)
        })?;

        Ok(Self {
            entries,
            counts,
            unknown: manifest.unknown,
        })
    }

    /// The declarations of the fields that icepress does not know, as text. Manifests for which it
    /// is equal can have their entries written side by side.
    pub(crate) fn unknown_fields(&self) -> String {
        self.unknown.declarations()
    }
}

/// Fails if what has been kept of one manifest's entries takes too much memory.
pub(super) fn check_entry_memory(bytes: u64) -> Result<()> {
    check("the memory for its entries", bytes, MAX_MANIFEST_MEMORY)
}

/// The type of a field without which an Avro file is not a manifest.
pub(super) fn require_field(fields: &[Field], id: i32) -> Result<&Node> {
    match fields.iter().find(|field| field.id == Some(id)) {
        Some(field) => Ok(&field.node),
        None => Err(Error::corrupt(format!(
            "not a manifest: it lacks field {id}"
        ))),
    }
}

/// The fields of the stored partition record, which may be absent if the spec has no fields.
fn stored_partition_fields<'a>(
    file_fields: &'a [Field],
    spec: &PartitionSpec,
) -> Result<&'a [Field]> {
    let stored = require_field(file_fields, data_file::PARTITION).and_then(Node::fields);
    if spec.fields.is_empty() {
        Ok(stored.unwrap_or(&[]))
    } else {
        stored
    }
}

/// Reads the entries of one manifest, in order.
struct EntryReader<'a> {
    listed: &'a ManifestFile,
    projection: &'a MetricsProjection,
    partition: PartitionReader,
    /// The first row id that the next data file without one inherits.
    next_row_id: Option<i64>,
}

impl EntryReader<'_> {
    fn read(&mut self, decoder: &mut Decoder<'_>, fields: &[Field]) -> Result<ManifestEntry> {
        let mut entry = self.decode_entry(decoder, fields)?;
        self.inherit_sequence_numbers(&mut entry);
        if entry.status != Status::Deleted {
            self.check_live_entry(&entry)?;
            self.inherit_first_row_id(&mut entry.file);
        }
        Ok(entry)
    }

    /// Gives the manifest's sequence number to an added entry that has none. A manifest from
    /// version 1 has the sequence number 0, and gives that to entries of every status.
    fn inherit_sequence_numbers(&self, entry: &mut ManifestEntry) {
        let inherited = self.listed.sequence_number;
        if entry.status == Status::Added || inherited == 0 {
            entry.sequence_number.get_or_insert(inherited);
            entry.file_sequence_number.get_or_insert(inherited);
        }
    }

    fn check_live_entry(&self, entry: &ManifestEntry) -> Result<()> {
        let path = &entry.file.path;
        if entry.sequence_number.is_none() {
            return Err(Error::corrupt(format!(
                "the entry of {path} has no sequence number"
            )));
        }
        let is_delete_file = entry.file.content != Content::Data;
        if is_delete_file != self.listed.holds_deletes {
            return Err(Error::corrupt(format!(
                "{path} is in a manifest of the other kind of content"
            )));
        }
        Ok(())
    }

    /// Gives the next of the manifest's row ids to a data file that has none.
    fn inherit_first_row_id(&mut self, file: &mut DataFile) {
        if let Some(next_row_id) = self.next_row_id
            && file.content == Content::Data
            && file.first_row_id.is_none()
        {
            file.first_row_id = Some(next_row_id);
            self.next_row_id = Some(next_row_id.saturating_add(file.record_count));
        }
    }

    fn decode_entry(&self, decoder: &mut Decoder<'_>, fields: &[Field]) -> Result<ManifestEntry> {
        let mut entry = ManifestEntry {
            // An entry that names no snapshot belongs to the one that added its manifest.
            snapshot_id: self.listed.added_snapshot_id,
            ..ManifestEntry::default()
        };
        let mut unknown = Vec::new();

        for Field { id, node, .. } in fields {
            match *id {
                Some(manifest_entry::STATUS) => entry.status = read_status(decoder, node)?,
                Some(manifest_entry::SNAPSHOT_ID) => {
                    if let Some(snapshot_id) = decoder.long(node)? {
                        entry.snapshot_id = snapshot_id;
                    }
                }
                Some(manifest_entry::SEQUENCE_NUMBER) => {
                    entry.sequence_number = decoder.long(node)?;
                }
                Some(manifest_entry::FILE_SEQUENCE_NUMBER) => {
                    entry.file_sequence_number = decoder.long(node)?;
                }
                Some(manifest_entry::DATA_FILE) => {
                    let file_fields = decoder.branch(node)?.fields()?;
                    entry.file = self.decode_file(decoder, file_fields)?;
                }
                _ => unknown.extend_from_slice(decoder.span(node)?),
            }
        }

        entry.unknown = unknown.into();
        Ok(entry)
    }

    fn decode_file(&self, decoder: &mut Decoder<'_>, fields: &[Field]) -> Result<DataFile> {
        let missing = || Error::corrupt("an entry lacks a required value");
        let projection = self.projection;
        let keeps_everything = matches!(projection, MetricsProjection::Everything);

        let mut file = DataFile::default();
        file.partition.spec_id = self.listed.spec_id;
        let mut metrics = Metrics::default();
        let mut unknown = Vec::new();

        for Field { id, node, .. } in fields {
            match *id {
                Some(data_file::CONTENT) => file.content = read_content(decoder, node)?,
                Some(data_file::FILE_PATH) => {
                    file.path = decoder.text(node)?.ok_or_else(missing)?
                }
                Some(data_file::FILE_FORMAT) => {
                    file.format = decoder.text(node)?.ok_or_else(missing)?;
                }
                Some(data_file::PARTITION) => {
                    file.partition.values = self.partition.read(decoder, node)?;
                }
                Some(data_file::RECORD_COUNT) => {
                    file.record_count = decoder.long(node)?.ok_or_else(missing)?;
                }
                Some(data_file::FILE_SIZE_IN_BYTES) => {
                    file.size = decoder.long(node)?.ok_or_else(missing)?;
                }

                // These are deprecated in version 1, and gone from later versions.
                Some(
                    data_file::BLOCK_SIZE_IN_BYTES
                    | data_file::FILE_ORDINAL
                    | data_file::SORT_COLUMNS,
                ) => decoder.skip(node)?,

                Some(data_file::SPLIT_OFFSETS) if !keeps_everything => {
                    decoder.skip(node)?;
                }
                Some(data_file::COLUMN_SIZES) => {
                    metrics.column_sizes = read_counts(decoder, node, projection)?;
                }
                Some(data_file::VALUE_COUNTS) => {
                    metrics.value_counts = read_counts(decoder, node, projection)?;
                }
                Some(data_file::NULL_VALUE_COUNTS) => {
                    metrics.null_counts =
                        read_null_counts(decoder, node, projection, &mut file.null_free)?;
                }
                Some(data_file::NAN_VALUE_COUNTS) => {
                    metrics.nan_counts = if file.size >= COPYABLE_FILE_BYTES {
                        read_counts(decoder, node, &MetricsProjection::Everything)?
                    } else {
                        read_counts(decoder, node, projection)?
                    };
                }
                Some(data_file::LOWER_BOUNDS) => {
                    metrics.lower_bounds = read_bounds(decoder, node, projection)?;
                }
                Some(data_file::UPPER_BOUNDS) => {
                    metrics.upper_bounds = read_bounds(decoder, node, projection)?;
                }

                Some(data_file::KEY_METADATA) => {
                    file.key_metadata = decoder.bytes(node)?.map(Into::into);
                }
                Some(data_file::SPLIT_OFFSETS) => {
                    file.split_offsets = decoder.array(node, Decoder::long)?;
                }
                Some(data_file::EQUALITY_IDS) => {
                    file.equality_ids = decoder.array(node, Decoder::int)?;
                }
                Some(data_file::SORT_ORDER_ID) => file.sort_order_id = decoder.int(node)?,
                Some(data_file::FIRST_ROW_ID) => file.first_row_id = decoder.long(node)?,
                Some(data_file::REFERENCED_DATA_FILE) => {
                    file.referenced_data_file = decoder.text(node)?;
                }
                Some(data_file::CONTENT_OFFSET) => file.content_offset = decoder.long(node)?,
                Some(data_file::CONTENT_SIZE_IN_BYTES) => file.content_size = decoder.long(node)?,
                _ => unknown.extend_from_slice(decoder.span(node)?),
            }
        }

        if metrics != Metrics::default() {
            file.metrics = Some(Box::new(metrics));
        }
        file.unknown = unknown.into();
        Ok(file)
    }
}

fn read_status(decoder: &mut Decoder<'_>, node: &Node) -> Result<Status> {
    /// The code under which a null status is reported.
    const NULL_CODE: i64 = -1;

    let code = decoder.long(node)?.unwrap_or(NULL_CODE);
    Status::from_code(code)
        .ok_or_else(|| Error::corrupt(format!("an entry has the unknown status {code}")))
}

fn read_content(decoder: &mut Decoder<'_>, node: &Node) -> Result<Content> {
    let Some(code) = decoder.long(node)? else {
        return Ok(Content::Data);
    };
    Content::from_code(code)
        .ok_or_else(|| Error::corrupt(format!("an entry has the unknown content {code}")))
}

fn read_counts(
    decoder: &mut Decoder<'_>,
    node: &Node,
    projection: &MetricsProjection,
) -> Result<ById<i64>> {
    read_by_id(decoder, node, projection, Decoder::long)
}

/// Reads the null counts of the projection, and notes every column whose count is zero.
fn read_null_counts(
    decoder: &mut Decoder<'_>,
    node: &Node,
    projection: &MetricsProjection,
    null_free: &mut NullFreeColumns,
) -> Result<ById<i64>> {
    let MetricsProjection::Columns(kept_ids) = projection else {
        return read_counts(decoder, node, projection);
    };

    let counts = decoder.array(node, |decoder, item| {
        let (key, value) = key_and_value(decoder, item)?;
        let count = decoder.int(key)?.zip(decoder.long(value)?);
        if let Some((field_id, 0)) = count {
            null_free.insert(field_id);
        }
        Ok(count.filter(|(field_id, _)| kept_ids.contains(field_id)))
    })?;
    Ok(counts.filter(|_| !kept_ids.is_empty()))
}

/// The types of the two parts of a map's next item.
fn key_and_value<'a>(decoder: &mut Decoder<'_>, item: &'a Node) -> Result<(&'a Node, &'a Node)> {
    let [key, value] = decoder.branch(item)?.fields()? else {
        return Err(Error::corrupt("a map's item is not a key and a value"));
    };
    Ok((&key.node, &value.node))
}

fn read_bounds(
    decoder: &mut Decoder<'_>,
    node: &Node,
    projection: &MetricsProjection,
) -> Result<ById<Value>> {
    read_by_id(decoder, node, projection, |decoder, node| {
        Ok(decoder.bytes(node)?.map(|bytes| Value(bytes.into())))
    })
}

/// Reads a map from field ids to values, keeping the columns of the projection. An item whose key
/// or value is null is left out.
fn read_by_id<'a, T>(
    decoder: &mut Decoder<'a>,
    node: &Node,
    projection: &MetricsProjection,
    read_value: impl Fn(&mut Decoder<'a>, &Node) -> Result<Option<T>>,
) -> Result<ById<T>> {
    if let MetricsProjection::Columns(kept_ids) = projection
        && kept_ids.is_empty()
    {
        decoder.skip(node)?;
        return Ok(None);
    }

    decoder.array(node, |decoder, item| {
        let (key, value) = key_and_value(decoder, item)?;
        let field_id = decoder.int(key)?;
        if let Some(field_id) = field_id
            && let MetricsProjection::Columns(kept_ids) = projection
            && !kept_ids.contains(&field_id)
        {
            decoder.skip(value)?;
            return Ok(None);
        }
        Ok(field_id.zip(read_value(decoder, value)?))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::runtime::error::ErrorKind;
    use crate::spec::manifest::ManifestWriter;
    use crate::spec::manifest::fixtures::{
        context, entry, extend, field, field_ids_in, foreign_file, int, optional_field, record,
        records_in, remove_field_ids, table, table_partitioned_by, without_blocks, write_manifest,
    };

    const EXISTING: i64 = 0;
    const ADDED: i64 = 1;
    const DELETED: i64 = 2;

    /// Another writer's schema. The spec has neither `note` nor `checksum`.
    fn foreign_schema() -> Json {
        let partition = record("partition", vec![optional_field(1000, "level", "int")]);
        let file_fields = vec![
            field(100, "file_path", "string"),
            optional_field(901, "checksum", "long"),
            field(101, "file_format", "string"),
            field(102, "partition", partition),
            field(103, "record_count", "long"),
            field(104, "file_size_in_bytes", "long"),
            optional_field(134, "content", "int"),
            optional_field(142, "first_row_id", "long"),
        ];
        let entry_fields = vec![
            field(0, "status", "int"),
            optional_field(900, "note", "string"),
            optional_field(1, "snapshot_id", "long"),
            optional_field(3, "sequence_number", "long"),
            optional_field(4, "file_sequence_number", "long"),
            field(2, "data_file", record("file", file_fields)),
        ];
        record("entry", entry_fields)
    }

    /// An entry of [`foreign_schema`] that leaves everything to be inherited.
    fn foreign_entry(status: i64, path: &str, rows: i64) -> Json {
        json!({
            "status": status,
            "data_file": {
                "file_path": path,
                "file_format": "PARQUET",
                "partition": {"level": 5},
                "record_count": rows,
                "file_size_in_bytes": 100,
            },
        })
    }

    /// The record of a manifest that snapshot 8 added with the sequence number 9.
    fn listed() -> ManifestFile {
        ManifestFile {
            added_snapshot_id: 8,
            sequence_number: 9,
            ..ManifestFile::default()
        }
    }

    fn parse_foreign(listed: &ManifestFile, entries: &[Json]) -> Result<Manifest> {
        let content = foreign_file(&foreign_schema(), entries);
        Manifest::parse(&table(3), listed, &content, &MetricsProjection::Everything)
    }

    fn error_of(parsed: Result<Manifest>) -> String {
        let error = parsed.err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        error.to_string()
    }

    #[test]
    fn an_added_entry_inherits_its_snapshot_id_and_sequence_numbers() {
        let manifest = parse_foreign(&listed(), &[foreign_entry(ADDED, "a", 10)]).unwrap();

        let entry = &manifest.entries[0];
        assert_eq!(entry.snapshot_id, 8);
        assert_eq!(entry.sequence_number, Some(9));
        assert_eq!(entry.file_sequence_number, Some(9));
    }

    #[test]
    fn an_added_entry_keeps_the_values_that_it_has() {
        let mut stored = foreign_entry(ADDED, "a", 10);
        extend(&mut stored, json!({"snapshot_id": 2, "sequence_number": 3}));

        let manifest = parse_foreign(&listed(), &[stored]).unwrap();

        let entry = &manifest.entries[0];
        assert_eq!(entry.snapshot_id, 2);
        assert_eq!(entry.sequence_number, Some(3));
        assert_eq!(entry.file_sequence_number, Some(9));
    }

    #[test]
    fn an_existing_entry_inherits_no_sequence_number() {
        let mut stored = foreign_entry(EXISTING, "a", 10);
        let parsed = parse_foreign(&listed(), std::slice::from_ref(&stored));
        assert_eq!(error_of(parsed), "the entry of a has no sequence number");

        stored["sequence_number"] = json!(3);
        let manifest = parse_foreign(&listed(), &[stored]).unwrap();
        assert_eq!(manifest.entries[0].sequence_number, Some(3));
        assert_eq!(manifest.entries[0].file_sequence_number, None);
    }

    #[test]
    fn a_version_1_manifest_has_the_sequence_number_0_after_an_upgrade() {
        let entries = [
            entry(Status::Added, "a", 10),
            entry(Status::Existing, "b", 10),
        ];
        let (content, listed) = write_manifest(&table(1), &entries);

        let parsed = Manifest::parse(&table(2), &listed, &content, &MetricsProjection::Everything);

        let manifest = parsed.unwrap();
        assert_eq!(manifest.entries.len(), 2);
        for entry in &manifest.entries {
            assert_eq!(entry.file.content, Content::Data);
            assert_eq!(entry.sequence_number, Some(0));
            assert_eq!(entry.file_sequence_number, Some(0));
        }
    }

    #[test]
    fn first_row_ids_count_on_over_the_live_files_that_have_none() {
        let mut with_row_id = foreign_entry(ADDED, "b", 20);
        with_row_id["data_file"]["first_row_id"] = json!(500);
        let mut existing = foreign_entry(EXISTING, "d", 40);
        existing["sequence_number"] = json!(3);
        let entries = [
            foreign_entry(ADDED, "a", 10),
            with_row_id,
            foreign_entry(DELETED, "c", 30),
            existing,
            foreign_entry(ADDED, "e", 50),
        ];
        let listed = ManifestFile {
            first_row_id: Some(1000),
            ..listed()
        };

        let manifest = parse_foreign(&listed, &entries).unwrap();

        let files = manifest.entries.iter().map(|entry| &entry.file);
        let row_ids: Vec<_> = files.map(|file| file.first_row_id).collect();
        assert_eq!(row_ids, [Some(1000), Some(500), Some(1010), Some(1050)]);
    }

    #[test]
    fn a_manifest_without_a_first_row_id_gives_none() {
        let manifest = parse_foreign(&listed(), &[foreign_entry(ADDED, "a", 10)]).unwrap();
        assert_eq!(manifest.entries[0].file.first_row_id, None);
    }

    #[test]
    fn a_deleted_entry_is_counted_but_not_returned() {
        let entries = [
            foreign_entry(DELETED, "a", 10),
            foreign_entry(ADDED, "b", 20),
        ];

        let manifest = parse_foreign(&listed(), &entries).unwrap();

        assert_eq!(manifest.entries.len(), 1);
        assert_eq!(manifest.entries[0].file.path, "b");
        assert_eq!(manifest.counts.deleted.files, 1);
        assert_eq!(manifest.counts.deleted.rows, 10);
        assert_eq!(manifest.counts.live_files(), 1);
        assert_eq!(manifest.counts.live_rows(), 20);
    }

    #[test]
    fn a_status_or_a_content_that_the_spec_lacks_is_an_error() {
        let parsed = parse_foreign(&listed(), &[foreign_entry(3, "a", 10)]);
        assert_eq!(error_of(parsed), "an entry has the unknown status 3");

        let mut stored = foreign_entry(ADDED, "a", 10);
        stored["data_file"]["content"] = json!(3);
        let parsed = parse_foreign(&listed(), &[stored]);
        assert_eq!(error_of(parsed), "an entry has the unknown content 3");
    }

    #[test]
    fn a_delete_file_in_a_manifest_of_data_is_an_error() {
        let mut stored = foreign_entry(ADDED, "a", 10);
        stored["data_file"]["content"] = json!(1);
        let parsed = parse_foreign(&listed(), &[stored]);
        assert_eq!(
            error_of(parsed),
            "a is in a manifest of the other kind of content"
        );
    }

    #[test]
    fn a_manifest_that_was_cut_between_blocks_is_an_error() {
        let (content, listed) = write_manifest(&table(2), &[entry(Status::Added, "a", 10)]);
        let cut = without_blocks(&content);
        let parsed = Manifest::parse(&table(2), &listed, cut, &MetricsProjection::Everything);
        assert!(error_of(parsed).contains("but its list says"));
    }

    #[test]
    fn a_manifest_without_field_ids_is_read_by_name() {
        let mut schema = foreign_schema();
        remove_field_ids(&mut schema);
        let content = foreign_file(&schema, &[foreign_entry(ADDED, "a", 10)]);

        let parsed = Manifest::parse(
            &table(2),
            &listed(),
            &content,
            &MetricsProjection::Everything,
        );

        let manifest = parsed.unwrap();
        let file = &manifest.entries[0].file;
        assert_eq!(file.path, "a");
        assert_eq!(file.record_count, 10);
        assert_eq!(file.partition.values, [Some(int(5))]);
    }

    #[test]
    fn a_partition_value_is_widened_after_its_column_is_promoted() {
        let (content, listed) = write_manifest(&table(2), &[entry(Status::Added, "a", 10)]);
        let promoted = table_partitioned_by(2, "long");

        let parsed = Manifest::parse(&promoted, &listed, &content, &MetricsProjection::Everything);

        let one = Value(vec![1, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(
            parsed.unwrap().entries[0].file.partition.values,
            [Some(one)]
        );
    }

    #[test]
    fn unknown_fields_pass_through_a_rewrite() {
        let mut stored = foreign_entry(ADDED, "a", 10);
        stored["note"] = json!("keep me");
        stored["data_file"]["checksum"] = json!(-12345);
        let source = parse_foreign(&listed(), &[stored, foreign_entry(ADDED, "b", 10)]).unwrap();

        let mut writer =
            ManifestWriter::new(&context(), &table(3), 0, false, Some(&source.unknown)).unwrap();
        for entry in &source.entries {
            writer.add(entry).unwrap();
        }
        let (content, _) = writer.finish(String::new(), 9).unwrap();

        let records = records_in(&content);
        assert_eq!(records[0]["note"], "keep me");
        assert_eq!(records[0]["data_file"]["checksum"], -12345);
        assert_eq!(records[1]["note"], Json::Null);
        assert_eq!(records[1]["data_file"]["file_path"], "b");
        let ids = field_ids_in(&content);
        assert_eq!(ids["note"], 900);
        assert_eq!(ids["data_file.checksum"], 901);
    }

    #[test]
    fn no_field_of_the_spec_is_unknown() {
        for version in 1..=3 {
            let table = table(version);
            let (content, listed) = write_manifest(&table, &[entry(Status::Added, "a", 10)]);

            let parsed = Manifest::parse(&table, &listed, &content, &MetricsProjection::Everything);

            let manifest = parsed.unwrap();
            assert!(manifest.unknown.in_entry.is_empty());
            assert!(manifest.unknown.in_file.is_empty());
        }
    }

    /// Writes a file of this size with every metric of columns 1 and 2, and reads it back with
    /// those of `kept_ids`.
    fn project(size: i64, kept_ids: &[i32]) -> DataFile {
        let mut entry = entry(Status::Added, "a", 10);
        entry.file.size = size;
        entry.file.split_offsets = Some(vec![4]);
        entry.file.metrics = Some(Box::new(Metrics {
            column_sizes: Some(vec![(1, 11), (2, 12)]),
            value_counts: Some(vec![(1, 21), (2, 22)]),
            null_counts: Some(vec![(1, 31), (2, 32)]),
            nan_counts: Some(vec![(1, 41), (2, 42)]),
            lower_bounds: Some(vec![(1, int(51)), (2, int(52))]),
            upper_bounds: Some(vec![(1, int(61)), (2, int(62))]),
        }));
        let (content, listed) = write_manifest(&table(2), &[entry]);

        let projection = MetricsProjection::Columns(kept_ids.into());
        let mut manifest = Manifest::parse(&table(2), &listed, &content, &projection).unwrap();
        manifest.entries.remove(0).file
    }

    #[test]
    fn a_projection_keeps_only_the_metrics_of_its_columns() {
        let file = project(100, &[2]);

        let expected = Metrics {
            column_sizes: Some(vec![(2, 12)]),
            value_counts: Some(vec![(2, 22)]),
            null_counts: Some(vec![(2, 32)]),
            nan_counts: Some(vec![(2, 42)]),
            lower_bounds: Some(vec![(2, int(52))]),
            upper_bounds: Some(vec![(2, int(62))]),
        };
        assert_eq!(file.metrics.as_deref(), Some(&expected));
        assert_eq!(file.split_offsets, None);
    }

    #[test]
    fn a_projection_of_no_columns_keeps_only_the_nan_counts_of_a_large_file() {
        assert_eq!(project(COPYABLE_FILE_BYTES - 1, &[]).metrics, None);

        let expected = Metrics {
            nan_counts: Some(vec![(1, 41), (2, 42)]),
            ..Metrics::default()
        };
        let large = project(COPYABLE_FILE_BYTES, &[]);
        assert_eq!(large.metrics.as_deref(), Some(&expected));
    }
}
