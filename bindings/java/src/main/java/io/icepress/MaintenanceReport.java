package io.icepress;

import java.io.Serializable;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;

/**
 * The outcome of {@link Icepress#maintain}, with the report of each step that the run reached.
 *
 * <p>It is not a {@link Report}, which is sealed and tells of one step.
 */
public final class MaintenanceReport implements Serializable {
  private static final long serialVersionUID = 1L;

  private final Json json;

  MaintenanceReport(Json json) {
    this.json = json;
  }

  /** The table, as {@code db.name}. */
  public String table() {
    return json.text("table");
  }

  /** The status of the step that most needs attention, or why the run did not start. */
  public Status status() {
    return Status.of(json.text("status"));
  }

  /** What the run did, in sentences. */
  public String message() {
    return json.text("message");
  }

  /** The run's first error, if it had one. */
  public Optional<Report.Failure> failure() {
    return json.optionalObject("failure").map(Report.Failure::new);
  }

  /** The compaction, if the run reached it. */
  public Optional<CompactionReport> compaction() {
    return json.optionalObject("compaction").map(CompactionReport::new);
  }

  /** The merging of manifests, if the run reached it. */
  public Optional<CleanupReport> manifests() {
    return json.optionalObject("manifests").map(CleanupReport::new);
  }

  /** The expiry of snapshots, if the run reached it. */
  public Optional<CleanupReport> expire() {
    return json.optionalObject("expire").map(CleanupReport::new);
  }

  /** The removal of orphans, if the run reached it. */
  public Optional<CleanupReport> orphans() {
    return json.optionalObject("orphans").map(CleanupReport::new);
  }

  /** The removal of old rows, if it is switched on and the run reached it. */
  public Optional<CleanupReport> expireRows() {
    return json.optionalObject("expire_rows").map(CleanupReport::new);
  }

  /** The erasure of deleted rows, if it is switched on and the run reached it. */
  public Optional<CleanupReport> erase() {
    return json.optionalObject("erase").map(CleanupReport::new);
  }

  /** The tagging of restore points, if it is switched on and the run reached it. */
  public Optional<CleanupReport> tag() {
    return json.optionalObject("tag").map(CleanupReport::new);
  }

  /** The recompression of cold data, if it is switched on and the run reached it. */
  public Optional<CleanupReport> recompress() {
    return json.optionalObject("recompress").map(CleanupReport::new);
  }

  /** The counting of distinct values, if it is switched on and the run reached it. */
  public Optional<CleanupReport> statistics() {
    return json.optionalObject("statistics").map(CleanupReport::new);
  }

  /**
   * Every step after compaction that the run reached, in order, by its name in the JSON, such as
   * {@code orphans} or {@code expire_rows}. Later versions may add steps.
   */
  public Map<String, CleanupReport> cleanups() {
    Map<String, CleanupReport> cleanups = new LinkedHashMap<>();
    for (Map.Entry<String, Json> field : json.nestedObjects().entrySet()) {
      // Only the report of a clean-up has this field, so a new step needs no change here.
      if (field.getValue().has("deletion_lists")) {
        cleanups.put(field.getKey(), new CleanupReport(field.getValue()));
      }
    }
    return Collections.unmodifiableMap(cleanups);
  }

  /** Every field, as {@code icepress maintain --json} prints them for a table. */
  public String toJson() {
    return json.toString();
  }

  @Override
  public String toString() {
    return table() + ": " + message();
  }
}
