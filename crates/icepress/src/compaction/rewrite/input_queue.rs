//! Hands a pass its inputs in order, and opens later ones in the background.

use std::sync::Arc;

use super::chunk_rewriter::ChunkRewriter;
use super::kept_input;
use super::open_input::OpenInput;
use super::opening::{self, Opened};
use super::pass::Pass;
use crate::compaction::model::{Cursor, Part};
use crate::runtime::error::Result;
use crate::runtime::task::Lookahead;

/// The most inputs that are opened ahead of their use. This is more than a batch takes, or the
/// network would rest while a row group is being ended.
const MAX_INPUTS_AHEAD: usize = 256;

/// The inputs that a pass has yet to go through.
pub(super) struct InputQueue {
    rewriter: Arc<ChunkRewriter>,
    /// The numbers of the inputs, in the order in which `opened` gives them.
    numbers: std::vec::IntoIter<usize>,
    opened: Lookahead<Opened>,
    start: Cursor,
    /// Whether the part has done any work. Until it has, it does not stop, however late it is.
    has_worked: bool,
}

impl InputQueue {
    /// Queues the inputs of a pass from `start` on.
    pub(super) fn new(
        rewriter: &Arc<ChunkRewriter>,
        pass: Arc<Pass>,
        start: Cursor,
        part: &Part,
    ) -> Self {
        let numbers: Vec<usize> = (start.input..rewriter.chunk.inputs.len())
            .filter(|&number| pass.includes(number))
            .collect();

        let fetch = {
            let rewriter = rewriter.clone();
            move |number| opening::fetch(&rewriter, &pass, number)
        };
        let fetches = numbers.clone().into_iter().map(fetch);
        let opened =
            Lookahead::new(fetches, rewriter.budget.lookahead_bytes()).with_depth(MAX_INPUTS_AHEAD);

        Self {
            rewriter: rewriter.clone(),
            numbers: numbers.into_iter(),
            opened,
            start,
            has_worked: start > part.start,
        }
    }

    /// The next input to rewrite, and where to start in it.
    ///
    /// Inputs that stay as they are go into `part.kept` on the way, and `on_kept` is told the size
    /// of each. If `wants_to_stop` is set, or the deadline passes on the way, this sets `part.end`
    /// and gives nothing, provided that the part has done some work.
    pub(super) async fn next(
        &mut self,
        part: &mut Part,
        wants_to_stop: bool,
        mut on_kept: impl FnMut(u64),
    ) -> Result<Option<(Arc<OpenInput>, Cursor)>> {
        let mut must_stop = wants_to_stop && self.has_worked;
        while part.end.is_none()
            && let Some(number) = self.numbers.next()
        {
            self.rewriter.context.check_cancelled()?;
            let start_of_input = Cursor {
                pass: self.start.pass,
                input: number,
                row: 0,
            };
            let cursor = self.start.max(start_of_input);
            if must_stop {
                part.end = Some(cursor);
                break;
            }

            self.has_worked = true;
            let kept = match self.opened.next().await? {
                Some(Opened::ToRewrite(input)) => return Ok(Some((input, cursor))),
                Some(Opened::ToKeep) => kept_input::keep(&self.rewriter, number).await?,
                Some(Opened::LeftOut(kept)) => kept,
                None => break,
            };
            part.kept.push((number, kept));
            on_kept(self.rewriter.chunk.inputs[number].bytes());
            must_stop = self.rewriter.context.is_past_deadline();
        }
        Ok(None)
    }
}
