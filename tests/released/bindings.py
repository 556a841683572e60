"""Starts the Python package and the jar on the emulated account."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.released.cloud import Cloud
from tests.support.bindings import java_build, jvm, python_package
from tests.support.cli import Running, sealed_environment

PROGRAMS = Path(__file__).with_name("programs")


def run_python(cloud: Cloud, program: str, *arguments: object) -> str:
    """Runs one of `programs/` in the cloud's folder, and gives its output."""
    environment = {
        **sealed_environment(cloud.folder),
        **cloud.endpoints,
        "PYTHONPATH": python_package._installed().name,
    }
    command = [sys.executable, "-P", str(PROGRAMS / program), *map(str, arguments)]
    return Running(command, environment, cloud.folder).wait().stdout


@contextmanager
def java_packages(cloud: Cloud) -> Iterator[Any]:
    """The packages of a new JVM that has the jar, as attributes."""
    with jvm.started(cloud.folder, [java_build.jar()], cloud.endpoints) as started:
        yield started.view
