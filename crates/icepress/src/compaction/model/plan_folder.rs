//! Where the files of one plan lie in its folder.
//!
//! ```text
//! plan.json
//! <plan id>/chunks/<chunk>.json
//! <plan id>/results/<chunk>/<start cursor>.json
//! <plan id>/failures/<chunk>.json
//! <plan id>/maps/
//! ```

use super::{Cursor, Part, PlanHeader};
use crate::runtime::error::{Error, Result};
use crate::store::{StateFolder, join};

impl StateFolder {
    pub(crate) fn header(&self) -> String {
        join(&self.location, "plan.json")
    }

    pub(crate) fn chunk(&self, plan: &PlanHeader, chunk: usize) -> String {
        join(&self.location, &format!("{}/chunks/{chunk}.json", plan.id))
    }

    pub(crate) fn part(&self, plan: &PlanHeader, chunk: usize, start: Cursor) -> String {
        join(
            &self.location,
            &format!("{}/results/{chunk}/{start}.json", plan.id),
        )
    }

    pub(crate) fn failure(&self, plan: &PlanHeader, chunk: usize) -> String {
        join(
            &self.location,
            &format!("{}/failures/{chunk}.json", plan.id),
        )
    }

    /// The published parts of a chunk, in order, and where its work goes on if they do not finish it.
    pub(crate) async fn parts(
        &self,
        plan: &PlanHeader,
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
}
