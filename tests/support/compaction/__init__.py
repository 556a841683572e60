"""Runs a compaction, whole or in steps, and checks it with PyIceberg, DuckDB and PyArrow."""
