"""Picks things out of the JSON reports that the command line prints."""

from typing import Any

Report = dict[str, Any]


def by_table(report: Report) -> dict[str, Report]:
    tables = {table["table"]: table for table in report["tables"]}
    assert len(tables) == len(report["tables"]), f"a table is listed twice: {report}"
    return tables


def findings(examined: Report, check: str, *levels: str) -> list[str]:
    """The messages of one of `doctor`'s checks, at these levels."""
    found = examined["findings"]
    return [it["message"] for it in found if it["check"] == check and it["level"] in levels]
