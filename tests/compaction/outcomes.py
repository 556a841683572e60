"""The two sound ends for an unusual file: it is rewritten to Java's rows, or it is left alone."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.java.checks import assert_same_rows
from tests.support.java.tables import JavaTable, Row
from tests.support.paths import local_path

# Bin-packing may copy or merge pages, while a sort decodes every row.
WAYS = (
    ("--rewrite-all",),
    ("--rewrite-all", "--verify"),
    ("--rewrite-all", "--verify", "--sort-order", "id"),
)


@contextmanager
def undone(table: JavaTable) -> Iterator[None]:
    """At the end, the catalog forgets the commits that were made inside."""
    location = table.metadata_location()
    yield
    table.warehouse.query("UPDATE iceberg_tables SET metadata_location = ?", location)


def without_paths(message: str) -> str:
    """A test's folder is named after the test, so a path could hold any word that it looks for."""
    return re.sub(r"\S*/\S*", "", message)


def ids_where(table: JavaTable, column: str, value: Any) -> list[int]:
    """What Java finds under the filter `column = value`, or `column IS NULL` for None."""
    expressions = table.lake.iceberg.expressions.Expressions
    wanted = expressions.isNull(column) if value is None else expressions.equal(column, value)
    return sorted(json.loads(table.reader().idsWhere(wanted)))


def check_rewritten(
    table: JavaTable,
    expected: list[Row],
    *options: object,
    filters: Sequence[tuple[str, Any]] = (),
) -> None:
    """Each way of compacting replaces every file, and Java then reads `expected`.

    Each of `filters` is a column and a value, which must find the same rows as before.
    """
    found = [ids_where(table, column, value) for column, value in filters]
    for way in WAYS:
        with undone(table):
            report = table.compact(*way, *options)

            assert (report["status"], report["failures"]) == ("committed", []), way
            assert all(file.is_ours for file in table.data()), (way, report["skipped"])
            assert_same_rows(table.read(), expected)
            assert [ids_where(table, column, value) for column, value in filters] == found, way


def check_left_alone(table: JavaTable, path: Path, word: str, **values: Any) -> None:
    """Each way of compacting keeps the file, for a reason that has `word`, and joins its peers.

    The peers are two files that this adds. Their `values` put them in the file's partition.
    """
    (odd,) = table.data()
    assert local_path(odd.location) == path
    content = path.read_bytes()
    table.insert([{"id": 100, **values}], [{"id": 101, **values}])
    for way in WAYS:
        with undone(table):
            report = table.compact(*way)

            assert (report["status"], report["failures"]) == ("committed", []), way
            assert [file for file in table.data() if not file.is_ours] == [odd], way
            assert path.read_bytes() == content
            (skipped,) = (it for it in report["skipped"] if it["reason"] == "cannot_rewrite")
            assert path.name in str(skipped["examples"])
            assert word in without_paths(skipped["detail"]).lower()

            # Java cannot read every such file.
            table.remove_file(odd)
            assert table.ids() == [100, 101]
