"""The exceptions."""

from __future__ import annotations

from typing import TypeVar

from icepress._reports import CleanupReport, CompactionReport

Report = TypeVar("Report", CompactionReport, CleanupReport)


class IcepressError(Exception):
    """An operation failed, in whole or in part."""

    kind: str
    """A fixed word for the cause, such as `not_found`. Later versions may add more."""
    report: CompactionReport | CleanupReport | None
    """What was done, if the work had begun. With a `snapshot_id`, the rest was committed."""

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


class ConflictError(IcepressError):
    """A concurrent writer won, and nothing was committed."""


class UnknownOutcomeError(IcepressError):
    """The catalog did not say whether the commit landed.

    Nothing was deleted, and it is safe to run again.
    """


def unless_failed(report: Report) -> Report:
    """Gives the report back, or raises the exception that its status stands for."""
    if report.status == "conflict":
        raise ConflictError(report.message, "conflict", report)
    if report.status == "unknown":
        raise UnknownOutcomeError(report.message, "unknown", report)
    if report.status == "failed":
        kind = report.failures[0].kind if report.failures else "other"
        raise IcepressError(report.message, kind, report)
    return report
