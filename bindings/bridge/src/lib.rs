//! What the bindings share: a call that takes JSON and gives JSON, on threads of its own.
//!
//! The caller polls, so no native thread ever enters Python or the JVM, and no panic can cross into them.

mod request;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use icepress::{Context, Error, ErrorKind, LocalStore, Progress, Result, SqliteCatalog};
use serde_json::json;

/// The library's futures are large.
const STACK_BYTES: usize = 8 << 20;
const DISK_THREADS: usize = 8;

/// A request that is being worked on. Dropping it cancels it.
pub struct Call {
    context: Context,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    reply: Mutex<Option<String>>,
    has_replied: Condvar,
    bytes_done: AtomicU64,
    bytes_total: AtomicU64,
}

impl Call {
    /// Starts the work. Whatever goes wrong is told in the reply.
    pub fn start(request: Vec<u8>) -> Self {
        SqliteCatalog::expect_another_sqlite();
        let shared = Arc::new(Shared::default());
        let (listener, worker) = (shared.clone(), shared.clone());
        let context =
            Context::new(Arc::new(LocalStore::default())).with_progress(move |progress| {
                match progress {
                    Progress::Started(bytes) => {
                        _ = listener.bytes_total.fetch_add(bytes, Ordering::Relaxed)
                    }
                    Progress::Advanced(bytes) => {
                        _ = listener.bytes_done.fetch_add(bytes, Ordering::Relaxed)
                    }
                    _ => {}
                }
            });
        let watched = context.clone();
        // Each call has a runtime of its own, since one that was kept would not survive a fork.
        let work = move || {
            let run = || {
                let runtime = tokio::runtime::Builder::new_multi_thread()
                    .max_blocking_threads(DISK_THREADS)
                    .enable_all()
                    .build();
                runtime
                    .map_err(failure)?
                    .block_on(request::answer(&request, watched))
            };
            worker.reply(
                catch_unwind(AssertUnwindSafe(run))
                    .unwrap_or_else(|_| Err(failure("icepress panicked"))),
            );
        };
        if let Err(error) = std::thread::Builder::new()
            .name("icepress".to_owned())
            .stack_size(STACK_BYTES)
            .spawn(work)
        {
            shared.reply(Err(failure(error)));
        }
        Self { context, shared }
    }

    /// The reply, unless there is none within this time.
    pub fn wait(&self, time: Duration) -> Option<String> {
        let reply = self
            .shared
            .reply
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let waited = self
            .shared
            .has_replied
            .wait_timeout_while(reply, time, |reply| reply.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    /// Asks it to stop and remove its unfinished files. It still replies.
    pub fn cancel(&self) {
        self.context.cancel();
    }

    /// The bytes of input that have been rewritten, and all that are known to be due.
    pub fn progress(&self) -> (u64, u64) {
        let [done, total] = [&self.shared.bytes_done, &self.shared.bytes_total]
            .map(|bytes| bytes.load(Ordering::Relaxed));
        (done.min(total), total)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl Shared {
    fn reply(&self, outcome: Result<serde_json::Value>) {
        let reply = outcome
            .unwrap_or_else(|error| json!({"error": error}))
            .to_string();
        *self.reply.lock().unwrap_or_else(PoisonError::into_inner) = Some(reply);
        self.has_replied.notify_all();
    }
}

/// The reply to a call that was made wrongly.
pub fn refusal(message: &str) -> String {
    json!({"error": Error::new(ErrorKind::InvalidInput, message)}).to_string()
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Other,
        format!("the work stopped unexpectedly: {cause}"),
    )
}
