"""PyIceberg has no compaction, so its users read a table and overwrite it with what they read."""

from importlib import import_module

from pyiceberg.catalog.sql import SqlCatalog

from tests.bench.peers.timing import read_request, timed


def main() -> None:
    request = read_request()
    catalog = SqlCatalog(request["catalog"], **request["properties"])
    # PyIceberg would import these on its own time.
    for module in ("pyiceberg.io.pyarrow", "pyiceberg_core"):
        import_module(module)
    with timed():
        table = catalog.load_table(request["table"])
        rows = table.scan().to_arrow()
        if request["order"]:
            rows = rows.sort_by([(column, "ascending") for column in request["order"]])
        table.overwrite(rows)


if __name__ == "__main__":
    main()
