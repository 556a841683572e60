"""Java processes without Spark, in which Python calls Iceberg, Paimon and `programs`."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyspark
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

from tests.support.paths import JAVA_PROGRAMS, jars
from tests.support.spark import JAVA_OPTIONS

SPARK_JARS = Path(pyspark.__file__).parent / "jars"
# What Iceberg's Spark jar and Paimon's bundle expect their host to bring.
CODECS = ("lz4-java-", "snappy-", "xz-", "zstd-")
LIBRARIES = ("commons-", "hadoop-client-", "jackson-", "log4j-", "slf4j-", *CODECS)


@contextmanager
def new_iceberg() -> Iterator[JavaGateway]:
    with _gateway(jars(), JAVA_PROGRAMS.glob("*.java")) as gateway:
        yield gateway


@contextmanager
def old_iceberg() -> Iterator[JavaGateway]:
    others = [jar for jar in jars() if not jar.name.startswith("iceberg-")]
    with _gateway([*jars("old-jars"), *others], [JAVA_PROGRAMS / "Catalogs.java"]) as gateway:
        yield gateway


@contextmanager
def paimon_library() -> Iterator[JavaGateway]:
    with _process(_classpath(jars("paimon-jars"))) as gateway:
        yield gateway


@contextmanager
def _gateway(libraries: list[Path], sources: Iterable[Path]) -> Iterator[JavaGateway]:
    with TemporaryDirectory(prefix="icepress-java-") as classes:
        classpath = _classpath([Path(classes), *libraries])
        compiler = ["javac", *(f"-J{option}" for option in JAVA_OPTIONS), "-proc:none"]
        subprocess.run([*compiler, "-d", classes, "-classpath", classpath, *sources], check=True)
        with _process(classpath) as gateway:
            yield gateway


def _classpath(libraries: Iterable[Path]) -> str:
    sparks = sorted(jar for jar in SPARK_JARS.iterdir() if jar.name.startswith(LIBRARIES))
    return os.pathsep.join(map(str, [*libraries, *sparks]))


@contextmanager
def _process(classpath: str) -> Iterator[JavaGateway]:
    port, token, process = launch_gateway(
        classpath=classpath,
        javaopts=list(JAVA_OPTIONS),
        die_on_exit=True,
        enable_auth=True,
        return_proc=True,
        redirect_stderr=sys.__stderr__,
    )
    # Python's garbage collector would otherwise call into Java, even after the process is gone.
    parameters = GatewayParameters(
        port=port, auth_token=token, auto_convert=True, enable_memory_management=False
    )
    gateway = JavaGateway(gateway_parameters=parameters)
    try:
        yield gateway
    finally:
        gateway.close()
        process.kill()
        process.wait()
