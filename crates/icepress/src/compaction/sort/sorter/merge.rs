//! Merges runs into one.

use arrow_array::BinaryArray;
use arrow_buffer::ScalarBuffer;

use super::{Block, Run};
use crate::runtime::error::Result;

struct Merge {
    /// A binary heap, with the run whose next row is least on top.
    #[expect(clippy::vec_box, reason = "heads are swapped for nearly every row")]
    heap: Vec<Box<Head>>,
}

/// A run, and the place in its current block.
struct Head {
    rest: Run,
    block: Block,
    keys: BinaryArray,
    ordinals: ScalarBuffer<u32>,
    row: usize,
    /// The block's number among those that the next output is gathered from.
    source: usize,
}

pub(super) fn merge(mut runs: Vec<Run>) -> Result<Run> {
    if runs.len() == 1 {
        return Ok(runs.remove(0));
    }
    let mut heap = Vec::new();
    for mut rest in runs {
        if let Some(block) = next_block(&mut rest)? {
            let (keys, ordinals) = (block.keys().clone(), block.ordinals().values().clone());
            heap.push(Box::new(Head {
                rest,
                block,
                keys,
                ordinals,
                row: 0,
                source: 0,
            }));
        }
    }
    heap.sort_by(|a, b| a.rank().cmp(&b.rank()));
    let mut merge = Merge { heap };
    Ok(Box::new(std::iter::from_fn(move || {
        merge.next().transpose()
    })))
}

impl Merge {
    /// A block about as large as the runs' own.
    fn next(&mut self) -> Result<Option<Block>> {
        let Some(rows) = self.heap.iter().map(|head| head.block.len()).max() else {
            return Ok(None);
        };
        let (mut sources, mut places) = (Vec::new(), Vec::with_capacity(rows));
        for head in &mut self.heap {
            head.source = sources.len();
            sources.push(head.block.clone());
        }
        // Blocks of large rows have few, so counting blocks too keeps the output small.
        let max_sources = 2 * sources.len() + 2;
        while places.len() < rows
            && sources.len() < max_sources
            && let Some(least) = self.heap.first_mut()
        {
            places.push((least.source, least.row));
            least.row += 1;
            if least.row == least.ordinals.len() {
                match next_block(&mut least.rest)? {
                    Some(block) => {
                        (least.keys, least.ordinals) =
                            (block.keys().clone(), block.ordinals().values().clone());
                        (least.block, least.row, least.source) = (block.clone(), 0, sources.len());
                        sources.push(block);
                    }
                    None => drop(self.heap.swap_remove(0)),
                }
            }
            self.sink_top();
        }
        Block::gather(&sources, &places).map(Some)
    }

    fn sink_top(&mut self) {
        let mut at = 0;
        while let Some(left) = self.heap.get(2 * at + 1) {
            let is_right = self
                .heap
                .get(2 * at + 2)
                .is_some_and(|right| right.rank() < left.rank());
            let child = 2 * at + 1 + usize::from(is_right);
            if self.heap[at].rank() < self.heap[child].rank() {
                break;
            }
            self.heap.swap(at, child);
            at = child;
        }
    }
}

impl Head {
    #[inline]
    fn rank(&self) -> (&[u8], u32) {
        (self.keys.value(self.row), self.ordinals[self.row])
    }
}

fn next_block(run: &mut Run) -> Result<Option<Block>> {
    run.find(|block| !block.as_ref().is_ok_and(|block| block.len() == 0))
        .transpose()
}
