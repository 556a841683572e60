"""Ends a run with the totals of what its cases audited."""

from collections import Counter

import pytest


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    totals: Counter[str] = Counter()
    for report in terminalreporter.getreports("passed"):
        totals.update(dict(report.user_properties).get("audited", {}))
    if totals:
        terminalreporter.section("audited in what icepress wrote")
        for name, count in sorted(totals.items()):
            terminalreporter.line(f"{count:>10,} {name}")
