"""Compares more rows than fit into memory."""

from pathlib import Path

from tests.support import duck


def fingerprint(query: str, *values: object) -> list[int]:
    """The number of rows and the sum of their hashes. Order does not matter, and parts add up."""
    total = f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM ({query})"
    return list(duck.iceberg_reader().execute(total, values).fetchall()[0])


def table_fingerprint(metadata_file: Path) -> list[int]:
    return fingerprint("FROM iceberg_scan(?)", str(metadata_file))
