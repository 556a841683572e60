"""The headings that query times have in the report."""

DUCKDB, TRINO = "DuckDB", "Trino"


def full_scan(reader: str) -> str:
    return f"Full scan in {reader} s"


def filtered(reader: str) -> str:
    return f"Filtered query in {reader} s"


ALL = [full_scan(DUCKDB), filtered(DUCKDB), full_scan(TRINO), filtered(TRINO)]
