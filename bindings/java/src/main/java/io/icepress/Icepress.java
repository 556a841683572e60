package io.icepress;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Maintains the tables of one catalog. It is immutable, holds nothing open, and can be shared by
 * threads.
 *
 * <p>A table is named {@code db.name}. Options have the names and values of the command line's,
 * such as {@code min-input-files} and {@code where}. Every operation blocks, and throws {@link
 * IcepressException} if any part of it failed.
 *
 * <p>While a table is paused in the state folder, an operation that would commit or delete changes
 * nothing, and returns a report whose status is {@link Status#PAUSED}.
 *
 * <p>Interrupting the thread cancels an operation. It removes its unfinished files and then throws
 * with {@link ErrorKind#CANCELLED}, or returns if its work was done already. The thread stays
 * interrupted.
 */
public final class Icepress {
  private final Map<String, String> catalog;
  private final ProgressListener listener;
  /** Null stands for the default state folder. */
  private final String stateFolder;
  /** Null stands for the state folder's policy. */
  private final String policyFile;
  private final boolean isDryRun;

  private Icepress(
      Map<String, String> catalog,
      ProgressListener listener,
      String stateFolder,
      String policyFile,
      boolean isDryRun) {
    this.catalog = catalog;
    this.listener = listener;
    this.stateFolder = stateFolder;
    this.policyFile = policyFile;
    this.isDryRun = isDryRun;
  }

  /**
   * Takes the properties of a Glue, REST, PostgreSQL or SQLite catalog, under Iceberg's names. For
   * {@link #rewrite}, those of the storage are enough, and there may be none.
   */
  public static Icepress forCatalog(Map<String, String> properties) {
    ProgressListener noListener = (done, total) -> {};
    return new Icepress(CatalogProperties.translate(properties), noListener, null, null, false);
  }

  /** A copy whose operations tell the listener how far they are. */
  public Icepress withProgress(ProgressListener listener) {
    Objects.requireNonNull(listener);
    return new Icepress(catalog, listener, stateFolder, policyFile, isDryRun);
  }

  /**
   * A copy that uses this state folder, on disk or in object storage. The folder has pauses, the
   * stored policy, leases, the history, checkpoints and the lists of deleted files. By default it
   * is {@code icepress} in the user's state directory.
   */
  public Icepress withStateFolder(String location) {
    Objects.requireNonNull(location);
    return new Icepress(catalog, listener, location, policyFile, isDryRun);
  }

  /**
   * A copy whose {@link #maintain} and {@link #inspect} read this policy file, on disk or in object
   * storage, in place of the state folder's. The file is read at each call, and must exist.
   */
  public Icepress withPolicyFile(String location) {
    Objects.requireNonNull(location);
    return new Icepress(catalog, listener, stateFolder, location, isDryRun);
  }

  /**
   * A copy whose operations write nothing, and report what they would do. It refuses to {@link
   * #rewrite}.
   */
  public Icepress withDryRun() {
    return new Icepress(catalog, listener, stateFolder, policyFile, true);
  }

  /**
   * Does all that is due: it compacts, merges manifests, expires snapshots and removes orphans.
   * The lifecycle steps follow, but only those that an option such as {@code row-ttl} switches on.
   *
   * <p>What the options leave open comes from the table's properties, and then from the policy. The
   * run holds the table's lease, and is recorded in the history. That a table was left alone is no
   * error: the report's status, such as {@link Status#PAUSED} or {@link Status#BUSY}, says why.
   */
  public MaintenanceReport maintain(String table, Map<String, String> options) {
    Json reply = call(requestWithPolicy("maintain", table, options));
    return Outcomes.unlessFailed(new MaintenanceReport(reply));
  }

  /** Rewrites small files and applies deletes, in this process. It deletes no data. */
  public CompactionReport compact(String table, Map<String, String> options) {
    Json reply = call(request("compact", table, options));
    return Outcomes.unlessFailed(new CompactionReport(reply));
  }

  /** Expires snapshots, and deletes the files that only they needed. */
  public CleanupReport expire(String table, Map<String, String> options) {
    return cleanUp("expire", table, options);
  }

  /** Deletes old files in the table's folders that no snapshot needs. */
  public CleanupReport removeOrphans(String table, Map<String, String> options) {
    return cleanUp("remove_orphans", table, options);
  }

  /** Merges small manifests. */
  public CleanupReport rewriteManifests(String table, Map<String, String> options) {
    return cleanUp("rewrite_manifests", table, options);
  }

  /**
   * Removes the rows whose {@code row-ttl-column} is older than {@code row-ttl}. Each of the two
   * must be among the options, or be a property of the table.
   */
  public CleanupReport expireRows(String table, Map<String, String> options) {
    return cleanUp("expire_rows", table, options);
  }

  /**
   * Rewrites every file that holds a deleted row, and reports what still stores such rows. It
   * expires no snapshot and removes no tag, so read the report's {@link CleanupReport#erasure}.
   */
  public CleanupReport erase(String table, Map<String, String> options) {
    return cleanUp("erase", table, options);
  }

  /** Tags the current snapshot for each period of {@code restore-points} that has no tag yet. */
  public CleanupReport tag(String table, Map<String, String> options) {
    return cleanUp("tag", table, options);
  }

  /** Recompresses the partitions that have been quiet for {@code cold-after}, where that pays. */
  public CleanupReport recompress(String table, Map<String, String> options) {
    return cleanUp("recompress", table, options);
  }

  /** Counts each column's distinct values, and stores the counts for query planners. */
  public CleanupReport computeStatistics(String table, Map<String, String> options) {
    return cleanUp("compute_statistics", table, options);
  }

  /** Tells a table's health, and what {@link #maintain} would do. It writes nothing. */
  public Inspection inspect(String table, Map<String, String> options) {
    Json reply = call(requestWithPolicy("inspect", table, options));
    return new Inspection(reply);
  }

  /** Chooses the files to rewrite, and writes nothing. */
  public Plan plan(String table, Map<String, String> options) {
    return plan(request("plan", table, options));
  }

  /**
   * Plans to rewrite exactly these live data files, whatever their size. Their deletes are applied.
   */
  public Plan planFiles(String table, Collection<String> dataFiles, Map<String, String> options) {
    Json request = request("plan", table, options);
    request.put("data_files", List.copyOf(dataFiles));
    return plan(request);
  }

  /**
   * Plans to rewrite exactly these live data files, and fails unless {@code deleteFiles} are live
   * and include all that apply to them.
   */
  public Plan planFiles(
      String table,
      Collection<String> dataFiles,
      Collection<String> deleteFiles,
      Map<String, String> options) {
    Json request = request("plan", table, options);
    request.put("data_files", List.copyOf(dataFiles));
    request.put("delete_files", List.copyOf(deleteFiles));
    return plan(request);
  }

  /**
   * Writes a chunk's new files. It can be run again, and the files of a result that is not used are
   * orphans.
   */
  public ChunkResult rewrite(Chunk chunk) {
    if (isDryRun) {
      throw new IcepressException(
          ErrorKind.INVALID_INPUT, "a chunk cannot be rewritten in a dry run");
    }
    Json request = request("rewrite");
    request.put("chunk", chunk.text());
    return new ChunkResult(call(request));
  }

  /**
   * Commits the results as one snapshot. If some are missing, it commits what it can and then
   * throws.
   */
  public CompactionReport commit(Plan plan, Collection<ChunkResult> results) {
    Json request = request("commit");
    request.put("plan", plan.text());
    request.put("results", results.stream().map(ChunkResult::text).toList());

    Json reply = call(request);
    return Outcomes.unlessFailed(new CompactionReport(reply));
  }

  Map<String, String> catalog() {
    return catalog;
  }

  private CleanupReport cleanUp(String operation, String table, Map<String, String> options) {
    Json reply = call(request(operation, table, options));
    return Outcomes.unlessFailed(new CleanupReport(reply));
  }

  private Plan plan(Json request) {
    Plan plan = new Plan(call(request));
    Outcomes.unlessFailed(plan.report());
    return plan;
  }

  private Json request(String operation) {
    Json request = new Json();
    request.put("op", operation);
    request.put("catalog", catalog);
    request.put("dry_run", isDryRun);
    if (stateFolder != null) {
      request.put("state", stateFolder);
    }
    return request;
  }

  private Json request(String operation, String table, Map<String, String> options) {
    Json request = request(operation);
    request.put("table", Objects.requireNonNull(table));
    request.put("options", Map.copyOf(options));
    return request;
  }

  /** Other requests name no policy file, so that a broken one cannot fail what does not use it. */
  private Json requestWithPolicy(String operation, String table, Map<String, String> options) {
    Json request = request(operation, table, options);
    if (policyFile != null) {
      request.put("policy", policyFile);
    }
    return request;
  }

  private Json call(Json request) {
    return Call.run(request, listener);
  }
}
