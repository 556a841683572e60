//! What the bindings share: a call that takes JSON and gives JSON, on threads of its own.
//!
//! [`Call`] runs the work and holds its reply, and `request` says what each request does. The
//! caller polls, so no native thread ever enters Python or the JVM, and no panic can cross into
//! them.

mod request;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use icepress::{Context, Error, ErrorKind, LocalStore, Progress, Result, SqliteCatalog};
use serde_json::{Value as Json, json};

/// The stack of a call's thread, which must hold the library's large futures.
const STACK_BYTES: usize = 8 << 20;
/// The most threads that one call uses for blocking work, such as reading local files.
const DISK_THREADS: usize = 8;

/// A request that is being worked on. Dropping a call cancels it.
pub struct Call {
    context: Context,
    state: Arc<CallState>,
}

/// How far the rewriting of a call has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct ByteProgress {
    /// The bytes of input that have been rewritten.
    pub done: u64,
    /// The bytes of input that have been planned so far, which are never fewer than `done`.
    pub total: u64,
}

/// What a call's threads write, and its caller reads.
#[derive(Default)]
struct CallState {
    reply: Mutex<Option<String>>,
    has_replied: Condvar,
    bytes_done: AtomicU64,
    bytes_total: AtomicU64,
}

impl Call {
    /// Starts the work. Whatever goes wrong is told in the reply.
    pub fn start(request: Vec<u8>) -> Self {
        SqliteCatalog::expect_another_sqlite();
        let state = Arc::new(CallState::default());

        let listener_state = state.clone();
        let context = Context::new(Arc::new(LocalStore::default()))
            .with_progress(move |progress| listener_state.count(progress));

        let worker_state = state.clone();
        let worker_context = context.clone();
        let work = move || {
            let outcome = answer_without_panicking(&request, worker_context);
            worker_state.set_reply(outcome);
        };
        let spawned = thread::Builder::new()
            .name("icepress".to_owned())
            .stack_size(STACK_BYTES)
            .spawn(work);
        if let Err(error) = spawned {
            state.set_reply(Err(stopped_unexpectedly(error)));
        }

        Self { context, state }
    }

    /// Waits for the reply, and gives `None` if there is none within `timeout`.
    pub fn wait(&self, timeout: Duration) -> Option<String> {
        let reply = self.state.lock_reply();
        let has_replied = &self.state.has_replied;
        let (reply, _) = has_replied
            .wait_timeout_while(reply, timeout, |reply| reply.is_none())
            .unwrap_or_else(PoisonError::into_inner);
        reply.clone()
    }

    /// Asks the call to stop and to remove its unfinished files. The call still replies.
    pub fn cancel(&self) {
        self.context.cancel();
    }

    /// Tells how many bytes of input have been rewritten, and of how many.
    pub fn progress(&self) -> ByteProgress {
        let done = self.state.bytes_done.load(Ordering::Relaxed);
        let total = self.state.bytes_total.load(Ordering::Relaxed);
        ByteProgress {
            done: done.min(total),
            total,
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl CallState {
    fn count(&self, progress: Progress) {
        match progress {
            Progress::Started(bytes) => {
                self.bytes_total.fetch_add(bytes, Ordering::Relaxed);
            }
            Progress::Advanced(bytes) => {
                self.bytes_done.fetch_add(bytes, Ordering::Relaxed);
            }
            _ => {}
        }
    }

    fn set_reply(&self, outcome: Result<Json>) {
        let reply = match outcome {
            Ok(answer) => answer.to_string(),
            Err(error) => error_reply(&error),
        };
        *self.lock_reply() = Some(reply);
        self.has_replied.notify_all();
    }

    fn lock_reply(&self) -> MutexGuard<'_, Option<String>> {
        self.reply.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Makes the reply to a call that was made wrongly.
pub fn refusal(message: &str) -> String {
    error_reply(&Error::new(ErrorKind::InvalidInput, message))
}

fn answer_without_panicking(request: &[u8], context: Context) -> Result<Json> {
    let work = AssertUnwindSafe(|| answer_on_new_runtime(request, context));
    match catch_unwind(work) {
        Ok(outcome) => outcome,
        Err(_) => Err(stopped_unexpectedly("icepress panicked")),
    }
}

/// Each call has a runtime of its own, since one that was kept would not survive a fork.
fn answer_on_new_runtime(request: &[u8], context: Context) -> Result<Json> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(DISK_THREADS)
        .enable_all()
        .build()
        .map_err(stopped_unexpectedly)?;
    runtime.block_on(request::answer(request, context))
}

fn error_reply(error: &Error) -> String {
    json!({"error": error}).to_string()
}

fn stopped_unexpectedly(cause: impl Display) -> Error {
    let message = format!("the work stopped unexpectedly: {cause}");
    Error::new(ErrorKind::Other, message)
}
