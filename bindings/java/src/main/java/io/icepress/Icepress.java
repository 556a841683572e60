package io.icepress;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Maintains the tables of one catalog. It is immutable, holds nothing open, and can be shared by threads.
 *
 * <p>A table is named {@code db.name}. Options have the names and values of the command line's, such as
 * {@code min-input-files} and {@code where}. Every operation blocks, and throws {@link IcepressException} if
 * any part of it failed.
 *
 * <p>Interrupting the thread cancels an operation. It removes its unfinished files and then throws with
 * {@link ErrorKind#CANCELLED}, or returns if its work was done already. The thread stays interrupted.
 */
public final class Icepress {
  private final Map<String, String> catalog;
  private final ProgressListener listener;
  private final String stateFolder;
  private final boolean isDryRun;

  private Icepress(Map<String, String> catalog, ProgressListener listener, String stateFolder, boolean isDryRun) {
    this.catalog = catalog;
    this.listener = listener;
    this.stateFolder = stateFolder;
    this.isDryRun = isDryRun;
  }

  /**
   * Takes the properties of a Glue, REST or SQLite catalog, under Iceberg's names. For {@link #rewrite}, those
   * of the storage are enough, and there may be none.
   */
  public static Icepress forCatalog(Map<String, String> properties) {
    return new Icepress(CatalogProperties.translate(properties), (done, total) -> {}, null, false);
  }

  /** A copy whose operations tell the listener how far they are. */
  public Icepress withProgress(ProgressListener listener) {
    return new Icepress(catalog, Objects.requireNonNull(listener), stateFolder, isDryRun);
  }

  /** A copy that keeps checkpoints and lists of deleted files in this folder, on disk or in S3. */
  public Icepress withStateFolder(String location) {
    return new Icepress(catalog, listener, Objects.requireNonNull(location), isDryRun);
  }

  /** A copy whose operations write nothing, and report what they would do. It refuses to {@link #rewrite}. */
  public Icepress withDryRun() {
    return new Icepress(catalog, listener, stateFolder, true);
  }

  /** Rewrites small files and applies deletes, in this process. It deletes no data. */
  public CompactionReport compact(String table, Map<String, String> options) {
    return checked(new CompactionReport(call(request("compact", table, options))));
  }

  /** Expires snapshots, and deletes the files that only they needed. */
  public CleanupReport expire(String table, Map<String, String> options) {
    return checked(new CleanupReport(call(request("expire", table, options))));
  }

  /** Deletes old files in the table's folders that no snapshot needs. */
  public CleanupReport removeOrphans(String table, Map<String, String> options) {
    return checked(new CleanupReport(call(request("remove_orphans", table, options))));
  }

  /** Merges small manifests. */
  public CleanupReport rewriteManifests(String table, Map<String, String> options) {
    return checked(new CleanupReport(call(request("rewrite_manifests", table, options))));
  }

  /** Looks at a table, and writes nothing. */
  public Inspection inspect(String table, Map<String, String> options) {
    return new Inspection(call(request("inspect", table, options)));
  }

  /** Chooses the files to rewrite, and writes nothing. */
  public Plan plan(String table, Map<String, String> options) {
    return plan(request("plan", table, options));
  }

  /** Plans to rewrite exactly these live data files, whatever their size. Their deletes are applied. */
  public Plan planFiles(String table, Collection<String> dataFiles, Map<String, String> options) {
    return plan(request("plan", table, options).put("data_files", List.copyOf(dataFiles)));
  }

  /** The same, but it fails unless {@code deleteFiles} are live and include all that apply. */
  public Plan planFiles(
      String table, Collection<String> dataFiles, Collection<String> deleteFiles, Map<String, String> options) {
    Json request = request("plan", table, options).put("data_files", List.copyOf(dataFiles));
    return plan(request.put("delete_files", List.copyOf(deleteFiles)));
  }

  /** Writes a chunk's new files. It can be run again, and the files of a result that is not used are orphans. */
  public ChunkResult rewrite(Chunk chunk) {
    if (isDryRun) {
      throw new IcepressException(ErrorKind.INVALID_INPUT, "a chunk cannot be rewritten in a dry run");
    }
    return new ChunkResult(call(request("rewrite").put("chunk", chunk.text())));
  }

  /** Commits the results as one snapshot. If some are missing, it commits what it can and then throws. */
  public CompactionReport commit(Plan plan, Collection<ChunkResult> results) {
    List<String> texts = results.stream().map(ChunkResult::text).toList();
    return checked(new CompactionReport(call(request("commit").put("plan", plan.text()).put("results", texts))));
  }

  Map<String, String> catalog() {
    return catalog;
  }

  private Plan plan(Json request) {
    Plan plan = new Plan(call(request));
    checked(plan.report());
    return plan;
  }

  private Json request(String operation) {
    Json request = new Json().put("op", operation).put("catalog", catalog).put("dry_run", isDryRun);
    return stateFolder == null ? request : request.put("state", stateFolder);
  }

  private Json request(String operation, String table, Map<String, String> options) {
    return request(operation).put("table", Objects.requireNonNull(table)).put("options", Map.copyOf(options));
  }

  private Json call(Json request) {
    return Call.run(request, listener);
  }

  private static <R extends Report> R checked(R report) {
    return switch (report.status()) {
      case CONFLICT -> throw new CommitConflictException(report);
      case UNKNOWN -> throw new UnknownOutcomeException(report);
      case FAILED -> {
        ErrorKind kind = report.failures().stream().map(Report.Failure::kind).findFirst().orElse(ErrorKind.OTHER);
        throw new IcepressException(kind, report.message(), report, null);
      }
      default -> report;
    };
  }
}
