"""Iceberg tables in the emulator's Glue and S3, written and read by PyIceberg."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from tests.aws.emulator import REGION, Emulator
from tests.support.rows import Row, rows_of

BUCKET = "lake"
PREFIX = "warehouse"
DATABASE = "db"
SCHEMA = pa.schema([("id", pa.int64()), ("region", pa.string()), ("payload", pa.binary())])


class Lake:
    def __init__(self, emulator: Emulator) -> None:
        self.emulator = emulator
        emulator.client("s3").create_bucket(Bucket=BUCKET)
        self.catalog = GlueCatalog(
            "glue",
            client=emulator.client("glue"),
            **{
                "s3.endpoint": emulator.url,
                "s3.region": REGION,
                "s3.resolve-region": "false",
                "s3.access-key-id": "test",
                "s3.secret-access-key": "test",
            },
        )
        self.catalog.create_namespace(DATABASE)
        self._made = 0

    def table(
        self,
        name: str = "events",
        files: int = 5,
        regions: tuple[str, ...] = (),
        folder: str | None = None,
        properties: dict[str, str] | None = None,
    ) -> "Table":
        """A new table of small files, in place of any of that name.

        With `regions` it is partitioned by them, and has that many files in each.
        """
        with suppress(NoSuchTableError):
            self.catalog.drop_table((DATABASE, name))
        self._made += 1
        folder = folder or f"{PREFIX}/table-{self._made}/"
        created = self.catalog.create_table(
            (DATABASE, name), SCHEMA, f"s3://{BUCKET}/{folder}", properties=properties or {}
        )
        if regions:
            with created.update_spec() as spec:
                spec.add_identity("region")
        table = Table(self, name, folder)
        table.append(files, regions or ("eu",))
        return table


class Table:
    def __init__(self, lake: Lake, name: str, folder: str) -> None:
        self._lake = lake
        self._identifier = (DATABASE, name)
        self.name = f"{DATABASE}.{name}"
        self.folder = folder
        # Every row that was appended: what a reader must still find.
        self.written: list[Row] = []

    def load(self) -> Any:
        return self._lake.catalog.load_table(self._identifier)

    def append(self, files: int = 1, regions: tuple[str, ...] = ("eu",)) -> None:
        with self.load().transaction() as transaction:
            for _ in range(files):
                transaction.append(self._new_rows([b"a", None, b"b"], regions))

    def add_files(
        self, payloads_by_key: dict[str, list[bytes]], root: str = f"s3://{BUCKET}"
    ) -> None:
        """Adds a file under exactly each key, in row groups of 128 rows.

        The manifest spells the bucket as `root`.
        """
        table, s3 = self.load(), self._lake.emulator.client("s3")
        schema = schema_to_pyarrow(table.schema())
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as add:
            for key, payloads in payloads_by_key.items():
                file = io.BytesIO()
                pq.write_table(self._new_rows(payloads).cast(schema), file, row_group_size=128)
                s3.put_object(Bucket=BUCKET, Key=self.folder + key, Body=file.getvalue())
                data_file = DataFile.from_args(
                    content=DataFileContent.DATA,
                    file_path=f"{root}/{self.folder}{key}",
                    file_format=FileFormat.PARQUET,
                    partition=Record(),
                    record_count=len(payloads),
                    file_size_in_bytes=len(file.getvalue()),
                )
                add.append_data_file(data_file)

    def _new_rows(
        self, payloads: list[bytes | None], regions: tuple[str, ...] = ("eu",)
    ) -> pa.Table:
        """Rows with unused ids, which the caller is about to add."""
        pairs = [(region, payload) for region in regions for payload in payloads]
        rows = [(number, *pair) for number, pair in enumerate(pairs, len(self.written))]
        self.written = sorted([*self.written, *rows], key=repr)
        return pa.table(list(map(list, zip(*rows, strict=True))), SCHEMA)

    def overwrite(self) -> None:
        """Leaves the data files so far to the older snapshots alone."""
        self.written = []
        self.load().overwrite(self._new_rows([b"new"]))

    def put(self, *names: str) -> set[str]:
        """Stores objects in the table's folder behind its back, and gives their keys."""
        keys = {self.folder + name for name in names}
        for key in keys:
            self._lake.emulator.client("s3").put_object(Bucket=BUCKET, Key=key, Body=b"stray")
        return keys

    @contextmanager
    def edit_metadata(self) -> Iterator[dict[str, Any]]:
        """For what PyIceberg cannot write."""
        s3 = self._lake.emulator.client("s3")
        file = {"Bucket": BUCKET, "Key": key_of(self.load().metadata_location)}
        metadata = json.load(s3.get_object(**file)["Body"])
        yield metadata
        s3.put_object(**file, Body=json.dumps(metadata))

    def reachable(self) -> set[str]:
        """The keys of the metadata files, and of all that some snapshot needs."""
        table = self.load()
        found = {
            table.metadata_location,
            *(old.metadata_file for old in table.metadata.metadata_log),
        }
        manifests = {m for snapshot in table.snapshots() for m in snapshot.manifests(table.io)}
        found.update(snapshot.manifest_list for snapshot in table.snapshots())
        for manifest in manifests:
            found.add(manifest.manifest_path)
            found.update(e.data_file.file_path for e in manifest.fetch_manifest_entry(table.io))
        return set(map(key_of, found))

    def rows(self) -> list[Row]:
        return rows_of(self.load().scan().to_arrow())

    def files(self) -> list[str]:
        """The keys of the live data files."""
        return sorted(key_of(task.file.file_path) for task in self.load().scan().plan_files())

    def compactions(self) -> int:
        return sum(s.summary.operation.value == "replace" for s in self.load().snapshots())

    def objects(self) -> dict[str, str]:
        return self._lake.emulator.objects(BUCKET, self.folder)

    def glue(self) -> dict[str, Any]:
        database, name = self._identifier
        glue = self._lake.emulator.client("glue")
        return glue.get_table(DatabaseName=database, Name=name)["Table"]

    def assert_compacted(self, files: int = 1) -> None:
        assert self.rows() == self.written
        assert len(self.files()) == files
        assert self.compactions() == 1

    def assert_clean(self) -> None:
        """One snapshot is left, with all that it needs and nothing else."""
        assert len(self.load().snapshots()) == 1
        assert self.objects().keys() == self.reachable()
        assert self.rows() == self.written

    def assert_not_compacted(self) -> None:
        assert self.rows() == self.written
        assert self.compactions() == 0


def key_of(location: str) -> str:
    return location.removeprefix(f"s3://{BUCKET}/")
