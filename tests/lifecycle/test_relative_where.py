"""`where` with dates that are relative to the run, and with partition fields by name."""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from py4j.java_gateway import JavaGateway

from tests.support.cleanup.tables import Subject, create
from tests.support.java.checks import compact
from tests.support.java.tables import Lake
from tests.support.lifecycle.retention import (
    DAY,
    HOUR,
    MICROSECOND,
    NO_METRICS,
    about,
    aged,
    events,
    now_away_from_the_end_of,
    spell,
    start_of,
    write_policy,
)
from tests.support.warehouse import Warehouse

COLUMNS = {"id": "long!", "name": "string", "ts": "timestamptz", "local": "timestamp", "d": "date"}
ATHENA = ("--engine=athena", "--allow-timestamp-truncation")
EMR = ("--engine=emr-ec2", "--emr-cluster-id=j-1")


@pytest.fixture(scope="module")
def now() -> datetime:
    return now_away_from_the_end_of(DAY, margin_seconds=120)


@pytest.fixture(scope="module")
def shared(tmp_path_factory: pytest.TempPathFactory, java: JavaGateway) -> Iterator[Lake]:
    with closing(Warehouse(tmp_path_factory.mktemp("relative"))) as warehouse:
        lake = Lake(warehouse, java)
        yield lake
        lake.catalog.close()


def add_file(table: Subject, number: int, moment: datetime | None, name: str = "a") -> None:
    """File N holds 2**N equal rows, whose id is N."""
    row = {
        "id": number,
        "name": name,
        "ts": spell(moment),
        "local": spell(moment, "timestamp"),
        "d": spell(moment, "date"),
    }
    table.insert([row] * 2**number)


def check_selects(table: Subject, condition: str, numbers: list[int]) -> None:
    # The machine's own zone, whose date differs from UTC's for half of the day, plays no part.
    zone = "Pacific/Kiritimati" if datetime.now(UTC).hour >= 11 else "Etc/GMT+12"
    arguments = ("compact", table.name, "--rewrite-all", "--dry-run", "--where", condition)
    report = table.warehouse.icepress(*arguments, env={"TZ": zone}).report

    selected = [file for file in table.data() if file.records in {2**n for n in numbers}]
    assert report["files_rewritten"] == len(selected)
    assert report["bytes_rewritten"] == sum(file.size for file in selected)


@pytest.fixture(scope="module")
def recent(shared: Lake, now: datetime) -> Subject:
    table = create(shared, name="db.recent", columns=COLUMNS)
    table.repartition(add=[("day", "ts")])
    today = start_of("day", now)
    moments = [
        today - 400 * DAY,
        today - 40 * DAY,
        today - 7 * DAY - MICROSECOND,
        today - 7 * DAY,
        today + 2 * DAY,
        None,
    ]
    for number, moment in enumerate(moments):
        add_file(table, number, moment)
    return table


@pytest.mark.parametrize(
    ("condition", "numbers"),
    [
        ("d > current_date", [4]),
        ("d = current_date - 7", [3]),
        ("current_date() + 2 = d", [4]),
        ("d = date_sub(current_date, 8)", [2]),
        ("d = date_add(current_date, -40)", [1]),
        ("d = CAST(now() - INTERVAL '7' DAY AS DATE)", [3]),
        ("d IN (current_date - 8, current_date - 400)", [0, 2]),
        ("d BETWEEN current_date - INTERVAL '1' YEAR AND current_date - INTERVAL 1 MONTH", [1]),
        ("ts >= current_date - INTERVAL '7' DAY", [3, 4]),
        ("ts < CURRENT_DATE - interval 7 days", [0, 1, 2]),
        ("local >= current_date - INTERVAL '1 week'", [3, 4]),
        ("ts > current_timestamp", [4]),
        ("ts_day >= current_date - 7", [3, 4]),
        ("ts_day = current_date - 8", [2]),
        ("ts_day IS NULL", [5]),
    ],
)
def test_dates_are_counted_from_today_in_utc(recent: Subject, condition: str, numbers: list[int]):
    check_selects(recent, condition, numbers)


def test_now_is_the_time_of_the_run(lake: Lake):
    table = create(lake, columns=COLUMNS)
    for number, age in enumerate((3 * HOUR, timedelta(minutes=90), timedelta(minutes=20))):
        add_file(table, number, datetime.now(UTC) - age)

    check_selects(table, "ts < now() - INTERVAL '2' HOUR", [0])
    check_selects(table, "local > now() - INTERVAL 30 MINUTES", [2])
    check_selects(table, "ts > now() - INTERVAL '2 hours' + INTERVAL '600' SECOND", [1, 2])


@pytest.fixture(scope="module")
def evolved(shared: Lake) -> Subject:
    """Only partition values describe its files."""
    table = create(shared, name="db.evolved", columns=COLUMNS, properties=NO_METRICS)
    table.repartition(
        add=[
            ("year", "d"),
            ("month", "local"),
            ("hour", "ts"),
            ("bucket", "id", 4),
            ("truncate", "name", 2),
        ]
    )
    files = [
        ("1969-12-31T23:59:59Z", "abacus"),
        ("2024-02-29T23:00:00Z", "abbey"),
        ("2024-03-01T00:00:00Z", "acorn"),
        ("2024-03-01T01:30:00Z", "b"),
        ("2025-02-28T00:00:00Z", "ab"),
    ]
    for number, (moment, name) in enumerate(files):
        add_file(table, number, datetime.fromisoformat(moment), name)
    update = table.java().updateSpec()
    update.renameField("id_bucket_4", "id_bucket").renameField("name_trunc_2", "name_trunc")
    update.commit()
    return table


@pytest.mark.parametrize(
    ("condition", "numbers"),
    [
        ("d_year = 2024", [1, 2, 3]),
        ("d_year < 1970", [0]),
        ("local_month = '2024-03'", [2, 3]),
        ("local_month > '2024-02' AND d_year != 2025", [2, 3]),
        ("local_month <= '2024-02'", [0, 1]),
        ("ts_hour = '2024-03-01-01'", [3]),
        ("ts_hour IN ('1969-12-31-23', '2024-03-01-00')", [0, 2]),
        ("name_trunc = 'ab'", [0, 1, 4]),
        ("NOT name_trunc = 'ab'", [2, 3]),
        # A month that is too short for the day ends the sum on its last day.
        ("ts = TIMESTAMP '2024-03-31 23:00:00' - INTERVAL 1 MONTH", [1]),
        ("ts = DATE '2024-02-29' + INTERVAL '1' YEAR", [4]),
    ],
)
def test_partition_fields_are_known_by_name(evolved: Subject, condition: str, numbers: list[int]):
    check_selects(evolved, condition, numbers)


def test_a_bucket_is_the_one_that_java_computes(evolved: Subject):
    bucket_of = {
        entry.records.bit_length() - 1: entry.partition[3] for entry in evolved.data_files()
    }

    for bucket in range(4):
        numbers = [number for number in bucket_of if bucket_of[number] == bucket]
        check_selects(evolved, f"id_bucket = {bucket}", numbers)


def test_a_file_of_an_older_spec_is_judged_by_its_bounds(lake: Lake):
    table = create(lake, columns=COLUMNS)
    add_file(table, 0, datetime(2024, 3, 1, 12, tzinfo=UTC))
    add_file(table, 1, datetime(2024, 3, 2, tzinfo=UTC))
    table.repartition(add=[("day", "ts")])
    add_file(table, 2, datetime(2024, 3, 1, tzinfo=UTC))

    check_selects(table, "ts_day = '2024-03-01'", [0, 2])


@pytest.mark.parametrize(
    ("condition", "fault"),
    [
        ("ts > now() - INTERVAL '7' FORTNIGHT", "fortnight"),
        ("ts > now() - INTERVAL 'some' DAY", "some"),
        ("d > current_date - INTERVAL '999999999999' YEAR", "999999999999"),
        ("id > current_date", "id"),
        ("local_month = '2024-13'", "2024-13"),
        ("ts_day = current_date", "ts_day"),
    ],
)
def test_a_bad_condition_is_a_usage_error_that_names_the_fault(
    evolved: Subject, condition: str, fault: str
):
    assert fault in evolved.refuses("compact", "--where", condition, expect=2).lower()


@pytest.mark.parametrize("engine", [ATHENA, EMR], ids=["athena", "emr"])
def test_another_engine_is_sent_a_fixed_date_and_no_partition_field(
    recent: Subject, evolved: Subject, now: datetime, engine: tuple[str, ...]
):
    options = (*engine, "--dry-run", "--rewrite-all", "--where")

    report = recent.compact(*options, "ts_day >= current_date - 7")

    assert f"{now - 7 * DAY:%Y-%m-%d} 00:00:00" in report["statement"]
    assert "current_date" not in report["statement"].lower()
    assert "ts_day" not in report["statement"]
    for field, value in (("id_bucket", "3"), ("name_trunc", "'ab'")):
        assert "native engine" in evolved.refuses("compact", *options, f"{field} = {value}")


@pytest.mark.usefixtures("now")
def test_a_policy_keeps_compaction_off_the_latest_days(lake: Lake):
    files = (aged({id_: 10, 100 + id_: 0}) for id_ in range(8))
    table = events(lake, *files, partition=[("day", "ts")])
    latest = table.data()[8:]
    write_policy(lake.warehouse, "[defaults]\nwhere = 'ts_day < current_date - 2'")

    assert about(table, "maintain")["compaction"]["files_rewritten"] == 8

    assert set(latest) < set(table.data())
    assert compact(table, "--where", "ts > now() - INTERVAL 1 DAY")["files_rewritten"] == 8
