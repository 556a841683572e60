"""Spark as a job would run it. The tests' session gives up speed to start sooner, so not that."""

import os
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Row, SparkSession

from tests.bench import jvm
from tests.bench.dataset import FOLDER
from tests.bench.measure import CPU, PEAK, WALL, Figures, NoResult, cpu_seconds, peak_mib, require
from tests.support.rest_server import rest_jars
from tests.support.warehouse import Table, Warehouse

START_WALL, START_CPU = "Start-up wall s", "Start-up CPU s"
SETTINGS = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": jvm.HEAP,
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.hadoop.fs.file.impl": "BareFileSystem",
}

_plugin_settings: dict[str, str] = {}
_plugin_jars: list[Path] = []


@dataclass(frozen=True)
class _Session:
    spark: SparkSession
    pid: int
    start_up: Figures
    scratch: tempfile.TemporaryDirectory[str]


def use_plugin(settings: Mapping[str, str], jars: Sequence[Path]) -> None:
    """Must come before this process's session starts. The jars take the place of the usual ones."""
    _plugin_settings.update(settings)
    _plugin_jars.extend(jars)


def opened(warehouse: Warehouse, properties: Mapping[str, str] | None = None) -> SparkSession:
    """The session, with the warehouse as its current catalog."""
    spark, prefix = _session().spark, f"spark.sql.catalog.{warehouse.name}"
    settings = {
        "type": "jdbc",
        "uri": f"jdbc:sqlite:{warehouse.database}",
        "warehouse": f"file://{warehouse.folder}",
        **(properties or {}),
    }
    for name, value in settings.items():
        spark.conf.set(f"{prefix}.{name}", value)
    spark.conf.set(prefix, "org.apache.iceberg.spark.SparkCatalog")
    spark.catalog.setCurrentCatalog(warehouse.name)
    return spark


def rewrite_data_files(
    table: Table, properties: Mapping[str, str], order: object, more_options: Mapping[str, str]
) -> Figures:
    pairs = {"rewrite-all": "true", **more_options}.items()
    listed = ", ".join(f"'{name}', '{value}'" for name, value in pairs)
    options = f"options => map({listed})"
    call = f"CALL system.rewrite_data_files(table => '{table.name}'{_strategy(order)}, {options})"
    figures, result = _measure_call(opened(table.warehouse, properties), call)
    require(result.rewritten_data_files_count > 0, "it rewrote nothing")
    return figures


def compute_table_stats(table: Table) -> Figures:
    call = f"CALL system.compute_table_stats(table => '{table.name}')"
    figures, _ = _measure_call(opened(table.warehouse), call)
    return figures


def _measure_call(spark: SparkSession, call: str) -> tuple[Figures, Row]:
    """What the call costs the JVM, and its result. The peak is that of the JVM's whole life."""
    session = _session()
    wall, cpu = time.perf_counter(), cpu_seconds(session.pid)
    try:
        (result,) = spark.sql(call).collect()
    except (PySparkException, Py4JJavaError) as error:
        raise NoResult(str(error).partition("\n\tat ")[0]) from error
    wall, cpu = time.perf_counter() - wall, cpu_seconds(session.pid) - cpu

    _let_settle(session.pid)
    return {WALL: wall, CPU: cpu, PEAK: peak_mib(session.pid)} | session.start_up, result


def rewrite_by_default_rules(table: Table, order: object = None) -> None:
    """Calls the procedure with no options, so that Spark chooses the files. Nothing is timed."""
    # Another writer commits between the calls.
    spark = opened(table.warehouse, {"cache-enabled": "false"})
    spark.sql(
        f"CALL system.rewrite_data_files(table => '{table.name}'{_strategy(order)})"
    ).collect()


def stop() -> None:
    if _session.cache_info().currsize:
        _session().spark.stop()
        _session().scratch.cleanup()


def _strategy(order: object) -> str:
    return f", strategy => 'sort', sort_order => '{order}'" if order else ""


def _let_settle(pid: int) -> None:
    """The JVM goes on compiling after a call, which would slow whoever runs next."""
    for _ in range(50):
        before = cpu_seconds(pid)
        time.sleep(0.2)
        if cpu_seconds(pid) - before < 0.03:
            return


@cache
def _session() -> _Session:
    require(sys.platform == "linux", "measuring Spark's CPU time needs Linux")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    os.environ.pop("SPARK_HOME", None)
    scratch = tempfile.TemporaryDirectory(prefix="spark-", dir=FOLDER)
    aws = (jar for jar in rest_jars() if jar.name.startswith("iceberg-aws-bundle-"))
    class_path = jvm.class_path_of(_plugin_jars) if _plugin_jars else jvm.class_path(*aws)
    places = {
        "spark.driver.extraClassPath": class_path,
        "spark.local.dir": scratch.name,
        "spark.sql.warehouse.dir": scratch.name,
    }
    start = time.perf_counter()
    spark = SparkSession.builder.config(
        map={**SETTINGS, **_plugin_settings, **places}
    ).getOrCreate()
    spark.sql("SELECT 1").collect()
    wall = time.perf_counter() - start
    assert spark._jvm is not None
    pid = spark._jvm.java.lang.ProcessHandle.current().pid()
    return _Session(spark, pid, {START_WALL: wall, START_CPU: cpu_seconds(pid)}, scratch)
