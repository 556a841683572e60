"""How many files range filters must open after a rewrite, by the bounds in its manifests."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import mean

from tests.bench.compaction import rewritten
from tests.bench.dataset import in_new_catalog
from tests.bench.engines import Engine
from tests.bench.measure import Figures
from tests.bench.skewed_data import KEYS, Filter
from tests.bench.workload import Workload
from tests.support.warehouse import Table

FILES_OPENED = "Files that a filter opens"
# An engine could open fewer files just by writing fewer, but not a smaller share of the rows.
ROWS_OPENED = "Share of the rows in those files"
OUTPUT_FILES_WANTED = 100
# These make Spark write about as many files as icepress, and of even size.
SPARK_OPTIONS = {
    # Spark counts its files by the input's size, of which the output is about this share.
    "compression-factor": "0.9",
    # It overestimates a small file that is still open, and would end each task with a sliver.
    "max-file-size-bytes": str(2**30),
}


@dataclass(frozen=True)
class _File:
    rows: int
    bounds: Mapping[str, tuple[int, int]]

    def may_match(self, condition: Filter) -> bool:
        for key, (first, last) in condition.items():
            least, greatest = self.bounds[key]
            if greatest < first or last < least:
                return False
        return True


def count_opened_files(engine: Engine, workload: Workload, scale: float) -> Figures:
    """Has the engine rewrite the table into many files. Every figure is a mean over filters."""
    source = workload.dataset.load(scale)
    with in_new_catalog(source.metadata_file) as table:
        target_bytes = sum(file.size for file in table.data_files()) // OUTPUT_FILES_WANTED
    into_many_files = replace(
        workload,
        options=("--rewrite-all",),
        spark_options=SPARK_OPTIONS,
        properties={"write.target-file-size-bytes": str(target_bytes)},
    )

    with rewritten(engine, into_many_files, scale) as rewrite:
        files = list(_files(rewrite.table))
        figures = dict(rewrite.figures)

    all_filters = []
    for kind, filters in source.facts["filters"].items():
        figures[f"Files that a filter on {kind} opens"] = _mean_files(files, filters)
        all_filters += filters
    figures[FILES_OPENED] = _mean_files(files, all_filters)
    figures[ROWS_OPENED] = _mean_rows(files, all_filters) / sum(file.rows for file in files)
    return figures


def _files(table: Table) -> Iterator[_File]:
    schema = table.pyiceberg().schema()
    for entry in table.data_files():
        lower, upper = entry.metric("lower_bounds"), entry.metric("upper_bounds")
        bounds = {}
        for key in KEYS:
            field_id = schema.find_field(key).field_id
            bounds[key] = (_long(lower[field_id]), _long(upper[field_id]))
        yield _File(entry.records, bounds)


def _long(bound: bytes) -> int:
    return int(struct.unpack("<q", bound)[0])


def _mean_files(files: Sequence[_File], filters: Sequence[Filter]) -> float:
    return mean(len(_opened(files, condition)) for condition in filters)


def _mean_rows(files: Sequence[_File], filters: Sequence[Filter]) -> float:
    return mean(sum(file.rows for file in _opened(files, condition)) for condition in filters)


def _opened(files: Sequence[_File], condition: Filter) -> list[_File]:
    return [file for file in files if file.may_match(condition)]
