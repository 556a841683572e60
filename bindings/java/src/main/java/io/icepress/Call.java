package io.icepress;

import static java.nio.charset.StandardCharsets.UTF_8;

/** One request to the native library. No work of it goes on after {@link #run} has ended. */
final class Call {
  private static final long POLL_MS = 100;

  private Call() {}

  static Json run(Json request, ProgressListener listener) {
    if (Thread.currentThread().isInterrupted()) {
      throw new IcepressException(ErrorKind.CANCELLED, "the thread was interrupted");
    }
    Native.load();
    long call = Native.start(request.toString().getBytes(UTF_8));
    byte[] answer = null;
    try {
      while (answer == null) {
        long[] progress = Native.progress(call);
        listener.onProgress(progress[0], progress[1]);
        if (Thread.currentThread().isInterrupted()) {
          Native.cancel(call);
        }
        answer = Native.await(call, POLL_MS);
      }
      long[] progress = Native.progress(call);
      listener.onProgress(progress[0], progress[1]);
    } finally {
      // If the listener threw, the call must still remove its unfinished files.
      while (answer == null) {
        Native.cancel(call);
        answer = Native.await(call, POLL_MS);
      }
      Native.free(call);
    }
    Json reply = Json.parse(new String(answer, UTF_8));
    if (reply.has("error")) {
      Json error = reply.object("error");
      throw new IcepressException(ErrorKind.of(error.text("kind")), error.text("message"));
    }
    return reply;
  }
}
