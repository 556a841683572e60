"""The Rust examples run, and docs/rust.md quotes nothing else."""

import os
import re
import sqlite3
import subprocess
import textwrap
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tests.support import duck
from tests.support.aws.emulator import wait_for
from tests.support.cli import HANG_SECONDS, sealed_environment
from tests.support.paths import REPOSITORY, binary, local_path

EXAMPLES = REPOSITORY / "crates" / "icepress" / "examples"
MANUAL = (REPOSITORY / "docs" / "rust.md").read_text()
# The table that both examples make: 240 files of 500 rows, in 17 partitions.
FILES, ROWS, PARTITIONS = 240, 120_000, 17


@contextmanager
def held_at_its_first_line(example: str, home: Path) -> Iterator[subprocess.Popen[bytes]]:
    """An example removes its table as it ends. A full pipe keeps it from getting there."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, b"\n")
    os.set_blocking(writer, True)
    command = [binary(f"examples/{example}")]
    process = subprocess.Popen(command, env=sealed_environment(home), stdout=writer)
    os.close(writer)
    try:
        yield process
        while os.read(reader, 1 << 16):
            pass
        assert process.wait(HANG_SECONDS) == 0
    finally:
        process.kill()
        os.close(reader)


def last_commit(home: Path) -> tuple[str, str] | None:
    """The metadata before and after, once there has been a commit through the catalog."""
    query = (
        "SELECT previous_metadata_location, metadata_location FROM iceberg_tables"
        " WHERE previous_metadata_location IS NOT NULL"
    )
    for database in home.glob("*/catalog.db"):
        # The file exists a moment before its table does.
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database)) as catalog:
            return catalog.execute(query).fetchone()
    return None


def files_and_rows(metadata_location: str):
    reader, table = duck.iceberg_reader(), [str(local_path(metadata_location))]
    live = "SELECT file_path FROM iceberg_metadata(?) WHERE status <> 'DELETED'"
    files = reader.execute(live, table).fetchall()
    rows = reader.execute("SELECT * FROM iceberg_scan(?) ORDER BY id", table).to_arrow_table()
    return len(files), rows


def test_duckdb_reads_the_same_rows_from_fewer_files_after_distributed(tmp_path):
    with held_at_its_first_line("distributed", tmp_path) as process:
        commit = wait_for(lambda: last_commit(tmp_path) or process.poll() is not None)
        assert process.poll() is None, "it ended early"
        (files_before, before), (files_after, after) = map(files_and_rows, commit)

    assert (files_before, files_after, len(after)) == (FILES, PARTITIONS, ROWS)
    assert after.equals(before)


def test_maintain_shows_progress_and_does_every_step(tmp_path):
    printed = subprocess.check_output(
        [binary("examples/maintain")],
        env=sealed_environment(tmp_path),
        encoding="utf-8",
        timeout=HANG_SECONDS,
    )

    progress, manifests, expiry, orphans, outcome = printed.splitlines()
    assert re.fullmatch(r"Rewriting [1-9]\d+ bytes", progress)
    assert re.fullmatch(r"Merged \d+ manifests into 1\.", manifests)
    assert expiry.startswith("Expired 41 snapshots, deleted ")
    assert orphans.startswith("Deleted 1 file ")
    assert outcome == f"{FILES} files in 40 snapshots became {PARTITIONS} in 1"
    assert list(tmp_path.iterdir()) == []


def test_each_block_of_rust_in_the_manual_is_an_excerpt_of_an_example():
    assert {path.stem for path in EXAMPLES.iterdir()} == {"distributed", "maintain"}
    sources = [path.read_text() for path in EXAMPLES.iterdir()]
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", MANUAL, re.DOTALL | re.MULTILINE)
    excerpts = [code for language, code in blocks if language != "sh"]

    assert excerpts
    for code in excerpts:
        spellings = [f"\n{textwrap.indent(code, indent)}" for indent in ("", "    ")]
        assert any(spelling in source for spelling in spellings for source in sources), code
