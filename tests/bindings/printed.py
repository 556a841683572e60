"""Compares the Python package's reports with the command line's JSON."""

import dataclasses
import json
from typing import Any

# The JSON leaves these out where the package has None or an empty collection.
OPTIONAL_FIELDS = {
    *("expire_rows", "erase", "tag", "recompress", "statistics", "lifecycle"),
    *("rows", "rewrite", "erasure", "tags", "distinct_counts", "next_due_ms"),
}


def as_printed(report: Any) -> dict[str, Any]:
    """The JSON that the command line should print for this report."""
    return json.loads(json.dumps(dataclasses.asdict(report, dict_factory=_printed_fields)))


def _printed_fields(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    printed = {}
    for name, value in fields:
        if name in OPTIONAL_FIELDS and value in (None, (), {}):
            continue
        is_id = name == "snapshot_id" and value is not None
        printed[name] = str(value) if is_id else value
    return printed
