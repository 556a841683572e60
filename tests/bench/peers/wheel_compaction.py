"""The `iceberg-compaction` wheel, which is installed only in the benchmarks' own venv."""

from importlib import import_module

from tests.bench.peers.timing import read_request, timed


def main() -> None:
    request, wheel = read_request(), import_module("iceberg_compaction")
    catalog = wheel.RestCatalog("rest", request["uri"], properties=request["properties"])
    config = wheel.CompactionConfig(strategy="full", target_file_size_bytes=512 << 20)
    with timed():
        wheel.Compaction(catalog, request["table"], config).run()


if __name__ == "__main__":
    main()
