//! The step that makes restore points: a tag of the branch's head for each hour, day or month.
//!
//! A tag's name says which period it is for, so a repeat finds it there. It carries its own
//! `max-ref-age-ms`, by which any engine's expiry removes it. This step never moves or removes one.

use async_trait::async_trait;
use chrono::{DateTime, NaiveDateTime, TimeDelta};
use chrono_tz::Tz;

use crate::cleanup::{CleanupStep, Ended, Scope, Work};
use crate::options::{Options, RestorePoints};
use crate::report::steps::NewTag;
use crate::runtime::error::{Error, Result};
use crate::spec::metadata::TableMetadata;
use crate::transaction::snapshot_writer::SnapshotWriter;
use crate::transaction::{self, Attempt, Change, CommitOutcome, NewRef, Update};

/// Makes restore points.
pub(crate) struct Tag;

#[async_trait]
impl CleanupStep for Tag {
    fn name(&self) -> &'static str {
        "tag"
    }

    fn title(&self) -> &'static str {
        "Tagging"
    }

    fn is_switched_on(&self, options: &Options) -> bool {
        !restore_points(options).0.is_empty()
    }

    fn deletes_files(&self) -> bool {
        false
    }

    fn fails_alone(&self) -> bool {
        true
    }

    fn idle_message(&self) -> &'static str {
        "No restore point is due."
    }

    async fn run(&self, work: &mut Work<'_>, _scope: Scope) -> Result<Ended> {
        if !self.is_switched_on(&work.options) {
            return Err(Error::invalid(
                "tag needs restore-points, such as `7 daily, 12 monthly`",
            ));
        }

        let Work {
            context,
            catalog,
            name,
            ..
        } = *work;
        let mut tagging = Tagging {
            work,
            tags: Vec::new(),
        };
        let writer = SnapshotWriter::new(context);
        match transaction::commit(context, catalog, name, &mut tagging, writer).await? {
            CommitOutcome::Landed(_) => {
                tagging.work.report.tags.extend(tagging.tags);
                Ok(Ended::Finished)
            }
            CommitOutcome::Stopped(NoneIsDue) => Ok(Ended::Finished),
            CommitOutcome::Conflict => Ok(work.lost()),
            CommitOutcome::Unknown(error) => Ok(Ended::Unknown(error)),
        }
    }
}

/// The commit of the tags that are due.
struct Tagging<'a, 'w> {
    work: &'a mut Work<'w>,
    /// The tags of the latest attempt.
    tags: Vec<NewTag>,
}

struct NoneIsDue;

#[async_trait]
impl Change for Tagging<'_, '_> {
    type Stop = NoneIsDue;

    fn table(&self) -> &TableMetadata {
        &self.work.table
    }

    async fn reload(&mut self) -> Result<()> {
        self.work.refresh().await
    }

    async fn build(&mut self, _writer: &mut SnapshotWriter) -> Result<Attempt<NoneIsDue>> {
        let work = &mut *self.work;
        let Some(head) = work.head()? else {
            return Ok(Attempt::Stop(NoneIsDue));
        };
        let zone = work.options.zone();
        let now = DateTime::from_timestamp_millis(work.context.now_ms()).unwrap_or_default();
        let now = now.with_timezone(&zone).naive_local();

        self.tags.clear();
        let mut refs = Vec::new();
        for (period, count) in restore_points(&work.options).0 {
            let end_ms = |count| instant_ms(period.end_after(now, count), zone);
            work.report.note_due_at(end_ms(1)?);

            let name = period.tag_name(now);
            if work.table.refs.contains_key(&name) {
                continue;
            }
            // Iceberg counts a ref's age from the time of its snapshot, however old that is.
            let expires_ms = end_ms(count)?;
            refs.push(NewRef {
                name: name.clone(),
                snapshot_id: head.snapshot_id,
                max_ref_age_ms: expires_ms.saturating_sub(head.timestamp_ms).max(1),
            });
            self.tags.push(NewTag {
                name,
                snapshot_id: head.snapshot_id.to_string(),
                expires_ms,
            });
        }

        if refs.is_empty() {
            return Ok(Attempt::Stop(NoneIsDue));
        }
        let update = Update::add_tags(work.context, &work.table, &refs)?;
        Ok(Attempt::Publish(Box::new(update)))
    }
}

fn restore_points(options: &Options) -> RestorePoints {
    RestorePoints::of(options.restore_points.as_deref())
}

/// A local time in milliseconds since the Unix epoch. One that the clocks skip is taken later.
fn instant_ms(local: Option<NaiveDateTime>, zone: Tz) -> Result<i64> {
    let first_that_exists = |local: NaiveDateTime| {
        let mut later = (0..=24).map(|hours| local + TimeDelta::hours(hours));
        later.find_map(|time| time.and_local_timezone(zone).latest())
    };
    match local.and_then(first_that_exists) {
        Some(time) => Ok(time.timestamp_millis()),
        None => Err(Error::other("a restore point would outlast the calendar")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_midnight_that_the_clocks_skip_is_the_hour_after() {
        let midnight = "2026-09-06T00:00:00".parse().ok();
        let one_in_chile = DateTime::parse_from_rfc3339("2026-09-06T01:00:00-03:00").unwrap();

        let found_ms = instant_ms(midnight, chrono_tz::America::Santiago).unwrap();
        assert_eq!(found_ms, one_in_chile.timestamp_millis());
    }
}
