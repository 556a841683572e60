//! Manifest lists.

use bytes::Bytes;

use super::entry::Status;
use super::manifest_file::{Counts, FieldSummary, ManifestFile};
use super::{names, schema};
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;
use crate::spec::avro::{ContainerReader, ContainerWriter, Decoder, Encoder, Field, Node};
use crate::spec::metadata::{NewSnapshot, Snapshot};
use crate::spec::value::Value;

/// The manifests of one snapshot.
#[derive(Default)]
pub(crate) struct ManifestList {
    pub manifests: Vec<ManifestFile>,
    /// The size of the list's own file.
    pub bytes: u64,
    /// The fields of its records that icepress does not know.
    unknown: Vec<Field>,
}

/// The order in which a list gives counts.
const COUNTED: [Status; 3] = [Status::Added, Status::Existing, Status::Deleted];

impl ManifestList {
    pub(crate) async fn of_snapshot(context: &Context, snapshot: &Snapshot) -> Result<Self> {
        if let Some(location) = &snapshot.manifest_list {
            let content = context.store.get(location).await?;
            let list = blocking(move || Self::parse(&content))
                .await
                .map_err(|error| error.about(location))?;
            if list.manifests.is_empty()
                && snapshot
                    .summary()
                    .get("total-data-files")
                    .is_some_and(|total| total != "0")
            {
                return Err(Error::corrupt(format!(
                    "{location} lists no manifest, but its snapshot has data files"
                )));
            }
            return Ok(list);
        }
        let paths = snapshot.manifests.as_ref().ok_or_else(|| {
            Error::corrupt(format!(
                "snapshot {} has no manifest list",
                snapshot.snapshot_id
            ))
        })?;
        let mut list = Self::default();
        for path in paths {
            let content = context.store.get(path).await?;
            let spec_id = ContainerReader::open(&content)
                .map_err(|error| error.about(path))?
                .header("partition-spec-id");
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
        self.manifests
            .iter()
            .rev()
            .filter(|manifest| !manifest.holds_deletes && manifest.may_be_live())
            .collect()
    }

    /// The manifests that may hold live delete files, oldest first.
    pub(crate) fn of_deletes(&self) -> Vec<&ManifestFile> {
        self.manifests
            .iter()
            .rev()
            .filter(|manifest| manifest.holds_deletes && manifest.may_be_live())
            .collect()
    }

    pub(crate) fn parse(content: &[u8]) -> Result<Self> {
        let container = ContainerReader::open(content)?;
        let schema = names::OF_LISTED_MANIFEST.complete(container.schema()?);
        let fields = schema.fields()?;
        if !(500..=502).all(|id| fields.iter().any(|field| field.id == Some(id))) {
            return Err(Error::corrupt("not a manifest list"));
        }
        let is_known = |field: &Field| matches!(field.id, Some(500..=507 | 512..=517 | 519 | 520));
        let mut list = Self {
            manifests: Vec::new(),
            bytes: content.len() as u64,
            unknown: fields
                .iter()
                .filter(|field| !is_known(field))
                .cloned()
                .collect(),
        };
        container.for_each(|decoder| {
            read_record(decoder, fields).map(|manifest| list.manifests.push(manifest))
        })?;
        Ok(list)
    }

    /// Encodes the list that follows this one. Every manifest must have its counts.
    pub(crate) fn encode_next(
        &self,
        context: &Context,
        version: u8,
        snapshot: &NewSnapshot,
        manifests: &[ManifestFile],
    ) -> Result<Bytes> {
        let mut header = vec![
            ("snapshot-id", snapshot.snapshot_id.to_string()),
            (
                "parent-snapshot-id",
                snapshot
                    .parent_snapshot_id
                    .map_or_else(|| "null".to_owned(), |id| id.to_string()),
            ),
            ("format-version", version.to_string()),
        ];
        header.extend(
            (version > 1).then(|| ("sequence-number", snapshot.sequence_number.to_string())),
        );
        header.extend(
            snapshot
                .first_row_id
                .map(|id| ("first-row-id", id.to_string())),
        );
        let mut writer = ContainerWriter::new(
            &schema::of_list(version, &self.unknown)?,
            &header,
            context.ambient().uuid().into_bytes(),
        )?;
        for manifest in manifests {
            let out = writer.record()?;
            write_record(out, version, manifest)?;
            match &manifest.unknown {
                Some(values) => out.raw(values),
                None => self
                    .unknown
                    .iter()
                    .try_for_each(|field| write_null(out, field))?,
            }
        }
        writer.finish()
    }
}

fn read_record(decoder: &mut Decoder<'_>, fields: &[Field]) -> Result<ManifestFile> {
    let missing = || Error::corrupt("a manifest's record lacks a required value");
    let (mut manifest, mut unknown) = (ManifestFile::default(), Vec::new());
    let (mut counts, mut counted) = (Counts::default(), 0);
    for Field { id, node, .. } in fields {
        match *id {
            Some(500) => manifest.path = decoder.text(node)?.ok_or_else(missing)?,
            Some(501) => manifest.length = decoder.long(node)?.ok_or_else(missing)?,
            Some(502) => manifest.spec_id = decoder.int(node)?.ok_or_else(missing)?,
            Some(503) => manifest.added_snapshot_id = decoder.long(node)?.unwrap_or_default(),
            Some(id @ (504..=506 | 512..=514)) => {
                if let Some(count) = decoder.long(node)? {
                    let (totals, first_id) = if id < 512 {
                        (&mut counts.files, 504)
                    } else {
                        (&mut counts.rows, 512)
                    };
                    totals[COUNTED[(id - first_id) as usize] as usize] = count;
                    counted += 1;
                }
            }
            Some(507) => manifest.partitions = decoder.array(node, read_summary)?,
            Some(515) => manifest.sequence_number = decoder.long(node)?.unwrap_or(0),
            Some(516) => manifest.min_sequence_number = decoder.long(node)?.unwrap_or(0),
            Some(517) => manifest.holds_deletes = decoder.long(node)?.unwrap_or(0) != 0,
            Some(519) => manifest.key_metadata = decoder.bytes(node)?.map(Into::into),
            Some(520) => manifest.first_row_id = decoder.long(node)?,
            _ => unknown.extend_from_slice(decoder.span(node)?),
        }
    }
    Ok(ManifestFile {
        counts: (counted == 6).then_some(counts),
        unknown: Some(unknown),
        ..manifest
    })
}

fn read_summary(decoder: &mut Decoder<'_>, node: &Node) -> Result<Option<FieldSummary>> {
    let mut summary = FieldSummary::default();
    for Field { id, node, .. } in decoder.branch(node)?.fields()? {
        match id {
            Some(509) => summary.contains_null = decoder.long(node)? != Some(0),
            Some(518) => summary.contains_nan = decoder.long(node)?.map(|flag| flag != 0),
            Some(510) => summary.lower = decoder.bytes(node)?.map(|bytes| Value(bytes.into())),
            Some(511) => summary.upper = decoder.bytes(node)?.map(|bytes| Value(bytes.into())),
            // A summary that lost its bounds would tell readers that the manifest holds only nulls.
            None => return Err(Error::corrupt("a partition summary has a field with no id")),
            _ => decoder.skip(node)?,
        }
    }
    Ok(Some(summary))
}

fn write_record(out: &mut Encoder, version: u8, manifest: &ManifestFile) -> Result<()> {
    out.bytes(&manifest.path);
    out.long(manifest.length);
    out.long(manifest.spec_id);
    if version > 1 {
        out.long(manifest.holds_deletes);
        out.long(manifest.sequence_number);
        out.long(manifest.min_sequence_number);
    }
    out.long(manifest.added_snapshot_id);
    let counts = manifest
        .counts
        .ok_or_else(|| Error::other(format!("{} has not been counted", manifest.path)))?;
    for count in [counts.files, counts.rows]
        .iter()
        .flat_map(|totals| COUNTED.map(|status| totals[status as usize]))
    {
        if version == 1 {
            out.optional(Some(count), Encoder::long)
        } else {
            out.long(count)
        }
    }
    out.optional_array(&manifest.partitions, |out, summary| {
        out.boolean(summary.contains_null);
        out.optional(summary.contains_nan, Encoder::boolean);
        out.optional(summary.lower.as_ref().map(|bound| &bound.0), Encoder::bytes);
        out.optional(summary.upper.as_ref().map(|bound| &bound.0), Encoder::bytes);
    });
    out.optional(manifest.key_metadata.as_ref(), Encoder::bytes);
    if version > 2 {
        out.optional(manifest.first_row_id, Encoder::long);
    }
    Ok(())
}

fn write_null(out: &mut Encoder, field: &Field) -> Result<()> {
    let branches = if let Node::Union(branches) = &field.node {
        &branches[..]
    } else {
        &[]
    };
    let Some(index) = branches
        .iter()
        .position(|branch| matches!(branch, Node::Null))
    else {
        return Err(Error::unsupported(format!(
            "the manifest list requires the field {}, which icepress does not know",
            field.name
        )));
    };
    out.long(index as i64);
    Ok(())
}
