package io.icepress;

import java.time.Instant;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * The outcome of an expiry, an orphan removal, a manifest rewrite or a lifecycle step. A figure
 * that belongs to another step is zero or empty.
 */
public final class CleanupReport extends Report {
  private static final long serialVersionUID = 1L;

  CleanupReport(Json json) {
    super(json);
  }

  /** Manifests before they were rewritten. */
  public long manifestsBefore() {
    return json.number("manifests_before");
  }

  /** Manifests after. */
  public long manifestsAfter() {
    return json.number("manifests_after");
  }

  /** Snapshots that were removed. */
  public long snapshotsExpired() {
    return json.number("snapshots_expired");
  }

  /** Files that were deleted. */
  public long filesDeleted() {
    return json.number("files_deleted");
  }

  /** The size of the deleted files. */
  public long bytesDeleted() {
    return json.number("bytes_deleted");
  }

  /** In a dry run, the paths of the files that would be deleted. */
  public List<String> filesToDelete() {
    return json.objects("files", file -> file.text("path"));
  }

  /** Where the paths of the deleted files are recorded. */
  public List<String> deletionLists() {
    return json.texts("deletion_lists");
  }

  /** The date or time before which {@link Icepress#expireRows} counted a row as old, as text. */
  public Optional<String> cutoff() {
    return json.optionalObject("rows").map(rows -> rows.text("cutoff"));
  }

  /** Rows that were removed because they were old. */
  public long rowsRemoved() {
    return numberIn("rows", "rows_removed");
  }

  /** Data files that left the table unread, because all their rows were old. */
  public long filesDropped() {
    return numberIn("rows", "files_dropped");
  }

  /** The size of the dropped files. */
  public long bytesDropped() {
    return numberIn("rows", "bytes_dropped");
  }

  /** Data files that were replaced. */
  public long filesRewritten() {
    return numberIn("rewrite", "files_rewritten");
  }

  /** The size of the replaced files. */
  public long bytesRewritten() {
    return numberIn("rewrite", "bytes_rewritten");
  }

  /** New data files. */
  public long filesWritten() {
    return numberIn("rewrite", "files_written");
  }

  /** The size of the new files. */
  public long bytesWritten() {
    return numberIn("rewrite", "bytes_written");
  }

  /** Delete files that no longer apply, and were dropped. */
  public long deleteFilesRemoved() {
    return numberIn("rewrite", "delete_files_removed");
  }

  /** What {@link Icepress#erase} found of the table's deleted rows. */
  public Optional<Erasure> erasure() {
    return json.optionalObject("erasure").map(Erasure::new);
  }

  /** The names of the tags that {@link Icepress#tag} made. */
  public List<String> tags() {
    return json.objects("tags", tag -> tag.text("name"));
  }

  /** The estimates of {@link Icepress#computeStatistics}, by the name of the column. */
  public Map<String, Long> distinctCounts() {
    if (!json.has("distinct_counts")) {
      return Map.of();
    }
    Map<String, Long> counts = new LinkedHashMap<>();
    for (Json column : json.object("distinct_counts").objects("columns", column -> column)) {
      counts.put(column.text("name"), column.number("distinct"));
    }
    return Collections.unmodifiableMap(counts);
  }

  /** When the step next has work, even if no writer commits. */
  public Optional<Instant> nextDue() {
    return json.optionalTimeFromMillis("next_due_ms");
  }

  private long numberIn(String part, String key) {
    return json.has(part) ? json.object(part).number(key) : 0;
  }
}
