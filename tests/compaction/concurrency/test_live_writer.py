"""Compactions land, one after another, under a Java writer that never pauses."""

import json

import pytest

from tests.support.java.checks import Run, assert_same_rows, compact, without_lineage
from tests.support.java.tables import Lake

COMPACTIONS = 20
# One commit in each cycle of the writer deletes by position.
CYCLE = 3
# The files of one cycle are then enough for a compaction.
EAGER = ("--min-input-files", 2)


@pytest.mark.parametrize("version", [2, pytest.param(3, marks=pytest.mark.slow)], ids=["v2", "v3"])
def test_twenty_compactions_land_and_the_rows_equal_the_writers_model(
    lake: Lake, version: int
) -> None:
    table = lake.create(version, partition=["region"])
    writer = lake.jvm.Upserter(table.java(), version)
    writer.start()
    carried = 0
    try:
        for number in range(2 * COMPACTIONS):
            # A cycle's deletes can miss every input, and then more compactions make up for it.
            if number >= COMPACTIONS and carried >= COMPACTIONS // 2:
                break
            writer.awaitCommits(CYCLE)
            if number % 2:
                report = table.compact(*EAGER)
            else:
                # However quick the run is, position deletes then land in the middle of it.
                run = Run(table, *EAGER)
                writer.awaitCommits(CYCLE)
                report = run.icepress("commit", run.folder).report
            assert report["status"] == "committed", report
            assert report["files_rewritten"] > 0
            carried += report["delete_files_written"] > 0
    finally:
        # This raises if an upsert failed.
        outcome = json.loads(writer.stop())

    assert outcome["position_deletes"] >= COMPACTIONS
    assert carried >= COMPACTIONS // 2
    assert_same_rows(without_lineage(table.read()), outcome["rows"])
    compact(table, "--rewrite-all")
    assert table.deletes() == []
