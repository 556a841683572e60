package io.icepress;

/** Hears how far a rewrite has come. */
@FunctionalInterface
public interface ProgressListener {
  /**
   * Called on the caller's own thread, about ten times a second and once at the end. An exception
   * cancels what is left of the operation, and is passed on when that has stopped.
   *
   * @param bytesDone the bytes of input that have been rewritten
   * @param bytesTotal those that are planned so far, which is 0 at first and in a clean-up
   */
  void onProgress(long bytesDone, long bytesTotal);
}
