"""One local Spark session for the whole run, started when a test first needs it."""

import os
import sys
import tempfile
from functools import cache

from pyspark.errors.exceptions import captured
from pyspark.sql import SparkSession

from tests.support.paths import jars

SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.driver.memory": "2g",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.geospatial.enabled": "true",
    # The tables are tiny, so planning and compiling a query cost far more than running it.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.default.parallelism": "1",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
# Most code runs only a few times, so verifying and optimizing it would cost more than it does.
JAVA_OPTIONS = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-XX:ReservedCodeCacheSize=256m",
    "-XX:+UseSerialGC",
    "-XX:MetaspaceSize=512m",
    "-Xms1g",
    "-Duser.timezone=UTC",
    "-Diceberg.scan.plan-in-worker-pool=false",
)


@cache
def session() -> SparkSession:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    os.environ.pop("SPARK_HOME", None)
    # PySpark would translate every Java exception in the process by looking up its id in this
    # session's JVM. For an exception from another JVM, that finds an unrelated object.
    captured.capture_sql_exception = lambda f: f
    settings = {
        **SETTINGS,
        "spark.driver.extraClassPath": os.pathsep.join(map(str, jars())),
        "spark.driver.extraJavaOptions": " ".join(JAVA_OPTIONS),
        "spark.sql.warehouse.dir": _scratch().name,
    }
    return SparkSession.builder.config(map={**settings}).getOrCreate()


def use_catalog(name: str, database: str, warehouse: str) -> SparkSession:
    """The session, with a SQLite catalog as its current one."""
    spark = session()
    prefix = f"spark.sql.catalog.{name}"
    if spark.conf.get(prefix, None) is None:
        spark.conf.set(f"{prefix}.type", "jdbc")
        spark.conf.set(f"{prefix}.uri", f"jdbc:sqlite:{database}?synchronous=off")
        spark.conf.set(f"{prefix}.warehouse", warehouse)
        # icepress commits behind Spark's back.
        spark.conf.set(f"{prefix}.cache-enabled", "false")
        spark.conf.set(prefix, "org.apache.iceberg.spark.SparkCatalog")
    spark.catalog.setCurrentCatalog(name)
    return spark


def stop() -> None:
    if session.cache_info().currsize:
        session().stop()
        _scratch().cleanup()


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="icepress-spark-")
