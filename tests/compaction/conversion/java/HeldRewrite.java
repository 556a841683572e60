import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.RewriteFiles;
import org.apache.iceberg.actions.RewriteDataFiles;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.iceberg.spark.actions.SparkActions;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.parser.ParseException;

/** Spark's own rewrite of one region, held after it has written its files and before it commits. */
public final class HeldRewrite {
  // Only a guard against a hang.
  private static final int HANG_SECONDS = 300;

  private final CompletableFuture<Void> held = new CompletableFuture<>();
  private final CompletableFuture<Void> released = new CompletableFuture<>();
  private final CompletableFuture<RewriteDataFiles.Result> result;

  /** Returns once the rewrite is held, or throws what stopped it before that. */
  public HeldRewrite(SparkSession spark, String name, String region)
      throws ExecutionException,
          InterruptedException,
          NoSuchTableException,
          ParseException,
          TimeoutException {
    BaseTable table = (BaseTable) Spark3Util.loadIcebergTable(spark, name);
    RewriteDataFiles action =
        SparkActions.get(spark)
            .rewriteDataFiles(new GatedTable(table))
            .filter(Expressions.equal("region", region))
            .option("rewrite-all", "true");
    result = CompletableFuture.supplyAsync(action::execute, HeldRewrite::startDaemon);
    CompletableFuture.anyOf(held, result).get(HANG_SECONDS, TimeUnit.SECONDS);
  }

  /** Lets the rewrite commit. Gives the number of files that it replaced, or throws its refusal. */
  public int commit() throws ExecutionException, InterruptedException, TimeoutException {
    released.complete(null);
    return result.get(HANG_SECONDS, TimeUnit.SECONDS).rewrittenDataFilesCount();
  }

  /** Ends a rewrite that is still held, without a commit. */
  public void cancel() {
    released.cancel(false);
  }

  private static void startDaemon(Runnable work) {
    Thread thread = new Thread(work, "held-rewrite");
    thread.setDaemon(true);
    thread.start();
  }

  /** The action asks its table for a `RewriteFiles` only when it is about to commit. */
  @SuppressWarnings("serial")
  private final class GatedTable extends BaseTable {
    GatedTable(BaseTable table) {
      super(table.operations(), table.name());
    }

    @Override
    public RewriteFiles newRewrite() {
      held.complete(null);
      released.join();
      return super.newRewrite();
    }
  }
}
