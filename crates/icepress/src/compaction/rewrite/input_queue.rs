//! Goes through the inputs of a pass, fetching ahead.

use std::sync::Arc;

use super::chunk_rewriter::{ChunkRewriter, Opened, Pass};
use super::open_input::OpenInput;
use crate::compaction::model::{Cursor, Part};
use crate::runtime::error::Result;
use crate::runtime::task::Lookahead;

/// More than a batch takes, or the network would rest while a row group is being ended.
const MAX_AHEAD: usize = 256;

pub(super) struct Inputs {
    job: Arc<ChunkRewriter>,
    numbers: std::vec::IntoIter<usize>,
    opened: Lookahead<Opened>,
    start: Cursor,
    /// Every part does some work, however late it starts.
    has_worked: bool,
}

impl Inputs {
    pub(super) fn new(
        job: &Arc<ChunkRewriter>,
        pass: Arc<Pass>,
        start: Cursor,
        part: &Part,
    ) -> Self {
        let numbers: Vec<usize> = (start.input..job.chunk.inputs.len())
            .filter(|&number| pass.includes(number))
            .collect();
        let owner = job.clone();
        let fetch = move |number| {
            (
                owner.fetched_bytes(number),
                Box::pin(owner.clone().open(pass.clone(), number)) as _,
            )
        };
        let opened = Lookahead::new(
            numbers.clone().into_iter().map(fetch),
            job.budget.lookahead_bytes(),
        )
        .with_depth(MAX_AHEAD);
        Self {
            job: job.clone(),
            numbers: numbers.into_iter(),
            opened,
            start,
            has_worked: start > part.start,
        }
    }

    /// The next input to rewrite, and where to start in it. With `must_stop`, ends the part instead.
    /// `passed_over` is told the size of each input that stays as it is.
    pub(super) async fn next(
        &mut self,
        part: &mut Part,
        must_stop: bool,
        mut passed_over: impl FnMut(u64),
    ) -> Result<Option<(Arc<OpenInput>, Cursor)>> {
        let mut must_stop = must_stop && self.has_worked;
        while part.end.is_none()
            && let Some(number) = self.numbers.next()
        {
            self.job.context.check_cancelled()?;
            let at = self.start.max(Cursor {
                pass: self.start.pass,
                input: number,
                row: 0,
            });
            if must_stop {
                part.end = Some(at);
                break;
            }
            self.has_worked = true;
            match self.opened.next().await? {
                Some(Opened::ToRewrite(input)) => return Ok(Some((input, at))),
                Some(Opened::ToKeep) => part.kept.push((number, self.job.keep(number).await?)),
                Some(Opened::LeftOut(kept)) => part.kept.push((number, kept)),
                None => break,
            }
            passed_over(self.job.chunk.inputs[number].bytes());
            must_stop = self.job.context.is_past_deadline();
        }
        Ok(None)
    }
}
