"""The `iceberg-compaction` wheel, which is installed only in the benchmarks' own venv."""

from importlib import import_module

from tests.bench.peers.timing import read_request, timed


def main() -> None:
    request, wheel = read_request(), import_module("iceberg_compaction")
    catalog = wheel.RestCatalog("rest", request["uri"], properties=request["properties"])
    # The last two settings save it about a quarter of its CPU time on lineitem.
    config = wheel.CompactionConfig(
        strategy="full",
        target_file_size_bytes=512 << 20,
        max_record_batch_rows=8192,
        enable_prefetch=True,
    )
    with timed():
        wheel.Compaction(catalog, request["table"], config).run()


if __name__ == "__main__":
    main()
