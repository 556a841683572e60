"""Undoing a compaction, by the steps of docs/safety.md."""

import shlex

import pytest

from tests.support.safety_manual import snippet
from tests.support.samples import plain, plain_table
from tests.support.warehouse import Table, Warehouse


def roll_back_with_pyiceberg(warehouse: Warehouse, compaction: int) -> None:
    exec(snippet("manage_snapshots"), {"catalog": warehouse.catalog, "snapshot_id": compaction})


def roll_back_with_spark(warehouse: Warehouse, compaction: int) -> None:
    find, roll_back = (
        snippet("SELECT parent_id").replace(":snapshot_id", str(compaction)).splitlines()
    )
    ((parent,),) = warehouse.sql(find).collect()
    warehouse.sql(roll_back.replace(":parent_id", str(parent)))


def files_of(table: Table) -> set[str]:
    return {file.location for file in table.data_files()}


@pytest.mark.parametrize("roll_back", [roll_back_with_pyiceberg, roll_back_with_spark])
def test_a_rollback_brings_back_the_old_files_and_drops_later_commits(
    warehouse: Warehouse, roll_back
) -> None:
    table, icepress = plain_table(warehouse), warehouse.icepress
    rows, files = table.rows(), files_of(table)
    compaction = int(table.compact()["snapshot_id"])
    table.append(plain(1000))
    later, with_later = table.snapshot()["snapshot-id"], table.rows()

    icepress(*shlex.split(snippet("# or the next run"), comments=True)[1:])
    roll_back(warehouse, compaction)

    assert icepress("maintain", "db.t").report["status"] == "paused"
    assert (table.rows(), files_of(table)) == (rows, files)

    warehouse.sql(snippet("cherrypick").replace(":later_id", str(later)))
    assert table.rows("spark") == with_later
    assert files_of(table) > files

    icepress("resume", "db.t")
    report = icepress("maintain", "db.t", "--expire-older-than", "0s").report
    assert report["tables"][0]["compaction"]["files_rewritten"] == len(files) + 1
    assert table.rows("spark") == with_later
