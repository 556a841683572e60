"""The jar, built and installed by Maven from a copy of its project, and the manual's examples."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.bindings.jvm import PROJECT
from tests.support.paths import CACHE, REPOSITORY, binary
from tests.support.spark import JAVA_OPTIONS

# The user's own local repository must not get a debug build under a release's version.
MAVEN_REPOSITORY = CACHE / "maven"
LIBRARY = "libicepress_java" + (".dylib" if sys.platform == "darwin" else ".so")


@cache
def jar() -> Path:
    installed = MAVEN_REPOSITORY / "io" / "icepress"
    shutil.rmtree(installed, ignore_errors=True)
    with TemporaryDirectory(prefix="icepress-maven-") as folder:
        shutil.copy(PROJECT / "pom.xml", folder)
        shutil.copytree(PROJECT / "src", Path(folder, "src"))
        native = f"-Dicepress.native={binary(LIBRARY)}"
        maven(Path(folder), "install", native, "-Dicepress.compress=false")
    (found,) = installed.rglob("*.jar")
    return found


def maven(project: Path, *arguments: str) -> None:
    done = subprocess.run(
        ["mvn", "--batch-mode", "--quiet", f"-Dmaven.repo.local={MAVEN_REPOSITORY}", *arguments],
        cwd=project,
        env={**os.environ, "MAVEN_OPTS": " ".join([os.getenv("MAVEN_OPTS", ""), *JAVA_OPTIONS])},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def manual(language: str) -> list[str]:
    """The blocks of docs/java.md in this language."""
    page = (REPOSITORY / "docs" / "java.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)\n```$", page, re.DOTALL | re.MULTILINE)


def examples(*, for_spark: bool) -> str:
    """The manual's Java for Spark, or all the rest, as statements."""
    blocks = [block for block in manual("java") if ("SparkCompaction" in block) == for_spark]
    return "\n".join(f"{{\n{block}\n}}" for block in blocks)
