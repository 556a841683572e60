"""A folder in which one table can be put back as it was written, for run after run.

Iceberg's files name each other by absolute paths. So the table is written in `work/`, where the
runs happen, and `original/` keeps a copy to restore it from.
"""

import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from random import Random

from tests.bench.shapes.deletes import Deletes
from tests.bench.shapes.shape import Shape
from tests.bench.shapes.table import write_table
from tests.support.cli import sealed_environment
from tests.support.paths import binary
from tests.support.warehouse import Warehouse

SCRIPT = """\
#!/bin/sh
# Restores the table, and runs icepress on it. Arguments, such as a profiler, go before icepress.
set -e
rm -rf {work}
{restore}
export {environment}
default_bin_dir={bin_dir}
exec "$@" "${{ICEPRESS_BIN_DIR:-$default_bin_dir}}/icepress" {arguments}
"""


class Workspace:
    def __init__(self, folder: Path, shape: Shape, deletes: Deletes, rng: Random) -> None:
        self.folder = folder
        self.work = folder / "work"
        self.original = folder / "original"

        warehouse = Warehouse(self.work)
        self.written = write_table(shape, deletes, warehouse.folder / "db" / "t", rng)
        self.table = warehouse.register("db.t", f"file://{self.written.metadata_file}")
        self.global_options = [
            "--catalog",
            warehouse.uri,
            "--state",
            f"{self.work}/state",
            "--json",
        ]
        self.stored_bytes = _size_of_distinct_files(warehouse.folder)
        subprocess.run(_copy_command(self.work, self.original), check=True)

    def restore(self) -> None:
        shutil.rmtree(self.work)
        subprocess.run(_copy_command(self.original, self.work), check=True)

    def write_script(self, name: str, arguments: Sequence[str]) -> Path:
        """Writes a shell script that repeats a run."""
        environment = sealed_environment(self.work)
        del environment["PATH"]
        text = SCRIPT.format(
            work=shlex.quote(str(self.work)),
            restore=shlex.join(_copy_command(self.original, self.work)),
            environment=shlex.join(f"{key}={value}" for key, value in environment.items()),
            bin_dir=shlex.quote(str(binary("icepress").parent)),
            arguments=shlex.join(arguments),
        )
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o755)
        return path


def _copy_command(source: Path, target: Path) -> list[str]:
    # Unlike shutil, cp keeps hard links as links.
    return ["cp", "--archive", str(source), str(target)]


def _size_of_distinct_files(folder: Path) -> int:
    statuses = (path.stat() for path in folder.rglob("*") if path.is_file())
    sizes = {status.st_ino: status.st_size for status in statuses}
    return sum(sizes.values())
