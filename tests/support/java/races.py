"""Changes the catalog at the instant of a commit, with a SQLite trigger."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.support.java.tables import JavaTable


def on_next_commit(table: JavaTable, location: str) -> None:
    """The next commit is answered as a conflict, and the table moves to this SQL value."""
    base = table.metadata_location()
    table.warehouse.query(
        "CREATE TRIGGER race BEFORE UPDATE ON iceberg_tables"
        f" WHEN OLD.metadata_location = '{base}' BEGIN"
        f" UPDATE iceberg_tables SET metadata_location = {location}; SELECT RAISE(IGNORE); END"
    )


@contextmanager
def racing(table: JavaTable) -> Iterator[None]:
    """The commits inside land between the first and the second attempt of the next commit."""
    base = table.metadata_location()
    yield
    winner = table.metadata_location()
    table.warehouse.query("UPDATE iceberg_tables SET metadata_location = ?", base)
    on_next_commit(table, f"'{winner}'")
