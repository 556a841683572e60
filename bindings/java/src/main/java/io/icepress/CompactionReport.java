package io.icepress;

/** The outcome of a compaction. In a plan or a dry run, the figures about new files are estimates. */
public final class CompactionReport extends Report {
  private static final long serialVersionUID = 1L;

  CompactionReport(Json json) {
    super(json);
  }

  /** Live data files before. */
  public long filesBefore() {
    return json.number("files_before");
  }

  /** Live data files after. */
  public long filesAfter() {
    return json.number("files_after");
  }

  /** Data files that were replaced. */
  public long filesRewritten() {
    return json.number("files_rewritten");
  }

  /** The size of the replaced files. */
  public long bytesRewritten() {
    return json.number("bytes_rewritten");
  }

  /** New data files. */
  public long filesWritten() {
    return json.number("files_written");
  }

  /** The size of the new files. */
  public long bytesWritten() {
    return json.number("bytes_written");
  }

  /** The rows of the new files. */
  public long rowsWritten() {
    return json.number("rows_written");
  }

  /** Rows of the replaced files that had been deleted, and so were left out. */
  public long rowsDeleted() {
    return json.number("rows_deleted");
  }

  /** Delete files that no longer apply, and were dropped. */
  public long deleteFilesRemoved() {
    return json.number("delete_files_removed");
  }
}
