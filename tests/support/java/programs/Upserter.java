import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.iceberg.Table;
import org.apache.iceberg.exceptions.ValidationException;

/**
 * Commits upserts and row-level deletes without pause, and keeps its own model of the rows. The
 * table's columns are id, region and name.
 */
public final class Upserter {
  private static final int KEYS = 400;
  private static final int KEYS_PER_UPSERT = 30;
  private static final int KEYS_PER_DELETE = 8;

  private final Table table;
  private final Random random;
  private final Map<Integer, Map<String, Object>> model = new TreeMap<>();
  private final Semaphore commits = new Semaphore(0);
  private final FutureTask<Void> work = new FutureTask<>(this::run);
  private volatile boolean stopping;
  private int upserts;
  private int positionDeletes;
  private int refusedPositionDeletes;

  public Upserter(Table table, long seed) {
    this.table = table;
    this.random = new Random(seed);
  }

  public void start() {
    Thread thread = new Thread(work, "upserter");
    thread.setDaemon(true);
    thread.start();
  }

  /** Returns after this many further commits, or throws what stopped the writer. */
  public void awaitCommits(int count) throws ExecutionException, InterruptedException {
    commits.drainPermits();
    while (!commits.tryAcquire(count, 100, TimeUnit.MILLISECONDS)) {
      if (work.isDone()) {
        work.get();
      }
    }
  }

  /** Gives the model and the counts as JSON, or throws what stopped the writer. */
  public String stop() throws ExecutionException, InterruptedException, IOException {
    stopping = true;
    work.get();
    return Json.print(
        Map.of(
            "rows", model.values(),
            "upserts", upserts,
            "position_deletes", positionDeletes,
            "refused_position_deletes", refusedPositionDeletes));
  }

  private Void run() throws IOException {
    while (!stopping) {
      upsert();
      upsert();
      deleteByPosition();
    }
    return null;
  }

  /** As Flink does it: one equality delete for each key, and a new row for most of them. */
  private void upsert() throws IOException {
    List<Map<String, Object>> rows = keys(KEYS_PER_UPSERT).stream().map(this::row).toList();
    List<Map<String, Object>> kept = rows.subList(2, rows.size());
    new Change(table, "main")
        .deleteKeys(Json.print(rows), List.of("id"), false)
        .insert(Json.print(kept), List.of())
        .commit();
    rows.forEach(row -> model.remove(row.get("id")));
    kept.forEach(row -> model.put((Integer) row.get("id"), row));
    upserts++;
    commits.release();
  }

  /** As Spark's MERGE does it: deletes some rows by position, and writes half of them anew. */
  private void deleteByPosition() throws IOException {
    List<Integer> keys = keys(KEYS_PER_DELETE);
    List<Map<String, Object>> updated =
        keys.stream().limit(KEYS_PER_DELETE / 2).map(this::row).toList();
    table.refresh();
    try {
      new Change(table, "main")
          .deletePositions(Json.print(keys), random.nextBoolean())
          .insert(Json.print(updated), List.of())
          .commit();
    } catch (ValidationException rewrittenMeanwhile) {
      // Iceberg refuses positions in a file that a compaction replaced after it was read.
      refusedPositionDeletes++;
      return;
    }
    keys.forEach(model::remove);
    updated.forEach(row -> model.put((Integer) row.get("id"), row));
    positionDeletes++;
    commits.release();
  }

  private List<Integer> keys(int count) {
    return random.ints(0, KEYS).distinct().limit(count).boxed().toList();
  }

  private Map<String, Object> row(int key) {
    String region = key % 2 == 0 ? "east" : "west";
    return Map.of("id", key, "region", region, "name", "v" + random.nextInt());
  }
}
