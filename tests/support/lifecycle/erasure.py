"""A table with one value to erase, and the checks that it is gone."""

from datetime import datetime

from tests.support.cleanup.tables import Subject, create
from tests.support.java.tables import Lake, Row, rows
from tests.support.lifecycle.traces import Trace, traces_under
from tests.support.reports import Report

# It sorts after every other name, and is too short to be truncated, so upper bounds hold it whole.
SECRET = "zz-7f3a9c-ada"
SECRET_ID = 7
BLOOM_FILTER = {
    "write.parquet.bloom-filter-enabled.column.name": "true",
    "write.parquet.bloom-filter-fpp.column.name": "0.000001",
    "write.parquet.bloom-filter-max-bytes": "1024",
}


def with_the_secret(ids: range) -> list[Row]:
    return [row | {"name": SECRET} if row["id"] == SECRET_ID else row for row in rows(ids)]


def holding_the_secret(lake: Lake, version: int = 2) -> Subject:
    """Three files. One row in a hundred is far too few for a compaction to rewrite the first."""
    table = create(lake, version, properties=BLOOM_FILTER)
    table.insert(with_the_secret(range(100)), rows(range(100, 110)), rows(range(110, 120)))
    return table


def traces(table: Subject, value: str = SECRET) -> set[Trace]:
    return traces_under(table.folder(), value)


def erase(table: Subject, *options: object) -> Report:
    return table.run("erase", *options).report


def expire(table: Subject) -> None:
    table.run("expire", "--older-than", "0s")


def milliseconds(moment: str) -> int:
    return round(datetime.fromisoformat(moment).timestamp() * 1000)


def holders(erasure: Report, kind: str) -> list[Report]:
    return [holder for holder in erasure["holders"] if holder["kind"] == kind]


def assert_is_erased(table: Subject) -> None:
    """The search and the report agree, and making the report commits nothing."""
    assert traces(table) == set()
    erasure = table.is_left_alone_by("erase").report["erasure"]
    assert erasure["state"] == "erased"
    assert (erasure["oldest_deletion"], erasure["holders"]) == (None, [])
    assert erasure["table_uuid"] == table.metadata()["table-uuid"]
    assert erasure["snapshot_id"] == str(table.head())
