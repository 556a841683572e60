//! Notes what later steps need to know of a branch's history, before expiry removes some of it.

use async_trait::async_trait;

use super::erase::{self, Erase};
use super::expire_rows::{self, ExpireRows};
use crate::cleanup::{CleanupStep, Ended, Scope, Work};
use crate::options::Options;
use crate::runtime::error::Result;

/// Notes deletions and the last write. It changes nothing but checkpoints, and its report is not
/// kept: if it fails, the steps find that history is missing, and err on the safe side.
pub(crate) struct TakeNotes;

#[async_trait]
impl CleanupStep for TakeNotes {
    fn name(&self) -> &'static str {
        "notes"
    }

    fn title(&self) -> &'static str {
        "Noting the table's history"
    }

    fn is_switched_on(&self, options: &Options) -> bool {
        Erase.is_switched_on(options) || ExpireRows.is_switched_on(options)
    }

    fn deletes_files(&self) -> bool {
        false
    }

    fn idle_message(&self) -> &'static str {
        ""
    }

    async fn run(&self, work: &mut Work<'_>, _scope: Scope) -> Result<Ended> {
        if Erase.is_switched_on(&work.options) {
            erase::note_deletions(work).await?;
        }
        if ExpireRows.is_switched_on(&work.options) {
            expire_rows::note_last_write(work).await?;
        }
        Ok(Ended::Finished)
    }
}
