"""Compares more rows than fit into memory."""

from collections.abc import Iterable
from pathlib import Path

from tests.support import duck


def fingerprint(query: str) -> list[int]:
    """The number of rows and the sum of their hashes. Order does not matter, and parts add up."""
    total = f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM ({query})"
    return list(duck.iceberg_reader().execute(total).fetchall()[0])


def table_fingerprint(metadata_file: Path) -> list[int]:
    return fingerprint(table_scan(metadata_file))


def table_scan(metadata_file: Path) -> str:
    return f"FROM iceberg_scan({literal(metadata_file)})"


def file_scan(files: Iterable[Path | str]) -> str:
    return f"FROM read_parquet([{', '.join(map(literal, files))}], hive_partitioning = false)"


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
