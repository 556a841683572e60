package io.icepress;

/**
 * The catalog did not say whether the commit landed. It is safe to run the operation again, but not
 * to delete the new files.
 */
public final class UnknownOutcomeException extends IcepressException {
  private static final long serialVersionUID = 1L;

  UnknownOutcomeException(Report report) {
    super(ErrorKind.TRANSIENT, report.message(), report, null);
  }
}
