//! Writes a manifest, and makes its record for the manifest list.

use bytes::Bytes;
use iceberg::spec::PrimitiveType;

use super::entry::{ById, DataFile, ManifestEntry, Metrics, Status};
use super::manifest_file::{Counts, FieldSummary, ManifestFile};
use super::schema::{self, UnknownFields};
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::spec::avro::{ContainerWriter, Encoder};
use crate::spec::config::{PartitionSpec, TableConfig};
use crate::spec::value::{Scalar, Value, are_portable_bounds};

/// Version 1 requires a block size, which nothing reads.
const BLOCK_SIZE: i64 = 64 << 20;

/// Writes a manifest of one spec, and of either data or deletes.
pub(crate) struct ManifestWriter {
    container: ContainerWriter,
    version: u8,
    spec_id: i32,
    holds_deletes: bool,
    partition_types: Vec<PrimitiveType>,
    counts: Counts,
    /// The least data sequence number of the live entries, or `i64::MAX` while none has one.
    min_sequence_number: i64,
    summaries: Vec<FieldSummary>,
    /// Whether every reader puts the partition values so far in the same order.
    are_summaries_portable: bool,
}

/// An entry that waits to be written. It takes a fraction of the memory of a decoded one.
pub(crate) struct EncodedEntry {
    /// The entry's status, sequence number, partition and row count, and little else.
    pub outline: ManifestEntry,
    record: Box<[u8]>,
}

impl EncodedEntry {
    pub(crate) fn memory(&self) -> u64 {
        self.outline.memory() + self.record.len() as u64
    }
}

impl ManifestWriter {
    /// Starts a manifest. If it replaces one, `unknown` gives the unknown fields that its entries
    /// have.
    pub(crate) fn new(
        context: &Context,
        table: &TableConfig,
        spec_id: i32,
        holds_deletes: bool,
        unknown: Option<&UnknownFields>,
    ) -> Result<Self> {
        let version = table.format_version;
        let spec = table.spec(spec_id)?;
        let partition_types = schema::partition_types(table, spec)?;

        let no_unknown_fields = UnknownFields::default();
        let unknown = unknown.unwrap_or(&no_unknown_fields);
        let partition = schema::of_partition(spec, &partition_types)?;
        let avro_schema = schema::of_entry(version, partition, unknown)?;

        let mut header = header(table, spec)?;
        if version >= 2 {
            let content = if holds_deletes { "deletes" } else { "data" };
            header.push(("content", content.to_owned()));
        }
        let sync_marker = context.ambient().uuid().into_bytes();

        let empty_summary = FieldSummary {
            contains_nan: Some(false),
            ..FieldSummary::default()
        };
        Ok(Self {
            container: ContainerWriter::new(&avro_schema, &header, sync_marker)?,
            version,
            spec_id,
            holds_deletes,
            counts: Counts::default(),
            min_sequence_number: i64::MAX,
            summaries: vec![empty_summary; partition_types.len()],
            are_summaries_portable: true,
            partition_types,
        })
    }

    /// Starts a manifest of data files that replaces no other.
    pub(crate) fn for_data_files(
        context: &Context,
        table: &TableConfig,
        spec_id: i32,
    ) -> Result<Self> {
        let holds_deletes = false;
        Self::new(context, table, spec_id, holds_deletes, None)
    }

    /// Spreads entries over as many manifests of about `target_bytes` as they need. `start` begins
    /// each manifest.
    pub(crate) fn fill(
        entries: impl Iterator<Item = ManifestEntry>,
        target_bytes: u64,
        start: impl Fn() -> Result<Self>,
    ) -> Result<Vec<Self>> {
        let mut writers = Vec::<Self>::new();
        for entry in entries {
            if let Some(last) = writers.last_mut()
                && last.has_room(target_bytes)
            {
                last.add(&entry)?;
            } else {
                let mut writer = start()?;
                writer.add(&entry)?;
                writers.push(writer);
            }
        }
        Ok(writers)
    }

    /// Appends an entry, which must be of the manifest's spec.
    pub(crate) fn add(&mut self, entry: &ManifestEntry) -> Result<()> {
        self.check_spec(entry)?;
        let out = self.container.record()?;
        write_entry(out, self.version, &self.partition_types, entry)
            .map_err(|error| error.about(&entry.file.path))?;
        self.count(entry);
        Ok(())
    }

    /// Encodes an entry for this manifest, or for another that was started in the same way.
    pub(crate) fn encode(&self, entry: ManifestEntry) -> Result<EncodedEntry> {
        self.check_spec(&entry)?;
        let mut encoder = Encoder::default();
        write_entry(&mut encoder, self.version, &self.partition_types, &entry)
            .map_err(|error| error.about(&entry.file.path))?;

        let outline = ManifestEntry {
            file: DataFile {
                partition: entry.file.partition,
                record_count: entry.file.record_count,
                ..DataFile::default()
            },
            unknown: Box::default(),
            ..entry
        };
        let record = encoder.out.into();
        Ok(EncodedEntry { outline, record })
    }

    pub(crate) fn add_encoded(&mut self, entry: &EncodedEntry) -> Result<()> {
        self.container.record()?.raw(&entry.record);
        self.count(&entry.outline);
        Ok(())
    }

    /// The manifest's content, and its record for the list. [`ManifestFile::in_commit`] completes
    /// the record.
    pub(crate) fn finish(self, path: String, snapshot_id: i64) -> Result<(Bytes, ManifestFile)> {
        let content = self.container.finish()?;
        // A summary without bounds would say that every value is null, so the record has all of the
        // summaries or none.
        let partitions = self.are_summaries_portable.then_some(self.summaries);
        let listed = ManifestFile {
            path,
            length: content.len() as i64,
            spec_id: self.spec_id,
            holds_deletes: self.holds_deletes,
            min_sequence_number: self.min_sequence_number,
            added_snapshot_id: snapshot_id,
            counts: Some(self.counts),
            partitions,
            ..ManifestFile::default()
        };
        Ok((content, listed))
    }

    pub(crate) fn has_room(&self, target_bytes: u64) -> bool {
        // Size shows only when a block ends, and the header alone may exceed a tiny target.
        self.container.has_no_block() || (self.container.len() as u64) < target_bytes
    }

    fn check_spec(&self, entry: &ManifestEntry) -> Result<()> {
        let partition = &entry.file.partition;
        if partition.spec_id != self.spec_id || partition.values.len() != self.partition_types.len()
        {
            return Err(Error::corrupt(format!(
                "the partition of {} does not fit its spec",
                entry.file.path
            )));
        }
        Ok(())
    }

    /// Notes an entry that has been written, for the manifest's record in the list.
    fn count(&mut self, entry: &ManifestEntry) {
        self.counts.add(entry);
        if entry.status != Status::Deleted {
            self.min_sequence_number = self.min_sequence_number.min(entry.sequence());
        }
        self.summarise(&entry.file.partition.values);
    }

    /// Widens the summaries to cover one more partition.
    fn summarise(&mut self, values: &[Option<Value>]) {
        for (position, summary) in self.summaries.iter_mut().enumerate() {
            let of_type = &self.partition_types[position];
            let value = values[position].as_ref();
            if let Some(lower) = &summary.lower
                && let Some(value) = value
                && !are_portable_bounds(of_type, &lower.0, &value.0)
            {
                self.are_summaries_portable = false;
            }
            widen_summary(summary, of_type, value);
        }
    }
}

/// The keys and values that a manifest of any version has in its Avro header.
fn header(table: &TableConfig, spec: &PartitionSpec) -> Result<Vec<(&'static str, String)>> {
    // Readers bind the spec to this schema, so it must have the spec's columns.
    let source_ids: Vec<i32> = spec
        .fields
        .iter()
        .filter_map(|field| field.source_id())
        .collect();
    let schema = table.schema_with(&source_ids).or(table.schemas.current());
    let schema = schema.cloned().unwrap_or_default();
    let schema_id = schema["schema-id"].as_i64().unwrap_or(0);
    let spec_fields = serde_json::to_string(&spec.fields).map_err(Error::other)?;

    Ok(vec![
        ("schema", schema.to_string()),
        ("schema-id", schema_id.to_string()),
        ("partition-spec", spec_fields),
        ("partition-spec-id", spec.spec_id.to_string()),
        ("format-version", table.format_version.to_string()),
    ])
}

/// Writes an entry's fields in the order in which [`schema::of_entry`] declares them.
fn write_entry(
    out: &mut Encoder,
    version: u8,
    partition_types: &[PrimitiveType],
    entry: &ManifestEntry,
) -> Result<()> {
    out.long(entry.status as i64);
    if version == 1 {
        out.long(entry.snapshot_id);
    } else {
        out.optional(Some(entry.snapshot_id), Encoder::long);
        out.optional(entry.sequence_number, Encoder::long);
        out.optional(entry.file_sequence_number, Encoder::long);
    }
    write_file(out, version, partition_types, &entry.file)?;
    out.raw(&entry.unknown);
    Ok(())
}

fn write_file(
    out: &mut Encoder,
    version: u8,
    partition_types: &[PrimitiveType],
    file: &DataFile,
) -> Result<()> {
    if version >= 2 {
        out.long(file.content as i64);
    }
    out.bytes(&file.path);
    out.bytes(&file.format);
    for (value, of_type) in file.partition.values.iter().zip(partition_types) {
        write_partition_value(out, value.as_ref(), of_type)?;
    }
    out.long(file.record_count);
    out.long(file.size);
    if version == 1 {
        out.long(BLOCK_SIZE);
    }

    write_metrics(out, file.metrics.as_deref().unwrap_or(&Metrics::default()));

    out.optional(file.key_metadata.as_ref(), Encoder::bytes);
    out.optional_array(&file.split_offsets, |out, offset| out.long(*offset));
    if version >= 2 {
        out.optional_array(&file.equality_ids, |out, id| out.long(*id));
    }
    out.optional(file.sort_order_id, Encoder::long);
    if version >= 3 {
        out.optional(file.first_row_id, Encoder::long);
    }
    if version >= 2 {
        out.optional(file.referenced_data_file.as_ref(), Encoder::bytes);
    }
    if version >= 3 {
        out.optional(file.content_offset, Encoder::long);
        out.optional(file.content_size, Encoder::long);
    } else if file.content_offset.is_some() {
        return Err(Error::corrupt("a deletion vector needs format version 3"));
    }

    out.raw(&file.unknown);
    Ok(())
}

fn write_metrics(out: &mut Encoder, metrics: &Metrics) {
    write_counts(out, &metrics.column_sizes);
    write_counts(out, &metrics.value_counts);
    write_counts(out, &metrics.null_counts);
    write_counts(out, &metrics.nan_counts);
    write_bounds(out, &metrics.lower_bounds);
    write_bounds(out, &metrics.upper_bounds);
}

fn write_counts(out: &mut Encoder, counts: &ById<i64>) {
    out.optional_array(counts, |out, (field_id, count)| {
        out.long(*field_id);
        out.long(*count);
    });
}

fn write_bounds(out: &mut Encoder, bounds: &ById<Value>) {
    out.optional_array(bounds, |out, (field_id, bound)| {
        out.long(*field_id);
        out.bytes(&bound.0);
    });
}

fn write_partition_value(
    out: &mut Encoder,
    value: Option<&Value>,
    of_type: &PrimitiveType,
) -> Result<()> {
    let Some(value) = value else {
        out.null();
        return Ok(());
    };
    let wrong = || Error::corrupt(format!("a partition value is not of type {of_type}"));
    let scalar = value.decode(of_type).ok_or_else(wrong)?;
    let canonical = Value::encode(scalar, of_type).ok_or_else(wrong)?.0;

    out.not_null();
    match (scalar, of_type) {
        (Scalar::Integer(unscaled), PrimitiveType::Decimal { precision, .. }) => {
            let size = schema::decimal_size(*precision)?;
            if canonical.len() > size {
                return Err(wrong());
            }
            let bytes = unscaled.to_be_bytes();
            out.raw(&bytes[bytes.len() - size..]);
        }
        (Scalar::Integer(number), PrimitiveType::Boolean) => out.boolean(number != 0),
        (Scalar::Integer(number), _) => out.long(number as i64),
        (_, PrimitiveType::String | PrimitiveType::Binary) => out.bytes(canonical),
        // Avro holds floats, doubles, UUIDs and fixeds in Iceberg's single-value form.
        _ => out.raw(canonical),
    }
    Ok(())
}

/// Widens one field's summary to cover a value.
fn widen_summary(summary: &mut FieldSummary, of_type: &PrimitiveType, value: Option<&Value>) {
    let Some(scalar) = value.and_then(|value| value.decode(of_type)) else {
        summary.contains_null = true;
        return;
    };
    if scalar.is_nan() {
        summary.contains_nan = Some(true);
        return;
    }

    let is_below = |bound: &Value| Some(scalar) < bound.decode(of_type);
    if summary.lower.as_ref().is_none_or(is_below) {
        summary.lower = Value::encode(scalar, of_type);
    }
    let is_above = |bound: &Value| Some(scalar) > bound.decode(of_type);
    if summary.upper.as_ref().is_none_or(is_above) {
        summary.upper = Value::encode(scalar, of_type);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};
    use twox_hash::XxHash64;

    use super::*;
    use crate::spec::manifest::fixtures::{
        context, entry, extend, field_ids_in, header_in, int, records_in, table,
        table_partitioned_by, write_manifest,
    };
    use crate::spec::manifest::{Content, Manifest, MetricsProjection};

    /// An entry with a different value in each field that a data file has in every version.
    fn full_entry() -> ManifestEntry {
        let mut entry = entry(Status::Existing, "/t/data/a.parquet", 10);
        entry.file.metrics = Some(Box::new(Metrics {
            column_sizes: Some(vec![(1, 11)]),
            value_counts: Some(vec![(1, 12)]),
            null_counts: Some(vec![(1, 13)]),
            nan_counts: Some(vec![(1, 14)]),
            lower_bounds: Some(vec![(1, int(15))]),
            upper_bounds: Some(vec![(1, int(16))]),
        }));
        entry.file.key_metadata = Some([17].into());
        entry.file.split_offsets = Some(vec![4, 18]);
        entry.file.sort_order_id = Some(19);
        entry
    }

    fn deletion_vector() -> ManifestEntry {
        let mut entry = entry(Status::Added, "/t/data/v.puffin", 2);
        entry.file.content = Content::PositionDeletes;
        entry.file.format = "PUFFIN".to_owned();
        entry.file.referenced_data_file = Some("/t/data/a.parquet".to_owned());
        entry.file.content_offset = Some(4);
        entry.file.content_size = Some(40);
        entry
    }

    /// Writes an entry, checks that it reads back the same, and gives its record as another library
    /// reads it.
    fn round_trip(table: &TableConfig, entry: &ManifestEntry) -> Json {
        let (content, listed) = write_manifest(table, std::slice::from_ref(entry));
        let parsed = Manifest::parse(table, &listed, &content, &MetricsProjection::Everything);
        assert_eq!(
            format!("{:?}", parsed.unwrap().entries),
            format!("{:?}", [entry])
        );
        records_in(&content).remove(0)
    }

    /// The fields of [`full_entry`]'s file that are in every version.
    fn full_file() -> Json {
        json!({
            "file_path": "/t/data/a.parquet",
            "file_format": "PARQUET",
            "partition": {"level": 1},
            "record_count": 10,
            "file_size_in_bytes": 100,
            "column_sizes": [{"key": 1, "value": 11}],
            "value_counts": [{"key": 1, "value": 12}],
            "null_value_counts": [{"key": 1, "value": 13}],
            "nan_value_counts": [{"key": 1, "value": 14}],
            "lower_bounds": [{"key": 1, "value": [15, 0, 0, 0]}],
            "upper_bounds": [{"key": 1, "value": [16, 0, 0, 0]}],
            "key_metadata": [17],
            "split_offsets": [4, 18],
            "sort_order_id": 19,
        })
    }

    #[test]
    fn version_1_has_a_block_size_and_no_sequence_numbers() {
        let mut entry = full_entry();
        entry.sequence_number = Some(0);
        entry.file_sequence_number = Some(0);

        let mut file = full_file();
        file["block_size_in_bytes"] = json!(64 * 1024 * 1024);
        let expected = json!({"status": 0, "snapshot_id": 7, "data_file": file});
        assert_eq!(round_trip(&table(1), &entry), expected);
    }

    #[test]
    fn version_2_has_sequence_numbers_and_the_fields_of_delete_files() {
        let mut file = full_file();
        extend(
            &mut file,
            json!({"content": 0, "equality_ids": null, "referenced_data_file": null}),
        );
        let expected = json!({
            "status": 0,
            "snapshot_id": 7,
            "sequence_number": 3,
            "file_sequence_number": 4,
            "data_file": file,
        });
        assert_eq!(round_trip(&table(2), &full_entry()), expected);
    }

    #[test]
    fn version_3_has_first_row_ids_and_the_fields_of_deletion_vectors() {
        let mut entry = full_entry();
        entry.file.first_row_id = Some(20);

        let mut file = full_file();
        let since_version_1 = json!({
            "content": 0,
            "equality_ids": null,
            "first_row_id": 20,
            "referenced_data_file": null,
            "content_offset": null,
            "content_size_in_bytes": null,
        });
        extend(&mut file, since_version_1);
        assert_eq!(round_trip(&table(3), &entry)["data_file"], file);
    }

    #[test]
    fn an_equality_delete_file_keeps_its_columns() {
        let mut entry = entry(Status::Added, "a", 10);
        entry.file.content = Content::EqualityDeletes;
        entry.file.equality_ids = Some(vec![2, 1]);

        let record = round_trip(&table(2), &entry);

        assert_eq!(record["status"], 1);
        assert_eq!(record["data_file"]["content"], 2);
        assert_eq!(record["data_file"]["equality_ids"], json!([2, 1]));
    }

    #[test]
    fn a_deletion_vector_keeps_its_place_and_its_data_file() {
        let record = round_trip(&table(3), &deletion_vector());

        let file = &record["data_file"];
        assert_eq!(file["content"], 1);
        assert_eq!(file["referenced_data_file"], "/t/data/a.parquet");
        assert_eq!(file["content_offset"], 4);
        assert_eq!(file["content_size_in_bytes"], 40);
    }

    #[test]
    fn a_deletion_vector_cannot_be_written_before_version_3() {
        let mut writer = ManifestWriter::new(&context(), &table(2), 0, true, None).unwrap();
        let error = writer.add(&deletion_vector()).unwrap_err();
        assert!(error.to_string().contains("needs format version 3"));
    }

    #[test]
    fn an_entry_of_another_spec_is_refused() {
        let mut entry = entry(Status::Added, "a", 10);
        entry.file.partition.spec_id = 1;
        let mut writer = ManifestWriter::new(&context(), &table(2), 0, false, None).unwrap();
        let error = writer.add(&entry).unwrap_err();
        assert!(error.to_string().contains("does not fit its spec"));
    }

    #[test]
    fn fields_have_the_ids_of_the_spec() {
        let (content, _) = write_manifest(&table(3), &[full_entry()]);
        let ids = field_ids_in(&content);

        let expected = [
            ("status", 0),
            ("snapshot_id", 1),
            ("data_file", 2),
            ("sequence_number", 3),
            ("file_sequence_number", 4),
            ("data_file.content", 134),
            ("data_file.file_path", 100),
            ("data_file.file_format", 101),
            ("data_file.partition", 102),
            ("data_file.partition.level", 1000),
            ("data_file.record_count", 103),
            ("data_file.file_size_in_bytes", 104),
            ("data_file.column_sizes", 108),
            ("data_file.column_sizes.key", 117),
            ("data_file.column_sizes.value", 118),
            ("data_file.value_counts", 109),
            ("data_file.value_counts.key", 119),
            ("data_file.value_counts.value", 120),
            ("data_file.null_value_counts", 110),
            ("data_file.null_value_counts.key", 121),
            ("data_file.null_value_counts.value", 122),
            ("data_file.nan_value_counts", 137),
            ("data_file.nan_value_counts.key", 138),
            ("data_file.nan_value_counts.value", 139),
            ("data_file.lower_bounds", 125),
            ("data_file.lower_bounds.key", 126),
            ("data_file.lower_bounds.value", 127),
            ("data_file.upper_bounds", 128),
            ("data_file.upper_bounds.key", 129),
            ("data_file.upper_bounds.value", 130),
            ("data_file.key_metadata", 131),
            ("data_file.split_offsets", 132),
            ("data_file.equality_ids", 135),
            ("data_file.sort_order_id", 140),
            ("data_file.first_row_id", 142),
            ("data_file.referenced_data_file", 143),
            ("data_file.content_offset", 144),
            ("data_file.content_size_in_bytes", 145),
        ];
        for (name, id) in expected {
            assert_eq!(ids[name], id, "{name}");
        }
        assert_eq!(ids.as_object().unwrap().len(), expected.len());
    }

    #[test]
    fn the_header_gives_the_version_the_spec_and_the_content() {
        let (data, _) = write_manifest(&table(2), &[full_entry()]);
        assert_eq!(header_in(&data, "format-version"), Some("2"));
        assert_eq!(header_in(&data, "partition-spec-id"), Some("0"));
        assert_eq!(header_in(&data, "content"), Some("data"));

        let spec: Json = header_in(&data, "partition-spec").unwrap().parse().unwrap();
        let level =
            json!({"name": "level", "transform": "identity", "source-id": 2, "field-id": 1000});
        assert_eq!(spec, json!([level]));

        let (deletes, listed) = write_manifest(&table(3), &[deletion_vector()]);
        assert_eq!(header_in(&deletes, "content"), Some("deletes"));
        assert!(listed.holds_deletes);
    }

    #[test]
    fn the_least_sequence_number_is_that_of_the_live_entries() {
        let least_of = |numbers: &[(Status, Option<i64>)]| {
            let mut entries = Vec::new();
            for &(status, sequence_number) in numbers {
                entries.push(ManifestEntry {
                    sequence_number,
                    ..entry(status, "a", 10)
                });
            }
            let (_, listed) = write_manifest(&table(2), &entries);
            listed.min_sequence_number
        };
        let deleted = (Status::Deleted, Some(1));
        let existing = (Status::Existing, Some(5));
        let inheriting = (Status::Added, None);

        assert_eq!(least_of(&[deleted, existing, inheriting]), 5);
        assert_eq!(least_of(&[deleted, inheriting]), 9);
    }

    /// The summaries of a manifest with a file for each of these partition values.
    fn summaries_of(of_type: &str, values: &[Option<Value>]) -> Option<Vec<FieldSummary>> {
        let mut entries = Vec::new();
        for value in values {
            let mut entry = entry(Status::Added, "a", 10);
            entry.file.partition.values = vec![value.clone()];
            entries.push(entry);
        }
        let (_, listed) = write_manifest(&table_partitioned_by(2, of_type), &entries);
        listed.partitions
    }

    #[test]
    fn a_summary_bounds_values_in_the_order_of_their_type() {
        let values = [Some(int(1)), Some(int(256)), Some(int(-1))];

        let summary = summaries_of("int", &values).unwrap().remove(0);

        assert_eq!(summary.lower, Some(int(-1)));
        assert_eq!(summary.upper, Some(int(256)));
        assert!(!summary.contains_null);
        assert_eq!(summary.contains_nan, Some(false));
    }

    #[test]
    fn a_summary_keeps_nulls_and_nans_out_of_its_bounds() {
        let double = |number: f64| Some(Value(number.to_le_bytes().into()));
        let values = [double(f64::NAN), double(0.0), None, double(-0.0)];

        let summary = summaries_of("double", &values).unwrap().remove(0);

        assert_eq!(summary.lower, double(-0.0));
        assert_eq!(summary.upper, double(0.0));
        assert!(summary.contains_null);
        assert_eq!(summary.contains_nan, Some(true));
    }

    #[test]
    fn a_summary_of_only_nulls_has_no_bounds() {
        let summary = summaries_of("int", &[None]).unwrap().remove(0);

        assert!(summary.contains_null);
        assert_eq!(summary.lower, None);
        assert_eq!(summary.upper, None);
    }

    #[test]
    fn uuids_that_readers_order_differently_have_no_summary() {
        let uuid = |byte: u8| Some(Value(vec![byte; 16]));
        assert!(summaries_of("uuid", &[uuid(0x01), uuid(0x7f)]).is_some());
        assert!(summaries_of("uuid", &[uuid(0x01), uuid(0x80)]).is_none());
    }

    /// Spreads an entry for each path over manifests of about `target_bytes`.
    fn fill(paths: &[String], target_bytes: u64) -> Vec<(Bytes, ManifestFile)> {
        let context = context();
        let table = table(2);
        let entries = paths.iter().map(|path| entry(Status::Added, path, 10));
        let start = || ManifestWriter::new(&context, &table, 0, false, None);

        let writers = ManifestWriter::fill(entries, target_bytes, start).unwrap();
        let finish = |writer: ManifestWriter| writer.finish(String::new(), 8).unwrap();
        writers.into_iter().map(finish).collect()
    }

    /// Paths of which each takes at least 32 bytes, however it is compressed.
    fn random_paths(count: u32) -> Vec<String> {
        let path = |number: u32| {
            let hashes = [0, 1, 2, 3].map(|seed| XxHash64::oneshot(seed, &number.to_le_bytes()));
            hashes.map(|hash| format!("{hash:016x}")).concat()
        };
        (0..count).map(path).collect()
    }

    #[test]
    fn entries_are_split_at_the_target_size_and_keep_their_order() {
        const TARGET_BYTES: usize = 128 << 10;
        let paths = random_paths(20_000);

        let manifests = fill(&paths, TARGET_BYTES as u64);

        assert!(manifests.len() >= 3);
        let mut paths_read = Vec::new();
        for (index, (content, listed)) in manifests.iter().enumerate() {
            let is_last = index == manifests.len() - 1;
            assert!(is_last || content.len() >= TARGET_BYTES);
            assert!(content.len() < 2 * TARGET_BYTES);
            assert_eq!(listed.length, content.len() as i64);

            let parsed =
                Manifest::parse(&table(2), listed, content, &MetricsProjection::Everything);
            for entry in parsed.unwrap().entries {
                paths_read.push(entry.file.path);
            }
        }
        assert_eq!(paths_read, paths);
    }

    #[test]
    fn a_target_below_the_size_of_the_header_does_not_give_a_manifest_for_each_entry() {
        assert_eq!(fill(&random_paths(10), 1).len(), 1);
    }

    #[test]
    fn no_entries_need_no_manifest() {
        assert!(fill(&[], 1).is_empty());
    }
}
