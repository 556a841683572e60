package io.icepress;

import java.util.List;

/** The outcome of an expiry, an orphan removal or a manifest rewrite. */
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
}
