"""Tables that are small on disk, and costly in memory or time once they are decoded.

A *kind* is one way of being awkward, such as long lists. From a kind and a seed comes a *case*: a
*shape*, which describes a table, and a *job*, which says what icepress does to it. Every cell
follows from its row's id, so a rewrite is checked without keeping or reading the old rows.

- `kinds` draws the shapes, `pairs` draws two at a time, and `job` draws what is done to them.
- `shape` describes a table, and `values` gives the content of its columns.
- `table` writes a shape, through `schema`, `data_files`, `deletes`, `manifests` and `history`.
- `workspace` keeps a table ready for another run, `trial` makes one run, and `check` reads it back.
- `survey` runs many cases, for `__main__` to print or for `scenario` to give to the benchmark.
"""
