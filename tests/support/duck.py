"""DuckDB, which never downloads anything here."""

from functools import cache
from importlib.metadata import files

import duckdb


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SET TimeZone = 'UTC'")
    return connection


@cache
def iceberg_reader() -> duckdb.DuckDBPyConnection:
    """A shared connection with the Iceberg extension, loaded from its wheel."""
    connection = connect()
    # Tests damage and restore files in place.
    connection.execute("SET enable_external_file_cache = false")
    for wheel in ("duckdb-extension-avro", "duckdb-extension-iceberg"):
        (extension,) = (file for file in files(wheel) or [] if file.suffix == ".duckdb_extension")
        connection.load_extension(str(extension.locate()))
    return connection
