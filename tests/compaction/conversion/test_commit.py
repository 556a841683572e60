"""What a conversion commits, and that readers and other writers can use it."""

import pytest

from tests.compaction.conversion.checks import (
    CONVERTING,
    VERSIONS,
    check_second_opinions,
    convert,
    position_files,
)
from tests.compaction.conversion.tables import GLOBAL, ids_without, two_regions
from tests.support.compaction.checks import unchanged
from tests.support.java.checks import assert_same_rows, check_survives_expiry, leaves_alone
from tests.support.java.tables import Lake, rows

pytestmark = VERSIONS


def test_equality_deletes_become_position_deletes_that_every_reader_accepts(
    lake: Lake, version: int
) -> None:
    table = two_regions(lake, version)
    table.upsert(rows([1, 2, 3, 4, *range(400, 440)], name="second"))
    table.upsert(rows([2, 101], name="third"))
    # The row with this id is in the west, so a delete in the east misses it.
    table.delete_keys(rows([5, 201]))
    table.delete_keys(rows([6, 202]), spec_id=GLOBAL)
    table.insert(rows([6], name="back again"))
    old_rows = {it["snapshot-id"]: table.read(it["snapshot-id"]) for it in table.snapshots()}
    head = table.head()
    with pytest.raises(ValueError, match="equality deletes"):
        table.rows("pyiceberg")

    report = convert(table)

    assert table.ids() == [*ids_without(5, 202), *range(400, 440)]
    assert sorted(file.records for file in position_files(table)) == [1, 1, 1, 6]
    assert report["delete_bytes_written"] >= sum(file.size for file in position_files(table))
    assert table.reader().rowsAppendedSince(head) == 0
    check_second_opinions(table)
    for snapshot_id, expected in old_rows.items():
        assert_same_rows(table.read(snapshot_id), expected)
    leaves_alone(table, *CONVERTING)
    check_survives_expiry(table)


def test_a_dry_run_changes_nothing_and_foretells_the_conversion(lake: Lake, version: int) -> None:
    table = two_regions(lake, version)
    table.delete_keys(rows([1, 101]) + rows([201], "west"))

    with unchanged(table):
        foretold = table.compact(*CONVERTING, "--dry-run")
        lake.warehouse.icepress("maintain", table.name, *CONVERTING, "--dry-run")

    done = convert(table)
    assert done["delete_files_converted"] == 2
    for figure in ("files_rewritten", "files_examined", "bytes_examined", "delete_files_converted"):
        assert foretold[figure] == done[figure], figure


def test_a_delete_that_matches_nothing_goes_without_a_new_file(lake: Lake, version: int) -> None:
    table = two_regions(lake, version)
    table.delete_keys(rows([-1, 999]))

    convert(table)

    assert table.deletes() == []
