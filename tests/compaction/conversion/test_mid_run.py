"""A writer commits between a conversion's plan and its commit, or its commit straddles ours."""

import json

import pytest
from py4j.protocol import Py4JJavaError

from tests.compaction.conversion.checks import (
    CONVERTING,
    VERSIONS,
    checked_conversion,
    convert,
    equality_files,
    position_files,
)
from tests.compaction.conversion.tables import ids_without, two_regions
from tests.support.java.checks import Run, check_survives_expiry
from tests.support.java.races import racing
from tests.support.java.tables import Lake, rows

pytestmark = VERSIONS


def test_deletes_of_either_kind_that_land_mid_run_are_kept(lake: Lake, version: int) -> None:
    table = two_regions(lake, version)
    table.delete_positions([0])
    table.delete_keys(rows([1, 101]) + rows([201], "west"))
    run = Run(table, *CONVERTING)
    # One file had a position delete before, one had none, and one needs no conversion.
    table.delete_positions([2, 102, 302])
    table.upsert(rows([1, 3], name="during"))
    newest = equality_files(table)[-1]

    checked_conversion(table, lambda: run.icepress("commit", run.folder).report)

    assert table.ids() == ids_without(0, 2, 101, 102, 201, 302)
    assert equality_files(table) == [newest]
    check_survives_expiry(table)


def test_a_position_delete_that_lands_between_two_attempts_is_kept(
    lake: Lake, version: int
) -> None:
    table = two_regions(lake, version)
    table.delete_keys(rows([1]))
    run = Run(table, *CONVERTING)
    table.delete_positions([2])
    with racing(table):
        table.delete_positions([3])

    assert run.icepress("commit", run.folder).report["status"] == "committed"

    assert table.ids() == ids_without(1, 2, 3)
    assert equality_files(table) == []
    assert len(position_files(table)) == {2: 3, 3: 1}[version]


def test_a_rollback_of_the_equality_delete_is_a_conflict(lake: Lake, version: int) -> None:
    table = two_regions(lake, version)
    before = table.head()
    table.delete_keys(rows([1]))
    run = Run(table, *CONVERTING)
    table.java().manageSnapshots().rollbackTo(before).commit()

    run.loses()


def test_after_our_commit_a_prepared_upsert_lands_and_a_prepared_merge_is_refused(
    lake: Lake, version: int
) -> None:
    table = two_regions(lake, version)
    table.delete_keys(rows([1]))
    batch = json.dumps(rows([1, 2], name="second"))
    upsert = table.change().deleteKeys(batch, ["id"], False).insert(batch, [])
    merge = table.change().deletePositions("[3]", False)
    convert(table)

    with pytest.raises(Py4JJavaError, match="ValidationException"):
        merge.commit()
    upsert.commit()

    assert table.ids() == ids_without()
    assert [row["id"] for row in table.read() if row["name"] == "second"] == [1, 2]
