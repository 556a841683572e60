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
import java.util.function.Function;

/**
 * What Python cannot do through its gateway. It is in the jar's package to reach the native
 * methods.
 */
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

  /** Those of a catalog's properties that the Spark action sends to its executors. */
  public static Map<String, String> forWorkers(Map<String, String> properties) {
    return CatalogProperties.forWorkers(properties);
  }

  /** Reads a reply to {@code maintain} that the test has made. */
  public static MaintenanceReport maintenanceReport(String reply) {
    return new MaintenanceReport(Json.parse(reply));
  }

  /** Compacts db.t, and gives each call of the listener. */
  public static List<List<Long>> progress(Icepress icepress) {
    List<List<Long>> heard = new ArrayList<>();
    ProgressListener listener = (done, total) -> heard.add(List.of(done, total));
    icepress.withProgress(listener).compact("db.t", Map.of());
    return heard;
  }

  /** Starts to compact db.t, and stops that with an interrupt or with the listener's exception. */
  public static Future<String> stopped(Icepress icepress, boolean byInterrupt)
      throws InterruptedException {
    return stop(icepress, byInterrupt, it -> it.compact("db.t", Map.of()).message());
  }

  /** Starts to maintain db.t, and interrupts that. */
  public static Future<String> interruptedRun(Icepress icepress) throws InterruptedException {
    return stop(icepress, true, it -> it.maintain("db.t", Map.of()).message());
  }

  /** Starts an operation, and returns once it is told to stop. The future gives what was thrown. */
  private static Future<String> stop(
      Icepress icepress, boolean byInterrupt, Function<Icepress, String> operation)
      throws InterruptedException {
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
                return operation.apply(icepress.withProgress(listener));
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
