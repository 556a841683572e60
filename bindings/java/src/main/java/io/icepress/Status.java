package io.icepress;

import java.util.Arrays;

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
  /** A clean-up changed the table or deleted files. */
  DONE,
  /** In the report of a {@link CommitConflictException}. */
  CONFLICT,
  /** In the report of an {@link UnknownOutcomeException}. */
  UNKNOWN,
  /** In the report of any other {@link IcepressException}. If it has a snapshot, the rest was committed. */
  FAILED;

  static Status of(String word) {
    return Arrays.stream(values()).filter(status -> status.name().equalsIgnoreCase(word)).findAny().orElse(FAILED);
  }
}
