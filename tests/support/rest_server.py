"""Iceberg Java's own REST catalog server, on loopback, in front of a warehouse's SQLite file."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyspark

from tests.support.cli import sealed_environment
from tests.support.paths import CACHE, JAVA_PROGRAMS, jars
from tests.support.spark import JAVA_OPTIONS
from tests.support.warehouse import Warehouse

SOURCE = JAVA_PROGRAMS / "rest" / "RestServer.java"
# Spark has the libraries that `rest-jars.txt` leaves out. Its core holds Jetty.
FROM_SPARK = (
    *("aircompressor-", "avro-1", "commons-", "hadoop-client-", "httpcore-", "jackson-"),
    *("jakarta.servlet-", "RoaringBitmap-", "slf4j-", "spark-core_", "zstd-"),
)


@contextmanager
def rest_server(warehouse: Warehouse, properties: Mapping[str, str] | None = None) -> Iterator[str]:
    """Yields the server's URL. `properties` go to its `JdbcCatalog`, and win over the defaults.

    For tables on S3, give `io-impl` as `org.apache.iceberg.aws.s3.S3FileIO`, with `warehouse`,
    `s3.endpoint` and `s3.path-style-access`. The keys are those of `sealed_environment`.
    """
    settings = {
        "uri": f"jdbc:sqlite:{warehouse.database}?busy_timeout=60000&synchronous=off",
        "warehouse": f"file://{warehouse.folder}",
        **(properties or {}),
    }
    # Iceberg's Spark jar renames Jackson, so the servlet cannot run beside it.
    drivers = [jar for jar in jars() if not jar.name.startswith("iceberg-")]
    sparks = sorted(Path(pyspark.__file__).with_name("jars").iterdir())
    libraries = [
        *rest_jars(),
        *drivers,
        *(jar for jar in sparks if jar.name.startswith(FROM_SPARK)),
    ]
    java = ["java", *JAVA_OPTIONS, "-classpath", os.pathsep.join(map(str, libraries)), str(SOURCE)]
    log = warehouse.root / "rest-server.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*java, warehouse.name, *(f"{key}={value}" for key, value in settings.items())],
            env=sealed_environment(warehouse.root),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        try:
            assert process.stdout is not None
            port = process.stdout.readline().strip()
            assert port.isdigit(), f"the REST server did not start:\n{port}\n{log.read_text()}"
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def rest_jars() -> Iterator[Path]:
    """A line of the list may end in a Maven classifier."""
    for line in Path(__file__).with_name("rest-jars.txt").read_text().split():
        jar = CACHE / "rest-jars" / f"{'-'.join(line.split(':')[1:])}.jar"
        if not jar.is_file():
            raise FileNotFoundError(f"{jar} is missing: run tests/run once")
        yield jar
