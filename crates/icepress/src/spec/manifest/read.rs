//! Reads a manifest.

use std::sync::Arc;

use super::entry::{ById, Content, DataFile, ManifestEntry, Metrics, Status};
use super::manifest_file::{Counts, ManifestFile};
use super::names;
use super::partition::PartitionReader;
use super::schema::declared;
use crate::runtime::error::{Error, Result};
use crate::spec::avro::{ContainerReader, Decoder, Field, Node};
use crate::spec::config::TableConfig;
use crate::spec::value::Value;

const COPYABLE_FILE_BYTES: i64 = 1 << 20;

/// A manifest's live entries.
pub(crate) struct Manifest {
    pub entries: Vec<ManifestEntry>,
    /// Counts of all its entries, deleted ones too.
    pub counts: Counts,
    pub(super) unknown_in_entry: Vec<Field>,
    pub(super) unknown_in_file: Vec<Field>,
}

/// How much of each entry's metrics to keep. They are most of its size.
#[derive(Clone, Debug)]
pub(crate) enum MetricsProjection {
    Everything,
    /// The counts and bounds of these columns alone, the NaN counts of a large file, and no split offsets.
    Columns(Arc<[i32]>),
}

struct Reader<'a> {
    listed: &'a ManifestFile,
    keep: &'a MetricsProjection,
    partition: PartitionReader,
    next_row_id: Option<i64>,
}

impl Manifest {
    pub(crate) fn parse(
        table: &TableConfig,
        listed: &ManifestFile,
        content: &[u8],
        keep: &MetricsProjection,
    ) -> Result<Self> {
        let container = ContainerReader::open(content)?;
        let schema = container.schema()?;
        let goes_by_name = !names::has_ids(&schema);
        let schema = names::OF_ENTRY.complete(schema);
        let fields = schema.fields()?;
        let file_fields = find(fields, 2)?.fields()?;
        [100, 101, 103, 104]
            .into_iter()
            .try_for_each(|id| find(file_fields, id).map(drop))?;
        find(fields, 0)?;

        let spec = table.spec(listed.spec_id)?;
        let stored = if spec.fields.is_empty() {
            find(file_fields, 102).and_then(Node::fields).unwrap_or(&[])
        } else {
            find(file_fields, 102)?.fields()?
        };
        let partition = PartitionReader::new(table, spec, stored, goes_by_name)?;
        let mut reader = Reader {
            listed,
            keep,
            partition,
            next_row_id: listed.first_row_id,
        };

        let expected = listed
            .counts
            .map_or(0, |counts| counts.live_files().clamp(0, 10_000));
        let (mut entries, mut counts) = (Vec::with_capacity(expected as usize), Counts::default());
        container.for_each(|decoder| {
            let entry = reader.entry(decoder, fields)?;
            counts.add(&entry);
            entries.extend((entry.status != Status::Deleted).then_some(entry));
            Ok(())
        })?;
        listed.check_whole(content.len(), entries.len())?;
        let unknown = |fields: &[Field], is_known: fn(i32) -> bool| {
            fields
                .iter()
                .filter(|field| !field.id.is_some_and(is_known))
                .cloned()
                .collect()
        };
        Ok(Self {
            entries,
            counts,
            unknown_in_entry: unknown(fields, |id| matches!(id, 0..=4)),
            unknown_in_file: unknown(
                file_fields,
                |id| matches!(id, 100..=110 | 125 | 128 | 131 | 132 | 134 | 135 | 137 | 140 | 142..=145),
            ),
        })
    }

    /// Equal for manifests whose entries can be written side by side.
    pub(crate) fn unknown_fields(&self) -> String {
        format!(
            "{} {}",
            declared(&self.unknown_in_entry),
            declared(&self.unknown_in_file)
        )
    }
}

impl Reader<'_> {
    fn entry(&mut self, decoder: &mut Decoder<'_>, fields: &[Field]) -> Result<ManifestEntry> {
        let (mut entry, mut unknown) = (
            ManifestEntry {
                snapshot_id: self.listed.added_snapshot_id,
                ..ManifestEntry::default()
            },
            Vec::new(),
        );
        for Field { id, node, .. } in fields {
            match id {
                Some(0) => {
                    entry.status = pick(
                        decoder.long(node)?,
                        [Status::Existing, Status::Added, Status::Deleted],
                        "status",
                    )?
                }
                Some(1) => entry.snapshot_id = decoder.long(node)?.unwrap_or(entry.snapshot_id),
                Some(2) => {
                    let fields = decoder.branch(node)?.fields()?;
                    entry.file = self.file(decoder, fields)?;
                }
                Some(3) => entry.sequence_number = decoder.long(node)?,
                Some(4) => entry.file_sequence_number = decoder.long(node)?,
                _ => unknown.extend_from_slice(decoder.span(node)?),
            }
        }
        entry.unknown = unknown.into();
        if entry.status == Status::Added || self.listed.sequence_number == 0 {
            entry
                .sequence_number
                .get_or_insert(self.listed.sequence_number);
            entry
                .file_sequence_number
                .get_or_insert(self.listed.sequence_number);
        }
        if entry.status == Status::Deleted {
            return Ok(entry);
        }
        if entry.sequence_number.is_none() {
            return Err(Error::corrupt(format!(
                "the entry of {} has no sequence number",
                entry.file.path
            )));
        }
        if (entry.file.content != Content::Data) != self.listed.holds_deletes {
            return Err(Error::corrupt(format!(
                "{} is in a manifest of the other kind of content",
                entry.file.path
            )));
        }
        if let (Some(next), None, Content::Data) = (
            &mut self.next_row_id,
            entry.file.first_row_id,
            entry.file.content,
        ) {
            entry.file.first_row_id = Some(*next);
            *next = next.saturating_add(entry.file.record_count);
        }
        Ok(entry)
    }

    fn file(&self, decoder: &mut Decoder<'_>, fields: &[Field]) -> Result<DataFile> {
        let missing = || Error::corrupt("an entry lacks a required value");
        let (mut file, mut metrics, mut unknown) =
            (DataFile::default(), Metrics::default(), Vec::new());
        file.partition.spec_id = self.listed.spec_id;
        let keeps_all = matches!(self.keep, MetricsProjection::Everything);
        let bound = |decoder: &mut Decoder<'_>, node: &Node| {
            Ok(decoder.bytes(node)?.map(|bytes| Value(bytes.into())))
        };
        let count = |decoder: &mut Decoder<'_>, node: &Node| decoder.long(node);
        for Field { id, node, .. } in fields {
            match id {
                Some(100) => file.path = decoder.text(node)?.ok_or_else(missing)?,
                Some(101) => file.format = decoder.text(node)?.ok_or_else(missing)?,
                Some(102) => file.partition.values = self.partition.read(decoder, node)?,
                Some(103) => file.record_count = decoder.long(node)?.ok_or_else(missing)?,
                Some(104) => file.size = decoder.long(node)?.ok_or_else(missing)?,
                // Deprecated in version 1, and gone since.
                Some(105..=107) => decoder.skip(node)?,
                Some(108 | 132) if !keeps_all => decoder.skip(node)?,
                Some(108) => metrics.column_sizes = by_id(self.keep, decoder, node, count)?,
                Some(109) => metrics.value_counts = by_id(self.keep, decoder, node, count)?,
                Some(110) => metrics.null_counts = by_id(self.keep, decoder, node, count)?,
                // Only a file that is known to have no NaN can have its floats copied.
                Some(137) if file.size >= COPYABLE_FILE_BYTES => {
                    metrics.nan_counts =
                        by_id(&MetricsProjection::Everything, decoder, node, count)?
                }
                Some(137) => metrics.nan_counts = by_id(self.keep, decoder, node, count)?,
                Some(125) => metrics.lower_bounds = by_id(self.keep, decoder, node, bound)?,
                Some(128) => metrics.upper_bounds = by_id(self.keep, decoder, node, bound)?,
                Some(131) => file.key_metadata = decoder.bytes(node)?.map(Into::into),
                Some(132) => file.split_offsets = decoder.array(node, Decoder::long)?,
                Some(134) => {
                    let kinds = [
                        Content::Data,
                        Content::PositionDeletes,
                        Content::EqualityDeletes,
                    ];
                    file.content = pick(decoder.long(node)?.or(Some(0)), kinds, "content")?;
                }
                Some(135) => file.equality_ids = decoder.array(node, Decoder::int)?,
                Some(140) => file.sort_order_id = decoder.int(node)?,
                Some(142) => file.first_row_id = decoder.long(node)?,
                Some(143) => file.referenced_data_file = decoder.text(node)?,
                Some(144) => file.content_offset = decoder.long(node)?,
                Some(145) => file.content_size = decoder.long(node)?,
                _ => unknown.extend_from_slice(decoder.span(node)?),
            }
        }
        Ok(DataFile {
            metrics: (metrics != Metrics::default()).then(|| metrics.into()),
            unknown: unknown.into(),
            ..file
        })
    }
}

fn by_id<T>(
    keep: &MetricsProjection,
    decoder: &mut Decoder<'_>,
    node: &Node,
    read: impl Fn(&mut Decoder<'_>, &Node) -> Result<Option<T>>,
) -> Result<ById<T>> {
    if matches!(keep, MetricsProjection::Columns(ids) if ids.is_empty()) {
        return decoder.skip(node).map(|()| None);
    }
    decoder.array(node, |decoder, item| {
        let [key, value] = decoder.branch(item)?.fields()? else {
            return Err(Error::corrupt("a map's item is not a key and a value"));
        };
        match (decoder.int(&key.node)?, keep) {
            (Some(id), MetricsProjection::Columns(ids)) if !ids.contains(&id) => {
                decoder.skip(&value.node).map(|()| None)
            }
            (id, _) => Ok(id.zip(read(decoder, &value.node)?)),
        }
    })
}

pub(super) fn find(fields: &[Field], id: i32) -> Result<&Node> {
    let found = fields.iter().find(|field| field.id == Some(id));
    found
        .map(|field| &field.node)
        .ok_or_else(|| Error::corrupt(format!("not a manifest: it lacks field {id}")))
}

fn pick<T: Copy>(code: Option<i64>, choices: [T; 3], what: &str) -> Result<T> {
    let chosen = code.and_then(|code| choices.get(usize::try_from(code).ok()?).copied());
    chosen.ok_or_else(|| {
        Error::corrupt(format!(
            "an entry has the unknown {what} {}",
            code.unwrap_or(-1)
        ))
    })
}
