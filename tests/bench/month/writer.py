"""A streaming writer, which commits files as Flink's sink does."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta

from tests.bench.month import snapshots
from tests.bench.month.clock import DAY_MS, commit_times_ms
from tests.bench.month.creation import DAY_FIELD
from tests.bench.month.feed import feed_of
from tests.bench.month.model import Model
from tests.bench.month.parquet_files import write_data_file, write_equality_deletes
from tests.bench.month.rows import Row
from tests.bench.month.tables import MonthTable
from tests.bench.table_writer import Record
from tests.support.warehouse import Table

EPOCH = date(1970, 1, 1)


class Writer:
    """Feeds a table, and puts each row that it commits into its model."""

    def __init__(self, table: Table, design: MonthTable) -> None:
        self.model = Model()
        self.rows_arrived = 0
        self._table = table
        self._design = design
        self._feed = feed_of(design)
        self._folder = table.folder() / "data"

    def load(self, now_ms: int) -> None:
        """Commits the files that the table has before the month begins, if it has any."""
        files = []
        for rows in self._feed.first_files(now_ms):
            files += self._write_data(rows)
        if files:
            snapshots.commit(self._table, files, [], now_ms)

    def write_hour(self, hour_start_ms: int) -> None:
        for now_ms in commit_times_ms(hour_start_ms):
            rows = self._feed.commit(now_ms)
            deletes = []
            if self._design.upserts:
                deletes.append(write_equality_deletes(self._folder, self._design, rows))
            snapshots.commit(self._table, self._write_data(rows), deletes, now_ms)
            self.rows_arrived += len(rows)

    def _write_data(self, rows: Sequence[Row]) -> list[Record]:
        """Writes one file for each partition that the rows fall into."""
        self.model.put(rows)
        if not self._design.by_day:
            return [write_data_file(self._folder, self._design, rows)]

        rows_by_day = defaultdict(list)
        for row in rows:
            rows_by_day[row.happened_at // 1000 // DAY_MS].append(row)
        files = []
        for day, rows_of_day in rows_by_day.items():
            folder = self._folder / f"{DAY_FIELD['name']}={EPOCH + timedelta(days=day)}"
            file = write_data_file(folder, self._design, rows_of_day)
            files.append(file | {"partition": {DAY_FIELD["name"]: day}})
        return files
