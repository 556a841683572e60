"""An ORC timestamp depends on its writer's time zone, about which libraries disagree."""

from pathlib import Path

import pyarrow as pa
import pytest

from tests.compaction.foreign import add_arrow, adopt, mapped_table, new_path
from tests.compaction.outcomes import check_left_alone, check_rewritten
from tests.support.java.tables import JavaTable, Lake

COLUMNS = {"id": "long", "at": "timestamp"}
# Winter, summer, and an hour that some zones have twice.
MODERN = ["1971-01-01T00:00", "2024-07-01T12:00:00.123456", "2024-11-03T01:30", "2037-07-01T00:00"]


def add_zoned(table: JavaTable, zone: str, times: list[str]) -> Path:
    path = new_path(table, "orc")
    table.lake.jvm.ZonedOrc.write(str(path), zone, times)
    return adopt(table, path, len(times))


def test_modern_times_are_read_in_each_writers_zone(lake: Lake) -> None:
    table = mapped_table(lake, COLUMNS)
    zones = ["UTC", "America/Los_Angeles", "Asia/Kolkata", "Australia/Lord_Howe", "PRC", "EST"]
    for zone in zones:
        add_zoned(table, zone, MODERN)
    assert sorted(row["at"] for row in table.read()) == sorted(MODERN * len(zones))

    check_rewritten(table, table.read())


@pytest.mark.parametrize("zone", ["UTC", "GMT", "Etc/UTC"])
def test_any_time_is_read_from_a_writer_in_utc(lake: Lake, zone: str) -> None:
    table = mapped_table(lake, COLUMNS)
    fractions = ["1969-12-31T23:59:58.500", "1969-12-31T23:59:59.000001", "1900-01-01T00:00:00.001"]
    add_zoned(table, zone, ["1600-01-01T00:00", "9999-12-31T23:59:59.999999", *fractions])

    check_rewritten(table, table.read())


@pytest.mark.parametrize(
    ("zone", "time"),
    [
        # Java knows no local mean time before 1900.
        ("PRC", "1900-01-01T00:00"),
        ("America/Los_Angeles", "1850-07-01T12:00"),
        # Only Java goes on with summer time for ever.
        ("America/Los_Angeles", "2150-07-01T12:00"),
    ],
)
def test_a_distant_time_from_a_writer_outside_utc_is_left_alone(
    lake: Lake, zone: str, time: str
) -> None:
    table = mapped_table(lake, COLUMNS)
    path = add_zoned(table, zone, [MODERN[0], time])
    assert table.read()[1]["at"] == time

    check_left_alone(table, path, "zone")


@pytest.mark.parametrize("zone", ["PST", "GMT+08:00"])
def test_a_zone_name_that_only_java_knows_is_left_alone(lake: Lake, zone: str) -> None:
    table = mapped_table(lake, COLUMNS)
    path = add_zoned(table, zone, MODERN)
    assert [row["at"] for row in table.read()] == MODERN

    check_left_alone(table, path, zone.lower())


@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        ("timestamp", pa.array([-1_500_000], pa.timestamp("us"))),
        ("timestamp", pa.array([-1], pa.timestamp("us"))),
        ("timestamptz", pa.array([-1_500_000], pa.timestamp("us", "UTC"))),
        ("timestamp_ns", pa.array([-1_500_000_001], pa.timestamp("ns"))),
    ],
    ids=["local", "last-microsecond", "instant", "nanoseconds"],
)
def test_a_fraction_before_1970_from_pyarrow_is_left_alone(
    lake: Lake, kind: str, stored: pa.Array
) -> None:
    # PyArrow stores a negative fraction, which Java mostly reads as a second earlier than meant.
    table = mapped_table(lake, {"id": "long"})
    table.upgrade(3)
    with table.alter() as schema:
        schema.addColumn("at", lake.type(kind))
    path = add_arrow(table, "orc", pa.table({"id": [1], "at": stored}))

    check_left_alone(table, path, "1970")


def test_fractions_since_1970_from_pyarrow_are_read(lake: Lake) -> None:
    table = mapped_table(lake, COLUMNS)
    stored = pa.array([1_500_000, None, 2**52 + 1], pa.timestamp("us"))
    add_arrow(table, "orc", pa.table({"id": [1, 2, 3], "at": stored}))
    assert table.read()[0]["at"] == "1970-01-01T00:00:01.500"

    check_rewritten(table, table.read())


def test_a_time_too_fine_for_its_column_is_left_alone(lake: Lake) -> None:
    table = mapped_table(lake, COLUMNS)
    stored = pa.array([10**18 + 1], pa.timestamp("ns"))
    path = add_arrow(table, "orc", pa.table({"id": [1], "at": stored}))

    check_left_alone(table, path, "timestamp")
