"""Tables that Iceberg Java writes and reads. A row is a dict, as programs/Json.java spells it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from py4j.java_gateway import JavaGateway

from tests.support.java.schemas import to_json
from tests.support.warehouse import Table, Warehouse

Row = dict[str, Any]
# A column's name for identity, or a transform with its arguments: ("bucket", "id", 4).
PartitionField = str | tuple[Any, ...]

COLUMNS = {"id": "long!", "region": "string", "name": "string"}


def rows(ids: Iterable[int], region: str | None = "east", **others: Any) -> list[Row]:
    """Rows for `COLUMNS`."""
    return [{"id": id_, "region": region, "name": f"name {id_}", **others} for id_ in ids]


@dataclass(frozen=True)
class File:
    """A live data or delete file, as Java sees it."""

    kind: str
    location: str
    format: str
    spec_id: int
    partition: str
    records: int
    size: int
    sequence_number: int
    file_sequence_number: int
    target: str | None = None
    """The one data file that a position delete file or a vector applies to."""

    @property
    def is_ours(self) -> bool:
        # The object storage layout may put part of a hash ahead of the name.
        return "icepress-" in self.location.rsplit("/", 1)[1]


class Lake:
    """A warehouse, opened by Java."""

    def __init__(self, warehouse: Warehouse, gateway: JavaGateway) -> None:
        self.warehouse = warehouse
        self.jvm = gateway.jvm
        self.gateway = gateway
        self.iceberg = gateway.jvm.org.apache.iceberg
        self.catalog = self.jvm.Catalogs.open(
            warehouse.name, str(warehouse.database), f"file://{warehouse.folder}"
        )

    def create(
        self,
        version: int,
        columns: Mapping[str, Any] = COLUMNS,
        partition: Sequence[PartitionField] = (),
        properties: Mapping[str, str] | None = None,
    ) -> "JavaTable":
        schema = self.schema(columns)
        spec = self.iceberg.PartitionSpec.builderFor(schema)
        for field in partition:
            transform, *arguments = ("identity", field) if isinstance(field, str) else field
            getattr(spec, transform)(*arguments)
        properties = {"format-version": str(version), **(properties or {})}
        self.catalog.createTable(self.identifier("db.t"), schema, spec.build(), properties)
        return self.table()

    def table(self, name: str = "db.t") -> "JavaTable":
        return JavaTable(self, name)

    def schema(self, columns: Mapping[str, Any]) -> Any:
        return self.iceberg.SchemaParser.fromJson(json.dumps(to_json(columns)))

    def type(self, kind: Any) -> Any:
        return self.schema({"only": kind}).findType("only")

    def identifier(self, name: str) -> Any:
        return self.iceberg.catalog.TableIdentifier.parse(name)


class JavaTable(Table):
    """Each method that writes makes one commit, and each that reads sees the newest."""

    def __init__(self, lake: Lake, name: str) -> None:
        super().__init__(lake.warehouse, name)
        self.lake = lake
        self.branch = "main"
        """The branch that is read and written."""
        self._files: dict[int, list[File]] = {}

    def java(self) -> Any:
        """A freshly loaded `org.apache.iceberg.Table`."""
        return self.lake.catalog.loadTable(self.lake.identifier(self.name))

    def change(self, file_format: str = "parquet", spec_id: int | None = None) -> Any:
        """A `Change` on the head of the branch, for the caller to fill and commit."""
        change = self.lake.jvm.Change(self.java(), self.branch).format(file_format)
        return change if spec_id is None else change.spec(spec_id)

    def insert(
        self,
        *batches: list[Row],
        omit: Sequence[str] = (),
        layouts: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        """Each batch becomes one file per partition. Only variants in `layouts` are shredded.

        Without `layouts`, Java chooses them itself if the table asks for shredding.
        """
        change = self.change(**options)
        if layouts is not None:
            change.shredding(json.dumps(layouts))
        for batch in batches:
            change.insert(json.dumps(batch), list(omit))
        change.commit()

    def delete_keys(
        self, keys: list[Row], by: Sequence[str] = ("id",), whole_rows: bool = False, **options: Any
    ) -> None:
        """Equality deletes. A key also holds the columns that give its partition."""
        self.change(**options).deleteKeys(json.dumps(keys), list(by), whole_rows).commit()

    def upsert(self, batch: list[Row], by: Sequence[str] = ("id",), **options: Any) -> None:
        text = json.dumps(batch)
        self.change(**options).deleteKeys(text, list(by), False).insert(text, []).commit()

    def delete_positions(
        self, ids: Iterable[int], partition_wide: bool = False, **options: Any
    ) -> None:
        """Position deletes of the rows with these ids: vectors on format version 3."""
        self.change(**options).deletePositions(json.dumps(list(ids)), partition_wide).commit()

    def add_file(self, path: Path, records: int) -> None:
        """Appends a file that something else wrote, to an unpartitioned table."""
        java = self.java()
        entry = self.lake.iceberg.DataFiles.builder(java.spec()).withPath(f"file://{path}")
        entry.withFileSizeInBytes(path.stat().st_size).withRecordCount(records)
        java.newAppend().appendFile(entry.build()).commit()

    def remove_file(self, file: File) -> None:
        self.change().commitRemovalOf(file.location)

    def set_properties(self, properties: dict[str, str]) -> None:
        update = self.java().updateProperties()
        for key, value in properties.items():
            update.set(key, value)
        update.commit()

    def upgrade(self, version: int) -> None:
        self.set_properties({"format-version": str(version)})

    @contextmanager
    def alter(self) -> Iterator[Any]:
        """An `UpdateSchema`, committed at the end."""
        update = self.java().updateSchema()
        yield update
        update.commit()

    def repartition(self, add: Sequence[PartitionField] = (), remove: Sequence[str] = ()) -> None:
        update = self.java().updateSpec()
        for name in remove:
            update.removeField(name)
        for field in add:
            transform, *arguments = ("ref", field) if isinstance(field, str) else field
            term = getattr(self.lake.iceberg.expressions.Expressions, transform)(*arguments)
            update.addField(term)
        update.commit()

    def expire_all_but_newest(self) -> None:
        """Java deletes whatever it believes that only the older snapshots need."""
        self.java().expireSnapshots().expireOlderThan(2**62).retainLast(1).commit()

    def head(self, ref: str | None = None) -> int:
        return int(self.metadata()["refs"][ref or self.branch]["snapshot-id"])

    def reader(self, snapshot_id: int | None = None) -> Any:
        table = self.java()
        return self.lake.jvm.Reader(table, snapshot_id or table.snapshot(self.branch).snapshotId())

    def read(self, snapshot_id: int | None = None) -> list[Row]:
        """The live rows, by id. On format version 3 they carry their lineage."""
        found = json.loads(self.reader(snapshot_id).rows())
        return sorted(found, key=lambda row: (row["id"], repr(row)))

    def ids(self) -> list[int]:
        return [row["id"] for row in self.read()]

    def files(self, snapshot_id: int | None = None) -> list[File]:
        """The live files, oldest first."""
        snapshot_id = snapshot_id or self.head()
        if snapshot_id not in self._files:
            found = json.loads(self.reader(snapshot_id).files())
            self._files[snapshot_id] = [File(**fields) for fields in found]
        return sorted(self._files[snapshot_id], key=lambda it: (it.sequence_number, it.partition))

    def data(self) -> list[File]:
        return [file for file in self.files() if file.kind == "data"]

    def deletes(self) -> list[File]:
        return [file for file in self.files() if file.kind != "data"]
