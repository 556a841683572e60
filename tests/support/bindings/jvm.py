"""A sealed Java process that Python calls into, with a class path of the test's choosing."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from py4j.java_gateway import JavaGateway

from tests.support.cli import sealed_environment
from tests.support.java.jvm import SPARK_JARS, launch, stop
from tests.support.paths import REPOSITORY, jars
from tests.support.spark import SETTINGS

PROJECT = REPOSITORY / "bindings" / "java"
# What spark-submit would open.
OPENED = ("java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch")


@dataclass(frozen=True)
class Jvm:
    gateway: JavaGateway
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def view(self) -> Any:
        """Its packages, as attributes."""
        return self.gateway.jvm

    def spark(self, settings: Mapping[str, str] | None = None) -> Any:
        builder = self.view.org.apache.spark.sql.SparkSession.builder()
        for key, value in {**SETTINGS, **(settings or {})}.items():
            builder.config(key, value)
        return builder.getOrCreate()


@contextmanager
def started(
    home: Path, classpath: Iterable[Path], env: Mapping[str, str] | None = None
) -> Iterator[Jvm]:
    environment = {**sealed_environment(home), "SPARK_LOCAL_IP": "127.0.0.1", **(env or {})}
    log = home / "java.log"
    with log.open("w") as errors, patch.dict(os.environ, environment, clear=True):
        gateway, process = launch(
            classpath,
            *(f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in OPENED),
            f"-Djava.io.tmpdir={home}",
            f"-Duser.home={home}",
            cwd=home,
            redirect_stderr=errors,
        )
    try:
        yield Jvm(gateway, process, log)
    finally:
        stop(gateway, process)


def spark_classpath() -> list[Path]:
    return [*jars(), *sorted(SPARK_JARS.glob("*.jar"))]
