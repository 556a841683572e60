"""What is measured, and the targets. To add a scenario, add an entry to `SCENARIOS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tests.bench import compaction_data, vacuum_data
from tests.bench.clustering import OPENED, Order, cluster, cluster_lineitem_with_spark
from tests.bench.compaction import OUTPUT_FILES, OUTPUT_MB, compact, copy_with_duckdb
from tests.bench.dataset import Dataset
from tests.bench.measure import CPU, PEAK, WALL, Figures
from tests.bench.vacuum import MANIFEST_READS, clean_up

Runner = Callable[[float], Figures]
"""One checked repetition, at a scale."""


@dataclass(frozen=True)
class Target:
    figure: str
    at_most: float
    relative: bool = False
    """Whether the subject's figure is divided by the baseline's."""


@dataclass(frozen=True)
class Scenario:
    title: str
    subject: tuple[str, Runner]
    baseline: tuple[str, Runner] | None
    targets: list[Target]


def clean_up_scenario(title: str, command: str, dataset: Dataset) -> Scenario:
    return Scenario(
        title,
        subject=("full size", partial(clean_up, command, dataset)),
        baseline=("a tenth", lambda scale: clean_up(command, dataset, scale / 10)),
        # Linear growth is ten times; the rest allows for noise.
        targets=[Target(PEAK, 1024), Target(MANIFEST_READS, 2), Target(WALL, 12, relative=True)],
    )


def clustering_scenario(order: Order, *targets: Target) -> Scenario:
    return Scenario(
        f"TPC-H lineitem in 600 zstd files, ordered by {order}",
        subject=("icepress", partial(cluster, compaction_data.LINEITEM, order)),
        baseline=("Spark", partial(cluster_lineitem_with_spark, order)),
        targets=[Target(CPU, 1 / 3, relative=True), *targets],
    )


# The generator writes lineitem by order key, on which neither of these depends.
SHIPPED_PARTS = ("l_shipdate", "l_partkey")

SCENARIOS = {
    "lineitem": Scenario(
        "TPC-H lineitem in 600 zstd files, compacted into one",
        subject=("icepress", partial(compact, compaction_data.LINEITEM)),
        baseline=("DuckDB COPY", partial(copy_with_duckdb, compaction_data.LINEITEM)),
        targets=[
            Target(CPU, 2 / 3, relative=True),
            Target(WALL, 5 / 6, relative=True),
            Target(PEAK, 512),
            Target(OUTPUT_MB, 1.1, relative=True),
            Target(OUTPUT_FILES, 1),
        ],
    ),
    "position-deletes": Scenario(
        "The same table, with 2% of its rows deleted by position",
        subject=("2% deleted", partial(compact, compaction_data.LINEITEM_WITH_DELETES)),
        baseline=("clean", partial(compact, compaction_data.LINEITEM)),
        targets=[Target(CPU, 1.3, relative=True)],
    ),
    "equality-deletes": Scenario(
        "Equality deletes over a 2 GB table of 100 million rows",
        subject=("50 million keys", partial(compact, compaction_data.MANY_KEYS_DELETED)),
        baseline=("5 million keys", partial(compact, compaction_data.FEW_KEYS_DELETED)),
        targets=[Target(PEAK, 1024), Target(WALL, 12, relative=True)],
    ),
    "sort": clustering_scenario(Order(SHIPPED_PARTS)),
    "zorder": clustering_scenario(Order(SHIPPED_PARTS, zorder=True), Target(OPENED, 1 / 3)),
    "sort-large": Scenario(
        "Sorting 4 GB of Parquet, 40 million rows, by a random key",
        subject=("icepress", partial(cluster, compaction_data.SHUFFLED, Order(("key",)))),
        baseline=None,
        targets=[Target(PEAK, 1024)],
    ),
    "expire": clean_up_scenario(
        "Expiring 10,000 snapshots, with 100 manifests a list", "expire", vacuum_data.LONG_HISTORY
    ),
    "orphans": clean_up_scenario(
        "Removing the 1% of orphans among 1,000,000 objects", "orphans", vacuum_data.MANY_OBJECTS
    ),
}
