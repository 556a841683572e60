//! What the steps of a run hand to each other, and the folder that holds it.
//!
//! ```text
//! plan.json
//! <plan id>/chunks/<chunk>.json
//! <plan id>/results/<chunk>/<start cursor>.json
//! <plan id>/failures/<chunk>.json
//! <plan id>/maps/
//! ```
//!
//! These are stored formats: a change that an older file does not fit needs a new [`VERSION`].

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use roaring::RoaringTreemap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::catalog::TableName;
use crate::error::{Error, ErrorKind, Result};
use crate::manifest::{DataFile, Entry, Partition};
use crate::plan::Settings;
use crate::report::{Report, Status};
use crate::shuffle::Shuffle;
use crate::store::{Store, join};
use crate::table::definition::Definition;

const VERSION: u64 = 1;
const UPDATE_ATTEMPTS: usize = 16;

/// `plan.json`: all of a plan but its chunks' files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    #[serde(deserialize_with = "inner_names")]
    pub id: String,
    pub run_id: String,
    pub created_ms: i64,
    pub table: TableName,
    pub definition: Arc<Definition>,
    /// The snapshot that was planned, and its sequence number.
    pub snapshot_id: i64,
    pub sequence_number: i64,
    pub settings: Settings,
    pub chunks: Vec<ChunkSummary>,
    pub report: Report,
    pub follow_up: FollowUp,
    /// Whether the table's writers seem to use position deletes.
    pub deletes_are_likely: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ChunkSummary {
    /// Chunks that share an input file share this number, and are committed or dropped together.
    pub group: usize,
    pub files: u64,
    pub bytes: u64,
    pub equality_keys: u64,
}

/// Whether to plan again after the commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FollowUp {
    No,
    /// The commit may make more files qualify. On a table that writers keep changing, the next run sees to it.
    IfQuiet,
    /// Work was left out, or a partition's chunks each leave a short last file.
    Yes,
}

/// Files of one partition, and every delete file that may apply to them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub partition: Partition,
    /// The spec of the new files. If it is not the partition's, rows are partitioned afresh.
    pub output_spec_id: i32,
    pub inputs: Vec<Input>,
    pub deletes: Vec<Entry>,
    /// The family of sorted files that the new ones join.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    #[serde(flatten)]
    pub entry: Entry,
    pub rewrite: Rewrite,
    /// If the file is not rewritten, its position deletes are merged into one file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub merge_deletes: bool,
    /// Only the row groups that start within these bytes belong to this chunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub byte_range: Option<Range<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rewrite {
    Always,
    /// Only if an equality delete matches one of its rows.
    IfMatched,
    Never,
}

/// A place in a chunk's work. There is one pass, unless rows are partitioned afresh: then there is one
/// for each new partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub pass: usize,
    pub input: usize,
    pub row: u64,
}

/// What one attempt made of a chunk, from one cursor to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Part {
    pub attempt: String,
    pub started_ms: i64,
    pub start: Cursor,
    /// Where the next part starts, unless this one finished the chunk.
    pub end: Option<Cursor>,
    pub outputs: Vec<Output>,
    /// For each input with any, the deleted rows that this part passed over.
    pub rows_deleted: Vec<(usize, u64)>,
    /// The inputs that stay in the table.
    pub kept: Vec<(usize, Kept)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Output {
    /// One file, or all those of a sorted pass.
    pub files: Vec<DataFile>,
    /// Where their rows came from. Unless they were sorted, this maps old positions to new.
    pub origins: Vec<Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shuffle: Option<Shuffle>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub input: usize,
    pub rows: Range<u64>,
    /// The positions within `rows` that were not written here.
    #[serde(
        default,
        skip_serializing_if = "RoaringTreemap::is_empty",
        with = "bitmap"
    )]
    pub dropped: RoaringTreemap,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kept {
    /// It cannot be rewritten exactly, for this reason.
    Unfit(String),
    /// This file, which is the input or a delete file for it, is damaged or missing.
    Damaged { file: String, error: Error },
    /// It did not need rewriting.
    Sound {
        /// None of the chunk's equality deletes matches any of its rows.
        is_unmatched: bool,
        /// The chunk's shared position delete files say nothing about it that `merged` does not, or
        /// if that is absent, that its own delete file does not.
        is_merged: bool,
        merged: Option<Box<Entry>>,
    },
}

/// A folder of state files: that of one plan, or of one table's clean-up.
#[derive(Clone)]
pub(crate) struct Folder {
    pub store: Arc<dyn Store>,
    pub location: String,
}

/// The version of these formats, for a value that carries it as a field. No other can be read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(into = "u64", try_from = "u64")]
pub(crate) struct Version;

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u64,
    #[serde(flatten)]
    content: &'a T,
}

impl From<Version> for u64 {
    fn from(_: Version) -> Self {
        VERSION
    }
}

impl TryFrom<u64> for Version {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        let unknown = || {
            format!("has version {version}, and this icepress knows version {VERSION}: upgrade it")
        };
        (version == VERSION).then_some(Self).ok_or_else(unknown)
    }
}

impl Header {
    pub(crate) fn planned_report(&self) -> Report {
        let mut report = self.report.clone();
        if report.status == Status::DryRun {
            report.status = Status::Planned;
            report.describe();
        }
        report
    }
}

impl Input {
    pub(crate) fn bytes(&self) -> u64 {
        self.byte_range
            .as_ref()
            .map_or(self.entry.file.bytes(), |range| {
                range.end.saturating_sub(range.start)
            })
    }
}

impl Kept {
    /// What becomes of an input if reading it, or its deletes, gives this error. Nothing, if no file is to blame.
    pub(crate) fn because_of(error: &Error) -> Option<Self> {
        match (error.kind(), error.bad_file()) {
            (ErrorKind::Unsupported, _) => Some(Self::Unfit(error.to_string())),
            (_, file) => Some(Self::Damaged {
                file: file?.to_owned(),
                error: error.clone(),
            }),
        }
    }

    /// Whether the input was to be rewritten, and could not be.
    pub(crate) fn is_left_out(&self) -> bool {
        matches!(self, Self::Unfit(_) | Self::Damaged { .. })
    }
}

impl Part {
    /// The files that its attempt wrote.
    pub(crate) fn written(&self) -> impl Iterator<Item = &DataFile> {
        let merged = self.kept.iter().filter_map(|(_, kept)| {
            if let Kept::Sound { merged, .. } = kept {
                merged.as_deref()
            } else {
                None
            }
        });
        self.outputs
            .iter()
            .flat_map(|output| &output.files)
            .chain(merged.map(|entry| &entry.file))
    }
}

impl Output {
    pub(crate) fn rows(&self) -> u64 {
        self.files
            .iter()
            .map(DataFile::rows)
            .fold(0, u64::saturating_add)
    }
}

impl Origin {
    pub(crate) fn written_rows(&self) -> u64 {
        self.rows
            .end
            .saturating_sub(self.rows.start)
            .saturating_sub(self.dropped.len())
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}-{}", self.pass, self.input, self.row)
    }
}

impl Folder {
    pub(crate) fn header(&self) -> String {
        join(&self.location, "plan.json")
    }

    pub(crate) fn chunk(&self, plan: &Header, chunk: usize) -> String {
        join(&self.location, &format!("{}/chunks/{chunk}.json", plan.id))
    }

    pub(crate) fn part(&self, plan: &Header, chunk: usize, start: Cursor) -> String {
        join(
            &self.location,
            &format!("{}/results/{chunk}/{start}.json", plan.id),
        )
    }

    pub(crate) fn failure(&self, plan: &Header, chunk: usize) -> String {
        join(
            &self.location,
            &format!("{}/failures/{chunk}.json", plan.id),
        )
    }

    /// The published parts of a chunk, in order, and where its work goes on if they do not finish it.
    pub(crate) async fn parts(
        &self,
        plan: &Header,
        chunk: usize,
    ) -> Result<(Vec<Part>, Option<Cursor>)> {
        let (mut parts, mut next) = (Vec::new(), Some(Cursor::default()));
        while let Some(start) = next {
            let location = self.part(plan, chunk, start);
            let Some(part) = self.read_if_present::<Part>(&location).await? else {
                break;
            };
            if part.start != start || part.end.is_some_and(|end| end <= start) {
                return Err(Error::corrupt(format!(
                    "{location} does not continue the part before it"
                )));
            }
            next = part.end;
            parts.push(part);
        }
        Ok((parts, next))
    }

    pub(crate) async fn read<T: DeserializeOwned>(&self, location: &str) -> Result<T> {
        decode(location, &self.store.get(location).await?)
    }

    /// Changes a file that others may be changing too, and gives what then stands. A missing one counts as
    /// the default. `change` may be called again, even on its own result.
    pub(crate) async fn update<T: Default + Serialize + DeserializeOwned>(
        &self,
        location: &str,
        change: impl Fn(&mut T),
    ) -> Result<T> {
        for _ in 0..UPDATE_ATTEMPTS {
            let (mut content, tag) = match self.store.get_tagged(location).await {
                Err(error) if error.kind() == ErrorKind::NotFound => (T::default(), None),
                read => read.and_then(|(bytes, tag)| Ok((decode(location, &bytes)?, Some(tag))))?,
            };
            let before = encode(&content)?;
            change(&mut content);
            let stands = match (encode(&content)?, tag) {
                (after, _) if after == before => true,
                (after, Some(tag)) => self.store.put_if(location, after, &tag).await?,
                (after, None) => self.store.put_new(location, after).await?,
            };
            if stands {
                return Ok(content);
            }
        }
        Err(Error::new(
            ErrorKind::Transient,
            format!("{location} keeps changing"),
        ))
    }

    pub(crate) async fn read_if_present<T: DeserializeOwned>(
        &self,
        location: &str,
    ) -> Result<Option<T>> {
        match self.read(location).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub(crate) async fn write(
        &self,
        location: &str,
        content: &(impl Serialize + Sync),
    ) -> Result<()> {
        self.store.put(location, encode(content)?).await
    }

    pub(crate) async fn write_new(
        &self,
        location: &str,
        content: &(impl Serialize + Sync),
    ) -> Result<bool> {
        self.store.put_new(location, encode(content)?).await
    }
}

pub(crate) fn decode<T: DeserializeOwned>(location: &str, content: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Stamp {
        version: u64,
    }

    let damaged = |error| {
        Error::corrupt(format!(
            "{location} is not a state file that icepress wrote: {error}"
        ))
    };
    let version = serde_json::from_slice::<Stamp>(content)
        .map_err(damaged)?
        .version;
    Version::try_from(version)
        .map_err(|fault| Error::unsupported(format!("{location} {fault}")))?;
    serde_json::from_slice(content).map_err(damaged)
}

/// Reads a value whose text goes into the locations of state files. None of it may lead out of their folder.
pub(crate) fn inner_names<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Serialize,
{
    let value = T::deserialize(deserializer)?;
    match serde_json::to_string(&value) {
        Ok(text) if !text.contains("..") && !text.contains('\\') => Ok(value),
        _ => Err(serde::de::Error::custom(
            "a name in it leads out of its folder",
        )),
    }
}

fn encode(content: &impl Serialize) -> Result<bytes::Bytes> {
    serde_json::to_vec(&Versioned {
        version: VERSION,
        content,
    })
    .map(Into::into)
    .map_err(Error::other)
}

/// A portable Roaring bitmap, in Base64.
mod bitmap {
    use serde::{Deserializer, Serializer, de, ser};

    use super::*;

    pub(super) fn serialize<S: Serializer>(
        bitmap: &RoaringTreemap,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        bitmap
            .serialize_into(&mut bytes)
            .map_err(ser::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<RoaringTreemap, D::Error> {
        let bytes = BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(de::Error::custom)?;
        RoaringTreemap::deserialize_from(bytes.as_slice()).map_err(de::Error::custom)
    }
}
