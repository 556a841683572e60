"""DuckDB runs the `setup` statements, and then the `copy` that is timed."""

from tests.bench.peers.timing import read_request, timed
from tests.support import duck


def main() -> None:
    request = read_request()
    connection = duck.iceberg_reader() if request["iceberg"] else duck.connect()
    for statement in request["setup"]:
        connection.execute(statement)
    with timed():
        connection.execute(request["copy"])


if __name__ == "__main__":
    main()
