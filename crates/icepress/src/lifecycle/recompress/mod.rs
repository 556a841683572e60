//! The step that compresses quiet partitions harder.
//!
//! [`partitions`] finds the Parquet files that have not been recompressed, and when each partition
//! was last added to. [`sample`] tells whether the cold codec pays. A new file's name marks it as
//! cold, so it is not done again, and the checkpoint remembers the partitions that did not pay.

mod partitions;
mod sample;

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::DAY_MS;
use super::rewrite::{self, LEFT_FOR_LATER, Round};
use crate::cleanup::{CleanupStep, Ended, Scope, Work};
use crate::compaction::model::Purpose;
use crate::compaction::plan::Target;
use crate::options::{AgeOrOff, Options, defaults};
use crate::report::{SkipReason, Skipped};
use crate::runtime::error::{Error, Result};
use partitions::WarmFiles;

const CHECKPOINT_FILE: &str = "cold.json";

/// A round takes no further partition once it has this many bytes.
const ROUND_BYTES: u64 = 12 << 30;

/// Compresses quiet partitions harder.
pub(crate) struct Recompress;

/// What recompression keeps in the table's state folder. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Checkpoint {
    /// The codec and the level that the verdicts are for.
    purpose: Option<Purpose>,
    /// When every partition had last been dealt with, and the `cold-after` of that time.
    last_look: Option<(i64, i64)>,
    /// What is known of each partition's files, by their fingerprint.
    partitions: BTreeMap<u64, Known>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Known {
    /// When the newest file was added.
    written_ms: Option<i64>,
    /// Whether recompression pays, once a sample or an attempt has shown that.
    pays: Option<bool>,
}

/// The partitions of one round.
#[derive(Default)]
struct Chosen {
    paths: HashSet<String>,
    fingerprints: Vec<u64>,
    bytes: u64,
    /// Whether the deadline came before every partition was looked at.
    is_cut_short: bool,
}

#[async_trait]
impl CleanupStep for Recompress {
    fn name(&self) -> &'static str {
        "recompress"
    }

    fn title(&self) -> &'static str {
        "Recompression"
    }

    fn is_switched_on(&self, options: &Options) -> bool {
        AgeOrOff::millis(options.cold_after).is_some()
    }

    fn deletes_files(&self) -> bool {
        false
    }

    fn fails_alone(&self) -> bool {
        true
    }

    fn idle_message(&self) -> &'static str {
        "No quiet partition is worth recompressing (cold-after)."
    }

    async fn run(&self, work: &mut Work<'_>, scope: Scope) -> Result<Ended> {
        let Some(cold_after_ms) = AgeOrOff::millis(work.options.cold_after) else {
            return Err(Error::invalid("recompress needs cold-after, such as 30d"));
        };
        let codec = work.options.cold_codec.as_deref();
        let purpose = Purpose::Recompress {
            codec: codec.unwrap_or(defaults::COLD_CODEC).to_owned(),
            level: work.options.cold_level.unwrap_or(defaults::COLD_LEVEL),
        };

        let stored: Option<Checkpoint> = work.recall(CHECKPOINT_FILE).await?;
        let stored = stored.filter(|it| it.purpose.as_ref() == Some(&purpose));
        let mut checkpoint = stored.unwrap_or_default();
        checkpoint.purpose = Some(purpose.clone());

        // The wait is short of the interval, so that runs at that interval never miss it.
        let now_ms = work.context.now_ms();
        let wait_ms = cold_after_ms.min(DAY_MS) / 10 * 9;
        if scope == Scope::OnlyWhatIsDue
            && let Some((look_ms, earlier_age_ms)) = checkpoint.last_look
            && earlier_age_ms == cold_after_ms
            && (0..wait_ms).contains(&(now_ms - look_ms))
        {
            checkpoint.note_when_due(work, cold_after_ms);
            return Ok(Ended::Finished);
        }

        let ended = recompress_all(work, &purpose, cold_after_ms, &mut checkpoint).await;
        let is_done = matches!(ended, Ok(Ended::Finished));
        checkpoint.last_look = is_done.then_some((now_ms, cold_after_ms));
        checkpoint.note_when_due(work, cold_after_ms);
        work.save(CHECKPOINT_FILE, &checkpoint).await?;
        ended
    }
}

impl Checkpoint {
    /// Asks for a run when a partition may have gone cold, even if no writer commits.
    fn note_when_due(&self, work: &mut Work<'_>, cold_after_ms: i64) {
        let tomorrow_ms = work.context.now_ms() + DAY_MS;
        for known in self.partitions.values() {
            if known.pays != Some(false) {
                let cold_ms = known.written_ms.unwrap_or(0).saturating_add(cold_after_ms);
                work.report.note_due_at(cold_ms.max(tomorrow_ms));
            }
        }
    }
}

async fn recompress_all(
    work: &mut Work<'_>,
    purpose: &Purpose,
    cold_after_ms: i64,
    checkpoint: &mut Checkpoint,
) -> Result<Ended> {
    loop {
        let chosen = choose(work, purpose, cold_after_ms, checkpoint).await?;
        if chosen.paths.is_empty() {
            return Ok(if chosen.is_cut_short {
                Ended::Interrupted
            } else {
                Ended::Finished
            });
        }

        let target = Target {
            purpose: purpose.clone(),
            paths: chosen.paths,
        };
        let is_left = |skipped: &[Skipped]| skipped.iter().any(|it| it.is_any(&LEFT_FOR_LATER));
        let was_all_tried = match rewrite::round(work, Recompress.name(), target).await? {
            Round::Committed(round) => round.files_rewritten == 0 || !is_left(&round.skipped),
            Round::Stuck(skipped) if is_left(&skipped) => return Ok(Ended::Finished),
            Round::Stuck(_) => true,
            Round::Stopped(ended) => return Ok(ended),
        };
        // A partition that still has these very files came out no smaller, or cannot be rewritten.
        if was_all_tried {
            for fingerprint in chosen.fingerprints {
                checkpoint.partitions.entry(fingerprint).or_default().pays = Some(false);
            }
        }
        if work.context.is_past_deadline() {
            return Ok(Ended::Interrupted);
        }
    }
}

/// Chooses the next quiet partitions that are worth recompressing. A dry run takes them all.
async fn choose(
    work: &mut Work<'_>,
    purpose: &Purpose,
    cold_after_ms: i64,
    checkpoint: &mut Checkpoint,
) -> Result<Chosen> {
    let partitions = partitions::with_warm_files(work).await?;
    let current: HashSet<u64> = partitions.iter().map(|it| it.fingerprint).collect();
    checkpoint.partitions.retain(|it, _| current.contains(it));
    work.report.skipped.clear();

    let now_ms = work.context.now_ms();
    let mut chosen = Chosen::default();
    let mut has_asked_store = false;
    for files in partitions {
        let known = checkpoint.partitions.entry(files.fingerprint).or_default();
        if has_asked_store && work.context.is_past_deadline() {
            chosen.is_cut_short = true;
            break;
        }
        work.context.check_cancelled()?;

        let written_ms = match known.written_ms {
            Some(written_ms) => written_ms,
            None => {
                has_asked_store = true;
                *known.written_ms.insert(files.written_ms(work).await?)
            }
        };
        if now_ms - written_ms < cold_after_ms {
            let detail = "the partition was added to within cold-after";
            skip(work, &files, SkipReason::NotQuiet, detail);
            continue;
        }
        if chosen.bytes >= ROUND_BYTES && !work.is_dry_run() {
            break;
        }

        if known.pays.is_none() {
            has_asked_store = true;
            if let Some(class) = sample::charging_class(work, &files.largest).await? {
                let detail =
                    format!("the storage class {class} charges for retrieval (read-cold-files)");
                skip(work, &files, SkipReason::ColdStorage, &detail);
                continue;
            }
            known.pays = Some(sample::pays(work, purpose, &files.largest).await?);
        }
        if known.pays == Some(false) {
            let detail =
                "the cold codec would save under a tenth, or the files cannot be rewritten";
            skip(work, &files, SkipReason::DoesNotPay, detail);
            continue;
        }

        chosen.fingerprints.push(files.fingerprint);
        for (path, bytes) in files.files {
            chosen.bytes += bytes;
            chosen.paths.insert(path);
        }
    }
    Ok(chosen)
}

fn skip(work: &mut Work<'_>, files: &WarmFiles, reason: SkipReason, detail: &str) {
    for (path, bytes) in &files.files {
        work.report.skip(reason, || detail.to_owned(), path, *bytes);
    }
}
