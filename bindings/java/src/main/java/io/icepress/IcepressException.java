package io.icepress;

import java.util.Optional;

/** An operation failed, in whole or in part. */
public sealed class IcepressException extends RuntimeException
    permits CommitConflictException, UnknownOutcomeException {
  private static final long serialVersionUID = 1L;

  private final ErrorKind kind;
  private final Report report;
  private final MaintenanceReport maintenanceReport;

  IcepressException(ErrorKind kind, String message) {
    this(kind, message, null, null, null);
  }

  IcepressException(ErrorKind kind, String message, Report report, Throwable cause) {
    this(kind, message, report, null, cause);
  }

  IcepressException(
      ErrorKind kind,
      String message,
      Report report,
      MaintenanceReport maintenanceReport,
      Throwable cause) {
    super(message, cause);
    this.kind = kind;
    this.report = report;
    this.maintenanceReport = maintenanceReport;
  }

  /** The kind of the error, or of the first of several. */
  public ErrorKind kind() {
    return kind;
  }

  /**
   * What was done all the same, if the operation came that far. After {@link Icepress#maintain},
   * this is the report of the step that went wrong.
   */
  public Optional<Report> report() {
    return Optional.ofNullable(report);
  }

  /** The report of the whole run, if {@link Icepress#maintain} threw this and its run had begun. */
  public Optional<MaintenanceReport> maintenanceReport() {
    return Optional.ofNullable(maintenanceReport);
  }
}
