package io.icepress;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.spark.SparkContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import scala.Tuple2;
import scala.collection.Iterator;

/** Compacts a table on a Spark cluster. The driver plans and commits once, and each chunk is a task. */
public final class SparkCompaction {
  private final SparkSession spark;
  private final String table;
  private final Map<String, String> options = new HashMap<>();
  private Map<String, String> catalogProperties;

  private SparkCompaction(SparkSession spark, String table) {
    this.spark = Objects.requireNonNull(spark);
    this.table = Objects.requireNonNull(table);
  }

  /** The table is named as in the session's SQL, with or without its catalog. */
  public static SparkCompaction of(SparkSession spark, String table) {
    return new SparkCompaction(spark, table);
  }

  /** Sets one of the command line's options. */
  public SparkCompaction option(String name, String value) {
    options.put(Objects.requireNonNull(name), Objects.requireNonNull(value));
    return this;
  }

  /** Uses these in place of the session's {@code spark.sql.catalog.NAME.*}. */
  public SparkCompaction catalogProperties(Map<String, String> properties) {
    catalogProperties = Map.copyOf(properties);
    return this;
  }

  /**
   * Runs it. Interrupting the thread cancels the job.
   *
   * @throws IcepressException if any chunk failed. The rest was committed, and the chunks' own errors are
   *     attached as suppressed exceptions.
   */
  public CompactionReport execute() {
    Spark3Util.CatalogAndIdentifier found = Spark3Util.catalogAndIdentifier("table", spark, table);
    Map<String, String> properties =
        new HashMap<>(catalogProperties != null ? catalogProperties : fromSession(found.catalog().name()));
    properties.putIfAbsent("name", found.catalog().name());
    Icepress icepress = Icepress.forCatalog(properties);
    Plan plan = icepress.plan(nameOf(found.identifier()), options);
    if (plan.report().status() == Status.NOTHING_TO_DO) {
      return plan.report();
    }
    try {
      return commit(icepress, plan, rewrite(plan.chunks(), icepress.catalog()));
    } finally {
      if (found.catalog() instanceof TableCatalog cache) {
        cache.invalidateTable(found.identifier());
      }
    }
  }

  private Map<String, String> fromSession(String catalog) {
    String prefix = "spark.sql.catalog." + catalog + ".";
    Map<String, String> properties = new HashMap<>();
    for (Iterator<Tuple2<String, String>> all = spark.conf().getAll().iterator(); all.hasNext(); ) {
      Tuple2<String, String> setting = all.next();
      if (setting._1().startsWith(prefix)) {
        properties.put(setting._1().substring(prefix.length()), setting._2());
      }
    }
    if (!properties.containsKey("type") && !properties.containsKey("catalog-impl")) {
      throw new IcepressException(
          ErrorKind.UNSUPPORTED, table + " is in " + catalog + ", which is not a Glue, REST or JDBC catalog");
    }
    return properties;
  }

  private String nameOf(Identifier identifier) {
    List<String> parts = new ArrayList<>(List.of(identifier.namespace()));
    parts.add(identifier.name());
    if (parts.stream().anyMatch(part -> part.contains("."))) {
      throw new IcepressException(ErrorKind.UNSUPPORTED, table + " has a dot within a part of its name");
    }
    return String.join(".", parts);
  }

  private List<RewriteTask.Outcome> rewrite(List<Chunk> chunks, Map<String, String> catalog) {
    if (chunks.isEmpty()) {
      return List.of();
    }
    SparkContext context = spark.sparkContext();
    int attempts = context.isLocal() ? 1 : context.getConf().getInt("spark.task.maxFailures", 4);
    Future<List<RewriteTask.Outcome>> job =
        JavaSparkContext.fromSparkContext(context)
            .parallelize(chunks, chunks.size())
            .map(new RewriteTask(CatalogProperties.forWorkers(catalog), attempts))
            .setName("icepress: compact " + table)
            .collectAsync();
    try {
      return job.get();
    } catch (InterruptedException e) {
      job.cancel(true);
      Thread.currentThread().interrupt();
      throw new IcepressException(ErrorKind.CANCELLED, "the thread was interrupted, and nothing was committed");
    } catch (ExecutionException e) {
      throw new IcepressException(
          ErrorKind.OTHER, "Spark's job failed, and nothing was committed: " + e.getMessage(), null, e.getCause());
    }
  }

  private static CompactionReport commit(Icepress icepress, Plan plan, List<RewriteTask.Outcome> outcomes) {
    List<IcepressException> errors = outcomes.stream().map(task -> task.error()).filter(Objects::nonNull).toList();
    try {
      return icepress.commit(plan, outcomes.stream().map(task -> task.result).filter(Objects::nonNull).toList());
    } catch (IcepressException e) {
      IcepressException thrown = e;
      // The commit knows only that results are missing, and not why.
      if (!errors.isEmpty() && e.report().filter(report -> report.status() == Status.FAILED).isPresent()) {
        String message = errors.get(0).getMessage() + ". " + e.getMessage();
        thrown = new IcepressException(errors.get(0).kind(), message, e.report().get(), null);
      }
      errors.forEach(thrown::addSuppressed);
      throw thrown;
    }
  }
}
