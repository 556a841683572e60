package io.icepress;

import java.util.Optional;

/** An operation failed, in whole or in part. */
public sealed class IcepressException extends RuntimeException
    permits CommitConflictException, UnknownOutcomeException {
  private static final long serialVersionUID = 1L;

  private final ErrorKind kind;
  private final Report report;

  IcepressException(ErrorKind kind, String message) {
    this(kind, message, null, null);
  }

  IcepressException(ErrorKind kind, String message, Report report, Throwable cause) {
    super(message, cause);
    this.kind = kind;
    this.report = report;
  }

  /** The kind of the error, or of the first of several. */
  public ErrorKind kind() {
    return kind;
  }

  /** What was done all the same, if the operation came that far. */
  public Optional<Report> report() {
    return Optional.ofNullable(report);
  }
}
