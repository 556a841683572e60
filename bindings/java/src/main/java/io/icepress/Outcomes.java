package io.icepress;

import java.util.ArrayList;
import java.util.List;

/** Decides which statuses of a report are thrown, and as what. */
final class Outcomes {
  private Outcomes() {}

  /** Gives the report back, or throws the exception that its status stands for. */
  static <R extends Report> R unlessFailed(R report) {
    String message = report.message();
    return switch (report.status()) {
      case CONFLICT -> throw new CommitConflictException(message, report, null);
      case UNKNOWN -> throw new UnknownOutcomeException(message, report, null);
      case FAILED -> throw new IcepressException(firstKind(report), message, report, null);
      default -> report;
    };
  }

  /** Gives a whole run's report back, or throws the exception that its status stands for. */
  static MaintenanceReport unlessFailed(MaintenanceReport run) {
    String message = run.message();
    return switch (run.status()) {
      case CONFLICT ->
          throw new CommitConflictException(message, firstStepWith(Status.CONFLICT, run), run);
      case UNKNOWN ->
          throw new UnknownOutcomeException(message, firstStepWith(Status.UNKNOWN, run), run);
      case FAILED -> {
        ErrorKind kind = run.failure().map(Report.Failure::kind).orElse(ErrorKind.OTHER);
        throw new IcepressException(kind, message, firstStepWith(Status.FAILED, run), run, null);
      }
      case STOPPED -> {
        // The step at which a run was stopped reports that as a failure.
        Report step = firstStepWith(Status.FAILED, run);
        throw new IcepressException(ErrorKind.CANCELLED, message, step, run, null);
      }
      default -> run;
    };
  }

  private static ErrorKind firstKind(Report report) {
    List<Report.Failure> failures = report.failures();
    return failures.isEmpty() ? ErrorKind.OTHER : failures.get(0).kind();
  }

  /** Gives null if no step of the run ended with this status. */
  private static Report firstStepWith(Status status, MaintenanceReport run) {
    List<Report> steps = new ArrayList<>();
    run.compaction().ifPresent(steps::add);
    steps.addAll(run.cleanups().values());

    for (Report step : steps) {
      if (step.status() == status) {
        return step;
      }
    }
    return null;
  }
}
