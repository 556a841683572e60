"""Tables of dated rows, and checks of the steps that act on the age of rows and snapshots.

`events` makes a table by hand, and `RandomEvents` draws one from a seed. Both have the `COLUMNS`,
of which `ts` dates a row.
"""

import itertools
import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from textwrap import dedent

from tests.support.cleanup.runs import Run, state_folder
from tests.support.cleanup.tables import Subject, create
from tests.support.java.checks import assert_same_rows
from tests.support.java.tables import File, Lake, PartitionField, Row
from tests.support.reports import Report
from tests.support.warehouse import Warehouse

MICROSECOND = timedelta(microseconds=1)
MILLISECOND = timedelta(milliseconds=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

COLUMNS = {"id": "long!", "region": "string", "ts": "timestamptz"}
NO_METRICS = {"write.metadata.metrics.default": "none"}


def to_ms(moment: datetime) -> int:
    return (moment - EPOCH) // MILLISECOND


def from_ms(milliseconds: int) -> datetime:
    return EPOCH + milliseconds * MILLISECOND


def start_of(unit: str, moment: datetime) -> datetime:
    """The start of the hour, day, month or year that holds `moment`, in its own time zone."""
    start = moment.replace(minute=0, second=0, microsecond=0)
    if unit in ("day", "month", "year"):
        start = start.replace(hour=0)
    if unit in ("month", "year"):
        start = start.replace(day=1)
    if unit == "year":
        start = start.replace(month=1)
    return start


def now_away_from_the_end_of(period: timedelta, margin_seconds: int) -> datetime:
    """The time, after a wait if the UTC hour or day would otherwise end in the middle of a test."""
    seconds_left = period.total_seconds() - time.time() % period.total_seconds()
    if seconds_left < margin_seconds:
        time.sleep(seconds_left + 0.1)
    return datetime.now(UTC)


def spell(moment: datetime | None, kind: str = "timestamptz") -> str | None:
    """A UTC time as a value of a column of this type, for Java to write."""
    if moment is None:
        return None
    if kind == "date":
        return moment.date().isoformat()
    zone = "Z" if kind.startswith("timestamptz") else ""
    return moment.replace(tzinfo=None).isoformat() + zone


def aged(ages: Mapping[int, float | None], region: str = "east") -> list[Row]:
    """A row for each id, of that age in days. `None` gives a row with no time."""
    now = datetime.now(UTC)
    return [
        {"id": id_, "region": region, "ts": spell(None if age is None else now - age * DAY)}
        for id_, age in ages.items()
    ]


def events(
    lake: Lake,
    *files: list[Row],
    version: int = 2,
    kind: str = "timestamptz",
    partition: Sequence[PartitionField] = (),
    properties: Mapping[str, str] | None = None,
    name: str = "db.t",
) -> Subject:
    """A table with one commit, in which each list of rows is a file for each of its partitions."""
    table = create(lake, version, name, properties=properties, columns={**COLUMNS, "ts": kind})
    if partition:
        table.repartition(add=partition)
    if files:
        table.insert(*files)
    return table


def date_last_write(table: Subject, moment: datetime) -> None:
    """Puts the newest commit that added data at `moment`, and the others a day apart around it."""
    with table.edit_metadata() as metadata:
        snapshots = metadata["snapshots"]
        last_write = max(
            number for number, it in enumerate(snapshots) if "added-data-files" in it["summary"]
        )
        for number, snapshot in enumerate(snapshots):
            snapshot["timestamp-ms"] = to_ms(moment + (number - last_write) * DAY)
        times = {snapshot["snapshot-id"]: snapshot["timestamp-ms"] for snapshot in snapshots}
        for entry in metadata["snapshot-log"]:
            entry["timestamp-ms"] = times[entry["snapshot-id"]]


def operations(table: Subject) -> list[str]:
    """The operation of each snapshot, oldest first."""
    return [snapshot["summary"]["operation"] for snapshot in table.snapshots()]


def write_policy(warehouse: Warehouse, text: str) -> Path:
    """Puts the policy where `Subject.run` finds it."""
    path = state_folder(warehouse) / "policy.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(dedent(text))
    return path


def about(table: Subject, command: str, *options: object, expect: int = 0) -> Report:
    """What a command that takes patterns, such as `maintain`, reports about this one table."""
    arguments = ("--state", state_folder(table.warehouse), command, table.name, *options)
    (report,) = table.warehouse.icepress(*arguments, expect=expect).report["tables"]
    return dict(report)


def check_obeys_a_pause(table: Subject, command: str, *options: object) -> None:
    """The command changes nothing while the table is paused, and has work once it is resumed."""
    about(table, "pause")
    assert "icepress resume" in table.refuses(command, *options)
    about(table, "resume")
    assert table.run(command, *options).status == "done"


def check_commits(table: Subject, command: str, *options: object) -> Run:
    """Runs a step that commits snapshots, and has Java check all but which rows are left."""
    head = table.head()
    rows = table.read()
    files = set(table.files())

    run = table.run(command, *options)

    assert run.report["failures"] == []
    assert run.deleted == set()
    if table.head() == head:
        assert run.status == "nothing_to_do", run.report
        return run
    assert run.status == "done", run.report
    assert run.report["snapshot_id"] == str(table.head())
    assert_same_rows(table.read(head), rows)
    assert table.reader().rowsAppendedSince(head) == 0
    audit = table.lake.jvm.Audit(table.java(), table.head())
    assert json.loads(audit.faultsInNewFiles()) == []
    _check_totals(table)
    _check_file_counts(table, run.report, files)
    return run


def _check_totals(table: Subject) -> None:
    expected = {
        "total-data-files": len(table.data()),
        "total-delete-files": len(table.deletes()),
        "total-records": sum(file.records for file in table.data()),
        "total-files-size": sum(file.size for file in table.files()),
    }
    summary = table.snapshot()["summary"]
    assert {key: int(summary[key]) for key in expected} == expected


def _check_file_counts(table: Subject, report: Report, before: set[File]) -> None:
    removed = [file for file in before - set(table.files()) if file.kind == "data"]
    added = [file for file in table.data() if file not in before]
    figures = {**(report.get("rows") or {}), **(report.get("rewrite") or {})}
    assert figures.get("files_dropped", 0) + figures.get("files_rewritten", 0) == len(removed)
    removed_bytes = figures.get("bytes_dropped", 0) + figures.get("bytes_rewritten", 0)
    assert removed_bytes == sum(file.size for file in removed)
    assert figures.get("files_written", 0) == len(added)
    assert figures.get("bytes_written", 0) == sum(file.size for file in added)


@dataclass(frozen=True)
class Written:
    """A row's time, and what the metadata of its file can show about it."""

    moment: datetime | None
    has_bounds: bool
    transform: str | None
    """The transform of `ts` in the file's partition spec."""


class RandomEvents:
    """A table and a retention for it, both drawn from a seed.

    The last write is put at a time that the seed also gives, so the cutoff is known to the
    microsecond, and rows can lie on it and beside it.
    """

    def __init__(self, lake: Lake, seed: int) -> None:
        self.rng = rng = Random(seed)
        # Any nine seeds in a row give each format version each type.
        self.version = 1 + seed % 3
        self.kind = ("date", "timestamp", "timestamptz")[seed // 3 % 3]
        self.written: dict[int, Written] = {}
        self.has_deletes = False
        self._ids = itertools.count()
        self._live: dict[int, Row] = {}
        self._transform: str | None = None
        self._has_bounds = True

        last_write = datetime(2024, 1, 1, tzinfo=UTC) + rng.randrange(90 * 86_400_000) * MILLISECOND
        if rng.random() < 0.3:
            last_write = start_of(rng.choice(("hour", "day")), last_write)
        ttl = rng.choice((36 * HOUR, 7 * DAY, 30 * DAY, 400 * DAY))
        self.options = [f"--row-ttl={ttl // HOUR}h", "--row-ttl-column=ts", "--row-ttl-max-share=1"]
        lateness = max(ttl / 10, DAY)
        if rng.random() < 0.4:
            lateness = rng.choice((DAY, 3 * DAY, 20 * DAY))
            self.options.append(f"--row-ttl-lateness={lateness.days}d")
        self.cutoff = self._as_stored(last_write - ttl)
        self.too_late = self._as_stored(last_write - ttl - lateness)
        """No row before this may stay, if metadata can show its age."""

        self.table = events(lake, version=self.version, kind=self.kind)
        self._write_history()
        date_last_write(self.table, last_write)

    def is_old(self, id_: int) -> bool:
        moment = self.written[id_].moment
        return moment is not None and moment < self.cutoff

    def is_too_late(self, id_: int) -> bool:
        moment = self.written[id_].moment
        return moment is not None and moment < self.too_late

    def is_provably_old(self, id_: int) -> bool:
        """Whether the bounds or the partition of an old row's file show that it is old."""
        row = self.written[id_]
        if row.has_bounds or row.transform == "identity":
            return True
        if row.transform is None or row.moment is None:
            return False
        return row.moment < start_of(row.transform, self.cutoff)

    def spark_cutoff(self) -> str:
        """The cutoff as a literal of Spark's SQL."""
        keyword = {"date": "DATE", "timestamp": "TIMESTAMP_NTZ", "timestamptz": "TIMESTAMP"}
        return f"{keyword[self.kind]} '{spell(self.cutoff, self.kind)}'"

    def _write_history(self) -> None:
        rng = self.rng
        if rng.random() < 0.3:
            self.table.repartition(add=["region"])
        self._change_spec()
        for number in range(rng.randint(2, 4)):
            if number and rng.random() < 0.4:
                self._change_spec()
            if rng.random() < 0.2:
                self._change_metrics()
            self._insert()
            if self.version > 1 and rng.random() < 0.6:
                self._delete()

    def _change_spec(self) -> None:
        choices = [None, "identity", "day", "day", "month", "year"]
        if self.kind != "date":
            choices.append("hour")
        transform = self.rng.choice(choices)
        if transform == self._transform:
            return
        if self._transform is not None:
            name = "ts" if self._transform == "identity" else f"ts_{self._transform}"
            self.table.repartition(remove=[name])
        if transform is not None:
            self.table.repartition(add=["ts" if transform == "identity" else (transform, "ts")])
        self._transform = transform

    def _change_metrics(self) -> None:
        mode = self.rng.choice(("none", "none", "counts", "full"))
        self.table.set_properties({"write.metadata.metrics.default": mode})
        self._has_bounds = mode == "full"

    def _insert(self) -> None:
        file_format = self.rng.choices(("parquet", "avro", "orc"), (8, 1, 1))[0]
        has_bounds = self._has_bounds and file_format != "avro"
        batches = []
        for _ in range(self.rng.randint(1, 3)):
            batch = []
            for moment in self._times_of_a_batch():
                id_ = next(self._ids)
                region = self.rng.choice(("east", "west"))
                self._live[id_] = {"id": id_, "region": region, "ts": spell(moment, self.kind)}
                self.written[id_] = Written(moment, has_bounds, self._transform)
                batch.append(self._live[id_])
            batches.append(batch)
        self.table.insert(*batches, file_format=file_format)

    def _times_of_a_batch(self) -> Iterable[datetime | None]:
        rng = self.rng
        step = DAY if self.kind == "date" else MICROSECOND
        edges = [self.cutoff - step, self.cutoff, self.cutoff + step, self.too_late - step]
        long_ago = [self.too_late - rng.uniform(1, 70) * DAY for _ in range(3)]
        barely_old = [self.cutoff - rng.random() * DAY for _ in range(2)]
        in_date = [self.cutoff + rng.random() * DAY for _ in range(2)]
        extremes = [EPOCH - 400.5 * DAY, datetime(2200, 1, 1, tzinfo=UTC)]
        everything = [*edges, *long_ago, *barely_old, *in_date, *extremes]
        choices = rng.choice(
            (long_ago, [*long_ago, *barely_old], [*barely_old, *in_date], edges, everything)
        )
        share_of_nulls = rng.choice((0, 0, 0.25))
        for _ in range(rng.randint(3, 8)):
            yield None if rng.random() < share_of_nulls else self._as_stored(rng.choice(choices))

    def _delete(self) -> None:
        ids = self.rng.sample(sorted(self._live), 2)
        rows = [self._live.pop(id_) for id_ in ids]
        self.has_deletes = True
        if self.rng.random() < 0.5:
            self.table.delete_positions(ids, partition_wide=self.rng.random() < 0.5)
        else:
            # Spec 0 is unpartitioned, so its deletes apply to the files of every spec.
            self.table.delete_keys(rows, spec_id=self.rng.choice((0, None)))

    def _as_stored(self, moment: datetime) -> datetime:
        return start_of("day", moment) if self.kind == "date" else moment
