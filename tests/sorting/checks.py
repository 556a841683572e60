"""What must hold after a sort or a z-order, read from the files themselves."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tests.sorting.orders import PRESENT, By, keys, spell
from tests.sorting.tables import cut
from tests.support.cli import Outcome
from tests.support.java.checks import assert_same_rows
from tests.support.manifests import Entry
from tests.support.warehouse import Table

DEBUG = {"ICEPRESS_LOG": "icepress=debug"}
PASS_LINE = re.compile(r"sorted (\d+) rows: (\d+) runs spilled, (\d+) inputs merged as they were")
BY_K = [By("k")]


@dataclass(frozen=True)
class Pass:
    rows: int
    spilled: int
    merged: int


@dataclass(frozen=True)
class Result:
    report: dict[str, Any]
    passes: list[Pass]


def cluster(table: Table, *options: object) -> Result:
    """Compacts a table that has no deletes, and checks that it holds the same rows afterwards."""
    before, spills = read(table.data_files()), table.warehouse.root / "spills"
    spills.mkdir(exist_ok=True)
    environment = {**DEBUG, "TMPDIR": str(spills)}

    outcome = table.warehouse.icepress("compact", table.name, *options, env=environment)

    report, after = outcome.report, table.data_files()
    assert report["status"] == "committed", outcome
    assert report["failures"] == []
    assert report["files_after"] == len(after)
    check_same_rows(read(after), before)
    assert list(spills.iterdir()) == []
    return Result(report, passes(outcome))


def passes(outcome: Outcome) -> list[Pass]:
    """The sorted passes of a command that ran with `DEBUG`."""
    return [Pass(*map(int, line)) for line in PASS_LINE.findall(outcome.stderr)]


def sort(table: Table, order: Sequence[By], *options: object) -> Result:
    result = cluster(table, "--sort-order", spell(order), *options)
    check_sorted(table.data_files(), order)
    return result


def read(files: Iterable[Entry]) -> pa.Table:
    """The rows as stored, in one schema whoever wrote them."""
    parts = [pq.ParquetFile(file.path).read() for file in files]
    return pa.concat_tables(part.cast(_plain(parts[0].schema)) for part in parts)


def _plain(fields: Iterable[pa.Field]) -> pa.Schema:
    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(kind):
            return pa.struct(_plain(kind))
        if kind in (pa.large_string(), pa.large_binary()):
            return pa.string() if kind == pa.large_string() else pa.binary()
        return pa.binary(16) if kind == pa.uuid() else kind

    return pa.schema((field.name, plain(field.type)) for field in fields)


def check_same_rows(rows: pa.Table, expected: pa.Table) -> None:
    """Floats must keep their bits, so that a NaN or a zero keeps its sign."""
    rows, expected = rows.select(expected.column_names).sort_by("id"), expected.sort_by("id")
    while any(pa.types.is_struct(field.type) for field in expected.schema):
        rows, expected = rows.flatten(), expected.flatten()
    for name in expected.column_names:
        found, wanted = (bits(table[name].combine_chunks()) for table in (rows, expected))
        if not found.equals(wanted):
            assert_same_rows(found.to_pylist(), wanted.to_pylist())
            assert found.type == wanted.type, name


def bits(column: pa.Array) -> pa.Array:
    if not pa.types.is_floating(column.type):
        return column
    return column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())


def check_sorted(files: Iterable[Entry], order: Sequence[By] = BY_K) -> None:
    """Each partition's files, laid end to end, are in the order into which Python sorts them."""
    partitions = defaultdict(list)
    for file in files:
        partitions[file.spec_id, file.partition].append(keys(read([file]), order))
    assert partitions, "there is no file to check"
    for runs in partitions.values():
        laid = [key for run in sorted(runs, key=lambda run: (run[0], run[-1])) for key in run]
        for position, (key, wanted) in enumerate(zip(laid, sorted(laid), strict=True)):
            assert key == wanted, f"row {position} by {spell(order)}"


def share_opened(files: Sequence[Entry], column: str) -> float:
    """The mean share of the files whose range of values admits that of a row, nulls aside."""
    return _share_admitting([read([file]) for file in files], column)


def share_of_slices(table: Table, column: str, slices: int = 64) -> float:
    """`share_opened` if the table's one file were cut into so many, which takes long to write."""
    (file,) = table.data_files()
    return _share_admitting(cut(read([file]), slices), column)


def _share_admitting(parts: Sequence[pa.Table], column: str) -> float:
    runs = [[key for key in By(column).keys(part) if key[0] == PRESENT] for part in parts]
    ranges = [(min(run), max(run)) for run in runs if run]
    probes = [key for run in runs for key in run[::7]]
    return mean(sum(low <= key <= high for low, high in ranges) for key in probes) / len(parts)


def ours(table: Table) -> list[Entry]:
    return [file for file in table.data_files() if file.path.name.startswith("icepress-")]


def claims(table: Table) -> set[int]:
    """The sort orders that the live files claim. 0 is none."""
    return {file.file.get("sort_order_id") or 0 for file in table.data_files()}


def skipped(report: dict[str, Any]) -> dict[str, int]:
    """The number of files for each reason."""
    return {item["reason"]: item["files"] for item in report["skipped"]}
