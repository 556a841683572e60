"""A folder with a SQLite catalog, which icepress, PyIceberg, Spark and DuckDB all open."""

import gzip
import itertools
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table as PyIcebergTable
from pyspark.sql import DataFrame, SparkSession
from sqlalchemy import event

from tests.support import duck, spark
from tests.support.cli import Icepress
from tests.support.manifests import DATA, DELETED, Entry, entries_of, read_avro
from tests.support.paths import local_path
from tests.support.rows import Row, rows_of

READERS = ("pyiceberg", "duckdb", "spark")
NO_SYNC = "PRAGMA synchronous = OFF"

_numbers = itertools.count()


class Warehouse:
    """Holds one namespace, `db`. Spark starts only if `spark` or `sql` is used."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / "warehouse"
        self.folder.mkdir(parents=True)
        self.database = root / "catalog.db"
        self.uri = f"sqlite:///{self.database}"
        # Spark keeps a catalog for good under its name, so no two warehouses share one.
        self.name = f"w{next(_numbers)}"
        self.database.write_bytes(_empty_catalog())
        self.query("UPDATE iceberg_namespace_properties SET catalog_name = ?", self.name)
        self.icepress = Icepress(root / "home", "--catalog", self.uri, "--json")

    @cached_property
    def catalog(self) -> SqlCatalog:
        """PyIceberg's view of it."""
        catalog = SqlCatalog(self.name, uri=self.uri, warehouse=f"file://{self.folder}")
        event.listen(catalog.engine, "checkout", lambda opened, *_: opened.execute(NO_SYNC))
        return catalog

    @property
    def spark(self) -> SparkSession:
        return spark.use_catalog(self.name, str(self.database), f"file://{self.folder}")

    def sql(self, statement: str) -> DataFrame:
        """Runs Spark SQL, in which `db.name` is a table of this warehouse."""
        return self.spark.sql(statement)

    def table(self, name: str = "db.t") -> "Table":
        return Table(self, name)

    def create(self, schema: Any, name: str = "db.t", **options: Any) -> "Table":
        """Makes a table with PyIceberg, which also takes the options."""
        self.catalog.create_table(name, schema, **options)
        return self.table(name)

    def register(self, name: str, metadata_location: str) -> "Table":
        """Adds a table to the catalog without reading it, so it may be one PyIceberg refuses."""
        self.query(
            "INSERT INTO iceberg_tables"
            " (catalog_name, table_namespace, table_name, metadata_location) VALUES (?, ?, ?, ?)",
            self.name,
            *name.rsplit(".", 1),
            metadata_location,
        )
        return self.table(name)

    def query(self, statement: str, *values: object) -> list[Any]:
        """Runs SQL on the catalog's own database."""
        with closing(sqlite3.connect(self.database)) as connection, connection:
            connection.execute(NO_SYNC)
            return connection.execute(statement, values).fetchall()

    def files(self) -> set[Path]:
        """Every file under the warehouse folder, but for the checksums that Spark leaves."""
        return {path for path in self.folder.rglob("*") if path.is_file() and path.suffix != ".crc"}

    def close(self) -> None:
        if "catalog" in vars(self):
            self.catalog.close()


@cache
def _empty_catalog() -> bytes:
    with TemporaryDirectory() as folder:
        database = Path(folder, "catalog.db")
        catalog = SqlCatalog("empty", uri=f"sqlite:///{database}")
        catalog.create_namespace("db")
        catalog.close()
        return database.read_bytes()


class Table:
    """A table's name in a warehouse. Nothing is cached: every call sees the newest commit."""

    def __init__(self, warehouse: Warehouse, name: str) -> None:
        self.warehouse = warehouse
        self.name = name

    def compact(self, *options: object, expect: int | None = 0) -> dict[str, Any]:
        """Runs `icepress compact` and returns its report."""
        return self.warehouse.icepress("compact", self.name, *options, expect=expect).report

    def pyiceberg(self) -> PyIcebergTable:
        return self.warehouse.catalog.load_table(self.name)

    def append(self, *batches: pa.Table) -> None:
        """Commits each batch with PyIceberg, as one file per partition."""
        table = self.pyiceberg()
        for batch in batches:
            table.append(batch)

    def set_properties(self, properties: dict[str, str]) -> None:
        self.pyiceberg().transaction().set_properties(properties).commit_transaction()

    def rows(self, reader: str = "pyiceberg", where: str = "true", select: str = "*") -> list[Row]:
        """What one of `READERS` sees. PyIceberg takes only column names in `select`."""
        return rows_of(self.arrow(reader, where, select))

    def arrow(self, reader: str = "pyiceberg", where: str = "true", select: str = "*") -> pa.Table:
        match reader:
            case "pyiceberg":
                fields = tuple(name.strip() for name in select.split(","))
                return self.pyiceberg().scan(where, fields).to_arrow()
            case "duckdb":
                query = f"SELECT {select} FROM iceberg_scan(?) WHERE {where}"
                metadata = str(local_path(self.metadata_location()))
                return duck.iceberg_reader().execute(query, [metadata]).to_arrow_table()
            case "spark":
                query = f"SELECT {select} FROM {self.name} WHERE {where}"
                return self.warehouse.sql(query).toArrow()
        raise ValueError(f"{reader} is not one of {READERS}")

    def metadata_location(self) -> str:
        ((location,),) = self.warehouse.query(
            "SELECT metadata_location FROM iceberg_tables"
            " WHERE table_namespace || '.' || table_name = ?",
            self.name,
        )
        return str(location)

    def metadata(self) -> dict[str, Any]:
        """The current metadata file, as plain JSON."""
        content = local_path(self.metadata_location()).read_bytes()
        return dict(json.loads(gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content))

    @contextmanager
    def edit_metadata(self) -> Iterator[dict[str, Any]]:
        """Commits whatever the caller makes of the JSON, for states that no engine here writes."""
        metadata, old = self.metadata(), self.metadata_location()
        yield metadata
        folder, name = old.rsplit("/", 1)
        version = name.split("-")[0]
        new = f"{folder}/{int(version) + 1 if version.isdigit() else 0:05}-{uuid4()}.metadata.json"
        local_path(new).write_text(json.dumps(metadata))
        self.warehouse.query(
            "UPDATE iceberg_tables SET metadata_location = ? WHERE metadata_location = ?", new, old
        )

    def folder(self) -> Path:
        return local_path(self.metadata()["location"])

    def snapshots(self) -> list[dict[str, Any]]:
        return list(self.metadata().get("snapshots", []))

    def snapshot(self) -> dict[str, Any]:
        """The current snapshot."""
        metadata = self.metadata()
        by_id = {snapshot["snapshot-id"]: snapshot for snapshot in metadata["snapshots"]}
        return dict(by_id[metadata["current-snapshot-id"]])

    def manifests(self) -> list[dict[str, Any]]:
        """The records of the current manifest list."""
        return read_avro(self.snapshot()["manifest-list"])

    def entries(self) -> list[Entry]:
        """Every entry of the current snapshot, those of removed files included."""
        return [entry for manifest in self.manifests() for entry in entries_of(manifest)]

    def data_files(self) -> list[Entry]:
        return [e for e in self.entries() if e.status != DELETED and e.content == DATA]

    def delete_files(self) -> list[Entry]:
        return [e for e in self.entries() if e.status != DELETED and e.content != DATA]
