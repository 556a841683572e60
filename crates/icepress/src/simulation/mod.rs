//! A seeded simulation: the real steps run against a store and a catalog that fail, beside a writer.
//!
//! Everything runs on one thread, and tasks take turns at each call, so a seed always gives the same
//! history. The [`judge`] looks at every commit and every delete as it happens.
//!
//! `ICEPRESS_SEEDS=5..6` runs one seed, and prints its history if it fails.

mod actor;
mod judge;
mod maintainer;
mod reader;
mod world;
mod writer;

use std::cell::Cell;
use std::ops::Range;

use world::World;

const QUICK_SEEDS: Range<u64> = 0..12;

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Whether work that would block must stay on this thread.
pub(crate) fn is_running() -> bool {
    IS_RUNNING.get()
}

/// Gives the history, and what was wrong with it.
fn simulate(seed: u64) -> (Vec<String>, Option<String>) {
    IS_RUNNING.set(true);
    let world = World::new(seed);
    let story = async {
        writer::create(&world);
        futures::join!(writer::run(&world), maintainer::run(&world, "a"), maintainer::run(&world, "b"));
        maintainer::settle(&world).await;
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| runtime.block_on(story))).is_err();
    let mut state = world.state();
    (std::mem::take(&mut state.history), state.violation.take().or(panicked.then(|| "a panic".to_owned())))
}

#[test]
fn no_fault_loses_a_row_or_leaks_a_file() {
    let seeds = std::env::var("ICEPRESS_SEEDS").map_or(QUICK_SEEDS, |text| {
        let (first, end) = text.split_once("..").expect("ICEPRESS_SEEDS is a range such as 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    });
    for seed in seeds.clone() {
        if let (history, Some(violation)) = simulate(seed) {
            let history = if seeds.end - seeds.start == 1 { history.join("\n") } else { String::new() };
            panic!("{history}\nseed {seed}: {violation}\nTo repeat it, set ICEPRESS_SEEDS={seed}..{}", seed + 1);
        }
    }
}

#[test]
fn a_seed_gives_one_history_and_it_has_every_kind_of_event() {
    let histories: Vec<_> = (0..2).map(|seed| simulate(seed).0).collect();
    for (seed, history) in (0..).zip(&histories) {
        assert!(simulate(seed).0 == *history, "seed {seed} went another way the second time");
    }
    for event in ["LostReply", "Crash", "Error", "Committed", "delete sim://lake/t/data", "writer upsert"] {
        assert!(histories.iter().flatten().any(|line| line.contains(event)), "{event} never happened");
    }
}
