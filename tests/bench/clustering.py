"""One repetition of a sort or a z-order, by icepress or by Spark, with rows and order checked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import pyarrow.parquet as pq

from tests.bench import spark
from tests.bench.compaction import read_into_page_cache, sizes
from tests.bench.compaction_data import LINEITEM
from tests.bench.dataset import Dataset, writing_to_scratch
from tests.bench.fingerprint import table_fingerprint
from tests.bench.measure import Figures, measure_icepress, require
from tests.bench.ordering import is_sorted, shares_opened
from tests.support.paths import local_path
from tests.support.warehouse import Table

OPENED = "Share that a point filter opens"
# On a table that names no codec, Iceberg Java writes gzip.
CODEC = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": "3"}


@dataclass(frozen=True)
class Order:
    columns: tuple[str, ...]
    zorder: bool = False

    def __str__(self) -> str:
        names = ", ".join(self.columns)
        return f"zorder({names})" if self.zorder else names


def cluster(dataset: Dataset, order: Order, scale: float) -> Figures:
    def rewrite(table: Table) -> Figures:
        figures, report = measure_icepress(table, "compact", "--sort-order", str(order))
        require(report["status"] == "committed", f"nothing was committed: {report['message']}")
        return figures

    return _checked("icepress", rewrite, dataset, order, scale)


def cluster_lineitem_with_spark(order: Order, scale: float) -> Figures:
    _warm_up(order, scale)
    return _checked(
        "Spark", lambda table: spark.rewrite_data_files(table, str(order)), LINEITEM, order, scale
    )


@cache
def _warm_up(order: Order, scale: float) -> None:
    """The same call on a fifth of the files, so that the JVM has compiled what it will run."""
    with writing_to_scratch(LINEITEM.load(scale).metadata_file, CODEC) as table:
        spark.rewrite_data_files(table, str(order), f"l_orderkey < {round(1_200_000 * scale)}")


def _checked(
    who: str, rewrite: Callable[[Table], Figures], dataset: Dataset, order: Order, scale: float
) -> Figures:
    source = dataset.load(scale)
    with writing_to_scratch(source.metadata_file, CODEC) as table:
        inputs = read_into_page_cache(table)
        figures = rewrite(table)
        outputs = [file.path for file in table.data_files()]
        require(set(inputs).isdisjoint(outputs), f"{who} left files of {dataset.name} as they were")
        codecs = {pq.read_metadata(file).row_group(0).column(0).compression for file in outputs}
        require(codecs == {"ZSTD"}, f"{who} wrote {', '.join(codecs)}")
        rows = table_fingerprint(local_path(table.metadata_location()))
        require(rows == source.facts["rows"], f"{who} changed the rows of {dataset.name}")
        if order.zorder:
            shares = shares_opened(outputs, order.columns)
            # Spark interleaves raw bytes, so its column of the smaller range may prune far less.
            require(min(shares) < 0.5, f"{who} clustered {dataset.name} by no column")
            figures[OPENED] = max(shares)
        else:
            require(is_sorted(outputs, order.columns), f"{who} did not sort {dataset.name}")
        return figures | sizes(inputs, outputs)
