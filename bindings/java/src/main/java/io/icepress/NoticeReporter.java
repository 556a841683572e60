package io.icepress;

import java.util.Map;
import org.apache.iceberg.DataOperations;
import org.apache.iceberg.metrics.CommitReport;
import org.apache.iceberg.metrics.MetricsReport;
import org.apache.iceberg.metrics.MetricsReporter;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Tells an icepress stack of a writer's commits, in the background. It never delays or fails one.
 *
 * <p>Name this class in the catalog's {@code metrics-reporter-impl}, and the stack's queue in {@code
 * icepress.notice-queue-url}. It loads no native code, and needs only the core of the AWS SDK.
 *
 * <p>It holds a thread only while notices wait, so closing it does nothing. Flink goes on committing
 * to tables whose catalog it has closed.
 */
public final class NoticeReporter implements MetricsReporter {
  private static final String QUEUE_URL = "icepress.notice-queue-url";
  private static final String TIMEOUT_MS = "icepress.notice-timeout-ms";
  private static final Logger LOG = LoggerFactory.getLogger(NoticeReporter.class);

  private volatile Outbox outbox;

  /** Iceberg calls this. */
  public NoticeReporter() {}

  @Override
  public void initialize(Map<String, String> properties) {
    try {
      int timeoutMs = Integer.parseInt(properties.getOrDefault(TIMEOUT_MS, "3000"));
      if (timeoutMs <= 0 || !properties.containsKey(QUEUE_URL)) {
        throw new IllegalArgumentException("a property is missing or out of range");
      }
      outbox = new Outbox(new NoticeQueue(properties.get(QUEUE_URL), timeoutMs, properties), timeoutMs);
    } catch (RuntimeException e) {
      LOG.warn("No commit notices will be sent. Check {} and {}: {}", QUEUE_URL, TIMEOUT_MS, e.toString());
    } catch (LinkageError e) {
      LOG.warn("No commit notices will be sent. Put iceberg-aws-bundle on the class path: {}", e.toString());
    }
  }

  @Override
  public void report(MetricsReport report) {
    // Every compaction is a replace, those that icepress has Spark run among them.
    if (outbox != null
        && report instanceof CommitReport commit
        && !DataOperations.REPLACE.equals(commit.operation())) {
      outbox.add(withoutCatalog(commit.tableName()));
    }
  }

  /** A catalog's name may hold dots, or be a URL. What follows it in Glue is always two parts. */
  private static String withoutCatalog(String name) {
    int lastButOneDot = name.lastIndexOf('.', name.lastIndexOf('.') - 1);
    return name.substring(Math.max(lastButOneDot, name.lastIndexOf('/')) + 1);
  }
}
