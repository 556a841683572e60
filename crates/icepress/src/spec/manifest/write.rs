//! Writes a manifest.

use bytes::Bytes;
use iceberg::spec::PrimitiveType;

use super::entry::{ById, DataFile, ManifestEntry, Metrics, Status};
use super::manifest_file::{Counts, FieldSummary, ManifestFile};
use super::read::Manifest;
use super::schema;
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::spec::avro::{ContainerWriter, Encoder};
use crate::spec::config::TableConfig;
use crate::spec::value::{Scalar, Value, are_portable_bounds};

/// Version 1 requires a block size, which nothing reads.
const BLOCK_SIZE: i64 = 64 << 20;

/// A manifest of one spec, and of either data or deletes.
pub(crate) struct ManifestWriter {
    container: ContainerWriter,
    version: u8,
    types: Vec<PrimitiveType>,
    listed: ManifestFile,
    summaries: Vec<FieldSummary>,
    /// Whether every reader puts the values so far in the same order.
    are_portable: bool,
    counts: Counts,
}

impl ManifestWriter {
    /// Starts a manifest. If it replaces one, `source` gives the unknown fields that its entries have.
    pub(crate) fn new(
        context: &Context,
        table: &TableConfig,
        spec_id: i32,
        holds_deletes: bool,
        source: Option<&Manifest>,
    ) -> Result<Self> {
        let (version, spec) = (table.format_version, table.spec(spec_id)?);
        let types = schema::partition_types(table, spec)?;
        let (in_entry, in_file) = source
            .map(|source| (&source.unknown_in_entry[..], &source.unknown_in_file[..]))
            .unwrap_or_default();
        let avro_schema = schema::of_entry(
            version,
            schema::of_partition(spec, &types)?,
            in_entry,
            in_file,
        )?;

        // Readers bind the spec to this schema, so it must have the spec's columns.
        let sources: Vec<i32> = spec
            .fields
            .iter()
            .filter_map(|field| field.source_id())
            .collect();
        let table_schema = table
            .schema_with(&sources)
            .or(table.schemas.first())
            .cloned()
            .unwrap_or_default();
        let mut header = vec![
            ("schema", table_schema.to_string()),
            (
                "schema-id",
                table_schema["schema-id"].as_i64().unwrap_or(0).to_string(),
            ),
            (
                "partition-spec",
                serde_json::to_string(&spec.fields).map_err(Error::other)?,
            ),
            ("partition-spec-id", spec_id.to_string()),
            ("format-version", version.to_string()),
        ];
        header.extend((version > 1).then(|| {
            (
                "content",
                if holds_deletes { "deletes" } else { "data" }.to_owned(),
            )
        }));
        Ok(Self {
            container: ContainerWriter::new(
                &avro_schema,
                &header,
                context.ambient().uuid().into_bytes(),
            )?,
            version,
            summaries: vec![
                FieldSummary {
                    contains_nan: Some(false),
                    ..FieldSummary::default()
                };
                types.len()
            ],
            are_portable: true,
            types,
            listed: ManifestFile {
                spec_id,
                holds_deletes,
                min_sequence_number: i64::MAX,
                ..ManifestFile::default()
            },
            counts: Counts::default(),
        })
    }

    /// Spreads entries over as many manifests of about `target_bytes` as they need.
    pub(crate) fn fill(
        entries: impl Iterator<Item = ManifestEntry>,
        target_bytes: u64,
        start: impl Fn() -> Result<Self>,
    ) -> Result<Vec<Self>> {
        let mut writers = Vec::<Self>::new();
        for entry in entries {
            // Size shows only when a block ends, and the header alone may exceed a tiny target.
            let is_open = |last: &&mut Self| {
                last.container.has_no_block() || (last.container.len() as u64) < target_bytes
            };
            match writers.last_mut().filter(is_open) {
                Some(last) => last.add(&entry)?,
                None => writers
                    .push(start().and_then(|mut writer| writer.add(&entry).map(|()| writer))?),
            }
        }
        Ok(writers)
    }

    pub(crate) fn add(&mut self, entry: &ManifestEntry) -> Result<()> {
        let partition = &entry.file.partition;
        if partition.spec_id != self.listed.spec_id || partition.values.len() != self.types.len() {
            return Err(Error::corrupt(format!(
                "the partition of {} does not fit its spec",
                entry.file.path
            )));
        }
        let out = self.container.record()?;
        out.long(entry.status as i64);
        if self.version == 1 {
            out.long(entry.snapshot_id);
        } else {
            for number in [
                Some(entry.snapshot_id),
                entry.sequence_number,
                entry.file_sequence_number,
            ] {
                out.optional(number, Encoder::long);
            }
        }
        write_file(out, self.version, &self.types, &entry.file)
            .map_err(|error| error.about(&entry.file.path))?;
        out.raw(&entry.unknown);

        self.counts.add(entry);
        if entry.status != Status::Deleted {
            self.listed.min_sequence_number = self.listed.min_sequence_number.min(entry.sequence());
        }
        for ((summary, of_type), value) in self
            .summaries
            .iter_mut()
            .zip(&self.types)
            .zip(&partition.values)
        {
            let mut against_earlier = summary.lower.iter().zip(value);
            self.are_portable &= against_earlier
                .all(|(lower, value)| are_portable_bounds(of_type, &lower.0, &value.0));
            summarise(summary, of_type, value.as_ref());
        }
        Ok(())
    }

    /// The manifest, and its record. [`ManifestFile::in_commit`] completes the record.
    pub(crate) fn finish(self, path: String, snapshot_id: i64) -> Result<(Bytes, ManifestFile)> {
        let content = self.container.finish()?;
        // A summary without bounds would say that every value is null, so it is all of them or none.
        let partitions = self.are_portable.then_some(self.summaries);
        let (length, counts) = (content.len() as i64, Some(self.counts));
        Ok((
            content,
            ManifestFile {
                path,
                length,
                added_snapshot_id: snapshot_id,
                counts,
                partitions,
                ..self.listed
            },
        ))
    }
}

fn write_file(
    out: &mut Encoder,
    version: u8,
    types: &[PrimitiveType],
    file: &DataFile,
) -> Result<()> {
    if version > 1 {
        out.long(file.content as i64);
    }
    out.bytes(&file.path);
    out.bytes(&file.format);
    for (value, of_type) in file.partition.values.iter().zip(types) {
        out.long(value.is_some());
        value
            .as_ref()
            .map_or(Ok(()), |value| write_partition_value(out, value, of_type))?;
    }
    out.long(file.record_count);
    out.long(file.size);
    if version == 1 {
        out.long(BLOCK_SIZE);
    }
    let no_metrics = Metrics::default();
    let metrics = file.metrics.as_deref().unwrap_or(&no_metrics);
    for counts in [
        &metrics.column_sizes,
        &metrics.value_counts,
        &metrics.null_counts,
        &metrics.nan_counts,
    ] {
        write_by_id(out, counts, |out, count| out.long(*count));
    }
    for bounds in [&metrics.lower_bounds, &metrics.upper_bounds] {
        write_by_id(out, bounds, |out, bound| out.bytes(&bound.0));
    }
    out.optional(file.key_metadata.as_ref(), Encoder::bytes);
    out.optional_array(&file.split_offsets, |out, offset| out.long(*offset));
    if version > 1 {
        out.optional_array(&file.equality_ids, |out, id| out.long(*id));
    }
    out.optional(file.sort_order_id, Encoder::long);
    if version > 2 {
        out.optional(file.first_row_id, Encoder::long);
    }
    if version > 1 {
        out.optional(file.referenced_data_file.as_ref(), Encoder::bytes);
    }
    if version > 2 {
        out.optional(file.content_offset, Encoder::long);
        out.optional(file.content_size, Encoder::long);
    } else if file.content_offset.is_some() {
        return Err(Error::corrupt("a deletion vector needs format version 3"));
    }
    out.raw(&file.unknown);
    Ok(())
}

fn write_by_id<T>(out: &mut Encoder, map: &ById<T>, write: impl Fn(&mut Encoder, &T)) {
    out.optional_array(map, |out, (id, value)| {
        out.long(*id);
        write(out, value);
    });
}

fn write_partition_value(out: &mut Encoder, value: &Value, of_type: &PrimitiveType) -> Result<()> {
    let wrong = || Error::corrupt(format!("a partition value is not of type {of_type}"));
    let scalar = value.decode(of_type).ok_or_else(wrong)?;
    let canonical = Value::encode(scalar, of_type).ok_or_else(wrong)?.0;
    match (scalar, of_type) {
        (Scalar::Integer(number), PrimitiveType::Decimal { precision, .. }) => {
            let size = schema::decimal_size(*precision)?;
            if canonical.len() > size {
                return Err(wrong());
            }
            out.raw(&number.to_be_bytes()[16 - size..]);
        }
        (_, PrimitiveType::String | PrimitiveType::Binary) => out.bytes(canonical),
        (Scalar::Integer(number), _) if *of_type != PrimitiveType::Boolean => {
            out.long(number as i64)
        }
        _ => out.raw(canonical),
    }
    Ok(())
}

fn summarise(summary: &mut FieldSummary, of_type: &PrimitiveType, value: Option<&Value>) {
    let Some(scalar) = value.and_then(|value| value.decode(of_type)) else {
        summary.contains_null = true;
        return;
    };
    if scalar.is_nan() {
        summary.contains_nan = Some(true);
        return;
    }
    if summary
        .lower
        .as_ref()
        .is_none_or(|lower| Some(scalar) < lower.decode(of_type))
    {
        summary.lower = Value::encode(scalar, of_type);
    }
    if summary
        .upper
        .as_ref()
        .is_none_or(|upper| Some(scalar) > upper.decode(of_type))
    {
        summary.upper = Value::encode(scalar, of_type);
    }
}
