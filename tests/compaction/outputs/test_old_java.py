"""Iceberg Java 1.4, which Athena uses, reads what we wrote and commits on top of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from py4j.java_gateway import JavaGateway

from tests.support.java import jvm
from tests.support.java.checks import WELL_SIZED, Run, compact
from tests.support.java.samples import EVERY_TYPE, sample_rows
from tests.support.java.tables import Lake, rows


class OldClient:
    """The table `db.t`, through the old library alone."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self.iceberg = lake.iceberg
        assert self.iceberg.IcebergBuild.version().startswith("1.4.")

    def table(self) -> Any:
        return self.lake.table().java()

    def records(self) -> list[Any]:
        records = self.iceberg.data.IcebergGenerics.read(self.table()).build()
        return sorted(records.iterator(), key=lambda record: record.getField("id"))

    def ids(self) -> list[int]:
        return [record.getField("id") for record in self.records()]

    def upsert_and_delete(self, id_: int, location: str, position: int) -> None:
        """One commit in the east, of a row, an equality delete and a position delete."""
        table, iceberg = self.table(), self.iceberg
        schema, spec, parquet = table.schema(), table.spec(), iceberg.FileFormat.PARQUET
        record = iceberg.data.GenericRecord.create(schema)
        record.setField("id", id_)
        record.setField("region", "east")
        record.setField("name", "from 1.4")
        partition = iceberg.PartitionKey(spec, schema)
        partition.partition(record)
        key = self.lake.gateway.new_array(self.lake.jvm.int, 1)
        key[0] = schema.findField("id").fieldId()
        factory = iceberg.data.GenericAppenderFactory(schema, spec, key, schema, schema)
        files = iceberg.io.OutputFileFactory.builderFor(table, 0, 0).format(parquet).build()

        def written(new_writer: Any, item: Any) -> Any:
            writer = new_writer(files.newOutputFile(partition), parquet, partition)
            writer.write(item)
            writer.close()
            return writer

        # A position delete with a row in it, which newer versions no longer write.
        delete = iceberg.deletes.PositionDelete.create().set(location, position, record)
        delta = table.newRowDelta().addRows(written(factory.newDataWriter, record).toDataFile())
        delta.addDeletes(written(factory.newEqDeleteWriter, record).toDeleteFile())
        delta.addDeletes(written(factory.newPosDeleteWriter, delete).toDeleteFile())
        delta.validateFromSnapshot(table.currentSnapshot().snapshotId())
        delta.validateDataFilesExist([location]).commit()


@pytest.fixture(scope="module")
def old_java() -> Iterator[JavaGateway]:
    with jvm.old_iceberg() as gateway:
        yield gateway


@contextmanager
def opened(lake: Lake, old_java: JavaGateway) -> Iterator[OldClient]:
    """It holds a read lock on SQLite for as long as its catalog is open."""
    old = Lake(lake.warehouse, old_java)
    try:
        yield OldClient(old)
    finally:
        old.catalog.close()


@pytest.mark.parametrize("version", [1, 2], ids=["v1", "v2"])
def test_it_reads_the_same_values(lake: Lake, old_java: JavaGateway, version: int) -> None:
    # It cannot read a UUID from Parquet, and prints a fixed value as an address.
    left_out = ("c_uuid", "c_fixed3", "point", "by_number")
    columns = {name: kind for name, kind in EVERY_TYPE.items() if name not in left_out}
    table = lake.create(version, columns)
    table.insert(*(sample_rows(columns, range(at, at + 8)) for at in range(0, 40, 8)))
    with opened(lake, old_java) as old:
        before = old.records()

    compact(table)

    with opened(lake, old_java) as old:
        after = old.records()
    assert len(before) == 40
    for record, wanted in zip(after, before, strict=True):
        assert record.equals(wanted), f"{record} is not {wanted}"


def test_it_applies_our_delete_files_and_commits_after_us(
    lake: Lake, old_java: JavaGateway
) -> None:
    columns = {"id": "int!", "region": "string", "name": "string"}
    table = lake.create(2, columns, ["region"])
    table.insert(rows(range(100, 200), "west"))
    for id_ in range(100, 105):
        table.delete_positions([id_])
    compact(table, *WELL_SIZED)
    table.insert(*(rows(range(at, at + 10)) for at in range(0, 50, 10)))
    run = Run(table)
    table.delete_positions([7, 33])
    table.delete_keys(rows([8]))
    run.commit()
    assert sorted(file.records for file in table.deletes() if file.is_ours) == [2, 5]
    (output,) = (file for file in table.data() if file.is_ours)
    first = table.ids()

    with opened(lake, old_java) as old:
        assert old.ids() == first
        old.upsert_and_delete(5, output.location, 20)
        second = table.ids()
        assert len(second) == len(first) - 1
        assert table.read()[second.index(5)]["name"] == "from 1.4"
        # The append merges our manifests, and the expiry follows our tombstones.
        old.table().updateProperties().set("commit.manifest.min-count-to-merge", "2").commit()
        old.table().newAppend().commit()
        old.table().expireSnapshots().expireOlderThan(2**62).retainLast(1).commit()
        assert old.ids() == table.ids() == second

    compact(table, "--rewrite-all")
    with opened(lake, old_java) as old:
        assert old.ids() == second
