"""The baseline, in a process of its own: duckdb_copy OUTPUT INPUT...

Prints the time of the COPY alone, so that starting Python is not held against DuckDB.
"""

import json
import sys
import time

from tests.support import duck


def main(output: str, inputs: list[str]) -> None:
    connection = duck.connect()
    # Literals, because binding a parameter would import more Python modules on DuckDB's time.
    statement = (
        f"COPY (FROM read_parquet([{', '.join(map(quoted, inputs))}])) TO {quoted(output)}"
        " (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 3)"
    )
    wall, cpu = time.perf_counter(), time.process_time()
    connection.execute(statement)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(json.dumps({"wall_seconds": wall, "cpu_seconds": cpu}))


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
