"""Runs one side of a month's scenario, on a new table."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tests.bench.dataset import scratch_warehouse
from tests.bench.measure import Figures
from tests.bench.month import figures, queries
from tests.bench.month.census import CensusTaker
from tests.bench.month.clock import HOUR_MS, HOURS_PER_MONTH, month_start_ms
from tests.bench.month.creation import create
from tests.bench.month.disk import WatchedFolder, content_files
from tests.bench.month.java_reader import JavaReader, java_reader
from tests.bench.month.maintainers import MakeMaintainer
from tests.bench.month.tables import MonthTable
from tests.bench.month.tally import Hour, tally
from tests.bench.month.writer import Writer
from tests.support.warehouse import Warehouse

# This is neither a whole number of days nor the time to fill a file, so that the samples meet the
# table at different stages of both.
HOURS_BETWEEN_SAMPLES = 90


class Simulation:
    """A table with its writer and its maintainer, and what has been seen of it so far."""

    def __init__(
        self, warehouse: Warehouse, design: MonthTable, make_maintainer: MakeMaintainer
    ) -> None:
        self.now_ms = month_start_ms()
        self.hours: list[Hour] = []
        self.table = create(warehouse, design, self.now_ms)
        self.maintainer = make_maintainer(self.table, design)
        self.writer = Writer(self.table, design)
        self._census = CensusTaker(self.table, design)
        self._folder = WatchedFolder(self.table.folder())

        self.writer.load(self.now_ms)
        self._folder.look(self.now_ms)

    def run_cycle(self) -> None:
        self.writer.write_hour(self.now_ms)
        self.now_ms += HOUR_MS
        arrived = self._folder.look(self.now_ms)
        before_run = self._census.take()

        self.maintainer.run(self.now_ms)
        written = self._folder.look(self.now_ms)
        stored_bytes = sum(content_files(self._folder.sizes).values())
        self.hours.append(Hour(arrived, before_run, written, self._census.take(), stored_bytes))


def run_month(design: MonthTable, make_maintainer: MakeMaintainer, scale: float) -> Figures:
    """Runs the month, or the share of it that `scale` gives."""
    cycles = _cycles(scale)
    samples = []
    with _started(design, make_maintainer) as (simulation, reader):
        for cycle in range(1, cycles + 1):
            simulation.run_cycle()
            if cycle % HOURS_BETWEEN_SAMPLES == 0 or cycle == cycles:
                reader.check(simulation.table, simulation.writer.model)
                samples.append(queries.take_sample(simulation.table, design, simulation.now_ms))
                _print_progress(design, simulation.hours, samples[-1])

    month = tally(design, simulation.hours) | queries.summarize(samples)
    return {
        **month,
        **_without_footers(month, simulation.writer.rows_arrived),
        **simulation.maintainer.totals(),
        **_first_hours(design, simulation.hours),
    }


def run_first_hours(design: MonthTable, make_maintainer: MakeMaintainer, scale: float) -> Figures:
    """Runs only the first hours of the month, and times no query."""
    with _started(design, make_maintainer) as (simulation, reader):
        for _ in range(min(_cycles(scale), figures.FIRST_HOURS)):
            simulation.run_cycle()
        reader.check(simulation.table, simulation.writer.model)
    return _first_hours(design, simulation.hours)


@contextmanager
def _started(
    design: MonthTable, make_maintainer: MakeMaintainer
) -> Iterator[tuple[Simulation, JavaReader]]:
    with scratch_warehouse() as warehouse, java_reader() as reader:
        yield Simulation(warehouse, design, make_maintainer), reader


def _cycles(scale: float) -> int:
    return max(1, round(HOURS_PER_MONTH * scale))


def _without_footers(month: Figures, rows_arrived: int) -> Figures:
    """Counts each row that arrived at its compacted size.

    Footers are a larger share of a scaled-down file than of a real one, which flatters every ratio
    that has the arriving bytes as its divisor.
    """
    arrived_mb = month[figures.ARRIVED_MB]
    rows_mb = rows_arrived * month[figures.COMPACTED_ROW_BYTES] / 1e6
    return {
        figures.ARRIVED_ROW_BYTES: arrived_mb * 1e6 / rows_arrived,
        figures.ARRIVED_ROWS_MB: rows_mb,
        figures.WRITTEN_WITHOUT_FOOTERS: month[figures.WRITTEN] * arrived_mb / rows_mb,
    }


def _first_hours(design: MonthTable, hours: list[Hour]) -> Figures:
    return {
        figures.in_first_hours(figure): value
        for figure, value in tally(design, hours[: figures.FIRST_HOURS]).items()
        if figure in figures.OF_FIRST_HOURS
    }


def _print_progress(design: MonthTable, hours: list[Hour], sample: queries.Sample) -> None:
    written = tally(design, hours)[figures.WRITTEN]
    print(
        f"Hour {len(hours)}: {written:.2f} bytes written for each that arrived,"
        f" {len(hours[-1].after_run.data_files)} data files,"
        f" full scan {sample.full_scan.ratio:.2f}, filtered query {sample.filtered.ratio:.2f}",
        file=sys.stderr,
    )
