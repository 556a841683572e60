//! Reads and writes manifest lists.

use bytes::Bytes;

use super::field_ids::{field_summary, manifest_file};
use super::manifest_file::{Counts, FieldSummary, ManifestFile};
use super::{names, schema};
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;
use crate::spec::avro::{ContainerReader, ContainerWriter, Decoder, Encoder, Field, Node};
use crate::spec::metadata::{NewSnapshot, Snapshot};
use crate::spec::value::Value;

/// The fields without which an Avro file is not a manifest list.
const REQUIRED_FIELDS: [i32; 3] = [
    manifest_file::MANIFEST_PATH,
    manifest_file::MANIFEST_LENGTH,
    manifest_file::PARTITION_SPEC_ID,
];

/// A whole record has this many counts: of files and of rows, for each of the three statuses.
const COUNT_FIELDS: usize = 6;

/// The `content` of a manifest of data files.
const DATA_CONTENT: i64 = 0;
/// The `content` of a manifest of delete files.
const DELETES_CONTENT: i64 = 1;

/// The manifests of one snapshot.
#[derive(Default)]
pub(crate) struct ManifestList {
    pub manifests: Vec<ManifestFile>,
    /// The size of the list's own file.
    pub bytes: u64,
    /// The fields of the list's records that icepress does not know.
    unknown: Vec<Field>,
}

impl ManifestList {
    /// Reads a snapshot's manifest list, or makes one if the snapshot names its manifests itself.
    pub(crate) async fn of_snapshot(context: &Context, snapshot: &Snapshot) -> Result<Self> {
        let Some(location) = &snapshot.manifest_list else {
            return Self::of_named_manifests(context, snapshot).await;
        };
        let content = context.store.get(location).await?;
        let parsed = blocking(move || Self::parse(&content)).await;
        let list = parsed.map_err(|error| error.about(location))?;

        if list.manifests.is_empty() && claims_data_files(snapshot) {
            return Err(Error::corrupt(format!(
                "{location} lists no manifest, but its snapshot has data files"
            )));
        }
        Ok(list)
    }

    /// Makes the list of a version 1 snapshot that names its manifests itself.
    async fn of_named_manifests(context: &Context, snapshot: &Snapshot) -> Result<Self> {
        let Some(paths) = &snapshot.manifests else {
            return Err(Error::corrupt(format!(
                "snapshot {} has no manifest list",
                snapshot.snapshot_id
            )));
        };

        let mut list = Self::default();
        for path in paths {
            let content = context.store.get(path).await?;
            let container = ContainerReader::open(&content).map_err(|error| error.about(path))?;
            let spec_id = container.header("partition-spec-id");
            list.manifests.push(ManifestFile {
                path: path.clone(),
                length: content.len() as i64,
                spec_id: spec_id.and_then(|id| id.parse().ok()).unwrap_or(0),
                added_snapshot_id: snapshot.snapshot_id,
                ..ManifestFile::default()
            });
        }
        Ok(list)
    }

    /// The manifests that may hold live data files, oldest first.
    pub(crate) fn of_data(&self) -> Vec<&ManifestFile> {
        self.live_oldest_first()
            .filter(|manifest| !manifest.holds_deletes)
            .collect()
    }

    /// The manifests that may hold live delete files, oldest first.
    pub(crate) fn of_deletes(&self) -> Vec<&ManifestFile> {
        self.live_oldest_first()
            .filter(|manifest| manifest.holds_deletes)
            .collect()
    }

    fn live_oldest_first(&self) -> impl Iterator<Item = &ManifestFile> {
        self.manifests
            .iter()
            .rev()
            .filter(|manifest| manifest.may_be_live())
    }

    /// Decodes a manifest list of any format version.
    pub(crate) fn parse(content: &[u8]) -> Result<Self> {
        let container = ContainerReader::open(content)?;
        let schema = names::with_ids(container.schema()?, names::OF_MANIFEST_FILE);
        let fields = schema.fields()?;
        for id in REQUIRED_FIELDS {
            if !fields.iter().any(|field| field.id == Some(id)) {
                return Err(Error::corrupt("not a manifest list"));
            }
        }

        let mut manifests = Vec::new();
        container.for_each(|decoder| {
            manifests.push(read_record(decoder, fields)?);
            Ok(())
        })?;
        Ok(Self {
            manifests,
            bytes: content.len() as u64,
            unknown: names::unknown_fields(fields, names::OF_MANIFEST_FILE),
        })
    }

    /// Encodes the list that follows this one, with this one's unknown fields. Every manifest must
    /// have its counts.
    pub(crate) fn encode_next(
        &self,
        context: &Context,
        version: u8,
        snapshot: &NewSnapshot,
        manifests: &[ManifestFile],
    ) -> Result<Bytes> {
        let schema = schema::of_list(version, &self.unknown)?;
        let sync_marker = context.ambient().uuid().into_bytes();
        let mut writer = ContainerWriter::new(&schema, &header(version, snapshot), sync_marker)?;

        for manifest in manifests {
            let out = writer.record()?;
            write_record(out, version, manifest)?;
            if let Some(values) = &manifest.unknown {
                out.raw(values);
            } else {
                for field in &self.unknown {
                    write_null(out, field)?;
                }
            }
        }
        writer.finish()
    }
}

/// Whether a snapshot's summary says that it has data files.
fn claims_data_files(snapshot: &Snapshot) -> bool {
    let summary = snapshot.summary();
    summary
        .get("total-data-files")
        .is_some_and(|total| total != "0")
}

fn read_record(decoder: &mut Decoder<'_>, fields: &[Field]) -> Result<ManifestFile> {
    let missing = || Error::corrupt("a manifest's record lacks a required value");
    let mut manifest = ManifestFile::default();
    let mut unknown = Vec::new();
    let mut counts = Counts::default();

    let mut counts_read = 0;
    let mut read_count = |decoder: &mut Decoder<'_>, node: &Node, count: &mut i64| -> Result<()> {
        if let Some(number) = decoder.long(node)? {
            *count = number;
            counts_read += 1;
        }
        Ok(())
    };

    for Field { id, node, .. } in fields {
        match *id {
            Some(manifest_file::MANIFEST_PATH) => {
                manifest.path = decoder.text(node)?.ok_or_else(missing)?;
            }
            Some(manifest_file::MANIFEST_LENGTH) => {
                manifest.length = decoder.long(node)?.ok_or_else(missing)?;
            }
            Some(manifest_file::PARTITION_SPEC_ID) => {
                manifest.spec_id = decoder.int(node)?.ok_or_else(missing)?;
            }
            Some(manifest_file::CONTENT) => {
                let content = decoder.long(node)?.unwrap_or(DATA_CONTENT);
                manifest.holds_deletes = content != DATA_CONTENT;
            }
            Some(manifest_file::SEQUENCE_NUMBER) => {
                manifest.sequence_number = decoder.long(node)?.unwrap_or(0);
            }
            Some(manifest_file::MIN_SEQUENCE_NUMBER) => {
                manifest.min_sequence_number = decoder.long(node)?.unwrap_or(0);
            }
            Some(manifest_file::ADDED_SNAPSHOT_ID) => {
                manifest.added_snapshot_id = decoder.long(node)?.unwrap_or(0);
            }
            Some(manifest_file::ADDED_FILES_COUNT) => {
                read_count(decoder, node, &mut counts.added.files)?;
            }
            Some(manifest_file::EXISTING_FILES_COUNT) => {
                read_count(decoder, node, &mut counts.existing.files)?;
            }
            Some(manifest_file::DELETED_FILES_COUNT) => {
                read_count(decoder, node, &mut counts.deleted.files)?;
            }
            Some(manifest_file::ADDED_ROWS_COUNT) => {
                read_count(decoder, node, &mut counts.added.rows)?;
            }
            Some(manifest_file::EXISTING_ROWS_COUNT) => {
                read_count(decoder, node, &mut counts.existing.rows)?;
            }
            Some(manifest_file::DELETED_ROWS_COUNT) => {
                read_count(decoder, node, &mut counts.deleted.rows)?;
            }
            Some(manifest_file::PARTITIONS) => {
                manifest.partitions = decoder.array(node, read_summary)?;
            }
            Some(manifest_file::KEY_METADATA) => {
                manifest.key_metadata = decoder.bytes(node)?.map(Into::into);
            }
            Some(manifest_file::FIRST_ROW_ID) => manifest.first_row_id = decoder.long(node)?,
            _ => unknown.extend_from_slice(decoder.span(node)?),
        }
    }

    if counts_read == COUNT_FIELDS {
        manifest.counts = Some(counts);
    }
    manifest.unknown = Some(unknown);
    Ok(manifest)
}

fn read_summary(decoder: &mut Decoder<'_>, node: &Node) -> Result<Option<FieldSummary>> {
    let mut summary = FieldSummary::default();
    for Field { id, node, .. } in decoder.branch(node)?.fields()? {
        match *id {
            Some(field_summary::CONTAINS_NULL) => {
                summary.contains_null = decoder.long(node)? != Some(0);
            }
            Some(field_summary::CONTAINS_NAN) => {
                summary.contains_nan = decoder.long(node)?.map(|flag| flag != 0);
            }
            Some(field_summary::LOWER_BOUND) => {
                summary.lower = decoder.bytes(node)?.map(|bytes| Value(bytes.into()));
            }
            Some(field_summary::UPPER_BOUND) => {
                summary.upper = decoder.bytes(node)?.map(|bytes| Value(bytes.into()));
            }
            Some(_) => decoder.skip(node)?,
            // A summary that lost its bounds would tell readers that the manifest holds only nulls.
            None => return Err(Error::corrupt("a partition summary has a field with no id")),
        }
    }
    Ok(Some(summary))
}

/// The keys and values in the Avro header of a snapshot's list.
fn header(version: u8, snapshot: &NewSnapshot) -> Vec<(&'static str, String)> {
    let parent_id = match snapshot.parent_snapshot_id {
        Some(id) => id.to_string(),
        None => "null".to_owned(),
    };
    let mut header = vec![
        ("snapshot-id", snapshot.snapshot_id.to_string()),
        ("parent-snapshot-id", parent_id),
        ("format-version", version.to_string()),
    ];
    if version >= 2 {
        header.push(("sequence-number", snapshot.sequence_number.to_string()));
    }
    if let Some(first_row_id) = snapshot.first_row_id {
        header.push(("first-row-id", first_row_id.to_string()));
    }
    header
}

/// Writes the known fields of a record, in the order in which [`schema::of_list`] declares them.
fn write_record(out: &mut Encoder, version: u8, manifest: &ManifestFile) -> Result<()> {
    let Some(counts) = &manifest.counts else {
        return Err(Error::other(format!(
            "{} has not been counted",
            manifest.path
        )));
    };

    out.bytes(&manifest.path);
    out.long(manifest.length);
    out.long(manifest.spec_id);
    if version >= 2 {
        let content = if manifest.holds_deletes {
            DELETES_CONTENT
        } else {
            DATA_CONTENT
        };
        out.long(content);
        out.long(manifest.sequence_number);
        out.long(manifest.min_sequence_number);
    }
    out.long(manifest.added_snapshot_id);
    write_counts(out, version, counts);
    out.optional_array(&manifest.partitions, write_summary);
    out.optional(manifest.key_metadata.as_ref(), Encoder::bytes);
    if version >= 3 {
        out.optional(manifest.first_row_id, Encoder::long);
    }
    Ok(())
}

fn write_counts(out: &mut Encoder, version: u8, counts: &Counts) {
    let in_order: [i64; COUNT_FIELDS] = [
        counts.added.files,
        counts.existing.files,
        counts.deleted.files,
        counts.added.rows,
        counts.existing.rows,
        counts.deleted.rows,
    ];
    for count in in_order {
        // Counts are optional in version 1 alone.
        if version == 1 {
            out.not_null();
        }
        out.long(count);
    }
}

fn write_summary(out: &mut Encoder, summary: &FieldSummary) {
    out.boolean(summary.contains_null);
    out.optional(summary.contains_nan, Encoder::boolean);
    out.optional(summary.lower.as_ref().map(|bound| &bound.0), Encoder::bytes);
    out.optional(summary.upper.as_ref().map(|bound| &bound.0), Encoder::bytes);
}

/// Writes a null for an unknown field, in whichever branch its own writer declared the null.
fn write_null(out: &mut Encoder, field: &Field) -> Result<()> {
    if let Node::Union(branches) = &field.node
        && let Some(index) = branches
            .iter()
            .position(|branch| matches!(branch, Node::Null))
    {
        out.long(index as i64);
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "the manifest list requires the field {}, which icepress does not know",
        field.name
    )))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::runtime::error::ErrorKind;
    use crate::spec::manifest::Status;
    use crate::spec::manifest::fixtures::{
        context, entry, extend, field, field_ids_in, foreign_file, header_in, int, optional_field,
        record, records_in, remove_field_ids, table, write_manifest,
    };

    fn new_snapshot() -> NewSnapshot {
        NewSnapshot {
            snapshot_id: 8,
            parent_snapshot_id: Some(7),
            sequence_number: 9,
            manifest_list: String::new(),
            summary: Default::default(),
            first_row_id: None,
            added_rows: None,
        }
    }

    /// The record of a manifest that has one added, two existing and three deleted files.
    fn new_manifest(version: u8) -> ManifestFile {
        let mut entries = [
            entry(Status::Added, "a", 10),
            entry(Status::Existing, "b", 20),
            entry(Status::Existing, "c", 30),
            entry(Status::Deleted, "d", 100),
            entry(Status::Deleted, "e", 200),
            entry(Status::Deleted, "f", 300),
        ];
        entries[1].file.partition.values = vec![Some(int(5))];
        entries[2].file.partition.values = vec![None];
        let (_, listed) = write_manifest(&table(version), &entries);
        ManifestFile {
            length: 4000,
            ..listed
        }
    }

    /// The fields of [`new_manifest`] that are in every version.
    fn new_record() -> Json {
        json!({
            "manifest_path": "/t/metadata/m.avro",
            "manifest_length": 4000,
            "partition_spec_id": 0,
            "added_snapshot_id": 8,
            "added_files_count": 1,
            "existing_files_count": 2,
            "deleted_files_count": 3,
            "added_rows_count": 10,
            "existing_rows_count": 50,
            "deleted_rows_count": 600,
            "partitions": [{
                "contains_null": true,
                "contains_nan": false,
                "lower_bound": [1, 0, 0, 0],
                "upper_bound": [5, 0, 0, 0],
            }],
            "key_metadata": null,
        })
    }

    fn encode(previous: &ManifestList, version: u8, manifests: &[ManifestFile]) -> Result<Bytes> {
        previous.encode_next(&context(), version, &new_snapshot(), manifests)
    }

    /// Lists a manifest, checks that its record reads back the same, and gives the record as
    /// another library reads it.
    fn round_trip(version: u8, mut manifest: ManifestFile) -> Json {
        manifest.unknown = Some(Vec::new());
        let manifests = [manifest];
        let content = encode(&ManifestList::default(), version, &manifests).unwrap();

        let list = ManifestList::parse(&content).unwrap();
        assert_eq!(format!("{:?}", list.manifests), format!("{manifests:?}"));
        assert_eq!(list.bytes, content.len() as u64);
        assert!(list.unknown.is_empty());
        records_in(&content).remove(0)
    }

    #[test]
    fn version_1_has_counts_and_partition_summaries() {
        assert_eq!(round_trip(1, new_manifest(1)), new_record());
    }

    #[test]
    fn version_2_adds_the_content_and_sequence_numbers() {
        let manifest = ManifestFile {
            holds_deletes: true,
            ..new_manifest(2)
        };

        let mut expected = new_record();
        extend(
            &mut expected,
            json!({"content": 1, "sequence_number": 9, "min_sequence_number": 3}),
        );
        assert_eq!(round_trip(2, manifest), expected);
    }

    #[test]
    fn version_3_adds_the_first_row_id() {
        let manifest = ManifestFile {
            first_row_id: Some(1000),
            ..new_manifest(3)
        };

        let mut expected = new_record();
        let since_version_1 = json!({
            "content": 0,
            "sequence_number": 9,
            "min_sequence_number": 3,
            "first_row_id": 1000,
        });
        extend(&mut expected, since_version_1);
        assert_eq!(round_trip(3, manifest), expected);
    }

    #[test]
    fn fields_have_the_ids_of_the_spec() {
        let content = encode(&ManifestList::default(), 3, &[]).unwrap();

        let expected = json!({
            "manifest_path": 500,
            "manifest_length": 501,
            "partition_spec_id": 502,
            "content": 517,
            "sequence_number": 515,
            "min_sequence_number": 516,
            "added_snapshot_id": 503,
            "added_files_count": 504,
            "existing_files_count": 505,
            "deleted_files_count": 506,
            "added_rows_count": 512,
            "existing_rows_count": 513,
            "deleted_rows_count": 514,
            "partitions": 507,
            "partitions.contains_null": 509,
            "partitions.contains_nan": 518,
            "partitions.lower_bound": 510,
            "partitions.upper_bound": 511,
            "key_metadata": 519,
            "first_row_id": 520,
        });
        assert_eq!(field_ids_in(&content), expected);
    }

    #[test]
    fn the_header_names_the_snapshot() {
        let content = encode(&ManifestList::default(), 2, &[]).unwrap();

        assert_eq!(header_in(&content, "format-version"), Some("2"));
        assert_eq!(header_in(&content, "snapshot-id"), Some("8"));
        assert_eq!(header_in(&content, "parent-snapshot-id"), Some("7"));
        assert_eq!(header_in(&content, "sequence-number"), Some("9"));
    }

    /// The schema of another writer's version 1 list, with more fields after the first.
    fn foreign_schema(more_fields: Vec<Json>) -> Json {
        let mut fields = vec![field(500, "manifest_path", "string")];
        fields.extend(more_fields);
        fields.extend([
            field(501, "manifest_length", "long"),
            field(502, "partition_spec_id", "int"),
            field(503, "added_snapshot_id", "long"),
            optional_field(504, "added_data_files_count", "int"),
            optional_field(505, "existing_data_files_count", "int"),
            optional_field(506, "deleted_data_files_count", "int"),
            optional_field(512, "added_rows_count", "long"),
            optional_field(513, "existing_rows_count", "long"),
            optional_field(514, "deleted_rows_count", "long"),
        ]);
        record("manifest_file", fields)
    }

    /// Reads a list of one manifest. The members of `more` take the place of the record's own.
    fn parse_foreign(schema: &Json, more: Json) -> ManifestList {
        let mut stored = json!({
            "manifest_path": "old",
            "manifest_length": 4000,
            "partition_spec_id": 2,
            "added_snapshot_id": 7,
            "added_data_files_count": 1,
            "existing_data_files_count": 2,
            "deleted_data_files_count": 4,
            "added_rows_count": 10,
            "existing_rows_count": 20,
            "deleted_rows_count": 40,
        });
        extend(&mut stored, more);
        ManifestList::parse(&foreign_file(schema, &[stored])).unwrap()
    }

    #[test]
    fn a_version_1_record_is_of_data_and_has_the_sequence_number_0() {
        let list = parse_foreign(&foreign_schema(Vec::new()), json!({}));

        let manifest = &list.manifests[0];
        assert!(!manifest.holds_deletes);
        assert_eq!(manifest.sequence_number, 0);
        assert_eq!(manifest.min_sequence_number, 0);
        assert_eq!(manifest.first_row_id, None);
    }

    #[test]
    fn a_list_without_field_ids_is_read_by_name() {
        let mut schema = foreign_schema(Vec::new());
        remove_field_ids(&mut schema);

        let list = parse_foreign(&schema, json!({}));

        let manifest = &list.manifests[0];
        assert_eq!(manifest.path, "old");
        assert_eq!(manifest.spec_id, 2);
        assert_eq!(manifest.counts.unwrap().live_files(), 3);
        assert_eq!(manifest.counts.unwrap().live_rows(), 30);
    }

    #[test]
    fn a_manifest_with_a_null_count_may_be_live_and_must_be_counted_to_be_listed_again() {
        let counts = json!({"added_data_files_count": null, "existing_data_files_count": 0});

        let list = parse_foreign(&foreign_schema(Vec::new()), counts);

        assert_eq!(list.manifests[0].counts, None);
        assert_eq!(list.of_data().len(), 1);
        let error = encode(&list, 2, &list.manifests).unwrap_err();
        assert_eq!(error.to_string(), "old has not been counted");
    }

    #[test]
    fn a_manifest_of_only_deleted_entries_is_not_live() {
        let counts = json!({"added_data_files_count": 0, "existing_data_files_count": 0});
        let list = parse_foreign(&foreign_schema(Vec::new()), counts);
        assert!(list.of_data().is_empty());
    }

    #[test]
    fn an_unknown_field_passes_through_and_is_null_for_a_new_manifest() {
        let null_last = field(900, "note", json!(["string", "null"]));
        let list = parse_foreign(&foreign_schema(vec![null_last]), json!({"note": "keep me"}));

        let content = encode(&list, 2, &[list.manifests[0].clone(), new_manifest(2)]).unwrap();

        let records = records_in(&content);
        assert_eq!(records[0]["note"], "keep me");
        assert_eq!(records[1].get("note"), Some(&Json::Null));
        assert_eq!(field_ids_in(&content)["note"], 900);
    }

    #[test]
    fn an_unknown_field_that_is_required_allows_no_new_manifest() {
        let required = field(900, "note", "string");
        let list = parse_foreign(&foreign_schema(vec![required]), json!({"note": "keep me"}));

        assert!(encode(&list, 2, &list.manifests).is_ok());
        let error = encode(&list, 2, &[new_manifest(2)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    }

    #[test]
    fn a_manifest_is_not_a_manifest_list() {
        let (content, _) = write_manifest(&table(2), &[entry(Status::Added, "a", 10)]);
        let error = ManifestList::parse(&content).err().unwrap();
        assert_eq!(error.to_string(), "not a manifest list");
    }

    /// Reads the list of snapshot 8, which has these members, from a store with `content` at `/f`.
    async fn list_of_snapshot(members: Json, content: Bytes) -> Result<ManifestList> {
        let mut snapshot = json!({"snapshot-id": 8, "timestamp-ms": 0});
        extend(&mut snapshot, members);
        let snapshot: Snapshot = serde_json::from_str(&snapshot.to_string()).unwrap();

        let context = context();
        context.store.put("/f", content).await.unwrap();
        ManifestList::of_snapshot(&context, &snapshot).await
    }

    #[tokio::test]
    async fn a_version_1_snapshot_may_name_its_manifests_itself() {
        let (content, _) = write_manifest(&table(1), &[entry(Status::Added, "a", 10)]);

        let list = list_of_snapshot(json!({"manifests": ["/f"]}), content.clone()).await;

        let manifest = list.unwrap().manifests.remove(0);
        assert_eq!(manifest.path, "/f");
        assert_eq!(manifest.length, content.len() as i64);
        assert_eq!(manifest.added_snapshot_id, 8);
        assert_eq!(manifest.counts, None);
    }

    #[tokio::test]
    async fn an_empty_list_is_an_error_if_its_snapshot_has_data_files() {
        let empty = encode(&ManifestList::default(), 2, &[]).unwrap();
        let with_files =
            |total: &str| json!({"manifest-list": "/f", "summary": {"total-data-files": total}});

        assert!(
            list_of_snapshot(with_files("0"), empty.clone())
                .await
                .is_ok()
        );
        let list = list_of_snapshot(with_files("1"), empty).await;
        assert_eq!(list.err().unwrap().kind(), ErrorKind::Corrupt);
    }
}
