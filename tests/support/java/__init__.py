"""Iceberg Java as the writer and the judge of tables. The Java sources are in `programs`."""
