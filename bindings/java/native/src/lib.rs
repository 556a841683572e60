//! The methods of `io.icepress.Native`. A handle is a key and not a pointer, so a stale one does no harm.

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

use icepress_bridge::{Call, refusal};
use jni::JNIEnv;
use jni::errors::Result;
use jni::objects::{JByteArray, JClass};
use jni::sys::{jbyteArray, jlong, jlongArray};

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
        let (handle, call) = (
            LAST_HANDLE.fetch_add(1, Ordering::Relaxed) + 1,
            Call::start(request),
        );
        calls().insert(handle, Arc::new(call));
        Ok(handle)
    })
}

/// The reply, or null if there is none within this time.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_icepress_Native_await(
    mut env: JNIEnv<'_>,
    _: JClass<'_>,
    handle: jlong,
    millis: jlong,
) -> jbyteArray {
    guarded(&mut env, null_mut(), |env| {
        let time = Duration::from_millis(millis.max(0) as u64);
        let reply = call(handle).map_or_else(
            || Some(refusal("there is no such call")),
            |call| call.wait(time),
        );
        reply.map_or(Ok(null_mut()), |reply| {
            Ok(env.byte_array_from_slice(reply.as_bytes())?.into_raw())
        })
    })
}

/// The bytes that have been rewritten, and all that are due.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_icepress_Native_progress(
    mut env: JNIEnv<'_>,
    _: JClass<'_>,
    handle: jlong,
) -> jlongArray {
    guarded(&mut env, null_mut(), |env| {
        let ((done, total), array) = (
            call(handle).map_or((0, 0), |call| call.progress()),
            env.new_long_array(2)?,
        );
        env.set_long_array_region(&array, 0, &[done as jlong, total as jlong])
            .map(|()| array.into_raw())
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
        call(handle).inspect(|call| call.cancel());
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

/// Turns a failure or a panic into a Java exception, unless one is already pending.
fn guarded<T>(
    env: &mut JNIEnv<'_>,
    fallback: T,
    work: impl FnOnce(&mut JNIEnv<'_>) -> Result<T>,
) -> T {
    let cause = match catch_unwind(AssertUnwindSafe(|| work(env))) {
        Ok(Ok(value)) => return value,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "icepress panicked".to_owned(),
    };
    if !env.exception_check().unwrap_or(true) {
        // If even this fails, the JVM has an OutOfMemoryError pending.
        let _ = env.throw_new("java/lang/IllegalStateException", cause);
    }
    fallback
}

fn call(handle: jlong) -> Option<Arc<Call>> {
    calls().get(&handle).cloned()
}

fn calls() -> MutexGuard<'static, BTreeMap<jlong, Arc<Call>>> {
    CALLS.lock().unwrap_or_else(PoisonError::into_inner)
}
