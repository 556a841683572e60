"""The engines whose queries are timed. A query hashes every value of the rows that it selects."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import duckdb

from tests.bench.fingerprint import fingerprint, table_scan
from tests.bench.measure import NoResult
from tests.bench.queries import figures, tables
from tests.support.paths import local_path
from tests.support.warehouse import Table
from tests.trino import server

Answer = tuple[object, ...]
"""The number of rows and their hashes. It does not depend on the order of the rows."""
Query = Callable[[], Answer]

TRINO_HEAP = "4g"

_servers = ExitStack()


@dataclass(frozen=True)
class Reader:
    name: str
    prepare: Callable[[Table, str], Query]
    """Takes a table and a condition, and does all that is not to be timed."""
    warm_up_rounds: int


def stop() -> None:
    _servers.close()


def _duckdb_query(table: Table, where: str) -> Query:
    scan = table_scan(local_path(table.metadata_location()))

    def query() -> Answer:
        try:
            return tuple(fingerprint(f"{scan} WHERE {where}"))
        except duckdb.Error as error:
            raise NoResult(str(error)) from error

    return query


def _trino_query(table: Table, where: str) -> Query:
    trino = _trino()
    columns = table.pyiceberg().schema().fields
    checksums = ", ".join(f'checksum("{column.name}")' for column in columns)
    statement = f"SELECT count(*), {checksums} FROM {table.name} WHERE {where}"

    def query() -> Answer:
        try:
            return trino(statement)[0]
        except server.QueryError as error:
            first_cause = str(error).splitlines()[-1]
            raise NoResult(first_cause) from error

    return query


@cache
def _trino() -> server.Trino:
    """The tests' server, but with the optimizing compiler, which they give up to start sooner."""
    dropped = ("-XX:TieredStopAtLevel", "-Xmx")
    options = [option for option in server.JAVA_OPTIONS if not option.startswith(dropped)]
    with patch.object(server, "JAVA_OPTIONS", (*options, f"-Xmx{TRINO_HEAP}")):
        return _servers.enter_context(server.trino_server(tables.warehouse()))


DUCKDB = Reader(figures.DUCKDB, _duckdb_query, warm_up_rounds=1)
# The JVM compiles the code that each encoding and each query needs only once it has run often.
TRINO = Reader(figures.TRINO, _trino_query, warm_up_rounds=4)
