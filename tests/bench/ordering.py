"""How the rows of Parquet files lie, judged a batch at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

SLICES = 64


def is_sorted(files: Sequence[Path], columns: Sequence[str]) -> bool:
    """Whether the files can be laid end to end in ascending order. The columns hold no nulls."""
    last: tuple[Any, ...] = ()
    for file in sorted(files, key=lambda file: _row(next(_batches(file, columns, 1)), 0)):
        for batch in _batches(file, columns, 1 << 20):
            if _row(batch, 0) < last or _descends(batch):
                return False
            last = _row(batch, batch.num_rows - 1)
    return True


def shares_opened(files: Sequence[Path], columns: Sequence[str]) -> list[float]:
    """For each column, the mean share of 64 equal slices whose bounds admit a stored value."""
    rows = sum(pq.read_metadata(file).num_rows for file in files)
    bounds: dict[str, list[tuple[Any, Any]]] = {name: [] for name in columns}
    probes: dict[str, list[Any]] = {name: [] for name in columns}
    for file in files:
        for batch in _batches(file, columns, -(-rows // SLICES)):
            for name, values in zip(columns, batch.columns, strict=True):
                bounds[name].append((pc.min(values).as_py(), pc.max(values).as_py()))
                probes[name] += values[:: max(len(values) // 16, 1)].to_pylist()
    return [
        mean(low <= probe <= high for probe in probes[name] for low, high in bounds[name])
        for name in columns
    ]


def _batches(file: Path, columns: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
    for batch in pq.ParquetFile(file).iter_batches(rows, columns=columns):
        yield batch.select(columns)


def _row(batch: pa.RecordBatch, position: int) -> tuple[Any, ...]:
    return tuple(values[position].as_py() for values in batch.columns)


def _descends(batch: pa.RecordBatch) -> bool:
    """Whether any row is below the one before it."""
    below = pa.scalar(False)
    for values in reversed(batch.columns):
        this, before = values[1:], values[:-1]
        below = pc.or_(pc.less(this, before), pc.and_(pc.equal(this, before), below))
    return bool(pc.any(below).as_py())
