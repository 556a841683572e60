"""Erasure, row retention, clean-up and the other steps, on a table with all these columns."""

import pytest

from tests.compaction.columns.checks import faults, numbered
from tests.compaction.columns.documents import DOCUMENTS, OBJECT, ONE
from tests.support.disk import stray
from tests.support.java.checks import WELL_SIZED, checked, checked_undo
from tests.support.java.shapes import SHAPES
from tests.support.java.tables import JavaTable, Lake, Row
from tests.support.java.variants import SHRED, layout_of
from tests.support.lifecycle.sketches import stored_counts
from tests.support.lifecycle.traces import traces_under
from tests.support.reports import Report

COLUMNS = {"id": "long!", "day": "date", "v": "variant", "flat": "geometry", "round": "geography"}
MIXED = [OBJECT, None, ["int8"], OBJECT, {"a": "int64"}]
LAYOUT_CASES = pytest.mark.parametrize(
    "layouts", [[OBJECT] * 3, MIXED], ids=["one layout", "differing layouts"]
)
SECRET = "zz-7f3a9c-ada"


def rows_from(first: int) -> list[Row]:
    rows = numbered(first, DOCUMENTS, "v")
    for at, row in enumerate(rows):
        row["day"] = "2020-01-01" if at % 5 == 0 else "2999-01-01"
        row["flat"] = row["round"] = SHAPES[at].hex() if at < len(SHAPES) else None
    return rows


def filled(
    lake: Lake, layouts: list[object], properties: dict[str, str] | None = None
) -> JavaTable:
    table = lake.create(3, COLUMNS, properties={SHRED: "true", **(properties or {})})
    for number, layout in enumerate(layouts):
        table.insert(rows_from(100 * number), layouts={"v": layout})
    return table


def run(table: JavaTable, command: str, *options: object) -> Report:
    return table.warehouse.icepress(command, table.name, *options).report


def check_new_files(table: JavaTable, are_shredded: bool = True) -> None:
    """Audits each snapshot of ours, and the layout of the files that they added."""
    for snapshot in table.snapshots():
        if any(key.startswith("icepress") for key in snapshot["summary"]):
            assert faults(table, snapshot["snapshot-id"]) == []
    layouts = [layout_of(table, file, "v") for file in table.data() if file.is_ours]
    assert {layout is not None for layout in layouts} == {are_shredded}


@LAYOUT_CASES
def test_erasure_leaves_no_trace_in_any_part_of_a_variant_or_a_shape(lake: Lake, layouts) -> None:
    table = filled(lake, layouts)
    secrets = [
        {"id": 900, "v": {"a": ONE, "b": SECRET}},
        {"id": 901, "v": {"other": SECRET}},
        {"id": 902, "v": {SECRET: ONE}},
        {"id": 903, "flat": SECRET.encode().hex(), "round": SECRET.encode().hex()},
    ]
    table.insert([*rows_from(800), *secrets], layouts={"v": OBJECT})
    table.delete_positions([1, 101, 201, 900, 901])
    table.delete_keys([{"id": 902}, {"id": 903}])
    before = table.read()
    assert traces_under(table.folder(), SECRET)

    run(table, "erase")

    # A layout could name a field that only a deleted row had.
    check_new_files(table, are_shredded=False)
    run(table, "expire", "--older-than", "0s")
    assert run(table, "erase")["erasure"]["state"] == "erased"
    assert traces_under(table.folder(), SECRET) == set()
    assert table.read() == before


@pytest.mark.parametrize("first", ["erase", "compact"])
def test_erasure_removes_a_name_that_only_deleted_rows_had(lake: Lake, first: str) -> None:
    # An object's keys can be data, and Java shreds each that a tenth of a file's first rows have.
    table = lake.create(3, COLUMNS, properties={SHRED: "true"})
    table.insert(numbered(0, [{"a": ONE}, {"a": ONE, SECRET: ONE}, {"a": ONE}], "v"))
    assert SECRET in layout_of(table, table.data()[0], "v")
    table.delete_positions([1])
    before = table.read()
    if first == "compact":
        # After this, no live file has a deleted row.
        table.set_properties({"icepress.erase-within": "30d"})
        table.compact("--rewrite-all")

    run(table, "erase")
    run(table, "expire", "--older-than", "0s")

    assert run(table, "erase")["erasure"]["state"] == "erased"
    assert traces_under(table.folder(), SECRET) == set()
    assert table.read() == before


@LAYOUT_CASES
def test_row_retention_keeps_the_newer_rows_as_they_were(lake: Lake, layouts) -> None:
    table = filled(lake, layouts)
    table.delete_positions([1, 101])
    newer = [row for row in table.read() if row["day"] != "2020-01-01"]

    run(table, "expire-rows", "--row-ttl", "30d", "--row-ttl-column", "day")

    assert table.read() == newer
    check_new_files(table)


@LAYOUT_CASES
def test_cold_files_are_recompressed(lake: Lake, layouts) -> None:
    table = filled(lake, layouts, {"write.parquet.compression-codec": "uncompressed"})
    texts = [{"b": f"a long text that compresses well, number {at}"} for at in range(1000)]
    table.insert(numbered(1000, texts, "v"), layouts={"v": OBJECT})
    before = table.read()

    run(table, "recompress", "--cold-after", "0s", "--cold-codec", "zstd")

    assert table.read() == before
    check_new_files(table)


def test_equality_deletes_on_other_columns_are_converted(lake: Lake) -> None:
    table = filled(lake, MIXED)
    table.delete_keys([{"id": 1}, {"id": 201}])
    files, before = table.data(), table.read()
    options = ("--convert-equality-deletes", "true", "--equality-delete-file-threshold", 1)

    table.compact(*options, *WELL_SIZED, "--target-file-size-bytes", "64KiB")

    assert table.read() == before
    assert table.data() == files
    assert {file.format for file in table.deletes()} == {"puffin"}


def test_merged_manifests_and_an_undo_keep_the_bounds_that_java_wrote(lake: Lake) -> None:
    table = filled(lake, MIXED)
    entries = {file.location: file.metric("lower_bounds") for file in table.data_files()}
    assert any(4 in bounds for bounds in entries.values())

    assert run(table, "manifests")["status"] == "done"
    assert faults(table) == []
    checked(table, table.compact)
    checked_undo(table, lambda: run(table, "undo"))

    assert {file.location: file.metric("lower_bounds") for file in table.data_files()} == entries


def test_inspection_statistics_and_a_whole_run_of_maintenance(lake: Lake) -> None:
    table = filled(lake, MIXED * 2)
    orphan = stray(table.folder() / "data" / "stray.parquet")
    before, inputs = table.read(), table.data_files()
    assert "unsupported" not in str(run(table, "inspect"))

    report = run(table, "maintain", "--statistics", "true")

    assert "unsupported" not in str(report)
    check_new_files(table)
    counts = stored_counts(table)
    assert (counts["id"], counts["day"]) == (len(before), 2)
    run(table, "expire", "--older-than", "0s")
    run(table, "orphans")
    assert not any(path.exists() for path in [orphan, *(file.path for file in inputs)])
    assert table.read() == before
