"""Spark with Comet, which reads, sorts and writes in native code.

Comet replaces parts of Spark for the life of a JVM, and a Python process can have only one such
JVM. So this session belongs to a worker process, and plain Spark's stays as it is.
"""

from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from statistics import mean

import pyarrow.parquet as pq

from tests.bench import spark
from tests.bench.measure import Figures, require
from tests.support.paths import CACHE
from tests.support.warehouse import Table

NATIVE_SHARE = "Share of the files that Comet wrote"
SETTINGS = {
    "spark.plugins": "org.apache.spark.CometPlugin",
    "spark.shuffle.manager": "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
    "spark.memory.offHeap.enabled": "true",
    "spark.memory.offHeap.size": "4g",
    "spark.comet.scan.icebergNative.enabled": "true",
    "spark.comet.write.iceberg.enabled": "true",
}


def rewrite_data_files(
    table: Table, properties: Mapping[str, str], order: object, more_options: Mapping[str, str]
) -> Figures:
    """Also tells whether Comet wrote the files, since it leaves to Java what it cannot do."""
    arguments = (table, properties, order, more_options)
    figures = _worker().submit(spark.rewrite_data_files, *arguments).result()
    writers = [pq.read_metadata(file.path).created_by for file in table.data_files()]
    return figures | {NATIVE_SHARE: mean("Comet" in writer for writer in writers)}


def stop() -> None:
    if _worker.cache_info().currsize:
        _worker().submit(spark.stop).result()
        _worker().shutdown()


@cache
def _worker() -> ProcessPoolExecutor:
    jars = _jars()
    worker = ProcessPoolExecutor(max_workers=1, mp_context=get_context("spawn"))
    worker.submit(spark.use_plugin, SETTINGS, jars).result()
    return worker


def _jars() -> list[Path]:
    """They include Iceberg 1.11, since Comet's writer calls a method that 1.12 has dropped."""
    jars = []
    for line in Path(__file__).with_name("comet-jars.txt").read_text().split():
        _, name, version = line.split(":")
        jar = CACHE / "comet-jars" / f"{name}-{version}.jar"
        require(jar.is_file(), f"{jar} is missing: tests/bench/run installs it")
        jars.append(jar)
    return jars
