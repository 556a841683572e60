package io.icepress;

/**
 * The catalog did not say whether the commit landed. It is safe to run the operation again, but not
 * to delete the new files.
 */
public final class UnknownOutcomeException extends IcepressException {
  private static final long serialVersionUID = 1L;

  UnknownOutcomeException(String message, Report report, MaintenanceReport maintenanceReport) {
    super(ErrorKind.TRANSIENT, message, report, maintenanceReport, null);
  }
}
