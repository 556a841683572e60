package io.icepress;

import java.io.Serializable;
import java.util.HashMap;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.api.java.function.Function;

/** Rewrites one chunk on an executor. */
final class RewriteTask implements Function<Chunk, RewriteTask.Outcome> {
  private static final long serialVersionUID = 1L;

  private final HashMap<String, String> catalog;
  private final int attempts;

  RewriteTask(HashMap<String, String> catalog, int attempts) {
    this.catalog = catalog;
    this.attempts = attempts;
  }

  @Override
  public Outcome call(Chunk chunk) {
    TaskContext task = TaskContext.get();
    // Spark kills a task without interrupting its thread, unless the job asked for that.
    ProgressListener heedKill =
        (done, total) -> {
          if (task.isInterrupted()) {
            throw new TaskKilledException();
          }
        };
    try {
      return new Outcome(Icepress.forCatalog(catalog).withProgress(heedKill).rewrite(chunk), null);
    } catch (IcepressException e) {
      boolean mayPass = e.kind() == ErrorKind.TRANSIENT || e.kind() == ErrorKind.OTHER;
      if (e.kind() == ErrorKind.CANCELLED || mayPass && task.attemptNumber() + 1 < attempts) {
        throw e;
      }
      // To throw now would fail the job, and waste the work of every other chunk.
      return new Outcome(null, e);
    }
  }

  /** A result or an error, and null for the other. It is no record, because Kryo cannot copy those. */
  static final class Outcome implements Serializable {
    private static final long serialVersionUID = 1L;

    final ChunkResult result;
    private final ErrorKind kind;
    private final String message;

    Outcome(ChunkResult result, IcepressException error) {
      this.result = result;
      this.kind = error == null ? null : error.kind();
      this.message = error == null ? null : error.getMessage();
    }

    IcepressException error() {
      return kind == null ? null : new IcepressException(kind, message);
    }
  }
}
