package io.icepress;

/** A concurrent writer won, and nothing was committed. Plan again. */
public final class CommitConflictException extends IcepressException {
  private static final long serialVersionUID = 1L;

  CommitConflictException(String message, Report report, MaintenanceReport maintenanceReport) {
    super(ErrorKind.TRANSIENT, message, report, maintenanceReport, null);
  }
}
