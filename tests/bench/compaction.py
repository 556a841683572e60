"""One repetition of a compaction, by icepress or by DuckDB, with its rows checked."""

import sys
from pathlib import Path

from tests.bench.dataset import Dataset, writing_to_scratch
from tests.bench.fingerprint import fingerprint, table_fingerprint
from tests.bench.measure import CPU, WALL, Figures, measure, measure_icepress, require
from tests.support.paths import local_path
from tests.support.warehouse import Table

INPUT_FILES, INPUT_MB = "Input files", "Input MB"
OUTPUT_FILES, OUTPUT_MB = "Output files", "Output MB"


def compact(dataset: Dataset, scale: float) -> Figures:
    source = dataset.load(scale)
    with writing_to_scratch(source.metadata_file) as table:
        inputs = read_into_page_cache(table)
        figures, report = measure_icepress(table, "compact")
        require(report["status"] == "committed", f"nothing was committed: {report['message']}")
        require(not table.delete_files(), "icepress left delete files behind")
        rows = table_fingerprint(local_path(table.metadata_location()))
        require(rows == source.facts["rows"], f"icepress changed the rows of {dataset.name}")
        return figures | sizes(inputs, [file.path for file in table.data_files()])


def copy_with_duckdb(dataset: Dataset, scale: float) -> Figures:
    """Copies the table's data files into one, with no Iceberg work."""
    source = dataset.load(scale)
    with writing_to_scratch(source.metadata_file) as table:
        inputs, output = read_into_page_cache(table), table.warehouse.root / "copy.parquet"
        command = [sys.executable, "-m", "tests.bench.duckdb_copy", output, *inputs]
        figures, copy = measure(command, table.warehouse.root)
        rows = fingerprint("FROM read_parquet(?)", str(output))
        require(rows == source.facts["rows"], f"DuckDB changed the rows of {dataset.name}")
        figures |= {WALL: copy["wall_seconds"], CPU: copy["cpu_seconds"]}
        return figures | sizes(inputs, [output])


def read_into_page_cache(table: Table) -> list[Path]:
    """Spares whoever runs first the disk. Returns the table's live files, oldest first."""
    files = sorted(table.data_files() + table.delete_files(), key=lambda f: f.sequence_number)
    for file in files:
        file.path.read_bytes()
    return [file.path for file in files]


def sizes(inputs: list[Path], outputs: list[Path]) -> Figures:
    def megabytes(paths: list[Path]) -> float:
        return sum(path.stat().st_size for path in paths) / 1e6

    return {
        INPUT_FILES: len(inputs),
        INPUT_MB: megabytes(inputs),
        OUTPUT_FILES: len(outputs),
        OUTPUT_MB: megabytes(outputs),
    }
