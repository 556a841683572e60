"""What the benchmark's Java processes share."""

import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pyspark

from tests.bench.dataset import FOLDER
from tests.support.paths import JAVA_PROGRAMS, jars

# Enough to sort the lineitem table without spilling.
HEAP = "6g"
SOURCES = [
    JAVA_PROGRAMS / "Catalogs.java",
    JAVA_PROGRAMS / "Json.java",
    JAVA_PROGRAMS / "Reader.java",
    JAVA_PROGRAMS / "VariantJson.java",
    *Path(__file__).with_name("java").glob("*.java"),
]
SPARK_JARS = Path(pyspark.__file__).with_name("jars") / "*"


def class_path(*more: Path) -> str:
    """Our own classes, Iceberg's and those of `more`."""
    return class_path_of([*jars(), *more])


def class_path_of(libraries: Sequence[Path]) -> str:
    """Our own classes, and only these libraries."""
    return ":".join(map(str, [_classes().name, *libraries]))


@cache
def _classes() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="classes-", dir=FOLDER)
    libraries = ":".join(map(str, [*jars(), SPARK_JARS]))
    options = ["-proc:none", "-nowarn", "-d", folder.name, "-classpath", libraries]
    subprocess.run(["javac", *options, *SOURCES], check=True)
    return folder
