"""What is measured, and the targets. To add a scenario, add an entry to `SCENARIOS`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from tests.bench import compaction_data, s3_compaction, skewed_data, vacuum_data, workload_data
from tests.bench.compaction import (
    OPENED,
    OUTPUT_FILES,
    OUTPUT_MB,
    compact,
    compact_and_keep,
    keep_as_it_is,
)
from tests.bench.dataset import Dataset
from tests.bench.distinct_counts import (
    SHARE_READ,
    count_after_append,
    count_with_icepress,
    count_with_spark,
)
from tests.bench.engines import (
    DUCKDB,
    ICEBERG_PEERS,
    ICEPRESS,
    PEERS,
    S3_PEERS,
    SPARK,
    ZSTD_PEERS,
    Engine,
)
from tests.bench.measure import CPU, PEAK, WALL, Figures
from tests.bench.month.scenarios import MONTH_SCENARIOS
from tests.bench.own_outputs import OWN_OUTPUTS
from tests.bench.packages.rewrite_step import COMMAND_LINE, FUNCTION, time_rewrite_step
from tests.bench.packages.wheel import PYTHON_WHEEL
from tests.bench.planning import plan_with_icepress, plan_with_java
from tests.bench.pruning import FILES_OPENED, ROWS_OPENED, count_opened_files
from tests.bench.queries import figures as query_figures
from tests.bench.retention import DATA_FILES_OPENED, expire_rows
from tests.bench.s3_compaction import (
    READS_PER_FILE,
    compact_on_s3,
    copy_on_s3,
    count_requests,
    with_rates,
)
from tests.bench.scenario import Scenario, Side, Target
from tests.bench.shapes.scenario import SHAPES_SCENARIO
from tests.bench.start import FUNCTIONS, READY, ZIP_MB, start
from tests.bench.vacuum import MANIFEST_READS, clean_up
from tests.bench.workload import Order, Workload

ONE_WEEK = "l_shipdate BETWEEN DATE '1995-03-01' AND DATE '1995-03-07'"
LINEITEM = Workload(compaction_data.LINEITEM, ONE_WEEK)
TEN_TIMES = Workload(compaction_data.LINEITEM_TEN_TIMES, ONE_WEEK)
TEN_TIMES_ON_S3 = Workload(s3_compaction.LINEITEM_TEN_TIMES_ON_S3, one_core=True)
HEALTHY = Workload(workload_data.HEALTHY, ONE_WEEK, options=("--min-input-files", "3"))
MERGE = Workload(OWN_OUTPUTS)
# The generator writes lineitem by order key, on which neither of these depends.
SHIPPED_PARTS = ("l_shipdate", "l_partkey")
HILBERT = Order(skewed_data.KEYS, curve="hilbert")
ZORDER = Order(skewed_data.KEYS, curve="zorder")

BEFORE = "before"
THROUGH_ARROW = "icepress through Arrow"
AFTER_APPEND = "icepress after a 1% append"
UNDER_1_GIB = Target(PEAK, 1024)
# Linear growth is ten times; the rest allows for noise.
LINEAR = 12


def names(engines: Iterable[Engine]) -> list[str]:
    return [engine.name for engine in engines]


GOOD_OUTPUT = [
    Target(OUTPUT_MB, 1.1, names(PEERS)),
    Target(query_figures.full_scan(query_figures.DUCKDB), 1, [SPARK.name]),
    *(Target(figure, 1.1, names(ZSTD_PEERS)) for figure in query_figures.ALL),
]
BIN_PACKING = [Target(CPU, 1 / 2, names(ICEBERG_PEERS)), *GOOD_OUTPUT, UNDER_1_GIB]


def ours(name: str, workload: Workload) -> Side:
    return Side(name, partial(compact, ICEPRESS, workload))


def through_arrow(workload: Workload) -> Side:
    options = (*workload.options, "--rewrite-method", "arrow")
    return ours(THROUGH_ARROW, replace(workload, options=options))


def against_peers(
    title: str,
    workload: Workload,
    targets: list[Target],
    more: Sequence[Side] = (),
    peers: Sequence[Engine] = PEERS,
    slow: bool = False,
) -> Scenario:
    """icepress, `more`, the peers, and the table before any of them. All but `more` are queried."""
    sides = [Side(ICEPRESS.name, partial(compact_and_keep, ICEPRESS, workload)), *more]
    for peer in peers:
        sides.append(Side(peer.name, partial(compact_and_keep, peer, workload), peer.key, slow))
    sides.append(Side(BEFORE, partial(keep_as_it_is, BEFORE, workload), BEFORE, once=True))
    return Scenario(title, sides, targets, queried=workload)


def clean_up_scenario(title: str, command: str, dataset: Dataset) -> Scenario:
    return Scenario(
        title,
        [
            Side("full size", partial(clean_up, command, dataset)),
            Side("a tenth", lambda scale: clean_up(command, dataset, scale / 10)),
        ],
        [UNDER_1_GIB, Target(MANIFEST_READS, 2), Target(WALL, LINEAR, ["a tenth"])],
    )


def clustering_scenario(order: Order, peers: Sequence[Engine], *targets: Target) -> Scenario:
    return against_peers(
        f"TPC-H lineitem in 600 zstd files, ordered by {order}",
        replace(LINEITEM, order=order),
        [*targets, UNDER_1_GIB],
        peers=peers,
    )


def on_skewed_keys(name: str, engine: Engine, order: Order) -> Side:
    """It runs once, since nothing that it is judged by is a time."""
    workload = Workload(skewed_data.SKEWED, order=order)
    return Side(name, partial(count_opened_files, engine, workload), engine.key, once=True)


def one_core_on_disk(scale: float) -> Figures:
    return with_rates(compact(ICEPRESS, replace(TEN_TIMES, one_core=True), scale))


SCENARIOS = {
    "lineitem": against_peers(
        "TPC-H lineitem in 600 zstd files, compacted into one",
        LINEITEM,
        [
            Target(CPU, 2 / 3, [DUCKDB.name]),
            Target(CPU, 1 / 2.5, [DUCKDB.name]),
            Target(CPU, 1 / 8, [SPARK.name]),
            Target(WALL, 5 / 6, [DUCKDB.name]),
            Target(WALL, 1 / 2, [DUCKDB.name]),
            Target(PEAK, 512),
            Target(PEAK, 256),
            Target(OUTPUT_FILES, 1),
            *GOOD_OUTPUT,
        ],
    ),
    "ten-times": against_peers(
        "Ten times lineitem, in 6,000 files",
        TEN_TIMES,
        [Target(PEAK, 1.2, ["a tenth"]), *BIN_PACKING],
        more=[ours("a tenth", LINEITEM)],
        slow=True,
    ),
    "tiny-files": against_peers(
        "20,000 files of 20 KB in 500 partitions",
        Workload(workload_data.TINY_FILES, "shop = 1 AND amount > 400", partition="shop"),
        BIN_PACKING,
    ),
    "wide": against_peers(
        "200 columns in 200 files",
        Workload(workload_data.WIDE, "id BETWEEN 5000 AND 6000"),
        BIN_PACKING,
    ),
    "nested": against_peers(
        "Nested event logs with long strings, in 200 files",
        Workload(workload_data.EVENT_LOGS, "level = 'error' AND id < 50000"),
        BIN_PACKING,
    ),
    "spark-files": against_peers(
        "Lineitem in 600 files that Spark wrote",
        Workload(workload_data.WRITTEN_BY_SPARK, ONE_WEEK),
        [
            Target(CPU, 1 / 3.5, [DUCKDB.name]),
            Target(OUTPUT_MB, 1.03, [DUCKDB.name]),
            *BIN_PACKING,
        ],
    ),
    "position-deletes": against_peers(
        "Lineitem, with 2% of its rows deleted by position",
        Workload(compaction_data.LINEITEM_WITH_DELETES, ONE_WEEK),
        [Target(CPU, 1.3, ["clean"]), *BIN_PACKING],
        more=[ours("clean", LINEITEM)],
    ),
    "deleted-keys": against_peers(
        "Lineitem, with 2% of its orders in ten equality delete files",
        Workload(compaction_data.LINEITEM_WITH_DELETED_KEYS, ONE_WEEK),
        BIN_PACKING,
    ),
    "healthy": against_peers(
        "Three files of 100 MB that Spark wrote, each one row group",
        HEALTHY,
        [Target(CPU, 1 / 10, [THROUGH_ARROW]), *BIN_PACKING],
        more=[through_arrow(HEALTHY)],
    ),
    "own-outputs": Scenario(
        "Merging ten files of 20 MB that icepress wrote",
        [ours(ICEPRESS.name, MERGE), through_arrow(MERGE)],
        [Target(CPU, 1 / 5, [THROUGH_ARROW]), Target(OUTPUT_FILES, 1), UNDER_1_GIB],
    ),
    "sort": clustering_scenario(
        Order(SHIPPED_PARTS),
        PEERS,
        Target(WALL, 0.8, [DUCKDB.name]),
        Target(CPU, 1 / 4.5, [SPARK.name]),
        *GOOD_OUTPUT,
    ),
    "shapes": SHAPES_SCENARIO,
    "s3": Scenario(
        "Ten times lineitem on one core, through a proxy of 30 ms and 78 MB/s",
        [
            Side(ICEPRESS.name, partial(compact_on_s3, ICEPRESS, TEN_TIMES_ON_S3)),
            Side("icepress on local disk", one_core_on_disk),
            Side("plain copy", partial(copy_on_s3, TEN_TIMES_ON_S3), "copy"),
        ],
        [
            # 80% of the lower of two speeds.
            Target(WALL, 1 / 0.8, ["icepress on local disk", "plain copy"], pick=max),
            Target(READS_PER_FILE, 1.1),
            UNDER_1_GIB,
        ],
    ),
    "requests": Scenario(
        "The requests that each engine makes for lineitem, through the same proxy",
        [
            Side(engine.name, partial(count_requests, engine), engine.key, once=True)
            for engine in (ICEPRESS, *S3_PEERS)
        ],
        [Target(READS_PER_FILE, 1.1)],
    ),
    "planning": Scenario(
        "Planning the compaction of 1,000,000 files in 1,000 partitions",
        [
            Side(ICEPRESS.name, plan_with_icepress),
            Side("a tenth", lambda scale: plan_with_icepress(scale / 10)),
            Side("Iceberg Java", plan_with_java, "java"),
        ],
        [UNDER_1_GIB, Target(CPU, 1 / 3, ["Iceberg Java"]), Target(CPU, LINEAR, ["a tenth"])],
    ),
    "start": Scenario(
        "Starting each Lambda function",
        [Side(function, partial(start, function)) for function in FUNCTIONS],
        [
            Target(figure, limit, of=function)
            for figure, limit in ((READY, 100), (ZIP_MB, 20))
            for function in FUNCTIONS
        ],
    ),
    "zip": Scenario(
        "The rewrite step for lineitem on one core, through the proxy",
        [
            Side(engine.name, partial(time_rewrite_step, engine))
            for engine in (FUNCTION, COMMAND_LINE)
        ],
        [Target(CPU, 1.1, [COMMAND_LINE.name])],
    ),
    "wheel": Scenario(
        "Compacting lineitem from Python",
        [
            Side(PYTHON_WHEEL.name, partial(compact, PYTHON_WHEEL, LINEITEM)),
            ours("`icepress compact`", LINEITEM),
        ],
        [Target(CPU, 1.1, ["`icepress compact`"])],
    ),
    "zorder": clustering_scenario(
        Order(SHIPPED_PARTS, curve="zorder"),
        [SPARK],
        Target(CPU, 1 / 3, [SPARK.name]),
        Target(OPENED, 1 / 3),
    ),
    "hilbert": Scenario(
        "Range filters on two skewed keys, after a rewrite into about 100 files",
        [
            on_skewed_keys("icepress by Hilbert order", ICEPRESS, HILBERT),
            on_skewed_keys("icepress by z-order", ICEPRESS, ZORDER),
            on_skewed_keys("Spark by Hilbert order", SPARK, HILBERT),
        ],
        [
            Target(FILES_OPENED, 1, ["Spark by Hilbert order"]),
            Target(ROWS_OPENED, 1, ["Spark by Hilbert order"]),
        ],
    ),
    "equality-deletes": Scenario(
        "Equality deletes over a 2 GB table of 100 million rows",
        [
            ours("50 million keys", Workload(compaction_data.MANY_KEYS_DELETED)),
            ours("5 million keys", Workload(compaction_data.FEW_KEYS_DELETED)),
        ],
        [UNDER_1_GIB, Target(WALL, LINEAR, ["5 million keys"])],
    ),
    "sort-large": Scenario(
        "Sorting 4 GB of Parquet, 40 million rows, by a random key",
        [ours(ICEPRESS.name, Workload(compaction_data.SHUFFLED, order=Order(("key",))))],
        [UNDER_1_GIB],
    ),
    "expire": clean_up_scenario(
        "Expiring 10,000 snapshots, with 100 manifests a list", "expire", vacuum_data.LONG_HISTORY
    ),
    "orphans": clean_up_scenario(
        "Removing the 1% of orphans among 1,000,000 objects", "orphans", vacuum_data.MANY_OBJECTS
    ),
    "statistics": Scenario(
        "Counting the distinct values in each column of lineitem",
        [
            Side(ICEPRESS.name, count_with_icepress),
            Side(AFTER_APPEND, count_after_append, once=True),
            Side(SPARK.name, count_with_spark, SPARK.key),
        ],
        [Target(CPU, 1 / 10, [SPARK.name]), Target(SHARE_READ, 0.03, of=AFTER_APPEND)],
    ),
    "expire-rows": Scenario(
        "Dropping the oldest 40% of 1,000,000 files",
        [Side(ICEPRESS.name, expire_rows)],
        [UNDER_1_GIB, Target(DATA_FILES_OPENED, 0)],
    ),
    **MONTH_SCENARIOS,
}
# Names that each stand for several scenarios.
GROUPS = {"month": list(MONTH_SCENARIOS)}
