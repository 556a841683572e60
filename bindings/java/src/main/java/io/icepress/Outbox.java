package io.icepress;

import java.io.IOException;
import java.util.LinkedHashSet;
import java.util.Set;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The tables whose notices are yet to be sent. A notice that is lost costs only time, because the
 * stack's sweep finds the commit.
 *
 * <p>Its thread and its shutdown hook exist only while there is work. Either would otherwise keep
 * the class loader of a finished job alive.
 */
final class Outbox {
  private static final int CAPACITY = 1000;
  private static final Logger LOG = LoggerFactory.getLogger(NoticeReporter.class);

  private final NoticeQueue queue;
  private final long flushMs;
  private final Set<String> waiting = new LinkedHashSet<>();
  /** Null while no thread is sending. */
  private Thread hook;

  private volatile boolean isFailing;

  Outbox(NoticeQueue queue, long flushMs) {
    this.queue = queue;
    this.flushMs = flushMs;
  }

  /** One notice serves any number of commits, as the stack counts them in the table itself. */
  synchronized void add(String table) {
    if (waiting.size() < CAPACITY) {
      waiting.add(table);
    }
    if (hook == null) {
      try {
        startSender();
      } catch (OutOfMemoryError noThreads) {
        failed(table, noThreads);
      }
    }
  }

  private void startSender() {
    Thread sender = new Thread(this::sendAll, "icepress-notices");
    Thread flush = new Thread(() -> waitFor(sender), "icepress-notices-flush");
    sender.setDaemon(true);
    sender.start();
    hook = flush;
    unlessExiting(() -> Runtime.getRuntime().addShutdownHook(flush));
  }

  private void sendAll() {
    for (String table = next(); table != null; table = next()) {
      try {
        queue.send(table);
        isFailing = false;
      } catch (IOException | RuntimeException | Error e) {
        // Flink ends its process when any thread dies of an error.
        failed(table, e);
      }
    }
  }

  private synchronized String next() {
    if (waiting.isEmpty()) {
      unlessExiting(() -> Runtime.getRuntime().removeShutdownHook(hook));
      hook = null;
      return null;
    }
    String table = waiting.iterator().next();
    waiting.remove(table);
    return table;
  }

  private void failed(String table, Throwable cause) {
    if (!isFailing) {
      LOG.warn(
          "The commit notice for {} was not sent, and no more will be logged until one is: {}",
          table,
          cause.toString());
    }
    isFailing = true;
  }

  private void waitFor(Thread sender) {
    try {
      sender.join(flushMs);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private static void unlessExiting(Runnable changeOfHooks) {
    try {
      changeOfHooks.run();
    } catch (IllegalStateException | SecurityException e) {
      LOG.debug("Shutdown hooks cannot be changed", e);
    }
  }
}
