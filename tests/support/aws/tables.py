"""Iceberg tables in the emulator's Glue and S3, written and read by PyIceberg."""

import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.io.pyarrow import _dataframe_to_data_files, schema_to_pyarrow
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.table.snapshots import (
    Operation,
    Snapshot,
    SnapshotSummaryCollector,
    Summary,
    update_snapshot_summaries,
)
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate, TableUpdate
from pyiceberg.typedef import Record

from tests.support.aws.emulator import Emulator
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
            **{"py-io-impl": "tests.support.aws.file_io.WholeFileIO", "s3.endpoint": emulator.url},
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
        database: str = DATABASE,
    ) -> "Table":
        """A new table of small files, in place of any of that name.

        With `regions` it is partitioned by them, and has that many files in each.
        """
        if database != DATABASE:
            self.catalog.create_namespace_if_not_exists(database)
        with suppress(NoSuchTableError):
            self.catalog.drop_table((database, name))
        self._made += 1
        folder = folder or f"{PREFIX}/table-{self._made}/"
        created = self.catalog.create_table(
            (database, name), SCHEMA, f"s3://{BUCKET}/{folder}", properties=properties or {}
        )
        if regions:
            with created.update_spec() as spec:
                spec.add_identity("region")
        table = Table(self, name, folder, database)
        table.append(files, regions or ("eu",))
        return table

    def drop_tables(self) -> None:
        glue = self.emulator.client("glue")
        for database in (item["Name"] for item in glue.get_databases()["DatabaseList"]):
            for table in glue.get_tables(DatabaseName=database)["TableList"]:
                glue.delete_table(DatabaseName=database, Name=table["Name"])


class TableHost(Protocol):
    """What a `Table` needs of the place that holds it."""

    @property
    def catalog(self) -> Catalog: ...

    @property
    def emulator(self) -> Emulator: ...


class Table:
    def __init__(self, lake: TableHost, name: str, folder: str, database: str = DATABASE) -> None:
        self._lake = lake
        self._identifier = (database, name)
        self.name = f"{database}.{name}"
        self.folder = folder
        # Every row that was appended: what a reader must still find.
        self.written: list[Row] = []

    def load(self) -> Any:
        return self._lake.catalog.load_table(self._identifier)

    def drop(self) -> None:
        self._lake.catalog.drop_table(self._identifier)

    def lose_a_file(self) -> Callable[[], object]:
        """Deletes a live data file behind the table's back, and gives the way to put it back."""
        return self._lose(self.files()[0])

    def lose_a_manifest(self) -> Callable[[], object]:
        """Deletes a live manifest, so that no run can plan, and gives the way to put it back."""
        table = self.load()
        return self._lose(key_of(table.current_snapshot().manifests(table.io)[0].manifest_path))

    def _lose(self, key: str) -> Callable[[], object]:
        s3, file = self._lake.emulator.client("s3"), {"Bucket": BUCKET, "Key": key}
        content = s3.get_object(**file)["Body"].read()
        s3.delete_object(**file)
        return lambda: s3.put_object(**file, Body=content)

    def append(self, files: int = 1, regions: tuple[str, ...] = ("eu",)) -> None:
        """One snapshot for each of `files`, all in one update of Glue.

        PyIceberg's own transaction would copy the whole metadata dozens of times for each.
        """
        table = self.load()
        parent = table.current_snapshot()
        updates: list[TableUpdate] = []
        manifests = list(parent.manifests(table.io)) if parent else []
        for number in range(files):
            rows = self._new_rows([b"a", None, b"b"], regions)
            sequence_number = table.metadata.last_sequence_number + number + 1
            parent = _write_snapshot(table, rows, sequence_number, parent, manifests)
            head = SetSnapshotRefUpdate.model_validate(
                {"ref-name": "main", "type": "branch", "snapshot-id": parent.snapshot_id}
            )
            updates += [AddSnapshotUpdate(snapshot=parent), head]
        if updates:
            self._lake.catalog.commit_table(table, (), tuple(updates))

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
        self, payloads: Sequence[bytes | None], regions: tuple[str, ...] = ("eu",)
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
            *(entry.statistics_path for entry in table.metadata.statistics),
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
        return dict(glue.get_table(DatabaseName=database, Name=name)["Table"])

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


def _write_snapshot(
    table: Any,
    rows: pa.Table,
    sequence_number: int,
    parent: Snapshot | None,
    manifests: list[ManifestFile],
) -> Snapshot:
    """Writes the files of an append, and adds its manifest to the parent's `manifests`."""
    version, snapshot_id = table.format_version, table.metadata.new_snapshot_id()
    parent_id = parent.snapshot_id if parent else None
    added = SnapshotSummaryCollector()
    locate = table.location_provider().new_metadata_location
    manifest = table.io.new_output(locate(f"{uuid4()}-m0.avro"))
    with write_manifest(
        version, table.spec(), table.schema(), manifest, snapshot_id, "deflate"
    ) as out:
        for file in _dataframe_to_data_files(table.metadata, rows, table.io):
            added.add_file(file, table.schema(), table.spec())
            out.add(ManifestEntry.from_args(snapshot_id=snapshot_id, data_file=file))
    manifests.insert(0, out.to_manifest_file())
    listing = table.io.new_output(locate(f"snap-{snapshot_id}-0-{uuid4()}.avro"))
    with write_manifest_list(
        version, listing, snapshot_id, parent_id, sequence_number, "deflate"
    ) as list_writer:
        list_writer.add_manifests(manifests)
    # The lists of later snapshots must state what this one's was to fill in.
    manifests[0].sequence_number = manifests[0].min_sequence_number = sequence_number
    summary = Summary(Operation.APPEND, **added.build())
    return Snapshot.model_validate(
        {
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": parent_id,
            "sequence-number": sequence_number,
            "manifest-list": listing.location,
            "summary": update_snapshot_summaries(summary, parent.summary if parent else None),
            "schema-id": table.metadata.current_schema_id,
        }
    )


def key_of(location: str) -> str:
    return location.removeprefix(f"s3://{BUCKET}/")
