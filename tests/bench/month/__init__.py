"""A month in the life of a scaled-down table: each hour a writer commits, and maintenance runs.

`cycles` runs the month. The other modules each have one part in it:

- `tables` describes the tables, and `scenarios` gives them their sides and targets.
- `rows` makes up the rows, `feed` says which of them arrive, and `clock` says when.
- `creation` makes the table, `writer` feeds it, and `model` remembers its rows.
- `parquet_files`, `snapshots` and `summary` write what the writer commits.
- `maintainers` runs icepress or Spark.
- `census` and `disk` look at the table's files, and `tally` adds up what they saw.
- `java_reader` checks the rows, and `queries` times DuckDB.
- `figures` names what is reported, and `cost` prices it for a table of full size.
"""
