"""Benchmarks of the release binary. Start them with `tests/bench/run`."""
