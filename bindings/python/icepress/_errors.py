"""The exceptions, and the statuses of a report for which they are raised."""

from __future__ import annotations

from typing import TypeVar

from icepress._reports import CleanupReport, CompactionReport, MaintenanceReport

Report = TypeVar("Report", CompactionReport, CleanupReport)


class IcepressError(Exception):
    """An operation failed, in whole or in part."""

    kind: str
    """A fixed word for the cause, such as `not_found`. Later versions may add more."""
    report: CompactionReport | CleanupReport | None
    """What was done, if the work had begun. With a `snapshot_id`, the rest was committed.

    After `maintain`, this is the report of the step that went wrong.
    """
    maintenance_report: MaintenanceReport | None
    """The report of the whole run, if `maintain` raised this and its run had begun."""

    # The defaults let it be unpickled from its message alone, as a process pool does.
    def __init__(
        self,
        message: str,
        kind: str = "other",
        report: CompactionReport | CleanupReport | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.report = report
        self.maintenance_report = None


class ConflictError(IcepressError):
    """A concurrent writer won, and nothing was committed."""


class UnknownOutcomeError(IcepressError):
    """The catalog did not say whether the commit landed.

    Nothing was deleted, and it is safe to run again.
    """


def unless_failed(report: Report) -> Report:
    """Gives the report back, or raises the exception that its status stands for."""
    failure_kind = report.failures[0].kind if report.failures else "other"
    error = _error_of(report.status, report.message, failure_kind)
    if error is None:
        return report

    error.report = report
    raise error


def unless_run_failed(run: MaintenanceReport) -> MaintenanceReport:
    """Gives a whole run's report back, or raises the exception that its status stands for."""
    failure_kind = run.failure.kind if run.failure else "other"
    error = _error_of(run.status, run.message, failure_kind)
    if error is None:
        return run

    error.report = _step_that_went_wrong(run)
    error.maintenance_report = run
    raise error


def _error_of(status: str, message: str, failure_kind: str) -> IcepressError | None:
    if status == "conflict":
        return ConflictError(message, "conflict")
    if status == "unknown":
        return UnknownOutcomeError(message, "unknown")
    if status == "failed":
        return IcepressError(message, failure_kind)
    if status == "stopped":
        return IcepressError(message, "cancelled")
    return None


def _step_that_went_wrong(run: MaintenanceReport) -> CompactionReport | CleanupReport | None:
    # The step at which a run was stopped reports that as a failure.
    status = "failed" if run.status == "stopped" else run.status
    if run.compaction is not None and run.compaction.status == status:
        return run.compaction
    for cleanup in run.cleanups.values():
        if cleanup.status == status:
            return cleanup
    return None
