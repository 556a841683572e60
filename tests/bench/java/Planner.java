import java.time.Duration;
import java.util.Map;
import org.apache.iceberg.actions.BinPackRewriteFilePlanner;
import org.apache.iceberg.actions.RewriteFileGroup;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.jdbc.JdbcCatalog;

/**
 * Times Iceberg's bin-packing planner: Planner CATALOG DATABASE WAREHOUSE WARM_UP_TABLE TABLE
 *
 * <p>Prints JSON about the second table alone, so that starting the JVM is not held against it.
 */
public final class Planner {
  private Planner() {}

  public static void main(String[] arguments) throws Exception {
    try (JdbcCatalog catalog = Catalogs.open(arguments[0], arguments[1], arguments[2])) {
      plan(catalog, arguments[3]);
      Duration cpu = cpu();
      long start = System.nanoTime();
      long files = plan(catalog, arguments[4]);
      System.out.printf(
          "{\"wall_seconds\": %s, \"cpu_seconds\": %s, \"files\": %s}%n",
          (System.nanoTime() - start) / 1e9, cpu().minus(cpu).toNanos() / 1e9, files);
    }
  }

  /** The number of files that the plan would rewrite. */
  private static long plan(JdbcCatalog catalog, String table) throws Exception {
    BinPackRewriteFilePlanner planner =
        new BinPackRewriteFilePlanner(catalog.loadTable(TableIdentifier.parse(table)));
    planner.init(Map.of());
    long files = 0;
    try (CloseableIterable<RewriteFileGroup> groups = planner.plan().groups()) {
      for (RewriteFileGroup group : groups) {
        files += group.inputFileNum();
      }
    }
    return files;
  }

  private static Duration cpu() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
  }
}
