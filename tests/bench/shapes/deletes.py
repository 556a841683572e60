"""Deletes a few of a table's rows, by position or by id."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tests.bench.compaction_data import PATH_ID, POSITIONS
from tests.bench.shapes.data_files import DataFile
from tests.bench.shapes.schema import FIELD_ID
from tests.bench.shapes.shape import FIELD_IDS, ID
from tests.bench.table_writer import Record, file_record
from tests.support.manifests import EQUALITY_DELETES, POSITION_DELETES

DELETED_SHARE = 0.02
KEYS = pa.schema([pa.field(ID, pa.int64(), metadata={FIELD_ID: str(FIELD_IDS[ID])})])


class Deletes(StrEnum):
    NONE = "none"
    POSITION = "position"
    EQUALITY = "equality"


@dataclass(frozen=True)
class Deletion:
    records: list[Record]
    """Of the delete files."""
    live_ids: dict[Path, pa.Array]
    """The rows that are left in each data file."""


def write_deletes(deletes: Deletes, files: Sequence[DataFile], rng: Random) -> Deletion:
    match deletes:
        case Deletes.NONE:
            return Deletion([], {file.path: file.ids for file in files})
        case Deletes.POSITION:
            return _by_position(files, rng)
        case Deletes.EQUALITY:
            return _by_id(files, rng)


def _by_position(files: Sequence[DataFile], rng: Random) -> Deletion:
    records = []
    live_ids = {}
    for file in files:
        positions = _some_positions(file, rng)
        location = file.record["file_path"]
        path = file.path.with_name(f"{file.path.stem}-deletes.parquet")
        rows = pa.table([[location] * len(positions), positions], schema=POSITIONS)
        pq.write_table(rows, path, compression="zstd")

        bounds = (PATH_ID, location.encode(), location.encode())
        records.append(file_record(path, len(rows), POSITION_DELETES, bounds))
        live_ids[file.path] = _without(file.ids, file.ids.take(positions))
    return Deletion(records, live_ids)


def _by_id(files: Sequence[DataFile], rng: Random) -> Deletion:
    one_of_each = {file.ids[0].as_py(): file for file in files}
    chosen = [file.ids.take(_some_positions(file, rng)) for file in one_of_each.values()]
    deleted = pa.concat_arrays(chosen)
    path = files[0].path.with_name("deleted-ids.parquet")
    pq.write_table(pa.table([deleted], schema=KEYS), path, compression="zstd")

    record = file_record(path, len(deleted), EQUALITY_DELETES, equality_ids=[FIELD_IDS[ID]])
    return Deletion([record], {file.path: _without(file.ids, deleted) for file in files})


def _some_positions(file: DataFile, rng: Random) -> list[int]:
    rows = len(file.ids)
    count = max(1, round(rows * DELETED_SHARE))
    return sorted(rng.sample(range(rows), count))


def _without(ids: pa.Array, deleted: pa.Array) -> pa.Array:
    return ids.filter(pc.invert(pc.is_in(ids, deleted)))
