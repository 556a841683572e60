"""Java processes without Spark, in which Python calls Iceberg, Paimon and `programs`."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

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
    with _compiled_and_started(jars(), JAVA_PROGRAMS.glob("*.java")) as gateway:
        yield gateway


@contextmanager
def old_iceberg() -> Iterator[JavaGateway]:
    others = [jar for jar in jars() if not jar.name.startswith("iceberg-")]
    with _compiled_and_started(
        [*jars("old-jars"), *others], [JAVA_PROGRAMS / "Catalogs.java"]
    ) as gateway:
        yield gateway


@contextmanager
def paimon_library() -> Iterator[JavaGateway]:
    with _started(_classpath(jars("paimon-jars"))) as gateway:
        yield gateway


def javac(out: Path, classpath: Iterable[Path], *arguments: object) -> Path:
    compiler = ["javac", *(f"-J{option}" for option in JAVA_OPTIONS), "-proc:none", "-d", str(out)]
    subprocess.run([*compiler, "-classpath", joined(classpath), *map(str, arguments)], check=True)
    return out


def joined(classpath: Iterable[Path]) -> str:
    return os.pathsep.join(map(str, classpath))


def launch(
    classpath: Iterable[Path], *java_options: str, **launch_options: Any
) -> tuple[JavaGateway, subprocess.Popen[bytes]]:
    """Starts a Java process, which the caller must `stop`. Py4J takes the `launch_options`."""
    port, token, process = launch_gateway(
        classpath=joined(classpath),
        javaopts=[*JAVA_OPTIONS, *java_options],
        die_on_exit=True,
        enable_auth=True,
        return_proc=True,
        **launch_options,
    )
    # Python's garbage collector would otherwise call into Java, even after the process is gone.
    parameters = GatewayParameters(
        port=port, auth_token=token, auto_convert=True, enable_memory_management=False
    )
    return JavaGateway(gateway_parameters=parameters), process


def stop(gateway: JavaGateway, process: subprocess.Popen[bytes]) -> None:
    gateway.close()
    process.kill()
    process.wait()


@contextmanager
def _compiled_and_started(libraries: list[Path], sources: Iterable[Path]) -> Iterator[JavaGateway]:
    with TemporaryDirectory(prefix="icepress-java-") as classes:
        classpath = _classpath([Path(classes), *libraries])
        javac(Path(classes), classpath, *sources)
        with _started(classpath) as gateway:
            yield gateway


def _classpath(libraries: Iterable[Path]) -> list[Path]:
    sparks = sorted(jar for jar in SPARK_JARS.iterdir() if jar.name.startswith(LIBRARIES))
    return [*libraries, *sparks]


@contextmanager
def _started(classpath: list[Path]) -> Iterator[JavaGateway]:
    gateway, process = launch(classpath, redirect_stderr=sys.__stderr__)
    try:
        yield gateway
    finally:
        stop(gateway, process)
