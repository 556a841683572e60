package io.icepress;

/** How an operation ended. Later versions may add values. */
public enum Status {
  /** The table needs no change. */
  NOTHING_TO_DO,
  /** The plan has work in it. */
  PLANNED,
  /** There is work to do, and nothing was written. */
  DRY_RUN,
  /** A snapshot was committed. */
  COMMITTED,
  /** A clean-up, or a whole run of maintenance, changed the table or deleted files. */
  DONE,
  /** A concurrent writer won. The report comes with a {@link CommitConflictException}. */
  CONFLICT,
  /** The commit may have landed. The report comes with an {@link UnknownOutcomeException}. */
  UNKNOWN,
  /**
   * Something failed. The report comes with an {@link IcepressException}, and if it has a snapshot,
   * the rest was committed.
   */
  FAILED,
  /** The option {@code observe} is set, so the run only recorded what it would have done. */
  OBSERVED,
  /** The table is paused in the state folder, until {@code icepress resume}. */
  PAUSED,
  /** The table is suspended after repeated failures, until {@code icepress resume}. */
  SUSPENDED,
  /** The option {@code blackout} lets no run start at this hour. */
  BLACKOUT,
  /** Another run holds the table's lease. */
  BUSY,
  /** Another system owns the table, or it was dropped or replaced during the run. */
  SKIPPED,
  /** A run of maintenance was cancelled. The report comes with an {@link IcepressException}. */
  STOPPED;

  /** Reads the native library's word. A word that is not known must not pass for a success. */
  static Status of(String word) {
    for (Status status : values()) {
      if (status.name().equalsIgnoreCase(word)) {
        return status;
      }
    }
    return FAILED;
  }
}
