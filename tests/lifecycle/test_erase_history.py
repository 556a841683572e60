"""An erasure's report stays true when a table's history is rolled back, cut short or imported."""

from pathlib import Path

from tests.support.cleanup.tables import create
from tests.support.java.tables import Lake, rows
from tests.support.lifecycle.erasure import (
    SECRET,
    SECRET_ID,
    assert_is_erased,
    erase,
    expire,
    holders,
    holding_the_secret,
    traces,
    with_the_secret,
)
from tests.support.lifecycle.traces import places, traces_under
from tests.support.paths import local_path


def test_a_rollback_of_the_append_is_a_deletion(lake: Lake) -> None:
    table = create(lake)
    table.insert(rows(range(100, 110)))
    before = table.head()
    table.insert(with_the_secret(range(10)))
    assert erase(table)["erasure"]["state"] == "erased"

    table.java().manageSnapshots().rollbackTo(before).commit()

    assert erase(table)["erasure"]["state"] == "pending"
    expire(table)
    assert_is_erased(table)


def test_a_rollback_past_the_clean_snapshot_is_not_taken_for_its_expiry(lake: Lake) -> None:
    table = holding_the_secret(lake)
    table.delete_positions([SECRET_ID])
    deletion = table.head()
    erase(table)

    table.java().manageSnapshots().rollbackTo(deletion).commit()
    expire(table)

    assert "row" in places(traces(table))
    assert erase(table)["erasure"]["state"] == "pending"
    expire(table)
    assert_is_erased(table)


def test_a_table_that_has_lost_its_head_still_holds_its_snapshots(lake: Lake) -> None:
    table = holding_the_secret(lake)
    table.delete_positions([SECRET_ID])
    with table.edit_metadata() as metadata:
        metadata["current-snapshot-id"] = -1
        metadata["refs"] = {}

    erasure = erase(table)["erasure"]

    assert erasure["state"] != "erased"
    assert len(holders(erasure, "snapshot")) == 2


def test_a_deletion_that_expired_between_two_looks_is_noticed(lake: Lake) -> None:
    table = holding_the_secret(lake)
    table.tag("audit", table.head())
    assert erase(table)["erasure"]["state"] == "erased"
    table.overwrite([200])
    table.insert(rows([201]))
    table.expire_all_but_newest()

    erasure = erase(table)["erasure"]

    assert erasure["state"] == "held_back"
    assert [holder["name"] for holder in holders(erasure, "tag")] == ["audit"]


def test_an_imported_file_that_expiry_leaves_is_named_until_it_is_gone(
    lake: Lake, tmp_path: Path
) -> None:
    table = create(lake)
    (file,) = table.write(with_the_secret(range(10)))
    imported = tmp_path / "elsewhere" / "part-0.parquet"
    imported.parent.mkdir()
    local_path(file.location()).rename(imported)
    table.add(table.respelled(file, f"file://{imported}"))
    table.delete_positions([SECRET_ID])

    erase(table)
    expire(table)
    erasure = erase(table)["erasure"]

    assert "row" in places(traces_under(imported.parent, SECRET))
    assert erasure["state"] == "held_back"
    assert f"file://{imported}" in [holder["name"] for holder in erasure["holders"]]

    imported.unlink()
    assert_is_erased(table)


def test_a_sketch_is_not_extended_or_moved_past_an_erasure(lake: Lake) -> None:
    table = holding_the_secret(lake)
    table.run("statistics")
    table.delete_positions([SECRET_ID])
    table.insert(rows(range(200, 210)))

    erase(table)
    expire(table)

    assert_is_erased(table)
    assert not table.run("statistics").report["distinct_counts"]["is_incremental"]
    assert traces(table) == set()
