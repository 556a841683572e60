"""Spark as a job would run it. The tests' session gives up speed to start sooner, so not that."""

import os
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from pyspark.sql import SparkSession

from tests.bench.dataset import FOLDER
from tests.bench.measure import CPU, PEAK, WALL, Figures, require
from tests.support.paths import jars
from tests.support.warehouse import Table

SETTINGS = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    # Enough to sort the lineitem table without spilling.
    "spark.driver.memory": "6g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
}


def rewrite_data_files(table: Table, order: str, where: str | None = None) -> Figures:
    """What the call costs the JVM. The peak is that of its whole life."""
    spark, warehouse = _session(), table.warehouse
    prefix = f"spark.sql.catalog.{warehouse.name}"
    spark.conf.set(f"{prefix}.type", "jdbc")
    spark.conf.set(f"{prefix}.uri", f"jdbc:sqlite:{warehouse.database}")
    spark.conf.set(f"{prefix}.warehouse", f"file://{warehouse.folder}")
    spark.conf.set(prefix, "org.apache.iceberg.spark.SparkCatalog")
    spark.catalog.setCurrentCatalog(warehouse.name)
    arguments = {"table": table.name, "strategy": "sort", "sort_order": order, "where": where}
    named = ", ".join(f"{name} => '{value}'" for name, value in arguments.items() if value)
    call = f"CALL system.rewrite_data_files({named}, options => map('rewrite-all', 'true'))"

    wall, cpu = time.perf_counter(), _cpu_seconds()
    (result,) = spark.sql(call).collect()
    wall, cpu = time.perf_counter() - wall, _cpu_seconds() - cpu

    require(result.rewritten_data_files_count > 0, "Spark rewrote nothing")
    status = dict(line.split(":", 1) for line in (_process() / "status").read_text().splitlines())
    return {WALL: wall, CPU: cpu, PEAK: int(status["VmHWM"].split()[0]) / 1024}


def stop() -> None:
    if _session.cache_info().currsize:
        _session().stop()
        _scratch().cleanup()


@cache
def _session() -> SparkSession:
    require(sys.platform == "linux", "measuring Spark's CPU time needs Linux")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    os.environ.pop("SPARK_HOME", None)
    places = {
        "spark.driver.extraClassPath": os.pathsep.join(map(str, jars())),
        "spark.local.dir": _scratch().name,
        "spark.sql.warehouse.dir": _scratch().name,
    }
    return SparkSession.builder.config(map={**SETTINGS, **places}).getOrCreate()


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="spark-", dir=FOLDER)


@cache
def _process() -> Path:
    jvm = _session()._jvm
    assert jvm is not None
    return Path("/proc", str(jvm.java.lang.ProcessHandle.current().pid()))


def _cpu_seconds() -> float:
    user, system = (_process() / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
