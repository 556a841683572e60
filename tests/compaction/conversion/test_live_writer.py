"""Conversions land, one after another, under a Java writer that never pauses."""

import json

from tests.compaction.conversion.checks import CONVERTING, VERSIONS, check_rows, equality_files
from tests.support.java.tables import Lake, rows

CONVERSIONS = 4
# Two commits in each cycle of the writer are upserts, and one deletes by position.
CYCLE = 3
# The writer changes much of the table between two runs, which would make rewriting cheaper.
ALWAYS_CONVERTING = (*CONVERTING, "--delete-ratio-threshold", 1)
# The writer's keys lie between these ids. So its deletes apply to far more rows than they remove.
BELOW = rows([-2]) + rows([-1], "west")
ABOVE = rows(range(1000, 3000)) + rows(range(3000, 5000), "west")


@VERSIONS
def test_no_upsert_fails_and_the_rows_equal_the_writers_model(lake: Lake, version: int) -> None:
    table = lake.create(version, partition=["region"])
    table.insert(BELOW + ABOVE)
    writer = lake.jvm.Upserter(table.java(), version)
    writer.start()
    try:
        for _ in range(CONVERSIONS):
            writer.awaitCommits(CYCLE)
            report = table.compact(*ALWAYS_CONVERTING)
            assert report["status"] == "committed", report
            assert report["delete_files_converted"] > 0, report
        writer.awaitCommits(1)
    finally:
        # This raises if an upsert failed.
        outcome = json.loads(writer.stop())

    expected = BELOW + outcome["rows"] + ABOVE
    check_rows(table, expected)
    table.compact(*ALWAYS_CONVERTING)
    assert equality_files(table) == []
    check_rows(table, expected)
