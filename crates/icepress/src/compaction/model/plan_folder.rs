//! Where the files of one plan lie in its folder.
//!
//! ```text
//! plan.json
//! <plan id>/chunks/<chunk>.json
//! <plan id>/results/<chunk>/<start cursor>.json
//! <plan id>/failures/<chunk>.json
//! <plan id>/maps/
//! ```

use std::sync::Arc;

use super::{Cursor, Part, PlanHeader};
use crate::runtime::error::{Error, Result};
use crate::store::{StateFolder, Store, join};

/// The folder of one plan.
pub(crate) struct PlanFolder {
    /// Reads and writes the files whose locations the methods give.
    pub files: StateFolder,
}

/// What has been published of one chunk's result.
pub(crate) struct PublishedParts {
    /// The parts, in order.
    pub parts: Vec<Part>,
    /// The cursor from which the work goes on, unless the parts finish the chunk.
    pub next: Option<Cursor>,
}

impl PlanFolder {
    pub(crate) fn new(store: Arc<dyn Store>, location: &str) -> Self {
        let location = location.to_owned();
        Self {
            files: StateFolder { store, location },
        }
    }

    /// The location of the plan's header.
    pub(crate) fn header(&self) -> String {
        join(&self.files.location, "plan.json")
    }

    /// The location of a chunk's task.
    pub(crate) fn chunk(&self, plan: &PlanHeader, chunk: usize) -> String {
        let name = format!("{}/chunks/{chunk}.json", plan.id);
        join(&self.files.location, &name)
    }

    /// The location of the part of a chunk's result that begins at `start`.
    pub(crate) fn part(&self, plan: &PlanHeader, chunk: usize, start: Cursor) -> String {
        let name = format!("{}/results/{chunk}/{start}.json", plan.id);
        join(&self.files.location, &name)
    }

    /// The location of the error that stopped a chunk.
    pub(crate) fn failure(&self, plan: &PlanHeader, chunk: usize) -> String {
        let name = format!("{}/failures/{chunk}.json", plan.id);
        join(&self.files.location, &name)
    }

    /// Reads the published parts of a chunk.
    pub(crate) async fn parts(&self, plan: &PlanHeader, chunk: usize) -> Result<PublishedParts> {
        let mut parts = Vec::new();
        let mut next = Some(Cursor::default());
        while let Some(start) = next {
            let location = self.part(plan, chunk, start);
            let Some(part) = self.files.read_if_present::<Part>(&location).await? else {
                break;
            };

            let makes_progress = part.end.is_none_or(|end| end > start);
            if part.start != start || !makes_progress {
                return Err(Error::corrupt(format!(
                    "{location} does not continue the part before it"
                )));
            }

            next = part.end;
            parts.push(part);
        }
        Ok(PublishedParts { parts, next })
    }
}
