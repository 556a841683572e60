"""Tables to compact. Each one's `rows` fact is the fingerprint that compaction must keep."""

import random
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.bench.dataset import Dataset, Generated, in_new_catalog
from tests.bench.fingerprint import fingerprint, table_fingerprint, table_scan
from tests.bench.measure import require
from tests.bench.table_writer import Record, TableWriter, file_record
from tests.support import duck
from tests.support.manifests import EQUALITY_DELETES, POSITION_DELETES
from tests.support.paths import local_path
from tests.support.warehouse import Warehouse


def _lineitem(folder: Path, scale: float) -> Generated:
    """One append for each 10,000 rows or so."""
    return appended(folder, _lineitem_batches(scale))


def appended(folder: Path, batches: Iterator[pa.Table], partition: str | None = None) -> Generated:
    """A table to which PyIceberg, at its default settings, appends each batch."""
    with closing(Warehouse(folder)) as warehouse:
        first = next(batches)
        table = warehouse.create(first.schema)
        if partition:
            table.pyiceberg().update_spec().add_identity(partition).commit()
        # PyIceberg copies the whole history some twenty times for each append, which would take
        # minutes. So the history is kept aside, and put back at the end.
        history: dict[str, list[Record]] = {"snapshots": [], "snapshot-log": []}
        for batch in chain([first], batches):
            table.append(batch)
            with table.edit_metadata() as metadata:
                metadata["metadata-log"] = []
                for name, items in history.items():
                    metadata[name] = metadata[name][-1:]
                    items.extend(metadata[name])
        with table.edit_metadata() as metadata:
            metadata.update(history)
        metadata_file = local_path(table.metadata_location())
    return Generated(metadata_file, {"rows": table_fingerprint(metadata_file)})


def _lineitem_batches(scale: float) -> Iterator[pa.Table]:
    parts = max(round(600 * scale), 5)
    with tempfile.TemporaryDirectory() as folder:
        generator = [str(Path(sys.executable).with_name("tpchgen-cli")), "parquet", "--quiet"]
        options = [f"--scale-factor={scale}", f"--parts={parts}", f"--output-dir={folder}"]
        subprocess.run([*generator, "--tables=lineitem", *options], check=True)
        for part in range(1, parts + 1):
            batch = pq.read_table(Path(folder, "lineitem", f"lineitem.{part}.parquet"))
            yield batch.cast(pa.schema(map(_plain_field, batch.schema)))


def _plain_field(field: pa.Field) -> pa.Field:
    kind = pa.string() if field.type == pa.string_view() else field.type
    return pa.field(field.name, kind, field.nullable)


PATH_ID, POSITION_ID = 2147483546, 2147483545
POSITIONS = pa.schema(
    [
        pa.field("file_path", pa.string(), False, {"PARQUET:field_id": str(PATH_ID)}),
        pa.field("pos", pa.int64(), False, {"PARQUET:field_id": str(POSITION_ID)}),
    ]
)


def _lineitem_with_position_deletes(folder: Path, scale: float) -> Generated:
    """A random 2% of each file's rows are deleted, in one delete file for each, as Spark does."""
    clean = LINEITEM.load(scale)
    with in_new_catalog(clean.metadata_file) as table:
        files, manifests = table.data_files(), table.manifests()
        writer = TableWriter(folder, table.metadata())
    rng, deletes = random.Random(0), []
    for number, file in enumerate(files):
        positions = sorted(rng.sample(range(file.records), file.records // 50))
        path = folder / "data" / f"{number}-deletes.parquet"
        rows = pa.table([[file.location] * len(positions), positions], schema=POSITIONS)
        pq.write_table(rows, path, compression="zstd")
        bounds = (PATH_ID, file.location.encode(), file.location.encode())
        deletes.append(file_record(path, len(positions), POSITION_DELETES, bounds))
    writer.commit("delete", [writer.write_manifest(deletes), *manifests])
    metadata_file = writer.finish()
    kept = table_fingerprint(metadata_file)
    deleted = sum(file["record_count"] for file in deletes)
    require(kept[0] == clean.facts["rows"][0] - deleted, "DuckDB did not apply the deletes")
    return Generated(metadata_file, {"rows": kept})


def _lineitem_with_equality_deletes(folder: Path, scale: float) -> Generated:
    """2% of the orders are deleted by key, in ten commits that each span the table."""
    clean = LINEITEM.load(scale)
    with in_new_catalog(clean.metadata_file) as table:
        manifests, writer = table.manifests(), TableWriter(folder, table.metadata())
    scan, bucket = table_scan(clean.metadata_file), "hash(l_orderkey) % 500"
    for number in range(10):
        path = folder / "data" / f"{number}-deletes.parquet"
        keys = f"SELECT DISTINCT l_orderkey {scan} WHERE {bucket} = {number} ORDER BY 1"
        _copy(keys, path, ["l_orderkey"])
        written = pq.read_table(path)["l_orderkey"]
        bounds = _id_bounds(written[0].as_py(), written[-1].as_py())
        file = file_record(path, len(written), EQUALITY_DELETES, bounds, equality_ids=[1])
        manifests.append(writer.write_manifest([file]))
        writer.commit("delete", manifests)
    return Generated(writer.finish(), {"rows": fingerprint(f"{scan} WHERE {bucket} >= 10")})


def linked_lineitem(copies: int, uri: str | None, folder: Path, scale: float) -> Generated:
    """Lineitem's files under `copies` names each, 100 to a commit, to be read at `uri`."""
    source = LINEITEM.load(scale)
    with in_new_catalog(source.metadata_file) as table:
        entries = sorted(table.data_files(), key=lambda entry: entry.sequence_number)
        writer = TableWriter.like(folder, table.metadata())
    writer.uri = uri or writer.uri
    files, manifests = [], []
    for number, entry in enumerate(entries * copies):
        path = folder / "data" / f"{number:05}-{entry.path.name}"
        path.hardlink_to(entry.path)
        files.append(entry.file | {"file_path": writer.location(path)})
    for first in range(0, len(files), 100):
        manifests.append(writer.write_manifest(files[first : first + 100]))
        writer.commit("append", manifests)
    return Generated(writer.finish(), {"rows": [part * copies for part in source.facts["rows"]]})


# 20 bytes that do not compress, so 100 million rows take a little over 2 GB.
KEYED_COLUMNS = {"id": "long", "a": "long", "b": "long", "c": "int"}
KEYED_ROW = (
    "id, (hash(id, 1) >> 1)::BIGINT a, (hash(id + 1) >> 1)::BIGINT b, (hash(-id) >> 33)::INT c"
)
KEYED_ROWS, KEYED_FILES, KEY_FILES = 100_000_000, 100, 50
# Multiplying by a prime shuffles the ids, so no key repeats and every delete file spans them all.
SHUFFLE = 2_654_435_761


def _keyed(folder: Path, scale: float) -> Generated:
    writer = TableWriter.create(folder, KEYED_COLUMNS)
    rows, files = max(round(KEYED_ROWS * scale / KEYED_FILES), 1), []
    for first in range(0, rows * KEYED_FILES, rows):
        path = folder / "data" / f"{first}.parquet"
        _copy(f"SELECT {KEYED_ROW} FROM range({first}, {first + rows}) t(id)", path, KEYED_COLUMNS)
        files.append(file_record(path, rows, bounds=_id_bounds(first, first + rows - 1)))
    writer.commit("append", [writer.write_manifest(files)])
    metadata_file = writer.finish()
    return Generated(metadata_file, {"rows": table_fingerprint(metadata_file)})


def _keyed_with_equality_deletes(share: float, folder: Path, scale: float) -> Generated:
    """`share` of the rows are deleted by key, in 50 commits."""
    clean = KEYED.load(scale)
    with in_new_catalog(clean.metadata_file) as table:
        manifests, writer = table.manifests(), TableWriter(folder, table.metadata())
    rows, digest = clean.facts["rows"]
    keys = max(round(rows * share / KEY_FILES), 1)

    def ids(first: int, count: int) -> str:
        return f"SELECT n * {SHUFFLE} % {rows} AS id FROM range({first}, {first + count}) t(n)"

    for first in range(0, keys * KEY_FILES, keys):
        path = folder / "data" / f"{first}-deletes.parquet"
        _copy(ids(first, keys), path, ["id"])
        file = file_record(path, keys, EQUALITY_DELETES, _id_bounds(0, rows - 1), equality_ids=[1])
        manifests.append(writer.write_manifest([file]))
        writer.commit("delete", manifests)
    deleted = fingerprint(f"SELECT {KEYED_ROW} FROM ({ids(0, keys * KEY_FILES)})")
    return Generated(writer.finish(), {"rows": [rows - deleted[0], digest - deleted[1]]})


# 100 bytes a row, once compressed. Hashes cost little to make, and no file's keys are in order.
SHUFFLED_NUMBERS = ("key", *(f"n{number}" for number in range(9)))
SHUFFLED_COLUMNS = {"id": "long", **dict.fromkeys(SHUFFLED_NUMBERS, "long"), "text": "string"}
SHUFFLED_ROWS, SHUFFLED_FILES = 40_000_000, 100


def _shuffled(folder: Path, scale: float) -> Generated:
    numbers = (
        f"(hash(id * 16 + {salt}) >> 1)::BIGINT AS {name}"
        for salt, name in enumerate(SHUFFLED_NUMBERS)
    )
    row = f"id, {', '.join(numbers)}, hex(hash(id * 16 + 14)) || hex(hash(id * 16 + 15)) AS text"
    key_bounds = (2, struct.pack("<q", 0), struct.pack("<q", 2**63 - 1))
    writer = TableWriter.create(folder, SHUFFLED_COLUMNS)
    rows, files = max(round(SHUFFLED_ROWS * scale / SHUFFLED_FILES), 1), []
    for first in range(0, rows * SHUFFLED_FILES, rows):
        path = folder / "data" / f"{first}.parquet"
        _copy(f"SELECT {row} FROM range({first}, {first + rows}) t(id)", path, SHUFFLED_COLUMNS)
        files.append(file_record(path, rows, bounds=key_bounds))
    writer.commit("append", [writer.write_manifest(files)])
    metadata_file = writer.finish()
    return Generated(metadata_file, {"rows": table_fingerprint(metadata_file)})


def _id_bounds(least: int, greatest: int) -> tuple[int, bytes, bytes]:
    return 1, struct.pack("<q", least), struct.pack("<q", greatest)


def _copy(query: str, path: Path, columns: Iterable[str]) -> None:
    ids = {name: number for number, name in enumerate(columns, start=1)}
    options = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, FIELD_IDS {ids}"
    duck.iceberg_reader().execute(f"COPY ({query}) TO ? ({options})", [str(path)])


LINEITEM = Dataset("lineitem", _lineitem)
LINEITEM_WITH_DELETES = Dataset("lineitem-position-deletes", _lineitem_with_position_deletes)
LINEITEM_WITH_DELETED_KEYS = Dataset("lineitem-equality-deletes", _lineitem_with_equality_deletes)
LINEITEM_TEN_TIMES = Dataset("lineitem-ten-times", partial(linked_lineitem, 10, None))
SHUFFLED = Dataset("shuffled", _shuffled)
KEYED = Dataset("keyed", _keyed)
FEW_KEYS_DELETED = Dataset("keyed-few-deletes", partial(_keyed_with_equality_deletes, 0.05))
MANY_KEYS_DELETED = Dataset("keyed-many-deletes", partial(_keyed_with_equality_deletes, 0.5))
