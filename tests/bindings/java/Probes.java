package io.icepress;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;

/** What Python cannot do through its gateway. It is in the jar's package to reach the native methods. */
public final class Probes {
  private Probes() {}

  public static byte[] serialize(Object value) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(value);
    }
    return bytes.toByteArray();
  }

  public static Object deserialize(byte[] bytes) throws IOException, ClassNotFoundException {
    return new ObjectInputStream(new ByteArrayInputStream(bytes)).readObject();
  }

  /** Compacts db.t, and gives each call of the listener. */
  public static List<List<Long>> progress(Icepress icepress) {
    List<List<Long>> heard = new ArrayList<>();
    icepress.withProgress((done, total) -> heard.add(List.of(done, total))).compact("db.t", Map.of());
    return heard;
  }

  /** Starts to compact db.t, and returns once that is told to stop. The future gives what was thrown. */
  public static Future<String> stopped(Icepress icepress, boolean byInterrupt) throws InterruptedException {
    CountDownLatch told = new CountDownLatch(byInterrupt ? 2 : 1);
    ProgressListener listener =
        (done, total) -> {
          told.countDown();
          if (!byInterrupt) {
            throw new IllegalStateException("enough");
          }
          Thread.currentThread().interrupt();
        };
    FutureTask<String> task =
        new FutureTask<>(
            () -> {
              try {
                return icepress.withProgress(listener).compact("db.t", Map.of()).message();
              } catch (IcepressException e) {
                return e.kind() + (Thread.interrupted() ? ", and still interrupted" : "");
              } catch (IllegalStateException e) {
                return e.getMessage();
              }
            });
    new Thread(task).start();
    told.await();
    return task;
  }

  /** The native reply to these bytes. */
  public static String ask(byte[] request) {
    Native.load();
    long call = Native.start(request);
    Native.await(call, Long.MIN_VALUE);
    byte[] reply = Native.await(call, Long.MAX_VALUE);
    Native.free(call);
    return new String(reply, UTF_8);
  }

  /** Frees a call that is under way, and gives its handle. */
  public static long abandon(byte[] request) {
    Native.load();
    long call = Native.start(request);
    Native.free(call);
    return call;
  }

  /** Gives a handle to every method, and returns the reply. */
  public static String use(long call) {
    Native.cancel(call);
    Native.free(call);
    return Native.progress(call).length == 2 ? new String(Native.await(call, 1), UTF_8) : null;
  }
}
