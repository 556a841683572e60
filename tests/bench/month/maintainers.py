"""What maintains a table each hour: icepress on the simulated clock, or Spark on the real one."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from tests.bench import spark
from tests.bench.measure import Figures, NoResult, measure, require
from tests.bench.month import cost, figures
from tests.bench.month.disk import WatchedFolder
from tests.bench.month.tables import MonthTable
from tests.support.paths import binary
from tests.support.warehouse import Table

# Under these options `maintain` chooses files as `compact` does, and expires in every run.
SPARK_RULES = ("rules=spark", "expiry-interval=0s")


class Maintainer(Protocol):
    def run(self, now_ms: int) -> None: ...

    def totals(self) -> Figures:
        """What the maintainer itself counted, over all its runs."""


MakeMaintainer = Callable[[Table, MonthTable], Maintainer]


class IcepressMaintainer:
    """Runs `maintain` through the example `maintain_at`, which sets its clock."""

    def __init__(self, table: Table, design: MonthTable, options: Sequence[str] = ()) -> None:
        self._table = table
        self._design = design
        self._options = options
        self._state = table.warehouse.root / "state"
        self._watched_state = WatchedFolder(self._state)
        self._totals: Figures = defaultdict(float)

    def run(self, now_ms: int) -> None:
        warehouse = self._table.warehouse
        driver = binary("examples/maintain_at")
        command = [driver, warehouse.uri, self._table.name, self._state, now_ms, *self._options]
        _, output = measure(command, warehouse.root)
        report = output["report"]
        require(report["status"] in ("done", "nothing_to_do"), f"a run said: {report['message']}")

        self._add_requests(output["requests"])
        self._add_compaction(report["compaction"])
        # Records are read as they appear, since the history keeps only the latest.
        for path in self._watched_state.look(now_ms):
            if Path(path).is_relative_to(self._state / "history"):
                self._add_history(json.loads(Path(path).read_text()))

    def totals(self) -> Figures:
        return dict(self._totals)

    def _add_requests(self, requests: dict[str, int]) -> None:
        self._totals[figures.READS] += requests["reads"]
        self._totals[figures.READ_MB] += requests["bytes_read"] / 1e6
        self._totals[figures.WRITES] += requests["writes"]
        self._totals[figures.LISTINGS] += requests["listings"]
        self._totals[figures.CATALOG_CALLS] += requests["catalog_calls"]

    def _add_compaction(self, report: dict[str, Any]) -> None:
        self._totals[figures.ROUNDS] += report["rounds"]
        self._totals[figures.CHUNKS] += report["chunks"]
        self._totals[figures.EXAMINED_MB] += report["bytes_examined"] / 1e6
        bytes_read = report["bytes_rewritten"] + report["bytes_examined"]
        full_size_mb = bytes_read * self._design.full_size_factor / 1e6
        self._totals[figures.BATCHES] += cost.batches(report["chunks"], full_size_mb)

    def _add_history(self, record: dict[str, Any]) -> None:
        self._totals[figures.HISTORY_DOLLARS] += record["estimated_cost_usd"]
        self._totals[figures.HISTORY_ARRIVED_MB] += record["bytes_arrived"] / 1e6
        self._totals[figures.HISTORY_WRITTEN_MB] += record["bytes_written"] / 1e6


class SparkMaintainer:
    """Runs `rewrite_data_files` with its default options, and cleans nothing up."""

    def __init__(self, table: Table, design: MonthTable) -> None:
        self._table = table
        self._order = design.order

    def run(self, now_ms: int) -> None:
        try:
            spark.rewrite_by_default_rules(self._table, self._order)
        except (PySparkException, Py4JJavaError) as error:
            raise NoResult(str(error).partition("\n\tat ")[0]) from error

    def totals(self) -> Figures:
        return {}
