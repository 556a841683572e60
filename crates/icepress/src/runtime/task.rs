//! Work that runs beside the caller.

use std::any::Any;
use std::collections::VecDeque;
use std::iter::Peekable;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::BoxFuture;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::error::{Error, Result};

/// Threads beyond one for each core, for a decoder that is waiting for the store.
const SPARE_THREADS: usize = 1;

#[cfg(test)]
thread_local! {
    /// Whether [`blocking`] does its work in place. The simulation needs that, to be repeatable.
    pub(crate) static STAYS_ON_THIS_THREAD: std::cell::Cell<bool> =
        const { std::cell::Cell::new(false) };
}

/// Allocators keep freed memory for the thread that took it, so decoding stays on few threads.
fn pool() -> Result<&'static ThreadPool> {
    /// With the process that it belongs to: a fork, as of Python's process pools, has none of its threads.
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = pool.filter(|(owner, _)| *owner == std::process::id()) {
        return Ok(pool);
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from) + SPARE_THREADS;
    let builder = ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(16 << 20);
    let started = builder
        .thread_name(|number| format!("icepress-{number}"))
        .build()
        .map_err(Error::other)?;
    Ok(pool
        .insert((std::process::id(), Box::leak(Box::new(started))))
        .1)
}

/// Runs work that computes, and may wait for the store. A decoder's panic becomes an error.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    #[cfg(test)]
    if STAYS_ON_THIS_THREAD.get() {
        return work();
    }
    let (sender, receiver) = tokio::sync::oneshot::channel();
    pool()?.spawn(move || {
        if !sender.is_closed() {
            drop(sender.send(catch_unwind(AssertUnwindSafe(work))));
        }
    });
    receiver
        .await
        .map_err(crashed)?
        .map_err(|panic| crashed(text_of(panic.as_ref())))?
}

/// Runs a library's decoder, whose panic means that its input is damaged.
pub(crate) fn decoding<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    outcome.map_err(|panic| {
        Error::corrupt(format!("it cannot be decoded: {}", text_of(panic.as_ref())))
    })?
}

fn text_of(panic: &(dyn Any + Send)) -> &str {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("a panic")
}

/// Runs work that only waits for the disk. It is apart from [`blocking`], which may be waiting for it.
pub(crate) async fn on_disk_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(crashed)?
}

/// A future that runs in the background, and stops if it is dropped.
pub(crate) struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub(crate) fn spawn(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    pub(crate) async fn join(mut self) -> Result<T> {
        (&mut self.0).await.map_err(crashed)?
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A fetch, and the bytes that its result will hold.
pub(crate) type Fetch<T> = (u64, BoxFuture<'static, Result<T>>);

/// Runs fetches ahead of their use, and hands back the results in order.
pub(crate) struct Lookahead<T> {
    waiting: Peekable<Box<dyn Iterator<Item = Fetch<T>> + Send>>,
    running: VecDeque<(u64, Task<T>)>,
    running_bytes: u64,
    max_bytes: u64,
    /// The most fetches that have started and are not yet used.
    depth: usize,
    in_flight: Arc<Semaphore>,
}

impl<T: Send + 'static> Lookahead<T> {
    /// Enough requests in flight to hide S3's latency on small files.
    const MAX_IN_FLIGHT: usize = 48;

    /// Keeps up to `max_bytes` ahead, and always one fetch however large.
    pub(crate) fn new(
        fetches: impl Iterator<Item = Fetch<T>> + Send + 'static,
        max_bytes: u64,
    ) -> Self {
        let waiting: Box<dyn Iterator<Item = _> + Send> = Box::new(fetches);
        let (depth, in_flight) = (
            Self::MAX_IN_FLIGHT,
            Arc::new(Semaphore::new(Self::MAX_IN_FLIGHT)),
        );
        Self {
            waiting: waiting.peekable(),
            running: VecDeque::new(),
            running_bytes: 0,
            max_bytes,
            depth,
            in_flight,
        }
    }

    /// Lets more results wait, for a caller that takes many at once and then stays away.
    pub(crate) fn with_depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<T>> {
        self.top_up();
        let Some((bytes, task)) = self.running.pop_front() else {
            return Ok(None);
        };
        let result = task.join().await?;
        self.running_bytes -= bytes;
        self.top_up();
        Ok(Some(result))
    }

    fn top_up(&mut self) {
        while self.running.len() < self.depth
            && let Some((bytes, fetch)) = self.waiting.next_if(|(bytes, _)| {
                self.running.is_empty() || self.running_bytes + bytes <= self.max_bytes
            })
        {
            self.running_bytes += bytes;
            let in_flight = self.in_flight.clone();
            let in_turn = async move {
                let _turn = in_flight.acquire().await;
                fetch.await
            };
            self.running.push_back((bytes, Task::spawn(in_turn)));
        }
    }
}

fn crashed(error: impl std::fmt::Display) -> Error {
    Error::other(format!("the work stopped unexpectedly: {error}"))
}
