"""The tables of one `maintain` share a listing of the catalog, as long as that is safe."""

from collections.abc import Iterator

import pytest

from tests.support.aws.proxy import after
from tests.support.aws.tables import DATABASE, Lake, Table
from tests.support.reports import by_table

DAY_MS = 24 * 60 * 60 * 1000
SECOND_NAME = ("other", "copy")


@pytest.fixture(autouse=True)
def no_other_tables(lake: Lake) -> Iterator[None]:
    lake.drop_tables()
    yield
    lake.drop_tables()


def expirable(lake: Lake, name: str) -> Table:
    """Its snapshots are ten days old, and the first alone holds a data file."""
    table = lake.table(name, files=1)
    table.overwrite()
    with table.edit_metadata() as metadata:
        for entry in metadata["snapshots"] + metadata["snapshot-log"]:
            entry["timestamp-ms"] -= 10 * DAY_MS
    return table


def register_again(lake: Lake, table: Table) -> None:
    database, name = SECOND_NAME
    lake.catalog.create_namespace_if_not_exists(database)
    definition = {"Name": name, "Parameters": table.glue()["Parameters"]}
    lake.emulator.client("glue").create_table(DatabaseName=database, TableInput=definition)


def assert_refused(report: dict) -> None:
    assert report["expire"]["status"] == "failed", report
    assert "the same table as other.copy" in report["expire"]["message"]


def test_one_sweep_lists_the_catalog_once(icepress, lake, proxy):
    tables = [expirable(lake, name) for name in ("a", "b", "c")]

    report = icepress("maintain", f"{DATABASE}.*").report

    for table in tables:
        table.assert_clean()
        assert by_table(report)[table.name]["orphans"]["objects_listed"] > 0
    assert len(proxy.seen("GetDatabases")) == 1


def test_a_table_that_is_registered_twice_is_refused_in_a_sweep(icepress, lake):
    earlier = expirable(lake, "a")
    twice = expirable(lake, "z")
    register_again(lake, twice)
    before = twice.objects()

    report = icepress("maintain", earlier.name, twice.name, expect=1).report

    earlier.assert_clean()
    assert_refused(by_table(report)[twice.name])
    assert twice.objects() == before


@pytest.mark.parametrize("kind", ["branch", "tag"])
def test_a_name_that_is_registered_in_mid_sweep_keeps_the_files_of_a_dropped_ref(
    icepress, lake, proxy, kind
):
    earlier = expirable(lake, "a")
    twice = expirable(lake, "z")
    with twice.edit_metadata() as metadata:
        oldest = metadata["snapshots"][0]["snapshot-id"]
        metadata["refs"]["keep"] = {"snapshot-id": oldest, "type": kind}
    needed = twice.reachable()

    def register_and_drop_the_ref() -> None:
        register_again(lake, twice)
        snapshots = twice.load().manage_snapshots()
        getattr(snapshots, f"remove_{kind}")("keep").commit()

    # The earlier table's expiry commits after the catalog has been listed for it.
    proxy.on("UpdateTable", after(register_and_drop_the_ref), times=1)

    report = icepress("maintain", earlier.name, twice.name, expect=None).report

    earlier.assert_clean()
    assert "keep" not in twice.load().refs()
    assert needed <= twice.objects().keys()
    assert_refused(by_table(report)[twice.name])
