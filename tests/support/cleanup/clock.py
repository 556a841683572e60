"""Lets time pass for a table, by moving its past further back."""

import os

from tests.support.cleanup.tables import DAY_MS, Subject
from tests.support.disk import DAY_SECONDS, sizes


def pass_days(table: Subject, days: float) -> None:
    """Makes the table's snapshots, and every file in the warehouse folder, that much older."""
    with table.edit_metadata() as metadata:
        for record in (*metadata["snapshots"], *metadata["snapshot-log"]):
            record["timestamp-ms"] -= int(days * DAY_MS)
    for path in sizes(table.warehouse.folder):
        modified = path.stat().st_mtime - days * DAY_SECONDS
        os.utime(path, (modified, modified))
