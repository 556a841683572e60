"""Spark's streaming jobs restart from their checkpoints after an idle table was maintained."""

from pathlib import Path

import pytest
from pyspark.sql.streaming import DataStreamWriter

from tests.support.cleanup.clock import pass_days
from tests.support.cleanup.tables import Subject, create
from tests.support.disk import stray
from tests.support.java.tables import Lake, rows

# Each is written by a commit of its own, which makes enough files to compact.
IDS = list(range(5))


def catch_up(stream: DataStreamWriter, checkpoint: Path, target: str | None = None) -> None:
    """Runs the job until it has processed all that there is. Raises if it fails."""
    # Under Trigger.AvailableNow, Iceberg's reader needs its very first snapshot for ever.
    query = stream.option("checkpointLocation", f"file://{checkpoint}").start(target)
    try:
        query.processAllAvailable()
    finally:
        query.stop()


class Reader:
    """A job that copies the table's new rows into a folder of plain Parquet files."""

    def __init__(self, table: Subject, checkpoint: Path) -> None:
        self.table = table
        self.checkpoint = checkpoint
        self.output = f"file://{table.warehouse.root}/copied"

    def run(self) -> None:
        source = self.table.warehouse.spark.readStream.table(self.table.name)
        catch_up(source.writeStream.format("parquet"), self.checkpoint, self.output)

    def copied_ids(self) -> list[int]:
        copied = self.table.warehouse.spark.read.schema("id long").parquet(self.output)
        return sorted(row.id for row in copied.collect())


class Writer:
    """A job that appends each file of an inbox to the table, as one epoch."""

    def __init__(self, table: Subject, checkpoint: Path) -> None:
        self.table = table
        self.checkpoint = checkpoint
        self.inbox = table.warehouse.root / "inbox"
        self.inbox.mkdir()

    def run(self, *new_ids: int) -> None:
        for id_ in new_ids:
            (self.inbox / f"{id_}.csv").write_text(f"{id_},east,streamed\n")
        warehouse = self.table.warehouse
        source = warehouse.spark.readStream.option("maxFilesPerTrigger", 1).csv(
            f"file://{self.inbox}", "id long, region string, name string"
        )
        stream = source.writeStream.format("iceberg").option("check-nullability", "false")
        catch_up(stream, self.checkpoint, f"{warehouse.name}.{self.table.name}")

    def forget_last_commit(self) -> None:
        """As if the job had died after committing to the table, and before noting that it had."""
        last = max(self.finished_epochs())
        (self.checkpoint / "commits" / str(last)).unlink()
        (self.checkpoint / "commits" / f".{last}.crc").unlink()

    def finished_epochs(self) -> set[int]:
        return {int(path.name) for path in (self.checkpoint / "commits").glob("[0-9]*")}


@pytest.fixture
def table(lake: Lake) -> Subject:
    return create(lake)


@pytest.fixture(params=["checkpoint elsewhere", "checkpoint in the table"])
def checkpoint(table: Subject, request: pytest.FixtureRequest) -> Path:
    if request.param == "checkpoint elsewhere":
        return table.warehouse.root / "checkpoint"
    return table.folder() / "checkpoint"


def maintain_while_idle(table: Subject, *options: str) -> None:
    """Maintains the table twice, ten days apart, so that the compaction itself grows old."""
    first_snapshot = table.snapshot_ids()[0]
    orphan = stray(table.folder() / "data" / "abandoned.parquet")
    for _ in range(2):
        pass_days(table, 10)
        table.run("maintain", *options)
    # Doing nothing at all would keep the jobs safe too.
    assert len(table.data_files()) == 1
    assert first_snapshot not in table.snapshot_ids()
    assert not orphan.exists()


def test_a_reader_goes_on_where_it_stopped(table: Subject, checkpoint: Path) -> None:
    for id_ in IDS:
        table.insert(rows([id_]))
    reader = Reader(table, checkpoint)
    reader.run()
    assert reader.copied_ids() == IDS

    maintain_while_idle(table)

    reader.run()
    table.insert(rows([100]))
    reader.run()
    assert reader.copied_ids() == [*IDS, 100]


def test_a_writer_that_replays_its_last_epoch_adds_no_row_twice(
    table: Subject, checkpoint: Path
) -> None:
    writer = Writer(table, checkpoint)
    writer.run(*IDS)
    writer.forget_last_commit()
    # With a later commit and a stated age, nothing but the job's own mark keeps its snapshot.
    table.insert(rows([50]))

    maintain_while_idle(table, "--expire-older-than", "1 day")

    writer.run(100)
    assert table.ids() == [*IDS, 50, 100]
    assert writer.finished_epochs() == set(range(len(IDS) + 1))
