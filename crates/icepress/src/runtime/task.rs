//! Work that runs beside the caller.
//!
//! - [`blocking`] runs work that computes on a pool of threads, and [`on_disk_thread`] runs work
//!   that waits for the disk. Both turn a panic into an error.
//! - [`Task`] runs a future in the background.
//! - [`Lookahead`] runs many fetches ahead of their use, within a memory budget.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fmt::Display;
use std::iter::Peekable;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::{process, thread};

use futures::future::BoxFuture;
use rayon::iter::{ParallelBridge, ParallelIterator};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{JoinHandle, spawn_blocking};

use super::error::{Error, Result};

/// Threads beyond one for each core, for a decoder that is waiting for the store.
const SPARE_THREADS: usize = 1;

const THREAD_STACK_BYTES: usize = 16 << 20;

/// The most fetches of one [`Lookahead`] that run at once. This is enough to hide S3's latency on
/// small files.
const MAX_IN_FLIGHT: usize = 48;

#[cfg(test)]
thread_local! {
    /// Whether [`blocking`] does its work in place. The simulation needs that, to be repeatable.
    pub(crate) static STAYS_ON_THIS_THREAD: std::cell::Cell<bool> =
        const { std::cell::Cell::new(false) };
}

/// A pool of threads, and the process that started it. A fork, as Python's process pools make, has
/// none of those threads and needs a pool of its own.
#[derive(Clone, Copy)]
struct StartedPool {
    process_id: u32,
    threads: &'static ThreadPool,
}

/// This process's pool, which starts on first use. Allocators keep freed memory for the thread that
/// took it, so decoding stays on few threads.
fn thread_pool() -> Result<&'static ThreadPool> {
    static POOL: Mutex<Option<StartedPool>> = Mutex::new(None);

    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process_id = process::id();
    if let Some(started) = *pool
        && started.process_id == process_id
    {
        return Ok(started.threads);
    }

    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = ThreadPoolBuilder::new()
        .num_threads(cores + SPARE_THREADS)
        .stack_size(THREAD_STACK_BYTES)
        .thread_name(|number| format!("icepress-{number}"))
        .build()
        .map_err(Error::other)?;
    let threads: &'static ThreadPool = Box::leak(Box::new(threads));
    *pool = Some(StartedPool {
        process_id,
        threads,
    });
    Ok(threads)
}

/// Shares items among the cores, and starts with the largest. One that came last would leave the
/// other cores idle.
pub(crate) fn for_each_largest_first<T: Send>(
    items: impl Iterator<Item = T>,
    size_of: impl Fn(&T) -> u64,
    work: impl Fn(T) -> Result<()> + Send + Sync,
) -> Result<()> {
    let mut items: Vec<T> = items.collect();
    items.sort_by_cached_key(|item| Reverse(size_of(item)));
    items.into_iter().par_bridge().try_for_each(work)
}

/// Runs work that computes, and may wait for the store. A decoder's panic becomes an error.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    #[cfg(test)]
    if STAYS_ON_THIS_THREAD.get() {
        return work();
    }

    let (sender, receiver) = oneshot::channel();
    thread_pool()?.spawn(move || {
        // The caller may go away before the work starts, or while it runs.
        if sender.is_closed() {
            return;
        }
        let outcome = catch_unwind(AssertUnwindSafe(work));
        drop(sender.send(outcome));
    });

    match receiver.await.map_err(crashed)? {
        Ok(result) => result,
        Err(panic) => Err(crashed(panic_message(panic.as_ref()))),
    }
}

/// Runs a library's decoder in place. A panic means that its input is damaged.
pub(crate) fn decoding<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result,
        Err(panic) => {
            let message = panic_message(panic.as_ref());
            Err(Error::corrupt(format!("it cannot be decoded: {message}")))
        }
    }
}

/// Runs work that only waits for the disk. Its threads are not those of [`blocking`], which may all
/// be waiting for it.
pub(crate) async fn on_disk_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await.map_err(crashed)?
}

/// A future that runs in the background, and stops if it is dropped.
pub(crate) struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub(crate) fn spawn(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    /// Waits for the future's result. A panic becomes an error.
    pub(crate) async fn join(mut self) -> Result<T> {
        (&mut self.0).await.map_err(crashed)?
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The bytes of memory that the result of a fetch will hold, and the fetch.
pub(crate) type Fetch<T> = (u64, BoxFuture<'static, Result<T>>);

/// Runs fetches ahead of their use, and hands back the results in order.
///
/// Nothing starts until the first result is asked for, and whatever is running stops on a drop.
pub(crate) struct Lookahead<T> {
    waiting: Peekable<Box<dyn Iterator<Item = Fetch<T>> + Send>>,
    /// The fetches that have started and whose results are not yet used, in order.
    started: VecDeque<StartedFetch<T>>,
    /// The memory that the results of `started` hold, or will.
    started_bytes: u64,
    max_started_bytes: u64,
    max_started: usize,
    /// Has a permit for each fetch that may run at once.
    in_flight: Arc<Semaphore>,
}

struct StartedFetch<T> {
    bytes: u64,
    task: Task<T>,
}

impl<T: Send + 'static> Lookahead<T> {
    /// Keeps up to `max_bytes` ahead, and always one fetch however large.
    pub(crate) fn new(
        fetches: impl Iterator<Item = Fetch<T>> + Send + 'static,
        max_bytes: u64,
    ) -> Self {
        let waiting: Box<dyn Iterator<Item = _> + Send> = Box::new(fetches);
        Self {
            waiting: waiting.peekable(),
            started: VecDeque::new(),
            started_bytes: 0,
            max_started_bytes: max_bytes,
            max_started: MAX_IN_FLIGHT,
            in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
        }
    }

    /// Lets up to `depth` results wait, for a caller that takes many at once and then stays away.
    pub(crate) fn with_depth(self, depth: usize) -> Self {
        Self {
            max_started: depth,
            ..self
        }
    }

    /// Waits for the next result, or gives `None` if all have been handed back.
    pub(crate) async fn next(&mut self) -> Result<Option<T>> {
        self.start_more();
        let Some(StartedFetch { bytes, task }) = self.started.pop_front() else {
            return Ok(None);
        };
        let result = task.join().await?;

        self.started_bytes -= bytes;
        self.start_more();
        Ok(Some(result))
    }

    /// Starts as many of the waiting fetches as the limits allow.
    fn start_more(&mut self) {
        while self.started.len() < self.max_started {
            let fits = |(bytes, _): &Fetch<T>| {
                self.started.is_empty() || self.started_bytes + bytes <= self.max_started_bytes
            };
            let Some((bytes, fetch)) = self.waiting.next_if(fits) else {
                break;
            };

            let in_flight = self.in_flight.clone();
            let task = Task::spawn(async move {
                let _permit = in_flight.acquire().await;
                fetch.await
            });
            self.started.push_back(StartedFetch { bytes, task });
            self.started_bytes += bytes;
        }
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    if let Some(message) = panic.downcast_ref::<String>() {
        return message;
    }
    if let Some(message) = panic.downcast_ref::<&str>() {
        return message;
    }
    "a panic"
}

fn crashed(cause: impl Display) -> Error {
    Error::other(format!("the work stopped unexpectedly: {cause}"))
}
