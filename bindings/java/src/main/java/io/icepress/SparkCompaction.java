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
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import scala.Tuple2;
import scala.collection.Iterator;

/**
 * Compacts a table on a Spark cluster. The driver plans and commits once, and each chunk is a task.
 */
public final class SparkCompaction {
  /** Spark's default for {@code spark.task.maxFailures}. */
  private static final int DEFAULT_TASK_ATTEMPTS = 4;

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
   * Runs the compaction. Interrupting the thread cancels the job.
   *
   * @throws IcepressException if any chunk failed. The rest was committed, and the chunks' own
   *     errors are attached as suppressed exceptions. It is also thrown if the commit finds the
   *     table paused in the driver's default state folder. Its kind is then {@link
   *     ErrorKind#CANCELLED}, its report's status is {@link Status#PAUSED}, and nothing was
   *     committed.
   */
  public CompactionReport execute() {
    Spark3Util.CatalogAndIdentifier found = Spark3Util.catalogAndIdentifier("table", spark, table);
    Icepress icepress = Icepress.forCatalog(propertiesOf(found.catalog().name()));

    Plan plan = icepress.plan(nameOf(found.identifier()), options);
    if (plan.report().status() == Status.NOTHING_TO_DO) {
      return plan.report();
    }

    try {
      List<RewriteTask.Outcome> outcomes = rewrite(plan.chunks(), icepress.catalog());
      return commit(icepress, plan, outcomes);
    } finally {
      if (found.catalog() instanceof TableCatalog cache) {
        cache.invalidateTable(found.identifier());
      }
    }
  }

  private Map<String, String> propertiesOf(String catalog) {
    Map<String, String> properties =
        catalogProperties == null ? fromSession(catalog) : new HashMap<>(catalogProperties);
    properties.putIfAbsent("name", catalog);
    return properties;
  }

  private Map<String, String> fromSession(String catalog) {
    String prefix = "spark.sql.catalog." + catalog + ".";
    Map<String, String> properties = new HashMap<>();
    Iterator<Tuple2<String, String>> settings = spark.conf().getAll().iterator();
    while (settings.hasNext()) {
      Tuple2<String, String> setting = settings.next();
      String key = setting._1();
      if (key.startsWith(prefix)) {
        properties.put(key.substring(prefix.length()), setting._2());
      }
    }

    if (!properties.containsKey("type") && !properties.containsKey("catalog-impl")) {
      String message = table + " is in " + catalog + ", which is not a Glue, REST or JDBC catalog";
      throw new IcepressException(ErrorKind.UNSUPPORTED, message);
    }
    return properties;
  }

  private String nameOf(Identifier identifier) {
    List<String> parts = new ArrayList<>(List.of(identifier.namespace()));
    parts.add(identifier.name());
    if (parts.stream().anyMatch(part -> part.contains("."))) {
      String message = table + " has a dot within a part of its name";
      throw new IcepressException(ErrorKind.UNSUPPORTED, message);
    }
    return String.join(".", parts);
  }

  private List<RewriteTask.Outcome> rewrite(List<Chunk> chunks, Map<String, String> catalog) {
    if (chunks.isEmpty()) {
      return List.of();
    }

    SparkContext context = spark.sparkContext();
    RewriteTask task = new RewriteTask(CatalogProperties.forWorkers(catalog), attemptsIn(context));
    JavaRDD<Chunk> oneChunkPerTask =
        JavaSparkContext.fromSparkContext(context).parallelize(chunks, chunks.size());
    Future<List<RewriteTask.Outcome>> job =
        oneChunkPerTask.map(task).setName("icepress: compact " + table).collectAsync();

    try {
      return job.get();
    } catch (InterruptedException e) {
      job.cancel(true);
      Thread.currentThread().interrupt();
      String message = "the thread was interrupted, and nothing was committed";
      throw new IcepressException(ErrorKind.CANCELLED, message);
    } catch (ExecutionException e) {
      String message = "Spark's job failed, and nothing was committed: " + e.getMessage();
      throw new IcepressException(ErrorKind.OTHER, message, null, e.getCause());
    }
  }

  /** How many times Spark tries a task. */
  private static int attemptsIn(SparkContext context) {
    if (context.isLocal()) {
      return 1;
    }
    return context.getConf().getInt("spark.task.maxFailures", DEFAULT_TASK_ATTEMPTS);
  }

  private static CompactionReport commit(
      Icepress icepress, Plan plan, List<RewriteTask.Outcome> outcomes) {
    List<ChunkResult> results = new ArrayList<>();
    List<IcepressException> chunkErrors = new ArrayList<>();
    for (RewriteTask.Outcome outcome : outcomes) {
      if (outcome.result != null) {
        results.add(outcome.result);
      } else {
        chunkErrors.add(outcome.error());
      }
    }

    try {
      return unlessPaused(icepress.commit(plan, results));
    } catch (IcepressException e) {
      throw withChunkErrors(e, chunkErrors);
    }
  }

  /** The cluster has done all its work for nothing, which a job must not take for a success. */
  private static CompactionReport unlessPaused(CompactionReport report) {
    if (report.status() != Status.PAUSED) {
      return report;
    }
    String message =
        report.message() + " Nothing was committed, and the new files are left for orphan removal.";
    throw new IcepressException(ErrorKind.CANCELLED, message, report, null);
  }

  /** A commit knows only that results are missing, so this adds the errors that say why. */
  private static IcepressException withChunkErrors(
      IcepressException commitError, List<IcepressException> chunkErrors) {
    IcepressException explained = commitError;
    Report report = commitError.report().orElse(null);
    boolean hasFailed = report != null && report.status() == Status.FAILED;
    if (hasFailed && !chunkErrors.isEmpty()) {
      IcepressException first = chunkErrors.get(0);
      String message = first.getMessage() + ". " + commitError.getMessage();
      explained = new IcepressException(first.kind(), message, report, null);
    }

    for (IcepressException chunkError : chunkErrors) {
      explained.addSuppressed(chunkError);
    }
    return explained;
  }
}
