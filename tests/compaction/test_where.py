"""--where selects whole files, by partition values and by bounds."""

from collections.abc import Iterator

import pytest
from py4j.java_gateway import JavaGateway

from tests.support.compaction.checks import unchanged
from tests.support.java.checks import compact
from tests.support.java.tables import JavaTable, Lake
from tests.support.warehouse import Warehouse

COLUMNS = {
    "id": "long!",
    "region": "string",
    "at": "timestamptz",
    "on": "date",
    "price": "decimal(9,2)",
    "score": "double",
    "paid": "boolean",
    "place": {"zip": "int"},
    "Odd Name": "string",
    "tags": ["string"],
}
FILES = [
    ("east", "1969-12-31T23:00Z", "1969-12-31", "-1.50", "-2.5", True, {"zip": 1}, "it's"),
    ("east", "2024-03-01T00:00Z", "2024-03-01", "2.00", "0.5", False, {"zip": 2}, "b"),
    ("west", "2024-03-01T23:59Z", "2024-03-02", "2.01", "7.0", False, {"zip": 3}, "c"),
    (None, "2024-03-02T00:00Z", None, None, None, None, None, None),
]


@pytest.fixture(scope="module")
def table(tmp_path_factory: pytest.TempPathFactory, java: JavaGateway) -> Iterator[JavaTable]:
    """File N holds 2**N rows, with ids from 10 * N, so a count of rows names a set of files."""
    warehouse = Warehouse(tmp_path_factory.mktemp("where"))
    lake = Lake(warehouse, java)
    made = lake.create(2, COLUMNS, ["region", ("day", "at")])
    for number, values in enumerate(FILES):
        ids = range(10 * number, 10 * number + 2**number)
        made.insert([dict(zip(COLUMNS, (id_, *values), strict=False)) for id_ in ids])
    yield made
    lake.catalog.close()
    warehouse.close()


@pytest.mark.parametrize(
    ("condition", "numbers"),
    [
        ("region = 'east'", [0, 1]),
        ("'west' = region", [2]),
        ("region IN ('west', 'north')", [2]),
        ("region IS NULL", [3]),
        ("region is not null and id > 5", [1, 2]),
        ("region LIKE 'we%'", [2]),
        ("id = 11", [1]),
        ("id BETWEEN 11 AND 20", [1, 2]),
        ("id NOT BETWEEN 10 AND 29", [0, 3]),
        ("NOT (id < 20 OR id >= 30)", [2]),
        ("20 < id", [2, 3]),
        ("id < 1 OR id > 29 AND region IS NULL", [0, 3]),
        ("at < TIMESTAMP '1970-01-01 00:00:00'", [0]),
        ("at >= '2024-03-01T12:00:00Z' AND at < '2024-03-02'", [2]),
        ("at > '2024-03-02T01:59:30+02:00'", [3]),
        ("\"on\" = DATE '2024-03-02'", [2]),
        ("price > 2", [2]),
        ("price <= -1.5", [0]),
        ("score < 1", [0, 1]),
        ("paid = true", [0]),
        ("place.zip >= 2", [1, 2]),
        ("\"Odd Name\" = 'it''s'", [0]),
        ("id > 100", []),
    ],
)
def test_the_files_that_may_hold_a_match_are_selected(
    table: JavaTable, condition: str, numbers: list[int]
) -> None:
    report = table.compact("--rewrite-all", "--dry-run", "--where", condition)

    selected = [file for file in table.data() if file.records in {2**n for n in numbers}]
    assert report["files_rewritten"] == len(selected)
    assert report["bytes_rewritten"] == sum(file.size for file in selected)


@pytest.mark.parametrize(
    ("condition", "fault"),
    [
        ("regoin = 'east'", "regoin"),
        ("id = 'ten'", "ten"),
        ("at > '2024-13-45'", "2024-13-45"),
        ("id = 1 banana", "banana"),
        ("id = = 1", "="),
        ("lower(region) = 'east'", "lower"),
        ("id = price", "price"),
        ("tags = 'a'", "tags"),
    ],
)
def test_a_bad_condition_is_a_usage_error_that_names_the_fault(
    table: JavaTable, condition: str, fault: str
) -> None:
    with unchanged(table):
        report = table.compact("--rewrite-all", "--where", condition, expect=2)

    assert fault in report["message"]


@pytest.mark.parametrize("version", [1, 2, 3], ids=["v1", "v2", "v3"])
def test_a_selected_file_keeps_the_rows_that_do_not_match(lake: Lake, version: int) -> None:
    table = lake.create(version, {"id": "int!"})
    table.insert(*([{"id": id_}, {"id": id_ + 10}] for id_ in range(5)), [{"id": 100}])
    with table.alter() as schema:
        schema.updateColumn("id", lake.type("long"))

    report = compact(table, "--where", "id = 7")

    assert (report["files_rewritten"], report["rows_written"]) == (5, 10)


def test_files_without_bounds_are_selected_by_partition_alone(lake: Lake) -> None:
    properties = {"write.metadata.metrics.default": "none"}
    table = lake.create(2, {"id": "long!"}, [("bucket", "id", 4)], properties)
    table.insert([{"id": id_} for id_ in range(40)])

    assert compact(table, "--rewrite-all", "--where", "id = 1000")["files_rewritten"] == 1
    assert compact(table, "--rewrite-all", "--where", "id > 1000")["files_rewritten"] == 4
