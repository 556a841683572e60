"""A new Maven project, made of docs/java.md, on the installed jar."""

import subprocess
from pathlib import Path
from zipfile import ZipFile

import pyarrow as pa
import pytest

from tests.support.bindings import java_build
from tests.support.cli import HANG_SECONDS, sealed_environment
from tests.support.java.jvm import joined
from tests.support.spark import JAVA_OPTIONS

POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.example</groupId><artifactId>tidy</artifactId><version>1</version>
  <properties>
    <maven.compiler.source>17</maven.compiler.source>
    <maven.compiler.target>17</maven.compiler.target>
  </properties>
  <dependencies>%s</dependencies>
</project>"""
PROGRAM = """import io.icepress.*;
import java.util.*;
public class Tidy {
  public static void main(String[] arguments) {
    Map<String, String> properties = Map.of("uri", arguments[0]);
    %s
  }
}"""


@pytest.fixture(scope="module")
def classpath(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    jar, project = java_build.jar(), tmp_path_factory.mktemp("project")
    (project / "src/main/java").mkdir(parents=True)
    (project / "src/main/java/Tidy.java").write_text(PROGRAM % java_build.examples(for_spark=False))
    (project / "pom.xml").write_text(POM % "".join(java_build.manual("xml")))
    java_build.maven(project, "compile")
    return [project / "target/classes", jar]


def run(classpath: list[Path], home: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    java = ["java", *JAVA_OPTIONS, f"-Djava.io.tmpdir={home}", "-classpath", joined(classpath)]
    return subprocess.run(
        [*java, *arguments],
        env=sealed_environment(home),
        cwd=home,
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )


def test_the_examples_compact_their_tables(classpath, warehouse, tmp_path):
    warehouse.catalog.create_namespace("sales")
    batches = [pa.table({"id": [number]}) for number in range(3)]
    tables = [warehouse.create(batches[0].schema, f"sales.{n}") for n in ("orders", "returns")]
    for table in tables:
        table.append(*batches)

    done = run(classpath, tmp_path, "Tidy", warehouse.uri)

    assert done.returncode == 0, done.stderr
    assert "3 files became 1" in done.stdout
    for table in tables:
        assert (len(table.data_files()), table.rows()) == (1, [(0,), (1,), (2,)])
    assert list(tmp_path.glob(f"*{java_build.LIBRARY}")) == []


def test_another_platform_is_named_in_the_error(classpath, warehouse, tmp_path):
    done = run(classpath, tmp_path, "-Dos.name=Windows 11", "-Dos.arch=x86", "Tidy", warehouse.uri)

    assert (
        "IcepressException: this icepress jar has no native library for windows-x86" in done.stderr
    )


def test_the_jar_holds_nothing_that_could_clash_and_has_the_crates_version(warehouse):
    with ZipFile(java_build.jar()) as jar:
        names = [item.filename for item in jar.infolist() if not item.is_dir()]

    assert [name for name in names if not name.startswith(("io/icepress/", "META-INF/"))] == []
    version = warehouse.icepress("--version").stdout.split()[-1]
    assert java_build.jar().name == f"icepress-{version}.jar"
