"""Tables whose shape or writer differs from lineitem's. Their `rows` fact is their fingerprint."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.bench import spark
from tests.bench.compaction_data import LINEITEM, appended
from tests.bench.dataset import CODEC, Dataset, Generated
from tests.bench.fingerprint import table_fingerprint
from tests.bench.measure import require
from tests.support import duck
from tests.support.paths import local_path
from tests.support.warehouse import Warehouse

MOMENT = "TIMESTAMPTZ '2026-01-01' + to_microseconds(id * 1000 + {jitter})"


def _draw(salt: object, choices: int) -> str:
    """SQL for a repeatable number below `choices`. Other salts give independent numbers."""
    return f"(hash(id * 1024 + {salt}) % {choices})::BIGINT"


def _batches(columns: str, batches: int, rows: int) -> Iterator[pa.Table]:
    with closing(duck.connect()) as connection:
        for first in range(0, batches * rows, rows):
            query = f"SELECT {columns} FROM range({first}, {first + rows}) t(id)"
            yield connection.execute(query).to_arrow_table()


def _tiny_files(folder: Path, scale: float) -> Generated:
    """A stream that commits 40 times, each time with a file for each of 500 shops."""
    shops = max(round(500 * scale), 2)
    columns = f"""
        id, (id % {shops})::INT AS shop, {MOMENT.format(jitter=_draw(0, 1000))} AS sold_at,
        {_draw(1, 1_000_000)} AS customer, ({_draw(2, 50_000)} / 100)::DECIMAL(9, 2) AS amount,
        'product ' || {_draw(3, 200)} AS product, left(md5(id::TEXT), 16) AS receipt"""
    return appended(folder, _batches(columns, 40, shops * 650), partition="shop")


def _wide(folder: Path, scale: float) -> Generated:
    """Counts, sparse ids, prices, categories and dates in turn, in 200 files."""
    kinds = [
        lambda salt: f"{_draw(salt, 100)}::INT",
        lambda salt: f"if({_draw(salt + 512, 10)} = 0, {_draw(salt, 10**9)}, NULL)",
        lambda salt: f"{_draw(salt, 10_000)} / 100",
        lambda salt: f"'category ' || {_draw(salt, 2 + salt)}",
        lambda salt: f"DATE '2025-01-01' + {_draw(salt, 365)}::INT",
    ]
    columns = ["id", *(f"{kinds[n % len(kinds)](n)} AS c{n}" for n in range(1, 200))]
    return appended(folder, _batches(", ".join(columns), max(round(200 * scale), 5), 2000))


def _event_logs(folder: Path, scale: float) -> Generated:
    """Structs, lists and a map, and a message of 200 to 1,200 characters, in 200 files."""
    # Cubing favours low numbers, so some words are far commoner than others.
    word = f"(({_draw('100 + n', 10_000)} / 10000) ** 3 * 5000)::INT"
    columns = f"""
        id, {MOMENT.format(jitter=_draw(0, 1000))} AS logged_at,
        ['debug', 'info', 'info', 'info', 'warn', 'error'][1 + {_draw(1, 6)}] AS level,
        {{
            'user_id': {_draw(2, 100_000)},
            'agent': 'Mozilla/5.0 (X11; Linux x86_64) Browser/' || {_draw(3, 300)},
            'place': if(
                {_draw(4, 5)} = 0,
                NULL,
                {{'country': 'c' || {_draw(5, 60)}, 'zip': {_draw(6, 9999)}}}
            )
        }} AS client,
        ['tag-' || {_draw("10 + n", 50)} FOR n IN range({_draw(7, 5)})] AS tags,
        map_from_entries(
            [('key' || n, 'value-' || {_draw("20 + n", 1000)}) FOR n IN range({_draw(8, 8)})]
        ) AS attributes,
        [
            {{'step': 'step-' || {_draw("30 + n", 40)}, 'micros': {_draw("40 + n", 100_000)}}}
            FOR n IN range({_draw(9, 6)})
        ] AS spans,
        array_to_string(
            [right(hex(hash({word} + 1)), 7) FOR n IN range(25 + {_draw(50, 125)})], ' '
        ) AS message"""
    return appended(folder, _batches(columns, max(round(200 * scale), 5), 2500))


@contextmanager
def _beside_lineitem(folder: Path, scale: float) -> Iterator[Warehouse]:
    """A warehouse in which Spark reads `db.source`, and has made `db.t` like it."""
    with closing(Warehouse(folder)) as warehouse:
        warehouse.register("db.source", f"file://{LINEITEM.load(scale).metadata_file}")
        properties = ", ".join(f"'{name}' = '{value}'" for name, value in CODEC.items())
        spark.opened(warehouse).sql(
            f"CREATE TABLE db.t USING iceberg TBLPROPERTIES ({properties})"
            " AS SELECT * FROM db.source WHERE false"
        )
        yield warehouse


def _written_by_spark(folder: Path, scale: float) -> Generated:
    """Lineitem again, file for file, with the nullable columns that Spark gives a table."""
    with _beside_lineitem(folder, scale) as warehouse:
        session = spark.opened(warehouse)
        # Opening a file counts as a whole split, so each has a task of its own.
        source = session.read.options(**{"split-size": 2**27, "file-open-cost": 2**27})
        source.table("db.source").writeTo("db.t").append()
        return _generated(warehouse)


def _healthy(folder: Path, scale: float) -> Generated:
    """Three files from Spark, each one row group with another two thirds of lineitem."""
    with _beside_lineitem(folder, scale) as warehouse:
        for third in range(3):
            rows = spark.opened(warehouse).table("db.source").where(f"l_orderkey % 3 != {third}")
            rows.coalesce(1).writeTo("db.t").append()
        for file in warehouse.table("db.t").data_files():
            groups = pq.read_metadata(file.path).num_row_groups
            require(groups == 1 or scale > 1, f"Spark wrote a file of {groups} row groups")
        return _generated(warehouse)


def _generated(warehouse: Warehouse) -> Generated:
    metadata_file = local_path(warehouse.table("db.t").metadata_location())
    return Generated(metadata_file, {"rows": table_fingerprint(metadata_file)})


TINY_FILES = Dataset("tiny-files", _tiny_files)
WIDE = Dataset("wide", _wide)
EVENT_LOGS = Dataset("event-logs", _event_logs)
WRITTEN_BY_SPARK = Dataset("written-by-spark", _written_by_spark)
HEALTHY = Dataset("healthy", _healthy)
