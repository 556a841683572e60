//! The native methods of `io.icepress.Native`.
//!
//! Java knows a call by its handle, which is a key and not a pointer, so a stale one does no harm.

#![expect(
    unsafe_code,
    reason = "the JVM finds these functions by their unmangled names"
)]

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use icepress_bridge::{ByteProgress, Call, refusal};
use jni::JNIEnv;
use jni::errors::Result;
use jni::objects::{JByteArray, JClass};
use jni::sys::{jbyteArray, jlong, jlongArray, jsize};

static CALLS: Mutex<BTreeMap<jlong, Arc<Call>>> = Mutex::new(BTreeMap::new());
static LAST_HANDLE: AtomicI64 = AtomicI64::new(0);

/// Starts a request, and gives its handle.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_icepress_Native_start(
    mut env: JNIEnv<'_>,
    _: JClass<'_>,
    request: JByteArray<'_>,
) -> jlong {
    guarded(&mut env, 0, |env| {
        let request = if request.is_null() {
            Vec::new()
        } else {
            env.convert_byte_array(&request)?
        };

        let handle = LAST_HANDLE.fetch_add(1, Ordering::Relaxed) + 1;
        let call = Call::start(request);
        calls().insert(handle, Arc::new(call));
        Ok(handle)
    })
}

/// Waits for a call's reply, and gives null if there is none within `millis`.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_icepress_Native_await(
    mut env: JNIEnv<'_>,
    _: JClass<'_>,
    handle: jlong,
    millis: jlong,
) -> jbyteArray {
    guarded(&mut env, null_mut(), |env| {
        let timeout = Duration::from_millis(millis.max(0) as u64);
        let reply = match find_call(handle) {
            Some(call) => call.wait(timeout),
            None => Some(refusal("there is no such call")),
        };
        let Some(reply) = reply else {
            return Ok(null_mut());
        };

        let array = env.byte_array_from_slice(reply.as_bytes())?;
        Ok(array.into_raw())
    })
}

/// Gives two numbers: the bytes that a call has rewritten, and all that it has planned so far.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_icepress_Native_progress(
    mut env: JNIEnv<'_>,
    _: JClass<'_>,
    handle: jlong,
) -> jlongArray {
    guarded(&mut env, null_mut(), |env| {
        let progress = match find_call(handle) {
            Some(call) => call.progress(),
            None => ByteProgress::default(),
        };
        let numbers = [progress.done as jlong, progress.total as jlong];

        let array = env.new_long_array(numbers.len() as jsize)?;
        env.set_long_array_region(&array, 0, &numbers)?;
        Ok(array.into_raw())
    })
}

/// Asks a call to stop.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_icepress_Native_cancel(
    mut env: JNIEnv<'_>,
    _: JClass<'_>,
    handle: jlong,
) {
    guarded(&mut env, (), |_| {
        if let Some(call) = find_call(handle) {
            call.cancel();
        }
        Ok(())
    });
}

/// Forgets a call, which stops if it has not ended.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_icepress_Native_free(
    mut env: JNIEnv<'_>,
    _: JClass<'_>,
    handle: jlong,
) {
    guarded(&mut env, (), |_| {
        calls().remove(&handle);
        Ok(())
    });
}

/// Runs `work`. A failure or a panic becomes a Java exception, and the result is then `fallback`.
fn guarded<T>(
    env: &mut JNIEnv<'_>,
    fallback: T,
    work: impl FnOnce(&mut JNIEnv<'_>) -> Result<T>,
) -> T {
    let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| work(env))) else {
        throw_unless_pending(env, "icepress panicked");
        return fallback;
    };
    match outcome {
        Ok(value) => value,
        Err(error) => {
            throw_unless_pending(env, &error.to_string());
            fallback
        }
    }
}

fn throw_unless_pending(env: &mut JNIEnv<'_>, cause: &str) {
    let is_pending = env.exception_check().unwrap_or(true);
    if !is_pending {
        // If even this fails, the JVM has an OutOfMemoryError pending.
        let _ = env.throw_new("java/lang/IllegalStateException", cause);
    }
}

fn find_call(handle: jlong) -> Option<Arc<Call>> {
    calls().get(&handle).cloned()
}

fn calls() -> MutexGuard<'static, BTreeMap<jlong, Arc<Call>>> {
    CALLS.lock().unwrap_or_else(PoisonError::into_inner)
}
